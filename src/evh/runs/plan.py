"""What every kind of arm shares: naming a run, knowing when it was already made, and committing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evh.datasets import Dataset
from evh.labels import Labels
from evh.messages import read_conversation
from evh.project import Project
from evh.project.hashing import draw_positions, hash_value
from evh.project.values import parsed
from evh.runs.adapters import Adapter
from evh.runs.arms.base import may_hold_images
from evh.runs.config import Config
from evh.runs.resuming import runs_to_resume, spent_on
from evh.runs.run import Run, Stopping, unfinished_runs
from evh.runs.run_ids import GitHead, git_head, run_id
from evh.runs.run_scores import make_scorer
from evh.runs.run_writer import RunWriter
from evh.runs.scorecard import Scorecard
from evh.scoring import Output


@dataclass
class Plan:
    """A run that is about to be made: the arm, the dataset, and how to run and score it."""

    project: Project
    arm: str
    config: Config
    adapter: Adapter | None
    dataset: Dataset
    scorecard: Scorecard  # what the run is to be scored by
    answers_hash: str
    repeats: int = 1
    limit: int | None = None
    fresh: bool = False
    reuse: bool = True  # whether finished runs may be reused: `answers_hash` covers all that decides an answer
    deps_hash: str | None = None
    config_file: str | None = None
    just_made: frozenset[str] = frozenset()  # the runs that the same command has made
    stopping: Stopping | None = None
    max_cost: float | None = None

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit >= self.dataset.items:
            self.limit = None
        for spec in self.config.scorers:
            make_scorer(spec, self.adapter)  # A scorer that cannot work is refused before anything is paid for.

    @cached_property
    def labels(self) -> Labels | None:
        return self.scorecard.load_labels(self.project, self.dataset)

    @cached_property
    def positions(self) -> Sequence[int]:
        """The items to run. A limit draws by hash, as the first few of a file are seldom like the rest."""
        every = range(self.dataset.items)
        return every if self.limit is None else draw_positions(self.limit, every, self.dataset.keys.ids, "limit")

    @cached_property
    def request_hash(self) -> str:
        dataset, adapter = (self.dataset.name, self.dataset.items_hash), self.adapter and self.adapter.ref
        request = [self.arm, dataset, self.config, adapter, self.answers_hash, self.repeats, self.limit]
        return hash_value([*request, self.stopping] if self.stopping else request)

    @cached_property
    def runs(self) -> list[Run]:
        return self.project.load_all(Run)

    @cached_property
    def stopped_runs(self) -> Sequence[Run]:
        """The project's runs that were started and never committed."""
        return unfinished_runs(self.project)

    @cached_property
    def resumes(self) -> list[Run]:
        """The unfinished runs that this one carries on, oldest first."""
        every = [*self.runs, *self.stopped_runs]
        history = [run for run in every if (run.arm, run.dataset.name) == (self.arm, self.dataset.name)]
        found = runs_to_resume(history, self.answers_hash, fresh=self.fresh, completes=self.stopping is None)
        return [] if any(run.name in self.just_made for run in found) else found

    @cached_property
    def spent_before(self) -> float:
        """What a cost cap counts for those runs."""
        return spent_on(self.resumes[-1]) if self.resumes else 0.0

    @cached_property
    def reusable_runs(self) -> list[Run]:
        """The runs whose answers may be reused. Of two answers, that of the later run wins."""
        if self.fresh or not self.reuse:
            return self.resumes
        return [run for run in (*self.stopped_runs, *self.runs) if run.answers_hash == self.answers_hash]

    @cached_property
    def previous(self) -> Run | None:
        same = (self.arm, self.dataset.name, self.limit)
        return next((run for run in reversed(self.runs) if (run.arm, run.dataset.name, run.limit) == same), None)

    @property
    def standing(self) -> Run | None:
        """The arm's latest run, if it is this very one and its answers may be reused."""
        run = self.previous
        if run is None or run not in self.reusable_runs or run.request_hash != self.request_hash:
            return None
        return None if run.format == 1 and self._differs_from_format_1 else run

    @cached_property
    def _differs_from_format_1(self) -> bool:
        """Its runs sent images and some conversations otherwise. The questions' keys tell which answers still hold."""
        if self.config.recording:
            return False
        return any(may_hold_images(item) or read_conversation(parsed(item.body)) for item in self.dataset)

    @property
    def finished(self) -> Run | None:
        """That run, if it has no failed call to try again."""
        run = self.standing
        return run if run and (self.config.recording or "failed" not in run.statuses) else None

    @cached_property
    def run_id(self) -> str:
        """The same until the run is finished, which is how a stopped one is found again."""
        attempt = [self.previous and self.previous.name, self.fresh]
        return run_id(self.project, self.arm, self.request_hash, attempt, self._head)

    @cached_property
    def _head(self) -> GitHead | None:
        return git_head(self.project.root)

    def describe(self) -> Run:
        """The run's manifest, without its results."""
        prompts = [self.config.system, self.config.prompt]
        return Run(
            name=self.run_id,
            arm=self.arm,
            dataset=self.dataset.link(),
            config=self.config,
            config_file=self.config_file,
            config_hash=hash_value(self.config),
            prompt_hash=hash_value("\n".join(filter(None, prompts))) if any(prompts) else None,
            adapter=self.adapter.ref if self.adapter else None,
            answers_hash=self.answers_hash,
            deps_hash=self.deps_hash,
            request_hash=self.request_hash,
            commit=self._head.commit if self._head else None,
            repeats=self.repeats,
            limit=self.limit,
            stopping=self.stopping,
            fresh=self.fresh,
            max_cost=self.max_cost,
        )

    def commit(
        self,
        outputs: list[Output],
        *,
        reused: int = 0,
        spent: float | None = 0.0,
        charged: float = 0.0,
        stopping: Stopping | None = None,
    ) -> Run:
        """Store outputs that are in the dataset's order."""
        run = self.describe()
        run.reused, run.spent, run.charged, run.stopping = reused, spent, charged, stopping
        with self.project.draft(Run, run.name) as draft:
            writer = RunWriter(draft, run, self.adapter)
            writer.add(outputs)
            return writer.commit()
