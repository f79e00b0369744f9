"""Inputs, and plain float64 answers to compare with."""

import numpy as np

TECHNIQUES = [
    "auto",
    "replication",
    "full_locking",
    "optimized_locking",
    "fixed_locking",
    "cache_sensitive_locking",
    "atomic",
]


def blobs(rows, columns, clusters, dtype=np.float32, seed=0, separation=2.0):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(clusters, columns)) * separation
    return (centres[random.integers(clusters, size=rows)] + random.normal(size=(rows, columns))).astype(dtype)


def squared_distances(rows, centres):
    """Direct differences in the documented order: column j joins partial sum j % 4."""
    rows, centres = np.asarray(rows, np.float64), np.asarray(centres, np.float64)
    sums = np.zeros((4, len(rows), len(centres)))
    for column in range(rows.shape[1]):
        sums[column % 4] += (rows[:, column, None] - centres[:, column]) ** 2
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


def assert_exact(model, rows, weights=None):
    """The labels, sizes and inertia are those of the returned centres."""
    distances = squared_distances(rows, model.cluster_centers_)
    labels = distances.argmin(axis=1)
    shares = distances.min(axis=1) * (1 if weights is None else weights)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(labels, minlength=model.n_clusters))
    np.testing.assert_allclose(model.cluster_inertia_, np.bincount(labels, shares, model.n_clusters), rtol=1e-10)
    np.testing.assert_allclose(model.inertia_, shares.sum(), rtol=1e-10)


def assert_same_fit(first, second):
    ours, theirs = first._fitted_attributes(), second._fitted_attributes()
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_array_equal(value, theirs[name], err_msg=name, strict=True)
