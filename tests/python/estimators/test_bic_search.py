"""The number that "auto" chooses, against a fit of every number."""

import warnings

import numpy as np
import pytest

import orefold as of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def around(centres, rows_each, seed=0):
    rows = np.repeat(np.asarray(centres, float), rows_each, axis=0)
    return rows + np.random.default_rng(seed).normal(size=rows.shape)


def grid(side, rows_each):
    return around(9 * np.indices((side, side)).reshape(2, -1).T, rows_each)


@pytest.mark.parametrize("side", [2, 3, 5, 6])
def test_every_blob_of_a_grid_is_found_in_few_fits(plain_device, side):
    for seed in range(3):
        model = of.GaussianMixture("auto", random_state=seed, device=plain_device).fit(grid(side, 50))
        assert model.n_components_ == side**2 == model.bics_.argmin() + 1
        assert np.isfinite(model.bics_).sum() <= 22


def test_a_grid_is_found_among_dropped_rows_and_with_weights(device):
    rows = grid(5, 200).astype(np.float32)
    rows[::9, 0] = np.nan
    weights = np.random.default_rng(1).integers(2, size=len(rows))
    model = of.GaussianMixture("auto", on_missing="drop", standardize=True, random_state=0, device=device)
    assert model.fit(rows, sample_weight=weights).n_components_ == 25


def test_latent_classes_find_a_grid(plain_device):
    model = of.LatentClasses(max_classes=40, n_init=1, random_state=0, device=plain_device)
    assert model.fit(grid(5, 40)).n_classes_ == 25


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_blobs_get_the_number_and_the_fit_of_an_exhaustive_search(seed):
    rows = around(np.random.default_rng(seed).uniform(-11, 11, (15, 2)), 80)
    fits = [of.GaussianMixture(count, random_state=seed).fit(rows) for count in range(1, 25)]
    bics = np.array([fit.bic(rows) for fit in fits])
    model = of.GaussianMixture("auto", random_state=seed).fit(rows)
    np.testing.assert_array_equal(model.means_, fits[bics.argmin()].means_)
    assert model.bics_.min() == pytest.approx(bics.min())


@pytest.mark.parametrize(("count", "rows_each", "columns"), [(1, 40, 2), (1, 40_000, 2), (2, 1500, 20), (3, 300, 3)])
def test_few_blobs_need_few_fits(count, rows_each, columns):
    model = of.GaussianMixture("auto", random_state=0).fit(around(40 * np.eye(count, columns), rows_each))
    assert model.n_components_ == count
    assert len(model.bics_) <= 6


def test_rounded_values_do_not_each_get_a_component():
    ages = (4 * around([[8], [14]], 3000)).round()
    assert of.GaussianMixture("auto", random_state=0).fit(ages).n_components_ == 2


def test_a_number_whose_fit_is_singular_is_passed_over():
    rows = around([[0, 0], [30, 0]], 4)
    with pytest.raises(ValueError, match="singular"):
        of.GaussianMixture(4, reg_covar=0, random_state=0).fit(rows)
    model = of.GaussianMixture("auto", reg_covar=0, random_state=0).fit(rows)
    assert model.bics_[3] == np.inf
    assert model.bics_.min() == pytest.approx(model.bic(rows))


def test_threads_and_memory_change_no_bit():
    fits = []
    for settings in ({"threads": 1}, {"threads": 3, "memory_limit": "16MB"}):
        with of.config(**settings):
            fits.append(of.GaussianMixture("auto", random_state=0, device="cpu").fit(grid(5, 250)))
    np.testing.assert_array_equal(fits[0].bics_, fits[1].bics_)
    np.testing.assert_array_equal(fits[0].covariances_, fits[1].covariances_)


def test_only_a_choice_at_the_edge_warns():
    with pytest.warns(UserWarning, match="k=12, at the edge .* max_classes=12"):
        of.LatentClasses(max_classes=12, random_state=0).fit(around(20 * np.arange(16)[:, None], 60))
    with warnings.catch_warnings(action="error"):
        assert of.GaussianMixture("auto", max_components=5, random_state=0).fit(grid(2, 50)).n_components_ == 4


@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_ratings_get_no_component_for_each_value(covariance, plain_device):
    ratings = np.random.default_rng(5).normal(3, 1, (800, 3)).round()
    for seed in range(4):
        model = of.GaussianMixture("auto", covariance_type=covariance, random_state=seed, device=plain_device)
        assert model.fit(ratings).n_components_ == 1
        assert model.fit(np.vstack([ratings, ratings + 5]) / 10).n_components_ == 2


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_flags_beside_two_groups_get_no_components(share, plain_device):
    random = np.random.default_rng(6)
    rows = np.hstack([around(np.array([[0, 0], [7, 7]]), 1500), random.random((3000, 3)) < share])
    for seed in range(3):
        assert of.GaussianMixture("auto", random_state=seed, device=plain_device).fit(rows).n_components_ == 2


def test_rounded_columns_are_judged_with_more_variance(device):
    rows = np.random.default_rng(7).integers(0, 5, (400, 2)) * [1, 0.25]
    model = of.GaussianMixture("auto", reg_covar=0, random_state=0, device=device).fit(rows)
    covariance = np.cov(rows.T, bias=True) + np.diag([1, 0.25**2]) / (2 * np.pi)
    deviance = len(rows) * np.linalg.slogdet(2 * np.pi * np.e * covariance)[1]
    assert model.bics_[0] == pytest.approx(deviance + 5 * np.log(len(rows)))
