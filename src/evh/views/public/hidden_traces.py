"""Which agents' runs are hidden: a hidden row's source, one that read a hidden body, and what follows from either."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from evh.datasets import Item
from evh.importers import Record
from evh.views.public.allowlist import unlisted
from evh.views.public.hidden_texts import hidden_bodies
from evh.views.public.journal import Journal
from evh.views.public.net import Net, texts_in
from evh.views.public.origin import Origin

if TYPE_CHECKING:
    from evh.agent import Trace


class HiddenTraces:
    """Decides for each run, and remembers what cannot change."""

    def __init__(self, origin: Origin, journal: Journal) -> None:
        self._origin, self._journal = origin, journal
        self._known: dict[str, bool] = dict.fromkeys(origin.scrubbed_runs, True)

    def hides(self, trace: "Trace") -> bool:
        """A turn of a conversation has seen the turns before it, and a sub-agent was told what its caller saw."""
        turns: list[str] = []  # Only their ids are kept, as a long conversation would not fit in memory.
        has_ended, hidden = trace.run.status in ("finished", "stopped"), self._known.get(trace.run.trace_id)
        turn: Trace | None = trace
        while hidden is None and turn:
            turns.append(turn.run.trace_id)
            if self._was_given_hidden_body(turn.run.trace_id, turn.goal, unlisted(turn)) or self.hides_id(turn.parent):
                hidden = True
            elif turn.previous is None or turn.previous in self._known:
                hidden = self._known.get(turn.previous or "", False)
            else:
                turn = self._journal.trace(turn.previous)
        hidden = hidden is not False
        self._known |= dict.fromkeys(turns if hidden or has_ended else turns[1:], hidden)
        return hidden

    def hides_row(self, run: Item | Record) -> bool:
        """Of what the importer `journal` made of a run. Only the journal knows the earlier turns, and the caller."""
        if self._was_given_hidden_body(run.id, run.body, [run.fields]):
            return True
        setting = run.fields.get("setting")
        if isinstance(setting, dict) and not (setting.get("previous") or setting.get("parent")):
            return False
        return bool(setting or self._journal.tenant_of(run.id)) and self.hides_id(run.id)

    def _was_given_hidden_body(self, trace_id: str, goal: Any, rest: list[Any]) -> bool:
        """Whether a run is a hidden row's source, holds a hidden body or a long text of one, or has one as its goal."""
        if trace_id in self._origin.ids:
            return True
        values, goals = [goal, *rest], [goal]
        return self._bodies.filtered(values, None) is not values or self._goals.filtered(goals, None) is not goals

    def hides_id(self, trace_id: str | None) -> bool:
        """The same for a run that is known by its id."""
        if trace_id is None or trace_id in self._known:
            return self._known.get(trace_id or "", False)
        trace = self._journal.trace(trace_id)  # If it is in another journal, nothing shows that it read no hidden body.
        return bool(self._origin.hashes) if trace is None else self.hides(trace)

    @cached_property
    def _bodies(self) -> Net:
        return Net(hidden_bodies(self._origin), by_line=False)

    @cached_property
    def _goals(self) -> Net:
        """A hidden conversation's short turn counts as a body only where it is all that a run was asked."""
        structured = ([body for body in bodies if type(body) is not str] for bodies in hidden_bodies(self._origin))
        return Net(map(texts_in, structured), by_line=False)
