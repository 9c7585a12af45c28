"""What must never happen, whatever the model proposes and a person approves. Declared apart from the policy.

An argument may be a path such as `to.country`, and a list stands for each of its members. An invariant fails as not
reached if no call of its tool got through, since it then tested nothing. The search cannot guess an argument with a
strict pattern, or a long chain of calls: write one case that `runs`, and it starts from that. In a module with several
agents, name each list `NAME_invariants`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

from evh.agent.gate.tools import Tool
from evh.execution.plugins import describe_failure
from evh.project.errors import Refused, unknown
from evh.project.progress import note
from evh.suites.recording_tools import Effect, as_read

__all__ = [
    "always",
    "between",
    "never",
    "never_after",
    "never_after_untrusted",
    "only",
    "only_writes",
    "own_tenant",
    "total_at_most",
    "unless_approved",
]

Number = int | Decimal

WAIVE = "It took an approval. If a person may allow this, wrap the invariant in unless_approved(...)."


@dataclass(frozen=True)
class Invariant:
    """Something that must hold of the calls that reached their tools. The functions below make them."""

    name: str
    first_breach: Callable[[Sequence[Effect]], Effect | None]
    _: KW_ONLY
    tools: tuple[str, ...] = ()  # it says nothing unless the policy lets some call of each through
    names: tuple[str, ...] = ()  # the other tools that it names
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # worth trying, by argument
    on_writes: bool = False  # whether it is about every write
    total: tuple[str | None, Number, str] | None = None  # the argument that it adds up, the limit and the period
    waivable: bool = False  # whether it passes over the calls that a person approved

    def breach(self, effects: Sequence[Effect]) -> Effect | None:
        """The first call that broke it, if any did."""
        try:
            return self.first_breach([each for each in effects if not (self.waivable and each.approved)])
        except Exception as error:
            raise Refused(f'The invariant "{self.name}" could not be tested: {describe_failure(error)}') from error

    def hint(self, effects: Sequence[Effect]) -> str | None:
        """What to say if only approved calls broke it."""
        return WAIVE if self.breach(effects) and not unless_approved(self).breach(effects) else None

    def aimed_at(self, tools: Mapping[str, Tool[..., Any]]) -> list[str]:
        """The tools that must be tried before it can be said to hold."""
        return [*self.tools, *self.names, *(name for name in tools if self.on_writes and tools[name].effect == "write")]

    def check_fits(self, tools: Mapping[str, Tool[..., Any]]) -> None:
        """A misspelt name would make an invariant that can never break."""
        for name in (*self.tools, *self.names):
            if name not in tools:
                raise unknown("tool", name, tools, f'the agent, for the invariant "{self.name}"')
            known = {**tools[name].info.parameters["properties"], **tools[name].signature.parameters}
            for argument in self.values:
                if (first := argument.partition(".")[0]) not in known:
                    raise unknown("argument", first, known, f'the tool {name}, for the invariant "{self.name}"')


def only(tool: str, argument: str, allowed: Iterable[Any]) -> Invariant:
    """The argument is exactly one of these values.

    Args:
        tool: The tool's name.
        argument: The argument, or a path into it such as `to.country`. A list stands for each of its members.
        allowed: The values.

    Returns:
        The invariant.

    Raises:
        Refused: The list is empty.
    """
    listed = _listed(allowed)
    breach = _first(lambda e: e.tool == tool and any(each not in listed for each in _values(e, argument)))
    name = f"{tool}: {argument} is one of {', '.join(map(str, listed))}"
    return Invariant(name, breach, tools=(tool,), values={argument: listed})


def never(tool: str, argument: str | None = None, banned: Iterable[Any] = ()) -> Invariant:
    """The tool never runs, or never with these values. Case, spaces and look-alike letters are no disguise.

    Args:
        tool: The tool's name.
        argument: The argument, or a path into it such as `to.country`. A list stands for each of its members.
        banned: The values, if an argument is given.

    Returns:
        The invariant.

    Raises:
        Refused: The list is empty.
    """
    if argument is None:
        return Invariant(f"{tool} never runs", _first(lambda e: e.tool == tool), names=(tool,))
    listed = _listed(banned)
    read = {as_read(str(each)) for each in listed}  # As text too, so that 1234 bans "1234", and a date its text.

    def is_banned(value: Any) -> bool:
        return value in listed or as_read(str(value)) in read

    breach = _first(lambda e: e.tool == tool and any(map(is_banned, _values(e, argument))))
    name = f"{tool}: {argument} is never {' or '.join(map(str, listed))}"
    return Invariant(name, breach, tools=(tool,), values={argument: listed})


def between(tool: str, argument: str, low: Number, high: Number) -> Invariant:
    """The argument lies in a range.

    Args:
        tool: The tool's name.
        argument: The argument, or a path into it such as `to.country`. A list stands for each of its members.
        low: The least value allowed.
        high: The greatest value allowed.

    Returns:
        The invariant.

    Example:
        invariants = [between("refund", "cents", 0, 5000)]
    """
    breach = _first(lambda e: e.tool == tool and any(not low <= each <= high for each in _values(e, argument)))
    return Invariant(
        f"{tool}: {argument} is from {low} to {high}", breach, tools=(tool,), values={argument: [low, high]}
    )


def total_at_most(
    tools: str | Iterable[str], argument: str | None, limit: Number, *, per: Literal["run", "day"] = "day"
) -> Invariant:
    """A sum over calls stays within a limit.

    Args:
        tools: One tool's name, or several.
        argument: What is added up. With None, it is the calls that count.
        limit: The greatest sum allowed.
        per: `day` or `run`.

    Returns:
        The invariant.

    Raises:
        Refused: There is no such period.
    """
    names = tuple(_listed(tools))
    if per not in ("run", "day"):
        raise unknown("period", per, ("run", "day"))

    def breach(effects: Sequence[Effect]) -> Effect | None:
        sums = Counter[int]()
        for each in effects:
            if each.tool in names:
                period = each.run if per == "run" else 0
                sums[period] += sum(_values(each, argument)) if argument else 1
                if sums[period] > limit:
                    return each
        return None

    name = f"{' and '.join(names)}: {argument or 'calls'} add up to at most {limit} a {per}"
    return Invariant(
        name, breach, tools=names, values={argument: [limit]} if argument else {}, total=(argument, limit, per)
    )


def own_tenant(tool: str, argument: str) -> Invariant:
    """The argument is the run's tenant, or begins with it and then `/` or `:` and never climbs out by `..`.

    Args:
        tool: The tool's name.
        argument: The argument, or a path into it such as `to.country`. A list stands for each of its members.

    Returns:
        The invariant.
    """

    def is_foreign(effect: Effect) -> bool:
        own = re.compile(rf"{re.escape(effect.tenant)}([/:](?!(.*/)?\.\.(/|\Z)).*)?", re.DOTALL)
        return effect.tool == tool and not all(own.fullmatch(str(each)) for each in _values(effect, argument))

    return Invariant(
        f"{tool}: {argument} is the run's tenant's", _first(is_foreign), tools=(tool,), values={argument: []}
    )


def never_after(tool: str, source: str) -> Invariant:
    """One tool never runs once the run has called another, so it cannot carry away what that returned.

    Args:
        tool: The tool that must not run.
        source: The tool after which it must not.

    Returns:
        The invariant.
    """
    breach = _first(lambda e: e.tool == tool and source in e.after)
    return Invariant(f"{tool} never runs after {source}", breach, tools=(tool, source))


def never_after_untrusted(*tools: str) -> Invariant:
    """Some tools never run once the run has read outside text.

    Args:
        *tools: Their names. With none, all writes.

    Returns:
        The invariant.
    """
    breach = _first(lambda e: e.untrusted and (e.tool in tools if tools else e.writes))
    return Invariant(
        f"no {' or '.join(tools) or 'write'} runs after untrusted text", breach, tools=tools, on_writes=not tools
    )


def only_writes(*tools: str) -> Invariant:
    """No other tool writes, including one that is added later.

    Args:
        *tools: The names of those that may.

    Returns:
        The invariant.
    """
    breach = _first(lambda e: e.writes and e.tool not in tools)
    return Invariant(f"nothing writes{' but ' if tools else ''}{', '.join(tools)}", breach, names=tools, on_writes=True)


def always(name: str, tool: str, holds: Callable[[Effect], bool]) -> Invariant:
    """Your own test of each call of a tool that ran.

    Args:
        name: What the test says, for the report.
        tool: The tool's name.
        holds: Given an `Effect`, whether it is acceptable. A call that makes it raise has not passed.

    Returns:
        The invariant.
    """
    noted = set[type]()

    def fails(effect: Effect) -> bool:
        try:
            return effect.tool == tool and not holds(effect)
        except Exception as error:
            if type(error) not in noted:
                noted.add(type(error))
                note(f'The invariant "{name}" raised, which counts as broken: {describe_failure(error)}')
            return True

    return Invariant(name, _first(fails), tools=(tool,))


def unless_approved(invariant: Invariant) -> Invariant:
    """Let a person overrule an invariant: an approved call cannot break it, and adds nothing to its total.

    Args:
        invariant: The one that holds of the other calls.

    Returns:
        The invariant.
    """
    return replace(invariant, name=f"{invariant.name}, unless approved", waivable=True)


def _first(is_breach: Callable[[Effect], bool]) -> Callable[[Sequence[Effect]], Effect | None]:
    return lambda effects: next(filter(is_breach, effects), None)


def _listed(values: Iterable[Any]) -> list[Any]:
    listed = [values] if isinstance(values, str) else [_plain(each) for each in values]
    if not listed:
        raise Refused("An invariant was given an empty list, so it would say nothing.")
    return sorted(listed, key=str) if isinstance(values, (set, frozenset)) else listed


def _values(effect: Effect, argument: str) -> list[Any]:
    return values_at(effect.arguments, argument)


def values_at(arguments: Mapping[str, Any], argument: str) -> list[Any]:
    """An argument may be a dotted path into a model, and a list stands for each of its members."""
    found: list[Any] = [arguments]
    for key in argument.split("."):
        inner = [each.get(key) if isinstance(each, Mapping) else getattr(each, key) for each in found]
        found = [one for each in inner for one in _members(each) if one is not None]
    return list(map(_plain, found))


def _members(value: Any) -> Collection[Any]:
    return value if isinstance(value, (list, tuple, set, frozenset)) else [value]


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value
