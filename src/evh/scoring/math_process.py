"""Comparing formulas with math-verify, in a process of its own.

SymPy can spend hours inside one call, as on 9^{9^{9}}, where no signal handler or thread can interrupt it. So the
process asks the kernel to end it when a comparison has had its time, and the next comparison starts another.

The file is also that process's program, so it imports nothing of evh's at the top.
"""

import atexit
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subprocess import Popen

TIME_LIMIT = 5.0  # seconds of CPU for one comparison, so that a busy machine gives the same scores
_READY = "ready\n"


@lru_cache(maxsize=4096)
def compare(answer: str, label: str) -> str:
    """Compare two formulas in LaTeX: "equal", "different", "bad_answer", "bad_label" or "too_hard"."""
    return _worker(os.getpid()).compare(answer, label)


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Popen[str] | None = None
        atexit.register(self._stop)

    def compare(self, answer: str, label: str) -> str:
        with self._lock:
            outcome = ""
            try:
                process = self._process or self._start()
                assert process.stdin is not None
                assert process.stdout is not None
                with suppress(BrokenPipeError):
                    print(json.dumps([answer, label, TIME_LIMIT]), file=process.stdin, flush=True)
                outcome = process.stdout.readline().strip()
            finally:
                if not outcome:  # Also after Ctrl-C, when its reply would be taken for the next question's.
                    self._stop()
            return outcome or "too_hard"

    def _start(self) -> "Popen[str]":
        from subprocess import DEVNULL, PIPE, Popen

        from evh.project import Refused

        line = [sys.executable, "-P", __file__]
        process = self._process = Popen(line, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
        assert process.stdout is not None
        if process.stdout.readline() != _READY:
            raise Refused("The scorer math could not start math-verify.", "To see why: python -c 'import math_verify'")
        return process

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


@cache
def _worker(_pid: int) -> _Worker:
    """One for each process, since a fork must not share its parent's pipes."""
    return _Worker()


def _serve() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    def read(formula: str) -> Any:
        targets = [LatexExtractionConfig()]
        return parse(f"${formula}$", targets, "no_fallback", "first_match", parsing_timeout=0)

    replies, sys.stdout = sys.stdout, sys.stderr  # Nothing that a library prints may be taken for a reply.
    print(_READY, end="", file=replies, flush=True)
    for line in sys.stdin:
        answer, label, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal has no handler, so it ends the process.
        wanted, given = read(label), read(answer)
        if not wanted:
            outcome = "bad_label"
        elif not given:
            outcome = "bad_answer"
        else:
            outcome = "equal" if verify(wanted, given, timeout_seconds=None) else "different"
        print(outcome, file=replies, flush=True)


if __name__ == "__main__":
    _serve()
