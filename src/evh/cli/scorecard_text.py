"""A scorecard in the terminal, with what a change to it did."""

import msgspec

from evh.cli.terminal import console, say, table, text
from evh.runs import Scorecard
from evh.runs.scorecard_changes import ScorecardChange, Unjudged
from evh.scoring import ScorerSpec
from evh.views.formatting import count, dollars, line

SHOWN_OPTION = 40  # characters
_IN_OTHER_COLUMNS = ("name", "type", "range", "lower_is_better")


def show_change(change: ScorecardChange, *, dry_run: bool) -> None:
    """Print the scorecard, then the runs that were scored again and those that a judge has yet to score."""
    scorecard, out = change.scorecard, console()
    facts = [f"labels {scorecard.labels}" if scorecard.labels else "no labels"]
    if scorecard.baseline:
        facts.append(f"baseline {scorecard.baseline}")
    if scorecard.cluster_by:
        facts.append(f"clustered by {scorecard.cluster_by}")
    if scorecard.same:
        facts.append(f"outputs compared by {scorecard.same}")
    out.print(text(change.dataset, "bold"), text(f"· {' · '.join(facts)}"))
    out.print()
    out.print(table(["scorer", "type", "range", "better", "margin", "options"], _rows(scorecard), right=["margin"]))
    if not scorecard.named_scorers:
        say("No one has named a scorer yet. The first that is named takes the place of match.", wrap=True)
    if change.changed and dry_run:
        say("Nothing was written.")
    if change.rescored:
        say(f"Scored {count(len(change.rescored), 'run')} again, at no cost.")
    for unjudged in change.unjudged:
        say(f"{unjudged.judge} has not judged {unjudged.run}: {_price(unjudged)}", wrap=True)
        say(f"  {unjudged.command}")


def _rows(scorecard: Scorecard) -> list[list[str]]:
    rows = []
    for spec in scorecard.scorers:
        name = f"{spec.name} (primary)" if spec is scorecard.primary else spec.name
        bounds = f"{spec.bounds[0]:g} to {spec.bounds[1]:g}" if spec.bounds else "unknown"
        margin = scorecard.margins.get(spec.name)
        written = "" if margin is None else f"{margin:g}"
        rows.append(
            [name, spec.type, bounds, "lower" if spec.lower_wins else "higher", written, _options(scorecard, spec)]
        )
    for name, unit in ((scorecard.cost_name, "$ an answer"), (scorecard.latency_name, "seconds")):
        if name in scorecard.margins:
            rows.append([name, unit, "", "lower", f"{scorecard.margins[name]:g}", ""])
    return rows


def _options(scorecard: Scorecard, spec: ScorerSpec) -> str:
    options = {key: value for key, value in msgspec.to_builtins(spec).items() if key not in _IN_OTHER_COLUMNS}
    if spec.model:
        options["model"] = f"{spec.model.provider}:{spec.model.model}"
    if source := scorecard.code.get(spec.name):
        options["adapter"] = source.path
    written = {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in options.items()
    }
    return "\n".join(f"{key}: {line(value, SHOWN_OPTION)}" for key, value in written.items())


def _price(unjudged: Unjudged) -> str:
    if unjudged.problem:
        return unjudged.problem
    calls = count(unjudged.calls or 0, "call")
    if unjudged.cost_at_most is None:
        return f"{calls}, at a cost that is unknown without a price and max_tokens."
    return f"{calls}, for at most {dollars(unjudged.cost_at_most)}."
