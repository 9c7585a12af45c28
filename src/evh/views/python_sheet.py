"""The sheet as a Python program gets it: the plain data, with methods for notebooks and tests."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from evh.project import Refused, StrPath
from evh.project.terminal_text import safe
from evh.views import sheet_data
from evh.views.tries import Tries

if TYPE_CHECKING:
    import pandas


@dataclass
class Behind:
    """What lies behind a sheet's figures, in the process that made it.

    Attributes:
        tries: Gives every try.
        errors: The first exception of each arm or scorer that raised one.
        retries: By arm, a function that asks it afresh.
        functions: The scorers that are functions, by name.
    """

    tries: Callable[[], Tries]
    errors: Mapping[str, BaseException] = field(default_factory=dict)
    retries: Mapping[str, Callable[[], Tries]] = field(default_factory=dict)
    functions: Mapping[str, object] = field(default_factory=dict)


class Sheet(sheet_data.Sheet, dict=True):
    """Items down, arms across, and each arm's figures and verdicts. It shows itself in a notebook, and when printed.

    `evh.views.sheet_data` describes every attribute.

    Attributes:
        runs: Each arm's figures, the baseline first. Its `scores` has them for each scorer, and for cost and latency.
        rows: The first few items, with every arm's answers. `to_pandas` has them all.
        measures: The scorers, the primary first, and then cost and latency.

    Example:
        sheet = evh.evaluate(rows, input="q", expected="a", arms={"old": old, "new": new})
        print(sheet.runs[1].scores["match"].verdict)
        sheet.assert_no_worse()
    """

    def _backed_by(self, behind: Behind) -> Self:
        vars(self)["behind"] = behind  # No field, so that it stays out of the JSON.
        return self

    @property
    def _behind(self) -> Behind:
        if "behind" not in vars(self):
            raise Refused("A copy of a sheet has only its figures.", "Use the one that `evaluate` returned.")
        behind: Behind = vars(self)["behind"]
        return behind

    @property
    def errors(self) -> dict[str, BaseException]:
        """The first exception of each arm or scorer that raised, by its name. `raise` one to see or debug it."""
        return dict(self._behind.errors)

    def to_pandas(self) -> "pandas.DataFrame":
        """Make a data frame with a row for each item, arm and try.

        Returns:
            The columns `id`, `arm`, `repeat`, `input`, `expected` and `output`; `NAME` and `NAME_reason` for each
            scorer; `status`, `error`, `cost` and `latency`; and the items' fields. An unscored try's score is NaN.

        Raises:
            Refused: pandas is not installed.

        Example:
            sheet.to_pandas().pivot(index="id", columns="arm", values="match")
        """
        try:
            import pandas
        except ImportError:
            raise Refused("A data frame needs pandas.", "Run: pip install pandas") from None
        tries = self._behind.tries()
        return pandas.DataFrame(tries.columns()).astype(dict.fromkeys(tries.number_columns, float))

    def assert_no_worse(
        self,
        margin: float | Mapping[str, float] | None = None,
        *,
        baseline: StrPath | None = None,
        update: bool = False,
    ) -> None:
        """Fail if any arm is worse than the baseline on any scorer, and show the worst items.

        Without a margin, an arm fails on the verdict `worse`, or on losing more than a tenth of the scale. With one, it
        fails if it loses more than that on these items, and passes if it is shown to lose less. Either way it fails if
        its unscored items could hide a loss.
        With a margin, so may items that an early stop left unasked, or a kind of item that has no label.

        With a `baseline` file, each arm is compared with its own scores there by the rule of `evh check`: a loss past
        the margin is asked for again, and fails only if it shows in every try.

        Args:
            margin: The largest loss that is acceptable, in the score's units: one for every scorer, or by name, which
                may also be "cost" or "latency". Default: the scorecard's, or with a file 0.02.
            baseline: The file.
            update: Write today's scores to the file instead. Each arm is asked four more times.

        Raises:
            AssertionError: An arm is worse.
            Refused: There is nothing to compare with.

        Example:
            sheet.assert_no_worse(margin=0.02)
        """
        __tracebackhide__ = True  # pytest then points at the test's own line.
        from evh.views.assertions import losses, margins_by_name

        behind = self._behind
        if baseline is None:
            if update:
                raise Refused("`update` writes a baseline file.", 'Name one: baseline="baseline.json"')
            _fail_on(losses(self, behind.tries(), margin))
            return
        from evh.views.baseline_assertion import BaselineAssertion

        margins = margins_by_name(self, behind.tries(), margin)
        file = BaselineAssertion(
            Path(baseline), self.dataset, behind.tries(), behind.retries, behind.functions, margins
        )
        if update:
            file.update()
        else:
            _fail_on(file.losses())

    def assert_at_least(self, score: float, *, scorer: str | None = None, arm: str | None = None) -> None:
        """Fail if an arm's mean is below a score, or would be if the items that it failed on were wrong.

        A run that stopped early passes only if its whole interval reaches the score.

        Args:
            score: The least mean: 0.9 is 90% right.
            scorer: Default: the primary.
            arm: Default: every arm.

        Raises:
            AssertionError: An arm falls short. The message shows its worst items.
            Refused: There is no such scorer or arm.

        Example:
            sheet.assert_at_least(0.9, arm="new")
        """
        __tracebackhide__ = True
        from evh.views.assertions import shortfalls

        _fail_on(shortfalls(self, self._behind.tries(), score, scorer, arm))

    def __repr__(self) -> str:
        from evh.views.sheet_display import as_text

        return safe(as_text(self))

    def _repr_html_(self) -> str:
        from evh.views.sheet_display import as_html

        return safe(as_html(self))


def _fail_on(problems: Iterable[str]) -> None:
    __tracebackhide__ = True
    if message := "\n\n".join(problems):
        raise AssertionError(safe(message))
