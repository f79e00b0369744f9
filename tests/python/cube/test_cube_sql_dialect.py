"""Text that could be read in two ways: the cube reads it as DuckDB does, or refuses it."""

import datetime
import decimal
import itertools

import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of

duckdb = pytest.importorskip("duckdb")

TIMES = [datetime.datetime(2031, 5, 17, hour, 15) for hour in (2, 9, 14, 22)] + [None]
FACTS = pa.table(
    {
        "naive": TIMES,
        "zoned": pa.array(TIMES, pa.timestamp("us", "UTC")),
        "fine": pa.array(TIMES, pa.timestamp("ns")),
        "born": [datetime.date(2031, 5, day) for day in (1, 16, 17, 18)] + [None],
        "word": ["k", "k#", "k%", "", None],
        "n": [1, 2, 3, -7, None],
        "price": [*map(decimal.Decimal, ["0.75", "1.10", "4.00", "-2.50"]), None],
    }
)


@pytest.fixture(scope="module")
def cube():
    return of.Cube.build(FACTS, FACTS.column_names, device="cpu")


@pytest.fixture(scope="module")
def oracle():
    return Oracle(FACTS)


def beside_n(expression):
    return f"SELECT DISTINCT n, {expression} FROM facts"


@pytest.mark.parametrize(
    "query",
    [
        *map(
            beside_n,
            [
                "zoned = '2031-05-17 14:15:00+05:00'",
                "zoned IN ('2031-05-16 23:15:00-03', '2031-05-17T22:15:00Z')",
                "naive = '2031-05-17T14:15:00Z'",
                "naive >= TIMESTAMP '2031-05-17 09:15:00+00:00'",
                "naive < '2031-05-17 09:15:00.000001000'",
                "fine < '2031-05-17 09:15:00.000000001'",
                "word ISNULL",
                "n + 1 NOTNULL AS known",
                "NOT n = 1 ISNULL",
                "word AS isnull",
                "n::DOUBLE PRECISION / 2",
                "CAST(n AS DOUBLE PRECISION)",
                "word LIKE 'k##' ESCAPE '#'",
                "word LIKE '#k%' ESCAPE '#'",
                "word LIKE 'k%%' ESCAPE '%'",
                "word LIKE 'k__' ESCAPE '_'",
                "n IN ('2.0', '3e0')",
                "price = '1.100'",
                "coalesce(n, '1.5', 0.25)",
                "'2.5'::BIGINT + '1e3'::BIGINT",
                "1 / '-0.0'::DOUBLE",
                "extract(dow FROM born)",
                "n /* a /* b */ + 1 -- */\n",
                "n -- a\r+ 1\n",
                "word \u00a0ISNULL",
                "n\u2003+\u30001",
            ],
        ),
        "SELECT count(*) FROM facts WHERE word NOTNULL AND NOT born ISNULL",
        "SELECT -n AS n FROM facts GROUP BY n ORDER BY facts.n",
        "SELECT n, n FROM facts GROUP BY n ORDER BY n",
        "SELECT DISTINCT 1 FROM facts WHERE n > 9 GROUP BY ALL",
    ],
)
def test_as_duckdb(cube, oracle, query):
    oracle.check(cube, query)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        *(
            (beside_n(expression), words)
            for expression, words in [
                ("naive = '2031-05-17 14:15:00+05:00'", "has an offset"),
                ("fine BETWEEN '2031-05-17' AND '2031-05-17 14:15:00-01'", "has an offset"),
                ("born IN ('2031-05-17 22:00:00-02:00')", "has an offset"),
                ("zoned = TIMESTAMP '2031-05-17 14:15:00+05:00'", "compare the plain text"),
                ("DATE '2031-05-17 23:00:00-02:00'", "has an offset"),
                ("hour('2031-05-17 23:00:00-02:00')", "has an offset"),
                ("naive = '2031-05-17 09:15:00.0000004'", "has nanoseconds"),
                ("fine = TIMESTAMP '2031-05-17 09:15:00.0000004'", "has nanoseconds"),
                ("word LIKE 'k#' ESCAPE '#'", "ends in its escape"),
                ("word NOT LIKE '%###' ESCAPE '#'", "ends in its escape"),
                ("'k#' LIKE word ESCAPE '#'", "ends in its escape"),
                ("n < '1.2'", "cannot hold this number"),
                ("price = '0.754'", "cannot hold this number"),
                ("'45e-1'::BIGINT", "cannot hold this number"),
                ("(n * 1e60)::BIGINT", "more than 38 digits"),
                ("extract(abs FROM n)", "No function matches"),
                ("n /* a /* b */", "never ends"),
            ]
        ),
        ("SELECT n AS a, -n AS a FROM facts GROUP BY n ORDER BY a", "Several outputs are called 'a'"),
        ("SELECT n AS a, -n AS a FROM facts WHERE A > 0 GROUP BY n", "Several outputs are called 'A'"),
        ("SELECT n AS a FROM facts GROUP BY n ORDER BY facts.a", "no column 'a'"),
        ("SELECT n FROM facts GROUP BY n ORDER BY 'n'", "sorts nothing"),
        ("SELECT n FROM facts GROUP BY n ORDER BY -1", "sorts nothing"),
        ("SELECT 1 FROM facts GROUP BY ALL", "aggregates and not rows"),
    ],
)
def test_refused(cube, query, words):
    with pytest.raises(ValueError, match=words):
        cube.sql(query)


def test_drop_refuses_an_offset_too():
    cube = of.Cube.build(FACTS, ["naive"], device="cpu")
    with pytest.raises(ValueError, match="has an offset"):
        cube.drop("naive < '2031-05-17 12:00:00-04:00'")
    assert cube.info()["rows"] == len(FACTS)


def test_no_keyword_of_duckdb_is_mistaken_for_an_alias(cube):
    connection = duckdb.connect(config={"threads": 1})
    connection.register("facts", FACTS)
    keywords = [word for (word,) in connection.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall()]
    compared = 0
    for expression, word in itertools.product(["n", "n::DOUBLE", "naive::TIMESTAMP"], keywords):
        query = f"SELECT DISTINCT {expression} {word} FROM facts"
        try:
            ours, theirs = cube.sql(query).column_names, connection.sql(query).columns
        except (of.Error, duckdb.Error):
            continue
        assert (ours == [word]) == (theirs == [word]), query
        compared += 1
    assert compared > 100


@pytest.mark.parametrize("escape", ["#", "%", "_"])
def test_every_short_pattern(escape):
    texts = ["".join(letters) for size in range(4) for letters in itertools.product("é#%_", repeat=size)]
    cube = of.Cube.build({"text": texts}, ["text"], device="cpu")
    connection = duckdb.connect(config={"threads": 1})
    connection.register("facts", pa.table({"text": texts}))
    for pattern in texts:
        query = f"SELECT DISTINCT text FROM facts WHERE text LIKE '{pattern}' ESCAPE '{escape}' ORDER BY 1"
        if (len(pattern) - len(pattern.rstrip(escape))) % 2:
            with pytest.raises(ValueError, match="ends in its escape"):
                cube.sql(query)
        else:
            assert rows_of(cube.sql(query)) == connection.sql(query).fetchall(), query
