"""The sheet as a Python program gets it: the plain data, with methods for notebooks and tests."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

from evh.project import Refused
from evh.views import sheet_data
from evh.views.tries import Tries

if TYPE_CHECKING:
    import pandas


class Sheet(sheet_data.Sheet, dict=True):
    """Items down, arms across, and each arm's figures and verdicts."""

    def reading(self, read_tries: Callable[[], Tries]) -> Self:
        """For evh's own use: say where the tries behind the figures come from."""
        vars(self)["_read_tries"] = read_tries
        return self

    def with_session(
        self, errors: Mapping[str, BaseException], retries: Mapping[str, Callable[[], "Sheet"]], *, read_now: bool
    ) -> Self:
        """For evh's own use: add what only the call that made the sheet knows."""
        vars(self).update(_errors=dict(errors), _retries=retries)
        if read_now:
            vars(self)["_tries"] = vars(self).pop("_read_tries")()
        return self

    @cached_property
    def _tries(self) -> Tries:
        read: Callable[[], Tries] | None = vars(self).get("_read_tries")
        if read is None:
            raise Refused("A copy of a sheet has only its figures.", "Use the one that `evaluate` returned.")
        return read()

    @property
    def errors(self) -> dict[str, BaseException]:
        """The first exception of each arm or scorer that raised, by its name. `raise` one to see or debug it."""
        return dict(vars(self).get("_errors", {}))

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame with a row for each item, arm and try."""
        import pandas

        return pandas.DataFrame(self._tries.columns())
