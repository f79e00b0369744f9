"""DuckDB on the raw rows, as the judge of a cube's answers."""

import datetime
import math

import pytest


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _plain(value):
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    return datetime.datetime.combine(value, datetime.time()) if isinstance(value, datetime.date) else value


def _rank(value):
    is_nan = isinstance(value, float) and math.isnan(value)
    if value is None or is_nan:
        return (1 + is_nan, 0)
    if isinstance(value, tuple):
        return (0, tuple(map(_rank, value)))
    return (0, float(f"{round(value, 9):.6g}") if isinstance(value, float) else value)


def _agree(ours, theirs):
    if not isinstance(ours, float) or not isinstance(theirs, float):
        return ours == theirs and isinstance(ours, float) == isinstance(theirs, float)
    return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(ours) and math.isnan(theirs))


def _is_ordered(query):
    """An ORDER BY within brackets is not the query's own."""
    last = query.rpartition("ORDER BY")
    return bool(last[1]) and last[2].count(")") <= last[2].count("(") and last[0].count("(") == last[0].count(")")


class Oracle:
    def __init__(self, facts, tables=None):
        self._connection = pytest.importorskip("duckdb").connect(config={"threads": 1})
        for name, table in {"facts": facts, **(tables or {})}.items():
            self._connection.register("given", table)
            self._connection.execute(f"CREATE TABLE {name} AS SELECT * FROM given")
        self._connection.unregister("given")
        self._answers = {}

    def drop(self, condition):
        self._answers = {}
        return self._connection.execute(f"DELETE FROM facts WHERE {condition}").fetchone()[0]

    def execute(self, statement):
        self._answers = {}
        self._connection.execute(statement)

    def check(self, cube, query, params=None, **options):
        self.check_rows(rows_of(cube.sql(query, params, **options)), query, params)

    def check_rows(self, found, query, params=None):
        """DuckDB rounds at each step of a sum of floats, so those agree only closely."""

        def comparable(rows):
            rows = [tuple(map(_plain, row)) for row in rows]
            return rows if _is_ordered(query) else sorted(rows, key=lambda row: tuple(map(_rank, row)))

        if params or query not in self._answers:
            self._answers[query] = comparable(rows_of(self._connection.sql(query, params=params).to_arrow_table()))
        ours, theirs = comparable(found), self._answers[query]
        assert len(ours) == len(theirs), query
        for our_row, their_row in zip(ours, theirs, strict=True):
            assert our_row == their_row or all(map(_agree, our_row, their_row)), (query, our_row, their_row)
