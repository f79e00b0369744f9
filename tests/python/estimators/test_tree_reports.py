"""Trees as text, and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import orefold as of
from orefold import _core

DAYS = {
    "sky": ["sun", "fog", "rain", "rain", "rain", "sun", "fog", "sun"],
    "degrees": [25, 21, 22, 26, 20, 9, 24, None],
    "walk": ["yes", "yes", "no", "no", "no", "no", "yes", "no"],
}


def test_text():
    model = of.DecisionTreeClassifier().fit(DAYS, "walk")
    assert model.export_text().splitlines() == [
        "sky in {fog}: yes (100.0% of 2 rows)",
        "sky not in {fog}",
        "|   degrees <= 23.5 or missing: no (100.0% of 4 rows)",
        "|   degrees > 23.5",
        "|   |   sky in {sun}: yes (100.0% of 1 row)",
        "|   |   sky not in {sun}: no (100.0% of 1 row)",
    ]
    assert model.export_text(max_depth=0) == "all rows: no (62.5% of 8 rows), with more splits"
    with pytest.raises(of.Error, match="max_depth"):
        model.export_text(max_depth=-1)


@pytest.mark.parametrize(
    ("pair", "shown"), [([0.1, 0.2], "0.15"), ([1700000000001, 1700000000002], "1700000000001.5"), ([1, 3], "2")]
)
def test_thresholds_keep_the_digits_that_matter(pair, shown):
    assert of.DecisionTreeClassifier().fit({"t": pair}, [0, 1]).export_text().startswith(f"t <= {shown}:")


def test_names_and_values_stay_text():
    model = of.DecisionTreeClassifier().fit({'a"\x1b': ['\\"];', "z", "z"]}, ["<b>&", "n", "n"])
    assert "\x1b" not in model.export_text()
    assert model.export_graphviz().splitlines()[3:6] == [
        r'  0 [label="a\"\\x1b in {\\\"];}\nn (66.7% of 3 rows)"];',
        '  1 [label="<b>&amp; (100.0% of 1 row)", style=rounded];',
        "  0 -> 1 [label=yes];",
    ]


def test_a_saved_tree_with_a_loop_is_refused(tmp_path):
    path = tmp_path / "tree.ofm"
    of.DecisionTreeClassifier().fit(DAYS, "walk").save(path)
    arrays = _core.read_archive(path.read_bytes())
    path.write_bytes(_core.write_archive(arrays | {"fitted._right": np.zeros_like(arrays["fitted._right"])}))
    with pytest.raises(of.FormatError, match="valid model"):
        of.load(path)


def test_the_rules_of_function_1_are_found(orefold, plain_device):
    assert orefold("generate loans --rows 5000 --function 1 -o loans.csv")[0] == 0
    command = f"train tree loans.csv --target group --device {plain_device}"
    report = json.loads(orefold(f"{command} --json --model tree.ofm")[1])
    rules = {(*rule["conditions"], rule["prediction"]): rule["rows"] for rule in report["rules"]}
    ages = np.bincount(np.digitize(pd.read_csv("loans.csv")["age"], [40, 60]))
    assert rules == {("age <= 39.5", "A"): ages[0], ("39.5 < age <= 59.5", "B"): ages[1], ("age > 59.5", "A"): ages[2]}
    assert (report["accuracy"], report["depth"], report["leaves"]) == (1, 2, 3)
    assert "39.5 < age <= 59.5" in orefold(command)[1]
    orefold("predict tree.ofm loans.csv -o groups.csv")
    assert pd.read_csv("groups.csv").iloc[:, 0].tolist() == pd.read_csv("loans.csv")["group"].tolist()


def test_function_7_and_its_noise(orefold):
    orefold("generate loans --rows 20000 --noise 0.1 -o loans.parquet")
    table = pd.read_parquet("loans.parquet")
    can_pay = 0.67 * (table["salary"] + table["commission"]) - 0.2 * table["loan"] > 20_000
    assert (can_pay != (table["group"] == "A")).mean() == pytest.approx(0.1, abs=0.01)
    assert ((table["commission"] == 0) == (table["salary"] >= 75_000)).all()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("generate loans --rows 9 --function 2 -o out.csv", "1 or 7"),
        ("generate loans --rows 9 --noise 2 -o out.csv", "between 0 and 1"),
        ("train tree days.csv --target walk --criterion other", "'criterion' parameter"),
        ("train tree days.csv --target walk --set max_bins=1", "'max_bins' parameter"),
    ],
)
def test_bad_requests(orefold, command, words):
    pd.DataFrame(DAYS).to_csv("days.csv", index=False)
    status, _, errors = orefold(command)
    assert (status, words in errors) == (2, True), errors
