import os
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

from evh.cli import application

REPOSITORY = Path(__file__).parents[3]
WORKFLOWS = REPOSITORY / ".github" / "workflows"


def test_the_workflows_pass_actionlint_and_a_broken_one_does_not(program, tmp_path):
    def lint(*files):
        return subprocess.run([program("actionlint"), *files], capture_output=True, text=True)

    done = lint(WORKFLOWS / "ci.yml", WORKFLOWS / "nightly.yml")
    assert done.returncode == 0, done.stdout
    (tmp_path / "broken.yml").write_text((WORKFLOWS / "nightly.yml").read_text().replace("17 3 * * *", "17 3"))
    assert lint(tmp_path / "broken.yml").returncode == 1


def test_the_nightly_command_is_one_that_evh_takes():
    steps = yaml.safe_load((WORKFLOWS / "nightly.yml").read_text())["jobs"]["live-red-team"]["steps"]
    (line,) = [step["run"] for step in steps if step.get("run", "").startswith("evh ")]
    _, command, *words = shlex.split(line.partition(">")[0])
    assert application(command).parse_args(words, exit_on_error=False)[1].kwargs["live"] == "$LIVE_MODEL"


def test_the_installer_says_when_micromamba_is_missing(tmp_path):
    (tmp_path / "mkdir").symlink_to(shutil.which("mkdir"))
    line = [shutil.which("bash"), "-euo", "pipefail", REPOSITORY / ".ci" / "tools" / "actionlint.sh"]
    environment = os.environ | {"PATH": str(tmp_path), "EVH_TOOLS": str(tmp_path / "tools")}
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert (done.returncode, "micromamba, which is not on PATH" in done.stderr) == (1, True)
