"""onnxruntime gives each model's own answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

import orefold as of
from onnx_sessions import Exported

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:In column"),
]

NEED_NUMBERS = [
    of.KMeans(5, random_state=0),
    of.KMeans(3, metric="cosine", random_state=0),
    *(of.GaussianMixture(3, covariance_type=kind, random_state=0) for kind in ("full", "tied", "diag", "spherical")),
    of.LinearRegression(),
    of.Ridge(),
    of.LogisticRegression(),
    of.PCA(3),
    of.PCA(2, whiten=True),
    of.TruncatedSVD(1),
    *(
        of.MLPClassifier((7, 5), activation, max_iter=8, learning_rate_init=0.01, random_state=0)
        for activation in ("relu", "tanh", "logistic", "identity")
    ),
    of.MLPRegressor(hidden_layer_sizes=(), max_iter=8, random_state=0),
    of.MLPRegressor("poisson", 6, "tanh", max_iter=8, random_state=0),
]
TREES = [
    of.DecisionTreeClassifier(),
    of.DecisionTreeClassifier(min_samples_leaf=9, class_weight="balanced"),
    of.DecisionTreeRegressor(),
    of.RandomForestClassifier(12, random_state=0),
    of.RandomForestClassifier(7, min_samples_leaf=4, random_state=0),
    of.RandomForestRegressor(9, random_state=0),
    of.HistGradientBoostingClassifier(max_iter=12, min_samples_leaf=4),
    *(
        of.HistGradientBoostingRegressor(loss, max_iter=12, min_samples_leaf=4)
        for loss in ("squared_error", "absolute_error", "poisson", "gamma")
    ),
    of.HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=12),
    of.HistGradientBoostingRegressor("quantile", quantile=[0.45, 0.5, 0.55], max_iter=12, learning_rate=0.8),
]
TAKE_TABLES = [*TREES, of.NaiveBayes(), of.NaiveBayes(alpha=0), of.LatentClasses(3, n_init=1, random_state=0)]
EVERY_KIND = [*NEED_NUMBERS, *TAKE_TABLES, of.GaussianNB(), of.MultinomialNB()]


def each_of(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: " ".join(repr(model).split()))


def people(rows, seed, *, is_later=False, gaps=0.04):
    """Returns raw columns of every kind. Later rows have categories that the first lack."""
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": draw.normal(4, 2, rows),
            "town": draw.choice(["Ayr", "Bath", "Cork", "Łódź", *["Oslo"] * is_later], rows),
            "member": pd.array(draw.random(rows) < 0.4, "boolean"),
            "floor": pd.Categorical(draw.choice([-1, 0, 7, *[3] * is_later], rows)),
            "spent": np.where(draw.random(rows) < 0.8, 0, draw.gamma(2, 3, rows)),
            "shop": draw.choice([f"s{number}" for number in range(45 if is_later else 40)], rows),
            "doors": draw.choice([2.0, 4.0, *[3.0] * is_later], rows),
            "dose": pd.Categorical(draw.choice([0.1, 2.5, *[0.2] * is_later], rows)),
        }
    )
    signal = table["age"] + 2 * (table["town"] < "C") - table["member"].astype(int) + table["doors"]
    signal = signal + table["spent"] / 3 + (table["shop"].str[-1] < "4") + draw.normal(0, 1, rows)
    return table.mask(draw.random(table.shape) < gaps), signal.to_numpy(float)


def fitted(model, data, signal, classes=("high", "low", "mid"), **parameters):
    model = clone(model).set_params(**parameters)
    if is_classifier(model):
        return model.fit(data, np.array(classes)[signal.argsort().argsort() * len(classes) // len(signal)])
    return model.fit(data, np.abs(signal) + 0.1) if is_regressor(model) else model.fit(data)


@pytest.fixture
def exported(tmp_path):
    return lambda model, **options: Exported(model, tmp_path / "model.onnx", **options)


def test_every_estimator_but_the_neighbours_is_tested():
    estimators = {name for name in of.__all__ if hasattr(getattr(of, name), "to_onnx") and "Neighbors" not in name}
    assert {type(model).__name__ for model in EVERY_KIND} == estimators


@each_of(NEED_NUMBERS)
@pytest.mark.parametrize(("on_missing", "standardize"), [("mean", True), ("mean", False), ("drop", True)])
def test_columns_are_encoded_in_the_graph(model, on_missing, standardize, exported):
    model = fitted(model, *people(400, 0), categorical="onehot", on_missing=on_missing, standardize=standardize)
    found = exported(model).check(people(300, 1, is_later=True)[0], tolerance=1e-7)
    assert found["valid"].all() == (on_missing == "mean")


@each_of(TAKE_TABLES)
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_raw_columns_with_gaps_and_unseen_categories(model, gaps, exported):
    graph = exported(fitted(model, *people(600, 0, gaps=gaps)))
    graph.check(people(800, 1, is_later=True, gaps=0.15)[0])
    graph.check(people(1, 2)[0])


@each_of(EVERY_KIND)
@pytest.mark.parametrize("columns", [1, 6])
def test_a_model_of_an_array_takes_one_matrix(model, columns, exported):
    if "n_components" in model.get_params() and not isinstance(model, of.GaussianMixture):
        model = clone(model).set_params(n_components=min(model.n_components, columns))
    if model.get_params().get("metric") == "cosine":
        model = clone(model).set_params(n_clusters=min(model.n_clusters, columns))
    rows = np.random.default_rng(0).gamma(2, 1, (400, columns))
    graph = exported(fitted(model, rows[:200], rows[:200].sum(axis=1), classes=(3, 8)))
    assert graph.inputs == {"X": ("tensor(double)", ["rows", columns])}
    graph.check(rows)
    graph.check(rows[:1])


@each_of([model for model in EVERY_KIND if get_tags(model).input_tags.sparse])
def test_a_model_of_sparse_rows_takes_their_dense_form(model, exported):
    rows = sparse.random(200, 30, 0.2, "csr", random_state=0)
    model = fitted(model, rows, rows @ np.arange(30))
    found = exported(model).check(rows.toarray())
    if "label" in found:
        assert found["label"].tolist() == model.predict(rows).tolist()


def test_sparse_coefficients(exported):
    rows = np.random.default_rng(0).normal(size=(100, 6))
    exported(fitted(of.LogisticRegression(alpha=9, l1_ratio=1), rows, rows[:, 0]).sparsify()).check(rows)


@each_of(EVERY_KIND)
def test_a_model_of_float32_rows(model, exported):
    rows = np.random.default_rng(0).gamma(2, 1, (300, 5)).astype(np.float32)
    exported(fitted(model, rows, rows.sum(axis=1))).check(rows, tolerance=1e-5)


@each_of([model for model in EVERY_KIND if not isinstance(model, of.MultinomialNB)])
def test_rows_far_from_zero(model, exported):
    noise = np.random.default_rng(0).normal(size=(300, 4))
    rows = noise + np.array([1e9, -1e11, 0, 1.7e12])
    is_scaled = "standardize" in model.get_params() and (is_classifier(model) or type(model) is of.MLPRegressor)
    is_scaled |= model.get_params().get("metric") == "cosine"
    model = fitted(model, rows, noise.sum(axis=1), **({"standardize": True} if is_scaled else {}))
    # Least squares has an intercept near 1e12, whose last digit is worth 1e-4.
    exported(model).check(rows, tolerance=1e-3 if isinstance(model, of.LinearRegression | of.Ridge) else 1e-7)


@each_of(TREES)
def test_trees_tell_neighbouring_doubles_apart(model, exported):
    steps = np.random.default_rng(0).integers(0, 40, 400)
    rows = (1 + steps * np.finfo(float).eps)[:, None]
    assert len(np.unique(rows.astype(np.float32))) == 1
    found = exported(fitted(model, rows, steps % 7 + steps / 10)).check(rows)
    assert len(np.unique(found.get("probabilities", found.get("prediction")), axis=0)) > 3


@each_of(TREES)
def test_trees_that_split_on_gaps_alone_and_meet_extreme_numbers(model, exported):
    is_gap = np.arange(200) % 3 == 0
    model = fitted(model, np.where(is_gap, np.nan, 1.0)[:, None], is_gap * 5.0)
    most = np.finfo(float).max
    exported(model).check(np.array([[np.nan], [1], [-most], [most], [5e-324], [-0.0]]))


@each_of(TREES)
def test_trees_without_splits(model, exported):
    rows = np.ones((30, 2))
    exported(fitted(model, rows, np.arange(30.0))).check(np.array([[1, 1], [np.nan, 0], [-5, 2]]))


def test_trees_with_several_targets(exported):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    for model in (of.DecisionTreeRegressor(), of.RandomForestRegressor(4, criterion="absolute_error", random_state=0)):
        exported(model.fit(rows[:100], np.sin(rows[:100, :3]))).check(rows)
    exported(of.DecisionTreeClassifier().fit(rows[:100], rows[:100] > 0)).check(rows)


@pytest.mark.parametrize("kind", [of.RandomForestClassifier, of.RandomForestRegressor])
def test_a_forest_in_which_only_some_trees_split(kind, exported):
    rows = np.arange(6.0)[:, None]
    model = kind(30, random_state=0).fit(rows, [1, 1, 1, 1, 1, 2])
    assert {tree.get_n_leaves() for tree in model.estimators_} == {1, 2}
    exported(model).check(rows)


@each_of(TREES)
def test_trees_with_many_categories(model, exported):
    codes = np.random.default_rng(0).integers(0, 700, 3000)
    table = pd.DataFrame({"code": [f"k{code}" for code in codes]})
    later = pd.DataFrame({"code": [None, *(f"k{code}" for code in range(720))]})
    exported(fitted(model, table, np.sin(codes) * 3 + 3)).check(later)


def test_a_very_deep_tree(exported):
    rows = np.arange(1500.0)[:, None]
    model = of.DecisionTreeClassifier().fit(rows, np.arange(1500) % 2)
    assert model.get_depth() > 1000
    exported(model).check(rows)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_forest_breaks_ties_as_predict_does(threads, exported):
    draw = np.random.default_rng(0)
    rows = draw.integers(0, 3, (300, 5)).astype(float)
    model = of.RandomForestClassifier(6, random_state=0).fit(rows, draw.integers(0, 3, 300))
    grid = np.array(list(itertools.product(range(3), repeat=5)), float)
    shares = np.sort(exported(model, threads=threads).check(grid, tolerance=0)["probabilities"])
    assert (shares[:, -1] - shares[:, -2] < 1e-12).sum() > 5


def test_kmeans_breaks_near_ties_as_predict_does(exported):
    draw = np.random.default_rng(0)
    first = draw.random(11)
    centres = np.array([draw.permutation(first) for _ in range(6)])
    model = of.KMeans(6, init=centres).fit(centres)
    found = exported(model).check(
        np.linspace(0, 1, 200)[:, None] * np.ones(11)
    )  # All are equally far from each centre.
    assert len(set(found["label"])) > 2


@pytest.mark.parametrize("seed", range(6))
def test_naive_bayes_breaks_near_ties_as_predict_does(seed, exported):
    rows = np.random.default_rng(seed).integers(0, 3, (12, 5))
    model = of.NaiveBayes(categorical_features=range(5)).fit(rows, np.arange(12) % 2)
    found = exported(model).check(np.array(list(itertools.product(range(4), repeat=5)), float))
    assert (abs(found["probabilities"][:, 0] - 0.5) < 1e-12).sum() > 5


def test_cosine_kmeans_of_tiny_and_empty_rows(exported):
    rows = np.random.default_rng(0).normal(size=(100, 3))
    model = of.KMeans(4, metric="cosine", random_state=0).fit(rows)
    exported(model).check(np.vstack([rows * 1e-200, np.zeros(3)]))


@each_of([model for model in EVERY_KIND if is_classifier(model) and not isinstance(model, of.MLPClassifier)])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_first_of_equal_classes_wins(model, classes, exported):
    if isinstance(model, of.RandomForestClassifier):
        model = clone(model).set_params(bootstrap=False)
    model = clone(model).fit(np.ones((6 * classes, 2)), np.arange(6 * classes) % classes)
    assert exported(model).check(np.ones((2, 2)))["label"].tolist() == [0, 0]


def test_a_huge_log_density_absorbs_the_same_digits(exported):
    draw = np.random.default_rng(0)
    rows = np.column_stack([draw.normal(size=200), np.zeros(200), draw.normal(size=200)])
    model = of.GaussianNB().fit(rows, rows[:, 0] + rows[:, 2] > 0)
    exported(model).check(rows + np.array([0, 300, 0]), tolerance=1e-5)


def test_a_row_that_no_class_can_produce_gets_the_priors(exported):
    counts = of.MultinomialNB(alpha=0).fit([[3, 0, 0], [0, 2, 0], [0, 4, 0]], [0, 1, 1])
    found = exported(counts).check(np.array([[1.0, 1, 0], [2, 0, 0], [0, 0, 0], [0, 0, 1]]))
    np.testing.assert_allclose(found["probabilities"][:2], [[1 / 3, 2 / 3], [1, 0]])
    words = of.NaiveBayes(alpha=0).fit({"a": ["x", "y", "y"], "b": ["p", "q", "q"]}, [0, 1, 1])
    found = exported(words).check({"a": ["x", "x"], "b": ["q", "p"]})
    np.testing.assert_allclose(found["probabilities"], [[1 / 3, 2 / 3], [1, 0]])


@each_of([of.LinearRegression(), of.Ridge([1, 9]), of.MLPRegressor(max_iter=5, random_state=0)])
def test_several_targets(model, exported):
    rows = np.random.default_rng(0).normal(size=(100, 4))
    assert exported(clone(model).fit(rows, rows[:, :2] * rows[:, 2:])).check(rows)["prediction"].shape == (100, 2)


@each_of([of.DecisionTreeRegressor(min_samples_leaf=3), of.RandomForestRegressor(5, random_state=0)])
def test_trees_of_raw_columns_with_several_targets(model, exported):
    table, signal = people(300, 0)
    model = clone(model).fit(table, np.column_stack([signal, np.sin(signal), -signal]))
    assert exported(model).check(people(100, 1, is_later=True)[0])["prediction"].shape == (100, 3)


@each_of([of.DecisionTreeClassifier(min_samples_leaf=3), of.RandomForestClassifier(6, random_state=0)])
def test_trees_with_several_outputs_of_classes(model, exported):
    (table, signal), later = people(300, 0), people(100, 1, is_later=True)[0]
    labels = pd.DataFrame({"size": np.digitize(signal, [7, 9]) * 5, "odd": signal.astype(int) % 2})
    graph = exported(clone(model).fit(table, labels))
    assert graph.facts["classes"] == [[0, 5, 10], [0, 1]]
    assert graph.check(later, tolerance=0)["label"].shape == (100, 2)
    mixed = clone(model).fit(table, labels.assign(odd=np.array(["no", "yes"])[labels["odd"]]))
    assert exported(mixed).run(later)["label"].tolist() == mixed.predict(later).astype(str).tolist()


@each_of(
    [
        of.DecisionTreeRegressor(criterion="poisson", splitter="random", random_state=0),
        of.DecisionTreeClassifier(monotonic_cst={"age": -1, "spent": 1}),
        of.RandomForestClassifier(4, monotonic_cst={"age": 1}, random_state=0),
    ]
)
def test_trees_with_other_criteria_and_constraints(model, exported):
    exported(fitted(model, *people(300, 0), classes=(0, 1))).check(people(100, 1, is_later=True)[0])


@pytest.mark.parametrize("labels", [2, 3])
def test_a_network_with_several_labels(labels, exported):
    table, signal = people(300, 0)
    model = of.MLPClassifier(8, max_iter=30, categorical="onehot", on_missing="drop", standardize=True, random_state=0)
    model.fit(table, signal[:, None] > np.quantile(signal, [0.5, 0.3, 0.7][:labels]))
    found = exported(model).check(people(100, 1, is_later=True)[0])
    assert found["label"].shape == (100, labels)
    assert set(found["label"][found["valid"]].flat) == {0, 1}
    assert set(found["label"][~found["valid"]].flat) == {-1}


@each_of([of.LogisticRegression(), of.PCA(2), of.KMeans(2, random_state=0), of.MLPClassifier(4, max_iter=5)])
def test_a_table_of_only_categories(model, exported):
    table, signal = people(200, 0)
    model = fitted(model, table[["town", "member"]], signal, categorical="onehot", on_missing="mean", standardize=True)
    exported(model).check(people(100, 1, is_later=True)[0], tolerance=1e-5)  # The engine holds codes as float32.


@each_of([of.GaussianMixture(1), of.LatentClasses(1), of.GaussianNB(), of.MLPClassifier(3, max_iter=2), *TREES[:4:3]])
def test_a_single_class(model, exported):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    found = exported(clone(model).fit(rows, np.zeros(40, int))).check(rows)
    assert found["probabilities"].tolist() == [[1]] * 40


@each_of([of.RandomForestClassifier(10), of.HistGradientBoostingClassifier(max_iter=20), of.NaiveBayes()])
def test_penguins(model, exported, public_data):
    table = of.scan(public_data / "uci" / "penguins.csv").to_arrow().to_pandas()
    assert table.isna().any(axis=None)
    exported(clone(model).fit(table[::2], "species")).check(table)
