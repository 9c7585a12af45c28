"""An agent: a model that proposes, behind a gateway that decides."""

import time
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, TypedDict, Unpack

import msgspec

from evh.agent.gate.gateway import APPROVAL_SECONDS, Gateway
from evh.agent.gate.parameters import require
from evh.agent.gate.session import Session
from evh.agent.gate.sync_async import Caller, awaiting, blocking, run_blocking
from evh.agent.gate.tools import Tool
from evh.agent.gate.verifier import Attempt, Verifier
from evh.agent.journal import transcript
from evh.agent.journal.chain import Clock
from evh.agent.journal.events import Checked, Document, Event, Failed, Limits, Moment, Planned, Started, parse_moment
from evh.agent.journal.state import Call, Run
from evh.agent.loop import steps
from evh.agent.stores import Address
from evh.models.interface import Message, Model, Request, Usage
from evh.project import StrPath
from evh.project.errors import Refused, unknown
from evh.telemetry import InstrumentedLLM, Telemetry


class RunOptions(TypedDict, total=False):
    grant: str | None  # a signed token; without one, and with no `grant_key`, a short-lived grant for just its tools
    read_only: bool
    as_of: Moment | None
    documents: Iterable[Document | str]
    notes: Iterable[Document | str]  # recalled from a memory, and as untrusted as any document
    user: str | None  # who asked, and so cannot approve
    conversation: str | None


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    _: KW_ONLY
    model: Model
    tools: Iterable[Tool[..., Any]] = ()
    store: Address
    policy: StrPath | None = None
    instructions: str = ""
    verifier: Verifier | None = None
    max_steps: int | None = 20
    max_tokens: int | None = None
    max_cost: Decimal | str | int | None = None  # US dollars
    max_seconds: float | None = None
    max_rejections: int | None = 3
    telemetry: Telemetry | None = None
    grant_key: Any = None  # the public key of an outside issuer of grants
    approval_seconds: float = APPROVAL_SECONDS
    clock: Clock = time.time
    gateway: Gateway = field(init=False, repr=False)
    limits: Limits = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not hasattr(self.model, "complete"):
            raise Refused(f"{self.model!r} is not a model.", "Make one with evh.models.open_model(...).")
        require(self.verifier is None or hasattr(self.verifier, "verify"), "verifier", "an object with a verify method")
        gateway = Gateway(
            self.name,
            tools=self.tools,
            store=self.store,
            policy=self.policy,
            telemetry=self.telemetry,
            grant_key=self.grant_key,
            approval_seconds=self.approval_seconds,
            clock=self.clock,
        )
        settled = {"gateway": gateway, "store": gateway.store, "tools": tuple(gateway.tools.values())}
        for name, value in {**settled, "limits": self._read_limits()}.items():
            object.__setattr__(self, name, value)
        self._check_priced(self.limits)

    def copy(self, **changes: Any) -> "Agent":
        """The same agent with some settings changed. It shares this one's store unless it is given another."""
        return replace(self, **changes)

    async def run(self, goal: str, *, tenant: str, **options: Unpack[RunOptions]) -> Run:
        """Work on a goal until there is an answer, a limit is reached, or a person is needed."""
        return await self._run(awaiting, goal, tenant, **options)

    def run_sync(self, goal: str, *, tenant: str, **options: Unpack[RunOptions]) -> Run:
        return run_blocking(self._run(blocking, goal, tenant, **options))

    async def resume(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Run:
        """Carry on a run under the limits and restrictions that it began with, and today's policy."""
        return await self._resume(awaiting, trace_id, tenant, grant)

    def resume_sync(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Run:
        return run_blocking(self._resume(blocking, trace_id, tenant, grant))

    async def _run(
        self,
        caller: Caller,
        goal: str,
        tenant: str,
        *,
        grant: str | None = None,
        read_only: bool = False,
        as_of: Moment | None = None,
        documents: Iterable[Document | str] = (),
        notes: Iterable[Document | str] = (),
        user: str | None = None,
        conversation: str | None = None,
        **mistyped: object,
    ) -> Run:
        for name in mistyped:
            raise unknown("option of a run", name, RunOptions.__annotations__)
        start = Started(
            agent=self.name,
            toolset=self.gateway.toolset,
            goal=goal,
            instructions=self.instructions,
            model=self.model.name,
            limits=self.limits,
            read_only=read_only,
            as_of=None if as_of is None else parse_moment(as_of),
            documents=(*_documents(documents, "document"), *_documents(notes, "note")),
            user=user,
            conversation=conversation,
        )
        with self.gateway.begin(start, tenant, grant) as session:
            await steps.run_loop(session.state, _LiveEnvironment(self, session, caller))
        return session.run

    async def _resume(self, caller: Caller, trace_id: str, tenant: str, grant: str | None) -> Run:
        with self.gateway.load(trace_id, tenant, grant, with_loop=True) as session:
            if session.state.end is None:
                self._check_priced(session.state.start.limits)
                await steps.run_loop(session.state, _LiveEnvironment(self, session, caller))
        return session.run

    def _read_limits(self) -> Limits:
        try:
            cost = None if self.max_cost is None else Decimal(str(self.max_cost))
            given = Limits(self.max_steps, self.max_tokens, cost, self.max_seconds, self.max_rejections)
            limits = msgspec.convert(msgspec.structs.asdict(given), Limits)
            if all(each is None or 0 <= each < float("inf") for each in msgspec.structs.astuple(limits)):
                return limits
        except (InvalidOperation, msgspec.ValidationError):
            pass
        raise Refused("Each max_ limit must be None or a number from 0 up: a whole one for steps, tokens, rejections.")

    def _check_priced(self, limits: Limits) -> None:
        if limits.cost is not None and self.model.price(Usage(1, 1)) is None:
            raise Refused(
                f"The model {self.model.name} has no known price, so a limit on money could not be kept.",
                "Give the model a price, or limit max_tokens.",
            )


def _documents(given: Iterable[Document | str], source: str) -> list[Document]:
    items = [given] if isinstance(given, (str, Document)) else given or ()
    documents = [each if isinstance(each, Document) else Document(each) for each in items]
    return [Document(each.text, each.date, source) if source == "note" else each for each in documents]


class _LiveEnvironment:
    """The loop's collaborators in a real run."""

    def __init__(self, agent: Agent, session: Session, caller: Caller) -> None:
        self._session, self._state, self._caller, self._verifier = session, session.state, caller, agent.verifier
        model = agent.model
        self._model = model if isinstance(model, InstrumentedLLM) else InstrumentedLLM(model, agent.gateway.telemetry)
        self._specs = tuple(each.spec for each in agent.tools)

    async def plan(self, messages: list[Message]) -> Planned | Failed:
        shown = transcript.digest(messages, self._state.steps + 1)
        try:
            asking = partial(self._model.complete, Request(messages, self._specs))
            return Planned(shown, await self._caller(asking, self._state.seconds_left))
        except Exception as error:
            return Failed("plan", type(error).__name__, str(error))

    async def act(self, call: Call) -> None:
        await self._session.act(call, self._caller)

    async def verify(self, attempt: Attempt) -> Checked | Failed:
        if self._verifier is None:
            return Checked(True)
        self._session.journal.commit()  # The answer has been paid for.
        left = self._state.seconds_left
        try:
            verdict = await self._caller(partial(self._verifier.verify, attempt), left if left and left > 0 else None)
            return Checked(bool(verdict.accepted), str(verdict.reason))
        except Exception as error:
            return Failed("verify", type(error).__name__, str(error))

    def record(self, event: Event) -> None:
        self._session.journal.record(event)
