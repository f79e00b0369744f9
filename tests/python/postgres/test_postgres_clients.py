"""Real clients list the tables and their columns, and get DuckDB's answers."""

import asyncio
import collections
import csv
import datetime
import decimal
import json
import re
import shutil
import subprocess
from pathlib import Path

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
import sqlalchemy as sa

from cube_oracle import rows_of
from paths import ROOT
from processes import serving_postgres, wait_until
from served_sales import COLUMNS, ZONE

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
TABLES = ["sales", "shops", "visits"]
SINCE = datetime.datetime(2026, 3, 28, 12, tzinfo=datetime.UTC)
QUERIES = [
    "SELECT shop, online, count(*), sum(quantity), sum(price), avg(weight), median(weight) FROM sales GROUP BY 1, 2",
    'SELECT day, size, min(price), max("Net Cost") FROM sales GROUP BY ROLLUP (day, size)',
    "SELECT date_trunc('day', ts) AS d, sum(price) - lag(sum(price)) OVER (ORDER BY d) FROM sales GROUP BY 1",
    "SELECT region, count(*) FROM sales LEFT JOIN shops USING (shop) GROUP BY region",
    "SELECT date_trunc('hour', v.at), sum(v.seconds) FROM visits v WHERE v.shop LIKE 'T%' GROUP BY 1",
    "SELECT * FROM shops",
    "SELECT shop, count(*) FROM sales WHERE size > 9 GROUP BY shop",
]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def psql(address):
    def run(command):
        line = [program("psql"), "--no-psqlrc", "--csv", "-P", "null=(null)", "-c", command, address]
        done = subprocess.run(line, capture_output=True, text=True, timeout=60, check=False)
        assert done.returncode == 0, done.stderr
        return [*csv.reader(done.stdout.splitlines())][1:]

    return run


def test_the_manuals_recipes(orefold):
    page = (ROOT / "docs" / "postgres.md").read_text()
    generate, serve = re.search("```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    orefold(generate.removeprefix("orefold "))
    with serving_postgres(*serve.split()[3:-2]) as address, psycopg.connect(address) as connection:
        wait_until(lambda: connection.execute("SELECT count(*) FROM log").fetchall() == [(100_000,)])
        names = {}
        for block in re.findall("```python\n(.*?)```", page, re.DOTALL):
            exec(block.replace("5433", str(connection.info.port)), names)
        names["engine"].dispose()
    log = pd.read_csv("log.csv")
    assert dict(names["rows"]) == log[log["status"] == 404]["country"].value_counts().to_dict()
    assert (names["frame"]["sum"].sum(), names["count"]) == (log["bytes"].sum(), sum(log["status"] >= 500))
    assert dict(rows_of(names["table"])) == log["status"].value_counts().to_dict()


def test_psql_lists_and_describes(psql):
    assert [row[:3] for row in psql(r"\dt")] == [["public", name, "table"] for name in TABLES]
    assert psql(r"\d") == psql(r"\dt public.*")
    assert [tuple(row[:2]) for row in psql(r"\d sales")] == [*COLUMNS.items()]
    assert [row[-1] for row in psql(r"\d+ visits")] == [
        "A dimension, by the minute.",
        "The start of the minute of at. It takes any filter.",
        "A dimension.",
        "A measure, with count, sum, min, max, avg.",
    ]
    assert [psql(command)[0][0] for command in (r"\l+", r"\dn", r"\du", r"\dt+ sh*")] == ["orefold", "public"] * 2


def test_psql_gets_the_answers(psql, oracle):
    query = "SELECT coalesce(shop, '?'), count(*), sum(price), avg(weight) FROM sales GROUP BY 1"
    oracle.check_rows([(a, int(b), decimal.Decimal(c), float(d)) for a, b, c, d in psql(query)], query)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("query", QUERIES)
def test_psycopg_gets_the_answers(connection, oracle, query, binary):
    oracle.check_rows(connection.execute(query, binary=binary).fetchall(), query)


@pytest.mark.parametrize("prepare", [False, True])
@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_psycopg_sends_parameters(connection, oracle, mark, prepare):
    query = """
        SELECT shop, sum(price) * ?, avg(weight) + ? FROM sales
        WHERE ts >= ? AND day < ? AND online = ? AND shop <> ? AND size > ? GROUP BY shop ORDER BY shop LIMIT ?
    """
    values = [decimal.Decimal("-1.25"), 0.1, SINCE, datetime.date(2026, 4, 2), False, "O'Hara", -1, 7]
    for text in (query, query.replace("SELECT shop", "SELECT upper(shop)")):
        oracle.check_rows(connection.execute(text.replace("?", mark), values, prepare=prepare).fetchall(), text, values)
    query = "SELECT count(*) FROM sales WHERE shop = ANY(?) AND size = ANY(?) AND ts - ? >= ? AND ? IS NULL"
    values = [["{a,b}", 'say "hi"', "NULL", "", "back\\slash", None], [1, -2], datetime.timedelta(hours=2), SINCE, None]
    oracle.check_rows(connection.execute(query.replace("?", mark), values, prepare=prepare).fetchall(), query, values)


def test_psycopg_lists_the_columns(connection):
    query = (
        "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s ORDER BY ordinal_position"
    )
    assert connection.execute(query, ["sales"]).fetchall() == [
        (name, kind.split("(")[0]) for name, kind in COLUMNS.items()
    ]
    assert connection.execute("SELECT table_name FROM information_schema.tables ORDER BY 1").fetchall() == [
        *zip(TABLES)
    ]


@pytest.fixture
def engine(address):
    engine = sa.create_engine(address.replace("postgresql", "postgresql+psycopg"))
    yield engine
    engine.dispose()


def test_sqlalchemy_reflects_and_queries(engine, oracle):
    inspector, metadata = sa.inspect(engine), sa.MetaData()
    assert (sorted(inspector.get_table_names()), inspector.get_view_names()) == (TABLES, [])
    assert (inspector.has_table("sales"), inspector.has_table("other")) == (True, False)
    assert "public" in inspector.get_schema_names()
    metadata.reflect(engine)
    sales = metadata.tables["sales"]
    reflected = {
        column.name: column.type.compile(engine.dialect).lower().replace(", ", ",") for column in sales.columns
    }
    assert (reflected, sales.c.shop.comment) == (COLUMNS, "A dimension.")
    total = sa.func.sum(sales.c.price).label("total")
    query = sa.select(sales.c.shop, total).where(sales.c.ts >= SINCE, sales.c.size.in_([1, 2]))
    query = (
        query.where(~sales.c.shop.contains("%_", autoescape=True))
        .group_by(sales.c.shop)
        .order_by(total.desc())
        .limit(5)
    )
    with engine.connect() as connection:
        oracle.check_rows(
            connection.execute(query).all(),
            f"SELECT shop, sum(price) FROM sales WHERE ts >= '{SINCE}' AND size IN (1, 2) AND shop <> '50%_off' "
            "GROUP BY 1 ORDER BY 2 DESC LIMIT 5",
        )


def test_pandas_reads_queries_and_lookup_tables(engine, oracle):
    query = "SELECT date_trunc('day', ts) AS d, count(*) AS n, avg(weight) AS mean FROM sales GROUP BY d ORDER BY d"
    frame = pd.read_sql(query, engine)
    assert (frame["n"].dtype, frame["mean"].dtype) == ("int64", "float64")
    frame["d"] = frame["d"].dt.tz_convert(ZONE)
    oracle.check_rows(rows_of(pa.table(frame)), query)
    oracle.check_rows(rows_of(pa.table(pd.read_sql_table("shops", engine))), "FROM shops")
    with engine.connect().execution_options(stream_results=True) as connection:
        assert [len(part) for part in pd.read_sql(query, connection, chunksize=4)] == [4, 4, 3]


def test_adbc_lists_and_queries(address, oracle):
    with adbc.connect(address) as connection, connection.cursor() as cursor:
        (catalogue,) = connection.adbc_get_objects(db_schema_filter="public").read_all().to_pylist()
        tables = {table["table_name"]: table for table in catalogue["catalog_db_schemas"][0]["db_schema_tables"]}
        assert sorted(tables) == TABLES
        columns = {column["ordinal_position"]: column["column_name"] for column in tables["sales"]["table_columns"]}
        assert columns == dict(enumerate(COLUMNS, 1))
        assert connection.adbc_get_table_schema("visits").types == [*[pa.timestamp("us")] * 2, pa.string(), pa.int64()]
        query = "SELECT day, shop, online, count(*), sum(quantity), avg(weight) FROM sales WHERE size > {} GROUP BY ALL"
        for text, values in [(query.format(0), None), (query.format("$1"), [0]), (query.format(9), None)]:
            cursor.execute(text, values)
            oracle.check_rows(rows_of(cursor.fetch_arrow_table()), text, values)
        oracle.check_rows(rows_of(pa.table(pd.read_sql(QUERIES[4], connection))), QUERIES[4])


def test_asyncpg_learns_the_types_before_it_sends_values(address, oracle):
    query = """
        SELECT shop, sum(quantity), sum(price), count(*) + $4::int FROM sales
        WHERE ts >= $1 AND size = ANY($2) AND shop <> $3 GROUP BY shop HAVING avg(weight) > $5 ORDER BY shop LIMIT $6
    """
    values = [SINCE, [0, 3], "Aker", 1, 200.5, 6]

    async def fetch():
        connection = await asyncpg.connect(address, user="analyst")
        try:
            return await connection.fetch(query, *values)
        finally:
            await connection.close()

    oracle.check_rows([*map(tuple, asyncio.run(fetch()))], query, values)


@pytest.mark.parametrize("zone", [ZONE, "America/New_York", "GMT+03:00"])
def test_jdbc_lists_and_queries(address, oracle, zone):
    """The driver sets the session's zone to its own."""
    if not JDBC_DRIVER.exists():
        pytest.skip("libpostgresql-jdbc-java is not installed")
    query = """
        SELECT date_trunc('day', ts), sum(quantity), sum(price), avg(weight) FROM sales
        WHERE ts >= ? AND day <= ? AND shop <> ? AND size >= ? GROUP BY 1 ORDER BY 1
    """
    line = [program("java"), f"-Duser.timezone={zone}", "-cp", JDBC_DRIVER, Path(__file__).with_name("Client.java")]
    done = subprocess.run([*line, f"jdbc:{address}", query], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    printed = collections.defaultdict(list)
    for label, *row in (line.split("\t") for line in done.stdout.splitlines()):
        printed[label].append(row)
    assert (printed["table"], printed["key"], printed["catalog"]) == ([[name] for name in TABLES], [], [["orefold"]])
    assert [name for name, _ in printed["column"]] == [*COLUMNS]
    assert (["public"] in printed["schema"], ["int8"] in printed["type"]) == (True, True)
    assert (printed["probe"], printed["error"], printed["valid"]) == ([["10", "timestamptz"]], [["0A000"]], [["true"]])
    visits = "SELECT count(*) FROM visits v WHERE v.at >= '2026-03-28 12:30' AND v.at < '2026-03-30 01:00'"
    oracle.check_rows([[int(printed["visits"][0][0])]], visits)
    in_zone = f"timezone('UTC', timezone('{zone}', date_trunc('day', timezone('{zone}', ts))))"
    for run in range(8):
        oracle.check_rows(
            [
                (datetime.datetime.fromisoformat(day), int(quantity), decimal.Decimal(price), json.loads(weight))
                for day, quantity, price, weight in printed[f"run {run}"]
            ],
            query.replace("date_trunc('day', ts)", in_zone),
            [SINCE, datetime.date(2026, 4, 1), "O'Hara", run - 3],
        )
