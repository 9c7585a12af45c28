import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("backend", "name"), [("phoenix", "phoenix"), ("jaeger", "jaeger-all-in-one")])
def test_a_run_killed_and_resumed_reads_back_as_one_trace(program, tmp_path, backend, name):
    namespace = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if (tried := subprocess.run([*namespace, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"the servers need a network namespace, which is refused here: {tried.stderr.strip()}")
    line = [*namespace, sys.executable, "-m", "support.backends", backend, program(name), tmp_path]
    done = subprocess.run(line, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    spans = {each["span_id"]: each for each in found["spans"]}

    def path(span):
        return [*(path(spans[span["parent"]]) if span["parent"] else []), span["name"].split()[0]]

    assert {each["trace_id"] for each in spans.values()} == {found["trace_id"]}
    assert sorted("/".join(path(each)) for each in found["spans"]) == [
        "invoke_agent",
        "invoke_agent/chat",
        "invoke_agent/execute_tool",
        "invoke_agent/invoke_agent",
        "invoke_agent/invoke_agent/chat",
        "invoke_agent/invoke_agent/chat",
        "invoke_agent/invoke_agent/execute_tool",
    ]
    assert "orders:write" in done.stdout
    assert "CANARY" not in done.stdout
