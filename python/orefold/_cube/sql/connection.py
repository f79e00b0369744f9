"""This module runs SQL text in a DuckDB that has only the tables it is given, and turns its errors into ours."""

import contextlib
import re
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from orefold import _core
from orefold._cube.sql.trees import Refusal
from orefold._errors import LimitError
from orefold._sources.sql_trees import cursor, set_time_zone, with_standard_zones

OUT_OF_MEMORY = "DuckDB's part of the query needs more than the memory limit."

_BATCH_ROWS = 1 << 13
_SQLSTATES = {  # DuckDB's errors are told apart by how they start.
    "Binder Error: Referenced column": "42703",
    "Binder Error: No function": "42883",
    "Binder": "42000",
    "Catalog": "42704",
    "Conversion": "22P02",
    "Not implemented": "0A000",
    "Out of Range": "22003",
    "Parser": "42601",
}


@contextlib.contextmanager
def our_errors() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, RuntimeError, MemoryError) as error:
        if isinstance(error, LimitError):
            raise
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if isinstance(error, MemoryError) or re.search("Out of Memory|bad_alloc", str(error)):
            raise LimitError(OUT_OF_MEMORY) from None
        # The lines that are left out would quote the rewritten query.
        text = re.split(r"\n+LINE \d+:|\n\s*Candidate functions| when casting from source column", str(error))[0]
        sqlstate = next((code for start, code in _SQLSTATES.items() if text.startswith(start)), "22000")
        raise Refusal(re.sub(r"^[\w ]+ Error: ", "", text.strip()), None, sqlstate) from None


class Connection:
    """A connection serves one query at a time, with one value of `now()` from `begin` to `end`."""

    def __init__(self, memory_limit: int) -> None:
        self.memory_limit = memory_limit

    def begin(self, zone: str) -> None:
        with our_errors():
            self._cursor = cursor(self.memory_limit)
            set_time_zone(self._cursor, zone)
            self._cursor.begin()

    def end(self) -> None:
        self._cursor.close()

    def register(self, name: str, table: pa.Table) -> None:
        with our_errors():
            self._cursor.register(name, table)

    def columns(self, query: str) -> list[str]:
        with our_errors():
            return self._cursor.sql(query).columns

    def run(self, query: str, max_bytes: int | None) -> pa.Table:
        """Returns a query's result, in which wide integers are `int64` if they fit."""
        with our_errors():
            relation = self._cursor.sql(query)
            wide = [position for position, kind in enumerate(relation.types) if str(kind) == "HUGEINT"]
            reader, batches, size = relation.to_arrow_reader(_BATCH_ROWS), [], 0
            for batch in reader:
                batches.append(batch)
                size += batch.get_total_buffer_size()
                if max_bytes is not None and size > max_bytes:
                    raise LimitError(f"The result is over {max_bytes >> 20} MiB, which is the limit. Add LIMIT.")
                _core.require_memory(self.memory_limit, size, "a result (LIMIT shortens it)")
        table = with_standard_zones(pa.Table.from_batches(batches, reader.schema))
        for position in wide:
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(position, table.field(position).name, table[position].cast(pa.int64()))
        return table
