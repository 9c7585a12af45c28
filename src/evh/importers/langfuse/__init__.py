"""Traces from a Langfuse server, or from its exports and downloads.

Start here. `api`, `exports` and `downloads` each fetch rows, and `rows` makes a trace of them.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from evh.importers.langfuse.selection import TraceQuery
from evh.importers.query import parse_query
from evh.importers.record import Record
from evh.importers.traces.importer import TraceImporter, result_of

__all__ = ["LangfuseTraces"]


class LangfuseTraces(TraceImporter):
    """The importer `langfuse`: a record for each trace, with its scores as the outcome.

    From a server it uses the v2 observations API, or the older trace API where that is missing. It finds a score
    however late it came, and an observation up to 7 days outside the window. Metadata is not captured.

    Files may be a blob storage export in Parquet, CSV, JSON or JSONL, or a download from a trace's page or a table. A
    download of the table of traces has no steps, so its records have no `model` or `tool_calls`.

    Args:
        sample: Which traces to keep. By default, all.
        executor: Where traces from files are converted. By default, in processes on this machine.
    """

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """Read the traces that began in the query's window.

        Args:
            query: `path` names files to read, and otherwise `base_url` is the server. `name`, `environment` and
                `tags` choose traces. `since` and `until` are the window.

        Returns:
            The records, oldest first.

        Raises:
            Refused: The query is wrong, a file is not Langfuse's, or the server cannot be read.
        """
        trace_query = parse_query(query, TraceQuery)
        if trace_query.path is None:
            return self._from_server(trace_query)
        from evh.importers.langfuse.exports import export_rows, exported_trace

        build = partial(exported_trace, _site(trace_query) if trace_query.base_url else None)
        rows = export_rows(trace_query.path, trace_query, self._keeps)
        return self._counted(self._from_rows(rows, trace_query.window, build))

    def _from_server(self, trace_query: TraceQuery) -> Iterator[Record]:
        from evh.importers.langfuse.api import Server, connect

        with connect(_site(trace_query)) as service:
            self.details["base_url"] = service.url
            server = Server(service, trace_query, self._keeps, self.details)
            yield from self._counted(map(result_of, server.traces()))


def _site(trace_query: TraceQuery) -> str:
    from evh.importers.http import base_url

    return base_url(
        "base_url", trace_query.base_url, ["LANGFUSE_BASE_URL", "LANGFUSE_HOST"], "https://cloud.langfuse.com"
    )
