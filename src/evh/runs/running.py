"""Running arms by their configs' names: on every item, or until their verdicts are in."""

from collections.abc import Sequence
from functools import partial

from evh.datasets import Dataset
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.runs.answer_cache import CallSettings
from evh.runs.config import NamedConfig
from evh.runs.cost_cap import Budget, one_budget
from evh.runs.grid import plan_grid, run_grid
from evh.runs.run import Result
from evh.runs.runner import PlannedArm, plan_one, run_planned
from evh.runs.scorecard import Scorecard


def run_arm(
    config: StrPath | NamedConfig,
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: float | None = None,
    budget: Budget | None = None,
    limit: int | None = None,
    fresh: bool = False,
    reuse: bool = False,
    until_decided: bool = False,
    baseline: str | None = None,
    margin: float | None = None,
    scheduler: str | None = None,
    scorecard: Scorecard | None = None,
    project: ProjectLike = None,
) -> Result:
    """Run an arm on a dataset, and score it. If it does not finish, the same call resumes.

    A model's answers are reused until its config changes. A finished run of a Python or agent arm is asked afresh,
    unless its config lists `deps`.

    Args:
        config: NAME for data/configs/NAME.yaml, a YAML file, or one arm that was loaded from such a file.
            The arm's name is the file's stem.
        dataset: The dataset. Default: the only one.
        labels: Another label set to score against. Default: the scorecard's.
        repeat: How many times to ask for each item.
        concurrency: The most calls at once. Default: the config's, else 16 for a model and 8 for other arms.
        max_cost: The most that the arm and its judges may spend, in US dollars, with what they spent before a stop.
        budget: A cap that is shared with other runs, in place of `max_cost`.
        limit: Run only this many items, drawn by hash.
        fresh: Ask again instead of reusing answers.
        reuse: Reuse a finished run of a Python or agent arm whose code and config are unchanged.
        until_decided: Ask for items in a random order, and stop once the primary scorer's verdict is in. The same
            call without it completes the run.
        baseline: With `until_decided`, the arm or run to compare with. Default: the sheet's.
        margin: With `until_decided`, a loss that is acceptable, so that `no_worse` ends it. Default: the scorecard's.
        scheduler: The address of a Dask scheduler, whose workers then make the arm's calls.
        scorecard: Score by this one, just as it is. Default: the dataset's, which the config's scorers join.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The run and its scoring, even if many calls failed: `too_many_failures` tells.

    Raises:
        Refused: The config or an argument cannot work. Nothing is called or written.
        Stopped: The cap was reached, or the model cannot be used. The answers so far are saved.

    Example:
        >>> run_arm("candidate", "tickets", max_cost=5).scoring.means["match"].mean  # doctest: +SKIP
        0.9
    """
    settings = CallSettings(one_budget(max_cost, budget), concurrency, fresh, reuse)
    planned = plan_one(Project.find(project), config, dataset, labels, repeat, limit, settings, scorecard)
    return run_all([planned], until_decided=until_decided, baseline=baseline, margin=margin, scheduler=scheduler)[0]


def run_arms(
    configs: Sequence[StrPath],
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: float | None = None,
    budget: Budget | None = None,
    limit: int | None = None,
    fresh: bool = False,
    reuse: bool = False,
    until_decided: bool = False,
    baseline: str | None = None,
    margin: float | None = None,
    scheduler: str | None = None,
    project: ProjectLike = None,
) -> list[Result]:
    """Run several arms on a dataset, one after another, and score them. If it does not finish, the same call resumes.

    Args:
        configs: Each is NAME for data/configs/NAME.yaml, or a YAML file. One with `vary` makes several arms.
        dataset: The dataset. Default: the only one.
        labels: Another label set to score against. Default: the scorecard's.
        repeat: How many times to ask for each item.
        concurrency: The most calls at once. Default: each config's, else 16 for a model and 8 for other arms.
        max_cost: The most that all the arms and their judges may spend, in US dollars, also across stops.
        budget: A cap that is shared with other runs, in place of `max_cost`.
        limit: Run only this many items, the same for every arm.
        fresh: Ask again instead of reusing answers.
        reuse: Reuse a finished run of a Python or agent arm whose code and config are unchanged.
        until_decided: Ask for items in a random order, and stop once the primary scorer's verdict is in. The arms
            then take turns, and one that another surely beats drops out.
        baseline: With `until_decided`, the arm or run to compare with. Default: the sheet's.
        margin: With `until_decided`, a loss that is acceptable, so that `no_worse` ends it. Default: the scorecard's.
        scheduler: The address of a Dask scheduler, whose workers then make the arms' calls.
        project: The project, or its folder. Default: the nearest.

    Returns:
        Each arm's run and scoring, in the order of the configs.

    Raises:
        Refused: A config or an argument cannot work. Nothing is called or written.
        Stopped: The cap was reached, or a model cannot be used. The answers so far are saved.

    Example:
        >>> [result.run.arm for result in run_arms(["old", "new"], max_cost=5)]  # doctest: +SKIP
        ['old', 'new']
    """
    settings = CallSettings(one_budget(max_cost, budget), concurrency, fresh, reuse)
    planned = plan_grid(Project.find(project), configs, dataset, settings, labels=labels, repeat=repeat, limit=limit)
    return run_all(planned, until_decided=until_decided, baseline=baseline, margin=margin, scheduler=scheduler)


def run_all(
    planned: Sequence[PlannedArm],
    *,
    until_decided: bool,
    baseline: str | None,
    margin: float | None,
    scheduler: str | None,
) -> list[Result]:
    """Run and score arms that are planned. The options are those of `run_arms`."""
    if until_decided:
        from evh.runs.until_decided import run_until_decided

        return run_until_decided(planned, baseline=baseline, margin=margin, scheduler=scheduler)
    if baseline is not None or margin is not None:
        hint = "To set them for the sheet, give them to `evh scorecard` or `evh inspect`."
        raise Refused("A run takes --baseline and --margin only with --until-decided.", hint)
    return run_grid(planned, partial(run_planned, scheduler=scheduler))
