"""This module runs the parts of a query that belong to DuckDB, within the call's limits on time and memory."""

import contextlib
import json
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from orefold._config import current_settings
from orefold._cube.sql.trees import Refusal, aliased, select_node, subquery_table, template
from orefold._errors import LimitError
from orefold._sources.sql_trees import Node, as_statement, cursor, set_time_zone

_WATCH_SECONDS = 0.02
_BATCH_ROWS = 1 << 13

CteScopes = Sequence[list[dict[str, Any]]]  # These are the entries of nested WITH clauses, from the outermost in.


class Session:
    """A session is a connection for one query. It has only the tables that it is given, and one value of `now()`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._tables = 0

    def add_table(self, table: pa.Table) -> str:
        """Registers a table, and returns its name."""
        self._tables += 1
        self._connection.register(name := f"table {self._tables}", table)
        return name

    def texts(self, expressions: Sequence[Node]) -> list[str]:
        """Returns each expression in DuckDB's spelling, which is also its name as a column."""
        selects = [select_node([aliased(expression, "")]) for expression in expressions]
        return [text.removeprefix("SELECT ") for text in self._statements(selects)]

    def columns(self, select: Node, ctes: CteScopes) -> list[str]:
        return self._relation(select, ctes).columns

    def can_bind(self, select: Node, ctes: CteScopes) -> bool:
        try:
            self._relation(select, ctes)
        except duckdb.BinderException:
            return False
        return True

    def run(self, select: Node, ctes: CteScopes, max_bytes: int | None = None) -> pa.Table:
        """Returns a query's result, in which wide integers are `int64` if they fit."""
        relation = self._relation(select, ctes)
        is_wide = [str(kind) == "HUGEINT" for kind in relation.types]
        reader, batches, size = relation.to_arrow_reader(_BATCH_ROWS), [], 0
        for batch in reader:
            batches.append(batch)
            size += batch.get_total_buffer_size()
            if max_bytes is not None and size > max_bytes:
                raise LimitError(f"The result is over {max_bytes >> 20} MiB, which is the limit. Add LIMIT.")
            if len(batches) > 1:
                current_settings().require_memory(size, "a result (LIMIT shortens it)")
        table = pa.Table.from_batches(batches, reader.schema)
        for position in (position for position, wide in enumerate(is_wide) if wide):
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(position, table.field(position).name, table[position].cast(pa.int64()))
        return table

    def _relation(self, select: Node, ctes: CteScopes) -> duckdb.DuckDBPyRelation:
        for entries in filter(None, reversed(ctes)):
            if select["cte_map"]["map"]:
                select = select_node([template("*")], subquery_table(select, "query"))
            select = select | {"cte_map": {"map": entries}}
        return self._connection.sql(self._statements([select])[0])

    def _statements(self, selects: Sequence[Node]) -> list[str]:
        trees = [json.dumps(as_statement(select)) for select in selects]
        calls = ", ".join(["json_deserialize_sql(?)"] * len(trees))
        return list(self._connection.execute(f"SELECT {calls}", trees).fetchall()[0]) if trees else []


def _cause(error: Exception) -> str:
    """Returns DuckDB's message, without the lines that quote the rewritten query."""
    return re.sub(r"^[\w ]+ Error: ", "", re.split(r"\n+LINE \d+:|\n\s*Candidate functions", str(error))[0].strip())


@contextlib.contextmanager
def _watched(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Calls the caller's watch while DuckDB works, and interrupts that if it raises."""
    watch, ended = current_settings().watch, threading.Event()
    raised: list[BaseException] = []

    def keep_watch() -> None:
        while watch and not ended.wait(_WATCH_SECONDS):
            try:
                watch("Querying", 0, 0, 0)
            except BaseException as error:  # noqa: BLE001 (it is raised again on the caller's thread)
                raised.append(error)
                connection.interrupt()

    thread = threading.Thread(target=keep_watch, daemon=True)
    if watch:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        if watch:
            thread.join()
        if raised:
            raise raised[0]


@contextlib.contextmanager
def session_in(zone: str) -> Iterator[Session]:
    """Opens a session with this time zone, and turns DuckDB's errors into ours."""
    try:
        with cursor(current_settings().host_memory()) as connection, _watched(connection):
            set_time_zone(connection, zone)
            connection.begin()
            yield Session(connection)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and type(error) is not OSError:
            raise  # Only a plain one comes from DuckDB, through a stream of Arrow.
        if "Out of Memory" in str(error):
            raise LimitError("The query's windows, joins or sorting need more than the memory limit.") from None
        raise Refusal(_cause(error)) from None
