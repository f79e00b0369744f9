"""The edges of the cube's SQL: what it takes, what it refuses, and what it says then."""

import datetime
import decimal
import time
from xml.etree import ElementTree

import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of
from processes import output_of

START = datetime.datetime(2026, 1, 30, 22, 10)
FACTS = pa.table(
    {
        "ts": [START + datetime.timedelta(minutes=777 * step) for step in range(8)],
        "country": ["US", "DE", "it's", None, "50%", "US", "a_b", "ü"],
        "status": [200, 200, 404, 500, None, 200, 404, 200],
        "user": [1, 2, 3, 1, 2, 3, 4, 5],
        "bytes": [5, 10, None, 40, 80, 160, 320, 640],
    }
)


@pytest.fixture(scope="module")
def cube():
    return of.Cube.build(FACTS, ["ts:hour", "country", "status"], ["bytes", "count(distinct user)"], device="cpu")


@pytest.mark.parametrize(
    "query",
    [
        "select COUNTRY, Sum(Bytes) total from FACTS group by all order by total desc nulls first, 1 limit 3 offset 1;",
        "SELECT /* all */ count(*) -- rows\nFROM facts WHERE country = 'it''s' OR country LIKE '%!%' ESCAPE '!'",
        "SELECT country FROM facts WHERE country LIKE '_' OR country NOT LIKE '__%' GROUP BY 1",
        "SELECT count(*) FROM facts WHERE status NOT IN (200, NULL)",
        "SELECT count(*) FROM facts WHERE NOT (status = 200 AND country = 'US')",
        "SELECT sum(bytes) / count(*), sum(bytes) // 7, -max(bytes) % 7, round(avg(bytes), 1) FROM facts",
        "SELECT 100.0 * count(*) FILTER (WHERE status >= 400) / count(*) AS errors FROM facts HAVING errors > 1",
        "SELECT CASE WHEN status < 400 THEN 'ok' ELSE country END AS kind, count(DISTINCT user) FROM facts GROUP BY 1",
        "SELECT year(ts), quarter(ts), month(ts), day(ts), dayofweek(ts), hour(ts), count(*) FROM facts GROUP BY ALL",
        "SELECT ts::DATE, min(country), count(status) FROM facts WHERE ts >= '2026-01-31 11:00' GROUP BY 1",
        "SELECT DISTINCT status // 100, coalesce(country, '?') = 'US' FROM facts ORDER BY ALL",
        "SELECT grouping(country, status), count(*) FROM facts GROUP BY CUBE (country, status), ROLLUP (month(ts))",
        "SELECT status, count(*) FROM facts GROUP BY status ORDER BY sum(bytes) LIMIT 0",
        "SELECT date(ts) AS d, sum(bytes) AS s, s // 2, grouping(d) FROM facts GROUP BY d ORDER BY d OFFSET 1 LIMIT 2",
    ],
)
def test_as_duckdb(cube, query):
    Oracle(FACTS).check(cube, query)


def test_float32_columns_compare_as_float32(tmp_path):
    facts = pa.table({name: pa.array([0.1, 0.1, 0.2, 0.5, None], pa.float32()) for name in "dx"})
    of.Cube.build(facts, ["d"], ["x"], tmp_path)
    cube, oracle = of.Cube.open(tmp_path), Oracle(facts)
    for condition in ("d = 0.1", "d <= 0.2", "d IN (0.1, 3)", "d = '0.2'", "d = 1e-1", "d::DOUBLE > 0.1"):
        oracle.check(cube, f"SELECT d, count(*), sum(x) FROM facts WHERE {condition} GROUP BY d")
    oracle.check(cube, "SELECT d, min(x) FROM facts GROUP BY d HAVING max(x) = 0.1")
    assert cube.drop("d > 0.1") == 2


@pytest.mark.parametrize("digits", [0, 1, 2, 3, 15])
def test_round_goes_by_the_exact_value_of_a_float(digits):
    values = sorted({step / 1000 for step in range(-3000, 3000, 5)} | {0.49999999999999994, 2.0**52 + 1, 1e300})
    cube = of.Cube.build({"x": values}, ["x"], [])
    found = rows_of(cube.sql(f"SELECT round(x, {digits}) FROM facts GROUP BY x ORDER BY x"))
    wide = decimal.Context(prec=400, rounding=decimal.ROUND_HALF_UP)
    assert found == [(float(wide.quantize(decimal.Decimal(value), wide.power(10, -digits))),) for value in values]


def test_names_that_differ_only_in_case():
    facts = {"Price": [1, 2], "price": [100, 200], "User": ["a", "a"], "user": [1, 2]}
    cube = of.Cube.build(facts, ["Price", "User"], ["price", "count(distinct user)"])
    query = 'SELECT max("Price"), max(price), count(DISTINCT "User"), count(DISTINCT user) FROM facts'
    assert rows_of(cube.sql(query)) == [(2, 200, 1, 2)]
    with pytest.raises(ValueError, match="'price' is not a dimension"):
        cube.sql("SELECT count(*) FROM facts WHERE price > 50")


def test_an_error_shows_its_place(cube):
    with pytest.raises(ValueError, match="Did you mean") as caught:
        cube.sql("SELECT count(*)\nFROM facts WHERE country = 'ü' AND statsu = 1")
    assert str(caught.value).splitlines() == [
        "The cube has no column 'statsu'. Did you mean 'status'? "
        "If the data has it, build the cube with dimensions=['statsu'] too.",
        "Line 2, column 36:",
        "  FROM facts WHERE country = 'ü' AND statsu = 1",
        "                                     ^^^^^^",
    ]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("", "one SELECT at a time"),
        ("SELEC count(*) FROM facts", "Did you mean 'SELECT'"),
        ("SELECT count(*) FORM facts", "Did you mean 'FROM'"),
        ("SELECT count(*) FROM sales", "called facts"),
        ("SELECT summ(bytes) FROM facts", "Did you mean 'sum'"),
        ("SELECT median(bytes) FROM facts", r"measures=\['median\(bytes\)'\]"),
        ("SELECT * FROM facts", "aggregates and not rows"),
        ("SELECT country FROM facts", "Add DISTINCT, GROUP BY"),
        ("SELECT country, count(*) FROM facts GROUP BY status", "'country' must be in GROUP BY"),
        ("SELECT count(*) FROM facts WHERE bytes > 5", r"'bytes' is not a dimension.*dimensions=\['bytes'\]"),
        ("SELECT stddev(bytes) FROM facts", r"measures=\['stddev\(bytes\)'\]"),
        ("SELECT count(DISTINCT bytes) FROM facts", r"measures=\['count\(distinct bytes\)'\]"),
        ("SELECT sum(user) FROM facts", r"measures=\['sum\(user\)'\]"),
        ("SELECT sum(bytes / sum(bytes)) FROM facts", "cannot be used here"),
        ("SELECT minute(ts), count(*) FROM facts GROUP BY 1", "kept by the hour.*finer grain"),
        ("SELECT count(*) FROM facts WHERE ts < '2026-02-01 00:30'", "finer grain"),
        ("SELECT count(*) FROM facts WHERE ts <= '2026-02-01'", "finer grain"),
        ("SELECT count(*) FROM facts WHERE ts < '2026-02-30'", "not a date"),
        ('SELECT count(*) FROM facts WHERE country = "France"', "single quotes"),
        ("SELECT count(*) FROM facts WHERE country = 'US", "never closed"),
        ("SELECT count(*) FROM facts WHERE country = 5", "Could not convert"),
        ("SELECT count(*) FROM facts WHERE count(*) > 1", "HAVING"),
        ("SELECT count(*) FROM facts GROUP BY 2", "from 1 to 1"),
        ("SELECT count(*) OVER () FROM facts", "aggregates and not rows"),
        ("SELECT count(*) FROM facts; DROP TABLE facts", "no other statement"),
        ("SELECT count(*) FROM facts LIMIT -1", "cannot be negative"),
        (f"SELECT sum(bytes) * {10**37} FROM facts", "more than 38 digits"),
        ("SELECT '\ud800'", "not valid Unicode"),
    ],
)
def test_refusals_name_the_cause(cube, query, words):
    with pytest.raises(ValueError, match=words) as caught:
        cube.sql(query)
    assert isinstance(caught.value, of.Error)


def test_a_notebook_shows_a_table_in_which_names_stay_text():
    rows = of.scan({"<b>shop": ["a", "b", "a"], "day": [START] * 3, "price": [1, 2, 3]}, where="price < 3")
    table = ElementTree.fromstring(of.Cube.build(rows, ["<b>shop", "day:month"], ["sum(price)"])._repr_html_())
    assert table.findtext("caption") == "A cube of 2 rows in 2 cells, where price < 3"
    assert [(row[0].text, row[1].text, row[3].text) for row in table.findall("tr")[1:]] == [
        ("<b>shop", "Dimension", "2 members"),
        ("day", "Dimension", "1 member, by the month"),
        ("price", "Measure", "count, sum, avg"),
    ]


PAST_A_LIMIT = {
    "length": ("SELECT count(*) FROM facts" + " " * 1_000_000, "the limit is 1000000"),
    "brackets": ("SELECT " + "(" * 400_000, "more than 60 deep"),
    "brackets for DuckDB": ("SELECT 'a' || " + "(" * 100_000, "more than 100 deep"),
    "tokens for DuckDB": ("SELECT 'a' || 'b'" + ",1" * 400_000, "more than 200,000 tokens"),
    "signs": ("SELECT " + "- " * 400_000 + "1", "more than 60 deep"),
    "sums": ("SELECT " + "1+" * 400_000 + "1 FROM facts", "more than 60 deep"),
    "negations": ("SELECT count(*) FROM facts WHERE " + "NOT " * 200_000, "more than 60 deep"),
    "nested sets": ("SELECT count(*) FROM facts GROUP BY " + "GROUPING SETS (" * 50_000, "more than 60 deep"),
    "sets": (f"SELECT count(*) FROM facts GROUP BY CUBE ({'status, ' * 40} status)", "4096 grouping sets"),
    "columns": (f"SELECT {'count(*), ' * 1001} FROM facts", "1000 columns"),
    "keys": ("SELECT 1 FROM facts GROUP BY " + ", ".join(f"status + {n}" for n in range(64)), "63 expressions"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_limits_are_stated_and_refused_quickly(cube, limit):
    query, words = PAST_A_LIMIT[limit]
    started = time.process_time()
    with pytest.raises(ValueError, match=words):
        cube.sql(query)
    assert time.process_time() - started < 2


def test_long_lists_and_the_most_sets_are_within_the_limits(cube):
    listed, chained = ", ".join(map(str, range(100_000))), " OR ".join(f"status = {n}" for n in range(1000))
    for condition in (f"status IN ({listed})", chained):
        assert rows_of(cube.sql(f"SELECT count(*) FROM facts WHERE {condition}")) == [(7,)]
    result = cube.sql(f"SELECT status, count(*) FROM facts GROUP BY CUBE ({'status, ' * 11} status)")
    assert len(result) == 4095 * 4 + 1


def test_like_takes_no_exponential_time():
    cube = of.Cube.build({"text": ["a" * 5000]}, ["text"], device="cpu")
    assert rows_of(cube.sql(f"SELECT count(*) FROM facts WHERE text LIKE '{'%a' * 200}b'")) == [(0,)]


def test_a_result_beyond_the_memory_limit_is_refused_and_its_top_is_not():
    cube = of.Cube.build({"k": range(300_000)}, ["k"], device="cpu")
    with of.config(memory_limit="8MB"):
        with pytest.raises(MemoryError, match="LIMIT shortens it"):
            cube.sql("SELECT k, count(*) FROM facts GROUP BY k")
        assert rows_of(cube.sql("SELECT k FROM facts GROUP BY k ORDER BY k DESC LIMIT 2")) == [(299_999,), (299_998,)]
        assert rows_of(cube.sql("SELECT k FROM facts GROUP BY k LIMIT 2 OFFSET 250000")) == [(250_000,), (250_001,)]
        repeated = "SELECT DISTINCT k // 2 + 0 * count(*) FROM facts GROUP BY k ORDER BY 1 DESC LIMIT 2"
        assert rows_of(cube.sql(repeated)) == [(149_999,), (149_998,)]


def test_text_that_is_cut_from_a_result_is_never_copied():
    program = """
        cube = of.Cube.build({"k": range(40_000)}, ["k"], device="cpu")
        before = peak_memory()
        table = cube.sql(f"SELECT k, '{'w' * 20_000}' AS wide FROM facts GROUP BY k ORDER BY k DESC LIMIT 2")
        assert table.to_pylist() == [{"k": k, "wide": "w" * 20_000} for k in (39_999, 39_998)]
        print(peak_memory() - before)
    """
    assert int(output_of(program)) < 50e6


def test_a_long_result_with_filters_is_the_same_on_any_threads():
    facts = pa.table({"k": range(130_000), "odd": [k % 3 == 1 for k in range(130_000)]})
    cube = of.Cube.build(facts, ["k", "odd"], ["sum(k)"], device="cpu")
    query = "SELECT k, sum(k) FILTER (WHERE odd), count(DISTINCT odd) FROM facts GROUP BY k HAVING k % 7 > 0"
    expected = [(k, k if k % 3 == 1 else None, 1) for k in range(130_000) if k % 7]
    for threads in (1, 5):
        with of.config(threads=threads):
            assert rows_of(cube.sql(query)) == expected


def test_a_row_beyond_the_limit_cannot_fail(cube):
    query = f"SELECT status, (status - 200) * sum(bytes) * {10**36} FROM facts GROUP BY status LIMIT "
    assert rows_of(cube.sql(query + "1")) == [(200, 0)]
    with pytest.raises(ValueError, match="more than 38 digits"):
        cube.sql(query + "2")
