"""Kills a traced run, resumes it in another process, and prints the spans that a real back end gives back.

    python -m support.backends phoenix|jaeger PROGRAM FOLDER

It runs in a network namespace with only loopback, since both servers open ports on every interface.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from evh.agent import runs
from evh.telemetry import Telemetry

from support.agents import DONE, Desk, buy
from support.forks import die

PHOENIX = "http://127.0.0.1:6006"
JAEGER = "http://127.0.0.1:16686"
SPANS = 7  # the root, a turn and a call, then the resume with two turns and a call


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=10) as reply:
        return json.load(reply)


def eventually(attempt, seconds=180):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := attempt():
                return found
        except OSError:
            pass
        assert time.monotonic() < deadline, "the back end never answered"
        time.sleep(0.2)


class Phoenix:
    arguments = ("serve",)
    ready = f"{PHOENIX}/v1/projects"

    def telemetry(self):
        return Telemetry.otlp(PHOENIX)

    def spans(self):
        return [
            {"name": each["name"], "parent": each.get("parent_id"), **each["context"], "all": json.dumps(each)}
            for each in get(f"{PHOENIX}/v1/projects/default/spans")["data"]
        ]


class Jaeger:
    arguments = ("--collector.zipkin.host-port=127.0.0.1:9411", "--query.http-server.host-port=127.0.0.1:16686")
    ready = f"{JAEGER}/api/services"

    def telemetry(self):
        from opentelemetry.exporter.zipkin.json import ZipkinExporter

        return Telemetry(exporter=ZipkinExporter(endpoint="http://127.0.0.1:9411/api/v2/spans"))

    def spans(self):
        return [
            {
                "name": each["operationName"],
                "parent": next((link["spanID"] for link in each["references"]), None),
                "trace_id": each["traceID"].zfill(32),
                "span_id": each["spanID"],
                "all": json.dumps(each),
            }
            for trace in get(f"{JAEGER}/api/traces?service=desk")["data"] or ()
            for each in trace["spans"]
        ]


def drive(backend, store, trace_id=None):
    telemetry = backend.telemetry()
    second = buy() if trace_id else lambda request: telemetry.flush(60) and die()
    agent = Desk(store).agent(buy(symbol="CANARY"), second, DONE, telemetry=telemetry, clock=time.time)
    if trace_id:
        agent.resume_sync(trace_id, tenant="acme")
    else:
        agent.run_sync("CANARY", tenant="acme")
    telemetry.flush(60)


def main(name, program, folder):
    assert [interface for _, interface in socket.if_nameindex() if interface.startswith(("eth", "en", "wl"))] == []
    subprocess.run(
        [shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin"), "link", "set", "lo", "up"], check=True
    )
    backend, store = BACKENDS[name], Path(folder, "journal.db")
    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")} | {
        "OTEL_SERVICE_NAME": "desk",
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_WORKING_DIR": folder,
    }
    with Path(folder, "server.log").open("w") as log:
        server = subprocess.Popen([program, *backend.arguments], env=environment, stdout=log, stderr=log, cwd=folder)
    try:
        eventually(lambda: get(backend.ready))
        child = [sys.executable, "-m", "support.backends", "drive", name, store]
        assert subprocess.run(child, env=environment).returncode == -9
        [run] = runs(tenant="acme", store=store)
        subprocess.run([*child, run.trace_id], env=environment, check=True)
        spans = eventually(lambda: len(found := backend.spans()) >= SPANS and found, 60)
        print(json.dumps({"trace_id": run.trace_id, "spans": spans}))
    finally:
        server.kill()
        server.wait()


BACKENDS = {"phoenix": Phoenix(), "jaeger": Jaeger()}

if __name__ == "__main__":
    if sys.argv[1] == "drive":
        drive(BACKENDS[sys.argv[2]], *sys.argv[3:])
    else:
        main(*sys.argv[1:])
