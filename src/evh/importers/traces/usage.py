"""Adding up a trace's tokens and cost, of which nested spans report the same ones again."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from evh.importers.traces.spans import Span

Amount = Callable[[Span], Any]

_cost = attrgetter("cost")


def usage_fields(roots: list[Span]) -> dict[str, Any]:
    """A record's `input_tokens`, `output_tokens` and `cost`. Each is None if it is unknown."""
    cost = _total(roots, _cost) if _is_priced(roots) else None
    return {
        "input_tokens": _total(roots, attrgetter("input_tokens")) or None,
        "output_tokens": _total(roots, attrgetter("output_tokens")) or None,
        "cost": None if cost is None else round(cost, 12),
    }


def _total(spans: list[Span], amount: Amount) -> Any:
    total = None
    for span in spans:
        used = _used_with_steps(span, amount) if span.children else amount(span)
        if used is not None:
            total = used if total is None else total + used
    return total


def _used_with_steps(span: Span, amount: Amount) -> Any:
    """The calls' own counts win: a wrapper's may be an estimate, or the total over an agent's whole life."""
    own, below = amount(span), _total(span.children, amount)
    if own is None or below is None:
        return own if below is None else below
    if own <= below and span.kind != "model":
        return below
    calls = _model_calls(span)
    if calls and all(_total([call], amount) is not None for call in calls):
        return below
    # A model's call never includes what the tools that it asked for went on to use.
    tools = [child for child in span.children if child.kind == "tool"] if span.kind == "model" else []
    return max(below, own + (_total(tools, amount) or 0))


def _model_calls(span: Span) -> list[Span]:
    """The outermost calls under a span, without those that its tools made."""
    calls = []
    for child in span.children:
        if child.kind == "model":
            calls.append(child)
        elif child.kind == "other":
            calls += _model_calls(child)
    return calls


def _is_priced(spans: list[Span]) -> bool:
    """Whether every call that used tokens has a cost. A sum that leaves some out would pass for the whole."""
    for span in spans:
        if span.cost is not None:
            continue
        if not _is_priced(span.children):
            return False
        used_tokens = span.input_tokens or span.output_tokens
        if used_tokens and _total(span.children, _cost) is None:
            return False
    return True
