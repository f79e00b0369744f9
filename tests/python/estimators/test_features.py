"""`standardize`, `categorical` and `on_missing`, against the same steps in pandas."""

import numpy as np
import pandas as pd
import pytest

import orefold as of
from oracles import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ENCODED = ["x", "shop=east", "shop=north", "shop=west", "y", "flat"]


def sales(gaps):
    random = np.random.default_rng(0)
    numbers = blobs(3000, 2, 3, np.float64) * [1, 1000]
    shops = random.choice(["west", "east", "north"], len(numbers))
    table = pd.DataFrame({"x": numbers[:, 0], "shop": shops, "y": numbers[:, 1], "flat": 4.0})
    for name in ("x", "shop") if gaps else ():
        table.loc[3 + random.choice(2990, 200), name] = None
    return table


def encoded(table, on_missing, standardize):
    indicators = pd.get_dummies(table["shop"], prefix="shop", prefix_sep="=", dtype=float).mask(table["shop"].isna())
    numbers = pd.concat([table, indicators], axis=1)[ENCODED]
    numbers = numbers.dropna() if on_missing == "drop" else numbers.fillna(numbers.mean())
    mean, scale = numbers.mean() * standardize, numbers.std(ddof=0).replace(0, 1) ** standardize
    mean[1:4], scale[1:4] = 0, 1
    return (numbers - mean) / scale, mean.to_numpy(), scale.to_numpy()


def estimator(kind, start, **options):
    if kind == "kmeans":
        return of.KMeans(3, init=start, **options)
    given = {"weights_init": [0.3, 0.3, 0.4], "precisions_init": np.full((3, 6), 1e-3), "means_init": start}
    return of.GaussianMixture(3, covariance_type="diag", reg_covar=0.1, max_iter=5, **given, **options)


@pytest.mark.parametrize("kind", ["kmeans", "mixture"])
@pytest.mark.parametrize("on_missing", ["error", "drop", "mean"])
@pytest.mark.parametrize("standardize", [False, True])
def test_it_equals_encoding_by_hand(device, tmp_path, kind, on_missing, standardize):
    table = sales(on_missing != "error")
    numbers, mean, scale = encoded(table, on_missing, standardize)
    start = numbers[:3].to_numpy()
    expected = estimator(kind, start, device="cpu").fit(numbers)
    options = {"categorical": "onehot", "on_missing": on_missing, "standardize": standardize, "device": device}
    estimator(kind, start * scale + mean, **options).fit(table).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm").set_params(device=device)

    centres = "cluster_centers_" if kind == "kmeans" else "means_"
    np.testing.assert_allclose(getattr(model, centres), getattr(expected, centres) * scale + mean, rtol=1e-8)
    assert model.encoded_names_.tolist() == ENCODED
    assert model.n_iter_ == expected.n_iter_
    assert model.score(table) == pytest.approx(expected.score(numbers))
    labels = pd.Series(expected.predict(numbers), numbers.index).reindex(table.index, fill_value=-1)
    np.testing.assert_array_equal(model.predict(table[table.columns[::-1]]), labels)
    scores = pd.Series(expected.score_samples(numbers), numbers.index).reindex(table.index)
    np.testing.assert_allclose(model.score_samples(table), scores, rtol=1e-6)
    if kind == "kmeans":
        np.testing.assert_array_equal(model.labels_, labels)
        np.testing.assert_array_equal(model.cluster_sizes_, expected.cluster_sizes_)
        np.testing.assert_array_equal(np.isnan(model.transform(table)).all(axis=1), labels < 0)


def test_seeding_never_draws_a_dropped_row(device):
    rows = np.full((500, 2), np.nan, np.float32)
    rows[[7, 300]] = [[5, 5], [9, 9]]
    model = of.KMeans(2, on_missing="drop", random_state=0, device=device).fit(rows)
    assert sorted(model.cluster_centers_.tolist()) == [[5, 5], [9, 9]]
    assert model.predict(rows[:3]).tolist() == [-1, -1, -1]


@pytest.mark.parametrize("kind", [of.KMeans, of.GaussianMixture])
def test_dropped_rows_do_not_count_as_rows(device, kind):
    with pytest.raises(ValueError, match="n_samples=2"):
        kind(3, on_missing="drop", device=device).fit([[1], [np.nan], [2], [np.nan]])


def test_an_unseen_category_scores_as_a_new_indicator_and_means_are_kept_for_later_gaps(plain_device):
    table = {"shop": ["a", "b", "b", "b"], "x": [1, 1, 1, 5]}
    model = of.KMeans(1, categorical="onehot", on_missing="mean", device=plain_device).fit(table)
    scores = model.score_samples({"shop": ["c", None], "x": [2, None]})
    assert scores.tolist() == [-(0.25**2 + 0.75**2 + 1), 0]


def test_a_model_reads_later_files_with_its_own_types(tmp_path):
    (tmp_path / "first.csv").write_text("zip,x\n00501,1\n501,9\nN1,5\n")
    (tmp_path / "later.csv").write_text("x,zip\n9,501\n")
    model = of.KMeans(3, categorical="onehot", random_state=0).fit(tmp_path / "first.csv")
    assert model.categories_ == {"zip": ["00501", "501", "N1"]}
    assert model.score_samples(tmp_path / "later.csv").tolist() == [0]


def test_a_column_that_turns_out_to_be_text_after_the_sample(tmp_path):
    (tmp_path / "rows.csv").write_text("note,x\n" + ",1\n" * 200 + "late,2.5\n")
    model = of.KMeans(1, categorical="onehot", on_missing="mean").fit(tmp_path / "rows.csv")
    assert model.categories_ == {"note": ["late"]}


@pytest.mark.parametrize(
    "cell",
    [
        "3,750",
        "3 750",
        "1\u2019613",
        "12 kg",
        "15%",
        "7\u202f%",
    ],
)
def test_numbers_in_another_dress_do_not_pass_for_categories(tmp_path, cell):
    (tmp_path / "rows.csv").write_text(f"size;x\n{cell};1\n")
    model = of.KMeans(1, categorical="onehot")
    with pytest.raises(ValueError, match=r"line 2, column 'size': .* is not a number.*--types"):
        model.fit(tmp_path / "rows.csv")
    assert model.fit(of.scan(tmp_path / "rows.csv", types={"size": "text"})).categories_ == {"size": [cell]}


@pytest.mark.parametrize(
    ("cell", "value"),
    [("37,8", 37.8), ("1,250.50", 1250.5), ("1.250,50", 1250.5), ("1\xa0613,16", 1613.16), ("$4.99", 4.99)],
)
def test_numbers_with_only_one_reading_are_numbers(tmp_path, cell, value):
    (tmp_path / "rows.csv").write_text(f"size;x\n{cell};1\n")
    assert of.KMeans(1, categorical="onehot").fit(tmp_path / "rows.csv").cluster_centers_.tolist() == [[value, 1]]


def test_markers_of_missing_values(tmp_path):
    (tmp_path / "rows.csv").write_text("?, -200.0\n1, 3\n-200, ?\n2, 5\n")
    model = of.KMeans(1, on_missing="drop").fit(of.scan(tmp_path / "rows.csv", missing=["?", -200]))
    assert model.labels_.tolist() == [-1, 0, -1, 0]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ({"a": ["x", "y"]}, {}, "categorical='onehot'"),
        ({"a": ["x", None]}, {"categorical": "onehot"}, "row 1 .*column 'a'.*on_missing"),
        ({"a": [1, np.inf]}, {"on_missing": "mean"}, "infinity at row 1"),
        (
            {"a": ["x", "y"], "b": [None, None]},
            {"on_missing": "mean", "categorical": "onehot"},
            "column 'b' is missing",
        ),
        ({"a": [1, None], "b": [None, 1]}, {"on_missing": "drop"}, "leaves none"),
        ({"a": [str(number) for number in range(270_000)]}, {"categorical": "onehot"}, "limit is 262144"),
        ({"a": pd.to_datetime(["2026-01-01"] * 2)}, {"categorical": "onehot"}, "does not hold numbers"),
    ],
)
def test_bad_input(plain_device, table, options, words):
    with pytest.raises(ValueError, match=words):
        of.KMeans(1, device=plain_device, **options).fit(table)


def class_of_each(categories):
    return of.DecisionTreeClassifier().fit({"code": categories}, np.arange(len(categories)))


@pytest.mark.parametrize(
    ("categories", "later"),
    [
        (["00501", "-07", "0", "K1A"], [501, -7, 0]),
        (["00501", "2.50", "1e3", "K1A"], [501.0, 2.5, 1000.0]),
        (["0.1", "0.2", "K1A"], np.float32([0.1, 0.2])),
        (["3.0", "+4", "K1A"], np.uint8([3, 4])),
        (["TRUE", "False", "perhaps"], [True, False]),
    ],
)
def test_numbers_and_booleans_match_categories_of_text_by_value(categories, later):
    assert class_of_each(categories).predict({"code": later}).tolist() == list(range(len(later)))


@pytest.mark.parametrize("value", [501, 501.0])
def test_a_number_that_two_categories_spell_is_refused(value):
    with pytest.raises(of.Error, match="could be the category '00501' or '501'"):
        class_of_each(["501", "00501"]).predict({"code": [value]})


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (of.KMeans(3, random_state=0), {"metric": "cosine"}),
        (of.GaussianMixture(2, covariance_type="diag", random_state=0), {"covariance_type": "tied"}),
    ],
)
def test_a_changed_parameter_waits_for_the_next_fit(tmp_path, model, change):
    rows = blobs(200, 2, 3)
    expected = model.fit(rows).score_samples(rows)
    model.set_params(**change).save(tmp_path / "model.ofm")
    for changed in (model, of.load(tmp_path / "model.ofm")):
        np.testing.assert_array_equal(changed.score_samples(rows), expected)
