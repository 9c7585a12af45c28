"""Arms whose answers were recorded in a capture. Making their runs calls nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING

import msgspec

from evh.datasets import Dataset, find_dataset
from evh.datasets.dataset import origin_captures
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.hashing import hash_value
from evh.project.yaml_files import dump_yaml
from evh.runs.adapters import Adapter
from evh.runs.config import (
    Config,
    Recording,
    as_written,
    config_path,
    load_config,
    with_scorer,
)
from evh.runs.plan import Plan
from evh.runs.run import Result, Run
from evh.runs.run_writer import RunWriter
from evh.runs.scorecard import Scorecard, read_scorecard, update_scorecard
from evh.runs.scores import rescore_free, score_run
from evh.scoring import Output

if TYPE_CHECKING:  # Captures bring every importer with them, and a run that calls an arm needs none.
    from evh.captures import Capture


def arm_from_capture(
    dataset: Dataset | str | None,
    capture: "Capture | str | None",
    name: str,
    *,
    like: StrPath | None = None,
    field: str | None = None,
    labels: str | None = None,
    scorer: str | None = None,
    extract: str | Sequence[str] | None = None,
    decision: str | None = None,
    project: ProjectLike = None,
) -> Result:
    """Make an arm of what production answered, and score it. Nothing is called.

    Args:
        dataset: The dataset. With None, the only one.
        capture: The capture that holds the answers. With None, for each item the one that it came from.
        name: The arm's name. Its config is written to data/configs.
        like: A config whose adapter reads the records, with `recorded_output`. Its scorers come along.
        field: The field that holds the answer.
        labels: Another label set to score against. Default: the scorecard's.
        scorer: The new primary scorer, for every arm.
        extract: Regular expressions that single out the answer for that scorer, tried in order.
        decision: The path to the part of a structured output that it reads.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The run and its scoring.

    Raises:
        Refused: A name is unknown or taken, or an item has no record. Nothing is written.
    """
    from evh.datasets.source_records import find_captures

    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    if capture is None and any(origins := origin_captures(project, dataset)) and not all(origins):
        raise Refused(f"Some items of {dataset.name!r} came from no capture.", "Give a --capture that holds them all.")
    source, *others = find_captures(project, capture, dataset)
    model = load_config(project, like)[1] if like else Config(provider="recorded")
    adapter, card = Adapter.today(project, model.adapter), read_scorecard(dataset, labels=labels, project=project)
    scorers, has_flags = model.scorers, bool(scorer or extract or decision)
    if has_flags:
        flagged = with_scorer(card.joined_by(scorers, adapter).scorers, scorer, extract, decision)[0]
        scorers = [
            msgspec.structs.replace(flagged, or_whole=None),
            *(each for each in scorers if each.name != flagged.name),
        ]

    def change(scorecard: Scorecard) -> Scorecard:
        if has_flags:
            scorecard = scorecard.with_primary(scorers[0].or_whole_output(), adapter)
        return scorecard.joined_by(scorers, adapter)

    hashes: dict[str, str | None] = {each.name: each.hash for each in others}
    recording = Recording(source.name, source.hash, field, other_captures=hashes)
    config = Config(provider="recorded", adapter=model.adapter, scorers=scorers, recording=recording)
    with project.batch():
        in_force = update_scorecard(project, dataset, change, f"config of {name}")
        (result,) = record_arms(project, dataset, {name: config}, change(card))
    if in_force.version != card.version:
        rescore_free(project, dataset, in_force)
    return result


def record_arms(
    project: Project,
    dataset: Dataset,
    configs: Mapping[str, Config],
    scorecard: Scorecard,
    may_replace: Callable[[Run], bool] = lambda _: True,
) -> list[Result]:
    """Write recorded configs over the same captures, and run them. No judge is asked, and a refusal writes nothing.

    A config is replaced only if it is just as it was written for a run, so nothing that a person typed is lost.
    """

    def written(config: Config) -> bytes:
        return dump_yaml(as_written(project, config))

    with project.batch():
        plans = [recorded_plan(project, name, config, dataset, scorecard) for name, config in configs.items()]
        for plan in plans:
            path, new = config_path(project, plan.arm), written(plan.config)
            earlier = (run for run in plan.runs if run.arm == plan.arm and run.config.recording and may_replace(run))
            ours = chain([new], (written(run.config) for run in earlier))
            for taken in (path, path.with_suffix(".yml")):
                if taken.is_file() and taken.read_bytes() not in ours:
                    hint = "Choose another name, or remove that file."
                    raise Refused(f"The name {plan.arm!r} is taken by {project.relative(taken)}.", hint)
            project.write_file(path, new)
        runs = zip(plans, replay_recorded(plans), strict=True)
        return [Result(run, score_run(project, run, dataset, scorecard, plan.adapter)) for plan, run in runs]


def recorded_plan(
    project: Project, name: str, config: Config, dataset: Dataset, scorecard: Scorecard, limit: int | None = None
) -> Plan:
    """The plan of a recorded config, with the hashes that its captures have today."""
    from evh.captures import Capture

    assert config.recording is not None
    capture, *others = (project.load(Capture, each) for each in config.recording.captures)
    hashes = {each.name: each.hash for each in others}
    recording = msgspec.structs.replace(config.recording, capture_hash=capture.hash, other_captures=hashes)
    adapter = Adapter.today(project, config.adapter)
    answers = hash_value([recording, adapter and adapter.code_hash()])
    config = msgspec.structs.replace(config, recording=recording)
    return Plan(project, name, config, adapter, dataset, scorecard, answers, limit=limit)


def recorded_outputs(plan: Plan) -> list[Output]:
    """All of a recorded arm's outputs."""
    return [output for (batch,) in _recorded([plan]) for output in batch]


def _recorded(plans: list[Plan]) -> Iterator[list[list[Output]]]:
    """Each plan's recorded outputs, a batch at a time."""
    from evh.captures import Capture
    from evh.runs.recorded_outputs import read_outputs

    first = plans[0]
    assert first.config.recording is not None
    batches = read_outputs(plans, [first.project.load(Capture, each) for each in first.config.recording.captures])
    if first.limit is None:
        return batches
    chosen = {first.dataset.keys.ids[at] for at in first.positions}
    return ([[output for output in outputs if output.id in chosen] for outputs in batch] for batch in batches)


def replay_recorded(plans: list[Plan]) -> list[Run]:
    """Each plan's run. Users' code may rest on anything, so what it read is read again, and kept if it differs."""
    unsure = [plan for plan in plans if not plan.standing or _reads_with_code(plan)]
    runs = {plan.arm: plan.standing for plan in plans if plan.standing}
    with ExitStack() as stack:
        drafts = [stack.enter_context(plan.project.draft(Run, plan.run_id)) for plan in unsure]
        writers = [RunWriter(draft, plan.describe(), plan.adapter) for draft, plan in zip(drafts, unsure, strict=True)]
        for batch in _recorded(unsure) if unsure else ():
            for writer, outputs in zip(writers, batch, strict=True):
                writer.add(outputs)
        for plan, writer in zip(unsure, writers, strict=True):
            runs[plan.arm] = writer.commit(unless_like=plan.standing)
    return [runs[plan.arm] for plan in plans]


def _reads_with_code(plan: Plan) -> bool:
    return plan.adapter is not None and plan.adapter.has("recorded_output")
