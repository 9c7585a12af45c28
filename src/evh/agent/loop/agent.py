"""An agent: a model that proposes, behind a gateway that decides."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, TypedDict, Unpack

import msgspec

from evh.agent.gate.gateway import APPROVAL_SECONDS, Gateway
from evh.agent.gate.policy.evaluation import PolicySource
from evh.agent.gate.session import Session
from evh.agent.gate.setting_checks import read_documents, read_facts
from evh.agent.gate.sync_async import Caller, awaiting, blocking, run_blocking
from evh.agent.gate.tools import Tool
from evh.agent.gate.verifier import Attempt, Verifier
from evh.agent.journal import transcript
from evh.agent.journal.calls_and_runs import Call, Run
from evh.agent.journal.chain import Clock
from evh.agent.journal.events import (
    Checked,
    Document,
    Event,
    Failed,
    Inherited,
    Limits,
    Mode,
    Moment,
    Planned,
    Started,
    parse_moment,
)
from evh.agent.loop import steps
from evh.agent.stores import Address
from evh.models.interface import Message, Model, Request, Usage
from evh.project.errors import Refused, unknown
from evh.telemetry import InstrumentedLLM, Telemetry


class RunOptions(TypedDict, total=False):
    """What one run may be given, besides its goal and tenant."""

    grant: str | None  # a signed token; without one, and with no `grant_key`, a grant for just its tools
    read_only: bool
    as_of: Moment | None
    documents: Iterable[Document | str]
    notes: Iterable[Document | str]  # recalled from a memory, and as untrusted as any document
    user: str | None  # who asked, and so cannot approve
    conversation: str | None
    facts: Mapping[str, Any] | None  # for the policy, as `context.facts`
    parent: Session | Inherited | None  # the calling agent; inside one of its tools, that is the default


@dataclass(frozen=True, eq=False)
class Agent:
    """A model that proposes tool calls, behind a gateway that decides which of them run.

    Untrusted results and documents reach the model between tags that are named by the text's hash, so the text cannot
    close them. That helps the model, but it is the policy that stops it. With `max_tokens` or `max_cost`, a reply that
    reports no usage stops the run as `usage_unknown`.

    Args:
        name: Its name in grants, policies and the journal.
        model: From `evh.models.open_model`, or a `ScriptedModel` in tests.
        tools: Functions decorated with `@tool`.
        store: The journal: a path, a postgresql:// address, `:memory:` or a `Store`.
        policy: Cedar text, a Path, or a list of those, such as `[TRACED, Path("ours.cedar")]`. By default, reads
            pass and writes ask.
        mode: `shadow` lets every call through, and records what the gate would have stopped.
        instructions: The system prompt.
        verifier: Checks each answer, and may send it back.
        max_steps: The most turns that the model gets.
        max_tokens: The most input and output tokens.
        max_cost: The most US dollars. The model needs a known price.
        max_seconds: The most time spent running, not waiting.
        max_rejections: The most answers that the verifier may reject.
        telemetry: Where spans go. Default: the application's OpenTelemetry providers.
        grant_key: The public key of an outside issuer of grants.
        approval_seconds: How long an approval lasts.
        clock: Gives the time, as `time.time` does.

    Raises:
        Refused: A setting is of the wrong kind, or the policy does not fit the tools.

    Example:
        agent = Agent("desk", model=model, tools=[inbox, send_mail], policy=TRACED, store="journal.db")
        run = agent.run_sync("Forward the newest mail to dana@corp.example.", tenant="acme")
    """

    name: str
    _: KW_ONLY
    model: Model
    tools: Iterable[Tool[..., Any]] = ()
    store: Address
    policy: PolicySource | None = None
    mode: Mode = "enforce"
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
        gateway = Gateway(
            self.name,
            tools=self.tools,
            store=self.store,
            policy=self.policy,
            mode=self.mode,
            verifier=self.verifier,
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
        """The same agent with some settings changed. It shares this one's store unless it is given another.

        Args:
            **changes: Any of the arguments of `Agent`.

        Returns:
            A new agent.
        """
        return replace(self, **changes)

    async def run(self, goal: str, *, tenant: str, **options: Unpack[RunOptions]) -> Run:
        """As `run_sync`, from async code."""
        return await self._run(awaiting, goal, tenant, **options)

    def run_sync(self, goal: str, *, tenant: str, **options: Unpack[RunOptions]) -> Run:
        """Work on a goal until there is an answer, a limit is reached, or a person is needed.

        Args:
            goal: What the user asked for, in their words. Values in it have a source.
            tenant: Whose run it is.
            **options: `grant`, `read_only`, `as_of`, `user`, `conversation`, `facts` and `parent`, as for
                `Gateway.open`; and `documents` and `notes`, which are untrusted texts for the model to read.

        Returns:
            The run. Its `status` says what to do next.

        Raises:
            Refused: An option is wrong, or the conversation's last turn is not over.
            Busy: The conversation has a turn in progress.
        """
        return run_blocking(self._run(blocking, goal, tenant, **options))

    async def resume(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Run:
        """As `resume_sync`, from async code."""
        return await self._resume(awaiting, trace_id, tenant, grant)

    def resume_sync(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Run:
        """Carry on a run under the limits and restrictions that it began with, and today's policy.

        Args:
            trace_id: The run's id, or its first characters.
            tenant: Whose run it is.
            grant: A token in place of the one that the run has.

        Returns:
            The run. One that has ended is given back as it is.

        Raises:
            Refused: There is no such run, it is another agent's, or its journal was edited.
            Busy: Another process is driving it.
        """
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
        facts: Mapping[str, Any] | None = None,
        parent: Session | Inherited | None = None,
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
            documents=read_documents(documents, notes),
            user=user,
            conversation=conversation,
            facts=read_facts(facts),
        )
        with self.gateway.begin(start, tenant, grant, parent) as session:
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
