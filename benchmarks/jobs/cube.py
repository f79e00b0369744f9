"""The cube: building, querying and appending, on a log of downloads."""

import functools
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import orefold as of
from benchmarks import machine
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import cdn_log

DIMENSIONS = ["day", "hour", "country", "customer", "status"]
AGGREGATES = "count(*) AS n, sum(bytes) AS total, min(bytes) AS least, max(bytes) AS most"
QUERIES = [
    "SELECT count(*), sum(bytes) FROM facts WHERE country = 3",
    "SELECT day, sum(bytes) FROM facts GROUP BY day",
    "SELECT customer, sum(bytes) AS total FROM facts GROUP BY customer ORDER BY total DESC LIMIT 10",
    "SELECT hour, count(*), max(bytes) FROM facts WHERE day = 7 GROUP BY hour",
    "SELECT country, avg(bytes) FROM facts WHERE status = 0 GROUP BY country",
    "SELECT day, hour, sum(bytes) FROM facts WHERE customer = 12 GROUP BY day, hour",
    "SELECT country, status, count(*) FROM facts WHERE day BETWEEN 10 AND 16 GROUP BY country, status",
    "SELECT customer, sum(bytes) FROM facts WHERE country IN (0, 1, 2) AND hour >= 18 GROUP BY customer",
    "SELECT country, customer, sum(bytes) FROM facts GROUP BY country, customer",
    "SELECT status, count(*), sum(bytes) FROM facts GROUP BY CUBE (status)",
    "SELECT country, status, count(*), sum(bytes) FROM facts GROUP BY CUBE (country, status)",
    "SELECT day, hour, country, count(*), sum(bytes) FROM facts GROUP BY CUBE (day, hour, country)",
]


def build(log: Any, device: str, rollups: Any = None, path: Path | None = None) -> of.Cube:
    return of.Cube.build(log, [name for name in log if name != "bytes"], ["bytes"], path, rollups, device)


def cells_query(dimensions: list[str]) -> str:
    return f"SELECT {', '.join(dimensions)}, {AGGREGATES} FROM facts GROUP BY ALL"


def duckdb_with(log: Any, threads: int) -> Any:
    """The rows are loaded into a table beforehand, which is not timed."""
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")
    connection.register("given", pa.table(log))
    return connection.execute("CREATE TABLE facts AS SELECT * FROM given")


def cpu_peers(log: Any, threads: int) -> dict[str, Any]:
    """Each gives the cells as an Arrow table."""
    dimensions = [name for name in log if name != "bytes"]
    connect = functools.cache(lambda: duckdb_with(log, threads))

    def polars() -> pa.Table:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
        import polars as pl

        size = pl.col("bytes")
        cells = pl.DataFrame(log).group_by(dimensions)
        return cells.agg(n=pl.len(), total=size.sum(), least=size.min(), most=size.max()).to_arrow()

    return {"DuckDB": lambda: connect().sql(cells_query(dimensions)).to_arrow_table(), "Polars": polars}


def pytorch(log: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The sum and count of each cell, with a key that is packed by hand."""
    import torch

    key = torch.zeros_like(log["bytes"])
    for name, members in zip(DIMENSIONS, (30, 24, 200, 1000, 6), strict=True):
        key = key * members + log[name]
    keys, cell_of_row, counts = torch.unique(key, return_inverse=True, return_counts=True)
    sums = torch.zeros_like(keys).index_add_(0, cell_of_row, log["bytes"])
    torch.cuda.synchronize()
    return keys, counts, sums


def have_same_rows(ours: pa.Table, theirs: pa.Table) -> bool:
    def in_order(table: pa.Table) -> np.ndarray:
        columns = [column.cast(pa.float64(), safe=False).fill_null(-1).to_numpy() for column in table.columns]
        return np.array(columns)[:, np.lexsort(columns[::-1])]

    return ours.shape == theirs.shape and np.allclose(in_order(ours), in_order(theirs), rtol=1e-15, atol=0)


def show_share_of_limit(log: Any, seconds: float, limits: machine.Limits) -> None:
    least = limits.least_seconds(sum(column.nbytes for column in log.values()), 0)
    show("one read of the rows", f"{1000 * least:.2f} ms, which is {least / seconds:.1%} of the time")


def build_on_cpu(run: Run) -> None:
    log = cdn_log(10_000_000)
    bare, rolled = run.time(lambda: build(log, "cpu")), run.time(lambda: build(log, "cpu", "auto"))
    peers = run.time_peers(cpu_peers(log, run.threads))
    cells, facts = bare.result.sql(cells_query(DIMENSIONS)), bare.result.info()
    show("shape", f"{facts['rows']:,} rows, {facts['cells']:,} cells")
    for name, peer in peers.items():
        show(name, f"{peer.seconds:.3f} s")
        run.check(f"the cells are {name}'s", have_same_rows(cells, peer.result))
    show_share_of_limit(log, bare.seconds, machine.cpu_limits(run.threads))
    best = min(peer.seconds for peer in peers.values())
    for label, ours, target in (("rollups=None", bare, 3), ('rollups="auto"', rolled, 1)):
        ratio = best / ours.seconds
        show_target(label, f"{ours.seconds:.3f} s, {ratio:.1f}x", f"{target}x", ratio >= target)
    in_arrow = 4 * len(DIMENSIONS) + 8 * 4
    with_rollups = rolled.result.info()["bytes"] / facts["cells"]
    measured = f"{facts['bytes_per_cell']:.1f}, or {with_rollups:.1f} with roll-ups"
    show_target("bytes per cell", measured, f"under Arrow's {in_arrow}", with_rollups < in_arrow)


def on_gpu(log: Any, times: int = 1) -> dict[str, Any]:
    import torch

    return {name: torch.from_numpy(column).cuda().repeat(times) for name, column in log.items()}


def build_on_gpu(run: Run) -> None:
    log = on_gpu(cdn_log(25_000_000), 4)
    bare, rolled = run.time(lambda: build(log, "cuda")), run.time(lambda: build(log, "cuda", "auto"))
    with of.config(memory_limit="16GB"):
        limited = run.time(lambda: build(log, "cuda"))
    peer = run.time(lambda: pytorch(log))
    cells = bare.result.sql(cells_query(DIMENSIONS))
    _, counts, sums = (values.cpu().numpy() for values in peer.result)
    show("shape", f"{len(log['bytes']):,} rows, {len(cells):,} cells")
    show("PyTorch", f"{1000 * peer.seconds:.1f} ms, for the sum and count alone")
    run.check("the cells are PyTorch's", np.array_equal(cells["n"], counts) and np.array_equal(cells["total"], sums))
    run.check("a limit changes no cell", limited.result.sql(cells_query(DIMENSIONS)) == cells)
    show_share_of_limit(log, bare.seconds, machine.gpu_limits())
    show("within 16 GB", f"{1000 * limited.seconds:.1f} ms")
    show('rollups="auto"', f"{1000 * rolled.seconds:.1f} ms")
    show_target("rollups=None", f"{1000 * bare.seconds:.1f} ms", "20 ms", bare.seconds <= 0.020)


def queries(run: Run) -> None:
    log = cdn_log(10_000_000)
    cube, connection = build(log, "cpu", "auto"), duckdb_with(log, run.threads)
    ratios, all_agree = [], True
    for query in QUERIES:
        ours = run.time(lambda query=query: cube.sql(query))
        theirs = run.time(lambda query=query: connection.sql(query).to_arrow_table())
        all_agree &= have_same_rows(ours.result, theirs.result)
        ratios.append(theirs.seconds / ours.seconds)
        show(f"{1000 * ours.seconds:.2f} ms, {ratios[-1]:.1f}x", query)
    run.check("the answers are DuckDB's", all_agree)
    mean = statistics.geometric_mean(ratios)
    show_target("geometric mean", f"{mean:.1f}x", "10x", mean >= 10)
    show_target("worst", f"{min(ratios):.1f}x", "1x", min(ratios) >= 1)


def queries_on_gpu(run: Run) -> None:
    log = {name: np.tile(column, 4) for name, column in cdn_log(25_000_000).items()}
    for rollups in (None, "auto"):
        cubes = {device: build(log, device, rollups) for device in ("cpu", "cuda")}
        answers = {}
        for device, cube in cubes.items():
            timings = [run.time(lambda cube=cube, query=query: cube.sql(query)) for query in QUERIES]
            answers[device] = [timing.result for timing in timings]
            times = [1000 * timing.seconds for timing in timings]
            each = " ".join(f"{one:.2f}" for one in times)
            show(f"{device}, rollups={rollups}", f"geometric mean {statistics.geometric_mean(times):.2f} ms: {each}")
        run.check("both give the same tables", answers["cpu"] == answers["cuda"])


def by_dimensions(device: str, run: Run) -> None:
    """Each dimension beyond the log's five has 20 members, so that almost every row becomes a cell."""
    random = np.random.default_rng(1)
    rows = 10_000_000
    log = dict(cdn_log(rows))
    for dimensions in (5, 10, 15):
        log |= {f"d{number}": random.integers(0, 20, rows, np.int32) for number in range(len(log), dimensions + 1)}
        given = on_gpu(log) if device == "cuda" else log
        ours = run.time(lambda given=given: build(given, device))
        facts = ours.result.info()
        size = f"{facts['cells']:,} cells of {facts['bytes_per_cell']:.1f} bytes (Arrow: {4 * dimensions + 32})"
        show(f"{dimensions} dimensions", f"{1000 * ours.seconds:.1f} ms, {size}")
        total = ours.result.sql("SELECT sum(bytes) FROM facts")[0][0].as_py()
        run.check("the total is NumPy's", total == log["bytes"].sum())
        for name, peer in run.time_peers(cpu_peers(log, run.threads) if device == "cpu" else {}).items():
            show(name, f"{1000 * peer.seconds:.1f} ms, {peer.seconds / ours.seconds:.1f}x")
            run.check("it has as many cells", len(peer.result) == facts["cells"])


def append(run: Run) -> None:
    """Enough batches for the merges of two tiers to count in the average."""
    rows, count = 100_000, 128
    later = dict(cdn_log(rows * count, seed=1))
    batches = [{name: column[rows * n : rows * (n + 1)] for name, column in later.items()} for n in range(count)]
    alone = run.time(lambda: build(batches[0], "cpu", "auto")).seconds
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:  # The usual place for temporary files may be memory.
        first = cdn_log(10_000_000)
        cube, times = build(first, "cpu", "auto", Path(folder, "cube")), []
        for number, batch in enumerate(batches):
            started = time.perf_counter()
            cube.append(batch, batch_id=str(number))
            times.append(time.perf_counter() - started)
        total = of.Cube.open(Path(folder, "cube")).sql("SELECT sum(bytes) FROM facts")[0][0].as_py()
    run.check("the total is NumPy's", total == first["bytes"].sum() + later["bytes"].sum())
    mean = statistics.mean(times)
    show("a batch alone", f"{1000 * alone:.1f} ms to build in memory")
    spread = f"median {1000 * statistics.median(times):.1f} ms, longest {1000 * max(times):.0f} ms"
    show("an append", f"mean {1000 * mean:.1f} ms, {spread}")
    show_target("mean over alone", f"{mean / alone:.1f}x", "5x at most", mean <= 5 * alone)
    show_target("rate", f"{rows / mean:,.0f} rows a second", "1,000,000", rows / mean >= 1e6)


JOBS.update(
    {
        "cube-cpu-build": build_on_cpu,
        "cube-cpu-queries": queries,
        "cube-cpu-append": append,
        "cube-cpu-dimensions": functools.partial(by_dimensions, "cpu"),
        "cube-gpu-build": build_on_gpu,
        "cube-gpu-queries": queries_on_gpu,
        "cube-gpu-dimensions": functools.partial(by_dimensions, "cuda"),
    }
)
