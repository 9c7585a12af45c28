"""One call of `evaluate`, once its arguments are checked: where it works, and what its sheet can do afterwards."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from evh.project import Project, Stopped
from evh.project.progress import listener
from evh.scoring.functions import lending
from evh.views import Sheet
from evh.views.tries import Tries
from evh.workflows.evaluate.calls import Calls
from evh.workflows.evaluate.columns import Columns
from evh.workflows.evaluate.failures import scorers_errors, show_tracebacks
from evh.workflows.evaluate.files import File
from evh.workflows.evaluate.keywords import KeywordDisplay
from evh.workflows.evaluate.live_code import LiveCode
from evh.workflows.evaluate.memory_source import EncodedRows, memory_source
from evh.workflows.evaluate.scorecard_flags import ScorecardFlags
from evh.workflows.evaluate.source import Source
from evh.workflows.evaluate.steps import evaluate_source
from evh.workflows.evaluate.table_source import TableSource

_NOTHING_KEPT = "Nothing was kept. With project=FOLDER, the same call would carry on from the answers so far."


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that an evaluation needs. With no `project` it works in a temporary one, which is gone when it returns."""

    data: list[File] | EncodedRows
    columns: Columns
    flags: ScorecardFlags
    calls: Calls
    dataset: str | None
    limit: int
    project: Project | None
    shows_progress: bool

    def run(self) -> Sheet:
        """Take the ordinary steps, and give the sheet."""
        try:
            return self._run()
        except Stopped as stopped:
            if self.project:
                raise
            raise Stopped(stopped.message, _NOTHING_KEPT) from stopped.__cause__
        finally:
            self.calls.code.note_how_it_ended()

    def _run(self) -> Sheet:
        calls = self.calls
        with self._display(), lending(calls.scorers.functions), self._project() as project:
            with self._source(project) as source:
                sheet = evaluate_source(project, source, self.flags, calls, self.dataset, self.limit)
            behind = sheet._behind
            behind.errors = calls.first_errors | scorers_errors(calls.scorers, sheet)
            show_tracebacks(behind.errors)
            behind.retries = {name: partial(self._try_again, name) for name in calls.arms}
            behind.functions = {scorer.name: scorer.function for scorer in calls.scorers.functions.values()}
            if self.project is None:
                behind.tries()  # They are read now, and remembered, since their files are about to go.
            return sheet

    def _try_again(self, arm: str) -> Tries:
        settings = replace(self.calls.settings, fresh=True)
        calls = Calls(
            arms={arm: self.calls.arms[arm]},
            scorers=self.calls.scorers,
            code=LiveCode(is_stored=self.project is not None),
            settings=settings,
            repeat=self.calls.repeat,
            is_retry=True,
        )
        return replace(self, calls=calls, flags=replace(self.flags, baseline=None), limit=0).run()._behind.tries()

    @contextmanager
    def _display(self) -> Iterator[None]:
        """A door that is listening already, such as the terminal, keeps its own display."""
        token = listener.set(listener.get() or (KeywordDisplay() if self.shows_progress else None))
        try:
            yield
        finally:
            listener.reset(token)

    @contextmanager
    def _project(self) -> Iterator[Project]:
        if self.project:
            yield self.project
            return
        with tempfile.TemporaryDirectory(prefix="evh-") as folder:
            yield Project(folder)

    def _source(self, project: Project) -> AbstractContextManager[Source]:
        if isinstance(self.data, EncodedRows):
            return memory_source(project, self.data, self.columns)
        if not self.columns.describe_a_table:
            from evh.workflows.evaluate.log_source import LogSource

            if logs := LogSource.find(project, self.data, self.columns):
                return nullcontext(logs)
        return nullcontext(TableSource(project, self.data, self.columns, self.dataset))
