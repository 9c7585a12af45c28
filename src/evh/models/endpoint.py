"""Where a model's requests go, and which key may go with them."""

import ipaddress
import os
import re
from urllib.parse import parse_qsl, urlsplit

from evh.models.spec import ModelSpec, check_url
from evh.project.errors import Refused

VENDOR_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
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
SHORT_SECRET = 8  # Shorter ones are hidden only as whole words, or a placeholder key such as "x" would garble messages.


class Endpoint:
    """An address is the vendor's if it is on the vendor's host, or if the vendor's own *_BASE_URL variable chose it."""

    def __init__(self, spec: ModelSpec) -> None:
        prefix, vendor_url = spec.provider.upper(), VENDOR_URLS[spec.provider]
        self.url = spec.base_url or os.environ.get(f"{prefix}_BASE_URL", "").strip() or vendor_url
        check_url(self.url, "base_url" if spec.base_url else f"{prefix}_BASE_URL")
        self._parts = parts = urlsplit(self.url)
        self.host = parts.hostname or ""
        self.shown = f"{parts.scheme}://{parts.netloc}{parts.path}"
        self.is_loopback = _is_loopback(self.host)
        on_vendor_host = (parts.scheme, self.host, parts.port or 443) == ("https", urlsplit(vendor_url).hostname, 443)
        self.is_vendor = on_vendor_host or spec.base_url is None
        self.is_openai = self.host == "api.openai.com" or self.host.endswith(".api.openai.com")
        self.is_azure = spec.provider == "openai" and parts.scheme == "https" and self.host.endswith(AZURE_DOMAINS)
        own_variable = f"{prefix}_API_KEY" if self.is_vendor else "AZURE_OPENAI_API_KEY" if self.is_azure else None
        self.key_variable = spec.api_key_env or own_variable
        self._key_header = spec.api_key_header
        self._needs_key = on_vendor_host or spec.api_key_env is not None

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
        return os.environ.get(self.key_variable, "").strip() if self.key_variable else ""


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
