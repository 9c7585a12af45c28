"""A run on disk: an arm's outputs on one dataset, and the scores kept beside them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import ClassVar

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.project import Project, Refused
from evh.project.errors import listed, unknown
from evh.project.files import UNDECODABLE
from evh.project.manifests import STARTED as STARTED
from evh.project.manifests import Link, Manifest, is_name, name_from
from evh.project.progress import note
from evh.project.versions import Version, latest_version, load_versions
from evh.runs.adapters import AdapterRef
from evh.runs.config import Config
from evh.scoring import ScorerSpec
from evh.stats import Estimate, Verdict

ARRIVED = "arrived.jsonl"  # The journal of answers, in the run's folder until it is committed.
JUDGING = "judging.jsonl"  # In the run's folder, until the judges' replies are in a scoring.
JUDGING_EARLY = f"rounds/{JUDGING}"  # For a run that is judged before its commit, which removes loose files.

_EARLIER = re.compile(r"(?P<arm>.+)~(?P<steps>[0-9]{1,9})")


class Stopping(msgspec.Struct, frozen=True, kw_only=True):
    """The rule of a run that was asked until it was decided, and how it ended. No fixed-size test holds for it.

    Attributes:
        baseline: The arm, or the run, that it was compared with. It may be this run's own arm.
        scorer: The scorer whose verdict it waited for.
        margin: The loss that was acceptable.
        arms: How many arms shared the 5% chance of a false verdict.
        seed: Of the order in which it asked.
        cluster_by: The field whose groups it drew whole.
        verdict: The verdict when it ended. The baseline has none.
        beaten_by: The arm that it was surely worse than, if that is why it ended.
        unasked: How many of the dataset's items it left.
    """

    baseline: str
    scorer: str
    margin: float | None
    arms: int
    seed: int
    cluster_by: str | None
    verdict: Verdict | None = None
    beaten_by: str | None = None
    unasked: int = 0


class Run(Manifest, kw_only=True):
    """Its name is its id. Its file "outputs" is in the dataset's order, then by repeat."""

    NOUN: ClassVar[str] = "run"
    FOLDER: ClassVar[str] = "runs"
    FILE: ClassVar[str] = "run.json"

    arm: str
    dataset: Link
    config: Config
    config_file: str | None = None  # from the project's root, if it was named by its path
    config_hash: str
    prompt_hash: str | None = None
    adapter: AdapterRef | None = None
    answers_hash: str  # all that decides an answer; runs that share it can reuse each other's
    deps_hash: str | None = None  # of what its config's `deps` held
    request_hash: str  # all that decides the run
    commit: str | None = None
    read: dict[str, str] = msgspec.field(default_factory=dict)  # Format 1 only: the files that its calls read.
    repeats: int = 1
    limit: int | None = None  # set when it was told to ask only so many items
    stopping: Stopping | None = None  # set when it was asked until it was decided
    fresh: bool = False  # whether it was told to reuse nothing
    max_cost: float | None = None  # the cost cap of the command that made it
    items: int = 0
    outputs: int = 0
    statuses: dict[str, int] = msgspec.field(default_factory=dict)
    models: dict[str, int] = msgspec.field(default_factory=dict)  # those that really answered
    reused: int = 0  # answers that it took from other runs
    spent: float | None = 0.0  # US dollars paid for this run; None is unknown
    cost: float | None = None  # what its answers cost, whoever paid
    charged: float = 0.0  # what a cost cap counts: every try, also of the unfinished runs that it carried on

    @property
    def partial(self) -> bool:
        """Whether it answers for a random part of the dataset, because of a limit or an early stop."""
        return self.limit is not None or bool(self.stopping and self.stopping.unasked)

    def drew_other_groups(self, cluster_by: str | None) -> bool:
        """Whether it stopped early on a draw of other units than these, for which no test then holds."""
        return bool(self.stopping and self.stopping.unasked and self.stopping.cluster_by != cluster_by)

    def is_rival(self, scorer: ScorerSpec) -> bool:
        """Whether this is the run that a pairwise judge compares with."""
        return scorer.against in (self.name, self.arm)


class StartedRun(Run, kw_only=True):
    """A run that has no outputs yet, with what is needed to carry it on."""

    command_line: list[str] = msgspec.field(default_factory=list)  # the words after `evh`; none if Python began it
    typed_in: str = "."  # the working directory, from the project's root


class Judged(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One judge's calls for a scoring."""

    answers_hash: str  # Judges that share it can reuse each other's replies.
    against: Link | None
    calls: int
    reused: int
    failed: int
    spent: float | None


class Scoring(Version, kw_only=True):
    """One pass of scorers over a run, named RUN/scores-STAMP. Each scorer's file matches the outputs line for line."""

    NOUN: ClassVar[str] = "scoring"
    FOLDER: ClassVar[str] = "runs"
    FILE: ClassVar[str] = "scores.json"
    DEPTH: ClassVar[int] = 2

    run: Link
    dataset: Link
    labels: Link | None
    scorers: list[ScorerSpec]
    chosen: bool = True  # Format 1 only: false where no one had named a scorer.
    adapter: AdapterRef | None = None  # the run's own, as it was then
    code: dict[str, str] = msgspec.field(default_factory=dict)  # by scorer, the hash of the adapter that scored
    cluster_by: str | None = None  # what the intervals of `means` took for one item
    means: dict[str, Estimate] = msgspec.field(default_factory=dict)  # by scorer, without picked items
    judges: dict[str, Judged] = msgspec.field(default_factory=dict)  # those that were asked, by scorer

    def code_hash(self, scorer: str) -> str | None:
        """The hash of the adapter whose `score` gave this scorer's scores. In format 1 it is the run's own."""
        return self.code.get(scorer, self.adapter.sha256 if self.adapter else None)


class Result(msgspec.Struct):
    """A run that has just been made or scored.

    Args:
        run: The run.
        scoring: Its scores.
        calls: How many times its arm was asked just now. The other answers were reused.
    """

    run: Run
    scoring: Scoring
    calls: int = 0

    @property
    def reused(self) -> int:
        """How many of the answers were there already."""
        return self.run.outputs - self.calls


def scorings(project: Project, run: Run) -> list[Scoring]:
    """Load every scoring of a run.

    Args:
        project: The project.
        run: The run.

    Returns:
        The scorings, oldest first.
    """
    return load_versions(project, Scoring, f"{run.name}/scores-")


def current_scoring(project: Project, run: Run) -> Scoring | None:
    """A run's newest scoring, if it has been scored."""
    return latest_version(project, Scoring, f"{run.name}/scores-")


def latest_runs(runs: Iterable[Run], dataset: Dataset) -> dict[str, Run]:
    """By arm, its latest run on a dataset that had no limit. `runs` are oldest first, and so are the arms."""
    return {run.arm: run for run in runs if run.dataset.name == dataset.name and run.limit is None}


def whole_runs(runs: Iterable[Run], dataset: Dataset, arm: str) -> list[Run]:
    """One arm's runs on a dataset that had no limit. `runs` are oldest first, and so are these."""
    return [run for run in runs if (run.arm, run.dataset.name, run.limit) == (arm, dataset.name, None)]


def arm_and_steps(name: str) -> tuple[str, int]:
    """`ARM~N` is the run N before an arm's latest. Any other name goes no steps back."""
    match = _EARLIER.fullmatch(name)
    return (match["arm"], int(match["steps"])) if match else (name, 0)


def run_of_arm(runs: Iterable[Run], dataset: Dataset, name: str) -> Run | None:
    """The run that ARM or ARM~N stands for today, if there is one."""
    arm, steps = arm_and_steps(name)
    history = whole_runs(runs, dataset, arm)
    return history[-1 - steps] if steps < len(history) else None


def unfinished_runs(project: Project) -> list[StartedRun]:
    """Runs that were started and not finished, oldest first."""
    found = []
    for path in (project.data / Run.FOLDER).glob(f"*/{STARTED}"):
        if not (path.parent / Run.FILE).exists():
            with suppress(FileNotFoundError, *UNDECODABLE):  # It has just finished, or was never of use.
                found.append(msgspec.json.decode(path.read_bytes(), type=StartedRun).place(path.parent))
    return sorted(found, key=lambda run: run.created_at)


def find_run(project: Project, name: str, dataset: Dataset | str | None) -> tuple[Dataset, Run]:
    """One run and its dataset, by the run's id or its arm. Several names are refused."""
    if "," in name or not name.strip():
        raise Refused("Name one run: its id, or its arm.", "See: evh runs")
    dataset, (run,) = find_runs(project, [name], dataset)
    return dataset, run


def find_runs(project: Project, names: Sequence[str], dataset: Dataset | str | None) -> tuple[Dataset, list[Run]]:
    """Find runs on one dataset.

    Args:
        project: The project.
        names: Each is a run's id, ARM for its latest run, or ARM~1 for the one before. With none, each
            arm's latest run is taken.
        dataset: The dataset, or its name. None finds it from the runs.

    Returns:
        The dataset, and the runs.

    Raises:
        Refused: A name is blank or unknown, or it is not clear which dataset is meant.
    """
    wanted = [name.strip() for each in names for name in each.split(",") if name.strip()]
    if names and not wanted:
        raise Refused("A run's name is blank.", "List the runs with: evh runs")
    every = project.load_all(Run)
    wanted = [_as_stored(name, every) for name in wanted]
    if dataset is None:
        dataset = _only_dataset(project, every, wanted)
    dataset = find_dataset(project, dataset)
    latest = latest_runs(every, dataset)
    found = []
    for name in wanted or latest:
        is_id = is_name(name) and project.has(Run, name)
        run = project.load(Run, name) if is_id else run_of_arm(every, dataset, name)
        if run is None:
            raise _no_run(project, name, dataset, every, latest)
        if run.dataset.name != dataset.name:
            raise Refused(f"The run {name} is on the dataset {run.dataset.name!r}, not on {dataset.name!r}.")
        found.append(run)
    if len({run.name for run in found}) < len(found):
        raise Refused(f"A run is named twice in {', '.join(wanted)}.")
    return dataset, found


def _as_stored(name: str, every: list[Run]) -> str:
    """The column `System A` made the arm System-A, and either names it."""
    if " " in name and any(run.arm == name_from(name) for run in every) and not arm_and_steps(name)[1]:
        return name_from(name)
    return name


def _only_dataset(project: Project, every: list[Run], wanted: list[str]) -> str | None:
    holders = {run.dataset.name for run in every}
    for name in wanted:
        arm, _ = arm_and_steps(name)
        having = {run.dataset.name for run in every if name == run.name or arm == run.arm}
        if not having:
            raise _unknown_run(project, name, dict.fromkeys(run.arm for run in every))
        holders &= having
    if len(holders) == 1:
        note(f"Using the dataset {min(holders)}.")
        return min(holders)
    if wanted and not holders:
        raise Refused(f"No one dataset has runs of all of {listed(wanted)}.", "See: evh runs")
    if holders:
        raise Refused("Several datasets have such runs.", f"Choose with --dataset-id: {listed(sorted(holders))}.")
    return None


def _no_run(project: Project, name: str, dataset: Dataset, every: list[Run], latest: dict[str, Run]) -> Refused:
    arm, _ = arm_and_steps(name)
    if history := whole_runs(every, dataset, arm):
        oldest = f"{arm}~{len(history) - 1}" if history[1:] else arm
        return Refused(f"There is no run {name}: the oldest on {dataset.name!r} is {oldest}.", "See: evh runs")
    if partial := [run.name for run in every if run.arm == arm and run.dataset.name == dataset.name]:
        return Refused(f"The arm {arm!r} has only partial runs on {dataset.name!r}.", f"Name one: {listed(partial)}.")
    return _unknown_run(project, name, latest, f"the dataset {dataset.name!r}")


def _unknown_run(project: Project, name: str, known: Iterable[str], where: str = "") -> Refused:
    if any(name in (run.name, run.arm) for run in unfinished_runs(project)):
        return Refused(f"The run of {name!r} is not finished.", "For the command that carries it on, see: evh runs")
    return unknown("run or arm", name, known, where)
