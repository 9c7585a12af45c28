"""Commands for label sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import Parameter

from evh.cli.flags import DatasetName, DatasetOfRun, Encoding, Rows, RunName, SetName
from evh.cli.options import Options, Several, advice
from evh.cli.terminal import say, show_table
from evh.project.values import as_text
from evh.views.formatting import count, kappa_words, line

if TYPE_CHECKING:
    from evh.labels import LabelSet
    from evh.views.listings import LabelListing, SetPair
    from evh.workflows.label_plans import Outlook
    from evh.workflows.label_sheets import LabelSheet


_COUNTS = {
    "earlier": "from the sheets before",
    "changed": "with a changed body",
    "missing": "not in the capture",
    "not_run": "not run",
}


def label_from_capture(
    *,
    dataset_id: DatasetName = None,
    capture: str | None = None,
    rules: Annotated[Path, Parameter(name="--map")],
    name: SetName,
    outcomes: str | None = None,
    join: str | None = None,
    options: Options = Options(),
) -> None:
    """Label items by rules over what came of their records.

    Example: evh label-from-capture --dataset-id alerts_v1 --map rules.yaml --set outcomes

    Rules read outcome.NAME, a field's name, or labels, which are the source's own tags:

        - {when: {outcome.state: open}, skip: no verdict yet}
        - {when: {outcome.state_reason: not_planned}, label: dismiss}
        - {when: {labels: bug}, label: bug}
        - {label_from: outcome.final_category}

    Parameters
    ----------
    capture
        The capture that holds the records. Default: for each item, the one that it came from.
    rules
        A YAML list of rules. The first that matches decides.
    outcomes
        Another capture to read the outcomes from.
    join
        F=G: a record's outcome is that of the other capture's record whose G equals its F.
    """
    from evh.labels import from_capture

    made = from_capture.label_from_capture(
        dataset_id, capture, rules, name, outcomes=outcomes, join=join, project=options.project
    )
    show_labels(made, options)
    if made.counts["skipped"] or made.counts["unmatched"] or made.counts["missing"]:
        _advise_capturing_again(made, rules, options)
    _suggest_scoring(made, options)


@advice()
def _advise_capturing_again(made: "LabelSet", rules: Path, options: Options) -> None:
    """A chain never reads a record twice, so what came of it later is in none of its captures."""
    from evh.captures.chain import chain_through, recapture_command
    from evh.labels.sets import free_name

    project = options.open()
    chain = max((chain_through(project, each.name) for each in made.links("capture")), key=len)
    is_one_source = all(each.query.get("path") == chain[-1].query.get("path") for each in chain)
    if len(chain) > 1 and is_one_source and not made.links("outcomes"):
        again, name = recapture_command(project, chain), free_name(project, made.dataset.name, made.short_name)
        flags = ("--dataset-id", made.dataset.name, "--capture", again[-1], "--map", rules, "--set", name)
        commands = f"  {options.command(*again)}\n  {options.command('label-from-capture', *flags)}"
        options.advise(f"To pick up outcomes that changed since, run the original query under a new name:\n{commands}")


@advice()
def _suggest_scoring(made: "LabelSet", options: Options) -> None:
    from evh.datasets import find_dataset

    dataset = find_dataset(options.open(), made.dataset.name)
    if "output" in dataset.fields:
        options.suggest("arm-from-capture", "--dataset-id", dataset.name, "--as", "production", "--field", "output")
    else:
        options.suggest("inspect", "--dataset-id", dataset.name)


def label_sheet(
    *,
    dataset_id: DatasetName = None,
    items: Literal["all", "unlabelled", "disagree"] = "all",
    item: Several = None,
    runs: Several = None,
    sample: int | None = None,
    budget: int | None = None,
    by: str | None = None,
    seed: int = 0,
    out: Path,
    force: bool = False,
    options: Options = Options(),
) -> None:
    """Write a .csv or .xlsx file for people to label in a spreadsheet.

    Example: evh label-sheet --runs old,new --budget 100 --out review.csv

    With --runs, the file also has a column `verdict: JUDGE` for each judge on the scorecard. Those verdicts check the
    judge, and nothing is scored against them. Use .xlsx if labels look like 007 or 1/2, which spreadsheets
    alter in a CSV.

    Parameters
    ----------
    items
        Every item, those that no set labels, or those on which the runs disagree.
    item
        Of those, only these.
    runs
        Show these runs' outputs, each with a column for every judge's verdict.
    sample
        Draw this many rows at random.
    budget
        Draw this many rows where they show the most: mostly disagreements. It builds on the last sheet imported.
    by
        A field or an arm. Draw evenly from each of its values, or each class that it answered.
    seed
        The sample's seed.
    out
        The file to write.
    force
        Replace it even if someone has written in it.
    """
    from evh.labels.sets import free_name
    from evh.project.login import login_name
    from evh.workflows import label_sheets

    made = label_sheets.label_sheet(
        dataset_id,
        out,
        items=items,
        ids=item or (),
        runs=runs or (),
        sample=sample,
        budget=budget,
        by=by,
        seed=seed,
        force=force,
        project=options.project,
    )
    if made.graded_arms:
        _show_grading_sheet(made, options)
        return
    sentences = [f"Wrote {count(made.rows, 'row')} to {out}."]
    sentences += [f"In `{heading}`, write {' or '.join(words)}." for heading, words in made.verdict_columns.items()]
    sentences.append("In the column `label`, write the right answer" + (", if any." if made.verdict_columns else "."))
    outlook = _outlook(made.outlook, "--budget" if budget or by else "--sample")
    options.show(made, lambda _: _say_paragraphs(sentences, outlook))
    if made.free_text:
        plain = ("--dataset-id", made.dataset, "--runs", ",".join(made.runs), "--sample", made.rows, "--out", out)
        instead = options.command("label-sheet", *plain)
        options.advise(f"These answers are free text, which a label will hardly match. To grade them:\n  {instead}")
    with advice():
        name = free_name(options.open(), made.dataset, "reviewed")
        options.suggest("label-import", out, "--dataset-id", made.dataset, "--set", name, "--by", login_name() or "me")


def _show_grading_sheet(made: "LabelSheet", options: Options) -> None:
    from evh.workflows.grade_columns import grade_heading, grading_command

    headings = " and ".join(f"`{grade_heading(arm)}`" for arm in made.graded_arms)
    said = [
        f"Wrote {count(made.rows, 'row')} to {made.file}.",
        f"The answers are free text, so in {headings}, write pass or fail.",
        "The column `label` is only for an answer to match word for word; `evh label-import` reads it.",
    ]
    options.show(made, lambda _: _say_paragraphs(said))
    options.suggest(*grading_command(made.file, made.dataset, made.graded_arms))


def _say_paragraphs(*paragraphs: list[str]) -> None:
    for sentences in filter(None, paragraphs):
        say(" ".join(sentences), wrap=True)


def _outlook(outlook: "Outlook | None", size_flag: str) -> list[str]:
    """What a sheet's labels could show, and how many would settle the difference."""
    if outlook is None:
        return []
    said = [f"It builds on {', '.join(outlook.builds_on)}."] if outlook.builds_on else []
    if outlook.disagreements is not None:
        disagreements = count(outlook.disagreements, "item")
        said.append(f"The runs disagree on {disagreements}, and {outlook.disagreements_drawn:,} of those are drawn.")
    if outlook.detectable:
        said.append(f"That could show a difference of about {outlook.detectable * 100:.1f} points or more.")
    elif outlook.disagreements:
        said.append("So few could show a difference only if nearly all go one way, if then.")
    if outlook.to_settle:
        said.append(f"With {size_flag} {outlook.to_settle}, all are drawn, which makes the difference exact.")
    elif outlook.disagreements:
        said.append("No further label could make the difference surer.")
    if outlook.margin is None:
        said.append("These labels give no mean; --budget N also draws some of the rest.")
    else:
        said.append(f"A mean will be known to within about {outlook.margin * 100:.0f} points either way.")
    return said


def label_import(
    file: Path,
    *,
    dataset_id: DatasetName = None,
    name: SetName,
    by: str,
    id: str = "id",
    label: str = "label",
    run: str | None = None,
    judge: str | None = None,
    rows: Rows = None,
    encoding: Encoding = None,
    options: Options = Options(),
) -> None:
    """Read people's labels from a label sheet, or from any table with ids and labels.

    Example: evh label-import review.csv --dataset-id alerts_v1 --set reviewed --by maya

    A row that was drawn and then left blank or deleted still counts as drawn. If you add rows, the set is no longer a
    sample, and the figures describe only the labelled items.

    Parameters
    ----------
    file
        A CSV or XLSX table. A blank label is no label; several are a JSON list, or stand in `label 2` and so on.
    by
        Who labelled it.
    id
        The column of ids, in a file of your own.
    label
        The column of labels.
    run
        The labels are verdicts on this run's outputs. A sheet that showed one run says so itself.
    judge
        The one judge that the labels are to check. A sheet's column `verdict: JUDGE` says so itself.
    """
    from evh.workflows.import_labels import import_labels

    made, *further = import_labels(
        file,
        dataset_id,
        name,
        by=by,
        id=id,
        label=label,
        run=run,
        judge=judge,
        rows=rows,
        encoding=encoding,
        project=options.project,
    )
    show_labels(made, options, further)
    if made.verdicts_on:
        options.suggest("inspect", "--runs", made.verdicts_on)
    elif made.design and made.design.by:
        options.suggest("inspect", "--dataset-id", made.dataset.name, "--labels", made.short_name)
    else:
        options.suggest("labels", "--dataset-id", made.dataset.name)


def label_from_run(
    run: RunName, *, name: SetName, dataset_id: DatasetOfRun = None, options: Options = Options()
) -> None:
    """Take a run's decisions as a model's labels. Outputs that failed or were cut off label nothing.

    Example: evh label-from-run --run large_model --set large

    Of repeats, the commonest decision counts, and a tie labels nothing. Runs are scored against such a set only when
    you name or promote it.
    """
    from evh.workflows import label_from_run

    made = label_from_run.label_from_run(run, name, dataset=dataset_id, project=options.project)
    show_labels(made, options)
    options.suggest("labels", "--dataset-id", made.dataset.name)


def reference_promote(
    *,
    dataset_id: DatasetName = None,
    labels: str,
    reason: str,
    tier: Literal["gold", "silver"] = "gold",
    options: Options = Options(),
) -> None:
    """Make a label set the reference that a dataset is scored against.

    Example: evh reference-promote --dataset-id alerts_v2 --labels reviewed --reason "Checked against the tracker"

    Parameters
    ----------
    labels
        The set, as SET or DATASET/SET. Join several with commas; the earlier wins.
    reason
        Why these labels can be trusted.
    tier
        The latest gold reference is used, else the latest silver one.
    """
    from evh.labels import promote_reference

    made = promote_reference(dataset_id, labels, reason=reason, tier=tier, project=options.project)
    names = ", ".join(each.name for each in made.labels)
    said = f"A {tier} reference for {made.dataset.name}: {names}, on {count(made.labelled, 'item')}."
    options.show(made, lambda _: say(said, wrap=True))
    options.suggest("inspect", "--dataset-id", made.dataset.name)


def labels(*, dataset_id: str | None = None, confusion: bool = False, options: Options = Options()) -> None:
    """List the label sets, and how far they agree.

    Example: evh labels --dataset-id alerts_v1

    Parameters
    ----------
    dataset_id
        Only this dataset's sets, and those of the datasets that its items came from.
    confusion
        Show every pair's confusion, and not just the commonest differences.
    """
    from evh.cli.damage_text import show_listing
    from evh.labels import LabelSet, Reference
    from evh.views.listings import list_label_sets

    listing = list_label_sets(dataset_id, project=options.project)
    show_listing(listing, lambda each: _show_sets(each, confusion), [LabelSet, Reference], options)


def _show_sets(listing: "LabelListing", confusion: bool) -> None:
    if not listing.sets:
        say("There are no label sets yet. See: evh label-from-capture --help")
        return
    rows = []
    for each in listing.sets:
        remarks = [f"{tier} reference for {dataset}" for dataset, tier in each.reference_for.items()]
        if each.verdicts_on:
            remarks.append(f"verdicts on {each.verdicts_on}")
        if each.random_sample:
            remarks.append("random sample")
        source = each.source + (f": {each.by}" if each.by else "")
        rows.append((each.name, source, f"{each.labelled:,} of {each.items:,}", ", ".join(remarks)))
    show_table(("Label set", "Source", "Labelled", "Notes"), rows, right=("Labelled",))
    for pair in listing.agreement:
        kappa = kappa_words(pair.kappa)
        say()
        say(
            f"{pair.first} and {pair.second} agree on {pair.agreed:.1%} of {count(pair.items, 'item')}{kappa}.",
            wrap=True,
        )
        _show_confusion(pair, whole=confusion)


def _show_confusion(pair: "SetPair", *, whole: bool) -> None:
    cells = [(number, a, b) for a, row in pair.confusion.items() for b, number in row.items()]
    if whole and cells:
        classes = sorted({b for _, _, b in cells})
        rows = [(a, *(f"{row.get(b, 0):,}" for b in classes)) for a, row in pair.confusion.items()]
        show_table(("first \\ second", *classes), rows, right=classes)
        return
    for number, a, b in sorted((cell for cell in cells if cell[1] != cell[2]), reverse=True)[:3]:
        say(f"  {number:,} × {a[:30]!r} in the first, {b[:30]!r} in the second")


def show_labels(made: "LabelSet", options: Options, further: Sequence["LabelSet"] = ()) -> None:
    """Print a new set, and any further ones that the same file gave."""
    document = made.counts | msgspec.to_builtins(made)
    if further:
        document["further"] = further
    options.show(document, lambda _: _describe_all([made, *further]))


def _describe_all(sets: Sequence["LabelSet"]) -> None:
    for made in sets:
        _describe(made)


def _describe(made: "LabelSet") -> None:
    counts = ", ".join(f"{number:,} {_COUNTS.get(kind, kind)}" for kind, number in made.counts.items() if number)
    sentences = [f"Label set {made.name} ({made.source}): {counts or count(made.labelled, 'label')}."]
    if made.verdicts_on:
        sentences.append(f"It holds verdicts on {made.verdicts_on}.")
    if made.judge:
        sentences.append(f"It checks the judge {made.judge}.")
    if made.random_sample:
        is_plain = made.design is None or len(made.design.strata) == 1
        sentences.append("It is a random sample." if is_plain else "It is a random sample, which figures weight.")
    say(" ".join(sentences), wrap=True)
    for number, (rule, decided) in enumerate(
        zip(made.how.get("rules", ()), made.how.get("decided", ()), strict=False), 1
    ):
        key = next(key for key in ("label", "label_from", "skip") if rule.get(key) is not None)
        say(f"  rule {number} decided {decided:,} ({key}: {line(as_text(rule[key]), 40)})")
