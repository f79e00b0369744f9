"""The scikit-learn contract."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import orefold as of
from oracles import assert_same_fit, blobs
from orefold import _kmeans

EXEMPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "seeding draws by row number, and the check reorders the rows",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("parameters", [{}, {"standardize": True, "init": "random"}])
def test_check_estimator(plain_device, parameters):
    results = check_estimator(of.KMeans(device=plain_device, **parameters), expected_failed_checks=EXEMPTIONS)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_shared_parameters_have_scikit_learns_defaults():
    ours, theirs = of.KMeans().get_params(), sklearn.cluster.KMeans().get_params()
    assert theirs.keys() - ours.keys() == {"algorithm", "copy_x"}
    assert all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
    assert all(name in inspect.getdoc(of.KMeans) for name in ours)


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


def test_unfitted(tmp_path):
    for call in (lambda: of.KMeans().predict(np.eye(2)), lambda: of.KMeans().save(tmp_path / "m.ofm")):
        with pytest.raises(NotFittedError):
            call()


def test_docstring_examples():
    assert doctest.testmod(_kmeans) == (0, 3)
