"""Shadow mode: the gate decides as ever, notes what it would have stopped, and lets the call through.

What the application itself gave still holds: its grant, `read_only` and `as_of`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from evh.agent.gate.denial import Denied
from evh.agent.gate.settings import GateSettings
from evh.agent.gate.tools import Tool
from evh.agent.journal.events import Decided, Unenforced
from evh.agent.journal.state import State


def is_shadow(gateway: GateSettings, state: State) -> bool:
    """A run that began enforced stays so, and so every call that is let through is in a run that is marked."""
    return gateway.mode == "shadow" and state.start.mode == "shadow"


@contextmanager
def noting_denial(decision: Decided, shadow: bool) -> Iterator[None]:
    """In shadow mode a denial in the block is only noted. The first is kept, as it is the one that would have held."""
    try:
        yield
    except Denied as denial:
        if not shadow:
            raise
        decision.unenforced = decision.unenforced or Unenforced("deny", denial.code, denial.message)


def let_through(decision: Decided) -> None:
    """Allow the call, whatever the policy said."""
    if decision.verdict == "ask":
        decision.unenforced = decision.unenforced or Unenforced("ask", "policy", decision.message or "")
    decision.verdict, decision.message = "allow", None


def unchecked_arguments(tool: Tool[..., Any], text: str, denial: Unenforced) -> dict[str, Any]:
    """A tool that was written elsewhere checks its arguments itself. A function with hints relies on the gate."""
    try:
        if tool.is_foreign:
            return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        pass
    raise Denied(denial.code, denial.reason)
