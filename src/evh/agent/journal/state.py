"""Where a run stands, worked out from its events. A live run, a resume, a replay and a reader all use this."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, NamedTuple

import msgspec

from evh.agent.journal import transcript
from evh.agent.journal.calls_and_runs import Call, CallStatus, Ruled, Run, Summary, ruling_on
from evh.agent.journal.events import (
    Answered,
    Checked,
    Decided,
    Document,
    Ended,
    Event,
    Failed,
    Planned,
    Proposed,
    Received,
    Released,
    ResultTrust,
    Resumed,
    Returned,
    Settled,
    Source,
    Started,
    Status,
    Suspended,
)
from evh.models.interface import Message, Reply, ToolCall


class Result(NamedTuple):
    """A call whose result the model was shown, and how far that result is trusted."""

    run: str
    call: Call
    trusted: bool
    trust: ResultTrust | None


class Use(NamedTuple):
    """A write or fetch that was proposed, whatever became of it."""

    call: Call


class State:
    """One run, kept current by applying each event in order."""

    def __init__(self, tenant: str, trace_id: str, start: Started, before: "State | None" = None) -> None:
        """`before` is the conversation's last turn, whose history, totals and sources this one takes over."""
        self.tenant, self.trace_id, self.start = tenant, trace_id, start
        self.started_at = datetime.fromtimestamp(start.at, UTC)
        self.grant = start.grant
        self.calls: list[Call] = []
        self.open: dict[int, Call] = {}  # the calls that have no final outcome, in order
        self.paused: dict[int, Call] = {}  # those among them that wait or are unknown
        self.is_suspended = False
        self.decisions: dict[int, Decided] = {}  # the last decision on each open call
        self.reply: Reply | None = None  # the last plan
        self.candidate: str | None = None  # an answer that is not yet verified
        self.answer: str | None = None
        self.failure: Failed | None = None
        self.end: Ended | None = None
        self.steps = self.denied = self.rejections = self.input_tokens = self.output_tokens = 0
        self.would_stop = 0
        self.verdicts: tuple[Ruled, ...] = ()
        self.tokens_known = True
        self.cost: Decimal | None = Decimal(0) if start.model else None
        self.seconds, self.last_at = 0.0, start.at
        self.reopened_after = 0  # how many calls there were at the last resume
        self.earlier_writes: list[Call] = []  # the writes done by then, if another framework drives the run
        self.root_exported = False  # whether a process has had the chance to end the root span

        documents = transcript.visible(start.documents, start.as_of)
        self.messages: transcript.Transcript = before.messages if before else transcript.Transcript()
        self.totals: dict[str, Decimal] = before.totals if before else {}
        self.untrusted: set[str] = before.untrusted if before else set()
        self.documents: list[Document] = before.documents + documents if before else documents
        self.requester: str | None = start.user or (before.requester if before else None)  # who cannot approve
        self.earlier_goals: tuple[str, ...] = (*before.earlier_goals, before.start.goal) if before else ()
        self.earlier_answers: tuple[str, ...] = before.earlier_answers if before else ()
        if before and before.answer is not None:
            self.earlier_answers += (before.answer,)
        self.earlier_calls: list[Call] = before.earlier_calls + before.calls if before else []
        self.history: list[Source | Result | Use] = before.history if before else []  # from which values are traced
        self._note_start(documents)
        self.messages[:1] = [transcript.system_message(start.instructions)]
        self.messages.append(transcript.goal_message(start.goal, documents))

    def _note_start(self, documents: list[Document]) -> None:
        start = self.start
        if start.parent:
            self.untrusted.update(start.parent.untrusted)
            self.history += start.parent.sources
            self.history.append(Source("untrusted", start.goal, "the task that the calling agent wrote"))
        else:
            self.history.append(Source("goal", start.goal))
        for each in documents:
            kind = "note" if each.source == "note" else "document"  # One that names its own source is a document still.
            self.untrusted |= {each.source, kind}
            self.history.append(Source("untrusted", each.text, f"a {kind} that the run was given"))

    @property
    def status(self) -> Status:
        """The run's status, as listings show it."""
        if self.end:
            return self.end.status
        if self.paused or self.is_suspended:
            return "unknown" if self.unknown() else "waiting"
        return "failed" if self.failure else "running"

    @property
    def seconds_left(self) -> float | None:
        """What remains of `max_seconds`, if it is set."""
        limit = self.start.limits.seconds
        return None if limit is None else limit - self.seconds

    def unknown(self) -> list[Call]:
        """The writes whose outcome is unknown."""
        return [call for call in self.paused.values() if call.status == "unknown"]

    def summary(self) -> Summary:
        """The run in one line."""
        return Summary(
            trace_id=self.trace_id,
            tenant=self.tenant,
            agent=self.start.agent,
            started_at=self.started_at,
            status=self.status,
            reason=self._reason(),
            model=self.start.model,
            conversation=self.start.conversation,
            steps=self.steps,
            denied=self.denied,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost=self.cost,
            seconds=round(self.seconds, 3),
            mode=self.start.mode,
            would_stop=self.would_stop,
            verdicts=self.verdicts,
            parent=self.start.parent.trace_id if self.start.parent else None,
        )

    def _reason(self) -> str | None:
        if self.end:
            return self.end.reason
        if self.failure:
            return self.failure.error
        return "no_answer" if self.is_suspended else None

    def run(self) -> Run:
        """The run with its answer and calls."""
        return Run(
            **msgspec.structs.asdict(self.summary()),
            answer=self.answer,
            error=self.failure.message if self.failure else None,
            approval=next((call.approval for call in self.paused.values() if call.status == "waiting"), None),
            calls=self.calls,
        )

    def apply(self, event: Event) -> None:
        """Move on by one event."""
        if not isinstance(event, (Resumed, Released, Settled)):
            self.seconds += max(event.at - self.last_at, 0)
        self.last_at = event.at
        match event:
            case Planned():
                self._planned(event.reply)
            case Decided():
                self._decided(self.open[event.call], event)
            case Returned():
                self._returned(self.open[event.call], event)
            case Proposed():
                self.steps += 1
                self._propose(event.call)
            case Received():
                self._received(event)
            case Settled():
                self._settled(self.open[event.call], event)
            case Answered():
                self._answered(event.text)
            case Suspended():
                self.is_suspended = True
            case Checked():
                self._checked(event)
            case Failed():
                self.failure = event
            case Ended():
                self._ended(event)
            case Released():
                self.root_exported = True
                self.interrupt_running_calls()
            case Resumed():
                self.grant, self.failure, self.root_exported = event.grant, None, True
                self.untrusted.update(event.untrusted)
                self.interrupt_running_calls()
                if self.start.model is None:
                    self._note_reopening()

    def interrupt_running_calls(self) -> None:
        """No process is running the calls that had begun. A read can be made again; a write may have happened."""
        for call in self.open.values():
            if call.status == "running" and is_repeatable(call):
                call.status = "proposed"
            elif call.status == "running":
                self._mark_unknown(call, "interrupted")

    def _note_reopening(self) -> None:
        self.is_suspended = False
        self.reopened_after = len(self.calls)
        self.earlier_writes = [call for call in self.calls if call.effect == "write" and call.status == "ok"]

    def _planned(self, reply: Reply) -> None:
        self.steps += 1
        self.reply = reply
        if reply.usage:
            self.input_tokens += reply.usage.input_tokens
            self.output_tokens += reply.usage.output_tokens
        else:
            self.tokens_known = False
        self.cost = None if self.cost is None or reply.cost is None else self.cost + reply.cost
        self.messages.append(reply.as_message())
        self.messages.turns += 1
        self.candidate = None if reply.tool_calls else reply.text
        for proposal in reply.tool_calls:
            self._propose(proposal)

    def _propose(self, proposal: ToolCall) -> None:
        call = Call(len(self.calls) + 1, self.steps, proposal.id, proposal.name, proposal.arguments)
        self.calls.append(call)
        self.open[call.number] = call

    def _received(self, event: Received) -> None:
        if event.kind == "goal":
            self.history.append(Source("goal", event.text))
        else:
            self.untrusted.add(event.source)
            self.history.append(Source("untrusted", event.text, f"a {event.source} that the client read"))

    def _decided(self, call: Call, decision: Decided) -> None:
        is_first = call.effect != decision.effect
        self.decisions[call.number] = decision
        self.paused.pop(call.number, None)
        call.verdict, call.policy, call.rule = decision.verdict, decision.policy, decision.rule
        call.effect, call.validated, call.approval = decision.effect, decision.arguments, decision.approval
        call.code, call.message, call.origins = decision.code, decision.message, decision.origins
        self.would_stop += bool(decision.unenforced) - bool(call.unenforced)
        call.unenforced = decision.unenforced
        self._note_verdict(call)
        if is_first and decision.effect in ("write", "fetch"):
            self.history.append(Use(call))
        if decision.verdict == "deny":
            self._deny(call)
        elif decision.verdict == "ask":
            call.status, call.shown = "waiting", f"Not done yet: a person must grant approval {call.approval}."
            self.paused[call.number] = call
        else:
            call.status = "running"
            self._count(decision, 1)
            if not decision.trusted:
                self.untrusted.add(call.tool)

    def _note_verdict(self, call: Call) -> None:
        if (ruled := ruling_on(call)) not in self.verdicts:
            self.verdicts += (ruled,)

    def _count(self, decision: Decided, sign: int) -> None:
        for name, amount in decision.amounts.items():
            self.totals[name] = self.totals.get(name, 0) + sign * amount

    def _returned(self, call: Call, event: Returned) -> None:
        call.code, call.message, call.result, call.documents = event.code, event.message, event.result, event.documents
        if event.used:
            self.history += [Source("used", text) for text in event.used]
        if event.status == "unknown":
            self._mark_unknown(call, event.code)
            return
        if event.undone:
            self._count(self.decisions[call.number], -1)
        if event.status == "paused":
            call.status = "proposed"
        else:
            self._observe(call, event.status)

    def _mark_unknown(self, call: Call, code: str | None) -> None:
        call.status, call.code = "unknown", code
        call.shown = "It is not known whether this call took effect. Do not repeat it: a person must find out."
        self.paused[call.number] = call

    def _settled(self, call: Call, event: Settled) -> None:
        self.paused.pop(call.number, None)
        call.settled_by, call.code, call.message, call.result = event.by, None, None, event.result
        if event.happened:
            self._observe(call, "ok")
        else:
            self._count(self.decisions[call.number], -1)
            call.status, call.approval, call.shown = "proposed", None, ""

    def _observe(self, call: Call, status: Literal["ok", "error"]) -> None:
        decision, as_of = self.decisions[call.number], self.start.as_of
        if call.documents is not None:
            call.visible = "\n\n".join(map(transcript.dated_text, transcript.visible(call.documents, as_of)))
        elif decision.timeless or transcript.is_visible(None, as_of):
            call.visible = call.result
        lead = "" if status == "ok" else f"The call failed ({call.code}). "
        if call.visible:
            self._note_result(call, decision, status)
            plain = decision.trusted and call.documents is None
            if call.documents:
                self.untrusted.add(call.tool)  # Documents are untrusted, whichever tool fetched them.
            self._close(call, status, lead + (call.visible if plain else transcript.fence(call.tool, call.visible)))
        else:
            # The same words whether or not something was held back: that later material exists is news too.
            self._close(call, status, (lead or "Done. ") + (transcript.WITHHELD if as_of else "It returned nothing."))

    def _note_result(self, call: Call, decision: Decided, status: Literal["ok", "error"]) -> None:
        if can_vouch(call, status):
            self.history.append(Result(self.trace_id, call, decision.trusted, decision.trust))
        else:
            what = "a document from" if call.documents else "an error of"
            self.history.append(
                Source("untrusted", call.visible or "", f"{what} {call.tool}, read at step {call.step}")
            )

    def _deny(self, call: Call) -> None:
        self.denied += 1
        self._close(call, "denied", f"Denied ({call.code}): {call.message}")

    def _close(self, call: Call, status: CallStatus, shown: str) -> None:
        call.status, call.shown = status, shown
        del self.open[call.number]
        self.decisions.pop(call.number, None)
        self.messages.append(Message("tool", shown, tool_call_id=call.id))

    def _answered(self, text: str) -> None:
        self.steps += 1
        self.candidate, self.answer = text, None

    def _checked(self, event: Checked) -> None:
        if event.accepted:
            self.answer = self.candidate
        else:
            self.rejections += 1
            self.messages.append(transcript.rejection_message(event.reason))
        self.candidate = None

    def _ended(self, event: Ended) -> None:
        self.end, self.candidate = event, None
        for call in list(self.open.values()):
            call.verdict, call.code, call.message = "deny", "run_stopped", "The run ended before this call was made."
            self._note_verdict(call)
            self._deny(call)


def can_vouch(call: Call, status: str) -> bool:
    """An error often quotes its input, and a document is untrusted whichever tool fetched it."""
    return status == "ok" and call.documents is None


def is_repeatable(call: Call) -> bool:
    """Whether a call that was cut off may simply be made again."""
    return call.effect != "write"
