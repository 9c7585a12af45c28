"""The command line that is being carried out, for work that records how to carry it on."""

from collections.abc import Sequence
from contextvars import ContextVar

# The words after `evh`. There are none when evh is called from Python.
command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())
