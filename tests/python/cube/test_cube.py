"""What a cube answers where that is easy to get wrong."""

import datetime
import itertools
import math
import statistics
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of

SALES = pa.table(
    {
        "region": ["north", "north", None, "south", "south", None],
        "customer": [1, 2, 1, 1, 3, 3],
        "amount": [10, 20, 30, None, None, 60],
    }
)


@pytest.fixture
def build(plain_device):
    """The first of the batches makes the cube, and the others are appended."""

    def build(batches, dimensions, measures=(), **options):
        cube = of.Cube.build(batches[0], dimensions, measures, device=plain_device, **options)
        for batch in batches[1:]:
            cube.append(batch)
        return cube

    return build


@pytest.fixture
def ask(build):
    cube = build([SALES[:3], SALES[3:]], ["region"], ["amount", "count(distinct customer)"])
    return lambda query: rows_of(cube.sql(query))


def test_a_null_key_is_not_the_total(ask):
    query = "SELECT region, grouping(region), count(*) FROM facts GROUP BY ROLLUP (region) ORDER BY 2, 1"
    assert ask(query) == [("north", 0, 2), ("south", 0, 2), (None, 0, 2), (None, 1, 6)]


def test_having_filters_subtotals_and_a_set_listed_twice_appears_twice(ask):
    query = "SELECT region, count(*) FROM facts GROUP BY GROUPING SETS (region, (), region) HAVING region = 'north'"
    assert ask(query) == [("north", 2)] * 2


def test_a_filter_that_matches_nothing_leaves_the_total_alone(ask):
    selection = "count(*), sum(amount), count(DISTINCT customer) FROM facts WHERE region = 'west'"
    assert ask(f"SELECT {selection}") == ask(f"SELECT {selection} GROUP BY CUBE (region)") == [(0, None, 0)]
    assert ask(f"SELECT {selection} GROUP BY region") == []


def test_a_group_whose_measure_is_all_null(ask):
    query = "SELECT sum(amount), min(amount), avg(amount), count(amount), count(*) FROM facts WHERE region = 'south'"
    assert ask(query) == [(None, None, None, 0, 2)]


def test_a_customer_in_two_batches_and_three_regions_counts_once(ask):
    query = "SELECT count(DISTINCT customer) FROM facts GROUP BY ROLLUP (region) ORDER BY grouping(region), region"
    assert ask(query) == [(2,), (2,), (2,), (3,)]


def test_zeros_are_one_key_and_so_are_nans(build):
    nans = np.array([0x7FF8_0000_0000_0001, 0xFFF8_0000_0000_0002], np.uint64).view(np.float64)
    table = pa.table({"x": pa.array([0.0, nans[0], None, -0.0, nans[1]])})
    for batches in ([table], [table[:3], table[3:]]):
        groups = rows_of(build(batches, ["x"]).sql("SELECT x, count(*) FROM facts GROUP BY x ORDER BY x"))
        assert str(groups) == "[(0.0, 2), (nan, 2), (None, 1)]"


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**31 - 1] * 5, pa.int32()),
        pa.array([2**63 - 1] * 5),
        pa.array([-(2**63), -(2**63), 5, -(2**63)]),
        pa.array([2**64 - 1] * 3 + [7], pa.uint64()),
        pa.array([Decimal("0.10"), Decimal("9999999999999999.99"), Decimal("-0.07")] * 20, pa.decimal128(18, 2)),
    ],
    ids=lambda values: str(values.type),
)
def test_sums_of_integers_and_decimals_are_exact(build, values):
    table, numbers = pa.table({"k": [0] * len(values), "x": values}), values.to_pylist()
    cube = build([table[:2], table[2:]], ["k"], ["x"])
    mean = float(sum(map(Fraction, numbers)) / len(numbers))
    expected = (sum(numbers), min(numbers), max(numbers), mean)
    assert rows_of(cube.sql("SELECT sum(x), min(x), max(x), avg(x) FROM facts")) == [expected]


@pytest.mark.parametrize("values", list(itertools.permutations([1e16, 1.0, -1e16])))
def test_nothing_cancels_in_any_order_or_batches(build, values):
    table = pa.table({"k": [1, 2, 1], "x": values})
    for batches in ([table], [table[:1], table[1:]], [table[:1], table[1:2], table[2:]]):
        assert rows_of(build(batches, ["k"], ["x"]).sql("SELECT sum(x) FROM facts")) == [(1.0,)]


@pytest.mark.parametrize("exponents", [(-3, 3), (-150, 150), (-323, -300)])
def test_float_aggregates_are_correctly_rounded(build, exponents):
    random = np.random.default_rng(0)
    values = random.standard_normal(3000) * 10.0 ** random.uniform(*exponents, 3000)
    table = pa.table({"k": random.integers(0, 20, 3000), "j": random.integers(0, 50, 3000), "x": values})
    cube = build([table[:1000], table[1000:]], ["k", "j"], ["x", "variance(x)"], rollups=[["k"]])
    for key, *found in rows_of(cube.sql("SELECT k, sum(x), avg(x), variance(x) FROM facts GROUP BY ROLLUP (k)")):
        own = values.tolist() if key is None else values[table["k"].to_numpy() == key].tolist()
        assert found == [math.fsum(own), statistics.mean(own), statistics.variance(own)]


_FLOAT_SUMS = """
import math, numpy as np, orefold as of
random = np.random.default_rng(0)
for members in (1, 2, 3, 4, 5):
    keys = random.integers(members, size=5001)
    values = random.normal(size=5001) * 2.0 ** random.choice([-1060, -40, 0, 52, 300], size=5001) * (keys != 2)
    cube = of.Cube.build({"key": keys, "x": values}, ["key"], ["x"], device="cpu")
    found = cube.sql("SELECT count(*), sum(x), min(x), max(x) FROM facts GROUP BY key ORDER BY key").to_pylist()
    groups = [values[keys == key] for key in range(members)]
    assert [list(row.values()) for row in found] == [[len(x), math.fsum(x), x.min(), x.max()] for x in groups]

# A key for each exponent, so that no digit hides behind a larger one.
exponents = np.repeat(np.arange(-1074, 1020), 3)
values = np.ldexp(random.uniform(-2, 2, len(exponents)), exponents)
for rows in np.array_split(np.arange(len(values)), 3):
    cube = of.Cube.build({"key": exponents[rows], "x": values[rows]}, ["key"], ["x"], device="cpu")
    found = cube.sql("SELECT sum(x) AS total FROM facts GROUP BY key ORDER BY key")["total"].to_pylist()
    assert found == [math.fsum(three) for three in values[rows].reshape(-1, 3)]
"""


@pytest.mark.parametrize("instructions", ["baseline", "avx2", "avx512"])
def test_float_sums_on_every_instruction_set(monkeypatch, instructions):
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", instructions)  # The cube reads it once in a process.
    subprocess.run([sys.executable, "-c", _FLOAT_SUMS], check=True)


def test_infinities_nan_and_overflow(build):
    groups = [[math.inf, 1], [math.inf, -math.inf], [math.nan, 2], [1.5e308, 1.5e308], [1.5e308, 1.5e308, -1.5e308]]
    table = pa.table({"k": [k for k, group in enumerate(groups) for _ in group], "x": list(itertools.chain(*groups))})
    found = build([table[:3], table[3:]], ["k"], ["x"]).sql("SELECT sum(x), avg(x), max(x) FROM facts GROUP BY k")
    np.testing.assert_array_equal(found[0], [math.inf, math.nan, math.nan, math.inf, 1.5e308])
    np.testing.assert_array_equal(found[1], [math.inf, math.nan, math.nan, 1.5e308, 1.5e308 / 3])
    np.testing.assert_array_equal(found[2], [math.inf, math.inf, math.nan, 1.5e308, 1.5e308])


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64()], ids=str)
def test_variance_far_from_zero(build, kind):
    table = pa.table({"k": [0] * 3, "x": pa.array([10**10, 10**10 + 2, 10**10 + 4], kind)})
    cube = build([table[:1], table[1:]], ["k"], ["stddev(x)"])
    assert rows_of(cube.sql("SELECT variance(x), stddev(x), var_pop(x) FROM facts")) == [(4, 2, 8 / 3)]


@pytest.mark.parametrize("dimensions", [9, 15, 32])
def test_the_key_widens_by_building_or_by_appending(build, dimensions):
    random = np.random.default_rng(dimensions)
    codes = np.concatenate([random.integers(0, 2, (dimensions, 500)), random.integers(0, 256, (dimensions, 4000))], 1)
    names = [f"d{number}" for number in range(dimensions)]
    table = pa.table([*codes, random.integers(0, 100, 4500)], names=[*names, "x"])
    appended, oracle = build([table[:500], table[500:]], names, ["x"]), Oracle(table)
    appended.compact()
    for cube in (build([table], names, ["x"]), appended):
        oracle.check(cube, f"SELECT {', '.join(names)}, count(*), sum(x) FROM facts GROUP BY ALL")
        oracle.check(cube, f"SELECT {names[-1]}, max(x) FROM facts WHERE d0 > 100 GROUP BY ALL")


def test_a_key_past_256_bits_is_refused_and_nothing_is_lost(build):
    names = [f"d{number}" for number in range(33)]
    table = pa.table([np.arange(256)] * 33, names=names)
    with pytest.raises(MemoryError, match=r"264 bits, and the limit is 256"):
        build([table], names)
    cube = build([table[:128]], names)
    with pytest.raises(MemoryError, match=r"264 bits"):
        cube.append(table[128:])
    assert cube.info()["rows"] == 128


def test_batches_with_dictionaries_of_their_own_merge_by_value(build):
    one, other = (pa.DictionaryArray.from_arrays([0, 0, 1], words) for words in (["a", "b"], ["c", "a"]))
    for batches in ([{"k": one}, {"k": other}], [pa.table({"k": pa.chunked_array([one, other])})]):
        counts = build(batches, ["k"]).sql("SELECT k, count(*) FROM facts GROUP BY k")
        assert rows_of(counts) == [("a", 3), ("b", 1), ("c", 2)]


@pytest.mark.parametrize("grain", ["second", "minute", "hour", "day", "week", "month", "quarter", "year"])
def test_grains_on_both_sides_of_1970(build, grain):
    ticks = np.random.default_rng(0).integers(-(10**14), 10**14, 2000)
    table = pa.table({"ts": ticks.astype("datetime64[us]")})
    query = f"SELECT date_trunc('{grain}', ts), count(*) FROM facts GROUP BY 1"
    Oracle(table).check(build([table], [f"ts:{grain}"]), query)


def test_results_have_the_columns_types_and_names(build):
    moment = datetime.datetime(2026, 3, 1, 14, 30, tzinfo=datetime.UTC)
    members = {"Flag": [True], "day": [moment.date()], "ts": [moment], "naïve name": ["ü"], "x": [0.5], "n": [3]}
    table = pa.table(members)
    result = build([table], list(members)).sql('SELECT DISTINCT flag, day, ts, "naïve name", x, n FROM facts')
    assert result.equals(table)


def test_a_cube_of_no_rows_takes_appends(build):
    cube = build([SALES[:0]], ["region"], ["amount"])
    assert rows_of(cube.sql("SELECT count(*), sum(amount) FROM facts")) == [(0, None)]
    cube.append(SALES)
    assert rows_of(cube.sql("SELECT count(*), sum(amount) FROM facts")) == [(6, 120)]


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    sizes = {"day": 30, "hour": 24, "customer": 500, "user": 50, "bytes": 10**7}
    return pa.table({name: random.integers(0, size, 60_000, np.int32) for name, size in sizes.items()})


@pytest.mark.parametrize("rollups", ["auto", [["day", "hour"], ["customer"]]], ids=["auto", "chosen"])
def test_rollups_are_shown_read_and_kept_current(build, log, rollups):
    measures = ["bytes", "count(distinct user)"]
    cube = build([log[:40_000], log[40_000:]], ["day", "hour", "customer"], measures, rollups=rollups)
    kept = {(tuple(one["dimensions"]), one["distinct"]): one for one in cube.info()["rollups"]}
    assert (kept[("customer",), None]["cells"], kept[("customer",), None]["segments"]) == (1000, 2)
    query = "SELECT customer, sum(bytes), count(DISTINCT user) FROM facts GROUP BY ROLLUP (customer)"
    assert "reads the roll-up (customer): 1000 cells in 2 segments" in cube.explain(query)
    assert "by (), from (customer)" in cube.explain(query)
    assert "reads the base" in cube.explain("SELECT count(*) FROM facts WHERE day = 1 GROUP BY hour, customer")
    Oracle(log).check(cube, query)


def test_cells_are_smaller_than_in_arrow(build, log):
    cube = build([log], ["day", "hour", "customer"], ["bytes"], rollups=None)
    aggregates = "count(*), sum(bytes), min(bytes), max(bytes)"
    cells, facts = cube.sql(f"SELECT day, hour, customer, {aggregates} FROM facts GROUP BY ALL"), cube.info()
    narrowest = cells.cast(pa.schema([(name, pa.int32()) for name in cells.column_names]))
    assert (facts["cells"], facts["rollups"]) == (len(cells), [])
    assert facts["bytes"] == round(facts["bytes_per_cell"] * len(cells)) < narrowest.nbytes / 2
