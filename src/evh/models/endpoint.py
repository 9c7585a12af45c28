"""Where a model's requests go, and which key may go with them."""

import ipaddress
import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from evh.models.spec import ModelSpec, check_url
from evh.project.errors import Refused

CONNECT_TIMEOUT = 10.0
SHORT_SECRET = 8  # Shorter ones are hidden only as whole words, or a placeholder key such as "x" would garble messages.
AZURE_DOMAINS = (
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".api.cognitive.microsoft.com",
    ".openai.azure.us",
    ".openai.azure.cn",
)
_API_PATHS = re.compile(r"/(chat/completions|responses|v1/messages)$")
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")


class _Vendor(NamedTuple):
    url: str = ""  # empty if only pydantic-ai knows it
    hosts: str = "(?!)"  # a pattern for those that are the vendor's own
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False  # If not, its SDK can find other credentials.


_VENDORS = {
    "openai": _Vendor("https://api.openai.com/v1", r"api\.openai\.com", "OPENAI_BASE_URL", ("OPENAI_API_KEY",), True),
    "anthropic": _Vendor(
        "https://api.anthropic.com", r"api\.anthropic\.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), True
    ),
    "google": _Vendor(
        "https://generativelanguage.googleapis.com",
        r"generativelanguage\.googleapis\.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        True,
    ),
    "google-cloud": _Vendor(
        "https://aiplatform.googleapis.com",
        r"([a-z\d-]+-)?aiplatform(\.[a-z]+\.rep)?\.googleapis\.com",
        "GOOGLE_VERTEX_BASE_URL",
    ),
    "bedrock": _Vendor(
        "https://bedrock-runtime.{region}.amazonaws.com",
        r"(vpce-[a-z\d-]+\.)?bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d(\.vpce)?\.amazonaws\.com",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        ("AWS_BEARER_TOKEN_BEDROCK",),
    ),
}


class Endpoint:
    """An address is the vendor's if it is on the vendor's host, or if the vendor's own variable chose it."""

    def __init__(self, spec: ModelSpec) -> None:
        vendor_name, _ = spec.vendor_and_model
        vendor = _VENDORS.get(vendor_name, _Vendor())
        self.aws_region = _aws_region(spec.base_url) if vendor_name == "bedrock" else None
        usual_url = vendor.url.format(region=self.aws_region or "us-east-1")
        self.url = spec.base_url or _variable(vendor.url_variable) or usual_url
        if self.url:
            check_url(self.url, "base_url" if spec.base_url else vendor.url_variable)
        self._parts = parts = urlsplit(self.url)
        self.host = parts.hostname or vendor_name
        self.shown = f"{parts.scheme}://{parts.netloc}{parts.path}" if self.url else vendor_name
        self.is_loopback = _is_loopback(self.host)
        is_https = parts.scheme == "https" and parts.port in (None, 443)
        on_vendor_host = is_https and re.fullmatch(vendor.hosts, self.host) is not None
        self.is_vendor = on_vendor_host or spec.base_url is None
        self.is_openai = self.host == "api.openai.com" or self.host.endswith(".api.openai.com")
        self.is_azure = spec.provider == "openai" and is_https and self.host.endswith(AZURE_DOMAINS)
        self.key_variable = spec.api_key_env or self._usual_key_variable(vendor)
        self._key_header = spec.api_key_header
        self._needs_key = (on_vendor_host and vendor.needs_key) or spec.api_key_env is not None

    def _usual_key_variable(self, vendor: _Vendor) -> str | None:
        azure = ("AZURE_OPENAI_API_KEY",) if self.is_azure else ()
        names = azure + (vendor.key_variables if self.is_vendor else ())
        return next(filter(_variable, names), names[0] if names else None)

    def url_of(self, path: str) -> str:
        """The address of an API path. What the base URL already has of that path is not repeated."""
        base = _API_PATHS.sub("", self._parts.path.rstrip("/"))
        if path.startswith("/v1/"):
            base = base.removesuffix("/v1")
        if self.is_azure and not base:  # Azure's portal shows the host alone.
            base = "/openai/v1"
        return self._parts._replace(path=base + path).geturl()

    def key_header(self) -> dict[str, str]:
        """The header that carries the key, if there is one. Refuses as `key` does."""
        if not (key := self.key()):
            return {}
        is_azure_key = self.is_azure and not _ENTRA_TOKEN.fullmatch(key)
        name = self._key_header or ("api-key" if is_azure_key else "authorization")
        return {name: f"Bearer {key}" if name == "authorization" else key}

    def key(self) -> str | None:
        """The key to send, if any. Refuses when one is needed and cannot be had."""
        key = self._stored_key()
        if not key and self._needs_key:
            raise Refused(
                f"{self.shown} needs a key, and {self.key_variable} is not set.",
                f"Set it with: export {self.key_variable}=...",
            )
        if not re.fullmatch(r"[!-~]*", key):
            raise Refused(f"{self.key_variable} holds a space or another character that no key has.")
        return key or None

    def key_advice(self) -> str:
        """What to tell a user whose key the server rejected."""
        if self.is_vendor and not self._needs_key and not self._stored_key() and not self.is_loopback:
            return "Check the credentials that the vendor's SDK finds, or name a key's variable with api_key_env."
        if not self.key_variable:
            return "No key was sent: name the variable that holds one with api_key_env."
        return f"Check the key in {self.key_variable}." if self._stored_key() else f"{self.key_variable} is not set."

    def redact(self, text: str) -> str:
        """Text from a server or a library, without the secrets that it may repeat."""
        for secret in (self._stored_key(), self._parts.query, *(value for _, value in parse_qsl(self._parts.query))):
            if secret:
                edge = r"\b" if len(secret) < SHORT_SECRET and secret.isalnum() else ""
                text = re.sub(edge + re.escape(secret) + edge, "[hidden]", text)
        return re.sub(r"(?<=://)[^/\s]*@|\bsk-[\w*-]{8,}", "[hidden]", text)

    def _stored_key(self) -> str:
        return _variable(self.key_variable)


def _variable(name: str | None) -> str:
    return os.environ.get(name, "").strip() if name else ""


def _aws_region(base_url: str | None) -> str | None:
    in_host = re.search(r"bedrock-runtime(?:-fips)?\.([a-z\d-]+)\.", base_url or "")
    return in_host[1] if in_host else _variable("AWS_REGION") or _variable("AWS_DEFAULT_REGION") or None


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
