"""Which of Langfuse's traces are asked for, and from where."""

from evh.importers.query import Query


class TraceQuery(Query, frozen=True, kw_only=True):
    name: str | None = None
    environment: list[str] = []  # any of these  # noqa: RUF012
    tags: list[str] = []  # all of these  # noqa: RUF012
    base_url: str | None = None
    path: str | None = None

    @property
    def filters(self) -> bool:
        return bool(self.name or self.environment or self.tags)

    def takes(self, name: str | None, environment: str | None, tags: list[str] | None) -> bool:
        return (
            (not self.name or name == self.name)
            and (not self.environment or environment in self.environment)
            and set(self.tags) <= set(tags or ())
        )
