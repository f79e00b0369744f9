"""Networks on sparse rows, against the dense form of the same rows."""

import copy

import numpy as np
import pytest
import scipy.sparse

import orefold as of
from oracles import TECHNIQUES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SOLVERS = [{}, {"solver": "sgd", "early_stopping": True}, {"solver": "lbfgs"}]


def problem(task="classes", count=700, columns=90, density=0.1, dtype=np.float64):
    """Some rows are empty, and some values negative."""
    random = np.random.default_rng(0)
    rows = scipy.sparse.random_array((count, columns), density=density, rng=random, data_sampler=random.standard_normal)
    rows = scipy.sparse.csr_array(rows.multiply(np.arange(count)[:, None] % 11 > 0), dtype=dtype)
    rows.eliminate_zeros()
    signal = rows @ random.normal(size=(columns, 3))
    return rows, {"classes": signal.argmax(axis=1), "labels": signal > 0, "numbers": signal}[task]


def network(task="classes", hidden=(9, 6), **options):
    kind = of.MLPRegressor if task == "numbers" else of.MLPClassifier
    return kind(hidden_layer_sizes=hidden, activation="tanh", alpha=0.1, max_iter=3, random_state=0, **options)


def answers(model, rows):
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def assert_close(one, other, tolerance):
    for found, expected in zip(one.coefs_ + one.intercepts_, other.coefs_ + other.intercepts_, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)
    assert one.loss_ == pytest.approx(other.loss_, rel=tolerance, abs=0)


@pytest.mark.parametrize("options", SOLVERS)
@pytest.mark.parametrize("task", ["classes", "labels", "numbers"])
def test_sparse_rows_train_as_their_dense_form_does(device, task, options):
    rows, targets = problem(task)
    weights = np.arange(700) % 4
    expected = network(task, device=device, **options).fit(rows.toarray(), targets, weights)
    model = network(task, device=device, **options).fit(rows, targets, weights)
    assert_close(model, expected, 1e-10)
    np.testing.assert_allclose(answers(model, rows), answers(expected, rows.toarray()), atol=1e-9)
    assert model.score(rows, targets) == pytest.approx(expected.score(rows.toarray(), targets))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{"solver": "sgd", "batch_size": 20_000}, {"solver": "lbfgs"}])
@pytest.mark.parametrize(
    ("count", "columns", "density", "hidden"),
    [(5, 1, 1, ()), (33, 9000, 0.002, (1, 2)), (600, 70, 0.5, (300,)), (17_000, 8, 0.3, (5,)), (9, 4, 0, (3,))],
)
def test_any_shape_and_type(plain_device, count, columns, density, hidden, options, dtype):
    rows, targets = problem("numbers", count, columns, density, dtype)
    model = network("numbers", hidden, device=plain_device, **options)
    expected = copy.deepcopy(model.fit(rows.toarray(), targets))
    assert_close(model.fit(rows, targets), expected, 1e-4 if dtype == np.float32 else 1e-10)
    np.testing.assert_allclose(model.predict(rows), model.predict(rows.toarray()), atol=1e-4, strict=True)


def test_training_may_go_on_in_either_form_and_type(plain_device, tmp_path):
    rows, labels = problem(dtype=np.float32)
    expected, model = network(device=plain_device), network(device=plain_device)
    for form in (rows.astype(float).tocsc(), rows.toarray(), rows.tocoo(), rows):
        expected.partial_fit(rows.toarray().astype(float), labels, classes=range(3))
        model.partial_fit(form, labels, classes=range(3)).save(tmp_path / "model.ofm")
        model = of.load(tmp_path / "model.ofm").set_params(device=plain_device)
    assert_close(model, expected, 1e-10)


@pytest.mark.parametrize("options", SOLVERS)
def test_threads_sharing_and_memory_change_nothing(plain_device, options):
    data = problem(count=30_000, columns=300, density=0.2, dtype=np.float32)  # On a GPU, the entries take 20 MB.
    model = network(hidden=20, device=plain_device, **options).set_params(max_iter=2)
    with of.config(threads=1):
        expected = copy.deepcopy(model.fit(*data))
    for settings in [{"memory_limit": "24MB"}, *({"technique": technique} for technique in TECHNIQUES[:2])]:
        with of.config(threads=3, **settings):
            assert_close(model.fit(*data), expected, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rows_answer_does_not_depend_on_how_many_come_with_it(plain_device, dtype):
    rows, labels = problem(count=100, columns=3000, density=0.01, dtype=dtype)
    model = network(hidden=270, device=plain_device).set_params(max_iter=1).fit(rows, labels)
    expected = model.predict_proba(rows)
    for count in (1, 2, 11, 12, 65):
        np.testing.assert_array_equal(model.predict_proba(rows[:count]), expected[:count])


@pytest.mark.parametrize("options", SOLVERS)
def test_what_a_weightless_row_holds_changes_nothing(device, options):
    rows, labels = problem(dtype=np.float32)
    weights = np.arange(700) % 3
    model = network(device=device, **options).set_params(activation="relu")
    expected = copy.deepcopy(model.fit(rows, labels, weights))
    rows.data[np.repeat(weights == 0, np.diff(rows.indptr))] = 3e38
    assert_close(model.fit(rows, labels, weights), expected, 0)


def test_hashed_features_that_could_never_be_dense(plain_device):
    count, columns = 20_000, 1 << 20
    words = np.random.default_rng(0).integers(50, size=count)
    rows = scipy.sparse.csr_array((np.ones(count, np.float32), words * 20_000, np.arange(count + 1)), (count, columns))
    model = network(hidden=(), batch_size=2000, learning_rate_init=0.1, device=plain_device)
    with of.config(memory_limit="200MB"):
        assert model.fit(rows, words % 2).score(rows, words % 2) == 1


def test_scales_and_categories_need_dense_rows():
    rows, labels = problem()
    with pytest.raises(of.Error, match="would make sparse rows dense"):
        network(standardize=True).fit(rows, labels)
    with pytest.raises(of.Error, match="Sparse rows cannot"):
        network(standardize=True).fit(rows.toarray(), labels).predict(rows)
    model = network(categorical="onehot").fit({"x": [1, 2, 3], "shop": list("aba")}, [0, 1, 0])
    with pytest.raises(of.Error, match="Sparse rows cannot"), pytest.warns(UserWarning, match="by position"):
        model.predict(rows[:, :2])


@pytest.mark.parametrize("on_missing", ["drop", "mean"])
def test_a_model_of_sparse_rows_takes_dense_rows_with_gaps(on_missing):
    rows, labels = problem()
    model = network(on_missing=on_missing, categorical="onehot").fit(rows, labels)
    expected = model.predict_proba(rows.mean(axis=0)[None]) if on_missing == "mean" else np.nan
    np.testing.assert_allclose(model.predict_proba(np.full((1, 90), np.nan)), expected)
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(rows.toarray()))
