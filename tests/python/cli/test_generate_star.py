"""`orefold generate star` against the cardinalities and selectivities of the Star Schema Benchmark's paper."""

import datetime
import itertools

import duckdb
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def star(orefold):
    """Runs a query on 600,000 lines, which take several batches, and returns its one row."""
    assert orefold("generate star --scale 0.1 -o star.parquet")[0] == 0
    return lambda query: duckdb.sql(f"WITH star AS (FROM 'star.parquet') {query}").fetchall()[0]


def test_the_columns_have_the_papers_ranges(star):
    distinct = {"lo_custkey": 3000, "lo_suppkey": 200, "lo_partkey": 20_000, "c_city": 250, "c_nation": 25}
    distinct |= {"c_region": 5, "s_region": 5, "p_mfgr": 5, "p_category": 25, "p_brand": 1000}
    counts = ", ".join(f"count(DISTINCT {name})" for name in distinct)
    assert star(f"SELECT count(*), {counts} FROM star") == (600_000, *distinct.values())
    ranges = {
        "lo_quantity": (1, 50),
        "lo_discount": (0, 10),
        "lo_orderdate": (datetime.date(1992, 1, 1), datetime.date(1998, 8, 2)),
    }
    for name, expected in ranges.items():
        assert star(f"SELECT min({name}), max({name}) FROM star") == expected
    assert star("SELECT bool_and(lo_revenue = lo_extendedprice * (100 - lo_discount) // 100) FROM star") == (True,)


def test_a_key_decides_what_is_joined_to_it(star):
    chains = (
        ("lo_orderkey", "lo_orderdate"),
        ("lo_orderkey", "lo_custkey", "c_city", "c_nation", "c_region"),
        ("lo_suppkey", "s_city", "s_nation", "s_region"),
        ("lo_partkey", "p_brand", "p_category", "p_mfgr"),
    )
    for chain in chains:
        for fine, coarse in itertools.pairwise(chain):
            assert star(f"SELECT count(DISTINCT {fine}) = count(DISTINCT ({fine}, {coarse})) FROM star") == (True,)
    assert star("SELECT min(n), max(n) FROM (SELECT count(*) AS n FROM star GROUP BY lo_orderkey)") == (1, 7)


def test_conditions_select_the_papers_shares(star):
    shares = {
        "year(lo_orderdate) = 1993 AND lo_discount BETWEEN 1 AND 3 AND lo_quantity < 25": 365 / 2406 * 3 / 11 * 24 / 50,
        "p_category = 'MFGR#12'": 1 / 25,
        "p_brand BETWEEN 'MFGR#2221' AND 'MFGR#2228'": 8 / 1000,
        "c_region = 'ASIA'": 1 / 5,
        "c_city LIKE 'UNITED KI_'": 1 / 25,
    }
    for condition, share in shares.items():
        assert star(f"SELECT avg(({condition})::INTEGER) FROM star")[0] == pytest.approx(share, rel=0.25)


def test_the_seed_decides_the_rows(orefold):
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        assert orefold(f"generate star --scale 0.001 --seed {seed} -o {name}.parquet")[0] == 0
    assert pq.read_table("first.parquet") == pq.read_table("again.parquet") != pq.read_table("other.parquet")


@pytest.mark.parametrize("scale", ["0", "-1", "nan", "1e9"])
def test_a_scale_out_of_range_is_refused(orefold, scale):
    status, _, errors = orefold(f"generate star --scale={scale} -o star.csv")
    assert (status, "between 0.001 and 1000" in errors) == (2, True)
