"""A type that was guessed from text widens in any append, and the cube answers as if it had had it from the start."""

import datetime
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from logs import HEADER, Log, impatient, lines
from processes import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUERY = "SELECT k, count(*), count(x), min(x), max(x), sum(x), count(DISTINCT u) FROM facts GROUP BY ROLLUP (k)"


def rows_of(table):
    return [tuple(row) for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]


def write(path, rows):
    path.write_text("k,x,u\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        (lambda n: n - 1500, "2.5", "DOUBLE"),
        (lambda n: n, "00501", "VARCHAR"),
        (lambda n: n, str(2**63 + 5), "UBIGINT"),
        (lambda n: datetime.date(2020, 1, 1) + datetime.timedelta(n), "2021-03-04 05:06:07", "TIMESTAMP"),
        (lambda _: "", "17", "BIGINT"),
    ],
    ids=["float", "code", "unsigned", "timestamp", "no value"],
)
def test_dimensions_and_measures_widen(tmp_path, plain_device, first, later, kind):
    chance = random.Random(0)
    batches = [
        [(first(chance.randrange(3000)), chance.choice(["", n, -n]), chance.randrange(50)) for n in range(count)]
        for count in (9000, 40)
    ]
    batches.append([(later, 0.25, 7.5), (first(3), 4, 7)])
    paths = [write(tmp_path / f"{number}.csv", rows) for number, rows in enumerate(batches)]
    cube = of.Cube.build(paths[0], ["k"], ["x", "count(distinct u)"], tmp_path / "cube", device=plain_device)
    for path in paths[1:]:
        cube.append(path)
    facts = duckdb.read_csv(list(map(str, paths)), header=True, dtype=[kind, "DOUBLE", "DOUBLE"])  # noqa: F841
    expected = sorted(duckdb.sql(QUERY).fetchall(), key=repr)
    for reader in (cube, of.Cube.open(tmp_path / "cube")):
        assert sorted(rows_of(reader.sql(QUERY)), key=repr) == expected
    cube.verify()


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pd.DataFrame,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: {name: np.array(values) for name, values in columns.items()},
    ],
)
def test_typed_data_widens_a_guess_only_when_a_value_needs_it(tmp_path, form):
    cube = of.Cube.build(write(tmp_path / "a.csv", [(1, 12, 0)]), ["k"], ["x"])
    for value, kind in [(3.0, "integer"), (12.5, "float")]:
        cube.append(form({"k": [1], "x": [value]}))
        assert cube.info()["measures"][0]["type"] == kind
    assert rows_of(cube.sql("SELECT min(x), max(x), sum(x) FROM facts")) == [(3, 12.5, 27.5)]


def test_whole_numbers_with_zero_fractions_stay_exact(tmp_path):
    cube = of.Cube.build(write(tmp_path / "a.csv", [(1, 1, 0)]), ["k"], ["x"])
    cube.append(write(tmp_path / "b.csv", [(1, "2.0", 0), (1, 2**53 + 1, 0)]))
    assert rows_of(cube.sql("SELECT sum(x) FROM facts")) == [(2**53 + 4,)]


@pytest.mark.parametrize(
    ("first", "types", "words"),
    [(12, {"x": "integer"}, "is not an integer"), (2**53 + 1, None, "would change values that the cube holds")],
)
def test_a_stated_type_and_one_that_would_change_a_value_stay(tmp_path, first, types, words):
    cube = of.Cube.build(of.scan(write(tmp_path / "a.csv", [(1, first, 0)]), types=types), ["k"], ["x"])
    with pytest.raises(ValueError, match=words):
        cube.append(write(tmp_path / "b.csv", [(2.5, 12.5, 0)]))
    facts = cube.info()
    assert [facts["rows"], facts["dimensions"][0]["type"], facts["measures"][0]["type"]] == [1, "integer", "integer"]


def test_a_followed_measure_widens_and_words_are_still_set_aside(tmp_path, monkeypatch):
    impatient(monkeypatch)
    log = Log(tmp_path)
    log.add(HEADER + lines(12, 13))
    log.cube = of.Cube.build(log.path, ["k"], ["n"])
    log.add("a,12.5\n" * 99 + "a,many\n")
    with log.followed():
        wait_until(lambda: log.cube.info()["rows"] > 1 or log.run.done())
    assert rows_of(log.cube.sql("SELECT count(*), sum(n) FROM facts")) == [(100, 12 + 99 * 12.5)]
    assert [line["text"] for line in log.set_aside()] == ["a,many"]
