"""The gateway: tools, the policy over them and the journal beneath. An `Agent` has one, and it also works alone."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, cast, get_args

import msgspec

from evh.agent.gate import grants, session, spans
from evh.agent.gate.conversations import CONVERSATION, continue_conversation
from evh.agent.gate.end_of_run import ending
from evh.agent.gate.guarded import guard
from evh.agent.gate.policy.evaluation import PolicySource, shared_policy
from evh.agent.gate.session import Session
from evh.agent.gate.setting_checks import read_documents, read_facts, require, require_clock, require_seconds
from evh.agent.gate.tools import Tool
from evh.agent.gate.verifier import Verifier
from evh.agent.journal.calls_and_runs import SHORT_ID
from evh.agent.journal.chain import Clock, Journal, TenantStore, check_name, keys_of
from evh.agent.journal.events import (
    Document,
    Grant,
    Inherited,
    Mode,
    Moment,
    Released,
    Resumed,
    Started,
    parse_moment,
)
from evh.agent.journal.secret_arguments import SecretArguments
from evh.agent.journal.state import State
from evh.agent.journal.traces import TOOLSET, full_id
from evh.agent.stores import Address, open_store
from evh.agent.stores.secret import Keys
from evh.project.errors import Refused
from evh.project.hashing import hash_value
from evh.telemetry import Telemetry

APPROVAL_SECONDS = 24 * 3600

_TOKEN = re.compile(r"eyJ[\w-]*+\.[\w-]*+\.")


class Gateway:
    """Puts the tools of your own loop behind grants, argument checks, a policy and approvals, and journals each call.

    Once a person has decided (`evh approvals`), `reopen` the run and make the waiting call again. `guarded` gives
    the tools as plain functions for another framework, and `evh redteam --agent MODULE:gateway` attacks the policy.

    Every call passes these checks in order. A denied call has one of their codes, or `gateway_error` if a check failed.

    - The tool exists: `unknown_tool`.
    - The grant covers it: `capability`, or `grant_` and `invalid`, `tenant`, `agent`, `expired` or `revoked`.
    - A read-only run does not write: `read_only`.
    - No write is made while another's outcome is unknown: `outcome_unknown`.
    - The arguments fit the hints strictly: `invalid_arguments`, `invalid_identifier`.
    - A reopened run does not repeat a write: `already_made`. The model is shown the first result.
    - The policy allows it, or asks: `policy`, `policy_error`.
    - The approval is good: `approval_refused`, `approval_expired`, `approval_used`, `approval_mismatch`.

    Args:
        name: The agent's name, in grants, policies and the journal.
        tools: Functions decorated with `@tool`.
        store: The journal: a path, a postgresql:// address, `:memory:` or a `Store`.
        policy: Cedar text, a Path, or a list of those, such as `[TRACED, Path("ours.cedar")]`. By default, reads
            pass and writes ask.
        mode: `shadow` lets every call through, and records what the gate would have stopped.
        verifier: Checks the answer that is given to `Session.finish`.
        telemetry: Where spans go. Default: the application's OpenTelemetry providers.
        grant_key: The public key of an outside issuer of grants.
        approval_seconds: How long an approval lasts.
        clock: Gives the time, as `time.time` does.

    Raises:
        Refused: A setting is of the wrong kind, or the policy does not fit the tools.

    Example:
        >>> from evh.agent import Gateway, tool
        >>> @tool(capability="refunds:write", effect="write", trusted=True)
        ... def refund(cents: int) -> str:
        ...     return "refunded"
        >>> policy = '''
        ...     permit(principal, action, resource) when { context.args.cents <= 50000 };
        ...     @ask permit(principal, action, resource)
        ...     when { context.args.cents > 10000 && context.args.cents <= 50000 };
        ... '''
        >>> gateway = Gateway("desk", tools=[refund], policy=policy, store="journal.db")
        >>> with gateway.open("Refund me.", tenant="acme") as session:
        ...     calls = [session.call_sync("refund", {"cents": cents}) for cents in (500, 20_000, 90_000)]
        >>> [call.status for call in calls]  # @ask wins over a plain permit
        ['ok', 'waiting', 'denied']
        >>> calls[2].shown  # the tool's result, for your model
        'Denied (policy): No rule permits this call.'
    """

    def __init__(
        self,
        name: str,
        *,
        tools: Iterable[Tool[..., Any]],
        store: Address,
        policy: PolicySource | None = None,
        mode: Mode = "enforce",
        verifier: Verifier | None = None,
        telemetry: Telemetry | None = None,
        grant_key: Any = None,
        approval_seconds: float = APPROVAL_SECONDS,
        clock: Clock = time.time,
    ) -> None:
        check_name("an agent", name)
        require(isinstance(tools, Iterable), "tools", "a list")
        require(telemetry is None or isinstance(telemetry, Telemetry), "telemetry", "an evh.telemetry.Telemetry")
        require_seconds(approval_seconds, "approval_seconds")
        require_clock(clock)
        require(mode in get_args(Mode), "mode", '"enforce" or "shadow"')
        require(verifier is None or hasattr(verifier, "verify"), "verifier", "an object with a verify method")
        self.mode, self.verifier = mode, verifier
        self.name, self.approval_seconds, self.clock = name, approval_seconds, clock
        self.tools = _by_name(tools)
        self.policy = shared_policy(policy, [each.info for each in self.tools.values()])
        self.total_names = list(self.policy.total_kinds)
        self.traces_values = any(each.targets or each.effect == "fetch" for each in self.policy.tools.values())
        self.store = open_store(store)
        self.telemetry = telemetry or Telemetry()
        self._grant_key, self.secrets = grant_key, SecretArguments(self.policy.tools.values())
        self.toolset = hash_value(list(self.policy.tools.values()))[:32]
        if not self.store.atomic and (self.total_names or self.policy.can_ask):
            raise Refused(
                f"The store {self.store.address} cannot reserve {'totals' if self.total_names else 'approvals'} "
                "atomically, so two runs could both take the last of one.",
                "Use SQLite or PostgreSQL, or tools without totals and a policy that never asks.",
            )

    @cached_property
    def keys(self) -> Keys:
        """The keys that come from the store's secret."""
        return keys_of(self.store)

    def tenant_store(self, tenant: str) -> TenantStore:
        """One tenant's part of the journal."""
        return TenantStore(self.store, tenant, self.keys, self.secrets)

    def grant(
        self,
        *,
        tenant: str,
        capabilities: Iterable[str],
        seconds: float = grants.DEFAULT_SECONDS,
        id: str | None = None,
    ) -> str:
        """Make a grant for this agent, signed with the store's own key.

        Args:
            tenant: The one tenant that it is for.
            capabilities: The exact names that it allows.
            seconds: How long it lasts.
            id: The name by which it can be revoked. Default: a random one.

        Returns:
            The token, for `run(..., grant=)` or `open(..., grant=)`.

        Raises:
            Refused: The agent takes its grants from an outside issuer.
        """
        if self._grant_key is not None:
            raise Refused("This agent takes grants from an outside issuer.", "Use sign_grant with the issuer's key.")
        key, now = self._signing_key, self.clock()
        return grants.sign_grant(
            key, tenant=tenant, agent=self.name, capabilities=capabilities, seconds=seconds, id=id, now=now
        )

    def is_pause(self, answer: object) -> bool:
        """Whether this is what the agent gives, in place of an answer, when it stops to wait."""
        return False

    def revoke(self, grant: str, *, tenant: str) -> None:
        """End a grant, from the next call on.

        Args:
            grant: The token, or the grant's id. A run's default grant has the run's id, whole or as listed.
            tenant: Whose grant it is.

        Raises:
            Refused: The token is not genuine, or is another tenant's.
        """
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
        """The tools as plain functions for another framework. A call goes to the run whose block it is made in.

        Returns:
            A function for each tool, which gives the text to show the model.
        """
        return [guard(each, partial(self._current_session, each.name)) for each in self.tools.values()]

    @contextmanager
    def open(
        self,
        goal: str = "",
        *,
        tenant: str,
        grant: str | None = None,
        read_only: bool = False,
        as_of: Moment | None = None,
        documents: Iterable[Document | str] = (),
        user: str | None = None,
        conversation: str | None = None,
        facts: Mapping[str, Any] | None = None,
        parent: Session | None = None,
    ) -> Iterator[Session]:
        """Begin a run for an agent with a loop of its own. It ends with the block, unless a call waits or is unknown.

        Args:
            goal: What the user asked for, in their words. Values in it have a source.
            tenant: Whose run it is.
            grant: A signed token. Default: a grant for just these tools.
            read_only: Deny every write.
            as_of: Withhold material that is dated later, or not dated.
            documents: Untrusted texts that your model is given. `session.prompt` holds them, fenced.
            user: Who asked, and so cannot approve.
            conversation: Carry on the totals and sources of this conversation's last turn.
            facts: JSON values that rules read as `context.facts`, such as the user's role.
            parent: The session of the agent that called this one. Inside one of its tools, that is the default.

        Yields:
            The session, which takes the calls.

        Raises:
            Refused: A name cannot be used, or the conversation's last turn is not over.
            Busy: The conversation has a turn in progress.
        """
        start = Started(agent=self.name, toolset=self.toolset, goal=goal, read_only=read_only, user=user)
        start.as_of = None if as_of is None else parse_moment(as_of)
        start.conversation, start.facts = conversation, read_facts(facts)
        start.documents = read_documents(documents)
        with self.begin(start, tenant, grant, parent) as opened, ending(opened):
            yield opened

    @contextmanager
    def reopen(self, trace_id: str, *, tenant: str, grant: str | None = None) -> Iterator[Session]:
        """Carry on a run that `open` began, in any process.

        Args:
            trace_id: The run's id, or its first characters.
            tenant: Whose run it is.
            grant: A token in place of the one that the run has.

        Yields:
            The session, which takes the calls.

        Raises:
            Refused: There is no such run, or it has ended.
            Busy: Another process is driving it.
        """
        with self.load(trace_id, tenant, grant, with_loop=False) as opened:
            if opened.state.end:
                raise Refused(f"Run {trace_id} has ended.", "To carry on its totals and sources, use a conversation.")
            with ending(opened):
                yield opened

    @contextmanager
    def begin(
        self, start: Started, tenant: str, token: str | None, parent: Session | Inherited | None = None
    ) -> Iterator[Session]:
        """Start a run and drive it for the block. `open` and `Agent.run` are built on this."""
        tenant_store = self.tenant_store(tenant)
        if token is None and self._grant_key is not None:
            raise Refused("This agent takes grants from an outside issuer, and none was given.", "Pass grant=.")
        if start.user is not None:
            check_name("a user", start.user)
        if start.conversation is not None:
            check_name("a conversation", start.conversation)
        require(isinstance(parent, Session | Inherited | None), "parent", "the Session of the calling agent")
        caller = None if isinstance(parent, Inherited) else parent or session.calling.get()
        start.parent = caller.for_sub_agent(tenant) if caller else cast(Inherited | None, parent)
        start.mode = self.mode
        with ExitStack() as stack:
            root = stack.enter_context(spans.RunSpan(self, tenant, start))
            # The run's claim comes first. Claims lapse together, so while it is good, the conversation's is too.
            stack.enter_context(self.store.claim(tenant, f"run {root.trace_id}"))
            before = None
            if start.conversation is not None:
                stack.enter_context(self.store.claim(tenant, f"conversation {start.conversation}"))
                before = continue_conversation(tenant_store, start, self.clock)
            start.root_span, start.sampled = root.span_id, root.sampled
            capabilities = [each.capability for each in self.tools.values()]
            start.grant = (
                self._default_grant(tenant, root.trace_id, capabilities) if token is None else self._read_grant(token)
            )
            journal = Journal.begin(tenant_store, root.trace_id, start, before, self.clock)
            with journal.transaction():
                tenant_store.check_secret()
                if self.store.get(tenant, TOOLSET, self.toolset) is None:
                    tenant_store.put(TOOLSET, self.toolset, list(self.policy.tools.values()))
                if start.conversation is not None:
                    tenant_store.put(CONVERSATION, start.conversation, root.trace_id)
            root.state = journal.state
            yield stack.enter_context(self._driving(journal, caller))

    @contextmanager
    def load(self, trace_id: str, tenant: str, token: str | None, *, with_loop: bool) -> Iterator[Session]:
        """Take up a stored run and drive it for the block. `reopen` and `Agent.resume` are built on this."""
        tenant_store = self.tenant_store(tenant)
        trace_id = full_id(tenant_store, trace_id)
        with self.store.claim(tenant, f"run {trace_id}"), ExitStack() as stack:
            journal = Journal.load(tenant_store, trace_id, self.clock)
            state = journal.state
            self._check_can_resume(state, with_loop)
            if state.end:
                yield Session(self, journal)
                return
            if (conversation := state.start.conversation) is not None:
                stack.enter_context(self.store.claim(tenant, f"conversation {conversation}"))
                if tenant_store.get(CONVERSATION, conversation, str) != trace_id:
                    raise Refused(f"The conversation {conversation!r} has moved on, so run {trace_id} cannot.")
            with spans.RunSpan(self, tenant, state.start, resumed=state):
                polling = bool(state.paused) and state.root_exported and token is None
                caller = session.calling.get()
                newly_untrusted = sorted(caller.state.untrusted - state.untrusted) if caller else []
                grant = state.grant if token is None else self._read_grant(token)
                journal.record(Resumed(grant, tuple(newly_untrusted)))
                journal.idle = (
                    polling and not newly_untrusted
                )  # Asking again and again whether a person has acted adds nothing.
                journal.commit()
                with self._driving(journal, caller) as opened:
                    yield opened

    @contextmanager
    def _driving(self, journal: Journal, caller: Session | None) -> Iterator[Session]:
        opened = Session(self, journal, caller)
        outer = session.current.get()
        session.current.set(opened)
        try:
            yield opened
        finally:
            if session.current.get() is opened:  # Not `reset`: a web framework may end the block on another thread.
                session.current.set(outer)
            with journal.lock:
                if not journal.closed:
                    if journal.state.end is None and not journal.idle:
                        journal.record(Released())
                    journal.commit()
                    journal.closed = True

    def _check_can_resume(self, state: State, with_loop: bool) -> None:
        if state.start.agent != self.name:
            raise Refused(f"Run {state.trace_id} belongs to the agent {state.start.agent!r}, not to {self.name!r}.")
        if with_loop != (state.start.model is not None):
            way = "Gateway.reopen" if with_loop else "Agent.resume"
            raise Refused(f"Run {state.trace_id} must be carried on as it was begun.", f"Use {way}.")

    @cached_property
    def _signing_key(self) -> Any:
        return grants.signing_key(self.keys)

    def _read_grant(self, token: str) -> Grant | None:
        if self._grant_key is None:
            return grants.read_grant(token, self._signing_key.public_key())
        grant = grants.read_grant(token, self._grant_key)
        return grant and msgspec.structs.replace(grant, expires=grant.expires + grants.CLOCK_SKEW)

    def _default_grant(self, tenant: str, trace_id: str, capabilities: Iterable[str]) -> Grant:
        """The default grant. It never leaves the journal, so the keyed chain is its signature."""
        expires = self.clock() + grants.DEFAULT_SECONDS
        return Grant(trace_id, tenant, self.name, tuple(sorted(set(capabilities))), expires, default=True)

    def _current_session(self, tool: str) -> Session:
        found = session.current.get()
        if found is None or found.gateway is not self:
            raise Refused(
                f"The tool {tool} was called outside a run, or on a thread that does not know of it.",
                "Wrap it in `with gateway.open(...) as session:`. On other threads, use session.guarded().",
            )
        return found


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
