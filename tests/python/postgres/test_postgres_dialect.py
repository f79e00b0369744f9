"""A real PostgreSQL, with the raw rows, is the judge of functions, names and the bytes of values."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from cube_oracle import rows_of
from processes import wait_until
from served_sales import COLUMNS, VISITS, ZONE, sales

SAME_BYTES = [
    "true, false, 1::int2, (-2147483648)::int4, (-9223372036854775807)::int8, NULL::int8, ''::text, 'é\n東'::text",
    *(f"'{text}'::float8" for text in ("0", "-0", "0.1", "1e15", "123456789012345", "1e-4", "9.9e-5", "1e300", "NaN")),
    *(f"'{text}'::float4" for text in ("0.1", "1e6", "999999", "1e-5", "Infinity", "-Infinity")),
    *(
        f"'{text}'::numeric(38, {scale})"
        for text in ("0", "1", "-0.5", "10000", "0.00012", "123456789.987654321", "-99990000.0001", "1" + "0" * 25)
        for scale in (0, 1, 4, 9)
    ),
    *(f"DATE '{text}'" for text in ("0001-01-01", "1999-12-31", "9999-12-31", "infinity", "-infinity")),
    *(
        f"{kind} '{text}'"
        for kind in ("TIMESTAMP", "TIMESTAMPTZ")
        for text in ("1969-12-31 23:59:59.5", "2026-03-29 03:00:00.000001", "2026-12-01", "infinity")
    ),
    "TIME '00:00', TIME '23:59:59.12'",
    *(
        f"INTERVAL '{text}'"
        for text in ("0 seconds", "1 day", "14 months 2 days 100 hours 0.5 seconds", "-1 day 2 hours", "-13 months")
    ),
    "ARRAY[1, NULL, 3], ARRAY['a b', '', 'NULL', 'q\"', 'x', NULL], '{}'::int8[], ARRAY[DATE '2026-01-31']",
    "ARRAY[true], ARRAY[TIMESTAMP '2026-01-31 10:00'], '{1.5,NaN}'::float8[], 'ab'::bytea",
]
SAME_VALUES = [
    *(
        f"to_char(TIMESTAMP '2026-03-08 15:04:05.012345', '{pattern}')"
        for pattern in (
            "YYYY-MM-DD HH24:MI:SS.US",
            'YYYY-MM-DD"T"HH12 AM, MS, %',
            "Month|MONTH|mon|FMMonth|Day|FMDay|DY|am",
            'FMDD.FMMM.YY "week" IW/IYYY, ID D DDD "Q"Q',
            "",
        )
    ),
    "to_date('31.01.2026', 'DD.MM.YYYY'), to_timestamp('2026-07-01 10:00:00.5', 'YYYY-MM-DD HH24:MI:SS.US')",
    "to_timestamp(86400.5), to_date('05 Dec 2000', 'DD Mon YYYY')",
    "date_bin('15 minutes', TIMESTAMP '2026-01-31 10:44', TIMESTAMP '2001-01-01 00:02')",
    "btrim('  a '), btrim('xay', 'xy'), initcap('élan oF x-ray 2nd'), octet_length('é'), strpos('abc', 'c')",
    "substring('ab12' FROM '[0-9]+'), substring('ab12' FROM '([a-z])1'), substring('ab' FROM 'z'), substring('abc', 2)",
    "'abc' ~ 'b', 'abc' ~* 'B', 'abc' !~ '^b', 'abc' OPERATOR(pg_catalog.~) 'c$', regexp_like('abc', 'B', 'i')",
    r"'a_c' LIKE 'a\_c', 'abc' LIKE 'a\_c', 'a%' NOT ILIKE 'A\%', 'a\' LIKE 'a\\', 'a\b' LIKE 'a\b' ESCAPE '!'",
    "'abc' SIMILAR TO '%(b|d)_', 'abc' SIMILAR TO 'a.c', 'a.c' SIMILAR TO 'a.c', 'abc' NOT SIMILAR TO '[a-c]+'",
    "div(-7, 2), mod(-7, 2), width_bucket(5.35, 0.024, 10.06, 5), width_bucket(11, 0, 10, 5), trunc(-1.7)",
    "16777217::float, 16777217::real::float8, 1.23456::numeric, '1.23456'::numeric, round(2.34567::numeric, 4)",
    "cardinality(ARRAY[1, 2]), array_length('{}'::int[], 1), array_upper(ARRAY[4, 5], 1), 2 = ANY('{1,2}')",
    "2 <> ALL(ARRAY[1, 3]), 2 > ANY('{3,1}'::int[]), 2 = ANY('{}'::int[]), 2 = ANY(ARRAY[1, NULL])",
    "quote_ident('a b'), quote_ident('ab'), current_schema, pg_catalog.upper('a'), 'a'::name, 'b' COLLATE \"C\"",
    "format_type(1700, 2490374), format_type(1016, -1), 20::regtype::text, 'date'::regtype::oid",
    "current_setting('standard_conforming_strings'), current_setting('none', true), to_regclass('none')",
    "s / 2 FROM generate_series(1, 3) s",
    "generate_series(1, 3)",
    "7 / 2, -7 / 2, 7 / 2.0, 7::float / 2, 7::numeric / 2, 7 / 2 * 2, length('abc') / 2, 7 / nullif(2, 0), 1e1 / 4",
    "a / 2, b / 2, (SELECT 9) / 2, coalesce(a, 0) / 2 FROM (VALUES (1, 1), (NULL, 2.5)) v(a, b) ORDER BY 2",
    "format('%s-%s %I.%I %L %L 100%%', 1, NULL, 'a', 'B', 'it''s', NULL), parse_ident('A.\"b.\"\"C\"')",
    ", ".join(f"pg_size_pretty({size}::int8)" for size in (0, 10239, 10240, -10752, 10485247, 10485248, 10**17)),
    ", ".join(f"TIMESTAMPTZ '2020-07-01 12:00Z' AT TIME ZONE '{zone}'" for zone in ("UTC+3", "+03:00", "asia/tokyo")),
    "date_trunc('day', TIMESTAMPTZ '2020-07-01 20:00Z', 'Asia/Tokyo'), extract(second FROM TIME '00:00:01.5')",
    "date_bin('15 minutes', TIMESTAMP '2026-01-31 10:44', '2001-01-01'), current_date, 'abcdef'::varchar(3)",
    "date_bin('1 hour', TIMESTAMPTZ '2026-01-31 10:44Z', '2001-01-01 00:00+05:30'), localtimestamp > '2020-01-01'",
    r"regexp_match('/p/3', '(\w)/[(]?(\d)'), regexp_match('a', 'b'), regexp_match('ab', '(?:b)')",
    "substring('abcdef', -1, 3), substr('abcdef', 0), substr('abcdef', 1 + 1, 2), substr('abcdef', -9, 3)",
]
ON_TABLES = [
    "SELECT shop, count(*), max(day), every(size > -2), 1 + 1, coalesce(shop, '') FROM sales GROUP BY shop",
    "SELECT count(*), min(price) + 1, max(day)::timestamp, extract(hour FROM ts)::bigint FROM sales GROUP BY 4",
    "SELECT day::timestamp, CASE WHEN online THEN 1 END, count(*) FILTER (WHERE size = 1) FROM sales GROUP BY 1, 2",
    "SELECT shop, count FROM (SELECT shop, count(*) FROM sales GROUP BY 1) t WHERE count > 300",
    "SELECT to_char(ts, 'YYYY-MM-DD Dy'), round(avg(weight)::numeric, 5)::float FROM sales GROUP BY 1",
    "SELECT sum(price::numeric), percentile_cont(0.25) WITHIN GROUP (ORDER BY weight) FROM public.sales",
    r"SELECT count(*) FROM sales WHERE shop LIKE '50\%\_%' OR shop LIKE 'back\\s%'",
    'SELECT "public"."sales"."size" AS "size", SUM("public"."sales"."price") AS "sum" FROM "public"."sales" GROUP BY 1',
    "WITH sales AS (SELECT 1 AS one) SELECT count(*) FROM public.sales",
    "SELECT size / 2 AS half, count(*) / 7 AS n, (sum(size) / count(*))::numeric(9, 4) AS mean FROM sales GROUP BY 1",
    "SELECT count(*), 100 * sum(CASE WHEN online THEN 1 ELSE 0 END) / count(*) FROM sales s WHERE s.size / 2 = 1",
    "WITH t(size, n) AS (SELECT sum(size), count(*) FROM sales) SELECT size / 8, n / 7 FROM (SELECT * FROM t) u",
    "SELECT (extract(hour FROM ts) / 8)::float AS a, rank() OVER (ORDER BY count(*)) / 99 FROM sales GROUP BY 1",
    "SELECT percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY weight) FROM sales",
    "SELECT mode() WITHIN GROUP (ORDER BY day) FROM sales",
    "SELECT count(*) FILTER (WHERE weight IS NULL), count(*) FILTER (WHERE weight IS NOT NULL AND online) FROM sales",
    "SELECT shop, count(*), max(weight) FROM sales WHERE weight IS NOT NULL GROUP BY 1",
    # Superset and Grafana write these.
    "SELECT (floor(extract(epoch from ts)/7200)*7200)::float8 AS time, count(*) FROM sales GROUP BY 1",
    """SELECT DATE_TRUNC('day', ts) AS ts, sum(price) AS "SUM(price)" FROM public.sales
       WHERE ts >= TO_TIMESTAMP('2026-03-27 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
       AND day < TO_DATE('2026-04-02', 'YYYY-MM-DD') GROUP BY DATE_TRUNC('day', ts)
       ORDER BY "SUM(price)" DESC LIMIT 9""",
    """SELECT (floor(extract(epoch from at_minute)/300)*300)::float8 AS "time", count(*) AS n FROM visits
       WHERE at_minute BETWEEN '2026-03-28T06:14:23.123Z' AND '2026-03-29T12:14:23.123Z' GROUP BY 1""",
    "SELECT ts_hour, count(*) FROM sales WHERE ts_hour > '2026-03-29 00:30' AND ts_hour <= '2026-03-30' GROUP BY 1",
    "SELECT date_trunc('day', ts_hour), count(*) FROM sales WHERE ts_hour >= '2026-03-29' GROUP BY 1",
    "SELECT s.shop, s.n, v.n FROM (SELECT shop, count(*) n FROM sales GROUP BY 1) s "
    "JOIN (SELECT shop, count(*) n FROM visits GROUP BY 1) v USING (shop)",
]


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None or not (programs / "initdb").exists():
        pytest.skip("postgresql is not installed")
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        user and shutil.chown(folder, user)
        start = [programs / "initdb", "--no-sync", "-E", "UTF8", "--locale=C.UTF-8", "-U", "judge", folder]
        subprocess.run(start, user=user, cwd=folder, capture_output=True, check=True)
        line = [programs / "postgres", "-D", folder, "-k", folder, "-h", "", "-c", "fsync=off"]
        with subprocess.Popen(line, user=user, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: psycopg.pq.PGconn.ping(f"host={folder} user=judge dbname=postgres".encode()) == 0)
                with psycopg.connect(host=folder, user="judge", dbname="postgres", autocommit=True) as connection:
                    connection.execute(f"SET TimeZone = '{ZONE}'")
                    load(connection)
                    yield connection
            finally:
                server.terminate()


def load(connection):
    columns = ", ".join(f'"{name}" {kind}' for name, kind in COLUMNS.items() if name != "ts_hour")
    connection.execute(f'CREATE TABLE sales ({columns}); CREATE TABLE visits ("at" timestamp, shop text, seconds int8)')
    for name, table, time, grain in [("sales", sales(), "ts", "hour"), ("visits", VISITS, "at", "minute")]:
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows_of(table):
                copy.write_row(row)
        connection.execute(f"ALTER TABLE {name} RENAME TO raw_{name}")
        connection.execute(
            f"CREATE VIEW {name} AS SELECT *, date_trunc('{grain}', {time}) {time}_{grain} FROM raw_{name}"
        )


def on_the_wire(connection, query, binary):
    result = connection.execute(query, binary=binary).pgresult
    return [(result.ftype(column), result.get_value(0, column)) for column in range(result.nfields)]


@pytest.mark.parametrize("binary", [False, True])
def test_values_have_its_types_and_bytes(connection, postgres, binary):
    for values in SAME_BYTES:
        ours, theirs = (on_the_wire(each, f"SELECT {values}", binary) for each in (connection, postgres))
        assert ours == theirs, values


@pytest.mark.parametrize("zone", ["'Asia/Kolkata'", "'utc'", "-7", "'GMT+3'", "'<+0530>-05:30'", "'america/st_johns'"])
def test_times_are_written_in_the_sessions_zone(connection, postgres, zone):
    query = "SELECT TIMESTAMPTZ '2026-07-01 12:00Z', TIMESTAMPTZ '2026-01-01 12:00'"
    with postgres.transaction(force_rollback=True):
        for each in (connection, postgres):
            each.execute(f"SET TIME ZONE {zone}")
        assert on_the_wire(connection, query, False) == on_the_wire(postgres, query, False)


@pytest.mark.parametrize("values", SAME_VALUES, ids=lambda values: values[:40])
def test_functions_have_its_values(connection, postgres, values):
    assert connection.execute(f"SELECT {values}").fetchall() == postgres.execute(f"SELECT {values}").fetchall()


@pytest.mark.parametrize("zone", [ZONE, "America/New_York"])
@pytest.mark.parametrize("query", ON_TABLES, ids=lambda query: query[:50])
def test_queries_have_its_names_and_rows(connection, postgres, query, zone):
    def answer(connection):
        with connection.transaction(force_rollback=True):
            cursor = connection.execute(f"SET LOCAL TimeZone = '{zone}'").execute(query)
            return [column.name for column in cursor.description], sorted(cursor.fetchall(), key=repr)

    assert answer(connection) == answer(postgres)


@pytest.mark.parametrize(
    "query",
    [
        "SELEC 1",
        "SELECT count(*) FROM nothing",
        "SELECT nothing FROM sales GROUP BY 1",
        "SELECT nothing FROM pg_class",
        "SELECT nothing(shop) FROM sales GROUP BY 1",
        "SELECT shop, count(*) FROM sales GROUP BY day",
        "SELECT 'a'::int",
        "SELECT 2147483647::int + 1::int",
        "SELECT 'nothing'::regclass",
        "SHOW nothing",
        "SET TimeZone = 'Nowhere'",
        "SET server_version = '1'",
        "FETCH nothing",
        "DEALLOCATE nothing",
        "SAVEPOINT a",
        "DECLARE c CURSOR FOR SELECT 1",
    ],
)
def test_errors_have_its_codes(connection, postgres, query):
    codes = []
    for each in (connection, postgres):
        with pytest.raises(psycopg.Error) as raised:
            each.execute(query)
        codes.append(raised.value.sqlstate)
    assert codes[0] == codes[1]


def test_statements_have_its_tags_and_states(connection, postgres):
    script = """
        BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SHOW transaction_isolation; SET application_name = 'it''s'
        SAVEPOINT a; SET LOCAL application_name TO b; SHOW application_name; SELECT nothing; SELECT 1; SAVEPOINT b
        ROLLBACK TO a; SHOW application_name; SET LOCAL application_name TO c; RELEASE SAVEPOINT a; RELEASE a
        COMMIT; SHOW application_name; START TRANSACTION; SET application_name = d; SET LOCAL application_name = e; END
        SHOW application_name; SHOW TRANSACTION ISOLATION LEVEL; RESET application_name; SHOW application_name
        SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE; /* one */ BEGIN WORK -- two
        SHOW transaction_isolation; DECLARE "C" NO SCROLL CURSOR FOR SELECT n FROM generate_series(1, 9) n
        DECLARE h CURSOR WITH HOLD FOR SELECT 5; FETCH "C"; FETCH FORWARD 2 FROM "C"; MOVE 3 IN "C"; FETCH ALL "C"
        FETCH "C"; COMMIT; FETCH "C"; FETCH h; CLOSE h; CLOSE ALL; -- nothing
        SET my.own = 'x'; SHOW my.own; RESET ALL; DEALLOCATE ALL; UNLISTEN *; DISCARD ALL
    """

    def outcome(connection, statement):
        result = connection.pgconn.exec_(statement.encode())
        rows = [result.get_value(row, 0) for row in range(result.ntuples)]
        state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE), connection.pgconn.transaction_status
        return result.status, result.command_status, rows, state, connection.info.parameter_status("application_name")

    try:
        for statement in script.strip().replace("\n", ";").split(";"):
            assert outcome(connection, statement) == outcome(postgres, statement), statement
    finally:
        postgres.pgconn.exec_(f"ROLLBACK; SET TimeZone = '{ZONE}'".encode())
