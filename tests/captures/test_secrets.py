import pytest

from evh.project.urls import without_secrets

from support.captures import write_importer


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("postgresql://user:hunter2@host/db", "postgresql://user@host/db"),
        ("postgresql://user:hun@ter:2@host:5432/db", "postgresql://user@host:5432/db"),
        ("postgresql://user:hun/ter#2@host/db", "postgresql://user@host/db"),
        ("postgresql://user:1234@host/db", "postgresql://user@host/db"),
        ("postgresql://user:hun ter@host/db", "postgresql://user@host/db"),
        ("postgresql://me@corp:hunter2@host/db", "postgresql://me@corp@host/db"),
        ("postgresql://host/db?password=hunter2&sslmode=require", "postgresql://host/db?sslmode=require"),
        ("postgres:/me:12/hunter2@host/db", "postgres:/me@host/db"),
        ("postgresql://host/db?pass%77ord=hun ter#2&x&a=b", "postgresql://host/db?a=b"),
        ("host=db user='a b' password = 'hunter 2' dbname=evh", "host=db user='a b'"),
        ("password=hunter2", ""),
        ("redis://:hunter2@host", "redis://@host"),
        ("https://hunter2@host/a@b", "https://host/a@b"),
        ("https://me:hunter2@host/a@b?X-Amz-Signature=hunter2", "https://me@host/a@b"),
        ({"a": ["ftp://me:hunter2@host", 3]}, {"a": ["ftp://me@host", 3]}),
    ],
)
def test_a_url_loses_its_secrets(given, stored):
    assert without_secrets(given) == stored


@pytest.mark.parametrize(
    "text",
    ["http://host:8080/a@b?page=2", "http://[::1]:80/a@b", "abfs://box@account/a", "s3://b/10:30@x/a?.csv", "a:b@c"],
)
def test_what_is_no_secret_stays(text):
    assert without_secrets(text) == text
    assert without_secrets(nested := f"http://host/?flag&next={text}&x") == nested


def test_a_password_in_a_query_reaches_the_importer_and_no_file_or_message(evh, project):
    lines = 'self.details = {"from": query["path"]}\nyield {"id": "a", "body": str("hunter2" in query["store"])}'
    write_importer(project, "mine", lines)
    query = ("store=postgresql://me:hunter2@127.0.0.1/db", "path=sftp://me:hunter2@127.0.0.1")
    done = [evh("capture", "--importer", "mine", "--query", *query), evh("importer-check", "mine", "--query", *query)]
    written = "".join(f"{path}{path.read_text()}" for path in (project.data / "captures").rglob("*.json*"))
    assert '"body":"True"' in written
    assert "postgresql://me@127.0.0.1/db" in written
    assert "hunter2" not in written + "".join(each.out + each.err for each in done)
