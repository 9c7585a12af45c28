# ruff: noqa: F811
import asyncio
import ssl
import subprocess
import traceback

import pytest
import yarl

from evh.models import ModelError, ModelSpec, ModelUnusable, open_model
from evh.models.apis.http import proxy_for
from evh.project import Refused

from support import model_servers as answers
from support.model_calls import QUESTION, ask, no_vendor_variables, server  # noqa: F401
from support.model_servers import ModelServer

CREDENTIALS = [
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
]


@pytest.fixture
def credentials(monkeypatch, tmp_path):
    for name in CREDENTIALS:
        monkeypatch.setenv(name, f"canary-{name}")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: canary\nAuthorization: canary\nX-Api-Key: canary")
    (tmp_path / "netrc").write_text("default login canary password canary")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def test_a_local_endpoint_needs_no_key_however_it_is_named(server, monkeypatch):
    ask(server.spec())
    monkeypatch.setenv(f"{server.provider.upper()}_BASE_URL", server.url)
    ask(f"{server.provider}:test-model")
    assert ["authorization" in seen.headers for seen in server.requests] == [False, False]


def test_no_credential_in_the_environment_goes_to_another_base_url(server, credentials):
    ask(server.spec())
    assert "canary" not in repr(server.requests)
    assert "authorization" not in server.requests[0].headers


def test_only_the_variable_that_the_config_names_is_sent(server, credentials, monkeypatch):
    monkeypatch.setenv("MY_KEY", " mine\n")
    ask(server.spec(api_key_env="MY_KEY"))
    assert server.requests[0].headers["authorization"] == "Bearer mine"
    assert "canary" not in repr(server.requests)
    ask(server.spec(api_key_env="OPENAI_API_KEY"))
    assert server.requests[1].headers["authorization"] == "Bearer canary-OPENAI_API_KEY"


def test_the_vendors_address_gets_its_own_credentials_alone(server, credentials, monkeypatch):
    prefix = server.provider.upper()
    monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
    ask(f"{server.provider}:test-model")
    headers = server.requests[0].headers
    assert (headers["authorization"], headers["x-gateway"]) == (f"Bearer canary-{prefix}_API_KEY", "canary")
    assert headers.get("openai-organization") == {"OPENAI": "canary-OPENAI_ORG_ID"}.get(prefix)


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://API.openai.com:443/v1/", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://example.org/api.openai.com", False),
        ("https://api.anthropic.com/v1", False),
    ],
)
def test_only_the_vendors_exact_origin_counts_as_the_vendor(credentials, url, is_sent):
    assert (open_model(f"openai:m@{url}").endpoint.key() is not None) == is_sent


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_reported_and_never_followed(server, credentials, monkeypatch, status):
    monkeypatch.setenv(f"{server.provider.upper()}_BASE_URL", server.url)
    with ModelServer(provider=server.provider) as elsewhere:
        server.script = answers.redirect(elsewhere.url, status)
        with pytest.raises(ModelUnusable, match=f"redirect to {elsewhere.url}"):
            ask(f"{server.provider}:test-model")
    assert elsewhere.requests == []


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_vendors_model_opens_without_a_key_and_says_which_it_needs(provider):
    model = open_model(f"{provider}:some-model")
    with pytest.raises(Refused, match=f"{provider.upper()}_API_KEY is not set"):
        model.check_key()


@pytest.mark.parametrize(("value", "words"), [("", "MY_KEY is not set"), ("canary\nX: y", "no key has")])
def test_a_key_that_is_missing_or_malformed_is_refused_before_the_call(server, monkeypatch, value, words):
    monkeypatch.setenv("MY_KEY", value)
    with pytest.raises(Refused, match=words) as raised:
        ask(server.spec(api_key_env="MY_KEY"))
    assert ("canary" in str(raised.value), server.requests) == (False, [])


@pytest.mark.parametrize(("padding", "key"), [(0, "canary"), (0, "canary-of-the-key"), (375, "canary-of-the-key")])
def test_a_secret_that_the_server_repeats_is_in_no_message_or_traceback(server, monkeypatch, padding, key):
    monkeypatch.setenv("MY_KEY", key)
    server.script = lambda seen: answers.bad_key(f"{'x' * padding} {seen.headers['authorization']} {seen.path}")
    spec = server.spec(api_key_env="MY_KEY", base_url=server.url + "?token=canary-of-the-url")
    with pytest.raises(ModelUnusable, match="Check the key in MY_KEY") as raised:
        ask(spec)
    assert "cana" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key_env": "sk-canary123"},
        {"api_key_env": "gsk_canary12ABcd34EFgh56IJkl78"},
        {"base_url": "http://me:canary@127.0.0.1/v1"},
        {"base_url": "http://me:canary/#@127.0.0.1/v1"},
        {"base_url": "http://me:canary?@127.0.0.1/v1"},
    ],
)
def test_a_secret_in_a_config_is_refused_without_being_repeated(settings):
    with pytest.raises(Refused) as raised:
        ModelSpec(provider="openai", model="m", **settings)
    assert "canary" not in str(raised.value)


def test_proxies_are_used_except_for_loopback_and_exempt_hosts(monkeypatch):
    with ModelServer("direct") as target, ModelServer("by proxy") as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "inside.example")
        assert ask(target.spec()).text == "direct"
        remote = open_model(target.spec(price={"input": 0, "output": 0}))
        remote.endpoint.is_loopback = False
        assert asyncio.run(remote.complete(QUESTION)).text == "by proxy"
    assert proxy_for(yarl.URL("http://inside.example/v1")) is None


def test_https_is_spoken_only_to_a_server_whose_certificate_is_trusted(tmp_path, monkeypatch, program):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *words.split(), "-out", certificate, "-keyout", key], capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = ModelServer("bug")
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        spec = secure.spec(base_url=secure.url.replace("http:", "https:"), retries=0)
        with pytest.raises(ModelError, match="certificate"):
            ask(spec)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (ask(spec).text, len(secure.requests)) == ("bug", 1)


@pytest.mark.parametrize(
    "host", ["mine.openai.azure.com", "mine.services.ai.azure.com", "a.cognitiveservices.azure.com"]
)
def test_azure_gets_its_own_key_in_its_own_header(credentials, monkeypatch, host):
    endpoint = open_model(f"openai:m@https://{host}/").endpoint
    assert endpoint.url_of("/chat/completions") == f"https://{host}/openai/v1/chat/completions"
    assert endpoint.key_header() == {}
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    assert endpoint.key_header() == {"api-key": "azure-key"}
    assert open_model(f"openai:m@https://{host}.example.org").endpoint.key_header() == {}
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "eyJhbGc.entra.token")
    assert endpoint.key_header() == {"authorization": "Bearer eyJhbGc.entra.token"}


def test_a_gateway_can_be_sent_the_key_in_azures_header(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    ask(server.spec(api_key_env="MY_KEY", api_key_header="api-key"))
    headers = server.requests[0].headers
    assert (headers["api-key"], "authorization" in headers) == ("mine", False)
