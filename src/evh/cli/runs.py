"""Commands for arms and runs."""

from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from evh.cli.figures import Numbers, dollars, metric_line
from evh.cli.options import Options
from evh.cli.terminal import console, count, say, table

if TYPE_CHECKING:
    from evh.runs import Result
    from evh.runs.asking import Forecast
    from evh.runs.metrics import MetricResult
    from evh.views.run_listing import RunSummary


def run(
    *,
    config: str,
    dataset_id: str | None = None,
    labels: str | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    max_cost: float | None = None,
    limit: int | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    options: Options = Options(),
) -> None:
    """Run an arm on a dataset, and score it. The same command again resumes.

    Example: evh run --config candidate --dataset-id alerts_v1 --max-cost 5

    Parameters
    ----------
    config
        NAME for data/configs/NAME.yaml, or a YAML file. The arm's name is the file's stem.
    dataset_id
        The dataset. Default: the only one.
    labels
        The set to score against. Default: the reference set, or the only set.
    repeat
        How many times to ask for each item.
    concurrency
        Calls at once. Default: 16 for a model, 8 for Python.
    max_cost
        The most that the run may spend, in US dollars, counting calls in flight.
    limit
        Run this many items, drawn by hash. The run is marked partial.
    fresh
        Ask again instead of reusing answers.
    dry_run
        Say what would be asked and what it could cost, and stop.
    """
    from evh import runs

    if dry_run:
        forecast = runs.dry_run(
            config, dataset_id, labels=labels, repeat=repeat, limit=limit, fresh=fresh, project=options.project
        )
        options.show(forecast, _show_forecast)
        return
    result = runs.run_arm(
        config,
        dataset_id,
        labels=labels,
        repeat=repeat,
        concurrency=concurrency,
        max_cost=max_cost,
        limit=limit,
        fresh=fresh,
        project=options.project,
    )
    _show_result(result, options)


def arm_from_capture(
    *,
    dataset_id: str | None = None,
    capture: str | None = None,
    name: Annotated[str, Parameter(name="--as")],
    like: str | None = None,
    field: str | None = None,
    labels: str | None = None,
    scorer: str | None = None,
    extract: str | None = None,
    decision: str | None = None,
    options: Options = Options(),
) -> None:
    """Make an arm of what production answered. Nothing is called.

    Example: evh arm-from-capture --dataset-id alerts_v1 --as production --field output

    Parameters
    ----------
    dataset_id
        The dataset. Default: the only one.
    capture
        The capture that holds the answers. Default: the one that the dataset was made from.
    name
        The arm's name.
    like
        A config whose adapter reads the records, with recorded_output. Its `same` and scorers come along.
    field
        The field that holds the answer.
    labels
        The set to score against. Default: the reference set, or the only set.
    scorer
        The primary scorer.
    extract
        A regular expression. The first group of its last match is the answer.
    decision
        The path to the part of a structured output that is the decision.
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
    _show_result(result, options)


def rescore(
    run: str,
    *,
    dataset_id: str | None = None,
    labels: str | None = None,
    config: str | None = None,
    scorer: str | None = None,
    extract: str | None = None,
    decision: str | None = None,
    options: Options = Options(),
) -> None:
    """Score a run again, without calling its arm.

    Example: evh rescore --run candidate --labels reviewed --scorer f1

    Parameters
    ----------
    run
        A run's id, or an arm for its latest whole run.
    dataset_id
        The dataset. Default: the only one that has this run.
    labels
        The set to score against. Default: the one that it was last scored with.
    config
        Take the scorers and the adapter of this config, as it is today.
    scorer
        The new primary scorer: a type, or the name of one of the run's scorers.
    extract
        A regular expression. The first group of its last match is the answer.
    decision
        The path to the part of a structured output that is the decision.
    """
    from evh import runs

    result = runs.rescore(
        run,
        dataset=dataset_id,
        labels=labels,
        config=config,
        scorer=scorer,
        extract=extract,
        decision=decision,
        project=options.project,
    )
    _show_result(result, options)


def runs(*, dataset_id: str | None = None, options: Options = Options()) -> None:
    """List the runs.

    Example: evh runs --dataset-id alerts_v1

    Parameters
    ----------
    dataset_id
        Only the runs on this dataset.
    """
    from evh.views.run_listing import list_runs

    options.show(list_runs(dataset_id, project=options.project), _show_runs)


def _show_runs(found: list["RunSummary"]) -> None:
    if not found:
        say("There are no runs yet. See: evh run --help")
        return
    rows = [
        (
            each.run,
            each.dataset,
            each.scorer,
            each.score and Numbers(each.is_share).mean(each.score.mean),
            each.score and f"{each.score.scored:,}/{each.score.total:,}",
            _run_notes(each),
        )
        for each in found
    ]
    figures = ("Mean", "Scored")
    console().print(
        table(("Run", "Dataset", "Scorer", *figures, "Notes"), rows, right=figures, whole=("Run", *figures))
    )


def _run_notes(run: "RunSummary") -> str:
    notes = [
        run.promoted and ("promoted" if run.promoted.current else "promoted earlier"),
        not run.finished and "unfinished",
        run.partial and "partial",
        run.finished and not run.partial and not run.latest and "older",
        run.repeats > 1 and f"{run.repeats} repeats",
        "failed" in run.statuses and f"{run.statuses['failed']:,} failed",
        run.spent and dollars(run.spent),
    ]
    return ", ".join(str(each) for each in notes if each)


def _show_result(result: "Result", options: Options) -> None:
    from evh.datasets import find_dataset
    from evh.runs.metrics import outcome_metrics

    run, scoring, project = result.run, result.scoring, options.open()
    metrics = outcome_metrics(project, run, find_dataset(project, run.dataset.name))
    primary = msgspec.to_builtins(scoring.means[scoring.scorers[0].name])
    document = {"run": run.name, **msgspec.to_builtins(run), **primary, "partial": run.partial, "scoring": scoring}
    options.show({**document, "metrics": metrics}, lambda _: _describe(result, metrics))
    options.suggest("inspect", "--dataset-id", run.dataset.name, *(("--runs", run.name) if run.partial else ()))


def _describe(result: "Result", metrics: list["MetricResult"]) -> None:
    run, scoring = result.run, result.scoring
    facts = [
        count(run.outputs, "output"),
        *(f"{n:,} {kind.replace('_', ' ')}" for kind, n in run.statuses.items() if kind != "ok"),
    ]
    facts += [f"{run.reused:,} reused"] * bool(run.reused) + [f"spent {dollars(run.spent)}"] * bool(run.config.model)
    say(f"{'Partial run' if run.partial else 'Run'} {run.name} on {run.dataset.name}: {', '.join(facts)}.", wrap=True)
    for spec in scoring.scorers:
        mean, numbers = scoring.means[spec.name], Numbers(spec.is_share)
        span = f" ({numbers.span(mean.low, mean.high)})" if mean.low is not None else ""
        figure = f"{numbers.mean(mean.mean)}{span}, " if mean.scored else ""
        say(f"  {spec.name}: {figure}{mean.scored:,}/{mean.total:,} scored" + ", lower is better" * spec.lower_wins)
    for metric in metrics:
        say(f"  {metric_line(metric)}")
    if "failed" in run.statuses:
        from evh.scoring import Output

        first = next(each for each in run.lines("outputs", Output) if each.status == "failed")
        say(f"  The same command tries the failed calls again. The first, on {first.id}: {first.error}", wrap=True)


def _show_forecast(forecast: "Forecast") -> None:
    say(f"{forecast.arm} on {forecast.dataset}: {count(forecast.calls, 'call')} for {count(forecast.items, 'item')}.")
    if forecast.reused:
        say(f"  {count(forecast.reused, 'answer')} would be reused")
    if forecast.input_tokens:
        most = (
            "unknown without a price and max_tokens"
            if forecast.cost_at_most is None
            else dollars(forecast.cost_at_most)
        )
        say(f"  about {count(forecast.input_tokens, 'input token')}; the most that it can cost is {most}", wrap=True)
