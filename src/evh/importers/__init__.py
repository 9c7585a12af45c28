"""Importers read a source and give records.

Start with `record`, which says what a record and an importer are. `registry` finds an importer by its name, `query`
checks what it is asked for, and `contract` checks what it gives. The other modules are the built-in importers.
"""

from evh.importers.query import Query, Window, parse_query
from evh.importers.record import Importer, Record
from evh.importers.sample import Sample
from evh.project.ids import safe_id

__all__ = ["Importer", "Query", "Record", "Sample", "Window", "parse_query", "safe_id"]
