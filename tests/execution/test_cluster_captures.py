import gc
import json
import os
import pickle
import sys
import weakref
from pathlib import Path

import psutil
import pytest
import s3fs

from evh.captures import Capture, capture, check_capture
from evh.execution import cluster
from evh.execution.executor import LocalPool
from evh.project import Refused, remote_files
from evh.tables import open_table, read_text

from support.captures import FORMATS, ids, ledger, small_shards, stored, write_table
from support.clusters import SECRET, free_ports


def upload(store, folder):
    """Copies a folder, and gives its URL."""
    key = f"logs/{os.urandom(4).hex()}"
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        store.pipe_file(f"{key}/{path.relative_to(folder)}", path.read_bytes())
    return f"s3://{key}"


def logs(suffix="jsonl", sizes=(40, 700, 3, 90, 40, 40)):
    Path("logs/late").mkdir(parents=True)
    for at, size in enumerate(sizes):
        write_table(f"logs/{'late/' * (at % 2)}{at}.{suffix}", ledger(size, sum(sizes[:at])))
    return "logs"


def contents(made):
    assert not list(check_capture(made))
    data = {part.file: (made.folder / part.file).read_bytes() for parts in made.files.values() for part in parts}
    return made.read, made.kept, made.newest, made.files, data


def on_each_result(monkeypatch, act):
    real, seen = cluster.Cluster._result, []

    def watched(self, future):
        seen.append(real(self, future))
        act(seen)
        return seen[-1]

    monkeypatch.setattr(cluster.Cluster, "_result", watched)
    return seen


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_cluster_reading_a_bucket_writes_the_bytes_of_a_local_capture(project, store, dask, suffix):
    url, importer = upload(store, logs(suffix)), suffix.removesuffix(".gz")
    with dask.small_shards(2000):
        local = capture(importer, {"path": "logs"}, sample_rate=0.7)
        remote = capture(importer, {"path": url}, sample_rate=0.7, scheduler=dask.address)
    assert local.read == 913
    assert len(local.files["records"]) > 3
    assert contents(remote) == contents(local)


def test_the_command_takes_a_glob_and_continues_from_the_stored_url(evh, evh_process, project, store, dask):
    url = upload(store, logs())
    done = evh_process("capture", "--scheduler", dask.address, "--capture", "a", "--query", f"path={url}/**/*.jsonl")
    assert "kept 913 of 913" in done.out
    assert "distributed" not in done.err
    store.pipe_file(f"{url}/new.jsonl", json.dumps({"id": "new", "body": "b", "created_at": "2026-05-01"}).encode())
    evh("capture", "--since-capture", "a", "--capture", "b", "--scheduler", dask.address)
    assert ids(project.load(Capture, "b")) == ["new"]


def test_a_local_pool_reads_a_bucket_too(project, store):
    Path(logs(), ".hidden.jsonl").write_text("not a table")
    url = upload(store, "logs")
    with small_shards(2000):
        assert contents(capture("jsonl", {"path": url}, executor=LocalPool(2))) == contents(
            capture("jsonl", {"path": "logs"})
        )


def test_a_pools_processes_leave_their_parents_connections_alone(store):
    store.pipe_file("logs/one.txt", b"one")
    assert read_text("s3://logs/one.txt") == "one"
    PARENTS[:] = [weakref.ref(remote_files._locate("s3://logs")[0])]
    assert list(LocalPool(2).map(parents_store_survives, range(4))) == [True] * 4


PARENTS = []


def parents_store_survives(_):
    gc.unfreeze()
    gc.collect()
    return PARENTS[0]() is not None


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "csv"])
def test_only_kept_records_travel_back(project, store, dask, monkeypatch, suffix):
    url, opened, real = upload(store, logs(suffix)), set(), remote_files.open_url
    monkeypatch.setattr(remote_files, "open_url", lambda path, size: opened.add(path) or real(path, size))
    results = on_each_result(monkeypatch, lambda _: None)
    made = capture(suffix.removesuffix(".gz"), {"path": url}, sample_rate=0.05, scheduler=dask.address)
    assert pickle.dumps(results).count(b"text ") == made.kept > 0
    assert opened == {f"{url}/0.{suffix}"}  # to see how its dates are written


def test_a_shard_of_an_object_takes_one_request(store, monkeypatch):
    data = b"".join(b'{"id": %d, "body": "%s"}\n' % (at, b"x" * 1000) for at in range(9000))
    store.pipe_file("logs/large.jsonl", data)
    table, requests, fetch = open_table("s3://logs/large.jsonl"), [], s3fs.S3File._fetch_range
    shards = list(table.shards(3 << 20))
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", lambda *args: requests.append(args) or fetch(*args))
    assert b"".join(block for shard in shards for block in table.blocks(shard)) == data
    assert len(requests) == len(shards) == 3
    assert read_text("s3://logs/large.jsonl").encode() == data
    assert len(requests) < 15


def test_killing_a_worker_changes_nothing(project, store, dask, monkeypatch):
    url, victim = upload(store, logs()), dask.workers[0]
    on_each_result(monkeypatch, lambda seen: len(seen) == 12 and (victim.kill(), victim.wait()))
    with dask.small_shards(2000):
        remote = capture("jsonl", {"path": url}, scheduler=dask.address)
        assert contents(remote) == contents(capture("jsonl", {"path": "logs"}))
    assert victim.poll() is not None


def test_losing_the_scheduler_is_a_clear_error_and_leaves_no_capture(evh, project, store, doomed_dask, monkeypatch):
    url = upload(store, logs())
    on_each_result(monkeypatch, lambda seen: len(seen) == 12 and doomed_dask.scheduler.kill())
    with small_shards(2000):
        done = evh(
            "capture", "--importer", "jsonl", "--query", f"path={url}", "--scheduler", doomed_dask.address, code=2
        )
    assert f"scheduler at {doomed_dask.address} was lost" in " ".join(done.err.split())
    assert not [path for path in project.data.rglob("*") if path.is_file()]


def test_a_bad_line_on_a_worker_is_refused_with_its_url_and_number(project, store, dask):
    with Path(logs(), "late/1.jsonl").open("a") as file:
        file.write('{"id": "private words\n')
    url = upload(store, "logs")
    with small_shards(2000), pytest.raises(Refused, match=f"{url}/late/1.jsonl, line 701: it is not valid JSON"):
        capture("jsonl", {"path": url}, sample_rate=0.01, scheduler=dask.address)
    assert "private words" not in dask.logs()


def test_a_workers_note_reaches_the_user(evh, store, dask):
    store.pipe_file("logs/titled.csv", b"Export of March\nid,body\na,b\n")
    done = evh("capture", "--query", "path=s3://logs/titled.csv", "--scheduler", dask.address)
    assert "the header is on line 2" in done.err


def test_files_on_a_shared_disk_are_found_from_the_workers_folders(project, dask):
    logs()
    assert contents(capture("jsonl", {"path": "logs"}, scheduler=dask.address)) == contents(
        capture("jsonl", {"path": "logs"})
    )


def test_another_file_under_the_same_path_on_a_worker_is_refused(project, dask):
    write_table("log.jsonl", ledger(5))
    for worker in dask.workers:
        write_table(Path(psutil.Process(worker.pid).cwd(), "log.jsonl"), ledger(5, first=5))
    with pytest.raises(Refused, match="A worker does not have this machine's"):
        capture("jsonl", {"path": "/proc/self/cwd/log.jsonl"}, scheduler=dask.address)


IMPORTER = """
import os

def fetch(page):
    from shop.words import WORD
    return {"id": str(page), "body": WORD, "fields": {"file": __file__, "key": os.environ["WORKERS_KEY"]}}

class Pages:
    def __init__(self, executor):
        self.executor = executor

    def records(self, query):
        return self.executor.map(fetch, range(6))
"""


def test_a_projects_importer_and_its_modules_reach_the_workers_as_they_are_today(project, dask):
    (project.data / "importers").mkdir(parents=True)
    (project.data / "importers" / "pages.py").write_text(IMPORTER)
    Path("shop").mkdir()
    for word in ("old", "new"):
        Path("shop/words.py").write_text(f"WORD = {word!r}")
        records = stored(capture("pages", scheduler=dask.address))
        assert [record["body"] for record in records] == [word] * 6
        assert all(record["fields"]["file"].startswith(str(dask.folder)) for record in records)


def test_traces_in_a_bucket_become_the_same_records(project, store, dask, public_data):
    source = next(path for path in sorted(public_data.rglob("*otlp*")) if path.is_dir())
    source = max(source.rglob("*.json*"), key=lambda path: path.stat().st_size)
    store.pipe_file("logs/traces.json", source.read_bytes())
    remote = capture("otlp", {"path": "s3://logs/traces.json"}, scheduler=dask.address)
    assert remote.read
    assert contents(remote) == contents(capture("otlp", {"path": str(source)}))


def test_a_langfuse_export_in_a_bucket_is_read_by_its_manifests(project, store, public_data):
    for folder in ("traces", "manifests"):
        Path("export/p1", folder).mkdir(parents=True)
    with (public_data / "langfuse" / "langfuse-traces.jsonl").open("rb") as file:
        Path("export/p1/traces/1.jsonl").write_bytes(file.readline() + file.readline())
    Path("export/p1/traces/2.jsonl").write_text('{"id": "half of a ro')
    Path("export/p1/manifests/1.json").write_text('{"files": [{"key": "p1/traces/1.jsonl"}]}')
    remote = capture("langfuse", {"path": upload(store, "export")})
    assert remote.read == 2
    assert contents(remote) == contents(capture("langfuse", {"path": "export"}))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3://logs/absent.jsonl", "There is no file s3://logs/absent.jsonl"),
        ("s3://logs/absent/*.jsonl", "No file matches"),
        ("s3://no-such-bucket/a.jsonl", "s3://no-such-bucket/a.jsonl"),
        ("nonsense://logs/a.jsonl", "Protocol not known"),
        (f"s3://me:{SECRET}@logs/a.jsonl", "was given with a password"),
        (f"s3://logs/a.jsonl?X-Amz-Signature={SECRET}", "was given with a password"),
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_its_secret(evh, store, path, message):
    done = evh("capture", "--importer", "jsonl", "--query", f"path={path}", code=2)
    assert message in " ".join(done.err.split())
    assert SECRET not in done.err


def test_a_wrong_key_is_named_as_the_cause(evh_process, store):
    store.pipe_file("logs/locked.jsonl", b'{"body": "b"}')
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    done = evh_process("capture", "--query", "path=s3://logs/locked.jsonl", env=environment, code=2)
    assert "s3://logs/locked.jsonl cannot be read" in done.err


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:PORT", "nonsense://127.0.0.1:PORT", "127.0.0.1:eighty"])
def test_an_address_without_a_scheduler_is_refused(evh, monkeypatch, address):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    write_table("log.jsonl", ledger(1))
    address = address.replace("PORT", str(free_ports(1)[0]))
    assert "dask scheduler" in evh("capture", "--query", "path=log.jsonl", "--scheduler", address, code=2).err


def test_a_worker_with_another_version_of_evh_is_refused(project, dask, monkeypatch):
    monkeypatch.setattr(cluster, "version", lambda _: "0.0.1")
    with pytest.raises(Refused, match=r"and this is 0\.0\.1"):
        capture("jsonl", {"path": logs()}, scheduler=dask.address)


@pytest.mark.parametrize(("module", "extra"), [("distributed", "dask"), ("fsspec", "s3")])
def test_an_absent_extra_gives_the_install_command(evh, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "evh.execution.cluster")
    flags = ("--scheduler", f"tcp://127.0.0.1:{free_ports(1)[0]}") if extra == "dask" else ()
    assert f"pip install '.[{extra}]'" in evh("capture", "--query", "path=s3://logs/a.jsonl", *flags, code=2).err
