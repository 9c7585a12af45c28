"""Traces from a Langfuse server, or from one of its exports."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from evh.importers.langfuse.selection import TraceQuery
from evh.importers.query import parse_query
from evh.importers.record import Record
from evh.importers.traces.tree import TraceImporter

__all__ = ["LangfuseTraces"]


class LangfuseTraces(TraceImporter):
    """A record for each trace, with its scores as the outcome."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        asked = parse_query(query, TraceQuery)
        if asked.path is None:
            return self._from_server(asked)
        from evh.importers.langfuse.exports import exported_traces

        return self._records(exported_traces(asked.path, asked, self._keeps, _site(asked) if asked.base_url else None))

    def _from_server(self, asked: TraceQuery) -> Iterator[Record]:
        from evh.importers.langfuse.api import Server, connect

        with connect(_site(asked)) as service:
            self.details["base_url"] = service.url
            yield from self._records(Server(service, asked, self._keeps, self.details).traces())


def _site(asked: TraceQuery) -> str:
    from evh.importers.http import base_url

    settings = {"base_url": asked.base_url} | {name: os.getenv(name) for name in ("LANGFUSE_BASE_URL", "LANGFUSE_HOST")}
    return next((base_url(url, name) for name, url in settings.items() if url), "https://cloud.langfuse.com")
