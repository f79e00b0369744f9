"""`where` and `derive` give what DuckDB gives on the whole table, from every source and for every consumer."""

import json
import random
import subprocess

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import orefold as of
from orefold import _core
from processes import running

WHERE = "quantity > 0 AND invoice NOT LIKE 'C%'"
DERIVE = {"revenue": "quantity * price", "day": "make_date(y, m, d)", "price": "round(price)", "big": "revenue > 40"}
AS_SQL = """
    SELECT * REPLACE (round(price) AS price), quantity * price AS revenue, make_date(y, m, d) AS day,
        quantity * price > 40 AS big
    FROM facts WHERE quantity > 0 AND invoice NOT LIKE 'C%'
"""


def invoices(rows=3000, seed=0):
    draw = np.random.default_rng(seed)
    numbers = np.sort(draw.integers(1000, 1000 + rows // 4, rows))
    return pa.table(
        {
            "invoice": [f"C{n}" if n % 9 == 0 and n > 1000 + rows // 5 else str(n) for n in numbers],
            "item": draw.choice(["bolt", "nut", "screw", "washer", "nail"], rows),
            "quantity": pa.array(draw.integers(-2, 12, rows), mask=draw.random(rows) < 0.02),
            "price": draw.integers(1, 80, rows) / 8,
            "y": np.full(rows, 2025),
            "m": draw.integers(1, 13, rows),
            "d": draw.integers(1, 29, rows),
        }
    )


def oracle(query, facts):
    return duckdb.connect().register("facts", facts).sql(query).to_arrow_table()


def as_form(table, form, folder):
    path = folder / f"sales.{form}"
    match form:
        case "csv":
            table.to_pandas(types_mapper=pd.ArrowDtype).to_csv(path, index=False)
        case "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        case "parquet":
            pyarrow.parquet.write_table(table, path, row_group_size=500)
        case _:
            return {
                "arrow": lambda: table,
                "pandas": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
                "polars": lambda: pytest.importorskip("polars").from_arrow(table),
                "dict": table.to_pydict,
                "stream": lambda: table.to_reader(700),
            }[form]()
    return path


FORMS = ["csv", "jsonl", "parquet", "arrow", "pandas", "polars", "dict", "stream"]


@pytest.mark.parametrize("form", FORMS)
def test_a_scan_gives_the_rows_of_duckdb(tmp_path, form):
    found = of.scan(as_form(invoices(), form, tmp_path), where=WHERE, derive=DERIVE).to_arrow()
    assert found.to_pylist() == oracle(AS_SQL, invoices()).to_pylist()


@pytest.mark.parametrize("settings", [{"threads": 1}, {"threads": 5}, {"memory_limit": "8MB"}])
def test_many_batches_keep_their_order(tmp_path, settings):
    table = invoices(300_000)
    with of.config(**settings):
        found = of.scan(as_form(table, "csv", tmp_path), where=WHERE, derive=DERIVE).to_arrow()
    assert found.equals(oracle(AS_SQL, table).cast(found.schema))


@pytest.mark.parametrize(
    "expression",
    [
        "CASE WHEN quantity > 5 THEN 'many' ELSE item END",
        "coalesce(quantity, -1)",
        "if(m < 7, price, -price)",
        "item.upper() || '-' || m::VARCHAR",
        "extract(dow FROM make_date(y, m, d))",
        "strftime(make_date(y, m, d) + INTERVAL 3 DAY, '%Y-%m')",
        "date_trunc('month', make_timestamp(y, m, d, 0, 0, 0))",
        "regexp_extract(invoice, '[0-9]+')",
        "TRY(make_date(y, quantity, 1))",
        "TRY_CAST(invoice AS INTEGER)",
        "list_sum(list_transform([m, d], lambda x: x * quantity))",
        "item IN ('nut', 'bolt') AND d BETWEEN 3 AND 9",
        "substring(item FROM 2 FOR 2) || trim(item) || position('t' IN item)",
        "nullif(m, 3) + greatest(m, d) // 2",
        '"QUANTITY" + Price',
        "7",
    ],
)
def test_scalar_expressions_are_those_of_duckdb(expression):
    found = of.scan(invoices(300), ["x"], derive={"x": expression}).to_arrow()
    assert found.to_pylist() == oracle(f"SELECT {expression} AS x FROM facts", invoices(300)).to_pylist()


def test_a_matrix_has_numbered_columns_and_a_table_takes_markers():
    matrix = np.arange(12.0).reshape(4, 3)
    found = of.scan(matrix, where="c1 > 2", derive={"sum": "c2 + c3"}, exclude=["c2"], missing=7).to_arrow()
    assert found.to_pydict() == {"c1": [3, 6, 9], "c3": [5, 8, 11], "sum": [9, None, 21]}
    with pytest.raises(ValueError, match="delimiter is for files"):
        of.scan(matrix, delimiter=";")


UNSAFE = [
    "random()",
    "uuid()::VARCHAR",
    "now()",
    "current_date",
    "today()",
    "age(make_timestamp(y, m, d, 0, 0, 0))",
    "nextval('s')",
    "getenv('HOME')",
    "current_setting('threads')",
    "getvariable('x')",
    "version()",
    "sum(price)",
    "row_number() OVER ()",
    "unnest([1, 2])",
    "(SELECT 1)",
    "(SELECT content FROM read_text('rows.csv'))",
    "read_csv('rows.csv')",
    "stem('words', 'porter')",
    "COLUMNS('price')",
    "#1",
    "$1",
    "1; SELECT 2",
    "1; LOAD httpfs",
    "1 FROM 'rows.csv'",
    "1 UNION SELECT 2",
    "1, 2",
    "1) OR (1",
    "1 AS x",
    "list_transform([1], lambda x: random())",
    pytest.param("(" * 5000 + "1" + ")" * 5000 + " + -" * 200 + "1", id="deep"),
    pytest.param("1 + " * 50_000 + "1", id="long"),
]


@pytest.mark.parametrize("expression", UNSAFE)
def test_what_does_not_follow_from_the_row_is_refused(expression):
    with pytest.raises(ValueError, match="The expression for 'x'"):
        of.scan(invoices(9), derive={"x": expression})
    with pytest.raises(ValueError, match="The condition"):
        of.scan(invoices(9), where=expression)


def test_derived_columns_cannot_grow_without_bound():
    doubling = {f"x{n + 1}": f"x{n} + x{n}" for n in range(40)}
    with pytest.raises(ValueError, match="passes the limit"):
        of.scan({"x0": [1]}, derive=doubling)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "quantty > 0"}, "no column 'quantty'. Did you mean 'quantity'"),
        ({"where": 'item = "nut"'}, "single quotes"),
        ({"where": "quantity"}, "must be true or false"),
        ({"where": "quantity >"}, "is not a SQL expression"),
        ({"derive": {"x": "lowr(item)"}}, r"Did you mean lower\(\)"),
        ({"derive": {"x": "item * 2"}}, "'item' is string"),
        ({"derive": {"x": "y2", "y2": "1"}}, "no column 'y2'"),
        ({"where": "'item' = 'nut'"}, 'write "item"'),
        ({"derive": {"x": "'price' * 2"}}, 'write "price"'),
        ({"where": "price != NULL"}, "IS NOT NULL"),
        ({"where": "WHERE price > 1"}, "only the expression"),
        ({"where": " "}, "is empty"),
        ({"where": "unit price > 1"}, "double quotes"),
        ({"where": "(m > 1) & (d > 2)"}, "AND or OR"),
        ({"where": "make_date(y, m, d) > 2025-01-31"}, "A date takes 'single quotes'"),
        ({"where": "y > '2025-01-31'"}, "to_timestamp"),
        ({"derive": {"x": "item + invoice"}}, r"joined with \|\|"),
        ({"derive": {"x": "log1p(price)"}}, r"is no function\.$"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        of.scan(invoices(9), **options).to_arrow()


@pytest.mark.parametrize("condition", ["code LIKE '1%'", "code <> 'A7' AND code < '2'"])
def test_codes_that_look_like_numbers_are_text_for_an_expression_that_needs_text(tmp_path, condition):
    (path := tmp_path / "codes.csv").write_text("code,n\n10,1\n21,2\n100,3\n")
    assert of.scan(path, ["n"], where=condition).to_arrow()["n"].to_pylist() == [1, 3]


@pytest.mark.parametrize("condition", ["code > '1,000'", "code = '1,000'", "code >= '2026-06-01'", "code > 'B'"])
def test_numbers_are_never_compared_as_text_by_mistake(tmp_path, condition):
    (path := tmp_path / "codes.csv").write_text("code,n\n5,1\n900,2\n20000,3\n")
    with pytest.raises(ValueError, match="cannot be computed"):
        of.scan(path, where=condition).to_arrow()


@pytest.mark.parametrize(("day", "form"), [("20260125", "%Y%m%d"), ("25/01/2026", "%d/%m/%Y")])
def test_what_is_joined_as_text_is_taken_as_it_is_written(tmp_path, day, form):
    (path := tmp_path / "first.csv").write_text(f"day,time,n\n{day},10.30,1\n{day},12.50,2\n")
    (later := tmp_path / "later.csv").write_text(f"day,time,n\n{day},11.00,4\n")
    scan = of.scan(path, derive={"ts": f"strptime(day || ' ' || time, '{form} %H.%M')"})
    cube = of.Cube.build(scan, ["ts", "day"], ["n"])
    cube.append(later)
    found = cube.sql("SELECT 100 * hour(ts) + minute(ts), day FROM facts GROUP BY ALL ORDER BY 1")
    assert found[0].to_pylist() == [1030, 1100, 1250]
    assert found[1].to_pylist() == of.scan(path).to_arrow()["day"].to_pylist()[:1] * 3


def test_a_column_that_is_both_joined_and_computed_with_stays_a_number(tmp_path):
    (path := tmp_path / "prices.csv").write_text("price\n2.5\n")
    found = of.scan(path, derive={"label": "price || ' EUR'", "twice": "2 * price"}).to_arrow()
    assert found.to_pylist() == [{"price": 2.5, "label": "2.5 EUR", "twice": 5}]


@pytest.mark.filterwarnings("ignore:.*among numbers")
@pytest.mark.parametrize(("condition", "members"), [("v = '1.10'", ["1.10"]), ("v < 2", ["1.1", "1.10"])])
def test_a_filter_joins_no_versions(tmp_path, condition, members):
    (path := tmp_path / "versions.csv").write_text("v,n\n1.10,1\n1.1,2\n2.5,3\n")
    cube = of.Cube.build(of.scan(path, where=condition), ["v"])
    assert cube.sql("SELECT v FROM facts GROUP BY v ORDER BY v")[0].to_pylist() == members


def test_a_column_that_is_read_in_two_types_skips_the_same_partitions(tmp_path):
    for year in (2025, 2026):
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}" / "rows.csv").write_text(f"n\n{year - 2000}\n")
    cube = of.Cube.build(of.scan(tmp_path, where="year = 2026 AND n LIKE '2%'"), ["year"], ["n"])
    assert cube.sql("SELECT sum(n) FROM facts")[0].to_pylist() == [26]


@pytest.mark.parametrize("condition", ["c2 > 0", "c2 IS NOT NULL"])
def test_nan_is_a_gap_where_there_are_no_nulls(condition):
    rows = np.array([[1, 1], [2, np.nan]])
    for data in (rows, {"c1": [1, 2], "c2": [1, float("nan")]}, pd.DataFrame(rows, columns=["c1", "c2"])):
        assert of.scan(data, where=condition).to_arrow()["c1"].to_pylist() == [1]


def test_a_filter_says_when_it_tests_a_replaced_column():
    with pytest.warns(UserWarning, match="tests 'x' as derived"):
        scan = of.scan({"x": [1, 5]}, where="X > 5", derive={"x": "10 * x"})
    assert scan.to_arrow()["x"].to_pylist() == [10, 50]


@pytest.mark.filterwarnings("ignore:.*every cell is empty")
def test_errors_name_the_line_of_the_original_file(tmp_path):
    lines, day = [f"{n % 3},{n % 28 + 1}" for n in range(90_000)], {"x": "make_date(2025, 1, x)"}
    lines[70_000:70_000] = ["", ",", '1,"0"', "1,"]
    (path := tmp_path / "rows.csv").write_text("k,x\n" + "\n".join(lines))
    with pytest.warns(UserWarning, match="every cell is empty"):
        assert len(of.scan(path, where="k = 2", derive=day).to_arrow()) == 30_000
    with pytest.raises(ValueError, match=r"'x' fails at line 70004 of .*rows.csv: .*out of range"):
        of.scan(path, where="k = 1", derive=day).to_arrow()
    with pytest.warns(UserWarning, match="empty"), pytest.raises(ValueError, match=r"(?i)line 70005 of .*rows.csv"):
        of.KMeans(2).fit(of.scan(path, where="k = 1"))


def test_errors_name_the_row_of_a_table_or_of_parquet(tmp_path):
    table = pa.table({"k": np.arange(2000), "x": pa.array(np.ones(2000), mask=np.arange(2000) == 1700)})
    for data in (table, as_form(table, "parquet", tmp_path)):
        with pytest.raises(ValueError, match=r"(?i)row 1700 of"):
            of.KMeans(2).fit(of.scan(data, where="k >= 1000"))
        with pytest.raises(ValueError, match=r"fails at row 1500 of"):
            of.scan(data, where="k >= 1000", derive={"x": "(1499 - k)::UINTEGER"}).to_arrow()


LOGARITHMS = {"price": "ln(price)", "size": "ln(1 + coalesce(abs(quantity), 0))"}


@pytest.mark.parametrize("form", ["csv", "parquet", "pandas"])
def test_a_model_derives_its_columns_again_and_predicts_every_row(tmp_path, form, device):
    data = as_form(invoices(), form, tmp_path)
    logs = f"SELECT {LOGARITHMS['price']} AS price, {LOGARITHMS['size']} AS size FROM facts"
    expected = of.KMeans(3, random_state=0, device=device).fit(oracle(f"{logs} WHERE m < 7", invoices()))
    scan = of.scan(data, ["price", "size"], where="m < 7", derive=LOGARITHMS)
    of.KMeans(3, random_state=0, device=device).fit(scan).save(tmp_path / "model")
    model = of.load(tmp_path / "model").set_params(device=device)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    everything = oracle(logs, invoices())
    for later in (data, invoices()):
        np.testing.assert_array_equal(model.predict(later), expected.predict(everything))
    np.testing.assert_array_equal(model.predict(scan), expected.labels_)
    with pytest.raises(ValueError, match="cannot tell whether that has been done"):
        model.predict(np.column_stack(everything.columns))
    with pytest.raises(ValueError, match=r"'size' cannot be computed\. The data has no column 'quantity'"):
        model.predict(invoices().select(["price"]))
    assert model.fit(everything).predict(everything).tolist() == model.labels_.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        of.DecisionTreeClassifier(max_depth=3),
        of.GaussianNB(),
        of.NaiveBayes(),
        of.KNeighborsClassifier(standardize=True),
        of.MLPClassifier((4,), max_iter=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_target_may_be_derived(tmp_path, model):
    path, names = as_form(invoices(), "csv", tmp_path), ["price", "revenue", "big"]
    plain = oracle(AS_SQL, invoices()).select(names)
    expected = model.fit(plain, "big").predict_proba(plain), model.score(plain, "big")
    model.fit(of.scan(path, names, where=WHERE, derive=DERIVE), "big")
    np.testing.assert_array_equal(model.predict_proba(of.scan(path, where=WHERE)), expected[0])
    assert model.score(of.scan(path, where=WHERE), "big") == expected[1]


def test_a_derived_value_that_a_model_refuses_is_named_by_its_line(tmp_path):
    (path := tmp_path / "spent.csv").write_text("spent\n5\n0\n")
    model = of.KMeans(1).fit(of.scan({"spent": [1, 2]}, derive={"spent": "ln(spent)"}))
    with pytest.raises(ValueError, match=r"infinity at line 3 of .*spent\.csv"):
        model.predict(path)


def test_imputing_derives_once():
    table = pa.table({"x": [1.0, 2.0, None, 4.0], "kind": ["a", "b", "a", "b"]})
    model = of.LatentClasses(1, random_state=0).fit(of.scan(table, derive={"x": "x * 10"}))
    assert model.impute(table)["x"].to_pylist() == pytest.approx([10, 20, 70 / 3, 40])


def test_later_files_get_the_types_of_the_first(tmp_path):
    (first := tmp_path / "first.csv").write_text("x\n1.5\n7\n")
    (later := tmp_path / "later.csv").write_text("x\n7\n")
    cube = of.Cube.build(of.scan(first, derive={"half": "x // 2"}), ["half"])
    cube.append(later)
    assert cube.sql("SELECT half, count(*) n FROM facts GROUP BY 1 ORDER BY 1").to_pydict() == {
        "half": [0.75, 3.5],
        "n": [1, 2],
    }


MONTHLY = (
    "SELECT date_trunc('month', day) AS month, big, sum(revenue) r, count(*) n FROM facts GROUP BY ALL ORDER BY ALL"
)


@pytest.mark.parametrize("form", FORMS)
def test_a_cube_applies_its_expressions_to_appends(tmp_path, form, plain_device):
    parts = [invoices(seed=seed) for seed in range(3)]
    scan = of.scan(as_form(parts[0], form, tmp_path), where=WHERE, derive=DERIVE)
    of.Cube.build(scan, ["day:day", "big"], ["revenue"], tmp_path / "cube", device=plain_device)
    cube = of.Cube.open(tmp_path / "cube", plain_device)
    (tmp_path / "later").mkdir()
    cube.append(as_form(parts[1], "csv", tmp_path / "later"))
    cube.append(of.scan(parts[2], where="m = 1"))
    parts[2] = oracle("FROM facts WHERE m = 1", parts[2])
    expected = oracle(MONTHLY, oracle(AS_SQL, pa.concat_tables(parts)))
    assert cube.sql(MONTHLY).to_pylist() == expected.to_pylist()
    assert (cube.info()["where"], cube.info()["derive"]) == ([WHERE], DERIVE)


@pytest.mark.filterwarnings("ignore:.*only the rest is added")
def test_a_last_line_that_grows_is_filtered_again(tmp_path):
    (path := tmp_path / "log.csv").write_text("k,n\na,20\nb,1")
    cube = of.Cube.build(of.scan(path, where="n >= 10 AND n < 1000", derive={"twice": "2 * n"}), ["k"], ["twice"])
    for more, total in [("2", 64), ("34\n", 40), ("c,50\n", 140)]:
        path.write_text(path.read_text() + more)
        cube.append(path)
        assert cube.sql("SELECT sum(twice) FROM facts")[0].to_pylist() == [total]


def test_a_filter_that_leaves_no_rows(tmp_path):
    scan = of.scan(as_form(invoices(), "csv", tmp_path), ["price"], where="m > 12")
    assert scan.to_arrow().shape == (0, 1)
    assert of.Cube.build(scan, ["price"]).info()["rows"] == 0
    with pytest.raises(ValueError, match=r"no rows\. No row meets 'm > 12'"):
        of.KMeans(2).fit(scan)


@pytest.mark.parametrize("form", ["csv", "parquet", "pandas"])
def test_rules_come_from_the_rows_that_are_kept(tmp_path, form):
    def rules(data):
        baskets = of.baskets(data, transaction="invoice", item="name")
        return of.association_rules(baskets, min_support=0.05, min_confidence=0.3).to_pylist()

    kept = oracle(f"SELECT invoice, upper(item) AS name FROM facts WHERE {WHERE}", invoices())
    found = rules(of.scan(as_form(invoices(), form, tmp_path), where=WHERE, derive={"name": "upper(item)"}))
    assert found == rules(kept) != []


def tampered(path, entry, old, new):
    """Replaces text of the same length in an archive, and gives it a right checksum."""
    arrays = _core.read_archive(path.read_bytes())
    [name] = [name for name, array in arrays.items() if old in array.tobytes() and entry in name]
    text = arrays[name].tobytes().replace(old, new.ljust(len(old)))
    path.write_bytes(_core.write_archive(arrays | {name: np.frombuffer(text, arrays[name].dtype)}))


@pytest.mark.parametrize(
    "attack",
    ["(FROM read_text('rows.csv'))", "read_blob('rows.csv')", "1; LOAD httpfs", "stem('a', 'b')", "1; COPY t TO 'x'"],
)
def test_a_saved_expression_that_reaches_beyond_the_row_is_a_format_error(tmp_path, attack):
    padded = "price + 0" + " " * 40
    scan = of.scan(invoices(), ["x"], derive={"x": padded})
    of.KMeans(2).fit(scan).save(tmp_path / "model")
    of.Cube.build(scan, ["x"], path=tmp_path / "cube")
    tampered(tmp_path / "model", "model", padded.encode(), attack.encode())
    tampered(tmp_path / "cube" / "manifest", "", padded.encode(), attack.encode())
    with pytest.raises(of.FormatError, match="saved expression"):
        of.load(tmp_path / "model")
    with pytest.raises(of.FormatError, match="saved expression"):
        of.Cube.open(tmp_path / "cube")


@pytest.mark.parametrize("seed", range(3))
def test_skipping_row_groups_never_changes_the_rows(tmp_path, seed):
    chance = random.Random(seed)
    floats = [chance.choice([float("nan"), None, at / 4, at / 4]) for at in range(400)]
    table = pa.table({"n": np.arange(400), "x": floats, "s": [f"k{at:03}" for at in range(400)]})
    pyarrow.parquet.write_table(table, path := tmp_path / "sorted.parquet", row_group_size=25)
    for _ in range(15):
        at, sign = chance.randrange(400), chance.choice(["<", "<=", "=", ">", ">=", "<>"])
        terms = [f"n {sign} {at}.5", f"{at / 4} {sign} x", f"s {sign} 'k{at:03}'", f"n IN (3, {at})", "x IS NULL"]
        terms += [f"n BETWEEN {at} AND {at + 30}", f"NOT n {sign} {at}", f"n {sign} '{at}'", f"-n {sign} -{at}"]
        where = chance.choice([" AND ", " OR "]).join(chance.sample(terms, chance.choice([1, 2])))
        expected = duckdb.connect().register("t", table).sql(f"SELECT n FROM t WHERE ({where}) IS TRUE").fetchall()
        assert of.scan(path, ["n"], where=where).to_arrow()["n"].to_pylist() == [n for (n,) in expected], where


def test_commands_filter_and_derive(orefold, tmp_path):
    as_form(invoices(), "csv", tmp_path)
    options = f"--where {json.dumps(WHERE)} " + " ".join(f"--derive '{n}={text}'" for n, text in DERIVE.items())
    assert orefold(f"cube build sales sales.csv {options} --dimensions day:day,big --measures revenue")[0] == 0
    assert of.Cube.open("sales").sql(MONTHLY).to_pylist() == oracle(MONTHLY, oracle(AS_SQL, invoices())).to_pylist()
    described = json.loads(orefold(f"describe sales.csv {options} --where 'm = 1' --json")[1])
    assert described["rows"] == len(oracle(f"{AS_SQL} AND m = 1", invoices()))

    assert orefold("kmeans sales.csv -k 2 --where 'm = 1' --derive 'x=ln(price)' --columns x --model m.ofm")[0] == 0
    assert orefold("predict m.ofm sales.csv --keep x,invoice -o out.parquet")[0] == 0
    result = pyarrow.parquet.read_table("out.parquet")
    assert result["x"].equals(oracle("SELECT ln(price) FROM facts", invoices())[0])
    centres = of.load("m.ofm").cluster_centers_.T
    assert result["cluster"].to_pylist() == np.abs(result["x"].to_numpy()[:, None] - centres).argmin(axis=1).tolist()

    status, _, errors = orefold("describe sales.csv --derive price")
    assert (status, "NAME=EXPRESSION" in errors) == (2, True)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_following_applies_the_expressions_and_sets_failing_lines_aside(tmp_path, form):
    def follow(rows, *options):
        lines = [json.dumps(row) if form == "jsonl" else f"{row['k']},{row['n']}" for row in rows]
        with running("cube", "append", tmp_path / "cube", "-", "--follow", *options, stdin=subprocess.PIPE) as process:
            _, errors = process.communicate("\n".join(["k,n"] * (form == "csv") + [*lines[:2], "", *lines[2:], ""]))
        assert process.returncode == 0, errors

    rows = [{"k": "abc"[n % 3], "n": n % 7} for n in range(300)]
    follow(rows[:100], "--where", "k <> 'c'", "--derive", "x=(n - 1)::UINTEGER", "--dimensions", "k", "--measures", "x")
    follow(rows[100:])
    query = "SELECT k, count(*) n, max(x) FROM facts GROUP BY k ORDER BY k"
    kept = oracle("SELECT k, n - 1 AS x FROM facts WHERE k <> 'c' AND n > 0", pa.Table.from_pylist(rows))
    assert of.Cube.open(tmp_path / "cube").sql(query).to_pylist() == oracle(query, kept).to_pylist()
    bad = [json.loads(line) for line in (tmp_path / "cube.bad.jsonl").read_text().splitlines()]
    assert len(bad) == sum(row["k"] != "c" and row["n"] == 0 for row in rows)
    assert all("out of range" in one["reason"] and one["text"].rstrip("}").endswith("0") for one in bad)


@pytest.mark.parametrize("options", [{"where": "q > 1"}, {"where": "shop <> 'x'"}, {"derive": {"n": "length(shop)"}}])
def test_a_column_of_text_is_named_as_the_fault_and_not_its_first_cell(tmp_path, options):
    (path := tmp_path / "s.csv").write_text("shop,q,p\nnorth,1,2\nsouth,3,4\nx,2,2\n")
    with pytest.raises(ValueError, match=r"Column 'shop' does not hold numbers.*--exclude shop"):
        of.PCA(1).fit(of.scan(path, **options))
