"""Random queries equal DuckDB's answers on the raw rows, however the cube was made."""

import itertools

import numpy as np
import pyarrow.csv
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of
from cube_queries import Facts, Queries, random_facts

SMALL_LIMIT = "2MB"


def in_appends(facts, seed, path=None, **options):
    """Enough of them to be merged, and some are empty."""
    draw = np.random.default_rng(seed)
    cuts = [0, *np.sort(draw.integers(0, len(facts.table) + 1, draw.integers(1, 14))), len(facts.table)]
    first, *others = (facts.table[start:end] for start, end in itertools.pairwise(cuts))
    cube = of.Cube.build(first, facts.dimensions, facts.measures, path, **options)
    for part in others:
        cube.append(part)
    return cube


@pytest.mark.parametrize("seed", [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 40))])
def test_random_tables(plain_device, tmp_path, seed):
    facts = random_facts(seed, [1, 30, 300, 1000, 5000][seed % 5])
    in_appends(facts, seed, tmp_path / "cube", rollups=[facts.names[:2], facts.names[1:], []], device=plain_device)
    cubes = [
        of.Cube.build(facts.table, facts.dimensions, facts.measures, rollups=None, device=plain_device),
        in_appends(facts, seed + 1, device=plain_device),
        of.Cube.open(tmp_path / "cube", plain_device),
    ]
    oracle, queries = Oracle(facts.table), Queries(facts, seed)
    for query, cube in itertools.product(queries.take(50), cubes):
        oracle.check(cube, query)

    condition = queries.condition()
    assert [cube.drop(condition) for cube in cubes] == [oracle.drop(condition)] * len(cubes), condition
    cubes[-1].compact()
    for query, cube in itertools.product(queries.take(10), cubes):
        oracle.check(cube, query)


def test_members_that_show_at_once_late_or_never(plain_device):
    numbers = np.arange(1_100_000)
    facts = {"early": numbers % 5 - 2, "late": numbers % 3 * 2 + 7, "never": numbers % 4 * 2, "one": numbers * 0 + 1}
    facts["late"][[-2, -1]] = 8, 10
    cube = of.Cube.build(facts, ["early", "late", "never"], ["one"], rollups=None, device=plain_device)
    Oracle(pyarrow.table(facts)).check(cube, "SELECT early, late, never, sum(one) FROM facts GROUP BY ALL")


@pytest.mark.parametrize("seed", range(100, 106))
def test_forced_spilling(plain_device, tmp_path, monkeypatch, seed):
    facts = random_facts(seed, 50_000)
    oracle = Oracle(facts.table)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with of.config(memory_limit=SMALL_LIMIT, threads=3):
        with pytest.raises(OSError, match="absent"):
            of.Cube.build(facts.table, facts.dimensions, facts.measures, device=plain_device)
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        cube = in_appends(facts, seed, tmp_path / "cube" if seed % 2 else None, device=plain_device)
        cube.compact()
        for query in Queries(facts, seed).take(60):
            try:
                oracle.check(cube, query)
            except MemoryError as error:
                assert "LIMIT" in str(error) or "expression" in str(error)  # noqa: PT017 (most do fit)
    assert {path.name for path in tmp_path.iterdir()} <= {"cube"}


@pytest.mark.parametrize("seed", range(200, 204))
def test_nothing_about_the_run_changes_a_bit(plain_device, seed):
    facts = random_facts(seed, 150_000)
    noise = np.random.default_rng(seed).standard_cauchy(len(facts.table))
    facts.table = facts.table.set_column(facts.table.column_names.index("x"), "x", [noise])
    keys = ", ".join(facts.dimensions[:2]).replace(":hour", "")
    query = f"SELECT {keys}, sum(x), avg(x), stddev(x), variance(money), count(DISTINCT page) FROM facts GROUP BY ALL"
    with of.config(threads=1):
        expected = of.Cube.build(facts.table, facts.dimensions, facts.measures, rollups=None, device="cpu").sql(query)
    technique = ["replication", "atomic", "fixed_locking", "cache_sensitive_locking"][seed % 4]
    with of.config(threads=5, technique=technique):
        assert in_appends(facts, seed, device=plain_device).sql(query).equals(expected)


@pytest.fixture(scope="module")
def flights(public_data):
    table = pyarrow.csv.read_csv(public_data / "cubes" / "flights.csv.gz")
    dimensions = ["month", "day", "carrier", "origin", "dest", "hour"]
    facts = Facts(table, dimensions, ["arr_delay", "dep_delay", "distance"], ["flight"])
    return facts, Oracle(table)


def test_the_known_answers_on_flights(plain_device, public_data):
    dimensions = ["month", "carrier", "origin", "dest"]
    cube = of.Cube.build(public_data / "cubes" / "flights.csv.gz", dimensions, ["arr_delay"], device=plain_device)
    assert cube.info()["cells"] == 3869
    assert rows_of(cube.sql("SELECT count(*), round(avg(arr_delay), 6) FROM facts")) == [(336_776, 6.895377)]


@pytest.mark.parametrize(("rollups", "limit"), [(None, None), ("auto", None), ("auto", "12MB")])
def test_random_queries_on_flights(plain_device, flights, rollups, limit):
    facts, oracle = flights
    with of.config(memory_limit=limit):
        cube = in_appends(facts, 3, rollups=rollups, device=plain_device)
        for query in Queries(facts, 0).take(100):
            oracle.check(cube, query)
