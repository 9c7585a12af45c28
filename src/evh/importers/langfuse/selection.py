"""Which of Langfuse's traces are asked for, and from where."""

from evh.importers.query import Query


class TraceQuery(Query, frozen=True, kw_only=True):
    """The query of the importer `langfuse`."""

    name: str | None = None
    environment: list[str] = []  # any of these  # noqa: RUF012
    tags: list[str] = []  # all of these  # noqa: RUF012
    base_url: str | None = None
    path: str | None = None

    @property
    def has_filters(self) -> bool:
        """Whether it asks for less than every trace in the window."""
        return bool(self.name or self.environment or self.tags)

    def matches(self, name: str | None, environment: str | None, tags: list[str] | None) -> bool:
        """Whether a trace passes the filters."""
        return (
            (not self.name or name == self.name)
            and (not self.environment or environment in self.environment)
            and set(self.tags) <= set(tags or ())
        )
