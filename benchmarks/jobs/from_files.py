"""Whole jobs from a file or a table: cubes beside DuckDB's GROUP BY, and first passes beside decoding."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import orefold as of
from benchmarks.harness import JOBS, Run, show_target
from benchmarks.workloads import blobs, text_log

ROWS = 20_000_000
CLUSTERS = 23


@dataclasses.dataclass(frozen=True)
class Grouping:
    """This is one cube, which both sides build."""

    grain: str
    keys: list[str]
    where: str | None = None
    derive: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def measures(self) -> list[str]:
        return ["bytes", *(self.derive or ["ms"])]

    def cube(self, data: Any) -> of.Cube:
        rows = of.scan(data, where=self.where, derive=self.derive) if self.where else data
        return of.Cube.build(rows, [f"ts:{self.grain}", *self.keys], self.measures, rollups=None, device="cpu")

    def query(self, rows: str, is_raw: bool) -> str:
        values = [self.derive.get(name, name) if is_raw else name for name in self.measures]
        aggregates = [f"{function}({value})" for value in values for function in ("count", "sum", "min", "max")]
        outputs = ", ".join([f"date_trunc('{self.grain}', ts)", *self.keys, "count(*)", *aggregates])
        return f"SELECT {outputs} FROM {rows} {f'WHERE {self.where}' if is_raw and self.where else ''} GROUP BY ALL"


MANY_CELLS = Grouping("hour", ["country", "customer", "status"])
FEW_CELLS = Grouping("day", ["status"])
EXPRESSIONS = {"where": "status <> 'status 1' AND bytes > 1000", "derive": {"rate": "bytes / (1 + ms)"}}


def _have_same_cells(connection: Any, ours: pa.Table, theirs: pa.Table) -> bool:
    """DuckDB's sums of floats are not exact."""
    names = [f"c{number}" for number in range(ours.num_columns)]
    tests = [
        f"abs(a.{name} - b.{name}) <= 1e-9 * abs(b.{name})" if pa.types.is_floating(kind) else f"a.{name} = b.{name}"
        for name, kind in zip(names, ours.schema.types, strict=True)
    ]
    connection.register("a", ours.rename_columns(names)).register("b", theirs.rename_columns(names))
    [[matches]] = connection.sql(f"SELECT count(*) FROM a JOIN b ON {' AND '.join(tests)}").fetchall()
    return bool(matches == len(ours) == len(theirs))


def _compare(run: Run, label: str, data: Any, grouping: Grouping, target: float) -> None:
    import duckdb

    connection = duckdb.connect(config={"threads": run.threads}).execute("SET enable_progress_bar = false")
    if not isinstance(data, Path):
        connection.register("given", data)
    query = grouping.query(f"'{data}'" if isinstance(data, Path) else "given", is_raw=True)
    calls = {"ours": lambda: grouping.cube(data), "DuckDB": lambda: connection.sql(query).to_arrow_table()}
    ours, theirs = run.time_in_turns(calls).values()
    ratio = theirs.seconds / ours.seconds
    show_target(
        label, f"{ours.seconds:.3f} s against {theirs.seconds:.3f} s, {ratio:.2f}x", f"{target}x", ratio >= target
    )
    cells = ours.result.sql(grouping.query("facts", is_raw=False))
    run.check(f"the {len(cells):,} cells are DuckDB's", _have_same_cells(connection, cells, theirs.result))


@contextmanager
def _written(table: pa.Table, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        write = pyarrow.csv.write_csv if name.endswith(".csv") else pyarrow.parquet.write_table
        write(table, path := Path(folder, name))
        yield path


def from_parquet(run: Run) -> None:
    with _written(text_log(ROWS), "log.parquet") as path:
        _compare(run, "many cells", path, MANY_CELLS, 2)
        _compare(run, "few cells", path, FEW_CELLS, 1)
        _compare(run, "many, filtered", path, dataclasses.replace(MANY_CELLS, **EXPRESSIONS), 1.5)
        _compare(run, "few, filtered", path, dataclasses.replace(FEW_CELLS, **EXPRESSIONS), 1.5)


def from_tables(run: Run) -> None:
    table = text_log(ROWS)
    _compare(run, "Arrow", table, MANY_CELLS, 2.5)
    _compare(run, "pandas", table.to_pandas(), MANY_CELLS, 2.5)


def from_csv(run: Run) -> None:
    with _written(text_log(ROWS // 2), "log.csv") as path:
        _compare(run, "CSV", path, MANY_CELLS, 2)


def _compare_first_pass(run: Run, columns: int) -> None:
    rows = blobs(2**27 // columns, columns, CLUSTERS)
    table = pa.table({f"x{number}": rows[:, number] for number in range(columns)})
    model = of.KMeans(CLUSTERS, init=rows[:CLUSTERS], max_iter=1, device="cpu").fit(table[:10_000])
    array_model = of.KMeans(CLUSTERS, init=rows[:CLUSTERS], max_iter=1, device="cpu").fit(rows[:10_000])
    with _written(table, "rows.parquet") as path:
        calls = {
            "ours": lambda: model.score(path),
            "decoding": lambda: len(pyarrow.parquet.read_table(path)),
            "computing": lambda: array_model.score(rows),
        }
        ours, decoding, computing = run.time_in_turns(calls).values()
    ratio = ours.seconds / max(decoding.seconds, computing.seconds)
    times = f"{ours.seconds:.3f} s; decoding {decoding.seconds:.3f} s, computing {computing.seconds:.3f} s"
    show_target(f"{columns} columns", f"{times}: {ratio:.2f}x", "1.5x", ratio <= 1.5)
    run.check("the same score as in memory", ours.result == computing.result)


def first_pass(run: Run) -> None:
    pa.set_cpu_count(run.threads)
    for columns in (8, 32):
        _compare_first_pass(run, columns)


JOBS["from-parquet"] = from_parquet
JOBS["from-tables"] = from_tables
JOBS["from-csv"] = from_csv
JOBS["from-parquet-floats"] = first_pass
