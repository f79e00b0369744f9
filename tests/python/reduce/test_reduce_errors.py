"""Whatever goes wrong in a per-row function gives a clear error, and leaves the dataset working."""

import functools
import math
import random

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from processes import run_python

BAD_ROW = 4999
NUMBERS = [1, 2]
LARGE = np.zeros(200_000)


class Refused(Exception):
    pass


def rows_ending_in(last):
    return np.append(np.zeros(BAD_ROW), last)


def count(row, table, counts):
    counts.update((0, int(row[0])))


def read_row(row, table, counts):
    counts.update((0, int(row[int(row[0])])))


@numba.njit
def unchecked(table, position):
    return table[1, position]


def read_array(row, table, counts):
    counts.update((0, unchecked(table, int(row[0]))))


def refuse(row, table, counts):
    if row[0] > 0:
        raise Refused("too large", 7)
    counts.update((0, 0))


def search(row, table, counts):
    for position in range(len(table)):
        if table[position, 0] == row[0]:
            found = position
    counts.update((0, found))


def calculate(row, table, counts):
    counts.update((0, 0 * ((1 << int(row[0])) + math.floor(1 / (row[0] - 1)))))


@pytest.mark.parametrize(
    ("function", "last", "kind", "words"),
    [
        (count, 3, IndexError, r"An index is out of range for {row}, in count at line \d+ of .*: counts\.update"),
        (count, -1, of.Error, "out of range for {row}"),
        (count, math.nan, ValueError, "cannot convert NaN.*\n.*{row}"),
        (count, 1e300, ValueError, "too large a number to int64\n.*{row}"),
        (read_row, 1, IndexError, "{row}, in read_row"),
        (read_row, -1e15, IndexError, "{row}, in read_row"),
        (read_array, 1e15, IndexError, r"{row}, in unchecked .*table\[1, position\]"),
        (refuse, 1, Refused, "'too large', 7.*\nIt was raised for {row}, in refuse"),
        (search, 1, UnboundLocalError, "'found' has no value yet\n.*{row}, in search"),
        (calculate, 1, ZeroDivisionError, "division by zero\n.*{row}, in calculate"),
        (calculate, 64, ValueError, "shift count.*\n.*{row}"),
    ],
)
def test_a_row_fails(device, function, last, kind, words):
    data = of.dataset(rows_ending_in(last), device)
    with pytest.raises(kind, match=words.format(row=rf"row {BAD_ROW} \(from 0\)")):
        of.reduce(data, function, np.zeros((2, 2), int), of.Count((2, 3)))
    assert of.reduce(data, count_rows, of.Count()) == (BAD_ROW + 1,)


def count_rows(row, total):
    total.update()


def test_a_stream_that_fails_in_every_row_loses_nothing(plain_device):
    with of.config(memory_limit="8MB"):
        data = of.dataset(pa.table({"x": np.full(2_000_000, 9.0)}).to_reader(10_000), plain_device)
        with pytest.raises(IndexError, match=r"for row 0 \(from 0\)"):
            of.reduce(data, count, 0, of.Count((2, 3)))
        assert of.reduce(data, count_rows, of.Count()) == (2_000_000,)


def test_an_error_counts_the_rows_that_a_filter_drops():
    pytest.importorskip("duckdb")
    with pytest.raises(IndexError, match="row 3 of the data"):
        of.reduce(of.scan({"x": [-1, 1, 2, 9]}, where="x > 0"), count, 0, of.Count((2, 3)))


def test_a_reshape_that_would_need_a_copy():
    with pytest.raises(NotImplementedError, match="incompatible shape"):
        of.reduce([[1]], lambda row, table, total: total.update(table.T.reshape(6)[1]), np.eye(2, 3), of.Sum())


def endless(value):
    return endless(value + 1)


def writes(row, total):
    row[0] = 1


def formats(row, total):
    raise ValueError(row[0])


def generates(row, total):
    yield total.update(0, 1)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda row, total: total.update(0, len(open("file").read())), "Untyped global name 'open'"),  # noqa: PTH123, SIM115
        (lambda row, total: total.update(0, row.price), "no column 'price'. Its columns are 'x'"),
        (lambda row, total: total.update(0, row["price"]), "no column 'price'"),
        (lambda row, total: total.update(row.x, 1), r"Convert a float with int\(\)"),
        (lambda row, total: total.update((0, 0), 1), "has 1 dimensions, but the index has 2"),
        (lambda row, total: total.update(0), r"update\(index, value\)"),
        (lambda row, total: total.update(0, row.x), r"would be rounded, so convert it with np.int64\(\)"),
        (lambda row, total: total.update(0, total[0]), "getitem"),
        (lambda row, total: total.update(0, int(row.flat[9])), "not checked"),
        (lambda row, total: np.lib.stride_tricks.as_strided(row, (9,), (8,))[8], "not checked"),
        (lambda row, total: total.update(0, int((row - 1).sum())), "Write a loop"),
        (lambda row, total: total.update(0, int(np.zeros(3)[int(row.x)])), "Write a loop"),
        (lambda row, total: total.update(0, random.randrange(9)), "only do arithmetic"),
        (lambda row, total: print(row.x), "only do arithmetic"),
        (lambda row, total: total.update(0, NUMBERS[0]), "NUMBERS"),
        (lambda row, total: total.update(0, int(LARGE[0])), "'LARGE'.*as an argument"),
        (lambda row, total: endless(1), "endless calls itself"),
        (lambda row: None, r"the row and 1 more, but its parameters are \(row\)"),
        (lambda *arguments: None, r"no \* or \*\*"),
        (writes, "setitem"),
        (formats, "must be a constant"),
        (generates, "has yield"),
        (functools.partial(count, table=0), "def or lambda"),
    ],
)
def test_python_that_cannot_be_compiled(function, words):
    data = of.dataset({"x": [1.0, 2.0]})
    with pytest.raises(of.Error, match=words):
        of.reduce(data, function, of.Sum(2, "int64"))
    assert of.reduce(data, lambda row, total: total.update(), of.Count()) == (2,)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: of.Count(-1), "cannot be negative"),
        (lambda: of.Count(2.5), "whole number"),
        (lambda: of.Count((2**40, 2**40)), "too many elements"),
        (lambda: of.Count(2, "float64"), "must be int64"),
        (lambda: of.Sum(2, "int32"), "float64 or float32 or int64"),
        (lambda: of.reduce([[1]], count_rows, 1), "no group"),
        (lambda: of.reduce([[1]], count, of.Count, of.Count()), "Argument 1 after the row must be a group"),
        (lambda: of.reduce([[1]], count, *[of.Count()] * 33), "32 arguments"),
        (lambda: of.reduce([[1]], lambda row, group: None, of.Count([1] * 129)), "128 dimensions"),
        (lambda: of.reduce([[1]], count, 0, of.Count((10**6, 10**6))), "Not enough memory"),
        (lambda: of.reduce({"town": ["Oslo"]}, count_rows, of.Count()), "town"),
        (lambda: of.reduce([[1]], count_rows, of.Count(), device="tpu"), "device must be"),
        (lambda: of.reduce(of.dataset([[1]]), count_rows, of.Count(), device="cpu"), "its own device"),
        (lambda: of.reduce([[1]] * 4, lambda row, total: total.update(2**62), of.Sum(dtype=int)), "sum"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(of.Error, match=words):
        call()


def test_a_closed_dataset():
    with of.dataset([[1]]) as data:
        assert of.reduce(data, count_rows, of.Count()) == (1,)
    with pytest.raises(of.Error, match="closed"):
        of.reduce(data, count_rows, of.Count())


def test_without_numba():
    result = run_python('sys.modules["numba"] = None; of.reduce([[1]], lambda row, count: None, of.Count())')
    assert result.stderr.endswith("of.reduce needs Numba. Install it with: pip install 'orefold[jit]'\n")


def add_in_place(row, total, rates):
    total[int(row.a)] += 1


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (add_in_place, "Call its update method"),
        (lambda row, total, rates: total.update(0, rates[row.a]), "Convert it with int"),
        (lambda row, total, rates: total.update(0, row.size), "no column 'size'"),
        (lambda row, total, rates: total.update(0, pd.notna(row.a)), "math.isnan"),
        (lambda row, total, rates: row.a, "updates no group"),
    ],
)
def test_a_beginners_slips_get_advice(function, advice):
    with pytest.raises(TypeError, match=advice):
        of.reduce({"a": [0, 1], "Size": [10, 20]}, function, of.Sum(2), np.ones(2))
