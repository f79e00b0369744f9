"""This module sends a query to the engine, and imports DuckDB only if the engine's own SQL does not take it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyarrow as pa

from orefold import _core
from orefold._config import engine_settings
from orefold._cube.parameters import Constant, Parameters
from orefold._errors import UnsupportedQuery

if TYPE_CHECKING:
    from orefold._cube.sql.queries import Database
    from orefold._cube.sql.snapshots import Snapshot

Result = TypeVar("Result")


class Request(NamedTuple):
    """A request is a query with its parameters and its own lookup tables."""

    query: str
    parameters: Parameters
    tables: Mapping[str, Any]


class Querying:
    """This answers one cube's queries, and keeps what it has worked out from the latest snapshot for the next."""

    def __init__(self, cube: _core.Cube, served_as: str | None = None) -> None:
        """A cube that is served as a table has that name in place of `facts`, and columns such as `ts_hour`."""
        self._cube, self._served_as = cube, served_as
        self._latest: Snapshot | None = None

    def snapshot(self) -> _core.Snapshot:
        return self._cube.snapshot()

    def answer(self, request: Request, device: str, max_bytes: int) -> pa.Table:
        core = self.snapshot()
        try:
            return self.answer_in_engine(core, request, device, max_bytes)
        except UnsupportedQuery as error:
            refused = error
        return self._database(core, request, refused).answer(request.query, request.parameters, device, max_bytes)

    def explain(self, request: Request) -> str:
        core = self.snapshot()
        try:
            return self._in_engine(core, request, lambda names: core.explain(request.query, [], names))
        except UnsupportedQuery as error:
            refused = error
        return self._database(core, request, refused).explain(request.query, request.parameters)

    def answer_in_engine(self, core: _core.Snapshot, request: Request, device: str, max_bytes: int) -> pa.Table:
        def run(names: _core.QueryNames) -> pa.Table:
            with engine_settings(device) as settings:
                result = core.sql(request.query, [], names, settings, max_bytes)
            return pa.RecordBatchReader.from_stream(result).read_all()

        return self._in_engine(core, request, run)

    def _in_engine(self, core: _core.Snapshot, request: Request, run: Callable[[_core.QueryNames], Result]) -> Result:
        """Tries the engine again whenever it stops at an aggregate of an expression that some measure has."""
        values = {name: each.in_engine_sql() for name, each in request.parameters.items() if isinstance(each, Constant)}
        if len(values) < len(request.parameters):
            raise UnsupportedQuery("The engine takes no lists.")
        measures: dict[str, str] = {}
        while True:
            try:
                return run(_core.QueryNames(measures, values, self._served_as))
            except UnsupportedQuery as refused:
                if refused.argument in ("", *measures):
                    raise
                if (measure := self.held(core).catalogue.column_meant_by(refused.argument)) is None:
                    raise
                measures[refused.argument] = measure

    def held(self, core: _core.Snapshot) -> "Snapshot":
        from orefold._cube.sql.snapshots import Snapshot

        latest = self._latest
        if latest is None or not latest.core.is_same_as(core):
            latest = self._latest = Snapshot(core, latest, has_periods=self._served_as is not None)
        return latest

    def _database(self, core: _core.Snapshot, request: Request, refused: UnsupportedQuery) -> "Database":
        from orefold._cube.sql.queries import Database

        return Database.of_one_cube(self.held(core), request.tables, None if request.parameters else refused)
