"""The command that shows the ready judges."""

from evh.cli.options import Options
from evh.cli.terminal import say, show_table
from evh.project.errors import unknown
from evh.scoring.ready_judges import READY_JUDGES


def judges(name: str | None = None, *, options: Options = Options()) -> None:
    """List the ready judges, or print one as a scorer to copy and change.

    Example: evh judges faithful

    Parameters
    ----------
    name
        The judge to print.
    """
    if name is None:
        listing = [{"name": each, "question": judge.question, **judge.options} for each, judge in READY_JUDGES.items()]
        rows = [(each["name"], each["question"]) for each in listing]
        options.show(listing, lambda _: show_table(("Judge", "Asks"), rows))
        options.suggest("judges", "faithful")
        return
    if name not in READY_JUDGES:
        raise unknown("judge", name, READY_JUDGES)
    judge = READY_JUDGES[name]
    context = {"context": "output.context"} if judge.needs_context else {}
    keys = {"type": "judge", "model": "PROVIDER:MODEL", **context, **judge.options}
    options.show({"scorers": {name: keys}}, lambda _: _show_as_yaml(name, keys))


def _show_as_yaml(name: str, keys: dict[str, object]) -> None:
    from textwrap import indent

    from evh.project.yaml_files import dump_yaml

    settings = {key: value for key, value in keys.items() if key != "rubric"}
    say(dump_yaml({"scorers": {name: settings}}).decode() + "    rubric: |-")
    say(indent(str(keys["rubric"]), " " * 6))
