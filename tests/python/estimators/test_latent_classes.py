import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import orefold as of

COLOURS = ["blue", "green", "red"]


def people(count=1500, gaps=0.1):
    """Three classes, which differ in `height` and `colour` but not in `noise`."""
    random = np.random.default_rng(0)
    classes = random.choice(3, count, p=[0.5, 0.3, 0.2])
    colours = np.where(random.random(count) < 0.9, classes, random.integers(3, size=count))
    columns = {
        "height": random.normal(np.array([150, 170, 190])[classes], 3),
        "colour": np.array(COLOURS)[colours],
        "noise": random.normal(size=count),
    }
    return pa.table(
        {name: pa.array(values, mask=random.random(count) < gaps) for name, values in columns.items()}
    ), classes


def log_joints_without_colour(model, table):
    joints = np.tile(np.log(model.weights_), (len(table), 1))
    for position in (0, 2):
        values = table[position].to_numpy()[:, None]
        joints += np.nan_to_num(norm.logpdf(values, model.means_[:, position], model.variances_[:, position] ** 0.5))
    return joints


def log_joints(model, table):
    joints = log_joints_without_colour(model, table)
    for code, colour in enumerate(COLOURS):
        joints[table["colour"].to_numpy() == colour] += np.log(model.category_probabilities_[:, code])
    return joints


def test_the_fit_is_a_fixed_point_of_em_in_numpy(device):
    table, _ = people()
    weights = np.random.default_rng(1).exponential(size=len(table))
    options = {"prior_strength": 1e-6, "tol": 1e-13, "max_iter": 1000, "n_init": 1, "random_state": 0}
    model = of.LatentClasses(3, device=device, **options).fit(table, sample_weight=weights)
    joints = log_joints(model, table)
    likelihoods = logsumexp(joints, axis=1)
    shares = np.exp(joints - likelihoods[:, None])
    np.testing.assert_allclose(model.score_samples(table), likelihoods, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(model.predict_proba(table), shares, atol=1e-12)
    np.testing.assert_array_equal(model.predict(table), joints.argmax(axis=1))
    assert model.bic(table) == pytest.approx(20 * np.log(len(table)) - 2 * likelihoods.sum())

    shares *= weights[:, None]
    np.testing.assert_allclose(model.weights_, shares.sum(axis=0) / weights.sum(), rtol=1e-5)
    present = table["height"].is_valid().to_numpy()
    heights = table["height"].to_numpy()[present, None]
    np.testing.assert_allclose(model.means_[:, 0], np.average(heights + np.zeros(3), 0, shares[present]), rtol=1e-6)
    np.testing.assert_allclose(
        model.variances_[:, 0], np.average((heights - model.means_[:, 0]) ** 2, 0, shares[present]), rtol=1e-5
    )
    counts = np.array([shares[table["colour"].to_numpy() == colour].sum(axis=0) for colour in COLOURS]).T
    np.testing.assert_allclose(model.category_probabilities_, counts / counts.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize("strength", [0.01, 1, 50])
def test_the_lower_bound_never_falls(plain_device, strength):
    model = of.LatentClasses(6, prior_strength=strength, tol=1e-5, max_iter=999, random_state=0, device=plain_device)
    assert np.diff(model.fit(people(300)[0]).lower_bounds_).min() > -1e-12


def test_priors_are_imagined_rows():
    model = of.LatentClasses(1, prior_strength=4).fit({"coin": ["heads"] * 7 + ["tails"]})
    np.testing.assert_allclose(model.category_probabilities_, [[9 / 12, 3 / 12]])


def test_auto_finds_the_classes_and_describe_says_what_sets_them_apart(plain_device):
    table, classes = people()
    model = of.LatentClasses(random_state=0, device=plain_device).fit(table)
    assert model.n_classes_ == 3 == model.bics_.argmin() + 1
    assert np.mean(model.predict(table) == classes) > 0.97
    described = model.describe().to_pylist()
    assert [row["column"] for row in described] == ["height", "colour", "noise"] * 3
    assert described[2]["influence"] < 0.01
    assert described[7]["summary"].startswith("red 9")


def test_gaps_and_unseen_categories_favour_no_class(device):
    model = of.LatentClasses(3, random_state=0, device=device).fit(people()[0])
    queries = {"noise": [None, 0.5, 0.5], "colour": [None, "mauve", None], "height": [None, 160, 160]}
    empty, unseen, missing = model.predict_proba(queries)
    np.testing.assert_allclose(empty, model.weights_, rtol=1e-13)
    np.testing.assert_array_equal(unseen, missing)


@pytest.mark.filterwarnings("ignore:.*never seen")
@pytest.mark.parametrize("has_rare_one", [False, True])
def test_an_unseen_category_is_less_likely_than_one_seen_once(device, tmp_path, has_rare_one):
    table = people(gaps=0)[0].to_pandas()
    with_rare_one = table.assign(colour=["teal", *table["colour"][1:]])
    options = {"n_classes": 3, "random_state": 0, "device": device}
    of.LatentClasses(**options).fit(with_rare_one if has_rare_one else table).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm").set_params(device=device)
    queries = table[:50]
    unseen = model.score_samples(queries.assign(colour="mauve"))
    probability = 1 / (len(table) + 1) / (3 + has_rare_one)
    np.testing.assert_allclose(
        unseen, logsumexp(log_joints_without_colour(model, pa.table(queries)), axis=1) + np.log(probability)
    )
    assert np.all(unseen < model.score_samples(queries.assign(colour="teal" if has_rare_one else "red")))
    assert model.score(queries.assign(colour="mauve")) == pytest.approx(unseen.mean())


def test_impute_fills_the_gaps_and_nothing_else(device):
    model = of.LatentClasses(3, random_state=0, device=device).fit(people()[0])
    queries = pd.DataFrame({"height": [np.nan, 191, 149], "colour": ["green", None, "mauve"], "noise": [1, 2, 3]})
    filled = model.impute(queries.astype({"colour": "category"})).to_pydict()
    assert filled["colour"] == ["green", "red", "mauve"]
    assert filled["noise"] == [1, 2, 3]
    assert filled["height"] == pytest.approx([model.predict_proba(queries)[0] @ model.means_[:, 0], 191, 149])


@pytest.mark.parametrize("forced", [None, [1]])
def test_arrays_give_arrays(plain_device, forced):
    rows = np.array([[0, 10], [1, 10], [-1, 10], [100, 30], [101, 30], [99, 30]] * 20, float)
    model = of.LatentClasses(2, categorical_features=forced, random_state=0, device=plain_device).fit(rows)
    assert model.categories_ == ({"c2": [10, 30]} if forced else {})
    np.testing.assert_allclose(model.impute(np.array([[100, np.nan], [3, 10]])), [[100, 30], [3, 10]])


def test_float32_classes_far_apart_a_constant_column_and_an_empty_one(device):
    rows = np.random.default_rng(0).normal(size=(3000, 3)).astype(np.float32)
    rows[::2, 0] += 100_000
    rows[:, 1:] = 7.5, np.nan
    model = of.LatentClasses(2, random_state=0, device=device).fit(rows)
    np.testing.assert_allclose(model.variances_[:, 0], 1, atol=0.1)
    np.testing.assert_allclose(model.predict_proba([[1e90, -1e90, 3]]).sum(), 1)


def test_whole_numbers_cannot_claim_any_likelihood():
    model = of.LatentClasses(2, random_state=0).fit(np.array([[0.0], [1]] * 50))
    assert model.score_samples([[0], [1]]).max() <= 0


@pytest.mark.parametrize("missing", [None, "NA"])
def test_penguins_fall_into_classes_of_one_species(plain_device, public_data, missing):
    path = public_data / "uci/penguins.csv"
    birds = of.scan(path, exclude=["species", "year"], missing=missing)
    labels = of.LatentClasses(random_state=0, device=plain_device).fit_predict(birds)
    assert pd.crosstab(labels, pd.read_csv(path)["species"]).max(axis=1).sum() >= 0.9 * len(labels)


def test_more_classes_than_rows():
    with pytest.raises(ValueError, match="n_samples=2, n_classes=3"):
        of.LatentClasses(3).fit([["a"], ["b"]])


def test_columns_that_all_have_many_categories():
    random = np.random.default_rng(0)
    classes = random.integers(2, size=5000)
    table = {name: (classes * 40 + random.integers(40, size=5000)).astype(str) for name in "abcd"}
    assert np.mean(of.LatentClasses(2, random_state=0).fit_predict(table) == classes) in (0, 1)


def test_rare_fractions_keep_their_variance_whatever_the_sample():
    rows = np.full((100_000, 1), np.nan)
    rows[[5, 50_000], 0] = 0.01, 0.03
    for seed in range(3):
        assert of.LatentClasses(1, random_state=seed).fit(rows).variances_.item() < 2e-4


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int8(), pa.string()), pa.int8(), pa.float32()])
def test_impute_takes_categories_of_any_type(kind):
    values = [1000, 1000, 7] if pa.types.is_primitive(kind) else ["a", "a", "b"]
    model = of.LatentClasses(1, categorical_features=[0]).fit({"c": values})
    assert model.impute({"c": pa.array([None, values[2]], kind)})["c"].to_pylist() == values[1:]
