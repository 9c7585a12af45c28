"""The arm that is a live function of an item's input."""

import inspect
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from evh.project import Refused
from evh.project.progress import note
from evh.runs.arms.base import DEFAULT_TIMEOUT, Arm, Question, answered, crashed
from evh.scoring import Output

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

FUNCTION = "function"  # the provider that its runs record


class FunctionArm(Arm):
    """A plain function, called in threads, or an async one.

    Args:
        name: The arm's name.
        function: Takes an item's input, and returns the answer.
        answers_hash: Of the function. A stopped run is carried on only by an arm with the same.
        get_loop: Gives the event loop on which the function's coroutines run.
        classes: The names that the integers among its answers stand for.

    Attributes:
        first_error: The first exception that the function raised.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[Any], Any],
        answers_hash: str,
        get_loop: Callable[[], "AbstractEventLoop"],
        classes: Sequence[str] = (),
    ) -> None:
        _check_signature(name, function)
        self._name, self._function, self._get_loop = name, function, get_loop
        self._classes = dict(enumerate(classes))
        self.answers_hash = answers_hash
        self.fields = []
        self.timeout = DEFAULT_TIMEOUT
        self.first_error: BaseException | None = None
        self.ask = self._ask
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            self.ask, self.loop = self._ask_async, get_loop()

    def check_cost_cap(self) -> None:
        note(f"The cost cap does not cover {self._name}: evh cannot see what a function spends.")

    def _ask(self, question: Question) -> Output:
        start = time.perf_counter()
        try:
            answer = self._function(_input_of(question))
            if inspect.iscoroutine(answer):  # as from `lambda text: ask(text, "small")`
                from asyncio import run_coroutine_threadsafe

                answer = run_coroutine_threadsafe(answer, self._get_loop()).result()
            return self._answered(question, answer, start)
        except BaseException as error:
            return self._failed(question, error)

    async def _ask_async(self, question: Question) -> Output:
        start = time.perf_counter()
        try:
            return self._answered(question, await self._function(_input_of(question)), start)
        except BaseException as error:
            return self._failed(question, error)

    def _answered(self, question: Question, answer: Any, start: float) -> Output:
        output = answered(question, answer, start)
        if type(output.output) is int:
            output.output = self._classes.get(output.output, output.output)
        return output

    def _failed(self, question: Question, error: BaseException) -> Output:
        output = crashed(question, error)
        if self.first_error is None:
            self.first_error = error
        return output


def _check_signature(name: str, function: Callable[[Any], Any]) -> None:
    try:
        inspect.signature(function).bind("input")
    except TypeError:
        hint = "Several columns of `input` arrive as one dict."
        raise Refused(f"The arm {name!r} must take one argument, the item's input.", hint) from None
    except ValueError:  # Some built-in functions have no signature.
        pass


def _input_of(question: Question) -> Any:
    """A copy, so that a call that changes it does not change the next try's."""
    body = question.item.body
    return body if type(body) is str else deepcopy(body)
