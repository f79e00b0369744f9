"""Quantiles, distinct counts and covariances, against sorted values and fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of

FRACTIONS = [0, 0.01, 0.25, 0.5, 0.9, 1]
VALUES = {
    "few integers": lambda draw, rows: draw.integers(-5, 5, rows),
    "wide integers": lambda draw, rows: draw.integers(-(2**50), 2**50, rows) >> draw.integers(0, 50, rows),
    "unsigned": lambda draw, rows: draw.integers(0, 2**32, rows, np.uint32),
    "floats": lambda draw, rows: draw.normal(size=rows) * 10.0 ** draw.integers(-30, 30, rows),
    "float32": lambda draw, rows: draw.lognormal(3, 2, rows).astype(np.float32),
}


def rows_with(kind, rows):
    draw = np.random.default_rng(rows)
    few, many = draw.integers(0, 3, rows), draw.integers(0, 200, rows)
    return pa.table({"few": few, "many": many, "x": pa.array(VALUES[kind](draw, rows), mask=many % 50 == 7)})


@pytest.mark.parametrize("rows", [1, 500, 400_000])
@pytest.mark.parametrize("kind", VALUES)
def test_exact_quantiles(kind, rows, plain_device):
    facts = rows_with(kind, rows)
    cube = of.Cube.build(facts[: rows // 3], ["few", "many"], ["median(x)"], device=plain_device)
    cube.append(facts[rows // 3 :])
    oracle = Oracle(facts)
    discrete = ", ".join(f"quantile_disc(x, {fraction})" for fraction in FRACTIONS)
    calls = discrete + ", median(x), quantile_cont(x, 0.37)" * (kind != "float32")
    for ending in ("", "GROUP BY few", "WHERE few > 0 GROUP BY many", "GROUP BY CUBE (few, many)", "WHERE few > 9"):
        oracle.check(cube, f"SELECT count(*), {calls} FROM facts {ending}")


@pytest.mark.parametrize("rows", [1, 500, 200_000])
@pytest.mark.parametrize("kind", VALUES)
def test_approximate_quantiles_are_within_one_percent(kind, rows, plain_device):
    facts = rows_with(kind, rows)
    cube = of.Cube.build(facts, ["few", "many"], ["approx_quantile(x)"], device=plain_device)
    calls = ", ".join(f"approx_quantile(x, {fraction})" for fraction in FRACTIONS)
    for key in ("few", "many"):
        for member, *found in rows_of(cube.sql(f"SELECT {key}, {calls} FROM facts GROUP BY 1")):
            values = facts["x"].filter(facts[key].to_numpy() == member).drop_null().to_numpy()
            if len(values):
                expected = np.quantile(values.astype(float), FRACTIONS, method="inverted_cdf")
                assert found == pytest.approx(expected.tolist(), rel=0.01, abs=0)
            else:
                assert found == [None] * len(FRACTIONS)


def test_approximate_quantiles_take_a_space_that_the_rows_do_not_change():
    def size(rows):
        facts = {"k": np.zeros(rows, int), "x": np.random.default_rng(0).uniform(1, 1000, rows)}
        return of.Cube.build(facts, ["k"], ["approx_quantile(x)"]).info()["bytes"]

    assert max(size(50_000), size(2_000_000)) < 8000


def test_infinities_and_nan_take_their_places(plain_device):
    facts = pa.table({"k": [1] * 6, "x": [math.nan, math.inf, -math.inf, 0.0, -0.0, 5e-324]})
    for function in ("quantile_disc", "approx_quantile"):
        cube = of.Cube.build(facts, ["k"], [f"{function}(x, 0.5)"], device=plain_device)
        calls = ", ".join(f"{function}(x, {fraction})" for fraction in (0, 0.3, 0.8, 1))
        assert str(rows_of(cube.sql(f"SELECT {calls} FROM facts"))) == "[(-inf, 0.0, inf, nan)]"


def test_no_result_depends_on_batches_order_memory_or_device(device, tmp_path):
    facts = rows_with("floats", 60_000).append_column("y", pa.array(np.random.default_rng(1).normal(size=60_000)))
    declared = ["few", "many"], ["median(x)", "approx_quantile(y)", "corr(x, y)"]
    calls = "quantile_cont(x, 0.7), approx_quantile(y, 0.2), corr(x, y), covar_samp(x, y), regr_intercept(y, x)"
    query = f"SELECT few, many, {calls} FROM facts GROUP BY ROLLUP (few, many) ORDER BY 1, 2"
    expected = of.Cube.build(facts, *declared, device="cpu").sql(query)
    shuffled = facts.take(np.random.default_rng(2).permutation(len(facts)))
    with of.config(memory_limit="24MB"):
        cube = of.Cube.build(shuffled[:7], *declared, tmp_path / "cube", device=device)
        for first, end in itertools.pairwise([7, 900, 31_000, 60_000]):
            cube.append(shuffled[first:end])
    assert cube.sql(query) == expected
    cube.compact()
    assert of.Cube.open(tmp_path / "cube").sql(query) == expected


def test_columns_on_the_gpu(gpu):
    cupy = pytest.importorskip("cupy")
    draw = np.random.default_rng(0)
    facts = {"k": draw.integers(0, 50, 10**6), "x": draw.lognormal(size=10**6), "n": draw.integers(0, 10**4, 10**6)}
    declared = ["k"], ["median(x)", "approx_quantile(n)", "approx_quantile(x)", "corr(x, n)"]
    query = "SELECT k, median(x), approx_quantile(n, 0.9), corr(x, n) FROM facts GROUP BY ROLLUP (k) ORDER BY 1"
    on_gpu = of.Cube.build({name: cupy.asarray(values) for name, values in facts.items()}, *declared)
    assert on_gpu.sql(query) == of.Cube.build(facts, *declared, device="cpu").sql(query)


def test_a_measure_of_quantiles_widens_with_its_column(tmp_path):
    (tmp_path / "first.csv").write_text("k,x,y\na,1,100\na,400,300\n")
    (tmp_path / "second.csv").write_text("k,x,y\na,2.5,200.5\n")
    cube = of.Cube.build(tmp_path / "first.csv", ["k"], ["median(x)", "approx_quantile(y)", "corr(x, y)"])
    cube.append(tmp_path / "second.csv")
    [found] = rows_of(cube.sql("SELECT median(x), approx_quantile(y, 0.5), corr(x, y) FROM facts"))
    assert found == (
        2.5,
        pytest.approx(200.5, rel=0.01),
        pytest.approx(np.corrcoef([1, 400, 2.5], [100, 300, 200.5])[0, 1]),
    )


@pytest.mark.parametrize("offset", [0, 10**15, 1e15])
def test_a_covariance_is_the_exact_value_rounded_once(offset, device):
    draw = np.random.default_rng(0)
    x, y = offset + draw.integers(0, 100, 500), draw.normal(size=500) * 10.0 ** draw.integers(-9, 9, 500)
    facts = pa.table({"k": draw.integers(0, 9, 500), "x": x, "y": pa.array(y, mask=np.arange(500) < 20)})
    cube = of.Cube.build(facts, ["k"], ["corr(x, y)"], device=device)
    xs, ys = ([*map(Fraction, values[20:].tolist())] for values in (x, y))
    products = sum(a * b for a, b in zip(xs, ys, strict=True)) - sum(xs) * sum(ys) / 480
    squares = sum(a * a for a in xs) - sum(xs) ** 2 / 480
    assert rows_of(
        cube.sql("SELECT regr_count(y, x), covar_pop(x, y), covar_samp(y, x), regr_slope(y, x) FROM facts")
    ) == [(480, float(products / 480), float(products / 479), pytest.approx(float(products / squares), rel=1e-15))]


@pytest.mark.parametrize("values", [511, 512, 1024, 40_000])
def test_distinct_counts_of_many_values(values, plain_device):
    draw, rows = np.random.default_rng(values), 150_000
    many = draw.integers(0, 70, rows)
    x = pa.array(np.char.add("v", (draw.integers(0, values, rows) // (1 + many % 3)).astype(str)), mask=many % 9 == 4)
    facts = pa.table({"few": draw.integers(0, 3, rows), "many": many, "x": x})
    cube = of.Cube.build(facts[:100], ["few", "many"], ["count(distinct x)"], device=plain_device)
    cube.append(facts[100:])
    oracle = Oracle(facts)
    for ending in ("", "GROUP BY many", "GROUP BY few, many", "WHERE many = 4", "WHERE few > 1 GROUP BY ROLLUP (many)"):
        oracle.check(cube, f"SELECT count(*), count(DISTINCT x), min(x), max(x) FROM facts {ending}")
