"""People's verdicts: a label sheet's column for each judge, and which judge and run an imported column is for."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evh.datasets import Dataset
from evh.labels import Accepts
from evh.project import Project, Refused
from evh.project.errors import listed, unknown
from evh.project.values import as_text
from evh.runs import Run, Scorecard
from evh.scoring import ScorerSpec
from evh.scoring.built_in import normalized_text
from evh.views.columns import Column

USUAL_VERDICTS = (["pass", "fail"], ["correct", "incorrect"])

_HEADING = re.compile(r"verdict: *(\S+)(?: on (\S+))?", re.IGNORECASE)


class VerdictColumn(NamedTuple):
    """A column for one judge. It names its run only where the sheet shows several."""

    judge: str
    run: str | None = None

    @property
    def heading(self) -> str:
        """What the sheet calls the column."""
        return f"verdict: {self.judge} on {self.run}" if self.run else f"verdict: {self.judge}"

    @classmethod
    def parse(cls, heading: str) -> "VerdictColumn | None":
        """What a heading stands for, if it is that of a column of verdicts."""
        found = _HEADING.fullmatch(heading.strip())
        return cls(found[1], found[2]) if found else None


def verdict_columns(columns: Sequence[Column]) -> dict[str, list[str]]:
    """By heading, the words to write: for each run that a sheet shows, each of the scorecard's judges."""
    words = {}
    for column in columns:
        for spec in column.scorers:
            if spec.model and not column.run.is_rival(spec):
                run = column.run.name if len(columns) > 1 else None
                words[VerdictColumn(spec.name, run).heading] = list(spec.verdicts)
    return words


def named_judge(scorecard: Scorecard, dataset: Dataset, name: str) -> ScorerSpec:
    """One of the scorecard's judges, or a refusal that lists them."""
    judges = {spec.name: spec for spec in scorecard.scorers if spec.model}
    if name not in judges:
        raise unknown("judge", name, judges, f"the scorecard of {dataset.name!r}", "It has none. See: evh scorecard")
    return judges[name]


class Labelled(NamedTuple):
    """One column's labels, by the line of the file that each is on."""

    file: str
    by_line: Mapping[int, Accepts]

    def strays(self, words: Sequence[str]) -> list[int]:
        """The lines whose label is none of these words."""
        known = set(map(normalized_text, words))
        return [line for line, accepts in self.by_line.items() if not known.issuperset(map(normalized_text, accepts))]

    def require(self, words: Sequence[str], otherwise: str = "") -> None:
        """Refuse the first label that is none of these words."""
        if strays := self.strays(words):
            label = ", ".join(map(as_text, self.by_line[strays[0]]))
            problem = f"{self.file}, line {strays[0]}: {label[:60]!r} is not a verdict."
            raise Refused(problem, f"Write {' or '.join(words)}, or leave it blank. {otherwise}".strip())


def judge_of_verdicts(labelled: Labelled, scorecard: Scorecard, run: Run) -> str | None:
    """The judge that verdicts in a plain column are for. With none on the scorecard yet, they wait for the first."""
    judges = [spec for spec in scorecard.scorers if spec.model and not run.is_rival(spec)]
    if not judges:
        return None
    fewest = min(len(labelled.strays(list(spec.verdicts))) for spec in judges)
    fitting = [spec for spec in judges if len(labelled.strays(list(spec.verdicts))) == fewest]
    labelled.require(list(fitting[0].verdicts), _IF_ANSWERS)
    if len(fitting) > 1:
        names = listed([spec.name for spec in fitting])
        hint = "Say which with --judge, or write them in that judge's own column of the sheet."
        raise Refused(f"The verdicts in {labelled.file} could be for any of the judges {names}.", hint)
    return fitting[0].name


def look_like_verdicts(project: Project, dataset: Dataset, labelled: Labelled, scorecard: Scorecard, run: Run) -> bool:
    """For the column `label` of a sheet that showed one run. One mistyped verdict must not turn all into answers."""
    decisions = Column(project, run, dataset, run.arm, scorecard).output_columns.decisions
    said = {normalized_text(decision) for decision in set(decisions)}
    scales = [list(spec.verdicts) for spec in scorecard.scorers if spec.model]
    scales += [words for words in USUAL_VERDICTS if said.isdisjoint(words)]
    closest = min(scales, key=lambda words: len(labelled.strays(words)), default=None)
    if closest is None or len(labelled.strays(closest)) >= len(labelled.by_line) / 2:
        return False
    labelled.require(closest, _IF_ANSWERS)
    return True


_IF_ANSWERS = "If the labels are the right answers, give no --run and delete the column evh_key."
