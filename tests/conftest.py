import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evh.cli import main
from evh.project import Project

from support.commands import Finished
from support.owner import Owner
from support.pages import triage_project

settings.register_profile(
    "evh", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("evh")

# A shell ignores Ctrl+C for its background jobs, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

REPOSITORY = Path(__file__).parent.parent


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("EVH_PUBLIC_DATA", REPOSITORY.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip("the public data is missing: set EVH_PUBLIC_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds a program that .ci/tools installs, or skips the test."""
    tools = Path(os.environ.get("EVH_TOOLS", Path.home() / ".cache" / "evh-tools"))

    def find(name):
        found = shutil.which(name, path=f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}")
        return found or pytest.skip(f"{name} is not installed: see .ci/tools")

    return find


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, in which the first write makes a project."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def evh(project, monkeypatch):
    """Runs the command line in this process, and checks its exit code."""
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words, code=0):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            return Finished(main([str(word) for word in words]), out.getvalue(), err.getvalue()).expect(code)

    return run


@pytest.fixture
def evh_process(project):
    """Runs the command line in a process of its own, and checks its exit code."""

    def run(*words, code=0, **options):
        line = [sys.executable, "-m", "evh", *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
        return Finished(done.returncode, done.stdout, done.stderr).expect(code)

    return run


@pytest.fixture
def owner(evh, project):
    return Owner(evh, project)


@pytest.fixture(scope="session")
def triage(tmp_path_factory):
    """Tests share it, so none may change it."""
    return triage_project(tmp_path_factory.mktemp("pages") / "triage")
