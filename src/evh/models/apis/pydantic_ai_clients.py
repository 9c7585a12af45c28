"""pydantic-ai's model for a spec, on a client that tries once and sends only the key that it should."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from evh.models.endpoint import CONNECT_TIMEOUT, Endpoint
from evh.models.spec import ModelSpec
from evh.project.errors import Refused
from evh.project.values import MAX_RECORD_BYTES

BEDROCK_THREADS = 40  # boto3 blocks, so pydantic-ai runs it on anyio's threads, of which there are this many.


class ReplyTooLarge(Exception):
    """A response passed the size of a record."""


def open_vendor_model(spec: ModelSpec, endpoint: Endpoint, closing: AsyncExitStack) -> Model:
    """The model, whose clients `closing` will close. Raises `Refused` for a missing package, key or region."""
    vendor, model = spec.vendor_and_model
    # Given no key, a provider looks for the vendor's credentials, which must not go to another address.
    key = endpoint.key() or (None if endpoint.is_vendor else "none")
    try:
        provider = (
            _bedrock(spec, endpoint, key, closing) if vendor == "bedrock" else _over_http(spec, endpoint, key, closing)
        )
        return infer_model(f"{vendor}:{model}", lambda name: provider)
    except Refused:
        raise
    except ImportError as error:
        raise Refused(f"The provider {vendor} needs a package that is not installed.", str(error)) from None
    except Exception as error:  # Each vendor's SDK has its own exceptions for credentials that it cannot find.
        raise Refused(f"The provider {vendor} cannot be used: {endpoint.redact(str(error))}") from None


def _over_http(spec: ModelSpec, endpoint: Endpoint, key: str | None, closing: AsyncExitStack) -> Provider[Any]:
    provider_class = infer_provider_class(spec.vendor_and_model[0])
    accepted = inspect.signature(provider_class).parameters
    options: dict[str, Any] = {name: value for name, value in (("api_key", key), ("base_url", spec.base_url)) if value}
    if unknown := options.keys() - accepted.keys():
        raise UserError(f"it takes no {unknown.pop()}.")
    if "http_client" in accepted:
        options["http_client"] = client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(spec.timeout, connect=CONNECT_TIMEOUT),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [_limit_size]},
            trust_env=not endpoint.is_loopback,
        )
        closing.push_async_callback(client.aclose)
    return provider_class(**options)


def _bedrock(spec: ModelSpec, endpoint: Endpoint, key: str | None, closing: AsyncExitStack) -> Provider[Any]:
    """With a client of evh's own, since the one that pydantic-ai makes retries where no cost cap can see it."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.providers.bedrock import BedrockProvider

    config = Config(
        retries={"total_max_attempts": 1},
        read_timeout=spec.timeout,
        connect_timeout=CONNECT_TIMEOUT,
        max_pool_connections=BEDROCK_THREADS,
        signature_version=UNSIGNED if key else None,
        proxies={} if endpoint.is_loopback else None,
    )
    session = boto3.Session(region_name=endpoint.aws_region)
    if session.region_name is None and spec.base_url is None:
        raise Refused("Bedrock needs a region, and AWS_REGION is not set.", "Set it with: export AWS_REGION=us-east-1")
    region = session.region_name or "us-east-1"  # With an address, it only names the scope of a signature.
    client = session.client("bedrock-runtime", region_name=region, endpoint_url=spec.base_url, config=config)
    closing.callback(client.close)

    def authorize(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {key}"

    if key:
        client.meta.events.register("before-send", authorize)
    return BedrockProvider(bedrock_client=client)


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RECORD_BYTES:
                raise ReplyTooLarge
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_size(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _LimitedStream(response.stream)
