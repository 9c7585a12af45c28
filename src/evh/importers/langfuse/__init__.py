"""Traces from a Langfuse server, or from one of its exports."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from evh.importers.langfuse.selection import TraceQuery
from evh.importers.query import parse_query
from evh.importers.record import Record
from evh.importers.traces.importer import TraceImporter, result_of

__all__ = ["LangfuseTraces"]


class LangfuseTraces(TraceImporter):
    """A record for each trace, with its scores as the outcome."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        asked = parse_query(query, TraceQuery)
        if asked.path is None:
            return self._from_server(asked)
        from evh.importers.langfuse.exports import export_rows, exported_trace

        build = partial(exported_trace, _site(asked) if asked.base_url else None)
        return self._counted(self._from_rows(export_rows(asked.path, asked, self._keeps), asked.window, build))

    def _from_server(self, asked: TraceQuery) -> Iterator[Record]:
        from evh.importers.langfuse.api import Server, connect

        with connect(_site(asked)) as service:
            self.details["base_url"] = service.url
            yield from self._counted(map(result_of, Server(service, asked, self._keeps, self.details).traces()))


def _site(asked: TraceQuery) -> str:
    from evh.importers.http import base_url

    return base_url("base_url", asked.base_url, ["LANGFUSE_BASE_URL", "LANGFUSE_HOST"], "https://cloud.langfuse.com")
