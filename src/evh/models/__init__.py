"""Models behind one interface. An SDK is imported only when a call needs it."""

from evh.models.client import ApiModel, estimate_tokens, open_model
from evh.models.conversations import to_messages
from evh.models.interface import Message, Model, ModelError, ModelUnusable, Reply, Request, ToolCall, ToolSpec, Usage
from evh.models.spec import ModelSpec, Price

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
