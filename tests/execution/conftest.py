import os
from unittest import mock

import pytest

from support.clusters import Dask, aws_settings, free_ports, s3_server


@pytest.fixture(scope="session")
def s3_port():
    return free_ports(1)[0]


@pytest.fixture(autouse=True)
def _only_the_loopback_store(s3_port, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in aws_settings(s3_port).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def store(program, tmp_path_factory, s3_port):
    with (
        mock.patch.dict(os.environ, aws_settings(s3_port)),
        s3_server(program("weed"), tmp_path_factory.mktemp("s3"), s3_port) as files,
    ):
        yield files


@pytest.fixture(scope="session")
def _shared_dask(tmp_path_factory, s3_port):
    with Dask(tmp_path_factory.mktemp("dask"), aws_settings(s3_port) | {"WORKERS_KEY": "only-on-workers"}) as dask:
        yield dask.begin()


@pytest.fixture
def dask(_shared_dask):
    """A scheduler with two workers, whatever an earlier test did to them."""
    _shared_dask.restore()
    return _shared_dask


@pytest.fixture
def doomed_dask(tmp_path_factory, s3_port):
    """A cluster whose scheduler a test may kill."""
    with Dask(tmp_path_factory.mktemp("dask"), aws_settings(s3_port)) as dask:
        yield dask.begin()
