"""Models behind one interface. An SDK is imported only when a call needs it."""

from typing import TYPE_CHECKING

from evh.models.conversations import to_messages
from evh.models.interface import Message, Model, ModelError, ModelUnusable, Reply, Request, ToolCall, ToolSpec, Usage
from evh.models.spec import ModelSpec, Price

if TYPE_CHECKING:
    from evh.models.client import ApiModel, estimate_tokens, open_model
else:

    def __getattr__(name: str) -> object:
        """The client brings asyncio, which reading a config does not need."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from evh.models import client

        return getattr(client, name)


__all__ = [
    "ApiModel",
    "Message",
    "Model",
    "ModelError",
    "ModelSpec",
    "ModelUnusable",
    "Price",
    "Reply",
    "Request",
    "ToolCall",
    "ToolSpec",
    "Usage",
    "estimate_tokens",
    "open_model",
    "to_messages",
]
