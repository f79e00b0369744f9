"""This module sends a query to the engine, and imports DuckDB only if the engine's own SQL does not take it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyarrow as pa

from orefold import _core
from orefold._config import engine_settings
from orefold._errors import UnsupportedQuery

if TYPE_CHECKING:
    from orefold._cube.sql.snapshots import Snapshot

Result = TypeVar("Result")


class Request(NamedTuple):
    """A request is a query with its parameters and its own lookup tables."""

    query: str
    parameters: Any
    tables: Mapping[str, Any]


class Querying:
    """This answers one cube's queries, and keeps what it has worked out from the latest snapshot for the next."""

    def __init__(self, cube: _core.Cube) -> None:
        self._cube = cube
        self._latest: Snapshot | None = None

    def answer(self, request: Request, device: str, max_bytes: int) -> pa.Table:
        def in_engine(core: _core.Snapshot, measures: dict[str, str]) -> pa.Table:
            with engine_settings(device) as settings:
                result = core.sql(request.query, [], measures, settings, max_bytes)
            return pa.RecordBatchReader.from_stream(result).read_all()

        def with_duckdb(snapshot: "Snapshot", refused: UnsupportedQuery | None) -> pa.Table:
            from orefold._cube.sql import queries

            return queries.answer(snapshot, *request, refused, device, max_bytes)

        return self._either(request, in_engine, with_duckdb)

    def explain(self, request: Request) -> str:
        def with_duckdb(snapshot: "Snapshot", refused: UnsupportedQuery | None) -> str:
            from orefold._cube.sql import queries

            return queries.explain(snapshot, *request, refused)

        return self._either(request, lambda core, measures: core.explain(request.query, [], measures), with_duckdb)

    def _either(
        self,
        request: Request,
        in_engine: Callable[[_core.Snapshot, dict[str, str]], Result],
        with_duckdb: Callable[["Snapshot", UnsupportedQuery | None], Result],
    ) -> Result:
        """Tries the engine again whenever it stops at an aggregate of an expression that some measure has."""
        core, measures, refused = self._cube.snapshot(), dict[str, str](), None
        while request.parameters is None:
            try:
                return in_engine(core, measures)
            except UnsupportedQuery as error:
                refused = error
            if (
                refused.argument in ("", *measures)
                or (measure := self._held(core).catalogue.column_meant_by(refused.argument)) is None
            ):
                break
            measures[refused.argument] = measure
        return with_duckdb(self._held(core), refused)

    def _held(self, core: _core.Snapshot) -> "Snapshot":
        from orefold._cube.sql.snapshots import Snapshot

        latest = self._latest
        if latest is None or not latest.core.is_same_as(core):
            latest = self._latest = Snapshot(core, latest)
        return latest
