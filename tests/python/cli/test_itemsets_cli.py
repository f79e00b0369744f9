import csv
import io
import json
import math
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import itemset_oracle as oracle
import orefold as of

NAMES = ["<b>", "=1+1", "a, b", 'say "hi"', "thé", "[bold]\x1b"]
BASKETS = [[NAMES[item] for item in basket] + ["bag"] for basket in oracle.random_baskets(0, 40, 6, 0.4)]
RULES = [rule for rule in oracle.rules(BASKETS, 4, 0.6) if len(rule["consequent"]) == 1]


@pytest.fixture
def shop(orefold):
    with Path("shop.csv").open("w", newline="") as file:
        csv.writer(file).writerows(BASKETS)
    return orefold


def read_csv(text):
    rows = csv.DictReader(io.StringIO(text))
    return [{name: json.loads(cell) if cell[0] == "[" else float(cell) for name, cell in row.items()} for row in rows]


def test_itemsets_as_csv_json_and_parquet(shop, plain_device):
    expected = oracle.itemsets(BASKETS, 4, "closed", 3)
    command = (
        f"itemsets shop.csv --min-support 0.1 --kind closed --max-len 3 --algorithm apriori --device {plain_device}"
    )
    status, output, notes = shop(command)
    assert (status, read_csv(output)) == (0, expected)
    assert "items split at ','" in notes
    assert "40 baskets with 7 items" in notes
    assert json.loads(shop(f"{command} --json")[1]) == expected
    assert shop(f"{command} -o sets.parquet --quiet") == shop(f"{command} -o sets.csv --quiet") == (0, "", "")
    assert pyarrow.parquet.read_table("sets.parquet").to_pylist() == expected
    assert Path("sets.csv").read_text() == output


def test_rules_and_their_infinite_conviction(shop):
    assert any(math.isinf(rule["conviction"]) for rule in RULES)
    command = "rules shop.csv --min-count 4 --min-confidence 0.6"
    assert read_csv(shop(command)[1]) == RULES
    spelt = [rule | {"conviction": "Infinity"} if math.isinf(rule["conviction"]) else rule for rule in RULES]
    assert json.loads(shop(f"{command} --json")[1], parse_constant=pytest.fail) == spelt
    chosen = [rule for rule in RULES if rule["consequent"] == ["bag"]][:3]
    assert read_csv(shop(f"{command} --consequent bag --top 3 --min-lift 1")[1]) == chosen


def test_a_terminal_gets_a_table_with_the_most_frequent_first(shop, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    lines = shop("itemsets shop.csv --min-count 1")[1].splitlines()
    assert lines[2].split() == [r"[bold]\x1b", "40", "1"]
    assert lines[4].split() == [r"[bold]\x1b,", "bag", "40", "1"]
    assert " inf" in shop("rules shop.csv --min-count 4")[1]
    monkeypatch.setenv("COLUMNS", "80")
    assert shop("rules shop.csv --min-count 4")[1].split()[:6] == list(RULES[0])[:6]


def test_a_long_table_from_standard_input(orefold, monkeypatch):
    text = b"Order;Product\n1;tea\n2;tea\n1;jam\n3;NONE\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    output = orefold("itemsets - --min-count 1 --transaction Order --item Product --exclude-items NONE --json")[1]
    assert json.loads(output) == oracle.itemsets([["tea", "jam"], ["tea"], []], 1)
    Path("long.csv").write_bytes(text)
    status, _, errors = orefold("rules long.csv --min-count 1")
    assert (status, "--transaction and --item" in errors) == (2, True)


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("itemsets --min-count 3", "most frequent item is in 2 of 4 baskets, a support of 0.5. Lower --min-support"),
        ("rules --min-count 2", "No set of two items is frequent"),
        ("rules --min-count 1", "has a confidence of 0.5. Lower --min-confidence"),
    ],
)
def test_a_hint_when_nothing_passes(orefold, command, hint):
    Path("few.txt").write_text("a b\na\nb\n\n")
    status, output, notes = orefold(f"{command} few.txt --json")
    assert (status, json.loads(output)) == (0, [])
    assert hint in notes
    assert "4 baskets, 1 of them empty" in notes
    assert len(orefold(f"{command} few.txt")[1].splitlines()) == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("itemsets shop.csv", "either min_support"),
        ("itemsets shop.csv --min-support 5", "at most 1"),
        ("itemsets shop.csv --min-count 1 -o sets.npy", "must end in"),
        ("generate baskets --rows 9 --basket-size 2 -o a.csv", "--pattern-size must be at most 2"),
        ("itemsets absent.csv --min-count 1", "No such file"),
        ("rules shop.csv --min-count 1 --item a", "--transaction and --item"),
    ],
)
def test_bad_usage_is_one_message(shop, command, words):
    status, output, errors = shop(command)
    assert (status, output) == (2, "")
    assert words in errors


def test_generated_baskets_have_their_size_and_patterns(orefold):
    command = "generate baskets --rows 20000 --items 500 --basket-size 12 --patterns 100"
    for name in ("a.parquet", "a.csv", "a.dat"):
        assert orefold(f"{command} -o {name}")[0] == 0
    lists = pyarrow.parquet.read_table("a.parquet")["items"].to_pylist()
    assert len(lists) == 20_000
    assert all(basket and basket == sorted(set(basket)) and basket[-1] < 500 for basket in lists)
    assert np.mean(list(map(len, lists))) == pytest.approx(12, rel=0.08)
    rules = of.association_rules(lists, 0.01)
    assert rules["lift"][0].as_py() > 10
    assert of.association_rules("a.csv", 0.01) == of.association_rules("a.dat", 0.01) == rules
    orefold(f"{command} --seed 1 -o b.csv")
    assert Path("a.csv").read_text() != Path("b.csv").read_text()
