"""Automatic roll-ups may keep a time by a coarser grain. A query reads one only if that gives the raw rows' answer."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle

KEYS = [
    "shop",
    "date_trunc('minute', ts)",
    "hour(ts), shop",
    "ts::DATE",
    "date_trunc('week', ts), size",
    "month(ts), dayofweek(ts)",
    "date_trunc('month', ts), minute(ts) // 30",
    "ts IS NULL",
    "strftime(ts, '%d %H')",
]
CONDITIONS = [
    "true",
    "ts >= '2026-03-29'",
    "ts < '2026-04-01' AND size > 0",
    "ts >= '2026-03-29 03:00' AND ts < '2026-04-07 13:00'",
    "NOT ts < '2026-03-30 10:17' OR shop = 'a'",
    "date_trunc('minute', ts) <= '2026-04-01'",
    "date_trunc('minute', ts) > '2026-03-31 23:59:30'",
    "ts < '2020-01-01' OR ts >= '2030-01-01' OR ts < NULL",
]


def facts(zone, rows=120_000):
    random = np.random.default_rng(11)
    times = np.datetime64("2026-02-20", "us") + random.integers(50 * 86_400, size=rows).astype("m8[s]")
    return pa.table(
        {
            "ts": pa.array(times, pa.timestamp("us", zone), mask=random.random(rows) < 0.01),
            "shop": pa.array(list("abcde")).take(random.integers(5, size=rows)),
            "size": random.integers(3, size=rows),
            "n": random.integers(20, size=rows),
        }
    )


@pytest.mark.parametrize(
    ("dimension", "zone"), [("ts:minute", None), ("ts:minute", "Asia/Kolkata"), ("ts", "Europe/Oslo")]
)
def test_answers_are_duckdbs(tmp_path, dimension, zone, plain_device):
    table = facts(zone)
    declared = [dimension, "shop", "size"], ["n", "median(n)"]
    of.Cube.build(table[:80_000], *declared, tmp_path, device=plain_device).append(table[80_000:])
    cube, oracle = of.Cube.open(tmp_path, plain_device), Oracle(table)
    oracle.execute(f"SET TimeZone = '{zone or 'UTC'}'")
    assert {"ts:hour", "ts:day"} <= {name for rollup in cube.info()["rollups"] for name in rollup["dimensions"]}
    for keys, condition in itertools.product(KEYS, CONDITIONS):
        aggregates = "count(*), sum(n) FILTER (WHERE ts >= '2026-03-01 12:00'), median(n), count(DISTINCT ts::DATE)"
        oracle.check(cube, f"SELECT {keys}, {aggregates} FROM facts WHERE {condition} GROUP BY ALL")
    assert cube.drop("ts < '2026-03-10 10:10'") == oracle.drop("ts < '2026-03-10 10:10'")
    cube.compact()
    oracle.check(cube, "SELECT ts::DATE, min(date_trunc('minute', ts)), sum(n) FROM facts GROUP BY ROLLUP (ts::DATE)")


@pytest.mark.parametrize(
    ("ending", "grain"),
    [
        ("WHERE ts >= '2026-03-01' GROUP BY month(ts)", "ts:month"),
        ("WHERE ts >= '2026-03-02' GROUP BY month(ts)", "ts:day"),
        ("WHERE ts >= '2026-03-01 10:00' GROUP BY month(ts)", "ts:hour"),
        ("WHERE date_trunc('minute', ts) >= '2026-03-01 10:00'", "ts:hour"),
        ("WHERE ts >= '2026-03-01 10:01'", "ts,"),
    ],
)
def test_a_query_reads_the_coarsest_grain_that_it_can(ending, grain):
    cube = of.Cube.build(facts(None), ["ts:minute", "shop", "size"])
    assert f"({grain}" in cube.explain(f"SELECT count(*) FILTER (WHERE shop = 'a') FROM facts {ending}")
