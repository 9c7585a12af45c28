"""The steps' messages name flags, such as `--max-cost`. A caller in Python is told the keyword, `max_cost=`."""

from collections.abc import Iterator
from contextlib import contextmanager

from evh.project import Refused, Stopped
from evh.project.flag_names import with_flags_as
from evh.project.progress import listener
from evh.project.progress_bar import ProgressBar

_SAME_NAME = (
    "input output expected judge judge_model context id scorer extract decision messages margin cluster_by arm_by "
    "repeat_by score_from score_map baseline cost latency rows encoding repeat concurrency max_cost"
)
_KEYWORDS = {
    **{f"--{name.replace('_', '-')}": f"{name}=" for name in _SAME_NAME.split()},
    "--field": "fields=",
    "--dataset-id": "dataset=",
    "--fresh": "fresh=True",
    "--until-decided": "until_decided=True",
}


def with_keywords(text: str) -> str:
    """The text with each flag that `evaluate` has a keyword for replaced by that."""
    return with_flags_as(_KEYWORDS, text)


class KeywordDisplay(ProgressBar):
    """The display for a caller in Python."""

    def note(self, text: str) -> None:
        """Print a note. What follows its first line, such as a traceback, is not evh's to change."""
        first, newline, rest = text.partition("\n")
        super().note(with_keywords(first) + newline + rest)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Reword the errors of the block, unless it runs under a door that has flags, such as the terminal."""
    try:
        yield
    except (Refused, Stopped) as error:
        if listener.get() is None:
            if isinstance(error, Refused):  # A stop may quote the user's own exception.
                error.message = with_keywords(error.message)
            error.hint = error.hint and with_keywords(error.hint)
            error.args = error.message, error.hint
        raise
