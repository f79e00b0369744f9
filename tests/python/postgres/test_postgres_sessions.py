import datetime
import struct
import threading
import time

import psycopg
import pyarrow as pa
import pytest

import orefold as of
from processes import serving_postgres
from served_sales import COLUMNS
from wire import SYNC, Client, bind, execute, message, parse, startup, summary

SLOW = "SELECT sum(hash(range)) FROM range(1000000000000)"


def refusal(connection, query, *params):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(query, params or None)
    return raised.value.diag


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM sales LIMIT 0",
        "SELECT * FROM public.sales WHERE 1 = 0",
        "SELECT s.* FROM \"sales\" s WHERE shop = 'a' AND false",
        "SELECT * FROM (SELECT * FROM sales) AS probe WHERE 1 <> 1",
        "WITH v AS (SELECT * FROM sales) SELECT * FROM v ORDER BY ts FETCH FIRST 0 ROWS ONLY",
    ],
)
def test_a_probe_gives_the_columns(connection, query):
    cursor = connection.execute(query)
    assert ([column.name for column in cursor.description], cursor.fetchall()) == ([*COLUMNS], [])
    kinds = "timestamptz timestamptz date text bool int8 int8 numeric(38,2) float8 float4"
    assert [column.type_display for column in cursor.description] == kinds.split()


def test_a_false_condition_is_no_probe_where_rows_remain(connection):
    assert connection.execute("SELECT count(*) FROM sales WHERE 1 = 0").fetchall() == [(0,)]
    query = "SELECT (SELECT count(*) FROM sales), count(*) FROM (SELECT * FROM visits) v WHERE false"
    assert connection.execute(query).fetchall() == [(3000, 0)]


@pytest.mark.parametrize("query", ["SELECT * FROM visits LIMIT 100", "SELECT shop, seconds FROM visits WHERE 1 = 1"])
def test_raw_rows_are_refused_in_plain_words(connection, query):
    assert refusal(connection, query).message_primary == (
        "visits holds totals and not single rows, so it cannot list rows. "
        "Ask for a total such as count(*) or sum(seconds), and group by any of 'at', 'shop'."
    )


def test_a_refusal_gives_the_way_round_and_the_place(connection):
    script = "SELECT 'é';\nSELECT count(*)\nFROM sales WHERE ts >= '2026-03-28 12:30'"
    error = refusal(connection, script)
    assert "use the column ts_hour in its place" in error.message_primary
    assert script[int(error.statement_position) - 1 :].startswith("ts >=")
    assert "--measures 'stddev(price)'" in refusal(connection, "SELECT stddev(price) FROM sales").message_primary
    assert "Did you mean 'sales'?" in refusal(connection, "SELECT count(*) FROM sale").message_primary


def test_a_zone_that_splits_the_cubes_periods_is_refused(connection, oracle):
    connection.execute("SET TimeZone = 'Asia/Kolkata'")
    assert "finer grain in Asia/Kolkata" in refusal(connection, "SELECT ts::date FROM sales GROUP BY 1").message_primary
    oracle.check_rows(
        connection.execute("SELECT day, count(*) FROM sales GROUP BY 1"), "FROM sales SELECT day, count(*) GROUP BY 1"
    )


@pytest.mark.parametrize(
    ("query", "sqlstate"),
    [
        *((f"{start} sales", "25006") for start in ("DELETE FROM", "/* a */ drop TABLE", "TRUNCATE", "UPDATE")),
        ("WITH gone AS (DELETE FROM sales RETURNING 1) SELECT 1", "0A000"),
        ("COPY sales TO '/tmp/sales'", "0A000"),
        ("COPY (SELECT 1) TO STDOUT", "0A000"),
        ("ATTACH 'other'", "0A000"),
        ("SELECT * FROM read_text('sales.cube/manifest')", "0A000"),
        ("SELECT * FROM duckdb_settings()", "0A000"),
        ("SELECT current_setting(name) FROM pg_settings", "0A000"),
        ("SELECT pg_catalog.getvariable('a')", "0A000"),
        ("SET client_encoding = 'LATIN1'", "55P02"),
        ("SET standard_conforming_strings = off", "55P02"),
        ("SET DateStyle = 'German'", "55P02"),
        ("SELECT to_char(1.5, '9D9')", "0A000"),
        ("SELECT regexp_matches('a', 'a')", "0A000"),
        ("SELECT now() AT TIME ZONE 'BST'", "22023"),
        ("SELECT " + "initcap(quote_ident(" * 20 + "'a'" + "))" * 20, "54001"),
        ("SELECT " + "(1 + " * 200 + "1" + ")" * 200, "54001"),
        ("SELECT TIMESTAMP_NS '2026-01-01 00:00:00.123456789'", "22003"),
        ("SELECT * FROM range(200000)", "54000"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals_leave_the_session_working(connection, query, sqlstate):
    assert refusal(connection, query).sqlstate == sqlstate
    assert connection.execute("SELECT count(*) FROM sales").fetchall() == [(3000,)]


@pytest.mark.parametrize("text", ["'; SELECT 1 --", "$2", "a\\", "/*", '"', "?"])
def test_a_parameter_stays_text(connection, text):
    for function in ("", "upper"):
        query = f"SELECT %s, count(*), {function}('$1; ?') FROM sales WHERE shop = %s"
        assert connection.execute(query, [text, text]).fetchall() == [(text, 0, "$1; ?")]


def test_a_column_may_have_a_name_that_only_duckdb_reserves(connection):
    assert connection.execute("SELECT count(*) FROM visits WHERE at < '2030-01-01'").fetchall() == [(500,)]


def test_the_catalogue_finds_tables_by_their_written_names(connection):
    query = """
        SELECT col_description(format('%I.%I', table_schema, table_name)::regclass::oid, ordinal_position)
        FROM information_schema.columns, string_to_array(current_setting('search_path'), ',') path
        WHERE table_schema = path[1] AND table_name = (parse_ident('public.visits'))[2] AND column_name = 'shop'
    """
    assert connection.execute(query).fetchall() == [("A dimension.",)]


def test_a_parameter_has_the_type_of_its_own_cubes_column(tmp_path):
    for name, value in (("a", 1), ("b", datetime.date(2026, 1, 1))):
        of.Cube.build({"k": [value]}, ["k"], [], tmp_path / name)
    with serving_postgres(tmp_path / "a", tmp_path / "b") as address, Client(address) as client:
        for name, oid in (("a", 20), ("b", 1082)):
            replies = client.ask(parse(f"SELECT count(*) FROM {name} WHERE k > $1"), message(b"D", b"S", ""), SYNC)
            assert replies[1] == ("t", struct.pack("!HI", 1, oid))


def test_semicolons_in_quotes_do_not_end_a_statement(connection):
    assert connection.execute(r"SELECT E'\';', $a$;$$;$a$, ';' AS " + '";";').fetchall() == [("';", ";$$;", ";")]


def test_types_that_postgresql_lacks_come_as_text(connection):
    assert connection.execute("SELECT {'a': 1}, [[1]], 18446744073709551615::UBIGINT", binary=True).fetchall() == [
        ("{'a': 1}", "[[1]]", 2**64 - 1)
    ]


def test_a_query_is_cancelled_or_timed_out(connection):
    started = time.monotonic()
    done = threading.Event()

    def cancel():
        while not done.wait(0.2):
            connection.cancel_safe()

    (thread := threading.Thread(target=cancel)).start()
    error = refusal(connection, SLOW)
    done.set()
    thread.join()
    assert (error.sqlstate, error.message_primary) == ("57014", "The query was cancelled.")
    connection.execute("SET statement_timeout = '300ms'")
    assert "0.3 s, which is the limit (statement_timeout)" in refusal(connection, SLOW).message_primary
    assert connection.execute("SELECT count(*) FROM sales").fetchall() == [(3000,)]
    assert time.monotonic() - started < 8


def test_cancelling_needs_the_right_key(address):
    with Client(address) as client:
        key = dict(client.greeting)["K"]
        client.sendall(message(b"Q", f"SET statement_timeout = 1000; {SLOW}"))
        with Client(address, logs_in=False) as other:
            assert other.ask(message(b"", struct.pack("!I", 80877102), key[:-1] + bytes([key[-1] ^ 1]))) == []
        assert b"statement_timeout" in dict(client.ask())["E"]


def test_the_extended_protocol(address):
    query = "SELECT size FROM sales WHERE size >= $1 GROUP BY size"
    with Client(address) as client:
        replies = client.ask(parse(query, "s"), message(b"D", b"S", "s"), SYNC)
        assert (summary(replies), replies[1][1]) == ("1 t T Z", struct.pack("!HI", 1, 20))
        in_parts = [bind(b"0", portal="p", statement="s"), execute("p", 3), execute("p", 3), execute("p")]
        assert summary(client.ask(*in_parts, SYNC)) == "2 D D D s D C C Z"
        assert summary(client.ask(execute("p"), parse("SELECT 1"), message(b"Q", "SELECT 1"), SYNC)) == "34000 Z"
        assert summary(client.ask(bind(b"x", statement="s"), SYNC)) == "22P02 Z"
        assert summary(client.ask(bind(statement="s"), SYNC)) == "08P01 Z"
        assert summary(client.ask(parse(query, "s"), SYNC)) == "42P05 Z"
        assert summary(client.ask(parse("SELECT 1; SELECT 2"), SYNC)) == "42601 Z"
        assert summary(client.ask(parse(" "), bind(), message(b"D", b"P", ""), execute(), SYNC)) == "1 2 n I Z"
        assert summary(client.ask(message(b"C", b"S", "s"), bind(b"0", statement="s"), SYNC)) == "3 26000 Z"
        client.sendall(parse("SELECT 1") + message(b"H"))
        assert client.receive() == ("1", b"")


def test_a_later_protocol_is_negotiated_down(address):
    with Client(address, logs_in=False) as client:
        replies = client.ask(startup(3 << 16 | 2, **{"_pq_.new": "1", "options": "-c TimeZone=Asia/Tokyo"}))
    assert replies[0] == ("v", struct.pack("!II", 3 << 16, 1) + b"_pq_.new\0")
    assert ("S", b"TimeZone\0Asia/Tokyo\0") in replies


def test_appends_and_new_tables_show_unless_reads_repeat(tmp_path):
    cube = of.Cube.build({"k": [1], "n": [2**62]}, ["k"], ["n"], tmp_path / "My log.cube")
    total = 'SELECT sum(n) FROM "My log"'
    with serving_postgres(tmp_path / "My log.cube") as address, psycopg.connect(address) as one, Client(address) as two:
        one.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        assert one.execute(total).fetchall() == [(2**62,)]
        assert summary(two.ask(parse(total, "s"), message(b"D", b"S", "s"), SYNC)) == "1 t T Z"
        cube.append({"k": [2], "n": [2**62]})
        cube.add_table("Keys", pa.table({"k": pa.array([1], pa.uint32()), "at": [datetime.time(9)]}))
        assert one.execute(total).fetchall() == one.execute("SELECT sum(n) FROM facts").fetchall() == [(2**62,)]
        one.commit()
        assert one.execute(total).fetchall() == [(2**63,)]
        assert summary(two.ask(bind(statement="s"), execute(), SYNC)) == "2 22003 Z"  # It was promised a bigint.
        assert one.execute("SELECT tablename FROM pg_tables ORDER BY 1").fetchall() == [("Keys",), ("My log",)]
        cursor = one.execute("SELECT * FROM keys")
        assert (cursor.fetchall(), cursor.description[0].type_display) == ([(1, datetime.time(9))], "int8")


def test_lookup_tables_of_one_name_get_their_cubes_names(tmp_path, orefold):
    for name in ("a", "b"):
        of.Cube.build({"k": [1]}, ["k"], [], tmp_path / name, tables={"keys": {"k": [1], "own": [name]}})
    with serving_postgres(tmp_path / "a", tmp_path / "b") as address, psycopg.connect(address) as connection:
        assert connection.execute("SELECT own, count(*) FROM a JOIN b_keys USING (k) GROUP BY 1").fetchall() == [
            ("b", 1)
        ]
        assert refusal(connection, "SELECT * FROM keys").sqlstate == "42P01"
    assert "would both be called a" in orefold("cube serve a A.cube")[2]
