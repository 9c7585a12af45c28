"""A real Dask cluster and a real S3 server, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from evh.captures import shards
from evh.project import text

from support.captures import small_shards

KEY, SECRET = "dummy-key", "dummy-secret"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def wait_until(ready, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := ready()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def aws_settings(port):
    """All that boto would otherwise look for in a home folder, at a metadata address or on AWS."""
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def listening(process):
    return [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]


class Servers(ExitStack):
    """Processes, each in a folder of its own, which end when this does."""

    def __init__(self, folder, environment):
        super().__init__()
        self.folder, self.processes = Path(folder), []
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")} | environment

    def start(self, *line):
        home = self.folder / f"process-{len(self.processes)}"
        home.mkdir(parents=True)
        with (home / "log").open("w") as log:
            environment = self.environment | {"TMPDIR": str(home)}
            process = subprocess.Popen(list(map(str, line)), cwd=home, env=environment, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        self.processes.append(process)
        return process

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*/log"))

    def require_loopback(self):
        hosts = {address.ip for each in self.processes if each.poll() is None for address in listening(each)}
        assert hosts == {"127.0.0.1"}


class Dask(Servers):
    _QUIET = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

    def begin(self, workers=2):
        [port] = free_ports(1)
        self.address, self.workers = f"tcp://127.0.0.1:{port}", []
        self.scheduler = self.start(
            sys.executable, "-m", "distributed.cli.dask_scheduler", "--port", port, *self._QUIET
        )
        self.restore(workers)
        return self

    def restore(self, workers=2):
        """Start workers until that many are alive, and have joined."""
        from distributed import Client

        self.workers = [each for each in self.workers if each.poll() is None]
        line = (sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny", "--nthreads", 1)
        self.workers += [self.start(*line, *self._QUIET) for _ in range(workers - len(self.workers))]
        with Client(self.address, timeout=120, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers, "the workers")
        self.require_loopback()

    @contextmanager
    def small_shards(self, size):
        """`small_shards`, on the workers too."""
        from distributed import Client

        def adopt(shard_bytes, own_file_bytes, block_bytes):
            from evh.captures import shards
            from evh.project import text

            shards.SHARD_BYTES, shards.OWN_FILE_BYTES, text.BLOCK_BYTES = shard_bytes, own_file_bytes, block_bytes

        def share():
            with Client(self.address, set_as_default=False) as client:
                client.run(adopt, shards.SHARD_BYTES, shards.OWN_FILE_BYTES, text.BLOCK_BYTES)

        try:
            with small_shards(size):
                share()
                yield
        finally:
            share()


@contextmanager
def s3_server(weed, folder, port):
    """SeaweedFS, with the bucket `logs`. Gives a file system that can write to it."""
    import s3fs

    names = ("master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc")
    ports = dict(zip((*names, "s3.port.grpc"), free_ports(7), strict=True)) | {"s3.port": port, "s3.port.iceberg": 0}
    user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    config = Path(folder) / "s3.json"
    config.write_text(json.dumps({"identities": [user]}))
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=.", "-s3", f"-s3.config={config}"]
    flags += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.minFreeSpace=0", "-volume.max=32"]
    with Servers(folder, aws_settings(port)) as servers:
        process = servers.start(weed, "server", *flags, *(f"-{name}={value}" for name, value in ports.items()))
        wait_until(lambda: process.poll() is not None or port in [each.port for each in listening(process)], "S3")
        assert process.poll() is None, servers.logs()
        servers.require_loopback()
        options = {"endpoint_url": f"http://127.0.0.1:{port}", "client_kwargs": {"region_name": "us-east-1"}}
        store = s3fs.S3FileSystem(key=KEY, secret=SECRET, skip_instance_cache=True, **options)
        store.call_s3("create_bucket", Bucket="logs")
        yield store
