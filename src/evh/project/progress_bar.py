"""Shows the library's progress and notes on stderr. Quick work shows no meter, and pays nothing for one."""

import shutil
import sys
import threading
import time

from evh.project.progress import Task
from evh.project.terminal_text import safe

TERMINAL_SECONDS = 0.5
LOG_SECONDS = 10.0
CLEAR_LINE = "\r\x1b[2K"
CLEAR_LINE_ABOVE = "\x1b[1A\x1b[2K"
NOTEBOOK_WIDTH, BAR_WIDTH = 110, 20


class ProgressBar:
    """One display for all the work under way, a line for each task. A log gets those lines now and then."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._started: dict[Task, float] = {}
        self._all_ended = threading.Event()
        self._writing = threading.Lock()
        self._lines_shown = 0

    def note(self, text: str) -> None:
        """Print a line that stays."""
        with self._writing:
            self._clear()
            print(safe(text), file=sys.stderr)

    def begin(self, task: Task) -> None:
        """Show a task from now on."""
        with self._writing:
            if not self._started:
                self._all_ended = threading.Event()
                threading.Thread(target=self._watch, args=(self._all_ended,), daemon=True).start()
            self._started[task] = time.monotonic()

    def end(self, task: Task) -> None:
        """Take a task off the display."""
        with self._writing:
            del self._started[task]
            if not self._started:
                self._all_ended.set()
            self._clear()

    def _watch(self, all_ended: threading.Event) -> None:
        seconds = TERMINAL_SECONDS if self._is_terminal or self._is_notebook else LOG_SECONDS
        while not all_ended.wait(seconds):
            with self._writing:
                self._draw()

    def _draw(self) -> None:
        now = time.monotonic()
        lines = [safe(describe(task, now - start)) for task, start in self._started.items() if now > start]
        self._clear()
        if self._is_notebook and lines:  # It knows no escape code but the carriage return, so it gets one line.
            sys.stderr.write(f"{_bar(next(reversed(self._started)))} {lines[-1]}"[:NOTEBOOK_WIDTH])
            self._lines_shown = 1
        elif self._is_terminal:
            width = shutil.get_terminal_size().columns - 1  # A line that wraps could not be cleared.
            sys.stderr.write("\n".join(line[:width] for line in lines))
            self._lines_shown = len(lines)
        else:
            sys.stderr.writelines(f"{line}\n" for line in lines)
        sys.stderr.flush()

    def _clear(self) -> None:
        if self._lines_shown:
            by_codes = CLEAR_LINE + CLEAR_LINE_ABOVE * (self._lines_shown - 1)
            sys.stderr.write(f"\r{'':{NOTEBOOK_WIDTH}}\r" if self._is_notebook else by_codes)
            sys.stderr.flush()
            self._lines_shown = 0


def _bar(task: Task) -> str:
    filled = round(BAR_WIDTH * task.done / task.total) if task.total else 0
    return ("█" * filled).ljust(BAR_WIDTH, "░")


def describe(task: Task, seconds: float) -> str:
    """A task's line: how much is done, the rate, its detail (such as the spend) and the time left."""
    scale, unit = (1e6, " MB") if task.unit == "bytes" else (1, "")
    done = f"{task.done / scale:,.0f}"
    if task.total:
        done += f"/{task.total / scale:,.0f}"
    rate = task.done / seconds
    decimals = 0 if rate / scale >= 10 else 1
    parts = [done + unit, f"{rate / scale:,.{decimals}f}{unit}/s", task.detail]
    if task.total and rate:
        minutes, rest = divmod(round(max(task.total - task.done, 0) / rate), 60)
        parts.append(f"{minutes}:{rest:02d} left")
    return f"{task.title}  " + " · ".join(filter(None, parts))
