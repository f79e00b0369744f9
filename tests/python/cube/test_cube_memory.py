"""A cube's resident memory: within the limit while it is written, and flat while it is appended to."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from processes import output_of, peak_memory_of

WRITERS = {".csv": pyarrow.csv.write_csv, ".parquet": pyarrow.parquet.write_table}
SIZES = [(3_000_000, 48_000_000), pytest.param(20_000_000, 100_000_000, marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def _arena_for_each_thread(monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "128")  # This is glibc's default on 16 cores.


def write_rows(folder, suffix, rows, members):
    """Writes the files tiny and large, and returns the total of the large one's measure."""
    draw = np.random.default_rng(0)
    cities = pa.array([f"city {number}" for number in range(50)]).take(draw.integers(0, 50, rows))
    table = pa.table({"a": draw.integers(0, members, rows), "b": draw.integers(0, members, rows), "city": cities})
    table = table.append_column("x", pa.array(draw.integers(0, 10**9, rows)))
    WRITERS[suffix](table[:1000], folder / f"tiny{suffix}")
    WRITERS[suffix](table[1000:], folder / f"large{suffix}")
    return int(table["x"][1000:].to_numpy().sum())


@pytest.mark.parametrize(("rows", "limit"), SIZES)
@pytest.mark.parametrize(("suffix", "members"), [(".parquet", 5000), (".csv", 20)])
def test_a_build_stays_within_the_limit(tmp_path, suffix, members, rows, limit):
    write_rows(tmp_path, suffix, rows, members)
    options = ["--dimensions", "a,b,city", "--measures", "x", "--device", "cpu", "--threads", 16]
    tiny, large = (
        peak_memory_of(
            "cube", "build", tmp_path / name, tmp_path / f"{name}{suffix}", *options, "--memory-limit", limit
        )
        for name in ("tiny", "large")
    )
    assert large - tiny < limit


@pytest.mark.parametrize(("rows", "limit"), SIZES)
@pytest.mark.parametrize(("suffix", "members"), [(".parquet", 20), (".csv", 5000)])
def test_an_append_and_a_merge_stay_within_the_limit(tmp_path, suffix, members, rows, limit):
    total = write_rows(tmp_path, suffix, rows, members)
    program = f"""
        os.chdir(sys.argv[1])
        with of.config(memory_limit={limit}, threads=16):
            cube = of.Cube.build("tiny{suffix}", ["a", "b", "city"], ["x"], "cube", device="cpu")
            earlier = cube.sql("SELECT sum(x) FROM facts")[0][0].as_py()
            before = peak_memory()
            cube.append("large{suffix}")
            cube.compact()
            print(peak_memory() - before, cube.sql("SELECT sum(x) FROM facts")[0][0].as_py() - earlier)
    """
    added, appended = map(int, output_of(program, tmp_path).split())
    assert appended == total
    assert added < limit


@pytest.mark.parametrize("threads", [2, 16])
def test_memory_does_not_grow_with_the_cells_that_are_appended(tmp_path, threads):
    program = f"""
        def batch(number):
            keys = np.arange(40_000) + 40_000 * number
            return dict(a=keys // 1000, b=keys % 1000, x=np.random.default_rng(number).normal(size=len(keys)))
        with of.config(threads={threads}):
            cube, sizes = of.Cube.build(batch(0), ["a", "b"], ["x"], sys.argv[1], rollups=None), []
            for number in range(1, 60):
                cube.append(batch(number))
                sizes.append(4096 * int(pathlib.Path("/proc/self/statm").read_text().split()[1]))
        print((max(sizes[10:]) - sizes[10]) / cube.info()["bytes"])
    """
    assert float(output_of(program, tmp_path / "cube")) < 0.4
