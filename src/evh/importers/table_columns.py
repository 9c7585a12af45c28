"""The columns that the files of a row importer's query have."""

from collections.abc import Iterable, Iterator
from itertools import chain

from evh.importers.column_mapping import Column
from evh.project.errors import Refused, listed, unknown
from evh.project.values import MISSING
from evh.tables.table import Names, Row, Table, split_column
from evh.tables.times import DateOrder, date_order_of, is_short_date


class TableColumns:
    """Knows the columns of each file's first rows. Only a column that those lack makes it read further.

    Args:
        first_columns: Each table with the columns of its first rows, or None if it has no rows.
        name: What to call the files in a message.
    """

    def __init__(self, first_columns: Iterable[tuple[Table, Names | None]], name: str) -> None:
        self.name = name
        self.by_table: dict[Table, Names] = {}
        self.known: Names = {}
        for table, names in first_columns:
            if names is not None:
                self._learn(table, names)
        if not self.by_table:
            raise Refused(f"{name} is empty: it has no rows.")

    def _learn(self, table: Table, names: Names) -> None:
        self.by_table.setdefault(table, {}).update(names)
        self.known.update(names)

    def has(self, name: str) -> bool:
        """Whether a column, or the start of a dotted path, has been seen in any file."""
        return split_column(name, self.known) is not None

    def listing(self) -> str:
        """A sentence that lists the columns."""
        return f"The columns are: {listed(list(self.known))}."

    def column(self, name: str, table: Table) -> Column:
        """A column or dotted path, as this table spells it."""
        found = split_column(name, self.by_table[table]) or split_column(name, self.known)
        return Column(*found) if found else Column(name)

    def require(self, name: str) -> None:
        """Refuse a column or dotted path that no row of any file has."""
        found = split_column(name, self.known)
        if found and not found[1]:
            return
        for table in self.by_table:
            for rows in _row_batches(table):
                self._learn(table, dict.fromkeys(chain(*rows)))
                if any(value is not MISSING for value in self.column(name, table).of(rows)):
                    return
        first_row = next(_row_batches(next(iter(self.by_table))))[0]
        paths = [f"{key}.{step}" for key, value in first_row.items() if type(value) is dict for step in value]
        raise unknown("column", name, [*self.known, *(paths if "." in name else ())], self.name)

    def date_order(self, name: str | None) -> DateOrder | None:
        """The order that the first file's dates show, if they are written as 25/03/2026 is."""
        if not name:
            return None
        table = next(iter(self.by_table))
        column = self.column(name, table)
        batches = map(column.within, table.column(column.key))
        first = next(batches, [])
        if not any(map(is_short_date, first)):
            return None
        return date_order_of(chain(first, chain.from_iterable(batches)))


def _row_batches(table: Table) -> Iterator[list[Row]]:
    return (batch.rows() for batch in table.batches() if len(batch))
