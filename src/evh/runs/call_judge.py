"""Having a model judge a run's outputs. Its replies are kept with the scores, and none is paid for twice."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import msgspec

from evh.datasets import Dataset, Item
from evh.labels import Labels
from evh.project import Project, Refused
from evh.project.files import lock_folder, make_folder, write_atomic
from evh.project.hashing import hash_value
from evh.runs.answer_cache import AnswerCache, Answers, CallSettings, read_journal, succeeded
from evh.runs.arms.base import Question, check_fields
from evh.runs.arms.judge import JudgeArm
from evh.runs.cost_cap import judges_ledger
from evh.runs.run import JUDGING, JUDGING_EARLY, Judged, Run, Scoring, find_run
from evh.scoring import Output, Score, ScorerSpec
from evh.scoring.judge import Judge, Prompt


class JudgeCalls:
    """One judge, for one run of the arm `arm`. Making it refuses what could not work, and calls nothing."""

    def __init__(
        self,
        project: Project,
        spec: ScorerSpec,
        dataset: Dataset,
        labels: Labels | None,
        arm: str,
        settings: CallSettings,
    ) -> None:
        assert spec.model is not None
        place, path = spec.context_place
        check_fields(dataset, [*(spec.fields or ()), *([path] if place == "fields" and path else ())])
        if spec.reference and labels is None:
            hint = "Name a set with --labels, or for `evh eval` their column with --expected."
            raise Refused(f"The judge {spec.name!r} is to see the accepted answers.", hint)
        self._project, self._dataset, self._labels, self._settings = project, dataset, labels, settings
        self._judge, self.spec, self._title = Judge(spec), spec, f"Judging {arm}"
        self._rival = find_run(project, spec.against, dataset)[1] if spec.against not in (None, arm) else None
        self.arm = JudgeArm(spec.model, settings.concurrency)
        if settings.budget.max_cost is not None:
            self.arm.check_cost_cap()

    def judge(self, run: Run) -> tuple[list[Score], list[Output], Judged]:
        """A score for each output, and the replies behind them. The caller holds the run's lock."""
        outputs = partial(run.lines, "outputs", Output)
        began_early = run.stopping is not None and run.stopping.scorer == self.spec.name
        journal = run.folder / (JUDGING_EARLY if began_early else JUDGING)
        cache = self.answer_cache(outputs(), journal)
        if not began_early:
            cache.say_what_is_reused(self._title, self._settings)
        scores = self._scores(cache, outputs, run.folder, journal)
        replies = cache.outputs()
        judged = Judged(
            answers_hash=self.arm.answers_hash,
            against=(self._rival or run).link() if self.spec.against else None,
            calls=len(replies),
            reused=cache.reused,
            failed=len(cache.missing),
            spent=cache.spent,
        )
        return scores, replies, judged

    def judge_some(self, outputs: list[Output], folder: Path) -> list[Score]:
        """Score outputs of a run that is not finished. The replies wait in its folder, whose lock the caller holds."""
        journal = folder / JUDGING_EARLY
        return self._scores(self.answer_cache(outputs, journal), lambda: outputs, folder, journal)

    def _scores(
        self, cache: AnswerCache, outputs: Callable[[], Iterable[Output]], folder: Path, journal: Path
    ) -> list[Score]:
        if cache.missing:
            self.arm.prepare()
            make_folder(journal.parent)
        with cache.asking(self.arm, self._settings, title=self._title, ledger=judges_ledger(folder)) as ask:
            ask(self.questions(outputs()))
        by_key = {reply.key: reply for reply in cache.outputs()}
        scores = []
        for output, case in self._cases(outputs()):
            if isinstance(case, Score):
                scores.append(case)
            else:
                scores.append(self._judge.score(output, case, [by_key[self._key(prompt)] for prompt in case]))
        return scores

    def answer_cache(self, outputs: Iterable[Output], journal: Path | None) -> AnswerCache:
        """The replies that there are already for these outputs."""
        keys = list(dict.fromkeys(each.key for each in self.questions(outputs)))
        return AnswerCache(keys, self._reusable(journal), journal)

    def questions(self, outputs: Iterable[Output]) -> Iterator[Question]:
        """What the judge is asked about these outputs. Equal outputs give equal questions."""
        for output, case in self._cases(outputs):
            for prompt in () if isinstance(case, Score) else case:
                body = {"system": prompt.system, "user": prompt.user, "schema": self._judge.response_schema(prompt)}
                yield Question(Item(output.id, "", body), output.repeat, self._key(prompt))

    def _reusable(self, own_journal: Path | None) -> Answers:
        """This model's replies anywhere else in the project. The newest wins."""
        if self._settings.fresh:
            return {}
        journals = [read_journal(path) for path in _journals(self._project) if path != own_journal]
        kept = [
            scoring.lines(f"replies-{name}", Output)
            for scoring in self._project.load_all(Scoring)
            for name, judged in scoring.judges.items()
            if judged.answers_hash == self.arm.answers_hash
        ]
        return succeeded(chain(*journals, *kept))

    def _key(self, prompt: Prompt) -> str:
        return hash_value([self.arm.answers_hash, prompt])[:32]

    def _cases(self, outputs: Iterable[Output]) -> Iterator[tuple[Output, Score | list[Prompt]]]:
        """`outputs` are in the dataset's order. Each repeat meets the same repeat of the other run, if it has one."""
        rivals = defaultdict[str, list[Output]](list)
        for output in self._rival.lines("outputs", Output) if self._rival else ():
            rivals[output.id].append(output)
        items = enumerate(self._dataset)
        for item_id, repeats in groupby(outputs, lambda output: output.id):
            position, item = next(each for each in items if each[1].id == item_id)
            accepts = self._labels.column[position] if self._labels else None
            for output in repeats:
                rival = output if self._rival is None else _same_repeat(output, rivals[item_id])
                yield output, self._judge.prompts(output, item, accepts, rival)


def _same_repeat(output: Output, rivals: list[Output]) -> Output | None:
    return rivals[output.repeat % len(rivals)] if rivals else None


def _journals(project: Project) -> dict[Path, Path]:
    """Each journal of judges' replies, with the folder of its run."""
    runs = project.data / Run.FOLDER
    paths = sorted([*runs.glob(f"*/{JUDGING}"), *runs.glob(f"*/{JUDGING_EARLY}")])
    return {path: runs / path.relative_to(runs).parts[0] for path in paths}


def clear_journals(project: Project, scoring: Scoring) -> None:
    """Take out of the journals what a scoring now holds. Replies to other questions stay, as they were paid for."""
    kept = {reply.key for name in scoring.judges for reply in scoring.lines(f"replies-{name}", Output)}
    for path, folder in _journals(project).items():
        with suppress(BlockingIOError), lock_folder(folder, wait=False):
            lines = read_journal(path)
            rest = [each for each in lines if each.key not in kept]
            if not succeeded(rest):
                path.unlink(missing_ok=True)
                if path.parent != folder:
                    with suppress(OSError):
                        path.parent.rmdir()
            elif len(rest) < len(lines):
                write_atomic(path, msgspec.json.Encoder().encode_lines(rest))
