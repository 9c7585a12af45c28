"""Checking the tool calls that an arm made against those expected and forbidden."""

from typing import Any, NamedTuple

from evh.project.values import MISSING, as_text, members, parsed, same_json
from evh.scoring.spec import ScorerSpec


class Call(NamedTuple):
    name: str
    arguments: Any  # MISSING when only a name was given


def check_calls(spec: ScorerSpec, answer: Any, accepts: list[Any]) -> str | None:
    """Why the calls are wrong, or None. Calls beyond the expected ones are allowed, unless none is expected."""
    made = read_calls(answer) if _is_calls(answer) else []
    for call in made:
        if call.name in (spec.forbidden or ()):
            return f"called {call.name}, which is forbidden"
    if spec.expected is not None:
        return _shortfall(spec, made, read_calls(spec.expected))
    # A label is one list of calls, or several such lists of which any will do.
    several = all(isinstance(parsed(each), list) for each in accepts)
    reasons = [_shortfall(spec, made, read_calls(each)) for each in (accepts if several else [accepts])]
    return reasons[0] if reasons and all(reasons) else None


def _is_calls(answer: Any) -> bool:
    return isinstance(parsed(answer), list | dict)


def read_calls(value: Any) -> list[Call]:
    """Calls as names, as {name, arguments}, or as the OpenAI and Anthropic APIs write them."""
    value = parsed(value)
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    calls = []
    for each in map(parsed, members(value)):
        call = each.get("function", each) if isinstance(each, dict) else each
        if isinstance(call, dict):
            arguments = next((call[key] for key in ("arguments", "args", "input") if key in call), MISSING)
            calls.append(Call(as_text(call.get("name")), parsed(arguments)))
        else:
            calls.append(Call(as_text(call), MISSING))
    return [call for call in calls if call.name]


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
