import math

import numpy as np
import pytest

import itemset_oracle as oracle
import orefold as of
from itemset_oracle import random_baskets

BASKETS = random_baskets(5, 200, 9, 0.4)
ALL_RULES = oracle.rules(BASKETS, 4, 0.3)
PAIR = next(rule["consequent"] for rule in ALL_RULES if len(rule["consequent"]) == 2)


@pytest.fixture
def rules(device):
    def run(baskets=BASKETS, min_confidence=0.3, min_count=4, **options):
        table = of.association_rules(baskets, None, min_confidence, min_count=min_count, device=device, **options)
        table.validate(full=True)
        return table.to_pylist()

    return run


def test_random_baskets_give_every_figure_to_the_bit(rules):
    for seed in range(20):
        baskets = [[f"item {item}" for item in basket] for basket in random_baskets(seed, 10 + 7 * seed, 7, 0.45)]
        confidence = seed % 11 / 10
        assert rules(baskets, confidence, 2, max_consequent_len=None) == oracle.rules(baskets, 2, confidence), seed


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ({}, lambda rule: len(rule["consequent"]) == 1),
        ({"max_consequent_len": 2}, lambda rule: len(rule["consequent"]) <= 2),
        ({"max_consequent_len": 9, "max_len": 3}, lambda rule: len(rule["antecedent"] + rule["consequent"]) <= 3),
        ({"max_consequent_len": None, "min_lift": 1.2}, lambda rule: rule["lift"] >= 1.2),
        ({"consequent": 1}, lambda rule: rule["consequent"] == [1]),
        ({"consequent": np.array(PAIR[::-1] * 2)}, lambda rule: rule["consequent"] == PAIR),
    ],
)
def test_options_only_filter(rules, options, is_kept):
    expected = list(filter(is_kept, ALL_RULES))
    assert 0 < len(expected) < len(ALL_RULES)
    assert rules(**options) == expected


@pytest.mark.parametrize("top", [1, 7, 100, 10**30])
def test_top_is_the_start_of_the_order(rules, top):
    with of.config(threads=3):
        assert rules(top=top, max_consequent_len=None) == ALL_RULES[:top]


def test_many_rules_that_tie_keep_their_order(rules):
    baskets = [list(range(10))] * 2
    assert rules(baskets, 1, 1, max_consequent_len=None) == oracle.rules(baskets, 1, 1)


def test_thresholds_are_met_exactly(rules):
    baskets = [["a", "b"]] * 7 + [["a"]] * 93 + [[]] * 10
    assert [rule["confidence"] for rule in rules(baskets, 0.07, min_lift=1.1)] == [0.07, 1]
    assert rules(baskets, 0.07, min_lift=np.nextafter(1.1, 2)) == []


def test_full_confidence_has_infinite_conviction(rules):
    (rule,) = rules([["a", "b"], ["b"]], 1, 1)
    assert (rule["antecedent"], rule["lift"], rule["leverage"], rule["conviction"]) == (["a"], 1, 0, math.inf)


def test_no_rule_is_an_empty_table_with_every_column():
    table = of.association_rules([["a"], ["b"]], 0.5)
    assert (len(table), table.column_names) == (0, list(ALL_RULES[0]))


def test_top_holds_few_rules_where_all_would_not_fit():
    baskets = [list(range(13))]
    with of.config(memory_limit="8MB", threads=2):
        with pytest.raises(MemoryError, match="set top"):
            of.association_rules(baskets, 1, max_consequent_len=None)
        assert of.association_rules(baskets, 1, max_consequent_len=None, top=1)["consequent"].to_pylist() == [[1]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_confidence": 80}, "min_confidence must be from 0 to 1"),
        ({"min_confidence": None}, "min_confidence must be a number"),
        ({"min_lift": -1}, "min_lift must be at least 0"),
        ({"max_len": 1}, "at least 2"),
        ({"max_consequent_len": 0}, "max_consequent_len must be at least 1"),
        ({"top": 0}, "top must be at least 1"),
        ({"consequent": "milk"}, "'milk', which is in no basket"),
        ({"consequent": []}, "consequent has no items"),
        ({"consequent": 1.5}, "text or integers"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        of.association_rules(BASKETS, 0.1, **options)


def test_itemsets_are_not_taken_for_baskets():
    itemsets = of.frequent_itemsets(BASKETS, 0.1)
    for given in (itemsets, itemsets.to_pandas()):
        with pytest.raises(ValueError, match="has frequent itemsets, and not baskets"):
            of.association_rules(given, 0.1)
    meant = of.association_rules(of.baskets(itemsets, format="lists"), 0.01, 0.1)
    assert meant == of.association_rules(itemsets["items"].to_pylist(), 0.01, 0.1)


def test_known_answers(public_data, device):
    groceries = of.baskets(public_data / "itemsets" / "groceries.csv.gz")
    assert repr(groceries) == "<9,835 baskets of 169 items>"
    assert len(of.frequent_itemsets(groceries, min_count=60, device=device)) == 747
    assert len(of.association_rules(groceries, min_count=60, min_confidence=0.25, device=device)) == 463
    assert len(of.association_rules(groceries, min_count=10, device=device)) == 410
