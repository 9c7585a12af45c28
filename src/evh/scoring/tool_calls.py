"""Checking the tool calls that an arm made against those expected and forbidden."""

from typing import Any

from evh.messages import Call, Unreadable, read_calls, unwrap_json
from evh.messages.calls import UNREADABLE, possible_names
from evh.project.values import MISSING, as_text, same_json
from evh.scoring.outputs import Output, Unscorable
from evh.scoring.spec import ScorerSpec


def calls_of(output: Output) -> Any:
    """What holds an output's calls: those recorded beside it, or else the output itself."""
    if output.tool_calls is None:
        return output.output
    # It is on record that no call came over the wire, so data is an answer. Its text may still hold tagged calls.
    return output.tool_calls or {"role": "assistant", "content": as_text(output.output)}


def check_calls(spec: ScorerSpec, answer: Any, accepts: list[Any]) -> str | None:
    """Check an output's calls. Calls beyond the expected ones are allowed, unless none is expected.

    Args:
        spec: The scorer's options.
        answer: The output, in any shape that `evh.messages` reads.
        accepts: The label, which is used unless the scorer has `expected`.

    Returns:
        Why the calls are wrong, or None if they are right.

    Raises:
        Unscorable: The label cannot be read, or a part of the output that the result depends on.
    """
    labels = [spec.expected] if spec.expected is not None else _alternatives(accepts) if accepts else []
    alternatives = [_expected_calls(label) for label in labels]
    forbidden = spec.forbidden or ()
    names = {*forbidden, *(call.name for expected in alternatives for call in expected)}
    unreadable = None
    try:
        made = read_calls(answer, names)
    except Unreadable as error:
        made, unreadable = error.calls, error
    for call in made:
        if call.name in forbidden:
            return f"called {call.name}, which is forbidden"
    none_expected = alternatives and not any(alternatives)
    if unreadable and not (made and none_expected):
        raise Unscorable(str(unreadable))
    reasons = [_shortfall(spec, made, expected) for expected in alternatives]
    if not reasons or not all(reasons):
        return None
    for expected in alternatives:
        _require_arguments(spec, made, expected)
    return reasons[0]


def calls_made(answer: Any) -> list[tuple[str, Any]]:
    """Each call's name and arguments, to show. A part that cannot be read is listed, so as not to look like none."""
    try:
        calls = read_calls(answer, possible_names(answer))
    except Unreadable as error:
        calls = [*error.calls, Call(UNREADABLE)]
    return [(call.name, call.arguments) for call in calls]


def _alternatives(label: list[Any]) -> list[list[Any]]:
    """A label is one list of calls, or several such lists of which any will do."""
    members = list(map(unwrap_json, label))
    if members and all(isinstance(each, list) for each in members):
        return [found for each in members for found in _alternatives(each)]
    return [members]


def _expected_calls(label: Any) -> list[Call]:
    listed = label if isinstance(label, list) else [label]
    try:
        return read_calls(listed, possible_names(listed))
    except Unreadable as error:
        raise Unscorable(f"the expected call {error.example} is neither a name nor {{name, arguments}}") from None


def _require_arguments(spec: ScorerSpec, made: list[Call], expected: list[Call]) -> None:
    """Calls are not wrong for arguments that were never recorded."""
    unknown = {call.name for call in made if call.written_arguments is None}
    unchecked = [Call(call.name) if call.name in unknown else call for call in expected]
    if unknown and not _shortfall(spec, made, unchecked):
        name = next(call.name for call in expected if call.name in unknown)
        raise Unscorable(f"the output names {name} without its arguments; to compare names only, set arguments: false")


def _shortfall(spec: ScorerSpec, made: list[Call], expected: list[Call]) -> str | None:
    """Why the calls that were made are not the expected ones, or None."""
    if not expected:
        return f"called {made[0].name}, and no call was expected" if made else None
    fits = [[place for place, call in enumerate(made) if _fits(call, wanted, spec)] for wanted in expected]
    taken: dict[int, int] = {}
    for number, wanted in enumerate(expected):
        if not _assign(number, fits, taken, set()):
            was_called = not fits[number] and any(call.name == wanted.name for call in made)
            return f"called {wanted.name} with other arguments" if was_called else f"did not call {wanted.name}"
    return _out_of_order(expected, fits) if spec.order else None


def _out_of_order(expected: list[Call], fits: list[list[int]]) -> str | None:
    previous = -1
    for wanted, places in zip(expected, fits, strict=True):
        later = [place for place in places if place > previous]
        if not later:
            return f"called {wanted.name} out of order"
        previous = later[0]
    return None


def _assign(wanted: int, fits: list[list[int]], taken: dict[int, int], tried: set[int]) -> bool:
    """Give an expected call one made call of its own, moving others aside if they fit elsewhere."""
    for place in fits[wanted]:
        if place not in tried:
            tried.add(place)
            if place not in taken or _assign(taken[place], fits, taken, tried):
                taken[place] = wanted
                return True
    return False


def _fits(call: Call, wanted: Call, spec: ScorerSpec) -> bool:
    """The arguments that the label gives must be equal; it may leave some out."""
    if call.name != wanted.name:
        return False
    expected = wanted.arguments
    if spec.arguments is False or expected is MISSING:
        return True
    given = {} if call.written_arguments is None else call.arguments
    if isinstance(given, dict) and isinstance(expected, dict):
        return all(same_json(given.get(key, MISSING), value) for key, value in expected.items())
    return same_json(given, expected)
