"""Commands for arms and runs."""

from typing import Annotated

from cyclopts import Parameter

from evh.cli.flags import DatasetName, DatasetOfRun, Decision, Extract, LabelsName, MaxCost, RunName
from evh.cli.options import Options, Several
from evh.cli.runs_text import show_cost_estimate, show_result, show_runs


def run(
    *,
    config: Annotated[list[str], Parameter(consume_multiple=True)],
    dataset_id: DatasetName = None,
    labels: LabelsName = None,
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: MaxCost = None,
    limit: int | None = None,
    fresh: bool = False,
    reuse: bool = False,
    until_decided: bool = False,
    baseline: str | None = None,
    margin: float | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
    options: Options = Options(),
) -> int:
    """Run arms on a dataset, and score them. The same command again resumes.

    Example: evh run --config old new --dataset-id alerts_v1 --max-cost 5

    A config, such as old.yaml, is one arm. `vary` makes an arm of each combination instead:

        provider: openai  # or anthropic, python, agent
        model: my-model
        base_url: http://127.0.0.1:8000/v1  # left out for the vendor's own
        system: old.md  # the text itself, or a file beside the config
        prompt: "Classify this ticket: {{ input }}"
        # vary: {model: [small, large], system: [old.md, new.md]}

    A run stops, with exit code 3, if the key is bad, the quota is spent, the model is unknown, a rate limit lets
    nothing through for two minutes, five calls in a row cannot reach the server, or its first 50 calls all fail.

    Parameters
    ----------
    config
        Each is NAME for data/configs/NAME.yaml, or a YAML file. The arm's name is the file's stem.
    repeat
        How many times to ask for each item.
    concurrency
        Calls at once. Default: 16 for a model, 8 for Python.
    limit
        Run this many items, drawn by hash. The run is marked partial.
    fresh
        Ask again instead of reusing answers.
    reuse
        Reuse a finished run of a Python or agent arm whose code and config are unchanged.
    until_decided
        Ask for items in a random order, and stop once the verdict against the baseline is in.
    baseline
        With --until-decided: the arm or run to compare with. Default: the sheet's.
    margin
        With --until-decided: a loss that is acceptable, so that no_worse ends the run too.
    dry_run
        Show the start of the first request and what the run could cost, and stop.
    scheduler
        Make the arm's calls on the Dask cluster at this address, such as tcp://HOST:8786.
    """
    from evh.cli.grid_text import show_estimates, show_results
    from evh.runs.answer_cache import CallSettings
    from evh.runs.cost_cap import Budget
    from evh.runs.grid import estimate_grid, plan_grid
    from evh.runs.running import run_all

    settings = CallSettings(Budget(max_cost), concurrency, fresh, reuse)
    planned = plan_grid(options.open(), config, dataset_id, settings, labels=labels, repeat=repeat, limit=limit)
    if dry_run:
        show_estimates(estimate_grid(planned), options)
        return 0
    results = run_all(planned, until_decided=until_decided, baseline=baseline, margin=margin, scheduler=scheduler)
    return show_results(results, options)


def arm_from_capture(
    *,
    dataset_id: DatasetName = None,
    capture: str | None = None,
    name: Annotated[str, Parameter(name="--as")],
    like: str | None = None,
    field: str | None = None,
    labels: LabelsName = None,
    scorer: str | None = None,
    extract: Extract = None,
    decision: Decision = None,
    options: Options = Options(),
) -> int:
    """Make an arm of what production answered. Nothing is called.

    Example: evh arm-from-capture --dataset-id alerts_v1 --as production --field output

    Parameters
    ----------
    capture
        The capture that holds the answers. Default: for each item, the one that it came from.
    name
        The arm's name.
    like
        A config whose adapter reads the records, with recorded_output. Its `same` and scorers come along.
    field
        The field that holds the answer.
    scorer
        The new primary scorer, for every arm.
    """
    from evh import runs

    result = runs.arm_from_capture(
        dataset_id,
        capture,
        name,
        like=like,
        field=field,
        labels=labels,
        scorer=scorer,
        extract=extract,
        decision=decision,
        project=options.project,
    )
    return show_result(result, options, runs.too_many_failures(result))


def rescore(
    run: RunName,
    *,
    dataset_id: DatasetOfRun = None,
    labels: str | None = None,
    config: str | None = None,
    like: str | None = None,
    judge: Several = None,
    scorer: str | None = None,
    extract: Extract = None,
    decision: Decision = None,
    concurrency: int | None = None,
    max_cost: MaxCost = None,
    fresh: bool = False,
    dry_run: bool = False,
    options: Options = Options(),
) -> int:
    """Score a run again, without calling its arm.

    Example: evh rescore --run candidate --labels reviewed --scorer f1

    Parameters
    ----------
    labels
        Another set to score against, this once. Default: the scorecard's.
    config
        Take the adapter of this config as it is today, and add its scorers to the scorecard.
    like
        Ask the judges of this run, so that the two can be compared.
    judge
        Ask these judges of the scorecard.
    scorer
        The new primary scorer, for every arm: a type, or the name of one on the scorecard.
    concurrency
        Calls to a judge at once. Default: 16.
    fresh
        Ask the judges again instead of reusing their replies.
    dry_run
        Say what the judges would be asked and what it could cost, and stop.
    """
    from evh.runs import Result
    from evh.runs.answer_cache import CallSettings
    from evh.runs.cost_cap import Budget
    from evh.runs.failure_limit import too_many_failed_scorings
    from evh.runs.rescoring import Rescoring

    rescoring = Rescoring(
        run,
        dataset=dataset_id,
        labels=labels,
        config=config,
        like=like,
        judge=judge,
        scorer=scorer,
        extract=extract,
        decision=decision,
        settings=CallSettings(Budget(max_cost), concurrency, fresh),
        project=options.project,
    )
    done = rescoring.forecast() if dry_run else rescoring.score()
    if isinstance(done, Result):
        return show_result(done, options, too_many_failed_scorings(done.scoring))
    options.show(done, show_cost_estimate)
    return 0


def runs(*, dataset_id: str | None = None, options: Options = Options()) -> None:
    """List the runs, with the state of each and the command that carries it on.

    Example: evh runs --dataset-id alerts_v1

    Parameters
    ----------
    dataset_id
        Only the runs on this dataset.
    """
    from evh.cli.damage_text import show_listing
    from evh.runs.promotions import Promotion
    from evh.views.run_listing import list_runs

    found = list_runs(dataset_id, project=options.project)
    show_listing(found, lambda runs: show_runs(runs, options.open().root), [Promotion], options)
