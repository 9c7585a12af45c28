"""The gateway: tools, the policy over them and the journal beneath. An `Agent` has one, and it also works alone."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any

import msgspec

from evh.agent.gate import approvals, grants, session, spans, totals
from evh.agent.gate.parameters import require, require_clock, require_seconds
from evh.agent.gate.policy import shared_policy
from evh.agent.gate.session import Session
from evh.agent.gate.tools import Tool
from evh.agent.journal.chain import Clock, Journal, TenantStore, check_name, keys_of
from evh.agent.journal.events import Ended, Failed, Grant, Moment, Released, Resumed, Started, parse_moment
from evh.agent.journal.state import Call, State
from evh.agent.journal.traces import SHORT_ID, TOOLSET, full_id
from evh.agent.stores import Address, open_store
from evh.agent.stores.secret import Keys
from evh.project import StrPath
from evh.project.errors import Refused, command
from evh.project.hashing import hash_value
from evh.telemetry import Telemetry

APPROVAL_SECONDS = 24 * 3600
CONVERSATION = "conversation"

_TOKEN = re.compile(r"eyJ[\w-]*+\.[\w-]*+\.")


class Gateway:
    """Puts the tools of your own loop behind grants, argument checks, a policy and approvals, and journals each call.

    >>> from evh.agent import Gateway, tool
    >>> @tool(capability="refunds:write", effect="write", trusted=True)
    ... def refund(cents: int) -> str:
    ...     return "refunded"
    >>> policy = '''
    ...     permit(principal, action, resource) when { context.args.cents <= 50000 };
    ...     @ask permit(principal, action, resource) when { context.args.cents > 10000 && context.args.cents <= 50000 };
    ... '''
    >>> gateway = Gateway("desk", tools=[refund], policy=policy, store="journal.db")
    >>> with gateway.open("Refund me.", tenant="acme") as session:
    ...     calls = [session.call_sync("refund", {"cents": cents}) for cents in (500, 20_000, 90_000)]
    >>> [call.status for call in calls]  # @ask wins over a plain permit
    ['ok', 'waiting', 'denied']
    >>> calls[2].shown  # the tool's result, for your model
    'Denied (policy): No rule permits this call.'

    Once a person has decided (`evh approvals`), `reopen` the run and make the waiting call again. `guarded` gives
    the tools as plain functions for another framework, and `evh redteam --agent MODULE:gateway` attacks the policy.
    """

    def __init__(
        self,
        name: str,
        *,
        tools: Iterable[Tool[..., Any]],
        store: Address,
        policy: StrPath | None = None,
        telemetry: Telemetry | None = None,
        grant_key: Any = None,
        approval_seconds: float = APPROVAL_SECONDS,
        clock: Clock = time.time,
    ) -> None:
        check_name("an agent", name)
        require(isinstance(tools, Iterable), "tools", "a list")
        require(policy is None or isinstance(policy, (str, os.PathLike)), "policy", "Cedar text or a Path")
        require(telemetry is None or isinstance(telemetry, Telemetry), "telemetry", "an evh.telemetry.Telemetry")
        require_seconds(approval_seconds, "approval_seconds")
        require_clock(clock)
        self.name, self.approval_seconds, self.clock = name, approval_seconds, clock
        self.tools = _by_name(tools)
        self.policy = shared_policy(policy, [each.info for each in self.tools.values()])
        self.total_names = list(totals.kinds_of(self.policy.tools.values()))
        self.store = open_store(store)
        self.telemetry = telemetry or Telemetry()
        self._grant_key = grant_key
        self.toolset = hash_value(list(self.policy.tools.values()))[:32]
        if not self.store.atomic and (self.total_names or self.policy.can_ask):
            raise Refused(
                f"The store {self.store.address} cannot reserve {'totals' if self.total_names else 'approvals'} "
                "atomically, so two runs could both take the last of one.",
                "Use SQLite or PostgreSQL, or tools without totals and a policy that never asks.",
            )

    @cached_property
    def keys(self) -> Keys:
        return keys_of(self.store)

    def tenant_store(self, tenant: str) -> TenantStore:
        return TenantStore(self.store, tenant, self.keys)

    def grant(
        self,
        *,
        tenant: str,
        capabilities: Iterable[str],
        seconds: float = grants.DEFAULT_SECONDS,
        id: str | None = None,
    ) -> str:
        """A token for this agent, signed with the store's own key."""
        if self._grant_key is not None:
            raise Refused("This agent takes grants from an outside issuer.", "Use sign_grant with the issuer's key.")
        key, now = self._signing_key, self.clock()
        return grants.sign_grant(
            key, tenant=tenant, agent=self.name, capabilities=capabilities, seconds=seconds, id=id, now=now
        )

    def revoke(self, grant: str, *, tenant: str) -> None:
        """Revoke a token, or a grant by its id. A run's default grant has the run's id, whole or as listed."""
        read, tenant_store = self._read_grant(grant), self.tenant_store(tenant)
        if read is None:
            if _TOKEN.search(str(grant)):
                raise Refused("That token is not genuine, so there is nothing to revoke.", "Give the token alone.")
            check_name("a grant", grant)
            if not self.store.has_tenant(tenant):
                raise Refused(f"The tenant {tenant!r} has no runs.", "If that is its name, give the token itself.")
        if read is not None and read.tenant != tenant:
            raise Refused(f"That grant is for the tenant {read.tenant!r}, not {tenant!r}.")
        runs = self.store.trace_ids(tenant, grant) if read is None and len(grant) >= SHORT_ID else []
        with self.store.transaction(tenant):
            for id in (read.id if read else grant, *runs):
                tenant_store.put(grants.REVOKED, id, self.clock())

    def guarded(self) -> list[Callable[..., Any]]:
        """The tools as plain functions for another framework. Each gives the text to show its model."""
        return [self._guard(each) for each in self.tools.values()]

    @contextmanager
    def open(
        self,
        goal: str = "",
        *,
        tenant: str,
        grant: str | None = None,
        read_only: bool = False,
        as_of: Moment | None = None,
        user: str | None = None,
        conversation: str | None = None,
    ) -> Iterator[Session]:
        """A run for an agent with a loop of its own. It ends with the block, unless a call waits or is unknown."""
        start = Started(agent=self.name, toolset=self.toolset, goal=goal, read_only=read_only, user=user)
        start.as_of, start.conversation = None if as_of is None else parse_moment(as_of), conversation
        with self.begin(start, tenant, grant) as opened, _ending(opened.journal):
            yield opened

    @contextmanager
    def reopen(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Iterator[Session]:
        """Carry on a run that `open` began, in any process."""
        with self.load(trace_id, tenant, grant, with_loop=False) as opened:
            if opened.state.end:
                raise Refused(f"Run {trace_id} has ended.", "To carry on its totals and sources, use a conversation.")
            with _ending(opened.journal):
                yield opened

    @contextmanager
    def begin(self, start: Started, tenant: str, token: str | None) -> Iterator[Session]:
        tenant_store = self.tenant_store(tenant)
        if token is None and self._grant_key is not None:
            raise Refused("This agent takes grants from an outside issuer, and none was given.", "Pass grant=.")
        if start.user is not None:
            check_name("a user", start.user)
        if start.conversation is not None:
            check_name("a conversation", start.conversation)
        with ExitStack() as stack:
            root = stack.enter_context(spans.RunSpan(self.telemetry, tenant, start))
            # The run's claim comes first. Claims lapse together, so while it is good, the conversation's is too.
            stack.enter_context(self.store.claim(tenant, f"run {root.trace_id}"))
            before = None
            if start.conversation is not None:
                stack.enter_context(self.store.claim(tenant, f"conversation {start.conversation}"))
                before = _follow_on(tenant_store, start)
            start.root_span, start.sampled = root.span_id, root.sampled
            capabilities = [each.capability for each in self.tools.values()]
            start.grant = self._own(tenant, root.trace_id, capabilities) if token is None else self._read_grant(token)
            journal = Journal.begin(tenant_store, root.trace_id, start, before, self.clock)
            with journal.transaction():
                tenant_store.check_secret()
                if self.store.get(tenant, TOOLSET, self.toolset) is None:
                    tenant_store.put(TOOLSET, self.toolset, list(self.policy.tools.values()))
                if start.conversation is not None:
                    tenant_store.put(CONVERSATION, start.conversation, root.trace_id)
            root.state = journal.state
            yield stack.enter_context(self._driving(journal))

    @contextmanager
    def load(self, trace_id: str, tenant: str, token: str | None, *, with_loop: bool) -> Iterator[Session]:
        tenant_store = self.tenant_store(tenant)
        trace_id = full_id(tenant_store, trace_id)
        with self.store.claim(tenant, f"run {trace_id}"), ExitStack() as stack:
            journal = Journal.load(tenant_store, trace_id, self.clock)
            state = journal.state
            self._check_mine(state, with_loop)
            if state.end:
                yield Session(self, journal)
                return
            if (conversation := state.start.conversation) is not None:
                stack.enter_context(self.store.claim(tenant, f"conversation {conversation}"))
                if tenant_store.get(CONVERSATION, conversation, str) != trace_id:
                    raise Refused(f"The conversation {conversation!r} has moved on, so run {trace_id} cannot.")
            with spans.RunSpan(self.telemetry, tenant, state.start, resumed=state):
                polling = bool(state.paused) and state.root_exported and token is None
                journal.record(Resumed(self._renewed(state) if token is None else self._read_grant(token)))
                journal.idle = polling  # Asking again and again whether a person has acted adds nothing.
                journal.commit()
                with self._driving(journal) as opened:
                    yield opened

    @contextmanager
    def _driving(self, journal: Journal) -> Iterator[Session]:
        opened = Session(self, journal)
        outer = session.current.set(opened)
        try:
            yield opened
        finally:
            session.current.reset(outer)
            with journal.lock:
                if not journal.closed:
                    if journal.state.end is None and not journal.idle:
                        journal.record(Released())
                    journal.commit()
                    journal.closed = True

    def _check_mine(self, state: State, with_loop: bool) -> None:
        if state.start.agent != self.name:
            raise Refused(f"Run {state.trace_id} belongs to the agent {state.start.agent!r}, not to {self.name!r}.")
        if with_loop != (state.start.model is not None):
            way = "Gateway.reopen" if with_loop else "Agent.resume"
            raise Refused(f"Run {state.trace_id} must be carried on as it was begun.", f"Use {way}.")

    @cached_property
    def _signing_key(self) -> Any:
        return grants.signing_key(self.keys)

    def _read_grant(self, token: str) -> Grant | None:
        return grants.read_grant(token, self._grant_key or self._signing_key.public_key())

    def _own(self, tenant: str, trace_id: str, capabilities: Iterable[str]) -> Grant:
        """The default grant. It never leaves the journal, so the keyed chain is its signature."""
        expires = self.clock() + grants.DEFAULT_SECONDS
        return Grant(trace_id, tenant, self.name, tuple(sorted(set(capabilities))), expires, default=True)

    def _renewed(self, state: State) -> Grant | None:
        """Only a default grant is renewed, and never widened."""
        old = state.grant
        return (
            msgspec.structs.replace(old, expires=self.clock() + grants.DEFAULT_SECONDS) if old and old.default else old
        )

    def _guard(self, tool: Tool[..., Any]) -> Callable[..., Any]:
        def opened() -> Session:
            found = session.current.get()
            if found is None or found.gateway is not self:
                raise Refused(f"The tool {tool.name} was called outside a run.", "Wrap it in: with gateway.open(...):")
            return found

        def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
            return {**tool.signature.bind_partial(*args).arguments, **kwargs}

        def call_sync(*args: Any, **kwargs: Any) -> str:
            return opened().call_sync(tool.name, named(args, kwargs)).shown

        async def call(*args: Any, **kwargs: Any) -> str:
            return (await opened().call(tool.name, named(args, kwargs))).shown

        # No `__wrapped__`: a framework that unwrapped it would reach the bare function.
        guarded: Any = call if iscoroutinefunction(tool.function) else call_sync
        guarded.__name__ = guarded.__qualname__ = tool.name
        guarded.__doc__, guarded.__signature__ = tool.info.description or tool.name, tool.signature
        hints = {name: each.annotation for name, each in tool.signature.parameters.items()}
        guarded.__annotations__ = {**hints, "return": str}
        return guarded  # type: ignore[no-any-return]


def _by_name(tools: Iterable[Tool[..., Any]]) -> dict[str, Tool[..., Any]]:
    found: dict[str, Tool[..., Any]] = {}
    for each in tools:
        if not isinstance(each, Tool):
            name = getattr(each, "__name__", repr(each))
            raise Refused(f"{name} is not a tool.", "Decorate it with @tool(capability=..., effect=...).")
        if each.name in found:
            raise Refused(f"Two tools are named {each.name!r}.")
        found[each.name] = each
    return found


def _follow_on(tenant_store: TenantStore, start: Started) -> State | None:
    """Make `start` the next turn of its conversation, and give the state that the last turn left."""
    assert start.conversation is not None
    start.previous = tenant_store.get(CONVERSATION, start.conversation, str)
    before = tenant_store.history(start.previous)
    if before is None:
        return None
    if before.start.agent != start.agent:
        raise Refused(f"The conversation {start.conversation!r} belongs to the agent {before.start.agent!r}.")
    if before.end is None and (before.open or before.candidate is not None):
        raise Refused(
            f"The last turn of the conversation {start.conversation!r} is not over: its status is {before.status}.",
            f"Resume it first. See: {command('trace', before.trace_id, '--tenant', tenant_store.tenant)}",
        )
    earlier = before.start.as_of
    if start.as_of is not None and (earlier is None or start.as_of < earlier):
        raise Refused(f"The conversation {start.conversation!r} may already hold material from after that as_of.")
    start.as_of = start.as_of or earlier
    return before


@contextmanager
def _ending(journal: Journal) -> Iterator[None]:
    """The run ends with the block, unless a call holds it. After an error it has failed, and may be reopened."""

    def holds(call: Call) -> bool:
        if call.status == "waiting":  # A call that was refused need not be made again to learn so.
            return approvals.is_open(approvals.find(journal.tenant_store, call), journal.now())
        return call.status in ("running", "unknown")

    try:
        yield
    except BaseException as error:
        with journal.lock:
            if not journal.closed:
                journal.record(Failed("caller", type(error).__name__, str(error)))
        raise
    with journal.lock:
        if not any(map(holds, journal.state.open.values())):
            journal.record(Ended("finished"))
