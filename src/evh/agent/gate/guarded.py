"""Tools as plain functions, for a framework that calls them itself."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, Protocol

from pydantic import Secret, SecretBytes, SecretStr

from evh.agent.gate.tools import Tool
from evh.agent.journal.calls_and_runs import Call


class TakesCalls(Protocol):
    """What a guarded tool needs of a session."""

    async def call(self, tool: str, arguments: dict[str, Any]) -> Call:
        """Put a call through the gateway, from async code."""

    def call_sync(self, tool: str, arguments: dict[str, Any]) -> Call:
        """Put a call through the gateway."""


def guard(tool: Tool[..., Any], find_session: Callable[[], TakesCalls]) -> Callable[..., Any]:
    """A function with the tool's name, docstring and parameters, which gives the text to show the model."""

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {**tool.signature.bind_partial(*args).arguments, **kwargs}
        return {name: _as_written(value) for name, value in given.items()}

    def call_sync(*args: Any, **kwargs: Any) -> str:
        return find_session().call_sync(tool.name, named(args, kwargs)).shown

    async def call(*args: Any, **kwargs: Any) -> str:
        return (await find_session().call(tool.name, named(args, kwargs))).shown

    # No `__wrapped__`: a framework that unwrapped it would reach the bare function.
    guarded: Any = call if iscoroutinefunction(tool.function) else call_sync
    guarded.__name__ = guarded.__qualname__ = tool.name
    guarded.__doc__, guarded.__signature__ = tool.info.description or tool.name, tool.signature
    hints = {name: each.annotation for name, each in tool.signature.parameters.items()}
    guarded.__annotations__ = {**hints, "return": str}
    return guarded  # type: ignore[no-any-return]


def _as_written(value: Any) -> Any:
    """The framework has wrapped the model's text as the hint says, and a Secret would reach the tool as its mask."""
    return value.get_secret_value() if isinstance(value, Secret | SecretStr | SecretBytes) else value
