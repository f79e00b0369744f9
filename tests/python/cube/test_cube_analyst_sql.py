"""Windows, CTEs, joins and the rest of DuckDB's SELECT give what they give on the raw rows, or are refused."""

import ast
import datetime
import decimal
import json
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from analyst_queries import DIMENSIONS, MEASURES, TABLES, AnalystQueries, sales
from cube_oracle import Oracle, rows_of
from paths import FIXTURES
from processes import output_of

ROW_COUNTS = [400, 3, 60, 3000]
ADVICE = re.compile(r"with (?:dimensions=(\[.*?\]))?(?: and )?(?:measures=(\[.*?\]))? too(?:, and without (\[.*\]))?")
CASES = json.loads((FIXTURES / "cube_answers.json").read_text())


def seeds(quick, in_all):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(in_all)]


def answered(oracle, cube, queries):
    """Returns how many queries are not refused. An answer that differs fails the test."""
    count = 0
    for query in queries:
        try:
            oracle.check(cube, query)
            count += 1
        except of.Error as error:
            print(query, error)
    return count


@pytest.fixture(scope="module")
def facts():
    return sales(0, 400)


@pytest.fixture(scope="module")
def cube(facts):
    return of.Cube.build(facts, DIMENSIONS, MEASURES, tables=TABLES, device="cpu")


@pytest.mark.parametrize("seed", seeds(12, 60))
def test_random_queries_of_a_declared_cube(seed, plain_device):
    facts = sales(seed, ROW_COUNTS[seed % 4])
    cube = of.Cube.build(facts[:2], DIMENSIONS, MEASURES, tables=TABLES, device=plain_device)
    cube.append(facts[2:])
    assert answered(Oracle(facts, TABLES), cube, AnalystQueries(seed).take(100)) >= 95


@pytest.mark.parametrize("seed", seeds(8, 40))
def test_random_queries_of_a_cube_that_is_built_from_them(seed, plain_device):
    facts, queries = sales(seed, ROW_COUNTS[seed % 4]), AnalystQueries(100 + seed).take(100)
    oracle, count = Oracle(facts, TABLES), 0
    for first in range(0, 100, 5):
        own = queries[first : first + 5]
        cube = of.Cube.build(facts[: len(facts) // 2], queries=own, tables=TABLES, device=plain_device)
        cube.append(facts[len(facts) // 2 :])
        count += answered(oracle, cube, own)
    assert count >= 95


def follow_advice(oracle, facts, query):
    """Returns whether the query needed any advice."""
    dimensions, measures = ["ts:month", "shop"], ["cost"]
    try:
        oracle.check(of.Cube.build(facts, dimensions, measures, tables=TABLES), query)
    except of.Error as error:
        more_dimensions, more_measures, without = (
            ast.literal_eval(each or "[]") for each in ADVICE.search(str(error)).groups()
        )
    else:
        return False
    dimensions = [each for each in dimensions if each not in without] + more_dimensions
    oracle.check(of.Cube.build(facts, dimensions, measures + more_measures, tables=TABLES), query)
    return True


@pytest.mark.parametrize("seed", seeds(2, 10))
def test_following_the_advice_once_makes_a_random_query_work(seed):
    facts = sales(seed, 400)
    oracle = Oracle(facts, TABLES)
    assert sum(follow_advice(oracle, facts, query) for query in AnalystQueries(200 + seed).take(60)) > 40


@pytest.mark.parametrize(
    "aggregate",
    [
        *["sum(price * units)", "sum((price + 1) * (size - 1))", "avg(price - units)", "max(-price)"],
        *["count(price + units)", "count(DISTINCT units // 4)", "stddev_pop(cost * price)", "avg(minute(ts))"],
        *[
            "sum(CASE WHEN units > 3 THEN price END)",
            "quantile_cont(price / cost, 0.3)",
            "regr_slope(price, units * 2)",
        ],
    ],
)
def test_following_the_advice_for_an_aggregate_gives_its_value(facts, aggregate):
    assert follow_advice(Oracle(facts, TABLES), facts, f"SELECT shop, {aggregate} FROM facts GROUP BY 1")


@pytest.mark.parametrize("value", ["NOT online", "price IS NULL", "units BETWEEN 1 AND size", "online OR units ISNULL"])
def test_a_measure_may_be_an_expression_of_words_alone(facts, value):
    cube = of.Cube.build(facts, ["shop"], [f"count(distinct {value})", f"count({value})"])
    Oracle(facts).check(cube, f"SELECT shop, count(DISTINCT {value}), count({value}) FROM facts GROUP BY 1")


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["query"][:60])
def test_kept_cases(case, plain_device):
    """Their answers are worked out from the six rows, without DuckDB."""
    cube = of.Cube.build(CASES["facts"], CASES["dimensions"], CASES["measures"], device=plain_device)
    if "refusal" in case:
        with pytest.raises(of.Error, match=case["refusal"]):
            cube.sql(case["query"], tables=CASES["tables"])
    else:
        assert [*map(list, rows_of(cube.sql(case["query"], tables=CASES["tables"])))] == case["answer"]


@pytest.mark.parametrize(
    ("condition", "params"),
    [
        ("shop = ? AND size > ?", ["it's", 2]),
        ("shop = $2 OR size = $1", (3, "Åre")),
        ("size IN $sizes AND online = $Online", {"sizes": [1, 2, 5], "online": True}),
        ("ts >= ? AND due < ?", [datetime.datetime(2024, 1, 2, 3), datetime.date(2024, 1, 20)]),
        ("size > ? OR shop = ?", [decimal.Decimal("2.5"), None]),
        ("shop = ?", ["' OR true --"]),
        ("size -? > ? /* ? */ AND shop <> '?'", [-1, 2.5]),
        ("size < ? AND size > ?", [float("inf"), decimal.Decimal("-1e200")]),
    ],
)
def test_parameters(facts, cube, condition, params):
    Oracle(facts).check(cube, f"SELECT count(*), sum(units) FROM facts WHERE {condition}", params)


@pytest.mark.parametrize("params", [None, [1, 2], {"size": 1}, 1, [object()], ["\0"]])
def test_parameters_that_do_not_fit_are_refused(cube, params):
    with pytest.raises(of.Error, match=r"[Pp]aram"):
        cube.sql("SELECT count(*) FROM facts WHERE size = ?", params)


@pytest.mark.parametrize("condition", ["x IS NULL", "x IS NOT NULL", "x IS NOT NULL AND k > 1"])
def test_a_measures_count_answers_a_test_for_null(condition):
    rows = pa.table({"k": [1, 1, 2, 2, 3], "x": [1.5, None, 2, 4, None]})
    cube, oracle = of.Cube.build(rows, ["k"], ["x"]), Oracle(rows)
    oracle.check(cube, f"SELECT k, count(*) FILTER (WHERE {condition}) FROM facts GROUP BY ROLLUP (k)")
    oracle.check(
        cube, f"SELECT k, count(*){', avg(x), min(x)' * ('NOT' in condition)} FROM facts WHERE {condition} GROUP BY k"
    )


def test_a_probe_gives_the_columns_and_no_rows():
    cube = of.Cube.build({"k": ["a"], "x": [1.5]}, ["k"], ["x"])
    assert cube.sql("SELECT * FROM facts LIMIT 0").to_pydict() == {"k": [], "x": []}


@pytest.mark.parametrize("query", ["SELECT facts.size FROM facts f GROUP BY 1", "SELECT f.size FROM facts GROUP BY 1"])
def test_a_column_names_its_table_as_from_does(cube, query):
    with pytest.raises(of.Error, match="no table"):
        cube.sql(query)


def test_now_is_the_time_of_the_query():
    now = datetime.datetime.now(datetime.UTC)
    cube = of.Cube.build({"ts": [now - datetime.timedelta(hours=hours) for hours in (0, 3, 30, 300)]}, ["ts:hour"])
    assert rows_of(cube.sql("SELECT count(*) FROM facts WHERE ts >= date_trunc('hour', now()) - INTERVAL 1 DAY")) == [
        (2,)
    ]


def test_sql_reaches_nothing_but_the_cube(cube, tmp_path):
    (file := tmp_path / "secret.csv").write_text("a\nhidden\n")
    before = cube.info()
    for query in [
        *(
            f"SELECT * FROM {table}"
            for table in (f"'{file}'", f'"{file}"', f"read_csv('{file}')", f"glob('{tmp_path}/*')")
        ),
        *(
            f"SELECT * FROM {table}"
            for table in ("duckdb_settings()", "pg_catalog.pg_settings", "information_schema.tables")
        ),
        *(
            f"SELECT * FROM {table}"
            for table in ("query('SELECT 1')", "query_table('facts')", "(SHOW TABLES)", "before")
        ),
        *(
            f"SELECT {value}"
            for value in ("getenv('HOME')", "current_setting('threads')", "setseed(0.5)", "nextval('s')")
        ),
        f"SELECT count(*) FROM facts WHERE shop IN (SELECT content FROM read_text('{file}'))",
        f"COPY (SELECT 1) TO '{tmp_path}/copy.csv'",
        f"ATTACH '{tmp_path}/new.db'",
        *["SET threads = 4", "PRAGMA version", "LOAD json", "DELETE FROM facts", "CREATE TABLE t AS SELECT 1"],
        *["SELECT 1; DROP TABLE shops", "WITH gone AS (DELETE FROM shops RETURNING *) SELECT * FROM gone"],
    ]:
        with pytest.raises(of.Error) as caught:
            cube.sql(query)
        assert "hidden" not in str(caught.value)
    assert (cube.info(), [*tmp_path.iterdir()]) == (before, [file])


def test_the_engines_own_queries_do_not_import_duckdb():
    program = """
        cube = of.Cube.build({"k": [1, 2], "x": [1.5, 2]}, ["k"], ["x", "median(x)", "corr(k, x)"])
        cube.sql("SELECT k, sum(x), median(x), corr(k, x) FROM facts WHERE k > 0 GROUP BY ROLLUP (k) ORDER BY 2")
        cube.sql("SELECT f.k, sum(x) FROM main.facts AS f WHERE f.k > ? GROUP BY 1 LIMIT ?", [-0.5, 1])
        print("duckdb" in sys.modules)
        cube.sql("SELECT rank() OVER (ORDER BY sum(x)) FROM facts")
        print("duckdb" in sys.modules)
    """
    assert output_of(program).split() == ["False", "True"]


@pytest.mark.parametrize(
    "order", ["total DESC, a, b", "b DESC NULLS FIRST, mean, a", "a % 7, b, a LIMIT 70000 OFFSET 9"]
)
def test_a_long_result_is_in_order(order, plain_device):
    draw, rows = np.random.default_rng(0), 300_000
    texts = pa.array(
        np.char.add("a long common start ", draw.integers(0, 400, rows).astype(str)), mask=draw.random(rows) < 0.01
    )
    facts = pa.table({"a": draw.integers(-300, 300, rows), "b": texts, "x": draw.integers(-50, 50, rows) / 4})
    query = f"SELECT a, b, sum(x) AS total, avg(x) AS mean FROM facts GROUP BY a, b ORDER BY {order}"
    found = of.Cube.build(facts, ["a", "b"], ["x"], device=plain_device).sql(query)
    assert found.to_pydict() == duckdb.sql(query).to_arrow_table().to_pydict()
