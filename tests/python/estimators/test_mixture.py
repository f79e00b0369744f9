"""Gaussian mixtures against scikit-learn in float64."""

import numpy as np
import pytest
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

import orefold as of
from oracles import assert_same_fit, blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COVARIANCES = ["full", "tied", "diag", "spherical"]
PARAMETERS = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"]


def start_for(rows, count, covariance, iterations=6):
    columns = rows.shape[1]
    precisions = {
        "full": np.tile(np.eye(columns), (count, 1, 1)),
        "tied": np.eye(columns),
        "diag": np.ones((count, columns)),
        "spherical": np.ones(count),
    }
    return {
        "n_components": count,
        "covariance_type": covariance,
        "weights_init": np.full(count, 1 / count),
        "means_init": rows[:count].astype(np.float64),
        "precisions_init": precisions[covariance] / columns,
        "max_iter": iterations,
        "tol": 0,
    }


def assert_close(ours, theirs, tolerance, names=PARAMETERS):
    for name in names:
        expected = np.asarray(getattr(theirs, name))
        scale = abs(expected).max()
        np.testing.assert_allclose(getattr(ours, name), expected, rtol=0, atol=tolerance * scale, err_msg=name)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_from_the_same_start_it_matches_scikit_learn(device, covariance, dtype, tolerance):
    rows = blobs(5000, 7, 5, dtype, separation=1)
    start = start_for(rows, 5, covariance, 20)
    ours = of.GaussianMixture(**start, device=device).fit(rows)
    theirs = sklearn.mixture.GaussianMixture(**start).fit(rows.astype(np.float64))
    assert_close(ours, theirs, tolerance)
    assert np.diff(ours.lower_bounds_).min() > -1e-6

    wide = rows.astype(np.float64)
    for name in PARAMETERS:
        setattr(theirs, name, getattr(ours, name))
    np.testing.assert_array_equal(ours.predict(rows), theirs.predict(wide))
    for method in ("predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, method)(rows), getattr(theirs, method)(wide), rtol=1e-10, atol=1e-14)


SHAPES = [(2, 1, 1), (63, 1, 2), (129, 2, 3), (255, 4, 4), (257, 5, 5), (2049, 8, 2), (1500, 17, 9), (2500, 33, 3)]


@pytest.mark.parametrize("shape", [*SHAPES, (3000, 100, 2), (4000, 3, 101), (2000, 200, 1)])
@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_on_both_sides_of_every_tile(plain_device, shape, covariance, dtype):
    rows = blobs(*shape, dtype, separation=0.5)
    start = start_for(rows, shape[2], covariance, 2) | {"reg_covar": 1e-2}
    ours = of.GaussianMixture(**start, device=plain_device).fit(rows)
    theirs = sklearn.mixture.GaussianMixture(**start).fit(rows.astype(np.float64))
    assert_close(ours, theirs, 1e-4 if dtype == np.float32 else 1e-9)
    np.testing.assert_allclose(ours.score_samples(rows), theirs.score_samples(rows.astype(np.float64)), rtol=1e-3)


@pytest.mark.parametrize("unit", [1, 1e-30, 1e30])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_weight_is_a_number_of_copies(device, covariance, unit):
    rows = blobs(900, 3, 3)
    copies = np.random.default_rng(0).integers(0, 4, len(rows))
    start = start_for(rows, 3, covariance)
    ours = of.GaussianMixture(**start, device=device).fit(rows, sample_weight=copies * unit)
    repeated = rows.repeat(copies, axis=0).astype(np.float64)
    theirs = sklearn.mixture.GaussianMixture(**start).fit(repeated)
    assert_close(ours, theirs, 1e-4)
    assert ours.bic(rows, copies) == pytest.approx(theirs.bic(repeated), rel=1e-5)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random_from_data", "random", "poor means"])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_float32_clusters_far_from_zero(device, covariance, start):
    rows = np.random.default_rng(0).normal(size=(4000, 3)).astype(np.float32)
    rows[::2] += 100_000
    given = {"means_init": [[-9] * 3, [50_000] * 3]} if start == "poor means" else {"init_params": start}
    if start == "random":  # Its components begin alike, so give it one group alone.
        rows = rows[::2]
    model = of.GaussianMixture(2, covariance_type=covariance, n_init=4, random_state=0, device=device, **given).fit(
        rows
    )
    variances = model.covariances_
    if covariance in ("full", "tied"):
        variances = np.diagonal(variances, axis1=-2, axis2=-1)
    np.testing.assert_allclose(variances, 1, atol=0.12)


@pytest.mark.parametrize("scale", [1e-25, 1e-9, 1e12, 1e30])
@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_float32_rows_of_any_scale(plain_device, covariance, scale):
    rows = blobs(600, 3, 2, separation=9)
    fit = of.GaussianMixture(2, covariance_type=covariance, reg_covar=0, random_state=0, device=plain_device).fit
    expected = fit(rows).covariances_
    np.testing.assert_allclose(fit(rows * np.float32(scale)).covariances_ / scale**2, expected, atol=1e-4)


def test_float32_columns_that_follow_from_others(device):
    rows = (blobs(3000, 3, 2) * 100).round()
    rows[:, 2] = rows[:, 0] + rows[:, 1]
    start = start_for(rows, 2, "full") | {"precisions_init": np.tile(np.eye(3) * 1e-4, (2, 1, 1)), "reg_covar": 1e-3}
    ours = of.GaussianMixture(**start, device=device).fit(rows)
    assert_close(ours, sklearn.mixture.GaussianMixture(**start).fit(rows.astype(np.float64)), 1e-3)


@pytest.mark.parametrize("covariance", ["diag", "spherical"])
def test_many_columns_a_constant_one_and_a_far_query(device, covariance):
    rows = blobs(300, 1000, 3)
    rows[:, 5] = 12345.678
    model = of.GaussianMixture(3, covariance_type=covariance, random_state=0, device=device).fit(rows)
    probabilities = model.predict_proba(np.vstack([rows[:5], np.full((1, 1000), 1e30), np.full((1, 1000), -1e99)]))
    assert np.isfinite(probabilities).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)


def test_every_attribute_belongs_to_the_best_restart(device):
    rows = blobs(600, 2, 9, np.float64, separation=5)
    options = {"init_params": "random_from_data", "tol": 1e-2, "random_state": 3, "device": device}
    fits = [of.GaussianMixture(6, n_init=count, **options).fit(rows) for count in range(1, 7)]
    bounds = [fit.lower_bound_ for fit in fits]
    assert bounds == sorted(bounds)
    assert bounds[0] < bounds[-1]
    assert_same_fit(fits[-1], fits[bounds.index(bounds[-1])])
    assert fits[-1].score(rows) == pytest.approx(bounds[-1], abs=1e-2)


def test_full_covariance_on_50000_columns_is_refused_before_any_row_is_read(plain_device):
    with pytest.raises(MemoryError, match=r"50000 columns.*'diag'"):
        of.GaussianMixture(2, device=plain_device).fit(np.full((3, 50_000), np.nan, np.float32))
    with of.config(memory_limit="10MB"), pytest.raises(MemoryError, match=r"limit of 10.*'diag'"):
        of.GaussianMixture(2, device=plain_device).fit(np.full((3, 1000), np.nan, np.float32))


@pytest.mark.parametrize(
    ("count", "columns", "covariance"), [(1, 3, "full"), (4, 2, "tied"), (7, 5, "diag"), (12, 6, "full")]
)
def test_auto_finds_the_number_of_separated_components(plain_device, count, columns, covariance):
    rows = blobs(200 * count, columns, count, separation=30)
    model = of.GaussianMixture("auto", covariance_type=covariance, random_state=0, device=plain_device).fit(rows)
    assert model.n_components_ == count == model.bics_.argmin() + 1
    assert model.bics_.min() == pytest.approx(model.bic(rows))


@pytest.mark.parametrize("covariance", ["full", "diag", "spherical"])
def test_auto_gives_a_far_outlier_a_component_but_not_every_row_of_a_small_table(covariance):
    model = of.GaussianMixture("auto", covariance_type=covariance, random_state=0)
    assert model.fit(np.vstack([blobs(600, 2, 3, separation=30), [[1e4, 0]]])).n_components_ == 4
    assert model.fit(blobs(30, 6, 1)).n_components_ == 1


def test_auto_refuses_weights_that_count_for_no_rows_and_warns_at_its_limit():
    for model in (of.GaussianMixture("auto"), of.LatentClasses()):
        with pytest.raises(ValueError, match="counts weights as rows"):
            model.fit(blobs(100, 2, 2), sample_weight=0.01)
    with pytest.warns(UserWarning, match="max_components=2"):
        of.GaussianMixture("auto", max_components=2).fit(blobs(300, 2, 5, separation=30))


def test_auto_finds_two_components_in_old_faithful(device, public_data):
    eruptions = of.scan(public_data / "uci/old_faithful_geyser.csv", exclude=["kind"])
    assert of.GaussianMixture("auto", random_state=0, device=device).fit(eruptions).n_components_ == 2


def test_a_warm_start_goes_on_from_the_last_fit(plain_device):
    rows = blobs(500, 3, 3, np.float64, separation=1)
    options = {"tol": 0, "random_state": 0, "standardize": True, "device": plain_device}
    model = of.GaussianMixture(3, max_iter=2, warm_start=True, **options).fit(rows).fit(rows).fit(rows)
    assert_close(model, of.GaussianMixture(3, max_iter=6, **options).fit(rows), 1e-9, PARAMETERS[:-1])
    with pytest.raises(ValueError, match="means_ has shape"):
        model.fit(rows[:, :2])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_samples_have_the_models_moments(covariance):
    rows = blobs(500, 2, 2, separation=9) @ np.array([[3, 1], [0, 2]])
    model = of.GaussianMixture(2, covariance_type=covariance, standardize=True, random_state=0).fit(rows)
    drawn, components = model.sample(100_000)
    np.testing.assert_allclose(np.bincount(components) / len(drawn), model.weights_, atol=0.01)
    np.testing.assert_allclose(drawn[components == 1].mean(axis=0), model.means_[1], atol=0.05)
    spread = model.covariances_ if covariance == "tied" else model.covariances_[1]
    expected = spread if spread.ndim == 2 else np.eye(2) * spread
    np.testing.assert_allclose(np.cov((drawn[components == 1] / model.scale_).T), expected, atol=0.03 * expected.max())


def test_verbose_prints_the_bound_at_its_interval(capsys):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(ConvergenceWarning):
        model = of.GaussianMixture(3, tol=0, max_iter=7, verbose=1, verbose_interval=3, random_state=0).fit(rows)
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Iteration")]
    assert lines == [f"Iteration {step}, lower bound = {model.lower_bounds_[step - 1]:.8f}" for step in (3, 6)]


def test_it_warns_if_it_has_not_converged_and_may_take_no_iteration():
    rows = blobs(300, 2, 3, separation=1)
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        assert not of.GaussianMixture(3, max_iter=2, tol=0).fit(rows).converged_
    start = start_for(rows, 3, "full", 0)
    model = of.GaussianMixture(**start).fit(rows)
    np.testing.assert_allclose(model.precisions_, start["precisions_init"])
    assert model.n_iter_ == 0


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"n_components": 11}, "n_samples=10, n_components=11"),
        ({"weights_init": [0.5, 0.6]}, "sum to 1"),
        ({"weights_init": [1.5, -0.5]}, "not negative"),
        ({"means_init": [[0, 0]]}, r"needs \(2, 2\)"),
        ({"means_init": [[0, 0], [np.nan, 0]]}, "must be finite"),
        ({"precisions_init": [[[1, 2], [0, 1]]] * 2}, "symmetric"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive definite"),
        ({"n_components": "auto", "means_init": [[0, 0]]}, "need a number"),
        ({"n_components": 10, "reg_covar": 0}, "Raise reg_covar"),
    ],
)
def test_bad_parameters_leave_the_earlier_model(plain_device, parameters, words):
    rows = blobs(10, 2, 2)
    model = of.GaussianMixture(2, device=plain_device).fit(rows)
    before = model.means_
    with pytest.raises(ValueError, match=words):
        model.set_params(**parameters).fit(rows)
    assert model.means_ is before


def test_a_warm_start_needs_the_same_kind_of_covariance():
    rows = blobs(200, 2, 2)
    model = of.GaussianMixture(2, covariance_type="diag", warm_start=True).fit(rows)
    with pytest.raises(of.Error, match="covariance_type of the last fit, 'diag'"):
        model.set_params(covariance_type="tied").fit(rows)
