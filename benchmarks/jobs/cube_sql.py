"""The cube's SQL beside DuckDB: the Star Schema Benchmark, windows, quantiles, distinct counts and long results."""

import concurrent.futures
import functools
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.jobs.cube import duckdb_with
from benchmarks.star_queries import DISCOUNTS, PROFIT, QUERIES, REVENUE
from benchmarks.workloads import text_log
from orefold._generators.star import StarModel

BATCH_ROWS = 1_000_000
LOG_ROWS = 20_000_000
TOTALS = {DISCOUNTS: "discounts", REVENUE: "revenue", PROFIT: "profit"}


def have_same_rows(ours: pa.Table, theirs: pa.Table, tolerance: float = 0) -> bool:
    """The results must be in the same order."""

    def agree(own: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
        if pa.types.is_floating(own.type):
            return bool(np.allclose(own, other.cast(pa.float64()), rtol=max(tolerance, 1e-12), atol=0))
        return bool(own.equals(other.cast(own.type)))

    return ours.shape == theirs.shape and all(map(agree, ours.columns, theirs.columns))


def star_batches(scale: float, threads: int) -> Iterator[pa.RecordBatch]:
    """Each thread has a generator with a seed of its own."""
    models = [StarModel(scale, seed) for seed in range(threads)]
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for done in range(0, models[0].rows // BATCH_ROWS, threads):
            yield from pool.map(lambda model: model.lines(0, BATCH_ROWS), models[: models[0].rows // BATCH_ROWS - done])


def _cuboid_of(query: str) -> tuple[str, frozenset[str]]:
    grain = "day" if "week(" in query else "month" if "month(" in query else "year"
    conditions_and_keys = re.sub(r"sum\(.*?\)", "", query)
    return grain, frozenset(re.findall(r"\b[cspl]o?_\w+", conditions_and_keys)) - {"lo_orderdate"}


def pre_aggregate(connection: Any, source: str) -> dict[str, str]:
    """Gives DuckDB the cuboids that the cube has, each from the smallest that covers it. Returns each query's table."""
    grains, made = ["day", "month", "year"], dict[tuple[str, frozenset[str]], tuple[int, str]]()
    for grain, columns in sorted(
        set(map(_cuboid_of, QUERIES.values())), key=lambda one: (grains.index(one[0]), -len(one[1]), sorted(one[1]))
    ):
        parents = [
            table for (own, held), table in made.items() if held >= columns and grains.index(own) <= grains.index(grain)
        ]
        totals = ", ".join(
            f"{f'sum({name})' if parents else total}::BIGINT AS {name}" for total, name in TOTALS.items()
        )
        keys = f"date_trunc('{grain}', lo_orderdate)::DATE AS lo_orderdate, {', '.join(sorted(columns))}"
        name = f"cuboid{len(made)}"
        select = f"SELECT {keys}, {totals} FROM {min(parents)[1] if parents else source} GROUP BY ALL"
        made[grain, columns] = connection.execute(f"CREATE OR REPLACE TABLE {name} AS {select}").fetchall()[0][0], name
    return {number: made[_cuboid_of(query)][1] for number, query in QUERIES.items()}


def _on_cuboid(query: str, table: str) -> str:
    for total, name in TOTALS.items():
        query = query.replace(total, f"sum({name})")
    return query.replace("FROM facts", f"FROM {table}")


def _seconds_of(call: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def star(run: Run) -> None:
    """Both start from one Parquet file. DuckDB's queries read tables that were loaded, and sorted, beforehand."""
    import duckdb

    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        path = Path(folder, "star.parquet")
        with pyarrow.parquet.ParquetWriter(path, StarModel(10, 0).lines(0, 0).schema) as writer:
            for batch in star_batches(10, 1):
                writer.write_batch(batch)
        built, cube = _seconds_of(lambda: of.Cube.build(path, queries=list(QUERIES.values()), device="cpu"))
        connection = duckdb.connect(config={"threads": run.threads, "temp_directory": folder})
        connection.execute("SET enable_progress_bar = false")
        aggregated, tables = _seconds_of(lambda: pre_aggregate(connection, f"'{path}'"))
        for table in set(tables.values()):
            connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {table} ORDER BY ALL")
        connection.execute(
            f"ATTACH '{folder}/raw.duckdb' AS raw; CREATE TABLE raw.facts AS FROM '{path}'; CHECKPOINT raw"
        )
        totals = np.zeros(3)
        for number, query in QUERIES.items():
            texts = query.replace("FROM facts", "FROM raw.facts"), _on_cuboid(query, tables[number])
            ours = run.time(functools.partial(cube.sql, query))
            peers = [run.time(lambda text=text: connection.sql(text).to_arrow_table()) for text in texts]
            totals += (seconds := [one.seconds for one in (ours, *peers)])
            show(
                number,
                "{:.2f} ms; DuckDB {:.0f} ms on the rows, {:.2f} ms on the cuboids".format(*1000 * np.array(seconds)),
            )
            run.wrong_answers += not all(have_same_rows(ours.result, peer.result) for peer in peers)
    run.check("the answers are DuckDB's", run.wrong_answers == 0)
    show(
        "all 13",
        f"{1000 * totals[0]:.1f} ms, from {cube.info()['cells']:,} cells in {len(cube.info()['bases'])} cuboids",
    )
    for label, seconds, target in (("on the rows", totals[1], 30), ("on the cuboids", totals[2], 2)):
        ratio = seconds / totals[0]
        show_target(f"DuckDB {label}", f"{1000 * seconds:.1f} ms, {ratio:.1f}x", f"{target}x", ratio >= target)
    show_target(
        "building", f"{built:.1f} s against {aggregated:.1f} s, {aggregated / built:.1f}x", "1x", built <= aggregated
    )


def large_star(run: Run) -> None:
    """The rows are generated while the cube reads them, so the build's time is mostly the generator's."""
    revenue = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal revenue
        for batch in star_batches(100, run.threads):
            revenue += pc.sum(batch["lo_revenue"]).as_py()
            yield batch

    rows = pa.RecordBatchReader.from_batches(StarModel(100, 0).lines(0, 0).schema, batches())
    built, cube = _seconds_of(lambda: of.Cube.build(rows, queries=list(QUERIES.values()), device="cpu"))
    show(
        "shape", f"{cube.info()['rows']:,} rows in {cube.info()['cells']:,} cells, generated and built in {built:.0f} s"
    )
    run.check("the revenue is that of the rows", cube.sql(f"SELECT {REVENUE} FROM facts")[0][0].as_py() == revenue)
    times = [1000 * run.time(functools.partial(cube.sql, query)).seconds for query in QUERIES.values()]
    show("each, ms", " ".join(f"{one:.2f}" for one in times))
    show_target("all 13", f"{sum(times):.1f} ms", "50 ms", sum(times) <= 50)


@functools.cache
def _log(threads: int) -> tuple[pa.Table, Any]:
    log = text_log(LOG_ROWS)
    return log, duckdb_with(log, threads)


def _log_cube(run: Run, measures: list[str], device: str = "cpu") -> of.Cube:
    log, dimensions = _log(run.threads)[0], ["ts:hour", "country", "customer", "status"]
    built, cube = _seconds_of(lambda: of.Cube.build(log, dimensions, measures, device=device))
    show("built", f"in {built:.1f} s, with {cube.info()['bytes'] / 1e6:.0f} MB")
    return cube


def _beside_duckdb(run: Run, cube: of.Cube, label: str, query: str, target: float, exact: str = "") -> None:
    """`exact` is the query whose answer an approximate one must be within 1% of."""
    connection = _log(run.threads)[1]
    ours, peer = run.time(lambda: cube.sql(query)), run.time(lambda: connection.sql(query).to_arrow_table())
    expected = connection.sql(exact).to_arrow_table() if exact else peer.result
    run.check("the answer is DuckDB's", have_same_rows(ours.result, expected, 0.01 if exact else 0))
    ratio = peer.seconds / ours.seconds
    measured = (
        f"{len(expected):,} rows in {1000 * ours.seconds:.1f} ms against {1000 * peer.seconds:.0f} ms, {ratio:.1f}x"
    )
    show_target(label, measured, f"{target}x", ratio >= target)


def windows(run: Run) -> None:
    cube = _log_cube(run, ["bytes"])
    inner = "SELECT country, status, sum(bytes) AS total FROM facts"
    inner += " WHERE ts >= '2026-01-08' AND country < 'C19' GROUP BY 1, 2"
    outer = {
        "a window": inner.replace(" FROM", ", rank() OVER (PARTITION BY status ORDER BY sum(bytes)) AS place FROM"),
        "a CTE": f"WITH cells AS ({inner}) SELECT status, max(total) / sum(total) FROM cells GROUP BY 1",
        "a text function": inner.replace("SELECT country", "SELECT lower(country)"),
    }
    alone = run.time(lambda: cube.sql(inner))
    show("the aggregate", f"{len(alone.result)} groups in {1000 * alone.seconds:.2f} ms")
    for label, query in outer.items():
        more = 1000 * (run.time(functools.partial(cube.sql, query)).seconds - alone.seconds)
        ordered = f"FROM ({query}) ORDER BY ALL"
        run.check(
            "the answer is DuckDB's",
            have_same_rows(cube.sql(ordered), _log(run.threads)[1].sql(ordered).to_arrow_table()),
        )
        show_target(label, f"{more:.1f} ms more", "5 ms", more <= 5)


def quantiles(run: Run, device: str) -> None:
    for function, measure, target in (
        ("quantile_cont", "median(ms)", 3),
        ("approx_quantile", "approx_quantile(ms)", 20),
    ):
        cube = _log_cube(run, [measure], device)
        for keys in ("country", "ts::DATE", "country, status", "ts::DATE, country", "customer, status"):
            query = f"SELECT {keys}, {function}(ms, 0.5), {function}(ms, 0.95) FROM facts GROUP BY ALL ORDER BY ALL"
            exact = query.replace("approx_quantile", "quantile_disc") if "approx" in function else ""
            _beside_duckdb(run, cube, f"{function[:6]} by {keys}"[:21], query, target, exact)


def distinct_counts(run: Run) -> None:
    cube = _log_cube(run, ["count(distinct user)"])
    for key in ("country", "ts::DATE"):
        query = f'SELECT {key}, count(DISTINCT "user") FROM facts GROUP BY 1 ORDER BY 1'
        _beside_duckdb(run, cube, f"by {key}", query, 4)


def long_result(run: Run) -> None:
    query = (
        "SELECT date_trunc('hour', ts), customer, sum(bytes) AS total FROM facts GROUP BY ALL ORDER BY total DESC, 1, 2"
    )
    _beside_duckdb(run, _log_cube(run, ["bytes"]), "by hour and customer", query, 1.5)


JOBS.update(
    {
        "cube-sql-star": star,
        "cube-sql-star-100": large_star,
        "cube-sql-windows": windows,
        "cube-sql-quantiles": functools.partial(quantiles, device="cpu"),
        "cube-sql-distinct": distinct_counts,
        "cube-sql-long": long_result,
        "cube-gpu-quantiles": functools.partial(quantiles, device="cuda"),
    }
)
