"""Commands for captures and importers."""

from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from evh.cli.flags import QueryWords
from evh.cli.growing import advise_hiding, growing
from evh.cli.options import Options
from evh.cli.terminal import say, show_table
from evh.project.errors import Refused, listed
from evh.project.progress import note
from evh.views.formatting import count, joined

if TYPE_CHECKING:
    from evh.captures import Capture
    from evh.importers.contract_check import ImporterReport


def capture(
    *,
    importer: str | None = None,
    query: QueryWords = None,
    name: Annotated[str | None, Parameter(name="--capture")] = None,
    sample_rate: float | None = None,
    stratify: str | None = None,
    per: int | None = None,
    seed: int | None = None,
    since_capture: str | None = None,
    late: bool = False,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    options: Options = Options(),
) -> None:
    """Read production's records into a capture.

    Example: evh capture --importer csv --query path=log.csv body=question --capture october

    Every query takes since and until. The other main keys, by importer:

        jsonl, json, csv, tsv, parquet: path, id, body, messages, fields,
          outcome, labels, created_at, source
        github: repo=OWNER/NAME, state, labels, api_url; a token in GITHUB_TOKEN
        langfuse: name, environment, tags, base_url, or path for an export;
          keys in LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY
        otlp: path
        journal: store, tenant, agent

    A repeated key makes a list. In a table, rows with the same id are kept once if they are identical, and refused
    otherwise. A row with no time is left out of a window, and counted. Give date_order=dmy or mdy for dates that read
    both ways, and rows=NAME to choose a sheet, a split or a list in JSON.

    Parameters
    ----------
    importer
        A built-in (jsonl, json, csv, tsv, parquet, github, langfuse, otlp, journal), a project's own, or path.py:Class.
    name
        The new capture's name. Default: after its source.
    sample_rate
        The share of records to keep, from 0 to 1, drawn by id.
    stratify
        A field. Keep up to --per records of each of its values, weighted so that figures estimate production's.
        It may have 1,000 values. All records pass through the disk, so for a large source add --sample-rate.
    per
        With --stratify, how many records to keep for each value.
    seed
        The sample's seed. Default: 0.
    since_capture
        Continue this capture, with its importer, query and sample rule.
    late
        With --since-capture, also keep older records that the chain never saw.
    force
        Replace a capture of the same name.
    workers
        Processes for a large file. Default: enough for every core.
    scheduler
        Read on the Dask cluster at this address, such as tcp://HOST:8786. Paths may be URLs, such as s3://BUCKET/logs.
    """
    from evh import captures
    from evh.execution.executor import LocalPool
    from evh.importers.query import read_query

    if workers is not None and scheduler is not None:
        raise Refused("--workers counts this machine's processes, and --scheduler uses a cluster's.", "Give one.")
    made = captures.capture(
        importer,
        read_query(query or ()),
        name,
        sample_rate=sample_rate,
        stratify=stratify,
        per=per,
        seed=seed,
        since_capture=since_capture,
        late=late,
        force=force,
        executor=LocalPool(workers),
        scheduler=scheduler,
        project=options.project,
    )
    options.show(made, _show_capture)
    if made.kept:
        _suggest_a_dataset(made, options)
    elif made.continues and "path" in made.query:
        again = ("capture", "--since-capture", made.continues.name, "--capture", made.name, "--force")
        options.advise(f"If the new records are in another file: {options.command(*again, '--query', 'path=FILE')}")


def _suggest_a_dataset(made: "Capture", options: Options) -> None:
    from evh.captures.chain import missing_scrub

    if scrub := missing_scrub(options.open(), [made]):
        options.suggest(*scrub)
        return
    advise_hiding(made.name, options)
    options.suggest(*growing(made.name, options) or ("dataset-from-capture", made.name, "--dataset-id", made.name))


def _show_capture(made: "Capture") -> None:
    say(f"Capture {made.name}: kept {made.kept:,} of {count(made.read, 'record')}, from {made.importer}.")
    facts = {
        "continues": made.continues and made.continues.name,
        "window": made.window.bounded and made.window,
        "sample": made.sample and f"rate {made.sample.rate:g}, seed {made.sample.seed}",
        "stratified": _stratified(made),
        "late": made.late and f"{len(made.late):,} ({listed(made.late)})",
        **{reason: f"{number:,}" for reason, number in made.counts.items()},
        **made.details,
    }
    for key, value in facts.items():
        if value:
            say(fill(f"{key.replace('_', ' ')}: {value}", 80, initial_indent="  ", subsequent_indent="    "))


def _stratified(made: "Capture") -> str | None:
    if not made.stratify or not made.design or not made.design.strata:
        return None
    weights = [1 / stratum.chance for stratum in made.design.strata]
    kept = f"up to {made.stratify.per:,} for each of {count(len(weights), 'value')} of {made.stratify.field}"
    return f"{kept}; a record stands for {min(weights):,.0f} to {max(weights):,.0f}"


def captures(*, options: Options = Options()) -> None:
    """List the captures.

    Example: evh captures
    """
    from evh.captures import Capture, list_captures
    from evh.cli.damage_text import show_listing

    show_listing(list_captures(project=options.project), _show_captures, [Capture], options)


def _show_captures(found: list["Capture"]) -> None:
    if not found:
        say("There are no captures yet. See: evh capture --help")
        return
    rows = [
        (each.name, each.importer, f"{each.read:,}", f"{each.kept:,}", (each.newest or "")[:10], _remarks(each))
        for each in found
    ]
    show_table(("Capture", "Importer", "Read", "Kept", "Newest", "Notes"), rows, right=("Read", "Kept"))


def _remarks(made: "Capture") -> str:
    return joined(
        made.sample and f"rate {made.sample.rate:g}",
        made.stratify and f"{made.stratify.per:,} per {made.stratify.field}",
        made.continues and f"after {made.continues.name}",
        made.late and f"{len(made.late):,} late",
        made.scrubs and "scrubbed",
    )


def capture_scrub(
    name: Annotated[str, Parameter(name="--capture")], *, command: str, options: Options = Options()
) -> None:
    """Run your scrubber over a capture, and keep only what it leaves.

    Example: evh capture-scrub october --command 'python scrub.py {records}'

    The program runs without a shell, on a copy. If it fails, the capture stays as it was. A capture that continues a
    scrubbed one must be scrubbed too before anything is made from it.

    Parameters
    ----------
    name
        The capture.
    command
        A program that edits the JSONL file {records} in place. It must keep every record, in order, with its id.
    """
    from evh.captures.scrub import scrub_capture
    from evh.datasets import made_from_capture
    from evh.runs import Run

    project = options.open()
    datasets = made_from_capture(project, name)
    runs = [run.name for run in project.load_all(Run) if run.config.recording and name in run.config.recording.captures]
    made = scrub_capture(name, command, project=project)
    changed = made.scrubs[-1].changed
    options.show(
        {"capture": name, "kept": made.kept, "changed": changed, "datasets": datasets, "runs": runs}, _show_scrub
    )
    if made.kept and not changed:
        note("Nothing changed. A scrubber must edit the file in place: what it prints is ignored.")


def _show_scrub(result: dict[str, Any]) -> None:
    say(f"Scrubbed {result['capture']}: {result['changed']:,} of {count(result['kept'], 'record')} changed.")
    for kind in ("datasets", "runs"):
        if result[kind]:
            say(f"These {kind} were made from it before, and keep the old text on disk: {', '.join(result[kind])}")
    if result["changed"] and (result["datasets"] or result["runs"]):
        say("The pages, MCP and exports withhold the rows that came from changed records, until you make them again.")


def importer_check(importer: str, *, query: QueryWords = None, options: Options = Options()) -> int | None:
    """Test that an importer keeps its contract. Nothing is written.

    Example: evh importer-check tickets --query since=2026-10-01

    Parameters
    ----------
    importer
        A built-in name, NAME for data/importers/NAME.py, path.py:Class, or an entry point.
    """
    from evh.importers.contract_check import check_importer
    from evh.importers.query import read_query
    from evh.project.urls import without_secrets

    report = check_importer(importer, read_query(query or ()), project=options.project)
    options.show(report, _show_report)
    if not report.passed:
        return 1
    options.suggest("capture", "--importer", importer, *(("--query", *without_secrets(list(query))) if query else ()))
    return None


def _show_report(report: "ImporterReport") -> None:
    say(f"{report.importer} gave {count(report.records, 'record')}.")
    for check in report.checks:
        say(f"  {'pass' if check.passed else 'FAIL'}  {check.title}")
        if check.detail:
            say(fill(check.detail, 80, initial_indent=" " * 8, subsequent_indent=" " * 8))
