"""The scikit-learn contract."""

import doctest
import inspect
import pickle
import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.decomposition
import sklearn.ensemble
import sklearn.linear_model
import sklearn.mixture
import sklearn.naive_bayes
import sklearn.neighbors
import sklearn.neural_network
import sklearn.tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import orefold as of
from oracles import assert_same_fit, blobs

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
SEEDED = dict.fromkeys(WEIGHT_CHECKS, "seeding draws by row number, and the check reorders the rows")
BINNED = {
    "check_sample_weight_equivalence_on_dense_data": "bins and min_samples_leaf count rows, and not their weights",
}
COUNTED = dict.fromkeys(WEIGHT_CHECKS, "there are as many components as rows, whatever they weigh")
ESTIMATORS = [
    (of.KMeans(), SEEDED),
    (of.KMeans(standardize=True, init="random", categorical="onehot", on_missing="mean"), SEEDED),
    (of.GaussianMixture(), {}),
    (of.LatentClasses(max_classes=2, n_init=1), SEEDED),
    (of.GaussianNB(), {}),
    (of.MultinomialNB(), {}),
    (of.NaiveBayes(), {}),
    (of.DecisionTreeClassifier(), {}),
    (of.DecisionTreeRegressor(), {}),
    (of.RandomForestClassifier(10), SEEDED),
    (of.RandomForestRegressor(10), SEEDED),
    (of.HistGradientBoostingClassifier(max_iter=10), BINNED),
    (of.HistGradientBoostingRegressor(max_iter=20), BINNED),
    (of.MLPClassifier(), {}),
    (of.MLPRegressor(), {}),
    (of.LinearRegression(), {}),
    (of.Ridge(), {}),
    (of.LogisticRegression(tol=1e-10), {}),
    (of.PCA(), COUNTED),
    (of.PCA(1), {}),
    (of.TruncatedSVD(1), {}),
    (of.NearestNeighbors(), {}),
    (of.KNeighborsClassifier(), {}),
    (of.KNeighborsRegressor(weights="distance"), {}),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "exemptions"), ESTIMATORS, ids=lambda value: type(value).__name__)
def test_check_estimator(plain_device, estimator, exemptions):
    results = check_estimator(clone(estimator).set_params(device=plain_device), expected_failed_checks=exemptions)
    assert sum(result["status"] == "passed" for result in results) > 35
    assert all(name in inspect.getdoc(type(estimator)) for name in estimator.get_params())


@pytest.mark.parametrize(
    ("peer", "absent"),
    [
        (sklearn.cluster.KMeans, set()),
        (sklearn.ensemble.HistGradientBoostingClassifier, set()),
        (sklearn.ensemble.HistGradientBoostingRegressor, set()),
        (sklearn.decomposition.PCA, set()),
        (sklearn.decomposition.TruncatedSVD, set()),
        (sklearn.linear_model.LinearRegression, set()),
        (sklearn.linear_model.Ridge, set()),
        (sklearn.mixture.GaussianMixture, set()),
        (sklearn.naive_bayes.GaussianNB, set()),
        (sklearn.naive_bayes.MultinomialNB, set()),
        (sklearn.neighbors.NearestNeighbors, set()),
        (sklearn.neighbors.KNeighborsClassifier, set()),
        (sklearn.neighbors.KNeighborsRegressor, set()),
        (sklearn.neural_network.MLPClassifier, set()),
        (sklearn.neural_network.MLPRegressor, set()),
        (sklearn.tree.DecisionTreeClassifier, set()),
        (sklearn.tree.DecisionTreeRegressor, set()),
        (sklearn.ensemble.RandomForestClassifier, set()),
        (sklearn.ensemble.RandomForestRegressor, set()),
    ],
)
def test_shared_parameters_have_scikit_learns_defaults(peer, absent):
    ours, theirs = getattr(of, peer.__name__)().get_params(), peer().get_params()
    assert theirs.keys() - ours.keys() == absent
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), of.KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 4]}, cv=2).fit(blobs(300, 3, 4, separation=9))
    assert search.best_params_ == {"kmeans__n_clusters": 4}


def test_pandas_output():
    frame = pd.DataFrame(blobs(50, 2, 2), columns=["x", "y"], index=range(100, 150))
    distances = of.KMeans(2).set_output(transform="pandas").fit_transform(frame)
    assert distances.columns.tolist() == ["kmeans0", "kmeans1"]
    assert distances.index.equals(frame.index)


def test_pickle():
    model = of.KMeans(3, standardize=True).fit(blobs(100, 3, 3))
    assert_same_fit(pickle.loads(pickle.dumps(model)), model)


def test_a_second_fit_leaves_nothing_of_the_first():
    rows = blobs(100, 2, 3)
    model = of.KMeans(3, standardize=True, random_state=0).fit({"x": rows[:, 0], "y": rows[:, 1]})
    assert_same_fit(model.set_params(standardize=False).fit(rows), of.KMeans(3, random_state=0).fit(rows))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (of.GaussianMixture(3, random_state=0), "means_"),
        (of.GaussianMixture(3, random_state=0, standardize=True), "mean_"),
        (of.LatentClasses(3, random_state=0), "means_"),
        (of.GaussianNB(), "theta_"),
        (of.MultinomialNB(), "feature_log_prob_"),
    ],
)
def test_predictions_follow_changes_to_a_fitted_model(model, name):
    rows = np.abs(blobs(90, 9, 3))
    before = model.fit(rows, np.arange(90) % 3).predict_proba(rows)
    original = getattr(model, name).copy()
    getattr(model, name).flat[-1] -= 3
    changed = model.predict_proba(rows)
    assert not np.array_equal(changed, before)
    np.testing.assert_array_equal(changed, pickle.loads(pickle.dumps(model)).predict_proba(rows))
    setattr(model, name, original)
    np.testing.assert_array_equal(model.predict_proba(rows), before)


def test_a_tree_that_has_predicted_is_replaced_by_the_next_fit():
    tree = of.DecisionTreeClassifier()
    for labels in ([0, 1, 1], [1, 0, 1]):
        assert tree.fit([[0], [1], [2]], labels).predict([[0], [1], [2]]).tolist() == labels


class AlwaysEqual(of.DecisionTreeClassifier):
    def __eq__(self, other):
        return True


def test_models_are_told_apart_and_may_take_each_others_state():
    rows = [[0], [1]]
    one, other = (AlwaysEqual().fit(rows, labels) for labels in ([0, 1], [1, 0]))
    assert (one.predict(rows).tolist(), other.predict(rows).tolist()) == ([0, 1], [1, 0])
    vars(one).update(vars(other))
    assert one.predict(rows).tolist() == [1, 0]


def test_a_model_that_has_predicted_is_freed():
    model = of.KNeighborsClassifier(1).fit(np.eye(2), [0, 1])
    model.predict(np.eye(2))
    classes = weakref.ref(model.classes_)
    del model
    assert classes() is None


def test_a_parameter_that_goes_wrong_after_a_call_is_noticed():
    model = of.KMeans(2).fit(np.eye(3))
    model.predict(np.eye(3))
    model.metric = "manhattan"
    with pytest.raises(ValueError, match="metric"):
        model.predict(np.eye(3))


def test_unfitted(tmp_path):
    for call in (lambda: of.KMeans().predict(np.eye(2)), lambda: of.KMeans().save(tmp_path / "m.ofm")):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize("module", sorted({type(estimator).__module__ for estimator, _ in ESTIMATORS}))
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(sys.modules[module])
    assert failed == 0 < attempted


def test_only_public_modules_of_scikit_learn_are_imported():
    sources = Path(of.__file__).parent.rglob("*.py")
    imports = [line for path in sources for line in re.findall(r"(?:from|import) sklearn.*", path.read_text())]
    assert imports
    assert [line for line in imports if re.search(r"[. ]_", line)] == []


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (of.KMeans(0), "'n_clusters' parameter of KMeans must be an int in the range [1, "),
        (of.KMeans(2.0), "Got 2.0 instead"),
        (of.KMeans(tol=np.nan), "a float in the range [0, inf)"),
        (of.KMeans(init="best"), "one of 'k-means++', 'random' or an array"),
        (of.KMeans(standardize=1), "True or False"),
        (of.KMeans(random_state=-1), "a RandomState or None"),
        (of.DecisionTreeClassifier(min_samples_split=1), "Got 1 instead"),
    ],
)
def test_a_bad_parameter_is_named_with_its_rule(model, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        model.fit(np.eye(9), np.arange(9))
