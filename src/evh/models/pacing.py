"""Keeping a run's calls under a server's rate limit, which evh learns only from its refusals."""

import asyncio
import math
from collections import deque

from evh.project.progress import note

PATIENCE_SECONDS = 120  # of nothing but refusals, which is longer than a limit by the minute can last

SLOWDOWN = 0.9  # of the pace, at a refusal
SPEEDUP = 0.00004  # of the pace, at an answer, for each answer since the last refusal
HEADROOM = 30  # tries a second above what the server took. The pace starts high, as it falls faster than it climbs.
QUIET_SECONDS = 20  # without a refusal, after which the limit may have lifted
QUIET_SPEEDUP = 0.05  # of the pace, at each answer from then on
CATCH_UP_SECONDS = 0.02  # A timer that fires late must not lower the pace.
PROBE_SECONDS = 1.0  # after a refusal, before one more try in flight is risked
DRIFT = 0.2  # of the number in flight, by which refusals may differ and still be one limit


class Window:
    """A server's limit on the tries in flight, for as long as its refusals look like one.

    They do while they all come at about the same number in flight. A limit by the second refuses at any number.
    """

    def __init__(self) -> None:
        self.size = math.inf
        self.ruled_out = False
        self._refused_at = -math.inf
        self._settled_size = math.inf  # what the first burst of refusals left in flight
        self._outgrown_at = math.inf  # since when it has been too large for that limit

    def refused(self, others_in_flight: int) -> None:
        """Make room for only as many as the server is at work on."""
        self._refused_at = _now()
        self._outgrown_at = math.inf
        self.size = min(self.size, others_in_flight)
        if self.size < 1 or self._drift() < -1:
            self._rule_out()

    def answered(self, began: float) -> None:
        """Make room for one more, if the last refusal is long enough ago."""
        if self.size == math.inf or began <= self._refused_at:
            return
        if self._settled_size == math.inf:
            self._settled_size = self.size
        if began >= self._outgrown_at:  # Not sooner, as a refusal may be on its way.
            self._rule_out()
        elif _now() - self._refused_at > PROBE_SECONDS:
            self.size += 1
            if self._drift() > 1:
                self._outgrown_at = min(self._outgrown_at, _now())

    def _drift(self) -> float:
        """How far the size is from where it settled, in units of what one limit could explain."""
        if self._settled_size == math.inf:
            return 0.0
        return (self.size - self._settled_size) / (DRIFT * self._settled_size + 2)

    def _rule_out(self) -> None:
        self.ruled_out, self.size = True, math.inf


class Pacer:
    """Decides when each try of one event loop may begin.

    Until the server refuses a try for its rate limit, nothing waits. The first guess is then a limit on the number in
    flight. Once that is ruled out, tries are spaced in time: each refusal lowers the pace and each answer raises it,
    the more so the longer none has been refused.
    """

    def __init__(self) -> None:
        self._window = Window()
        self._try_ended = asyncio.Event()
        self._has_told_user = False
        self._pace = math.inf  # tries a second
        self._pace_at_next_answer: float | None = None
        self._answers_in_a_row = 0
        self._slowed_at = -math.inf
        self._refusing_since: float | None = None
        self._next_turn = -math.inf
        self._line = asyncio.Lock()
        self._recent: deque[float] = deque()  # when the last second's tries began, less those that were refused
        self._in_flight: list[float] = []  # when each began
        self._stopped_by: Exception | None = None

    async def begin(self) -> float:
        """Wait until a try may begin, and give that time. `end` must follow."""
        if min(self._pace, self._window.size) < math.inf:
            async with self._line:
                while len(self._in_flight) >= self._window.size and not self._stopped_by:
                    self._try_ended.clear()
                    await self._try_ended.wait()
                early = self._next_turn - _now()
                if early > 0 and not self._stopped_by:
                    await asyncio.sleep(early)
                self._next_turn = max(self._next_turn, _now() - CATCH_UP_SECONDS) + 1 / self._pace
        if self._stopped_by:
            raise self._stopped_by.with_traceback(None)
        now = _now()
        self._recent.append(now)
        while self._recent[0] < now - 1:
            self._recent.popleft()
        self._in_flight.append(now)
        return now

    def end(self, began: float, *, refused: bool) -> None:
        """Learn from a try: whether it met the rate limit."""
        self._in_flight.remove(began)
        self._try_ended.set()
        if refused:
            self._slow_down(began)
        else:
            self._speed_up(began)

    def stop(self, error: Exception) -> None:
        """End the run: each try that has not begun raises this error, and does not wait for its turn first."""
        self._stopped_by = self._stopped_by or error

    @property
    def out_of_patience(self) -> bool:
        """Whether the server has long refused every try, and is not at work on a slow one."""
        if self._refusing_since is None:
            return False
        now = _now()
        at_work = any(now - began > PATIENCE_SECONDS / 10 for began in self._in_flight[:1])
        return now - self._refusing_since >= PATIENCE_SECONDS and not at_work

    def _speed_up(self, began: float) -> None:
        self._refusing_since = None
        self._window.answered(began)
        self._answers_in_a_row += 1
        if began <= self._slowed_at:  # It left at the old pace, and says nothing of the new one.
            return
        if self._pace_at_next_answer is not None:
            self._pace, self._pace_at_next_answer = self._pace_at_next_answer, None
        quiet = began - self._slowed_at > QUIET_SECONDS
        self._pace *= 1 + (QUIET_SPEEDUP if quiet else SPEEDUP * self._answers_in_a_row)

    def _slow_down(self, began: float) -> None:
        if self._refusing_since is None:
            self._refusing_since = _now()
        self._answers_in_a_row = 0
        if began in self._recent:
            self._recent.remove(began)
        if not self._has_told_user:
            self._has_told_user = True
            note("The server has a rate limit, so the calls are slowed to suit it.")
        if not self._window.ruled_out:
            self._window.refused(len(self._in_flight))
        if not self._window.ruled_out or began <= self._slowed_at:
            return
        self._slowed_at = _now()
        if self._pace_at_next_answer is None:
            self._pace = self._pace_at_next_answer = SLOWDOWN * min(self._pace, len(self._recent) + HEADROOM)
        elif self._pace > 1:
            # Only for now: a server whose minute is used up does not say how fast it will answer in the next.
            self._pace *= SLOWDOWN


def _now() -> float:
    return asyncio.get_running_loop().time()
