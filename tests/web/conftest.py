import pytest

from support.pages import triage_project


@pytest.fixture(scope="session")
def triage(tmp_path_factory):
    """Tests share it, so none may change it."""
    return triage_project(tmp_path_factory.mktemp("pages") / "triage")
