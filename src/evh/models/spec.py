"""What a config or a flag says about a model."""

import ipaddress
import re
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from evh.project.errors import Refused

Provider = Literal["openai", "anthropic", "google", "google-cloud", "bedrock", "pydantic-ai"]
PROVIDERS: tuple[str, ...] = get_args(Provider)
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

TIMEOUT, RETRIES = 600.0, 4

_SHORT_FORM = re.compile(rf"(?P<provider>{'|'.join(PROVIDERS)}):(?P<model>.+?)(?:@(?P<base_url>\w+://.*))?")
# An address that was written without its scheme would be sent to the vendor as part of a name.
_ADDRESS_IN_NAME = re.compile(r"://|@(localhost|[\d.]{7,}(/|$)|[\w.-]+:\d)")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{,23}")  # A long name in mixed case is likelier a pasted key.
_OWN_KEYS = {
    "model", "messages", "input", "system", "instructions", "stream", "n",
    "max_tokens", "max_completion_tokens", "max_output_tokens",
}  # fmt: skip


class Price(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's rates, in US dollars per million tokens.

    Args:
        input: For input that is not cached.
        output: For output, reasoning included.
        cache_read: For input read from the cache. By default, as `input`.
        cache_write: For input written to the cache. By default, as `input`.
        cache_write_1h: For input written to the cache for an hour. By default, as `cache_write`.
    """

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None


class ModelSpec(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """A model, where it is served, and the settings of each request. It never holds a secret.

    Args:
        provider: `openai` (also for any compatible server), `anthropic`, `google` (Gemini), `google-cloud` (Vertex AI),
            `bedrock`, or `pydantic-ai` for any other vendor that it knows.
        model: The model's name. Under `pydantic-ai`, `VENDOR:MODEL`.
        api: Which of OpenAI's APIs to speak. By default Responses at OpenAI itself, and chat completions elsewhere.
        base_url: Where requests go, if not to the vendor.
        api_key_env: The name of the variable that holds the key.
        api_key_header: The header that carries the key. By default `api-key` at Azure, else `authorization`.
        max_tokens: The cap on output tokens, reasoning included.
        max_tokens_field: The cap's name in a chat completions request.
        temperature: Sent only if given.
        top_p: Sent only if given.
        seed: Sent only if given.
        stop: Text that ends a reply.
        response_schema: A JSON Schema that each reply's text is to follow.
        params: Anything else for the request's body, or for pydantic-ai's model settings.
        timeout: Seconds for each try.
        retries: Further tries after a temporary error.
        price: The rates, in place of the listed ones.

    Raises:
        Refused: If a setting holds a secret, or is not one that the provider takes.

    Example:
        >>> ModelSpec(provider="openai", model="llama3", base_url="http://127.0.0.1:11434/v1", max_tokens=200)
    """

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
        if self.provider == "pydantic-ai" and ":" not in self.model:
            raise Refused("The provider pydantic-ai takes a model as VENDOR:MODEL.", "For example: cohere:command-a")

    @property
    def vendor_and_model(self) -> tuple[str, str]:
        """The provider and the model, or under `pydantic-ai` the two halves of the model's name."""
        if self.provider != "pydantic-ai":
            return self.provider, self.model
        vendor, _, model = self.model.partition(":")
        return vendor, model

    @property
    def behaviour(self) -> "ModelSpec":
        """Without the settings that have no effect on answers."""
        return msgspec.structs.replace(
            self, api_key_env=None, api_key_header=None, timeout=TIMEOUT, retries=RETRIES, price=None
        )

    @classmethod
    def parse(cls, text: str) -> "ModelSpec":
        """Read a model as a flag names it.

        Args:
            text: `PROVIDER:MODEL` or `PROVIDER:MODEL@BASE_URL`.

        Returns:
            Its spec, with no other settings.

        Raises:
            Refused: If the text has neither form.
        """
        if not (match := _SHORT_FORM.fullmatch(text.strip())) or _ADDRESS_IN_NAME.search(match["model"]):
            raise Refused(
                f"A model is written as PROVIDER:MODEL, where the provider is one of {', '.join(PROVIDERS)}.",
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
