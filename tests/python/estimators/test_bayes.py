import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.naive_bayes

import orefold as of
from oracles import ADULT, TECHNIQUES, assert_same_fit, blobs, read_adult

METHODS = ["predict_proba", "predict_log_proba", "predict_joint_log_proba"]


def labelled(count, columns, classes, dtype=np.float32):
    labels = np.random.default_rng(1).permutation(count) % classes
    return (blobs(count, columns, 1, dtype) + labels[:, None] / 2).astype(dtype), labels


def assert_alike(ours, theirs, attributes, queries, tolerance=1e-9):
    for name in ["class_count_", *attributes]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=tolerance, atol=1e-14, err_msg=name)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)
    for method in METHODS:
        np.testing.assert_allclose(
            getattr(ours, method)(queries), getattr(theirs, method)(queries), rtol=1e-6, atol=1e-9
        )


@pytest.mark.parametrize("shape", [(9, 1, 2), (3000, 32, 23), (257, 33, 3), (900, 300, 9), (5000, 2, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_gaussian_matches_scikit_learn(device, shape, dtype, is_weighted):
    rows, labels = labelled(*shape, dtype)
    weights = np.random.default_rng(2).exponential(size=len(rows)) if is_weighted else None
    smoothing = {"var_smoothing": 0 if is_weighted else 1e-3}
    ours = of.GaussianNB(device=device, **smoothing).fit(rows, labels * 3 - 4, weights)
    wide = rows.astype(np.float64)
    theirs = sklearn.naive_bayes.GaussianNB(**smoothing).fit(wide, labels * 3 - 4, weights)
    assert_alike(ours, theirs, ["theta_", "var_", "class_prior_", "epsilon_"], wide[:200])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("offset", "scale"), [(100_000, 1), (0, 1e-42), (0, 1e37), (1e-3, 1e-9)])
def test_means_and_variances_are_the_exact_ones_rounded(device, dtype, offset, scale):
    values = (offset + scale * np.random.default_rng(0).normal(size=700)).astype(dtype)
    model = of.GaussianNB(var_smoothing=0, device=device).fit(values[:, None], np.zeros(700))
    exact = [Fraction(float(value)) for value in values]
    assert model.theta_.item() == float(statistics.mean(exact))
    assert model.var_.item() == pytest.approx(float(statistics.pvariance(exact)), rel=4e-16, abs=0)


def test_two_batches_whose_spreads_differ_a_million_fold_give_the_same_bits(device, tmp_path):
    rows, labels = labelled(1000, 4, 3)
    rows[:500] *= 1e6
    labels[:500] %= 2
    weights = np.random.default_rng(2).exponential(size=len(rows))
    model = of.GaussianNB(device=device).partial_fit(rows[:500], labels[:500], [0, 1, 2], weights[:500])
    assert model.predict_proba(rows)[:, 2].max() == 0
    model.save(tmp_path / "half.ofm")
    model = of.load(tmp_path / "half.ofm").set_params(device=device)
    model.partial_fit(rows[500:], labels[500:], sample_weight=weights[500:])
    assert_same_fit(model, of.GaussianNB(device="cpu").fit(rows, labels, weights))


def test_many_columns_a_constant_one_a_far_query_and_no_smoothing(device):
    rows, labels = labelled(60, 1000, 3)
    rows[:, 0] = 5
    for kind in (of.GaussianNB, of.NaiveBayes):
        model = kind(var_smoothing=0, device=device).fit(rows, labels)
        np.testing.assert_allclose(model.predict_proba(np.vstack([rows, rows + 1, rows * 1e30])).sum(axis=1), 1)
        assert model.score(rows, labels) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b"],
        [True, False, True],
        [2.0, 1.0, 2.0],
        np.array([2**40, -5, 2**40]),
        np.array([9, 7, 9], np.uint8),
    ],
    ids=str,
)
def test_labels_keep_their_type_in_a_saved_model(tmp_path, labels):
    rows = [[0], [9], [1]]
    of.GaussianNB().fit(rows, labels).save(tmp_path / "model.ofm")
    predicted = of.load(tmp_path / "model.ofm").predict(rows).tolist()
    assert list(map(repr, predicted)) == list(map(repr, np.asarray(labels).tolist()))


def word_counts():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=700)
    counts = random.poisson(random.gamma(0.2, size=(5, 90))[labels])
    counts[3] = 0
    return counts, labels


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"alpha": np.linspace(0.1, 2, 90), "fit_prior": False}, {"class_prior": [0.1, 0.2, 0.3, 0.2, 0.2]}],
)
def test_multinomial_matches_scikit_learn(device, form, parameters):
    counts, labels = word_counts()
    weights = np.random.default_rng(2).exponential(size=len(labels))
    ours = of.MultinomialNB(device=device, **parameters).fit(form(counts), labels, weights)
    theirs = sklearn.naive_bayes.MultinomialNB(**parameters).fit(form(counts), labels, weights)
    assert_alike(ours, theirs, ["feature_count_", "feature_log_prob_", "class_log_prior_"], form(counts))


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_sparse_and_dense_counts_in_any_batches_give_the_same_bits(plain_device, technique):
    counts, labels = word_counts()
    model = of.MultinomialNB(device=plain_device)
    with of.config(technique=technique, threads=3):
        model.partial_fit(scipy.sparse.csr_array(counts[:3]), labels[:3], range(5)).partial_fit(counts[3:], labels[3:])
    assert_same_fit(model, of.MultinomialNB(device="cpu").fit(counts, labels))


def test_sparse_rows_stay_sparse(plain_device):
    rows, columns = 200_000, 500_000
    words = scipy.sparse.csr_array((np.ones(rows), np.arange(rows) % 1000 * 500, np.arange(rows + 1)), (rows, columns))
    labels = np.arange(rows) % 2
    with of.config(memory_limit="200MB"):
        assert of.MultinomialNB(device=plain_device).fit(words, labels).score(words, labels) == 1


def test_a_tiny_alpha_is_raised_with_a_warning_unless_it_is_forced():
    with pytest.warns(UserWarning, match="alpha is raised to 1e-10") as caught:
        model = of.MultinomialNB(alpha=[0, 2], force_alpha=False).fit([[0, 2]], ["a"])
    assert caught[0].filename == __file__
    np.testing.assert_allclose(np.exp(model.feature_log_prob_), [[1e-10 / 4, 1]])


def test_no_smoothing_and_a_zero_count(device):
    model = of.MultinomialNB(alpha=0, device=device).fit([[2, 0], [1, 0], [0, 3]], [0, 0, 1])
    np.testing.assert_allclose(model.predict_proba([[1, 0], [0, 0], [1, 1]]), [[1, 0], [2 / 3, 1 / 3], [2 / 3, 1 / 3]])
    table = {"a": ["x", "x", "y"], "b": ["p", "p", "q"]}
    model = of.NaiveBayes(alpha=0, device=device).fit(table, [0, 0, 1])
    np.testing.assert_allclose(model.predict_proba({"a": ["x", "x"], "b": ["p", "q"]}), [[1, 0], [2 / 3, 1 / 3]])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("value", "words"), [(-1, "Negative values"), (np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_count_is_named(plain_device, form, value, words):
    counts, labels = word_counts()
    counts = counts.astype(np.float32)
    counts[699, 7] = value
    with pytest.raises(ValueError, match=rf"{words}.* row 699 .*column 7"):
        of.MultinomialNB(device=plain_device).fit(form(counts), labels)


def shoppers(count=900):
    random = np.random.default_rng(0)
    buys = random.integers(2, size=count)
    return pd.DataFrame(
        {
            "town": np.array(["Ayr", "Ely", "Rye", "Usk"])[random.integers(3, size=count) + buys],
            "age": random.normal(40 + 5 * buys, 8),
            "member": random.random(count) < 0.3 + 0.3 * buys,
            "aisle": random.integers(1, 4, count) * 10,
            "buys": np.array(["no", "yes"])[buys],
            "visits": random.integers(1, 4, count),
        }
    )


def test_mixed_columns_match_scikit_learns_two_models_together(device):
    table = shoppers()
    model = of.NaiveBayes(alpha=0.5, categorical_features=["aisle"], device=device).fit(table, "buys", "visits")
    codes = table[["town", "member", "aisle"]].apply(lambda column: column.astype("category").cat.codes)
    categorical = sklearn.naive_bayes.CategoricalNB(alpha=0.5).fit(codes, table["buys"], table["visits"])
    gaussian = sklearn.naive_bayes.GaussianNB().fit(table[["age"]], table["buys"], table["visits"])
    joints = categorical.predict_joint_log_proba(codes) + gaussian.predict_joint_log_proba(table[["age"]])
    np.testing.assert_allclose(model.predict_joint_log_proba(table), joints - categorical.class_log_prior_, rtol=1e-8)
    hits = model.predict(table) == table["buys"]
    assert model.score(table, "buys", "visits") == pytest.approx(np.average(hits, weights=table["visits"]))
    assert model.categories_ == {"town": ["Ayr", "Ely", "Rye", "Usk"], "member": [False, True], "aisle": [10, 20, 30]}


def test_missing_and_unseen_values_are_skipped(device):
    table = shoppers()[["town", "age", "buys"]]
    table.loc[::5, "age"] = np.nan
    table.loc[::7, "town"] = None
    model = of.NaiveBayes(var_smoothing=0, device=device).fit(table, "buys")
    np.testing.assert_allclose(model.var_[:, 1], table.groupby("buys")["age"].var(ddof=0))
    counts = pd.crosstab(table["buys"], table["town"]).to_numpy() + 1
    np.testing.assert_allclose(model.category_probabilities_, counts / counts.sum(axis=1, keepdims=True))
    empty, unseen, missing = model.predict_proba({"town": [None, "Wye", None], "age": [None, 50, 50]})
    np.testing.assert_allclose(empty, model.class_prior_, rtol=1e-13)
    np.testing.assert_array_equal(unseen, missing)


def test_later_batches_may_bring_new_categories(device):
    table = shoppers().sort_values("town", ascending=False)
    model = of.NaiveBayes(device=device)
    for first in range(0, len(table), 100):
        model.partial_fit(table[first : first + 100], "buys", classes=table["buys"])
    assert_same_fit(model, of.NaiveBayes(device="cpu").fit(table, "buys"))


@pytest.mark.parametrize("form", ["csv", "parquet", "lists", "categories", "stream"])
def test_every_form_of_a_mixed_table_gives_the_same_model(tmp_path, form):
    table = shoppers()
    features, labels = table.drop(columns="buys"), table["buys"]
    expected = of.NaiveBayes().fit(features, labels)
    table.to_csv(tmp_path / "csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    data, y = {
        "csv": (tmp_path / "csv", "buys"),
        "parquet": (tmp_path / "rows.parquet", "buys"),
        "lists": (features.to_numpy().tolist(), labels),
        "categories": (table.astype({"town": pd.CategoricalDtype(["Usk", "Rye", "Ely", "Ayr", "unused"])}), "buys"),
        "stream": (pa.table(table).to_reader(100), "buys"),
    }[form]
    model = of.NaiveBayes().fit(data, y)
    np.testing.assert_array_equal(
        model.predict_proba(features if form == "stream" else data), expected.predict_proba(features)
    )


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_column_may_show_that_it_is_text_in_a_later_batch(gap):
    model = of.NaiveBayes().partial_fit({"c": [gap, gap], "x": [1, 2]}, [0, 1], [0, 1])
    model.partial_fit({"c": ["u", "v"], "x": [3, 5]}, [0, 1])
    assert_same_fit(model, of.NaiveBayes().fit({"c": [None, None, "u", "v"], "x": [1, 2, 3, 5]}, [0, 1, 0, 1]))


def test_categories_and_targets_in_text_files_keep_their_text(tmp_path):
    (tmp_path / "train.csv").write_text("doors,day,y\n2,2026-01-01,01\n3,2026-01-01,01\n5more,2026-01-02,10\n")
    (tmp_path / "test.csv").write_text("doors,day,y\n5more,2026-01-02,10\n")
    model = of.NaiveBayes(alpha=0.1, categorical_features=["doors", "day"]).fit(tmp_path / "train.csv", "y")
    assert model.categories_ == {"doors": ["2", "3", "5more"], "day": ["2026-01-01", "2026-01-02"]}
    assert model.score(tmp_path / "test.csv", "y") == 1


def test_categories_match_by_value_across_types():
    model = of.NaiveBayes(categorical_features=["dose"]).fit({"on": [True, False], "dose": [0.1, 0.2]}, [0, 1])
    expected = model.predict_proba({"on": [None, True], "dose": [0.2, 0.2]})
    np.testing.assert_array_equal(model.predict_proba({"on": [5, 1], "dose": np.float32([0.2, 0.2])}), expected)


def test_a_stream_is_scored_with_its_own_weights():
    table = pa.table({"x": [0, 1, 9, 10], "w": [1, 1, 1, 5]})
    model = of.GaussianNB().fit(table, [0, 0, 1, 1], "w")
    assert model.score(table.to_reader(), [0, 0, 1, 0], "w") == 3 / 8


def test_a_class_without_rows_is_as_in_scikit_learn():
    arguments = [[0], [1], [10], [11]], [0, 0, 1, 1], [0, 1, 2]
    ours, theirs = (
        kind(priors=[0.25, 0.25, 0.5]).partial_fit(*arguments)
        for kind in (of.GaussianNB, sklearn.naive_bayes.GaussianNB)
    )
    assert_alike(ours, theirs, ["theta_", "var_"], [[5], [-3]])


def test_adult(device, public_data):
    model = of.NaiveBayes(device=device).fit(
        of.scan(public_data / "uci/adult.data.gz", names=ADULT, missing="?"), "income"
    )
    assert model.score(read_adult(public_data / "uci/adult.test.gz", na_values="?"), "income") >= 0.825


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.fit([[1], [2]], [0]), "1 labels, but the data has 2 rows"),
        (lambda model: model.fit([[1], [2]], ["a", None]), "no label at row 1"),
        (lambda model: model.fit([[1], [2]], [0, 1]).score([[1]], [0], [0]), "zero for every row"),
        (lambda model: model.fit({"c": [True]}, [0]).partial_fit({"c": [1, 2]}, [0, 0]), "one type"),
        (lambda model: model.fit([[1], [2]], "y"), "names a column"),
        (lambda model: model.fit({"x": [1, 2], "y": ["a", None]}, "y"), "no label at row 1"),
        (lambda model: model.fit({"x": [1, 2], "y": [0.5, 1]}, "y"), "continuous"),
        (lambda model: model.fit({"x": [1, 2]}, "y"), "no column 'y'"),
        (lambda model: model.partial_fit([[1]], [0]), "first call"),
        (lambda model: model.partial_fit([[1]], [3], [0, 1]), "labels 3 are not among the classes 0, 1"),
        (lambda model: model.set_params(priors=[0.5, 0.6]).fit([[1], [2]], [0, 1]), "should be 1"),
        (lambda model: model.set_params(categorical_features=[1]).fit([[1], [2]], [0, 1]), "positions below 1"),
        (lambda model: model.fit({"x": [1, 2]}, [0, 1]).predict({"x": ["a"]}), "'x' does not hold numbers"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call(of.NaiveBayes())
