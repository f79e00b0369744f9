"""Columns with many categories, which a tree must use only as far as they tell about the classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import orefold as of
from tree_oracle import assert_same_tree

TRAINING = 34_000


def customers(effect=0.0, is_discrete=False):
    """`branch` has 2000 values, whose influence on the log odds has the standard deviation `effect`."""
    random = np.random.default_rng(0)
    numbers, branches = random.normal(size=(TRAINING + 10_000, 3)), random.integers(0, 2000, TRAINING + 10_000)
    numbers = np.sign(numbers) if is_discrete else numbers
    odds = numbers @ [1.5, -1, 0.7] - 2.5 + effect * random.normal(size=2000)[branches]
    table = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(branch=np.char.add("B", branches.astype(str)))
    return table, random.logistic(size=len(odds)) < odds


def auc(table, labels, weights=None, **options):
    model = of.DecisionTreeClassifier(**{"min_samples_leaf": 20, **options})
    model.fit(table[:TRAINING], labels[:TRAINING], weights)
    return roc_auc_score(labels[TRAINING:], model.predict_proba(table[TRAINING:])[:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "entropy"},
        {"class_weight": "balanced"},
        {"weights": np.random.default_rng(1).exponential(size=TRAINING)},
        {"min_samples_leaf": 1, "max_depth": 6},
    ],
    ids=lambda options: ", ".join(options),
)
@pytest.mark.parametrize("is_discrete", [False, True])
def test_noise_of_many_values_does_no_harm(plain_device, options, is_discrete):
    table, labels = customers(is_discrete=is_discrete)
    without = auc(table.drop(columns="branch"), labels, device=plain_device, **options)
    assert auc(table, labels, device=plain_device, **options) > without - 0.01


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_an_informative_column_of_many_values_helps(plain_device, class_weight):
    table, labels = customers(effect=2)
    options = {"class_weight": class_weight, "device": plain_device}
    assert auc(table, labels, **options) > auc(table.drop(columns="branch"), labels, **options) + 0.05


@pytest.mark.parametrize("is_weighted", [False, True])
def test_passes_and_sorted_lists_shrink_alike(device, is_weighted):
    table, labels = (part[:8000] for part in customers(effect=2))
    weights = np.random.default_rng(2).integers(0, 4, 8000) if is_weighted else None
    kept = weights > 0 if is_weighted else slice(None)
    whole = of.DecisionTreeClassifier(max_depth=5, device="cpu")
    whole.fit(table[kept], labels[kept], weights[kept] if is_weighted else None)
    by_passes = of.DecisionTreeClassifier(max_depth=5, device=device)
    by_passes._most_gathered_rows = 1000
    assert whole.feature_importances_[3] > 0
    assert_same_tree(by_passes.fit(table, labels, weights), whole)
