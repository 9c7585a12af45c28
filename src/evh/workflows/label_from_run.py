"""Taking a run's answers as labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from evh.labels import Accepts, LabelSet
from evh.labels.sets import set_name, write_labels
from evh.project import Project, ProjectLike, Refused
from evh.project.values import folded_key, is_blank
from evh.runs import read_scorecard
from evh.runs.run import find_run
from evh.scoring import Output
from evh.views.columns import Column


def label_from_run(run: str, name: str, *, dataset: str | None = None, project: ProjectLike = None) -> LabelSet:
    """Make a `model` set of a run's decisions. Only a whole answer labels its item; of repeats, the commonest does.

    Args:
        run: A run's id, or an arm for its latest run.
        name: The new set's name.
        dataset: The dataset. Default: the only one that has this run.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The set. Runs are scored against it only where it is named, or once it is promoted.

    Raises:
        Refused: The name is taken, or the run has no whole answer.
    """
    project = Project.find(project)
    items, found = find_run(project, run, dataset)
    full_name = set_name(project, items, name)
    column = Column(project, found, items, found.arm, read_scorecard(items, project=project))
    answers: list[Accepts | None] = []
    for outputs in found.batches("outputs", Output):
        decided = zip(outputs, column.decisions_of(outputs), strict=True)
        answers += [[said] if output.status == "ok" and not is_blank(said) else None for output, said in decided]
    labels = answers if column.index.one_each else column.index.by_item(answers, _commonest, None)
    if not (labelled := sum(map(bool, labels))):
        raise Refused(f"The run {found.name} has no whole answer, so it labels nothing.")
    made = LabelSet(
        name=full_name,
        dataset=items.link(),
        source="model",
        by=", ".join(found.models if found.config.model else ()) or found.arm,  # A record's `model` may be hidden text.
        counts={"labelled": labelled, "unanswered": found.items - labelled, "not_run": items.items - found.items},
        made_from={"run": found.link()},
        how={"path": column.primary.path, "extract": column.primary.extract} if column.primary.reads_a_part else {},
    )
    return write_labels(project, made, items, labels)


def _commonest(tries: Sequence[Accepts | None]) -> Accepts | None:
    """Tries that are evenly divided settle nothing."""
    answers: list[Any] = [each[0] for each in tries if each]
    classes = list(map(folded_key, answers))
    top = Counter(classes).most_common(2)
    return None if not top or (top[1:] and top[0][1] == top[1][1]) else [answers[classes.index(top[0][0])]]
