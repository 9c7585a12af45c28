"""The flags that choose rows of the sheet, for every command that takes them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from evh.cli.options import Several
from evh.project import Refused

if TYPE_CHECKING:
    from evh.views.sheet_data import Selection


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RowFilters:
    """The filters on rows. A row must pass all of them.

    Parameters
    ----------
    worse
        Only rows where an arm scores worse than the baseline.
    better
        Only rows where an arm scores better than the baseline.
    arm
        The arm for --worse, --better, --outcome, --truth and --answer. Default: any.
    scorer
        The scorer for --worse, --better, --outcome and the slices, or cost or latency. Default: the primary.
    search
        Only rows whose input, outputs and labels hold all these words. Double quotes inside make a phrase.
    where
        FIELD:VALUE, FIELD!=VALUE or FIELD:LOW..HIGH, also of `expected` or `input_length`. It narrows the figures too.
    wrong
        Only rows where the first run is wrong.
    wrong_against
        Only rows where the first run is wrong by this label set.
    disagree
        Only rows where another run decides otherwise than the first.
    split
        Only rows where the candidates differ among themselves.
    new_vs
        Only rows with a field value that this dataset and its earlier versions never had.
    unlabelled
        Only rows that no set labels.
    outcome
        Only rows that are `scored` or `unscored`, or have a fault such as `failed` or `empty`.
    truth
        Only rows in this true class of the confusion table.
    answer
        Only rows where an arm answered this class.
    counted
        Only rows that the figures count, so none that was picked.
    picked
        Only rows that were picked.
    """

    worse: bool = False
    better: bool = False
    arm: str | None = None
    scorer: str | None = None
    search: Several = None
    where: Several = None
    wrong: bool = False
    wrong_against: str | None = None
    disagree: bool = False
    split: bool = False
    new_vs: str | None = None
    unlabelled: bool = False
    outcome: str | None = None
    truth: str | None = None
    answer: str | None = None
    counted: bool = False
    picked: bool = False

    def selection(self) -> "Selection":
        """The rows that these flags choose."""
        from evh.views.sheet_data import SIGNALS, Selection

        if self.arm and not (self.worse or self.better or self.outcome or self.truth or self.answer):
            hint = "To choose the arms that are shown, use --runs."
            raise Refused("--arm goes with --worse, --better, --outcome, --truth or --answer.", hint)
        asked = (self.wrong or self.wrong_against, self.disagree, self.split, self.new_vs, self.unlabelled)
        return Selection(
            signals=tuple(name for name, is_on in zip(SIGNALS, asked, strict=True) if is_on),
            where=tuple(self.where or ()),
            search=" ".join(self.search) if self.search else None,
            worse=self.worse,
            better=self.better,
            outcome=self.outcome,
            truth=self.truth,
            answer=self.answer,
            arm=self.arm,
            scorer=self.scorer,
            counted=self.counted,
            picked=self.picked,
        )


NO_FILTERS = RowFilters()
