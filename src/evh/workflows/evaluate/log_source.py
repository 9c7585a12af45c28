"""Other tools' logs as a source."""

import shlex

import msgspec

from evh.captures import Capture
from evh.importers.logs import SUMMARY, LogSummary, find_logs
from evh.importers.trials import ARMS
from evh.project import Project, Refused
from evh.project.errors import unknown
from evh.project.hashing import hash_value
from evh.project.manifests import name_from
from evh.project.progress import note
from evh.runs.config import Recording
from evh.scoring import ScorerSpec
from evh.workflows.evaluate.columns import Columns
from evh.workflows.evaluate.files import File, hash_files, origin_of
from evh.workflows.evaluate.source import CaptureRequest, Contents

MOST_SUGGESTED = 5  # fields


class LogSource:
    """Logs of Inspect AI, promptfoo or lm-evaluation-harness, or folders of them."""

    def __init__(self, project: Project, files: list[File], logs: list[str], columns: Columns) -> None:
        self._files = files
        self._logs = logs
        self._columns = columns
        self.origin = origin_of(project, files)

    @classmethod
    def find(cls, project: Project, files: list[File], columns: Columns) -> "LogSource | None":
        """The source, or None if no file is a log. Logs and tables together are refused."""
        found = {file.path: find_logs(file.path) for file in files}
        logs = [log for in_file in found.values() for log in in_file]
        if not logs:
            return None
        for path, in_file in found.items():
            if not in_file:
                raise Refused(f"{logs[0]} is a tool's log, and {path} is not.", "Give only logs, or only tables.")
        return cls(project, files, logs, columns)

    def capture_request(self) -> CaptureRequest:
        """The arms may be named after the files, so their paths count as much as their bytes."""
        options = {
            "arms": [file.arm or "" for file in self._files] if any(file.arm for file in self._files) else None,
            "by_id": self._columns.id is not None,
            "score_map": self._columns.score_map,
            "fields": self._columns.fields,
        }
        query = {key: value for key, value in options.items() if value}
        content = hash_value([hash_files(self._logs), self.origin, query])
        return CaptureRequest(f"logs-{content[:8]}", "logs", {"path": [file.path for file in self._files], **query})

    def contents(self, capture: Capture) -> Contents:
        """Read the arms and the scorers from the capture's summary."""
        summary = msgspec.json.decode(capture.details[SUMMARY], type=LogSummary)
        for text in summary.notes:
            note(text)
        if summary.categories and not self._columns.fields:
            flags = shlex.join(["--field", *summary.categories[:MOST_SUGGESTED]])
            note(f"To see on which kinds of item the arms differ, add: {flags}")
        chosen = [name_from(name) for name in self._columns.score_from]
        for name in chosen:
            if name not in summary.scorers:
                raise unknown("score", name, summary.scorers, "the logs", "They hold none.")
        scorers = [
            ScorerSpec(
                name=name,
                type="recorded",
                range=(0.0, 1.0) if name in summary.shares else None,
                lower_is_better=name in summary.lower_is_better or None,
            )
            for name in chosen or summary.scorers
        ]
        arms = {
            arm: Recording(capture.name, field="output", trials=f"{ARMS}.{arm}", whole_outputs=True)
            for arm in summary.arms
        }
        has_tasks = len(summary.tasks) > 1
        fields = list(dict.fromkeys([*self._columns.fields, *(["task"] if has_tasks else [])]))
        name = "tasks" if has_tasks else name_from(summary.tasks[0] or self._files[0].stem)
        return Contents(name, arms, fields, summary.has_expected, scorers)
