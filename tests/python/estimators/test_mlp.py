"""Networks against finite differences and scikit-learn, and the same however the rows arrive."""

import copy
import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import sklearn.neural_network
from scipy.special import expit, log_softmax, xlogy
from sklearn.exceptions import ConvergenceWarning

import orefold as of
from oracles import TECHNIQUES, read_adult
from processes import output_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ACTIVATIONS = {"identity": lambda sums: sums, "logistic": expit, "tanh": np.tanh, "relu": lambda sums: sums.clip(0)}
TASKS = ["two classes", "five classes", "several classes", "squared_error", "poisson"]


def problem(task, count=300, columns=5, dtype=np.float64):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, columns)).astype(dtype)
    signal = rows[:, 0] * rows[:, 1] + rows[:, -1]
    if task == "two classes":
        return rows, (signal > 0).astype(int)
    if task == "five classes":
        return rows, np.digitize(signal, [-1, -0.3, 0.3, 1])
    if task == "several classes":  # A row has any number of three labels.
        return rows, (np.stack([signal, rows[:, 0], rows[:, 0] + rows[:, 1] - 1], axis=1) > 0).astype(int)
    if task == "poisson":
        return rows, random.poisson(np.exp(np.tanh(np.stack([signal, rows[:, 0]], axis=1)))).astype(float)
    return rows, signal.astype(float)


def network(task, hidden=(9, 6), library=of, **options):
    options = {"hidden_layer_sizes": hidden, "random_state": 0, **options}
    return library.MLPClassifier(**options) if "classes" in task else library.MLPRegressor(task, **options)


def plain_outputs(model, rows):
    values = rows.astype(float)
    for depth, (weights, biases) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        values = (ACTIVATIONS[model.activation](values) if depth else values) @ weights.astype(float) + biases
    return np.hstack([0 * values, values]) if model.out_activation_ == "logistic" and model.n_outputs_ == 1 else values


def plain_loss(model, rows, targets, weights):
    outputs = plain_outputs(model, rows)
    if hasattr(model, "classes_") and targets.ndim == 2:
        losses = (np.logaddexp(0, outputs) - targets * outputs).sum(axis=1)
    elif hasattr(model, "classes_"):
        losses = -log_softmax(outputs, axis=1)[np.arange(len(rows)), targets]
    elif model.loss == "poisson":
        losses = (xlogy(targets, targets) - targets * outputs - targets + np.exp(outputs)).sum(axis=1)
    else:
        losses = (outputs[:, 0] - targets) ** 2 / 2
    penalty = model.alpha / 2 * sum((layer.astype(float) ** 2).sum() for layer in model.coefs_)
    return (losses @ weights + penalty) / weights.sum()


def loss_and_gradient(model, data, targets, weights):
    if hasattr(model, "classes_") and targets.ndim == 1:
        rows = model._read_labelled(data, targets, weights, model._expected())[0]
    else:
        rows = dataclasses.replace(model._read_new_rows(data, weights), targets=targets.astype(float))
    with rows.job(model.device) as job:
        return model._model().loss_and_gradient(job, model.alpha)


def difference_along(way, model, *data):
    moved = copy.copy(model)
    losses = []
    for step in (1e-7, -1e-7):
        moved._weights = model._weights.astype(float) + step * way
        losses.append(plain_loss(moved, *data))
    return (losses[0] - losses[1]) / 2e-7


def assert_same_weights(one, other):
    np.testing.assert_array_equal(one._weights, other._weights)
    assert one.loss_curve_ == other.loss_curve_


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TASKS)
def test_gradients_match_finite_differences(device, task, activation):
    rows, targets = problem(task, 70)
    data = rows, targets, np.arange(70) % 4 * 3.5
    model = network(task, activation=activation, alpha=0.7, max_iter=1, device=device).fit(*data)
    loss, gradient = loss_and_gradient(model, *data)
    assert loss == pytest.approx(plain_loss(model, *data), rel=1e-12)
    expected = [difference_along(way, model, *data) for way in np.eye(len(gradient))]
    np.testing.assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("count", "columns", "hidden"), [(1, 2, ()), (33, 17, (1, 7, 2)), (700, 70, (300, 33)), (17_000, 3, (13,))]
)
@pytest.mark.parametrize("task", ["five classes", "poisson"])
def test_any_shape_and_type(device, task, count, columns, hidden, dtype):
    rows, targets = problem(task, count, columns, dtype)
    targets = targets if task == "poisson" else np.unique(targets, return_inverse=True)[1]
    data = rows, targets, np.ones(count)
    model = network(task, hidden, activation="tanh", max_iter=1, batch_size=count, device=device).fit(rows, targets)
    loss, gradient = loss_and_gradient(model, *data)
    assert loss == pytest.approx(plain_loss(model, *data), abs=1e-5)
    for way in np.random.default_rng(0).normal(size=(3, len(gradient))):
        assert gradient @ way == pytest.approx(difference_along(way, model, *data), abs=1e-5)
    outputs = plain_outputs(model, rows)
    found = model.predict(rows) if task == "poisson" else model.predict_proba(rows)
    assert found.dtype == model.coefs_[0].dtype == dtype
    np.testing.assert_allclose(found, np.exp(outputs if task == "poisson" else log_softmax(outputs, axis=1)), rtol=2e-5)
    if task != "poisson":
        np.testing.assert_array_equal(model.predict(rows), model.classes_[found.argmax(axis=1)])


@pytest.mark.parametrize(
    "options",
    [
        {"beta_1": 0.8, "beta_2": 0.99, "epsilon": 1e-5},
        {"solver": "sgd", "momentum": 0.7},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 10, "max_iter": 50},
    ],
)
@pytest.mark.parametrize("task", TASKS)
def test_scikit_learn_takes_the_same_steps(plain_device, task, options):
    data = *problem(task), np.resize([0.5, 9, 0, 2], 300)
    options = {"shuffle": False, "batch_size": 64, "alpha": 0.3, "learning_rate_init": 0.01, "max_iter": 4, **options}
    ours = network(task, device=plain_device, **options).set_params(max_iter=1, learning_rate_init=1e-300).fit(*data)
    theirs = network(task, library=sklearn.neural_network, **options)
    layers = iter(zip(ours.coefs_, ours.intercepts_, strict=True))
    theirs._init_coef = lambda *_: tuple(part.copy() for part in next(layers))
    theirs.fit(*data)
    ours.set_params(**options).fit(*data)
    for found, expected in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)
    assert (ours.n_iter_, ours.t_, ours.n_outputs_) == (theirs.n_iter_, theirs.t_, theirs.n_outputs_)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=0.002)
    np.testing.assert_allclose(ours.predict(data[0]), theirs.predict(data[0]), atol=1e-9)


@pytest.mark.parametrize("task", TASKS)
def test_lbfgs_finds_the_minimum_of_a_convex_loss(device, task):
    rows, targets = problem(task)
    targets = targets[:, 0] if task == "poisson" else targets
    options = {"solver": "lbfgs", "alpha": 3, "tol": 1e-8}
    ours = network(task, (), device=device, **options).fit(rows, targets)
    theirs = network(task, (), sklearn.neural_network, **options).fit(rows, targets)
    assert ours.loss_ == pytest.approx(theirs.loss_, abs=1e-7)
    np.testing.assert_allclose(ours.coefs_[0], theirs.coefs_[0], atol=2e-3)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_each_solver_learns_a_product(plain_device, solver):
    rows, targets = problem("squared_error", 3000, dtype=np.float32)
    model = network("squared_error", 30, solver=solver, learning_rate_init=0.01, max_iter=60, device=plain_device)
    assert model.fit(rows[:2000], targets[:2000]).score(rows[2000:], targets[2000:]) > 0.95


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_threads_and_sharing_change_nothing(solver):
    data = problem("five classes", 9000, 20, np.float32)
    model = network("five classes", (150, 90), solver=solver, batch_size=700, max_iter=2, device="cpu")
    with of.config(threads=1):
        expected = copy.deepcopy(model.fit(*data))
    for technique in TECHNIQUES:
        with of.config(threads=5, technique=technique):
            assert_same_weights(model.fit(*data), expected)


@pytest.mark.parametrize("instructions", ["baseline", "avx2"])
def test_every_instruction_set(monkeypatch, instructions):
    data = problem("five classes", 500, 20, np.float32)
    expected = network("five classes", max_iter=3, device="cpu").fit(*data)
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", instructions)
    found = network("five classes", max_iter=3, device="cpu").fit(*data)
    np.testing.assert_allclose(found._weights, expected._weights, atol=1e-5)


@pytest.mark.parametrize("task", ["five classes", "squared_error"])
@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_files_larger_than_memory_train_to_the_same_weights(plain_device, tmp_path, task, options):
    rows, targets = problem(task, 150_001, 20)
    table = pd.DataFrame(rows).rename(columns=str).assign(y=targets)
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=10_000)
    model = network(task, 4, max_iter=2, batch_size=1000, standardize=True, device=plain_device, **options)
    expected = copy.deepcopy(model.fit(table, "y"))
    with of.config(memory_limit="20MB"):
        assert_same_weights(model.fit(tmp_path / "rows.parquet", "y"), expected)


def test_shards_give_batches_the_same_rows(device):
    data = *problem("poisson", 2000), np.arange(2000) % 3
    found = network("poisson", max_iter=2, device=device).fit(*data)
    np.testing.assert_allclose(found._weights, network("poisson", max_iter=2, device="cpu").fit(*data)._weights)


def test_rows_sorted_by_class_are_mixed_across_windows(plain_device):
    rows, labels = problem("five classes", 400_000, 10, np.float32)
    order = np.argsort(labels)
    model = network("five classes", 30, max_iter=1, learning_rate_init=0.01, device=plain_device)
    assert model.fit(rows[order], labels[order]).score(rows, labels) > 0.85


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("task", ["five classes", "several classes", "squared_error"])
def test_five_epochs_saved_and_five_more_are_ten(plain_device, tmp_path, task, solver):
    data = problem(task, 900, dtype=np.float32)
    options = {"solver": solver, "learning_rate": "invscaling", "standardize": True, "device": plain_device}
    expected = network(task, max_iter=10, **options).fit(*data)
    network(task, max_iter=5, **options).fit(*data).save(tmp_path / "half.ofm")
    assert_same_weights(of.load(tmp_path / "half.ofm").set_params(warm_start=True, **options).fit(*data), expected)
    model = of.load(tmp_path / "half.ofm").set_params(**options)
    for _ in range(5):
        model.partial_fit(*data)
    assert_same_weights(model, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"solver": "lbfgs", "tol": 1e9}])
def test_training_further_leaves_the_earlier_arrays_alone(plain_device, options, dtype):
    data = problem("five classes", dtype=dtype)
    first = network("five classes", max_iter=2, warm_start=True, device=plain_device, **options).fit(*data)
    expected = copy.deepcopy(first)
    second = copy.copy(first).fit(*data)
    second._weights[:] = second._moments[:] = 0
    assert_same_weights(first, expected)
    np.testing.assert_array_equal(first._moments, expected._moments)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rows_answer_does_not_depend_on_how_many_come_with_it(dtype):
    rows, labels = problem("five classes", 100, 20, dtype)
    model = network("five classes", (13, 7), max_iter=2, activation="tanh", device="cpu").fit(rows, labels)
    expected = model.predict_proba(rows)
    for count in range(1, 82):
        np.testing.assert_array_equal(model.predict_proba(rows[:count]), expected[:count])


def test_a_batch_that_lacks_some_classes(plain_device):
    rows, labels = problem("five classes")
    model = network("five classes", 30, learning_rate_init=0.01, device=plain_device)
    for _ in range(150):
        for chosen in (labels < 2, labels >= 2):
            model.partial_fit(rows[chosen], labels[chosen], classes=range(5))
    assert model.score(rows, labels) > 0.8


@pytest.mark.parametrize("task", ["two classes", "several classes", "squared_error"])
def test_early_stopping_scores_rows_that_it_never_trains_on(plain_device, task):
    rows = np.eye(200)  # Each row has a weight of its own, which moves only if the row is trained on.
    targets = problem(task, 200)[1]
    options = {"solver": "sgd", "alpha": 0, "early_stopping": True, "validation_fraction": 0.25, "device": plain_device}
    start = network(task, (), learning_rate_init=1e-300, max_iter=1, **options).fit(rows, targets)
    model = network(task, (), learning_rate_init=0.1, n_iter_no_change=3, **options).fit(rows, targets)
    is_held = (model.coefs_[0] == start.coefs_[0])[:, 0]
    assert is_held.sum() == 50
    assert model.score(rows[is_held], targets[is_held]) == pytest.approx(model.best_validation_score_)
    assert len(model.validation_scores_) == model.n_iter_ < 200
    assert max(model.validation_scores_[-4:]) < max(model.validation_scores_[:-4]) + model.tol


def test_early_stopping_has_no_effect_on_lbfgs_and_partial_fit_refuses_it():
    data = problem("squared_error")
    with pytest.warns(UserWarning, match="no effect") as caught:
        model = network("squared_error", solver="lbfgs", max_iter=2, early_stopping=True).fit(*data)
    assert caught[0].filename == __file__
    assert_same_weights(model, network("squared_error", solver="lbfgs", max_iter=2).fit(*data))
    assert model.best_validation_score_ is None
    with pytest.raises(of.Error, match="does not support"):
        model.set_params(solver="adam").partial_fit(*data)


def test_text_gaps_and_dropped_rows(plain_device):
    table = {"x": [0, 1, None, 1e3, 1e3 + 1, 7], "shop": list("aabbba"), "y": [1, 1, 9, 5, 5, 1], "w": [1e40] * 6}
    options = {"solver": "lbfgs", "categorical": "onehot", "standardize": True, "hidden": 30, "device": plain_device}
    model = network("squared_error", on_missing="drop", **options).fit(table, "y", "w")
    np.testing.assert_allclose(model.predict(table), [1, 1, np.nan, 5, 5, 1], atol=0.05)
    assert model.score(table, "y") > 0.999
    assert network("two classes", on_missing="mean", **options).fit(table, "y").predict(table).tolist() == table["y"]


@pytest.mark.parametrize("task", ["five classes", "squared_error"])
@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_what_a_dropped_or_weightless_row_holds_changes_nothing(device, task, options):
    rows, targets = problem(task, dtype=np.float32)
    weights = np.arange(300) % 3
    model = network(task, max_iter=3, on_missing="drop", device=device, **options)
    expected = copy.deepcopy(model.fit(rows, targets, weights))
    rows[::6], rows[3::6, 1], weights[3::6] = 3e38, np.nan, 1
    targets[::3] = 0 if "classes" in task else 1e40
    assert_same_weights(model.fit(rows, targets, weights), expected)


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"solver": "sgd", "learning_rate": "adaptive"}])
def test_a_warm_start_after_converging_learns_other_labels(options):
    rows, labels = problem("two classes", 1000)
    model = network("two classes", 30, learning_rate_init=0.03, tol=1e-3, warm_start=True, **options).fit(rows, labels)
    assert model.n_iter_ < 200
    assert model.fit(rows, 1 - labels).score(rows, 1 - labels) > 0.9


@pytest.mark.parametrize("name", ["_counters", "_seed", "t_", "class_count_", "_weights", "_widths"])
def test_a_file_with_a_malformed_state_is_refused(tmp_path, name):
    model = network("two classes", max_iter=1).fit(*problem("two classes"))
    setattr(model, name, np.array([1, 2, 3]))
    model.save(tmp_path / "bad.ofm")
    with pytest.raises(of.FormatError, match="valid model"):
        of.load(tmp_path / "bad.ofm")


def test_weights_can_be_replaced():
    model = network("squared_error", (), max_iter=1).fit([[0, 1], [1, 0]], [0, 1])
    model.coefs_, model.intercepts_[0] = [[[2], [3]]], [1]
    assert model.predict([[1, 10]]).tolist() == [33]
    with pytest.raises(of.Error, match="shapes"):
        model.coefs_ = [[2, 3]]


def test_limits_warn_and_verbose_prints(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = network("poisson", max_iter=2, verbose=True).fit(*problem("poisson"))
    assert capsys.readouterr().err.splitlines()[1] == f"Iteration 2, loss = {model.loss_:.8f}"
    with pytest.warns(ConvergenceWarning, match="max_fun=3"):
        network("poisson", solver="lbfgs", max_fun=3).fit(*problem("poisson"))


ROWS = np.float32([[0], [1], [2], [3]])


@pytest.mark.parametrize(
    ("options", "arguments", "words"),
    [
        ({"solver": "sgd", "learning_rate_init": 50}, (ROWS, [0, 1, 5, 9]), "diverged.*scale"),
        ({"solver": "sgd"}, (ROWS.astype(float) * 1e6, [0, 1e6, 5e6, 9e6]), "diverged.*scale"),
        ({"learning_rate_init": 1e4, "max_iter": 5}, (ROWS, [0, 1, 5, 9]), "diverged.*scale"),
        ({"solver": "lbfgs"}, (ROWS * 1e30, [0, 1, 5, 9]), "diverged.*Scale"),
        ({}, (ROWS, [0, 1, 2]), "targets for 3 rows, but the data has 4"),
        ({}, (ROWS, [0, 1, np.nan, 2]), "nan at row 2"),
        ({}, ([[np.nan]], [0]), "row 0"),
        ({"loss": "poisson"}, (ROWS, [0, -1, 2, 3]), "negative at row 1"),
        ({"hidden_layer_sizes": (3, 0)}, (ROWS, ROWS), "above 0"),
        ({"hidden_layer_sizes": 10**7}, (ROWS, ROWS), "at most 1048576"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, (ROWS, ROWS), "Not enough memory for the network"),
        ({"early_stopping": True}, (ROWS, ROWS), "holds out 1 of 4"),
        ({"early_stopping": True, "validation_fraction": 0.5}, (ROWS, [1] * 4), "all the same target"),
        ({"warm_start": True, "activation": "tanh"}, (ROWS, ROWS), "training began with 'relu'"),
        ({"warm_start": True}, (ROWS, ROWS, [0] * 4), "weight of zero"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_whole(plain_device, options, arguments, words):
    model = network("squared_error", device=plain_device).fit(ROWS, ROWS)
    expected = model.predict(ROWS)
    with pytest.raises(of.Error, match=words):
        model.set_params(**options).fit(*arguments)
    np.testing.assert_array_equal(model.predict(ROWS), expected)


def test_adult(plain_device, public_data):
    train, test = (read_adult(public_data / f"uci/adult.{name}.gz") for name in ("data", "test"))
    options = {"standardize": True, "categorical": "onehot", "on_missing": "mean", "device": plain_device}
    assert (
        of.MLPClassifier(early_stopping=True, random_state=0, **options).fit(train, "income").score(test, "income")
        >= 0.85
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_ctrl_c_answers_within_a_second(plain_device, solver):
    output = output_of(f"""
        rows = np.random.default_rng(0).random((300_000, 8), np.float32)
        model = of.MLPClassifier((500, 500), solver="{solver}", batch_size=10**6, tol=0, device="{plain_device}")
        model.set_params(max_iter=1).fit(rows[:2], [0, 1]).set_params(max_iter=200)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        try:
            model.fit(rows, np.arange(len(rows)) % 3)
        except KeyboardInterrupt:
            print(time.perf_counter() - started - 0.5, model.n_outputs_)
    """)
    delay, outputs = output.split()
    assert float(delay) < 1
    assert outputs == "1"


def test_the_command_line(orefold, plain_device):
    orefold("generate loans --rows 4000 -o loans.csv")
    command = f"train mlp loans.csv --target group --device {plain_device}"
    report = json.loads(orefold(f"{command} --hidden 20,10 --max-iter 40 --json --model net.ofm")[1])
    assert (report["n_layers"], report["accuracy"] > 0.97) == (4, True)
    orefold("predict net.ofm loans.csv -o groups.csv")
    hits = pd.read_csv("groups.csv")["prediction"] == pd.read_csv("loans.csv")["group"]
    assert hits.mean() == pytest.approx(report["accuracy"])
    status, _, errors = orefold(f"{command} --hidden 20x10")
    assert (status, "--hidden takes" in errors) == (2, True)
