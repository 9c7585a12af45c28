"""Shows the library's progress and notes on stderr. Quick work shows no meter, and pays nothing for one."""

import sys
import threading
import time

from evh.cli.terminal import safe, warn
from evh.project.progress import Task

TERMINAL_SECONDS = 0.5
LOG_SECONDS = 10.0
CLEAR_LINE = "\r\x1b[2K"


class ProgressBar:
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._started: dict[Task, tuple[float, threading.Event]] = {}
        self._writing = threading.Lock()
        self._shown = False

    def note(self, text: str) -> None:
        with self._writing:
            self._clear()
            warn(text)

    def begin(self, task: Task) -> None:
        self._started[task] = (time.monotonic(), threading.Event())
        threading.Thread(target=self._watch, args=(task, *self._started[task]), daemon=True).start()

    def end(self, task: Task) -> None:
        with self._writing:
            self._started.pop(task)[1].set()
            self._clear()

    def _watch(self, task: Task, start: float, ended: threading.Event) -> None:
        while not ended.wait(TERMINAL_SECONDS if self._live else LOG_SECONDS):
            with self._writing:
                if not ended.is_set():
                    line = safe(describe(task, time.monotonic() - start))
                    sys.stderr.write(f"{CLEAR_LINE}{line[:79]}" if self._live else f"{line}\n")
                    sys.stderr.flush()
                    self._shown = self._live

    def _clear(self) -> None:
        if self._shown:
            sys.stderr.write(CLEAR_LINE)
            sys.stderr.flush()
            self._shown = False


def describe(task: Task, seconds: float) -> str:
    scale, unit = (1e6, " MB") if task.unit == "bytes" else (1, "")
    rate = task.done / seconds
    parts = [f"{task.done / scale:,.0f}" + (f"/{task.total / scale:,.0f}" if task.total else "") + unit]
    parts += [f"{rate / scale:,.{0 if rate / scale >= 10 else 1}f}{unit}/s", task.detail]
    if task.total and rate:
        minutes, rest = divmod(round(max(task.total - task.done, 0) / rate), 60)
        parts.append(f"{minutes}:{rest:02d} left")
    return f"{task.title}  " + " · ".join(filter(None, parts))
