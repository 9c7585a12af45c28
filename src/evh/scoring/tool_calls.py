"""Checking the tool calls that an arm made against those expected and forbidden."""

from typing import Any, NamedTuple

from evh.messages.turns import read_call, reply_turns
from evh.project.values import MISSING, as_text, parsed, same_json
from evh.scoring.outputs import Unscorable
from evh.scoring.spec import ScorerSpec


class Call(NamedTuple):
    name: str
    arguments: Any  # MISSING when only a name was given


def check_calls(spec: ScorerSpec, answer: Any, accepts: list[Any]) -> str | None:
    """Why the calls are wrong, or None. Calls beyond the expected ones are allowed, unless none is expected."""
    made = calls_made(answer)
    for call in made:
        if call.name in (spec.forbidden or ()):
            return f"called {call.name}, which is forbidden"
    if spec.expected is not None:
        return _shortfall(spec, made, _calls_wanted(spec.expected))
    reasons = [_shortfall(spec, made, _calls_wanted(each)) for each in _alternatives(accepts)] if accepts else []
    return reasons[0] if reasons and all(reasons) else None


def calls_made(answer: Any) -> list[Call]:
    """The calls in an output. A text, or data of another kind, makes none."""
    if not isinstance(answer := parsed(answer), list | dict):
        return []
    return [call for call in map(_call, _written_calls(answer)) if call.name]


def _alternatives(label: list[Any]) -> list[Any]:
    """A label is one list of calls, or several such lists of which any will do."""
    lists = list(map(parsed, label))
    if lists and all(isinstance(each, list) for each in lists):
        return [found for each in lists for found in _alternatives(each)]
    return [lists[0] if len(lists) == 1 else lists]


def _calls_wanted(label: Any) -> list[Call]:
    written = _written_calls(parsed(label))
    calls = list(map(_call, written))
    for call, each in zip(calls, written, strict=True):
        if not call.name or (call.arguments is MISSING and _has_more(each, call.name)):
            raise Unscorable(f"the expected call {as_text(each)[:80]} is neither a name nor {{name, arguments}}")
    return calls


def _has_more(call: Any, name: str) -> bool:
    """Whether a call without arguments holds anything else, which may be meant as them."""
    return isinstance(call, dict) and any(
        _has_more(value, name) if key == "function" else key not in ("id", "type") and value not in (name, None, "")
        for key, value in call.items()
    )


def _written_calls(value: Any) -> list[Any]:
    """Each member of a list is read alone, so that one of an unknown kind hides no other."""
    if isinstance(value, list):
        return [call for each in value for call in _written_calls(parsed(each))]
    if not isinstance(value, dict) or value.keys() == {"name", "arguments"}:
        return [value]
    if "role" not in value and value.get("tool_calls"):
        return _written_calls(parsed(value["tool_calls"]))
    if turns := reply_turns(value) or reply_turns([value]):
        return [call for turn in turns for call in turn.get("tool_calls", ())]
    return [] if "tool_calls" in value or value.get("type") == "text" else [value]


def _call(written: Any) -> Call:
    if not isinstance(written, dict):
        return Call(as_text(written), MISSING)
    if type(written.get("name")) is str and type(written.get("arguments")) is dict:  # as outputs keep them
        return Call(written["name"], written["arguments"])
    name, arguments = read_call(written)
    return Call(name, MISSING if arguments == "" else parsed(arguments))


def _shortfall(spec: ScorerSpec, made: list[Call], expected: list[Call]) -> str | None:
    if not expected:
        return f"called {made[0].name}, and no call was expected" if made else None
    fits = [[at for at, call in enumerate(made) if _fits(call, wanted, spec)] for wanted in expected]
    taken: dict[int, int] = {}
    for number, wanted in enumerate(expected):
        if not _assign(number, fits, taken, set()):
            named = not fits[number] and any(call.name == wanted.name for call in made)
            return f"called {wanted.name} with other arguments" if named else f"did not call {wanted.name}"
    last = -1
    for wanted, places in zip(expected, fits, strict=True):
        if spec.order and (last := next((at for at in places if at > last), -1)) < 0:
            return f"called {wanted.name} out of order"
    return None


def _assign(wanted: int, fits: list[list[int]], taken: dict[int, int], tried: set[int]) -> bool:
    """Give an expected call one made call of its own, moving others aside if they fit elsewhere."""
    for at in fits[wanted]:
        if at not in tried:
            tried.add(at)
            if at not in taken or _assign(taken[at], fits, taken, tried):
                taken[at] = wanted
                return True
    return False


def _fits(call: Call, wanted: Call, spec: ScorerSpec) -> bool:
    """The arguments that the label gives must be equal; it may leave some out."""
    if call.name != wanted.name:
        return False
    if spec.arguments is False or wanted.arguments is MISSING:
        return True
    if isinstance(call.arguments, dict) and isinstance(wanted.arguments, dict):
        return all(same_json(call.arguments.get(key, MISSING), value) for key, value in wanted.arguments.items())
    return same_json(call.arguments, wanted.arguments)
