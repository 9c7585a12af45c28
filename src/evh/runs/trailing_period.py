"""Models like to end a one-word answer with a full stop, which `match` counts as another answer."""

from evh.datasets import find_dataset
from evh.labels import find_labels
from evh.project import Project
from evh.runs.run import Result
from evh.scoring import Output
from evh.scoring.built_in import normalized_text

WITHOUT_STOP = r"(?s)\A(.*?)\.?\s*\Z"  # for --extract


def wrong_by_a_period(project: Project, result: Result) -> int:
    """How many of a run's answers are one that the label accepts, but for a final full stop."""
    run, spec, labels = result.run, result.scoring.scorers[0], result.scoring.labels
    if spec.type != "match" or spec.reads_a_part or labels is None:
        return 0
    with_stop = []
    for output in run.lines("outputs", Output):
        answer = output.output
        if output.status == "ok" and type(answer) is str and answer.rstrip().endswith("."):
            with_stop.append((output.id, normalized_text(answer)))
    if not with_stop:
        return 0
    dataset = find_dataset(project, run.dataset.name)
    column = find_labels(project, dataset, labels.name).column
    count = 0
    for item_id, text in with_stop:
        accepted = set(map(normalized_text, column[dataset.positions[item_id]] or ()))
        count += text not in accepted and text[:-1] in accepted
    return count
