"""Reading text, beside pyarrow's own readers on as many threads."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target


def generate(path: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", "orefold", "generate", *map(str, arguments), "-o", str(path), "--quiet"]
    subprocess.run(command, check=True)


def _write_words(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    words = pa.array([f"item {number}, size {number % 9}" for number in range(50_000)])
    columns = {f"text{number}": words.take(random.integers(len(words), size=rows)) for number in range(4)}
    pyarrow.csv.write_csv(pa.table(columns), path)


def _write_json_log(path: Path, rows: int) -> None:
    generate(table := path.with_suffix(".csv"), "cdn-log", "--rows", rows)
    pyarrow.csv.read_csv(table).to_pandas().to_json(
        path, orient="records", lines=True, date_format="iso", date_unit="s"
    )


def _compare(run: Run, name: str, write: Callable[[Path], None], peer: Callable[[Path], pa.Table]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / name)
        timings = run.time_in_turns({"ours": lambda: of.scan(path).to_arrow(), "pyarrow": lambda: peer(path)})
        size = path.stat().st_size
    ours, theirs = timings["ours"], timings["pyarrow"]
    ratio = ours.seconds / theirs.seconds
    times = f"{size / 1e6:.0f} MB in {ours.seconds:.3f} s against {theirs.seconds:.3f} s, {ratio:.2f}x"
    if path.suffix == ".csv":
        show_target(name, times, "1.3x", ratio <= 1.3)
    else:
        show(name, times)
    run.check("the tables are equal", ours.result.equals(theirs.result.cast(ours.result.schema)))


def reading(run: Run) -> None:
    """The files grow with the threads."""
    pa.set_cpu_count(run.threads)
    rows = 500_000 * min(run.threads + 2, 12)
    compare = functools.partial(_compare, run)
    compare(
        "floats.csv", lambda path: generate(path, "blobs", "--rows", rows // 4, "--columns", 32), pyarrow.csv.read_csv
    )
    compare("log.csv", lambda path: generate(path, "cdn-log", "--rows", 2 * rows), pyarrow.csv.read_csv)
    compare("words.csv", lambda path: _write_words(path, rows), pyarrow.csv.read_csv)
    compare("log.jsonl", lambda path: _write_json_log(path, rows // 2), pyarrow.json.read_json)


JOBS["files-text"] = reading
