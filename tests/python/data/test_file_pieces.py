"""Dividing files: the pieces, in order, have each row once."""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orefold as of
from orefold._sources.base import TypeHints


def rows_of(scan):
    stream = scan._stream(scan.columns, TypeHints(stated=dict.fromkeys(scan.columns, pa.string())))
    return [list(row.values()) for batch in stream.batches() for row in batch.to_pylist()]


def joined(pieces):
    return [row for piece in pieces for row in piece]


def pieces_of(scan, count):
    return [rows_of(scan._piece(number, count)) for number in range(count)]


CELLS = st.text('x,"\n', max_size=6).map(lambda text: f"{text}y") | st.sampled_from(['"', '\n"', ",\n", '""'])


@settings(max_examples=60)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=25), st.integers(2, 9), st.sampled_from(["\n", "\r\n"])
)
def test_text_is_never_cut_within_a_quoted_value(tmp_path_factory, rows, count, ending):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows([["a", "b"], *rows])
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_text(text.getvalue(), newline="")
    assert joined(pieces_of(of.scan(path, delimiter=",", header=True), count)) == rows


@pytest.mark.parametrize("head", ["", "\ufeff", "\n\n\n"])
def test_a_stray_quote_does_not_stop_text_from_being_divided_evenly(tmp_path, head):
    rows = [[f'{number}" nail', "steel"] for number in range(1000, 1400)]
    (tmp_path / "nails.csv").write_text(head + "\n".join(map(",".join, [["size", "metal"], *rows])))
    pieces = pieces_of(of.scan(tmp_path / "nails.csv", header=True), 4)
    assert joined(pieces) == rows
    assert max(map(len, pieces)) <= 103


@pytest.mark.parametrize("count", [1, 2, 3, 5, 50])
@pytest.mark.parametrize("kind", ["parquet", "npy", "fortran"])
def test_row_groups_and_row_ranges(tmp_path, kind, count):
    values = np.arange(600).reshape(-1, 2)
    paths = [tmp_path / f"{number}.{'parquet' if kind == 'parquet' else 'npy'}" for number in range(3)]
    for path, part in zip(paths, np.split(values, [200, 200]), strict=True):
        if kind == "parquet":
            pyarrow.parquet.write_table(pa.table({"a": part[:, 0], "b": part[:, 1]}), path, row_group_size=10)
        else:
            np.save(path, np.asfortranarray(part) if kind == "fortran" else part)
    pieces = pieces_of(of.scan(paths), count)
    assert joined(pieces) == values.tolist()
    assert max(map(len, pieces)) <= 1.3 * len(values) / count + 10


def test_a_pipe_cannot_be_divided():
    with pytest.raises(ValueError, match="is a pipe, which several processes cannot divide"):
        of.scan("-")._piece(0, 2)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("last_line", ["1,1\n", "1,1"])
def test_a_pass_keeps_to_a_file_that_is_replaced_meanwhile(tmp_path, threads, last_line):
    (tmp_path / "rows.csv").write_text("a,b\n" + "1,1\n" * 2_000_000 + last_line)
    (tmp_path / "other.csv").write_text("a,b\n" + "2,2\n" * 2_000_001)
    with of.config(threads=threads, memory_limit="50MB"):
        batches = of.scan(tmp_path / "rows.csv")._stream(["a"], TypeHints()).batches()
        first = next(batches)
        (tmp_path / "other.csv").replace(tmp_path / "rows.csv")
        assert sum(batch["a"].to_numpy().sum() for batch in [first, *batches]) == 2_000_001
