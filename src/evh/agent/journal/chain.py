"""A run's events as a keyed hash chain, and the ledger of what outlives a run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from evh.agent.journal.events import Event, Started
from evh.agent.journal.secret_arguments import SecretArguments
from evh.agent.journal.state import State
from evh.agent.stores.base import Entry, Head, Store
from evh.agent.stores.secret import PRIVATE, SECRET_VARIABLE, Keys
from evh.project.errors import Refused, Stopped, command
from evh.project.files import UNDECODABLE

T = TypeVar("T")
Clock = Callable[[], float]

LONGEST_NAME = 200
SECRET_FINGERPRINT = ("secret", "mark")  # its kind and key in the ledger

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


class Tampered(Refused):
    """What is stored is not what was written."""


def _edited(what: str, where: str) -> Tampered:
    return Tampered(
        f"{what} was edited or damaged: {where}.",
        f"If nobody changed it, the secret ({SECRET_VARIABLE}, or the one beside the store) is the wrong one.",
    )


def check_name(what: str, name: object) -> None:
    """Refuse a name that could not be stored, listed and typed again. `what` is as in "a tenant"."""
    if not (isinstance(name, str) and name.isprintable() and name == name.strip() and 0 < len(name) <= LONGEST_NAME):
        raise Refused(
            f"{str(name)[:LONGEST_NAME]!r} cannot name {what}.",
            f"Use a str of 1 to {LONGEST_NAME} printable characters, with no space at either end.",
        )


def keys_of(store: Store) -> Keys:
    """The keys that come from a store's secret. Refused if the secret is missing."""
    if (secret := store.secret()) is None:
        raise Refused(
            f"The secret of the journal {store.address} is missing.",
            f"Set {SECRET_VARIABLE}, to the same value on every host, or put back the {PRIVATE} folder beside a file.",
        )
    return Keys(secret)


class TenantStore:
    """One tenant's part of a store. Without keys it can read, but not check what it reads.

    Args:
        store: The whole store.
        tenant: Whose part.
        keys: From the store's secret.
        secrets: The secret arguments of the tools, to mask in what is written. Only if this is given are the secrets
            in the events that are read decrypted.
    """

    def __init__(self, store: Store, tenant: str, keys: Keys | None, secrets: SecretArguments | None = None) -> None:
        check_name("a tenant", tenant)
        self.store, self.tenant, self.keys = store, tenant, keys
        self.secrets, self._decrypts = secrets or SecretArguments(), secrets is not None

    def sign(self, *parts: str) -> str:
        """A keyed hash of these parts, which holds for this tenant alone."""
        assert self.keys is not None
        return self.keys.sign(self.tenant, *parts)

    def get(self, kind: str, key: str, shape: type[T]) -> T | None:
        """A value from the ledger, with its signature checked."""
        stored = self.store.get(self.tenant, kind, key)
        return None if stored is None else self._verified(kind, key, stored, shape)

    def put(self, kind: str, key: str, value: object) -> None:
        """Sign a value and store it in the ledger. Call it inside a transaction."""
        body = _encode(value).decode()
        self.store.put(self.tenant, kind, key, f"{self.sign(kind, key, body)} {body}")

    def scan(self, kind: str, shape: type[T]) -> list[T]:
        """All of the ledger's values of one kind."""
        return [self._verified(kind, key, stored, shape) for key, stored in self.store.scan(self.tenant, kind).items()]

    def check_secret(self) -> None:
        """Note which secret is in use, or refuse another: what it signed would look edited to every other process."""
        stored, fingerprint = self.store.get(self.tenant, *SECRET_FINGERPRINT), self.sign(*SECRET_FINGERPRINT)
        if stored is None:
            self.store.put(self.tenant, *SECRET_FINGERPRINT, fingerprint)
        elif stored != fingerprint:
            raise Refused(
                f"The runs of {self.tenant!r} in {self.store.address} were made with another secret.",
                f"Give every process the same one ({SECRET_VARIABLE}, or the folder beside the store).",
            )

    def _verified(self, kind: str, key: str, stored: str, shape: type[T]) -> T:
        signature, _, body = str(stored).partition(" ")
        if self.keys and signature != self.sign(kind, str(key), body):
            raise _edited(f"The {kind} {key}", "it does not match its seal")
        try:
            return msgspec.json.decode(body, type=shape)
        except UNDECODABLE:
            raise _edited(f"The {kind} {key}", "it cannot be read") from None

    def read(self, trace_id: str) -> tuple[list[Event], str]:
        """A run's events, checked, and the last link of their chain."""
        check_name("a run", trace_id)
        found = self.store.read(self.tenant, trace_id)
        if found is None:
            listing = command("traces", "--tenant", self.tenant)
            raise Refused(f"The tenant {self.tenant!r} has no run {trace_id!r}.", f"List its runs with: {listing}")
        head, entries = found
        if self.keys:
            self.check_chain(head, entries)
        with suppress(*UNDECODABLE):
            events = [_decode(body or "") for body, _ in entries]
            if self._decrypts and self.keys:
                events = [_decode(self.keys.decrypt(each.encrypted)) if each.encrypted else each for each in events]
            if events and isinstance(events[0], Started) and len(events) == head.length:
                return events, entries[-1][1]
        raise _edited(f"The journal of run {trace_id}", "its events cannot be read")

    def check_chain(self, head: Head, entries: list[Entry]) -> None:
        """Raise `Tampered` if an event was edited, removed or reordered."""
        what, link = f"The journal of run {head.trace_id}", head.trace_id
        for position, (body, stored) in enumerate(entries, 1):
            link = self.sign("event", link, str(body))
            if link != stored:
                raise _edited(what, f"event {position} does not match the chain")
        if len(entries) != head.length or head.seal != self.sign_head(link, head.started, str(head.summary)):
            raise _edited(what, "its head does not match its last event, so it may have been shortened")

    def sign_head(self, link: str, started: float, summary: str) -> str:
        """The signature that ties a run's summary to its last event."""
        return self.sign("head", link, repr(started), summary)

    def fold(self, trace_id: str, events: list[Event], before: State | None = None) -> State:
        """The state that these events lead to, from `before` if the run continues a conversation."""
        state = State(self.tenant, trace_id, start_of(events), before)
        for event in events[1:]:
            state.apply(event)
        return state

    def history(self, trace_id: str | None) -> State | None:
        """The state of a conversation at the end of one of its turns."""
        turns, state = [], None
        while trace_id is not None:
            events, _ = self.read(trace_id)
            turns.append((trace_id, events))
            trace_id = start_of(events).previous
        for turn, events in reversed(turns):
            state = self.fold(turn, events, state)
        return state

    def state(self, trace_id: str, events: list[Event]) -> State:
        """As `fold`, with the conversation's earlier turns read from the store."""
        return self.fold(trace_id, events, self.history(start_of(events).previous))


def start_of(events: list[Event]) -> Started:
    """A run's first event."""
    assert isinstance(events[0], Started)
    return events[0]


class Journal:
    """Adds to one run, whose claim the caller holds. An event counts at once, and is durable at the next commit."""

    def __init__(self, tenant_store: TenantStore, state: State, clock: Clock, length: int, link: str) -> None:
        self.tenant_store, self.state, self._clock = tenant_store, state, clock
        self._length, self._link = length, link
        self._pending: list[Entry] = []
        self.lock = threading.RLock()  # Another framework may call tools from several threads.
        self.closed = False
        self.idle = False  # set after an event that is worth storing only if another follows it

    @classmethod
    def begin(
        cls, tenant_store: TenantStore, trace_id: str, start: Started, before: State | None, clock: Clock
    ) -> "Journal":
        """A new run. Nothing is stored until the first commit."""
        start.at = round(float(clock()), 6)
        start, body = _storable(start)
        journal = cls(tenant_store, State(tenant_store.tenant, trace_id, start, before), clock, 0, trace_id)
        journal._chain(start, body)
        return journal

    @classmethod
    def load(cls, tenant_store: TenantStore, trace_id: str, clock: Clock) -> "Journal":
        """A stored run, checked, and ready for more events."""
        events, link = tenant_store.read(trace_id)
        return cls(tenant_store, tenant_store.state(trace_id, events), clock, len(events), link)

    def now(self) -> float:
        """The clock's time, as events store it."""
        return round(float(self._clock()), 6)

    def record(self, event: Event) -> None:
        """Apply an event to the state, and queue it for the next commit."""
        with self.lock:
            self.check_open()
            event.at = event.at or self.now()
            event, body = _storable(event)
            self.idle = False
            try:
                self.state.apply(event)
                self._chain(event, body)
            except BaseException:  # Such as Ctrl+C: the state may now be ahead of the events.
                self.closed = True
                raise

    def _chain(self, event: Event, body: str) -> None:
        masked = self.tenant_store.secrets.masked(event, self.state.calls)
        if masked is not event:
            assert self.tenant_store.keys is not None
            masked.encrypted = self.tenant_store.keys.encrypt(body)
            body = _encode(masked).decode()
        self._link = self.tenant_store.sign("event", self._link, body)
        self._pending.append((body, self._link))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Changes to the ledger, committed together with every event so far."""
        with self.lock:
            self.check_open()
            try:
                with self.tenant_store.store.transaction(self.tenant_store.tenant):
                    yield
                    if self._pending and not self.idle:
                        self.tenant_store.store.append(self._head(), self._pending)
                        self._length += len(self._pending)
                        self._pending = []
            except BaseException as error:  # What is stored is now in doubt, and only a resume can find out.
                self.closed = True
                if isinstance(error, Stopped) and self._length:
                    raise Stopped(error.message, f"Mend that, then resume run {self.state.trace_id}.") from error
                raise

    def commit(self) -> None:
        """Make the queued events durable."""
        if self._pending and not self.idle:
            with self.transaction():
                pass

    def check_open(self) -> None:
        """Refuse to go on once this process has let go of the run."""
        if self.closed:
            raise Refused(f"Run {self.state.trace_id} is no longer held by this process.", "Resume it.")

    def _head(self) -> Head:
        state, summary = self.state, _encode(self.state.summary()).decode()
        signature = self.tenant_store.sign_head(self._link, state.start.at, summary)
        return Head(state.tenant, state.trace_id, state.start.at, self._length + len(self._pending), summary, signature)


def _storable(event: Event) -> tuple[Any, str]:
    """An event as it will read back, so that a live run and a resumed one see the same, and its JSON."""
    try:
        try:
            body = _encode(event)
        except UnicodeEncodeError:  # Half of a character, which UTF-8 cannot hold, is written out as its escape.
            body = _encode(_escaped(msgspec.to_builtins(event)))
        return _decode(body), body.decode()
    except (TypeError, msgspec.ValidationError) as error:
        raise Refused(f"A value of the wrong type cannot be journalled: {error}.") from None


def _escaped(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_escaped(key): _escaped(each) for key, each in value.items()}
    return [_escaped(each) for each in value] if isinstance(value, (list, tuple)) else value
