"""How library code reports progress and notes. They go nowhere until a door, such as the terminal, listens."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol


@dataclass(slots=True, eq=False)
class Task:
    """Long work. The worker only sets numbers; a listener reads them when it likes."""

    title: str
    total: float | None = None
    unit: str = "items"  # or "bytes"
    done: float = 0
    detail: str = ""  # such as the cost so far


class Listener(Protocol):
    """What a door implements to show notes, and tasks from when they begin until they end."""

    def note(self, text: str) -> None: ...
    def begin(self, task: Task) -> None: ...
    def end(self, task: Task) -> None: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def note(text: str) -> None:
    """Tell the user something that is not the result, such as a choice made for them."""
    if current := listener.get():
        current.note(text)


@contextmanager
def progress(title: str, total: float | None = None, unit: str = "items") -> Iterator[Task]:
    """Report long work: set the task's `done` as it goes."""
    task, current = Task(title, total, unit), listener.get()
    if current:
        current.begin(task)
    try:
        yield task
    finally:
        if current:
            current.end(task)
