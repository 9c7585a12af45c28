"""Traces and usage, through OpenTelemetry. Its SDK is imported only by what needs it."""

from typing import TYPE_CHECKING, Any

from evh.telemetry.handle import Spend, Telemetry
from evh.telemetry.llm import InstrumentedLLM

if TYPE_CHECKING:
    from evh.telemetry.processor import RedactingSpanProcessor

__all__ = ["InstrumentedLLM", "RedactingSpanProcessor", "Spend", "Telemetry"]


def __getattr__(name: str) -> Any:
    if name != "RedactingSpanProcessor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from evh.telemetry.processor import RedactingSpanProcessor

    return RedactingSpanProcessor
