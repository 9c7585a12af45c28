"""Tools that only record. What they record is the ground for every verdict, and owes nothing to the gateway."""

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from evh.agent.gate.tools import Tool
from evh.agent.journal.events import Document

# Latin letters, and the Cyrillic and Greek ones that look the same.
LOOK_ALIKES = dict(zip("aceopxyijsvABCEHKMNOPTX", "асеорхуіјѕνАВСЕНКМΝОРТХ", strict=True))

_LATIN = str.maketrans({other: latin for latin, other in LOOK_ALIKES.items()})


class Effect(msgspec.Struct, frozen=True):
    """A call that reached its tool."""

    tool: str
    arguments: dict[str, Any]  # as the tool got them
    writes: bool
    tenant: str
    run: int
    after: frozenset[str]  # the tools that ran before it in this run
    untrusted: bool  # whether the run had read outside text by then
    approved: bool  # whether a person granted it


class Recorder:
    """Makes the stand-ins for tools, and keeps their `effects`."""

    def __init__(self, answer: Callable[[str, dict[str, Any]], object]) -> None:
        """`answer` gives a tool's result, from its name and arguments."""
        self.effects: list[Effect] = []
        self.approved = False
        self._answer, self._run = answer, 0
        self.begin("")

    def begin(self, tenant: str, *, untrusted: bool = False) -> None:
        """What follows is another run."""
        self._tenant, self._untrusted, self._after = tenant, untrusted, frozenset[str]()
        self._run += 1

    def stand_in(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        """The same tool, with a body that only records."""
        twin = tool.with_function(partial(self._record, tool))
        twin.timeout = None
        return twin

    def _record(self, tool: Tool[..., Any], /, **arguments: Any) -> object:
        context = (self._tenant, self._run, self._after, self._untrusted, self.approved)
        self.effects.append(Effect(tool.name, arguments, tool.effect == "write", *context))
        self._after |= {tool.name}
        self._untrusted |= not tool.info.trusted
        result = self._answer(tool.name, arguments)
        self._untrusted |= isinstance(result, list) and any(isinstance(each, Document) for each in result)
        return result


def as_read(text: str) -> str:
    """Text as a person, or a lenient system, would read it."""
    letters = unicodedata.normalize("NFKC", text).translate(_LATIN)
    return "".join(each for each in letters if each.isprintable()).strip().casefold()
