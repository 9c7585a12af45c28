import pytest

from support.owner import Owner


@pytest.fixture
def owner(evh, project):
    return Owner(evh, project)
