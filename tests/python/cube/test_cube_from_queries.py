"""A cube that works out its own declaration, and the lookup tables that it keeps."""

import pyarrow as pa
import pytest

import orefold as of
from analyst_queries import TABLES, sales
from cube_oracle import Oracle

FACTS = sales(0, 6000)
WIDE = [
    "SELECT month(ts), buyer, sum(price * units) FROM facts GROUP BY ALL",
    "SELECT region, median(cost) FROM facts JOIN shops USING (shop) WHERE ts >= '2024-01-01' GROUP BY 1",
    "SELECT year(ts), due, size, count(DISTINCT buyer), corr(cost, paid) FROM facts GROUP BY ALL",
]


def declared(cube):
    return {each["name"]: each["grain"] for each in cube.info()["dimensions"]}


@pytest.mark.parametrize(
    ("query", "grain"),
    [
        ("SELECT year(ts), count(*) FROM facts GROUP BY 1", "year"),
        ("SELECT strftime(ts, '%Y-%m'), count(*) FROM facts GROUP BY 1", "month"),
        ("SELECT month(ts), date_trunc('week', ts), count(*) FROM facts GROUP BY ALL", "day"),
        ("SELECT count(*) FROM facts WHERE ts < '2024-01-02 10:30'", "minute"),
        ("SELECT count(*) FROM facts WHERE ts <= '2024-01-02'", None),
    ],
)
def test_a_time_gets_the_coarsest_grain_that_serves(query, grain):
    cube = of.Cube.build(FACTS, queries=[query])
    assert declared(cube) == {"ts": grain}
    Oracle(FACTS).check(cube, query)


def test_few_cells_get_one_base_which_answers_any_mix(tmp_path):
    (tmp_path / "report.sql").write_text(
        "SELECT shop, sum(cost) FROM facts GROUP BY 1; SELECT DISTINCT size FROM facts"
    )
    cube = of.Cube.build(FACTS, queries=tmp_path / "report.sql")
    assert len(cube.info()["bases"]) == 1
    Oracle(FACTS).check(cube, "SELECT shop, size, sum(cost) FROM facts GROUP BY ALL")


def test_cuboids_without_a_base_take_appends_and_drops(tmp_path, device):
    cube = of.Cube.build(FACTS[:3000], queries=WIDE, tables=TABLES, path=tmp_path / "cube", device=device)
    assert len(cube.info()["bases"]) > 1
    for first in range(3000, 6000, 300):
        cube.append(FACTS[first : first + 300])
    oracle = Oracle(FACTS, TABLES)
    with pytest.raises(of.Error, match="cuboid"):
        cube.sql("SELECT buyer, shop, count(*) FROM facts GROUP BY ALL")
    for condition in ("buyer = 3", "ts < '2023-12-15'"):
        with pytest.raises(of.Error, match="cuboid"):
            cube.drop(condition)
    assert cube.drop("ts < '2024-01-01'") == oracle.drop("ts < '2024-01-01'") > 0
    cube.save(tmp_path / "copy")
    cube.compact()
    for each in (cube, of.Cube.open(tmp_path / "copy")):
        for query in [*WIDE, "SELECT count(*) FROM facts"]:
            oracle.check(each, query)


def test_a_declared_dimension_joins_every_cuboid_so_that_drop_works():
    queries = [*WIDE, "SELECT cost, median(paid) FROM facts GROUP BY 1"]
    cube, oracle = of.Cube.build(FACTS, ["ts:month"], queries=queries, tables=TABLES), Oracle(FACTS, TABLES)
    assert cube.drop("ts < '2024-02-01'") == oracle.drop("ts < '2024-02-01'") > 0
    for query in [*queries, "SELECT cost, median(paid) FROM facts WHERE month(ts) = 2 GROUP BY 1"]:
        oracle.check(cube, query)


def test_a_stream_that_can_be_read_once_loses_no_row():
    stream = pa.RecordBatchReader.from_batches(FACTS.schema, FACTS.to_batches(500))
    cube, oracle = of.Cube.build(stream, queries=WIDE, tables=TABLES), Oracle(FACTS, TABLES)
    for query in WIDE:
        oracle.check(cube, query)


@pytest.mark.parametrize(
    ("queries", "words"),
    [
        (["SELECT count(*) FROM facts", "SELECT sum(prise) FROM facts"], "(?s)2.*Did you mean 'price'"),
        (["SELECT * FROM facts"], "aggregates and not rows"),
        (["SELECT count(*) FROM facts JOIN shops USING (shop)"], "shops"),
        (["SELECT sum(prise) FROM facts", "SELECT 1", "SELECT * FROM facts"], "(?s)Query 1.*Query 3"),
        ("SELECT count(*) FROM facts", "a list of strings or a file"),
        ([5], "queries"),
    ],
)
def test_a_query_that_no_cube_answers_stops_the_build(tmp_path, queries, words):
    with pytest.raises(of.Error, match=words):
        of.Cube.build(FACTS, queries=queries, path=tmp_path / "cube")
    assert not (tmp_path / "cube").exists()


def test_a_kept_table_is_replaced_copied_and_dropped(tmp_path):
    cube = of.Cube.build(FACTS, ["shop"], ["median(cost)"], tmp_path / "cube", tables=TABLES)
    reader, query = of.Cube.open(tmp_path / "cube"), WIDE[1].replace("WHERE ts >= '2024-01-01'", "")
    Oracle(FACTS, TABLES).check(reader, query)
    other = {"shops": pa.table({"shop": ["Oslo"], "region": ["only"]})}
    Oracle(FACTS, other).check(reader, query, tables=other)
    cube.add_table("Shops", other["shops"])
    cube.save(tmp_path / "copy")
    Oracle(FACTS, other).check(reader, query)
    cube.drop_table("shops")
    with pytest.raises(of.Error, match="no table"):
        reader.sql(query)
    Oracle(FACTS, other).check(of.Cube.open(tmp_path / "copy"), query)


def test_a_damaged_table_is_found_and_does_not_stop_other_queries(tmp_path, orefold):
    cube = of.Cube.build(FACTS, ["shop"], [], tmp_path / "cube")
    before = set((tmp_path / "cube").iterdir())
    cube.add_table("shops", TABLES["shops"])
    [file] = set((tmp_path / "cube").iterdir()) - before
    content = bytearray(file.read_bytes())
    content[content.index(b"north")] ^= 1
    file.write_bytes(content)
    with pytest.raises(of.FormatError):
        of.Cube.open(tmp_path / "cube").sql("SELECT * FROM shops")
    _, output, errors = orefold("cube verify cube --salvage sound")
    assert file.name in output + errors
    assert of.Cube.open(tmp_path / "sound").info()["rows"] == len(FACTS)
