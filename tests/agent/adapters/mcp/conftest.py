import pytest


@pytest.fixture
def anyio_backend(project):
    """Each async test also gets an empty working folder."""
    return "asyncio"
