"""Every split is the best, however the tree is grown."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import orefold as of
from oracles import TECHNIQUES, read_adult
from processes import output_of
from tree_oracle import assert_every_split_is_best, assert_same_tree, random_table

MIXED = {"categorical_features": [3, 4]}


def tree(most_gathered_rows=None, strategy="mixed", **options):
    model = of.DecisionTreeClassifier(**options)
    if most_gathered_rows is not None:
        model._most_gathered_rows, model._strategy = most_gathered_rows, strategy
    return model


@pytest.fixture(params=[None, 0], ids=["in memory", "by passes"])
def way(request):
    return request.param


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "limits",
    [{}, {"min_samples_leaf": 7, "max_depth": 5}, {"min_weight_fraction_leaf": 0.031, "min_samples_split": 40}],
)
def test_every_split_is_the_best(device, way, criterion, classes, is_weighted, limits):
    rows, labels = random_table(classes + len(limits), 300, classes, np.float64 if is_weighted else np.float32)
    weights = np.random.default_rng(0).exponential(size=300) * (np.arange(300) % 9 > 0) if is_weighted else None
    model = tree(way, criterion=criterion, device=device, **MIXED, **limits).fit(rows, labels, weights)
    assert_every_split_is_best(model, rows, labels, weights)


@settings(max_examples=40)
@given(data=st.data())
def test_any_finite_or_missing_values(device, way, data):
    width = data.draw(st.sampled_from([32, 64]))
    shape = data.draw(st.tuples(st.sampled_from([1, 2, 9, 70]), st.sampled_from([1, 3])))
    rows = data.draw(arrays.arrays(f"float{width}", shape, elements=st.floats(allow_infinity=False, width=width)))
    labels = data.draw(arrays.arrays(int, len(rows), elements=st.integers(0, 2)))
    assert_every_split_is_best(tree(way, device=device).fit(rows, labels), rows, labels)


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (2, {"criterion": "entropy", "max_bins": 40}), (30, {"max_depth": 7}), (3, {"class_weight": "balanced"})],
)
def test_memory_passes_and_devices_grow_one_tree(device, classes, options):
    rows, labels = random_table(1, 40_000, classes)
    options = {"min_samples_split": 60, "max_depth": 14, **MIXED, **options}
    with of.config(threads=1):
        expected = tree(device="cpu", **options).fit(rows, labels)
    for most_gathered_rows in (None, 3000):
        assert_same_tree(tree(most_gathered_rows, device=device, **options).fit(rows, labels), expected)


@pytest.mark.parametrize(
    ("technique", "strategy"), [*((name, "mixed") for name in TECHNIQUES), ("auto", "horizontal"), ("auto", "vertical")]
)
def test_threads_and_sharing_change_nothing(technique, strategy):
    rows, labels = random_table(2, 30_000, 3)
    weights = np.random.default_rng(0).random(len(rows))
    expected = tree(max_depth=7, device="cpu").fit(rows, labels, weights)
    with of.config(threads=5, technique=technique):
        assert_same_tree(tree(2000, strategy, max_depth=7, device="cpu").fit(rows, labels, weights), expected)


@pytest.mark.parametrize("threads", [2, 5, 16])
def test_threads_that_share_one_column_grow_scikit_learns_tree(threads):
    random = np.random.default_rng(0)
    rows = random.integers(0, [3, 100_000], (300_001, 2)).astype(np.float32)
    labels = (rows[:, 1] * (rows[:, 0] + 1) > 250_000) ^ (random.random(len(rows)) < rows[:, 1] / 400_000)
    options = {"max_depth": 4, "min_samples_leaf": 500}
    with of.config(threads=threads):
        ours = tree(device="cpu", **options).fit(rows, labels).tree_
    theirs = sklearn.tree.DecisionTreeClassifier(random_state=0, **options).fit(rows, labels).tree_
    np.testing.assert_array_equal(ours.n_node_samples, theirs.n_node_samples)
    np.testing.assert_allclose(ours.impurity, theirs.impurity, atol=1e-12)


@pytest.mark.parametrize("threads", [2, 5, 16])
@pytest.mark.parametrize("smaller_share", [0.001, 0.5])
def test_threads_share_uneven_and_even_splits_beside_a_constant_column(threads, smaller_share):
    count = 300_000
    random = np.random.default_rng(1)
    place = random.permutation(count)
    rows = np.column_stack([place, np.ones(count), random.integers(0, 1000, count)]).astype(np.float32)
    labels = 2 * (place < smaller_share * count) + (random.random(count) < rows[:, 2] / 1e6)
    with of.config(threads=threads):
        ours = tree(device="cpu", max_depth=3, criterion="entropy").fit(rows, labels).tree_
    theirs = sklearn.tree.DecisionTreeClassifier(max_depth=3, criterion="entropy").fit(rows, labels).tree_
    assert ours.n_node_samples[1] == smaller_share * count
    np.testing.assert_array_equal(ours.n_node_samples, theirs.n_node_samples)
    np.testing.assert_allclose(ours.impurity, theirs.impurity, atol=1e-12)


@pytest.mark.parametrize("kind", [of.DecisionTreeClassifier, of.DecisionTreeRegressor])
def test_threads_that_share_binned_nodes_grow_the_exact_tree_where_each_value_has_a_bin(kind):
    rows, labels = random_table(6, 200_000, 3)
    rows[:, 0], rows[:, 2] = rows[:, 0].clip(-2, 2).round(1), np.log(rows[:, 2]).clip(-9, 9).round()
    with of.config(threads=7):
        binned, exact = (
            kind(max_depth=6, max_bins=bins, device="cpu", **MIXED).fit(rows, labels) for bins in (255, None)
        )
    np.testing.assert_array_equal(binned.apply(rows), exact.apply(rows))
    np.testing.assert_array_equal(binned.tree_.impurity, exact.tree_.impurity)


@pytest.mark.parametrize("instructions", ["baseline", "avx2"])
def test_every_instruction_set(monkeypatch, instructions):
    rows, labels = random_table(5, 5000)
    expected = tree(device="cpu").fit(rows, labels)
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", instructions)
    assert_same_tree(tree(device="cpu").fit(rows, labels), expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_larger_than_memory(plain_device, tmp_path, suffix):
    rows, labels = random_table(3, 200_000, 2, np.float64)
    shops = np.array(list("abcde"))[labels + np.arange(len(rows)) % 4]
    table = pd.DataFrame(rows).rename(columns=str).assign(shop=shops, y=labels)
    getattr(table, f"to_{suffix}")(tmp_path / f"rows.{suffix}", index=False)
    with of.config(memory_limit="8MB"):
        model = tree(max_depth=6, device=plain_device).fit(tmp_path / f"rows.{suffix}", "y")
    assert_same_tree(model, tree(max_depth=6, device="cpu").fit(table, "y"))


def test_wide_rows_under_a_limit_that_several_nodes_fill(plain_device):
    rows = np.random.default_rng(0).random((60_000, 100), np.float32)
    labels = (rows[:, :6] > 0.5) @ (1 << np.arange(6)) % 3 + (rows[:, :6].sum(axis=1) > 3)
    with of.config(memory_limit="12MB"):
        model = tree(max_depth=7, device=plain_device).fit(rows, labels)
    assert_same_tree(model, tree(max_depth=7, device="cpu").fit(rows, labels))


@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 25},
        {"min_impurity_decrease": 0.002},
        {"ccp_alpha": 0.002},
        {"min_samples_leaf": 0.02, "min_samples_split": 0.1},
        {"class_weight": "balanced", "max_depth": 4},
        {"class_weight": {0: 3, 2: 0.5}, "max_depth": 4},
    ],
)
def test_scikit_learn_grows_the_same(device, criterion, options):
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(3000, 4)).astype(np.float32), random.random(3000)
    labels = np.digitize(rows[:, 0] * rows[:, 1] + rows[:, 2] + random.normal(size=3000), [-1, 0.2])
    ours = tree(criterion=criterion, device=device, **options).fit(rows, labels, weights)
    theirs = sklearn.tree.DecisionTreeClassifier(criterion=criterion, random_state=0, **options)
    theirs.fit(rows, labels, weights)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(rows), theirs.predict(rows))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_the_pruning_path_is_scikit_learns_and_each_alpha_takes_its_step(plain_device):
    random = np.random.default_rng(1)
    rows, weights = random.normal(size=(2000, 3)).astype(np.float32), random.random(2000)
    labels = rows.sum(axis=1) + random.normal(size=2000) > 0
    model = tree(min_samples_leaf=30, device=plain_device)
    path = model.cost_complexity_pruning_path(rows, labels, weights)
    theirs = sklearn.tree.DecisionTreeClassifier(min_samples_leaf=30, random_state=0)
    expected = theirs.cost_complexity_pruning_path(rows, labels, weights)
    # Rounding makes scikit-learn split a pure node, which adds a step that gains nothing.
    steps = np.diff(expected.ccp_alphas, prepend=-1) > 1e-12
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas[steps], atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities[steps])
    leaves = [model.set_params(ccp_alpha=alpha).fit(rows, labels, weights).get_n_leaves() for alpha in path.ccp_alphas]
    assert (np.diff(leaves) < 0).all()
    assert leaves[-1] == 1


@pytest.mark.parametrize(
    "pair",
    [
        [0, 1e-9],
        [1.8e9, 1.8e9 + 1],
        [1, np.nextafter(1, 2)],
        [0, 5e-324],
        np.float32([1, np.nextafter(np.float32(1), np.float32(2))]),
        np.float32([3.3e38, 3.4e38]),
        [np.nextafter(np.finfo(float).max, 0), np.finfo(float).max],
        [-np.finfo(float).max, np.finfo(float).max],
    ],
)
@pytest.mark.parametrize("max_bins", [None, 8])
def test_close_and_huge_values_split(device, way, pair, max_bins):
    rows = np.tile(pair, 3)[:, None]
    model = tree(way, max_bins=max_bins, device=device).fit(rows, [0, 1] * 3)
    assert np.isfinite(model.tree_.threshold[0])
    assert model.predict(rows).tolist() == [0, 1] * 3


def test_doubles_that_differ_only_in_their_last_bits(device, way):
    rows = np.concatenate([1 + np.random.default_rng(0).permutation(400) * 2.0**-52, [-1e300, 1e300]])[:, None]
    labels = np.arange(402) % 2
    assert_every_split_is_best(tree(way, max_depth=4, device=device).fit(rows, labels), rows, labels)


def test_a_column_that_is_missing_for_one_class(device, way):
    model = tree(way, device=device).fit([[1], [np.nan], [7], [np.nan]], list("abab"))
    assert model.tree_.impurity.tolist() == [0.5, 0, 0]
    assert model.predict([[np.nan], [1e300]]).tolist() == ["b", "a"]


def test_what_training_never_saw_takes_the_heavier_side(plain_device):
    numbers = tree(device=plain_device).fit([[0], [1], [9]], list("aab"))
    assert numbers.predict([[np.nan]]).tolist() == ["a"]
    for labels in ("aab", "bba"):
        shops = tree(device=plain_device).fit({"shop": list("xyz")}, list(labels))
        assert shops.predict({"shop": ["new", None, "z"]}).tolist() == list(labels)


def test_many_categories_are_parted_in_one_split(device, way):
    codes = np.random.default_rng(0).integers(0, 3000, (20_000, 1))
    for classes in (2, 3):
        model = tree(way, categorical_features=[0], device=device).fit(codes, codes[:, 0] % classes)
        assert (model.get_n_leaves(), model.score(codes, codes[:, 0] % classes)) == (classes, 1)


def test_bins_limit_the_thresholds(device):
    rows, labels = random_table(4, 20_000)
    model = tree(max_bins=16, min_samples_leaf=5, device=device).fit(rows, labels)
    nodes = model.tree_
    used = [np.unique(nodes.threshold[(nodes.feature == column) & (nodes.threshold < np.inf)]) for column in range(3)]
    assert [len(thresholds) for thresholds in used] == [15, 11, 15]
    np.testing.assert_allclose(np.bincount(np.digitize(rows[:, 0][~np.isnan(rows[:, 0])], used[0])), 1125, rtol=0.1)
    binned = rows.copy()
    for column, thresholds in enumerate(used):
        binned[:, column] = np.digitize(rows[:, column], thresholds, right=True) + 0 * rows[:, column]
    exact = tree(min_samples_leaf=5, device="cpu").fit(binned, labels)
    np.testing.assert_array_equal(model.apply(rows), exact.apply(binned))


def test_a_tree_as_deep_as_its_rows(plain_device):
    rows = np.arange(3000)[:, None]
    model = tree(device=plain_device).fit(rows, rows[:, 0] % 2)
    assert (model.get_depth(), model.score(rows, rows[:, 0] % 2)) == (2999, 1)
    assert len(model.export_graphviz().splitlines()) > 6000


def test_a_tiny_weight_still_counts(plain_device):
    model = tree(device=plain_device).fit([[0], [1], [2]], [0, 1, 0], [1e40, 1e-300, 0])
    assert (model.tree_.n_node_samples.tolist(), model.predict([[0], [2]]).tolist()) == ([2, 1, 1], [0, 1])


def test_adult(plain_device, public_data):
    train, test = (read_adult(public_data / f"uci/adult.{name}.gz") for name in ("data", "test"))
    assert tree(max_depth=10, device=plain_device).fit(train, "income").score(test, "income") >= 0.855


@pytest.mark.parametrize(
    ("options", "arguments", "words"),
    [
        ({}, ([[0], [np.inf]], [0, 1]), "infinity at row 1"),
        ({}, ([[0], [1]], [0, 1, 1]), "3 labels, but the data has 2"),
        ({}, ([[0], [1]], [0.5, 1.5]), "continuous"),
        ({}, ([[0], [1]], [0, 1], [1, -1]), "sample_weight is -1"),
        ({"class_weight": {"c": 2}}, ([[0], [1]], list("ab")), "class_weight has 'c'"),
        ({"class_weight": {0: -1}}, ([[0], [1]], [0, 1]), "at least 0"),
        ({"class_weight": {0: 0}}, ([[0], [1]], [0, 1], [1, 0]), "weight of zero"),
        ({"max_bins": 1}, ([[0], [1]], [0, 1]), "'max_bins' parameter"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_whole(plain_device, options, arguments, words):
    model = tree(device=plain_device).fit([[0], [9]], [4, 5])
    with pytest.raises(of.Error, match=words):
        model.set_params(**options).fit(*arguments)
    assert model.predict([[8]]).tolist() == [5]


def test_a_tree_that_outgrows_the_limit_is_refused():
    rows = np.random.default_rng(0).random((60_000, 2), np.float32)
    with of.config(memory_limit="6MB"), pytest.raises(MemoryError, match="max_depth"):
        tree(device="cpu").fit(rows, np.arange(60_000) % 8)


def test_ctrl_c_answers_within_a_second(plain_device):
    output = output_of(f"""
        rows = np.random.default_rng(0).random((1_000_000, 8), np.float32)
        model = of.DecisionTreeClassifier(device="{plain_device}").fit(rows[:2], [0, 1])
        threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        try:
            model.fit(rows, np.arange(len(rows)) % 3)
        except KeyboardInterrupt:
            print(time.perf_counter() - started - 0.7, model.get_n_leaves())
    """)
    delay, leaves = output.split()
    assert float(delay) < 1
    assert leaves == "2"
