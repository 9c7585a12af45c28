"""What a config or a flag says about a model."""

import ipaddress
import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from evh.project.errors import Refused

Provider = Literal["openai", "anthropic"]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

TIMEOUT, RETRIES = 600.0, 4

_SHORT_FORM = re.compile(r"(?P<provider>openai|anthropic):(?P<model>.+?)(?:@(?P<base_url>\w+://.*))?")
_ADDRESS_IN_NAME = re.compile(
    r"://|@(localhost|[\d.]{7,}(/|$)|[\w.-]+:\d)"
)  # It would be sent to the vendor as a name.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{,23}")  # A long name in mixed case is likelier a pasted key.
_OWN_KEYS = {
    "model", "messages", "input", "system", "instructions", "stream", "n",
    "max_tokens", "max_completion_tokens", "max_output_tokens",
}  # fmt: skip


class Price(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """US dollars per million tokens. Cached tokens cost the same as other input unless given."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None


class ModelSpec(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """A model, where it is served, and the settings of each request. It never holds a secret."""

    provider: Provider
    model: Annotated[str, Meta(min_length=1)]
    api: Literal["chat", "responses"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_header: Literal["authorization", "api-key"] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: str | tuple[str, ...] | None = None
    response_schema: dict[str, Any] | None = None
    params: dict[str, Any] = {}
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = TIMEOUT
    retries: Annotated[int, Meta(ge=0)] = RETRIES
    price: Price | None = None

    def __post_init__(self) -> None:
        if self.api_key_env is not None and not _VARIABLE.fullmatch(self.api_key_env):
            raise Refused("api_key_env takes the name of a variable, such as MY_API_KEY, and never the key itself.")
        if self.base_url is not None:
            check_url(self.base_url, "base_url")
        if taken := sorted(_OWN_KEYS & self.params.keys()):
            raise Refused(
                f"params cannot set {taken[0]!r}.",
                "evh asks for one whole reply a call. The model, the prompt and max_tokens have keys of their own.",
            )
        if self.provider == "anthropic" and self.seed is not None:
            raise Refused("Anthropic's API takes no seed.", "Remove it.")
        for name in ("api", "max_tokens_field"):
            if self.provider != "openai" and getattr(self, name):
                raise Refused(f"{name} is for the provider openai only.", "Remove it.")

    @property
    def behaviour(self) -> "ModelSpec":
        """Without the settings that have no effect on answers."""
        return msgspec.structs.replace(
            self, api_key_env=None, api_key_header=None, timeout=TIMEOUT, retries=RETRIES, price=None
        )

    @classmethod
    def parse(cls, text: str) -> "ModelSpec":
        """Read `PROVIDER:MODEL` or `PROVIDER:MODEL@BASE_URL`."""
        if not (match := _SHORT_FORM.fullmatch(text.strip())) or _ADDRESS_IN_NAME.search(match["model"]):
            raise Refused(
                "A model is written as PROVIDER:MODEL, where the provider is openai or anthropic.",
                "For example: anthropic:claude-sonnet-4-5, or openai:NAME@http://127.0.0.1:8000/v1",
            )
        return msgspec.convert(match.groupdict(), cls)


def check_url(url: str, where: str) -> None:
    """Refuse an address that cannot be called or holds a password, without repeating it."""
    if re.match(r"[^?]*@", url):
        raise Refused(
            f"{where} must not hold a user name or a password.",
            "Put the key in an environment variable, and name that variable with api_key_env.",
        )
    if not _can_be_called(url):
        raise Refused(f"{where} is not an http or https address.", "It should look like http://127.0.0.1:8000/v1")


def _can_be_called(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        if not re.fullmatch(r"[\w.-]*[a-z][\w.-]*", host):
            ipaddress.ip_address(host)
        return parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        return False
