"""Every form of baskets gives what plain lists do."""

import csv
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse

import itemset_oracle as oracle
import orefold as of

NUMBERS = [*oracle.random_baskets(2, 60, 8, 0.3), []]
NAMES = ["bread", "café", "eggs", "jam", "milk", "oats", "tea", "whole wheat"]
TEXTS = [[NAMES[item] for item in basket] for basket in NUMBERS]
ONE_HOT = np.array([[item in basket for item in range(8)] for basket in NUMBERS])


def found(data, **options):
    return of.frequent_itemsets(of.baskets(data, **options), min_count=1).to_pylist()


def expected(baskets):
    return oracle.itemsets(baskets, 1)


def polars():
    return pytest.importorskip("polars")


LIST_FORMS = {
    "tuples": lambda lists: tuple(map(tuple, lists)),
    "sets": lambda lists: list(map(frozenset, lists)),
    "generator": lambda lists: (iter(basket) for basket in lists),
    "arrays": lambda lists: [np.array(basket) for basket in lists],
    "objects": lambda lists: np.array(lists, object),
    "nulls": lambda lists: [[None, *basket, float("nan")] if basket else None for basket in lists],
    "series": pd.Series,
    "frame": lambda lists: pd.DataFrame({"basket": lists}),
    "dict": lambda lists: {"basket": lists},
    "beside a key": lambda lists: polars().DataFrame({"order": range(len(lists)), "basket": lists}),
    "arrow": pa.array,
    "sliced": lambda lists: pa.array([lists[0], *lists])[1:],
    "chunks": lambda lists: pa.chunked_array([pa.array(lists)[:9], pa.array(lists)[9:9], pa.array(lists)[9:]]),
    "views": lambda lists: pa.array(lists, pa.list_view(pa.array(lists).type.value_type)),
    "stream": lambda lists: pa.table({"basket": lists}).to_reader(7),
    "polars": lambda lists: polars().Series(lists),
    "polars frame": lambda lists: polars().DataFrame({"basket": lists}),
}


@pytest.mark.parametrize("form", LIST_FORMS)
@pytest.mark.parametrize("lists", [NUMBERS, TEXTS], ids=["integers", "text"])
def test_lists(form, lists):
    assert found(LIST_FORMS[form](lists)) == expected(lists)


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint16(), pa.uint64(), pa.float32(), pa.dictionary(pa.int8(), pa.int64())]
)
def test_types_of_integers(kind):
    assert found(pa.array(NUMBERS, pa.list_(kind))) == expected(NUMBERS)


def test_items_sort_by_value():
    baskets = [[-(2**63), 2**63 - 1, -1, 10, 9, 2**20]]
    assert found(baskets) == expected(baskets)
    assert found([["b", "", "B", "é"]]) == expected([["b", "", "B", "é"]])


def test_a_null_list_is_empty_whatever_lies_under_it():
    lists = pa.ListArray.from_arrays([0, 1, 2], [1, 2], mask=pa.array([False, True]))
    assert found(lists) == expected([[1], []])


@pytest.mark.parametrize(
    "matrix",
    [
        ONE_HOT,
        np.asfortranarray(ONE_HOT.astype(">i2")),
        np.where(ONE_HOT, 0.5, np.nan),
        scipy.sparse.csr_array(ONE_HOT * 3),
        scipy.sparse.coo_matrix(ONE_HOT),
        scipy.sparse.dok_array(ONE_HOT),
        pd.DataFrame(ONE_HOT),
    ],
)
def test_one_hot_matrices_have_the_numbers_of_their_columns(matrix):
    assert found(matrix) == found(matrix, format="onehot") == expected(NUMBERS)


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: frame,
        lambda frame: frame * 3,
        lambda frame: frame.where(frame).astype("Int8"),
        lambda frame: frame.astype(pd.SparseDtype(bool, False)),
        lambda frame: frame.astype(float).where(frame).astype(pd.SparseDtype(float)).assign(tea=frame["tea"]),
        lambda frame: frame.astype(pd.SparseDtype(bool, True)),
        lambda frame: frame[frame.columns[::-1]],
        lambda frame: dict(frame.items()),
        pa.table,
        lambda table: polars().from_pandas(table),
    ],
)
def test_one_hot_tables(make):
    table = make(pd.DataFrame(ONE_HOT, columns=NAMES))
    assert found(table) == found(table, format="onehot") == expected(TEXTS)


@pytest.mark.parametrize("lists", [NUMBERS, TEXTS], ids=["integers", "text"])
def test_a_table_with_an_item_in_each_cell(lists):
    padded = [basket + [None] * (8 - len(basket)) for basket in lists]
    assert found(pd.DataFrame(padded), format="lists") == expected(lists)


def test_binned_numbers():
    table = pd.DataFrame({"age": pd.cut([5, 40, 99], [0, 18, 65])})
    assert found(table, format="table") == expected([["age=(0, 18]"], ["age=(18, 65]"], []])


def test_a_quantity_counts_once():
    assert found({"a": [3, 0, 1], "b": [1, 1, 0]}) == expected([["a", "b"], ["b"], ["a"]])


def test_a_cuda_matrix(gpu):
    torch = pytest.importorskip("torch")
    assert found(torch.from_numpy(ONE_HOT).cuda()) == expected(NUMBERS)


def long_table(lists, keys):
    """Shuffled, with some rows twice, and one with no item for each empty basket."""
    rows = [(key, item) for key, basket in zip(keys, lists, strict=True) for item in basket + basket[:1] or [None]]
    return pd.DataFrame(rows, columns=["order", "product"]).assign(price=1.5).sample(frac=1, random_state=0)


@pytest.mark.parametrize("lists", [NUMBERS, TEXTS], ids=["integers", "text"])
@pytest.mark.parametrize(
    "keys",
    [range(61), [f"{'0' * key}1" for key in range(61)], pd.date_range("2026-01-01", periods=61), np.arange(61) / 7],
)
def test_long_tables(lists, keys):
    table = long_table(lists, keys)
    for data in (table, table.astype("category"), polars().from_pandas(table)):
        assert found(data, transaction="order", item="product") == expected(lists)


def test_a_long_table_of_ten_times_the_limit():
    random = np.random.default_rng(0)
    has = random.random((300_000, 10)) < 0.5
    has[:, 0] = True
    orders, products = random.permutation(np.argwhere(has)).T
    with of.config(memory_limit="2MB", threads=2):
        result = found({"order": orders, "product": products}, transaction="order", item="product")
    assert result == found(has)


def test_a_categorical_table(tmp_path):
    table = pd.DataFrame({"zip": ["00501", "501", "501"], "size": ["S", None, "S"], "age": [1.5, 2, np.nan]})
    items = [["zip=00501", "size=S", "age=1.5"], ["zip=501", "age=2"], ["zip=501", "size=S"]]
    assert found(table, format="table") == found(table.astype("category"), format="table") == expected(items)
    (tmp_path / "t.csv").write_text("zip,size,age\n00501,S,1.5\n501, ?,2\n501,S,\n")
    assert found(of.scan(tmp_path / "t.csv", missing="?"), format="table") == expected(items)


def test_excluded_items_leave_their_baskets():
    without = [[item for item in basket if item not in ("jam", "tea")] for basket in TEXTS]
    assert found(TEXTS, exclude_items=["jam", "tea"]) == expected(without)
    assert found([[1, 2], [1]], exclude_items=1) == expected([[2], []])
    with pytest.warns(UserWarning, match="No basket has the excluded 'NONE'"):
        assert found(TEXTS, exclude_items="NONE") == expected(TEXTS)


@pytest.mark.parametrize(
    ("lists", "between", "end"),
    [
        (NUMBERS, " ", " \n"),
        (NUMBERS, "  ", "\r\n"),
        (NUMBERS, "\t", "\r"),
        (TEXTS, ",", "\n"),
        (TEXTS, " ; ", ";;\r\n"),
        (TEXTS, "|", "\n"),
    ],
)
def test_a_basket_on_each_line(tmp_path, lists, between, end):
    text = "".join(between.join(map(str, basket)) + end for basket in lists)
    (tmp_path / "lines.txt").write_bytes(text.encode())
    (tmp_path / "lines.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert found(tmp_path / "lines.txt") == found(str(tmp_path / "lines.gz")) == expected(lists)
    assert found([tmp_path / "lines.txt", tmp_path / "lines.gz"]) == expected(lists * 2)


@pytest.mark.parametrize(
    ("text", "options", "lists"),
    [
        ('whole milk\n"a, b", "5"" nail"\n\nx,y', {}, [["whole milk"], ["a, b", '5" nail'], [], ["x", "y"]]),
        ("00501 501\n7\n", {}, [["00501", "501"], ["7"]]),
        ("NA,null\nNA\n", {}, [["NA", "null"], ["NA"]]),
        ("a,b\nb,c\na,c\n", {}, [["a", "b"], ["b", "c"], ["a", "c"]]),
        ("a,b\nc,d\nc,e\n", {"header": False}, [["a", "b"], ["c", "d"], ["c", "e"]]),
        ("a b,?\nc\n", {"missing": "?"}, [["a b"], ["c"]]),
        ("sep=;\na,b;c\n", {}, [["a,b", "c"]]),
        ("a,\xa0b\xa0\n", {}, [["a", "b"]]),
        ("a,b,,\n" + "c,d,e,\n" * 9, {}, [["a", "b"], *[["c", "d", "e"]] * 9]),
        ("a b,c\n", {"delimiter": " "}, [["a", "b,c"]]),
    ],
)
def test_lines_as_people_write_them(tmp_path, text, options, lists):
    (tmp_path / "lines.csv").write_text(text)
    assert found(of.scan(tmp_path / "lines.csv", **options)) == expected(lists)


def test_lines_under_a_header_and_lines_longer_than_a_block(tmp_path):
    (tmp_path / "lines.csv").write_text("first,second\na,b\nb,\n")
    assert found(of.scan(tmp_path / "lines.csv", header=True), format="lists") == expected([["a", "b"], ["b"]])
    (tmp_path / "long.dat").write_text((" ".join(map(str, range(200_000))) + "\n") * 2)
    table = of.frequent_itemsets(tmp_path / "long.dat", 1.0, kind="closed")
    assert (table["items"].to_pylist(), table["count"].to_pylist()) == ([list(range(200_000))], [2])


@pytest.mark.parametrize("lists", [NUMBERS, TEXTS], ids=["integers", "text"])
def test_tables_in_files(tmp_path, lists):
    table = long_table(lists, range(61)).convert_dtypes()
    table.to_csv(tmp_path / "long.csv", index=False)
    table.to_parquet(tmp_path / "long.parquet")
    pyarrow.parquet.write_table(pa.table({"basket": lists}), tmp_path / "lists.parquet")
    for name in ("long.csv", "long.parquet"):
        assert found(tmp_path / name, transaction="order", item="product") == expected(lists)
        with pytest.raises(ValueError, match=rf"{name} is a table.*'order', 'product'.*--transaction and --item"):
            of.baskets(tmp_path / name)
    assert found(tmp_path / "lists.parquet") == expected(lists)


@pytest.mark.parametrize("kind", [bool, int])
def test_one_hot_files(tmp_path, kind):
    pd.DataFrame(ONE_HOT.astype(kind), columns=NAMES).to_csv(tmp_path / "wide.csv", index=False)
    pd.DataFrame(ONE_HOT.astype(kind), columns=NAMES).to_csv(tmp_path / "indexed.csv")
    assert found(tmp_path / "indexed.csv") == found(tmp_path / "indexed.csv", format="onehot") == expected(TEXTS)
    np.save(tmp_path / "wide.npy", ONE_HOT.astype(kind))
    assert found(tmp_path / "wide.csv") == expected(TEXTS)
    assert found(tmp_path / "wide.npy") == expected([[f"c{item + 1}" for item in basket] for basket in NUMBERS])


def test_one_hot_files_with_numbers_as_names(tmp_path):
    pd.DataFrame(ONE_HOT.astype(int), columns=range(10, 18)).to_csv(tmp_path / "wide.csv", index=False)
    for form in ("auto", "onehot"):
        with pytest.raises(ValueError, match="--header or --no-header"):
            of.baskets(tmp_path / "wide.csv", format=form)
    named = [[str(10 + item) for item in basket] for basket in NUMBERS]
    assert found(of.scan(tmp_path / "wide.csv", header=True)) == expected(named)


ORDERS = "order,product\n" + "".join(f"A{row // 3},{NAMES[row % 8]}\n" for row in range(30))


@pytest.mark.parametrize(
    "text",
    [
        ORDERS,
        "order,product\n1,milk\n",
        "Sales of May\n\n" + ORDERS,
        "sep=,\n" + ORDERS,
        ORDERS.replace("\n", ",,\n"),
        ORDERS.replace("\n", ",3\n").replace("3", "2024", 1),
        ORDERS + "Total\n",
    ],
    ids=["plain", "short", "title", "sep", "padded", "number as a name", "uneven"],
)
def test_an_untidy_table_is_not_taken_for_lines_of_items(tmp_path, text):
    (tmp_path / "orders.csv").write_text(text)
    with pytest.raises(ValueError, match=r"'order', 'product'.*--transaction and --item"):
        of.baskets(tmp_path / "orders.csv")


def test_files_that_disagree_on_their_delimiter(tmp_path):
    for name, text in {"a.csv": "a;b\n", "b.csv": "a,b\n", "c.csv": "a\n"}.items():
        (tmp_path / name).write_text(text)
    assert found([tmp_path / "c.csv", tmp_path / "a.csv"]) == expected([["a"], ["a", "b"]])
    with pytest.raises(ValueError, match=r"a.csv at ';' and .*b.csv at ','"):
        of.baskets(tmp_path / "*.csv")


def test_a_real_long_table(public_data):
    path = public_data / "itemsets" / "BreadBasket_DMS.csv.gz"
    orders = {}
    with gzip.open(path, "rt") as text:
        for row in csv.DictReader(text):
            orders.setdefault(row["Transaction"], set()).update({row["Item"].strip()} - {"NONE"})
    baskets = of.baskets(path, transaction="Transaction", item="Item", exclude_items=["NONE"])
    assert of.frequent_itemsets(baskets, min_count=5).to_pylist() == oracle.itemsets(list(orders.values()), 5)
    with pytest.raises(ValueError, match="--transaction and --item"):
        of.baskets(path)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ([], {}, "no baskets"),
        (7, {}, "lists of items, a table, a matrix or a path"),
        ([1, 2], {}, "Each basket must be a list of items, not 1"),
        (pd.Series(["a b"]), {}, "Each basket must be a list of items, not 'a b'"),
        ([[1, "a"]], {}, "all text, or all integers"),
        ([[1]] * 5000 + [["a"]] * 5000, {}, "text"),
        ([[1]] * 4096 + [["a"]], {}, "Some items are integers, and others text"),
        ([[1.5]], {}, "integers or text"),
        ([[[1]]], {}, "integers or text"),
        ([[2**70]], {}, "integers of 64 bits"),
        (pa.array([[2**63]], pa.list_(pa.uint64())), {}, r"2\^63"),
        (np.array([[1, -1]]), {}, r"Row 0 \(from 0\) has a negative number in column 1"),
        ({"a": [1, 0, -2]}, {}, "Row 2 .* in column 'a'"),
        (np.array([[7, 8], [9, 10]]), {}, "format='lists'"),
        ({"order": [1, 1, 2], "item": [10, 20, 10]}, {}, "--transaction and --item"),
        ({"a": ["x"]}, {"format": "onehot"}, "Column 'a' is string"),
        ({"a": [[1]], "b": [[1]]}, {}, "'a', 'b' all have lists"),
        ({"t1": [1, 2], "t2": [1, 3], "t3": [1, 2]}, {}, "is a table"),
        ([["a"], {"a": 1, "b": 0}], {}, "must be a list of items, not {'a'"),
        ([[True, False]], {}, "format='onehot'"),
        ([[1, 0, 1], [0, 1]], {"format": "onehot"}, "inhomogeneous"),
        ({"t": [1, None], "i": [1, 2]}, {"transaction": "t", "item": "i"}, r"Row 1 \(from 0\) has no transaction"),
        ({"t": [1], "item": [1]}, {"transaction": "t", "item": "items"}, "no column 'items'. Did you mean 'item'"),
        ({"t": [1]}, {"transaction": "t"}, "two different columns"),
        ([[1]], {"format": "long"}, "two different columns"),
        ([[1]], {"format": "table"}, "must be a table"),
        ([[1]], {"format": "table", "item": "a"}, "for a long table"),
        ([[1]], {"format": "wide"}, "format must be one of"),
    ],
)
def test_bad_baskets(data, options, words):
    with pytest.raises(of.Error, match=words) as refusal:
        of.baskets(data, **options)
    assert isinstance(refusal.value, ValueError)


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("a.csv", b"", "is empty"),
        ("a.txt", b"milk bread\n" * 500 + b"milk 1,5l\n", "',' in a few lines, and spaces in most"),
        ("a.txt", b'["a", "b"]\n["a"]\n', "in brackets"),
        ("a.csv", b'a\nb,"c\nd\n', "line 2: its quotes are wrong"),
        ("a.csv", b"a\n" * 99_999 + b"caf\xe9\n", "not UTF-8"),
        ("a.gz", gzip.compress(np.random.default_rng(0).bytes(200_000).hex("\n", 4).encode())[:-99], "cannot be read"),
    ],
    ids=["empty", "stray comma", "brackets", "quotes", "latin-1", "truncated"],
)
def test_bad_files(tmp_path, name, contents, words):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(of.Error, match=words):
        of.baskets(tmp_path / name)


def test_na_is_missing_among_numbers_and_an_item_among_words(tmp_path):
    (tmp_path / "table.csv").write_text("doors,region\n2,NA\nNA,EU\n4,EU\n")
    rows = [["doors=2", "region=NA"], ["region=EU"], ["doors=4", "region=EU"]]
    assert found(tmp_path / "table.csv", format="table") == expected(rows)
    (tmp_path / "long.csv").write_text("order,item\n1,7\n1,NA\n2,7\n2,8\n")
    assert found(tmp_path / "long.csv", transaction="order", item="item") == expected([[7], [7, 8]])
