"""Calendars in time zones, against Python's zoneinfo and DuckDB."""

import collections
import datetime
import json
import zoneinfo

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from orefold import _core

# They have half-hour offsets, half an hour of daylight saving, changes at midnight, negative saving and a skipped day.
ZONES = ["Europe/Oslo", "Asia/Kathmandu", "America/St_Johns", "Australia/Lord_Howe", "America/Havana", "Europe/Dublin"]
ZONES += ["America/Sao_Paulo", "Pacific/Apia", "-03:30"]
PARTS = {"minute": "%Y %m %d %H %M", "hour": "%Y %m %d %H", "day": "%Y %m %d", "month": "%Y %m", "year": "%Y"}


def zone_named(name):
    return datetime.timezone(-datetime.timedelta(hours=3.5)) if name == "-03:30" else zoneinfo.ZoneInfo(name)


def seconds_near_changes(zone, years=(1900, 2011, 2017, 2025, 2090, 9000)):
    """Returns some seconds of each year, of which most lie near a change of the offset."""
    draw, found = np.random.default_rng(0), []
    for year in years:
        days = int(datetime.datetime(year, 1, 1, tzinfo=datetime.UTC).timestamp()) + 86_400 * np.arange(367)
        offsets = [datetime.datetime.fromtimestamp(day, zone_named(zone)).utcoffset() for day in days.tolist()]
        for day in days[:-1][np.array(offsets[:-1]) != np.array(offsets[1:])]:
            found += [
                day + draw.integers(-86_400, 2 * 86_400, 300),
                day + 1800 * np.arange(49),
                day + 1800 * np.arange(49) - 1,
            ]
        found.append(draw.choice(days, 50) + draw.integers(0, 86_400, 50))
    return np.concatenate(found)


def instants(seconds, zone="UTC"):
    return pa.table({"ts": pa.array(seconds * 10**6, pa.timestamp("us", zone))})


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("grain", [None, *PARTS])
def test_parts_are_those_of_the_local_clocks(zone, grain, plain_device):
    seconds = seconds_near_changes(zone)
    cube = of.Cube.build(instants(seconds[::2]), [f"ts:{grain}" if grain else "ts"], device=plain_device, timezone=zone)
    cube.append(instants(np.sort(seconds[1::2]), "Asia/Tokyo"))
    times = [datetime.datetime.fromtimestamp(second, zone_named(zone)) for second in seconds.tolist()]
    parts = ["year", "month", "day", "hour", "minute"][: len(PARTS[grain or "minute"].split())]
    expected = collections.Counter(tuple(getattr(time, part) for part in parts) for time in times)
    found = cube.sql(f"SELECT {', '.join(f'{part}(ts)' for part in parts)}, count(*) FROM facts GROUP BY ALL")
    assert {tuple(row[:-1]): row[-1] for row in zip(*found.to_pydict().values(), strict=True)} == expected


QUERIES = [
    *(f"SELECT date_trunc('{grain}', ts)" for grain in ("hour", "day", "week", "month", "quarter", "year")),
    "SELECT ts::DATE, dayofweek(ts), week(ts), dayofyear(ts)",
    "SELECT date_trunc('hour', ts::TIMESTAMP)",
    "SELECT ts >= '2025-03-30 02:00', ts < '2025-10-26 02:00', ts < '2025-11-02 01:00', ts >= DATE '2025-10-26'",
    "SELECT ts < TIMESTAMP '2025-10-26 03:00', ts < '2025-10-26 02:00+05:30', ts::TIMESTAMP < '2025-10-26 03:00'",
]


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/New_York", "Asia/Kolkata", "Australia/Adelaide"])
@pytest.mark.parametrize("dimension", ["ts", "ts:minute", "ts:hour"])
def test_queries_give_what_duckdb_does_in_that_zone(tmp_path, zone, dimension):
    table = instants(seconds_near_changes(zone, [2025]), zone)
    of.Cube.build(table, [dimension], path=tmp_path / "cube")
    oracle = duckdb.connect().execute(f"SET TimeZone = '{zone}'").register("facts", table)
    for start in QUERIES[: -1 if dimension == "ts:hour" else None]:
        query = f"{start}, count(*) FROM facts GROUP BY ALL ORDER BY ALL"
        # DuckDB's own date_trunc joins the two hours that have one name when the clocks go back.
        by_instants = query.replace("date_trunc('hour', ts)", "ts - to_seconds(60 * minute(ts) + second(ts))")
        found, expected = of.Cube.open(tmp_path / "cube").sql(query), oracle.sql(by_instants).to_arrow_table()
        assert found.columns == expected.columns, query


def test_a_repeated_hour_stays_two_in_any_expression():
    starts = [1_761_436_800, 1_761_440_400]  # The clocks of Oslo show 02:00 at both.
    cube = of.Cube.build(instants(np.array(starts) + 900, "Europe/Oslo"), ["ts:minute"])
    for query in (
        "SELECT epoch(date_trunc('hour', ts + INTERVAL 1 MINUTE)) FROM facts GROUP BY 1 ORDER BY 1",
        "SELECT epoch(date_trunc('hour', ts)) FROM facts GROUP BY ts ORDER BY ts",
    ):
        assert cube.sql(query)[0].to_pylist() == starts


@pytest.mark.parametrize("zone", ["+05:45", "-03:00"])
def test_times_that_duckdb_computes_keep_a_fixed_offset(zone):
    table = instants(np.array([0]), zone)
    (time,) = table["ts"].to_pylist()
    query = "SELECT ts + INTERVAL 0 DAY AS same, [ts] AS list, {'ts': ts} AS struct FROM facts GROUP BY ts"
    assert of.Cube.build(table, ["ts"]).sql(query).to_pylist() == [
        {"same": time, "list": [time], "struct": {"ts": time}}
    ]
    assert of.scan(table, derive={"same": "ts + INTERVAL 0 DAY"}).to_arrow()["same"] == table["ts"]


def test_a_bound_must_start_a_local_period():
    cube = of.Cube.build(instants(np.array([0, 66_599, 66_600])), ["ts:day"], timezone="Asia/Kolkata")
    assert cube.info()["dimensions"][0]["type"] == "timestamp(6) Asia/Kolkata"
    with pytest.raises(ValueError, match="finer grain"):
        cube.sql("SELECT count(*) FROM facts WHERE ts >= '1970-01-02 00:00Z'")
    assert cube.drop("ts >= '1970-01-02'") == 1
    cube.append({"ts": [datetime.date(1970, 1, 1)]})
    assert cube.sql("SELECT day(ts), count(*) FROM facts GROUP BY 1").to_pylist() == [{"day(ts)": 1, "count(*)": 3}]


MONTHS = "SELECT month(ts) AS month, sum(amount) AS amount FROM facts GROUP BY 1 ORDER BY 1"


def test_text_with_offsets_gets_the_given_zone_or_a_note(orefold, tmp_path):
    (tmp_path / "first.csv").write_text("ts,amount\n2025-11-30T21:30:00-05:00,100\n2025-12-01T09:00:00-05:00,1\n")
    (tmp_path / "later.csv").write_text("ts,amount\n2025-12-01T04:59:59.000000001Z,20\n")
    assert "--timezone" in orefold("cube build utc first.csv --dimensions ts:month --measures amount --quiet")[2]
    build = "cube build local first.csv --dimensions ts,h --measures amount --derive 'h=hour(ts)' --quiet"
    assert orefold(f"{build} --timezone America/New_York") == (0, "", "")
    assert orefold("cube append local later.csv --quiet") == (0, "", "")
    assert json.loads(orefold(f"cube query local '{MONTHS}' --json")[1]) == [
        {"month": 11, "amount": 120},
        {"month": 12, "amount": 1},
    ]
    assert orefold("cube query local 'SELECT ts, h FROM facts GROUP BY ALL ORDER BY 1 LIMIT 1'")[1].splitlines()[
        1:
    ] == ["2025-11-30 21:30:00-0500,21"]
    assert of.Cube.open("local").sql("SELECT max(h) FROM facts")[0].to_pylist() == [23]
    assert "zone is UTC, and not Asia/Tokyo" in orefold("cube append utc later.csv --timezone Asia/Tokyo")[2]


@pytest.mark.parametrize(
    ("own", "given", "hour"), [("Europe/Berlin", None, 1), ("+05:30", None, 5), ("Europe/Berlin", "UTC", 0)]
)
def test_a_columns_own_zone_is_its_calendar(tmp_path, own, given, hour):
    pyarrow.parquet.write_table(instants(np.array([0]), own), path := tmp_path / "paid.parquet")
    cube = of.Cube.build(of.scan(path, derive={"h": "hour(ts)"}), ["ts:hour", "h"], timezone=given)
    assert cube.sql("SELECT h, hour(ts) AS ts FROM facts GROUP BY ALL").to_pylist() == [{"h": hour, "ts": hour}]


def test_expressions_need_one_calendar():
    table = instants(np.array([0]), "Asia/Tokyo").append_column("other", instants(np.array([0]))[0])
    with pytest.raises(ValueError, match=r"'Asia/Tokyo', 'UTC'\. Choose one"):
        of.scan(table, where="hour(ts) = hour(other)").to_arrow()
    assert len(of.scan(table, where="hour(ts) = hour(other)", timezone="Asia/Tokyo").to_arrow()) == 1


@pytest.mark.parametrize("form", ["csv", "jsonl", "table"])
@pytest.mark.parametrize("value", [1767229199, 1767229199.75, 1767229199750, 1767229199750000, 1767229199750000000])
def test_a_number_with_a_grain_counts_from_1970(tmp_path, form, value):
    data = {"ts": [value]} if form == "table" else tmp_path / f"log.{form}"
    if form != "table":
        data.write_text(f"ts\n{value}\n" if form == "csv" else json.dumps({"ts": value}) + "\n")
    cube = of.Cube.build(data, ["ts:hour"], timezone="Europe/Oslo")
    cube.append(data, "again")
    assert cube.sql("SELECT ts, count(*) n FROM facts GROUP BY ts").to_pylist() == [
        {"ts": datetime.datetime(2026, 1, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")), "n": 2}
    ]


def test_numbers_that_are_called_timestamps_are_instants(tmp_path):
    (path := tmp_path / "log.csv").write_text("ts\n1764556200\n1700000000\n")
    scan = of.scan(path, types={"ts": "timestamp"}, where="ts >= '2025-01-01'", timezone="America/New_York")
    assert of.Cube.build(scan, ["ts:day"]).sql("SELECT day(ts) FROM facts GROUP BY 1")[0].to_pylist() == [30]


def test_other_numbers_are_no_times(tmp_path):
    (path := tmp_path / "days.csv").write_text("day\n20250413\n")
    for data in (path, {"day": np.array([20250413])}):
        with pytest.raises(ValueError, match=r"counts from 1970|grain is for dates"):
            of.Cube.build(data, ["day:month"])


@pytest.mark.parametrize(
    "name", ["Europe/Olso", "", "Europe", "../zoneinfo/UTC", "/etc/localtime", "localtime", "+25:00"]
)
def test_a_name_that_is_no_zone_is_refused(name):
    with pytest.raises(ValueError, match="no time zone"):
        of.scan({"a": [1]}, timezone=name)


def test_a_saved_name_that_is_no_zone_is_a_format_error(tmp_path):
    of.Cube.build(instants(np.array([0]), "Asia/Tokyo"), ["ts"], path=tmp_path / "cube")
    arrays = _core.read_archive((manifest := tmp_path / "cube" / "manifest").read_bytes())
    manifest.write_bytes(_core.write_archive(arrays | {"zones.letters": np.frombuffer(b"../../../x", np.uint8)}))
    with pytest.raises(of.FormatError, match="time zone"):
        of.Cube.open(tmp_path / "cube")
