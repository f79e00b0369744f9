"""This module works out a pivot table with DuckDB on the raw rows, by one plain GROUP BY for each kind of cell."""

import math

import pytest


def label(expression):
    """Returns the SQL for a member's text."""
    return f"coalesce(CAST({expression} AS VARCHAR), 'NULL')"


def assert_agree(ours, theirs):
    """Integers must be equal. DuckDB rounds at each step of a sum of floats, so those agree only closely."""

    def agree(one, other):
        if isinstance(other, int):
            return one == other
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(one) and math.isnan(other))

    assert ours.keys() == theirs.keys()
    assert {key: (ours[key], theirs[key]) for key in ours if not agree(ours[key], theirs[key])} == {}


def within(cells, paths):
    """Returns the cells of the grand total and of these rows."""
    kept = {(), *paths}
    return {(path, name): number for (path, name), number in cells.items() if path in kept}


def compared(current, previous, is_sum):
    """Returns both periods' cells, with their changes. An empty sum counts as zero."""
    cells = current | {(path, f"{name}, previous"): number for (path, name), number in previous.items()}
    for path, name in current.keys() | previous.keys() if is_sum else current.keys() & previous.keys():
        before = previous.get((path, name), 0)
        change = cells[path, f"{name}, change"] = current.get((path, name), 0) - before
        if before > 0 and current.get((path, name), 0) >= 0:
            cells[path, f"{name}, change %"] = change / before
    return cells


class PivotOracle:
    def __init__(self, facts, zone="UTC"):
        self._connection = pytest.importorskip("duckdb").connect(config={"threads": 1})
        self._connection.execute(f"SET TimeZone = '{zone}'")
        self._connection.register("given", facts)
        self._connection.execute("CREATE TABLE facts AS SELECT * FROM given")

    def rows(self, query, *params):
        return self._connection.execute(query, params).fetchall()

    def members(self, query, *params):
        """Returns the first column as paths."""
        return [(row[0],) for row in self.rows(query, *params)]

    def cells(self, rows, values, column=None, where="true"):
        """`rows` and `column` are expressions. `values` has SQL by label, or is a list of labels that are SQL."""
        values = values if isinstance(values, dict) else {value: value for value in values}
        cells = {}
        for depth in range(len(rows) + 1):
            for prefix in [f"{label(column)} || ': '", "'Total: '"] if column else ["''"]:
                outputs = ", ".join([prefix, *map(label, rows[:depth]), *values.values()])
                for start, *record in self.rows(f"SELECT {outputs} FROM facts WHERE {where} GROUP BY ALL"):
                    numbers = zip(values, record[depth:], strict=True)
                    path = tuple(record[:depth])
                    cells |= {(path, start + name): number for name, number in numbers if number is not None}
        return cells
