"""Importers read a source and give records."""

from evh.importers.query import Query, Window, parse_query
from evh.importers.record import Importer, Record, safe_id
from evh.importers.sample import Sample

__all__ = ["Importer", "Query", "Record", "Sample", "Window", "parse_query", "safe_id"]
