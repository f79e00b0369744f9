"""A file that is cut or rewritten under a reader is an error, and one that only grows is not."""

import gzip
import os

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import orefold as of
from orefold._config import changed_settings
from orefold._data.file_scan import Scan

ROWS = 120_000
FORMATS = ["csv", "jsonl", "csv.gz", "parquet", "arrow", "arrows", "npy"]


def write(path, first=0):
    table = pa.table({"c1": np.arange(ROWS) % 7, "c2": 10**6 + first + np.arange(ROWS)})
    suffix = path.name.partition(".")[2]
    if suffix == "npy":
        np.save(path, np.column_stack(table.columns))
    elif suffix == "parquet":
        pyarrow.parquet.write_table(table, path, row_group_size=5000)
    elif suffix.startswith("arrow"):
        with (pa.ipc.new_stream if suffix == "arrows" else pa.ipc.new_file)(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=5000)
    elif suffix == "jsonl":
        table.to_pandas().to_json(path, orient="records", lines=True)
    else:
        pyarrow.csv.write_csv(table, plain := path.with_name("plain"))
        path.write_bytes(gzip.compress(plain.read_bytes(), 1) if suffix == "csv.gz" else plain.read_bytes())
    return path


@pytest.fixture
def after_first_batch(monkeypatch):
    """Gives a function that sets what happens once a reader has had its first rows."""
    stream_of, changes = Scan._stream_of, []

    def interrupted(*arguments):
        stream = stream_of(*arguments)

        def batches():
            for batch in stream.batches():
                yield batch
                while changes:
                    changes.pop()()

        return stream._replace(batches=batches)

    monkeypatch.setattr(Scan, "_stream_of", interrupted)
    with of.config(memory_limit="40MB"):
        yield changes.append


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size * 9 // 10),
    "rewritten": lambda path: write(path, 5),
    "rewritten longer": lambda path: write(path, 10**9),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("suffix", FORMATS)
def test_an_append_adds_nothing(tmp_path, after_first_batch, suffix, change):
    path = write(tmp_path / f"rows.{suffix}")
    cube = of.Cube.build({"c1": [0], "c2": [0]}, ["c1"], ["c2"], tmp_path / "cube")
    after_first_batch(lambda: CHANGES[change](path))
    with pytest.raises(ValueError, match=r"changed while it was being read|cannot be read"):
        cube.append(path)
    assert cube.info()["rows"] == 1
    assert cube.append(write(path))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("change", CHANGES)
def test_a_fit_fails(tmp_path, after_first_batch, threads, change):
    path = write(tmp_path / "rows.csv")
    after_first_batch(lambda: CHANGES[change](path))
    with of.config(threads=threads), pytest.raises(ValueError, match="changed while it was being read"):
        of.KMeans(2).fit(path)


def test_a_mapped_file_that_is_cut_is_an_error_and_no_crash(tmp_path, plain_device):
    np.save(path := tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(300_000, 8)))
    with (
        changed_settings(watch=lambda *_: os.truncate(path, 4096)),
        pytest.raises(ValueError, match="changed while it was being read"),
    ):
        of.KMeans(100, device=plain_device).fit(path)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_a_file_that_grows_is_read_as_it_was_and_later_to_its_end(tmp_path, after_first_batch, suffix):
    path = write(tmp_path / f"rows.{suffix}")

    def grow():
        with (gzip.open if suffix == "csv.gz" else open)(path, "ab") as file:
            file.write(b"1,1\n2,2\n")

    after_first_batch(grow)
    cube = of.Cube.build(source := of.scan(path), ["c1"], ["c2"])
    assert cube.info()["rows"] == ROWS
    with pytest.warns(UserWarning, match="only the rest"):
        cube.append(source)
    assert cube.info()["rows"] == len(source.to_arrow()) == ROWS + 2


def test_a_line_that_proves_to_be_half_written_is_no_row(tmp_path, after_first_batch):
    def add(text):
        with path.open("a") as file:
            file.write(text)

    path = write(tmp_path / "rows.csv")
    add("1,12")
    after_first_batch(lambda: add("3456\n"))
    assert of.scan(path).to_arrow()["c2"][-1].as_py() == 10**6 + ROWS - 1


def test_a_log_may_be_rotated_under_an_append(tmp_path, after_first_batch):
    path = write(tmp_path / "rows.csv")
    after_first_batch(lambda: (path.rename(tmp_path / "rows.csv.1"), path.write_text("c1,c2\n")))
    cube = of.Cube.build(path, ["c1"], ["c2"])
    with pytest.warns(UserWarning, match="is skipped"):
        cube.append(tmp_path / "rows.csv.1")
    assert cube.info()["rows"] == ROWS
