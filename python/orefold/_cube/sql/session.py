"""This module gives the parts of a query to DuckDB as trees, within the call's limits on time and memory."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import pyarrow as pa

from orefold._config import current_settings
from orefold._cube.sql.connection import Connection, our_errors
from orefold._cube.sql.statement import too_deep
from orefold._cube.sql.trees import Refusal, aliased, select_node, subquery_table, template
from orefold._sources.sql_trees import Node, as_statement, row_of

CteScopes = Sequence[list[dict[str, Any]]]  # These are the entries of nested WITH clauses, from the outermost in.


def _statements(selects: Sequence[Node]) -> list[str]:
    if not selects:
        return []
    trees = [json.dumps(as_statement(select)) for select in selects]
    with our_errors():
        return list(row_of(f"SELECT {', '.join(['json_deserialize_sql(?)'] * len(trees))}", trees))


def texts_of(expressions: Sequence[Node]) -> list[str]:
    """Returns each expression in DuckDB's spelling, which is also its name as a column."""
    return [
        text.removeprefix("SELECT ") for text in _statements([select_node([aliased(each, "")]) for each in expressions])
    ]


def _with_ctes(select: Node, ctes: CteScopes) -> str:
    for entries in filter(None, reversed(ctes)):
        if select["cte_map"]["map"]:
            select = select_node([template("*")], subquery_table(select, "query"))
        select = select | {"cte_map": {"map": entries}}
    return _statements([select])[0]


class Session:
    """A session serves one query."""

    def __init__(self, connection: Connection, zone: str) -> None:
        self._connection, self.zone = connection, zone
        self._tables = 0

    def add_table(self, table: pa.Table) -> str:
        """Registers a table, and returns its name."""
        self._tables += 1
        self._connection.register(name := f"table {self._tables}", table)
        return name

    def columns(self, select: Node, ctes: CteScopes) -> list[str]:
        return self._connection.columns(_with_ctes(select, ctes))

    def unbound_in(self, select: Node, ctes: CteScopes) -> str | None:
        """Returns `None` if a query binds, and otherwise the name of any column or table that it lacks."""
        try:
            self.columns(select, ctes)
        except Refusal as error:
            found = re.search(r'Referenced (?:column|table) "(.*?)" (?:was )?not found', str(error))
            return found[1] if found else ""
        return None

    def run(self, select: Node, ctes: CteScopes, max_bytes: int | None = None) -> pa.Table:
        return self._connection.run(_with_ctes(select, ctes), max_bytes)


@contextlib.contextmanager
def session_in(zone: str) -> Iterator[Session]:
    """Opens a session with this time zone. A caller that watches it gets one that can always be stopped."""
    settings = current_settings()
    with contextlib.ExitStack() as stack:
        if settings.watch:
            from orefold._cube.sql.worker import borrowed_worker

            connection = cast(Connection, stack.enter_context(borrowed_worker(settings.host_memory(), settings.watch)))
        else:
            connection = Connection(settings.host_memory())
        connection.begin(zone)
        try:
            yield Session(connection, zone)
        except RecursionError:
            raise too_deep() from None
        finally:
            if not settings.watch or cast(Any, connection).is_ready:
                connection.end()
