"""Inputs, and plain float64 answers to compare with."""

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.preprocessing import normalize

TECHNIQUES = [
    "auto",
    "replication",
    "full_locking",
    "optimized_locking",
    "fixed_locking",
    "cache_sensitive_locking",
    "atomic",
]
ADULT = [
    "age",
    "work",
    "weight",
    "education",
    "years",
    "marriage",
    "job",
    "family",
    "race",
    "sex",
    "gain",
    "loss",
    "hours",
    "country",
    "income",
]


def read_adult(path, **options):
    table = pd.read_csv(path, names=ADULT, skipinitialspace=True, comment="|", **options)
    return table.assign(income=table["income"].str.rstrip("."))


def blobs(rows, columns, clusters, dtype=np.float32, seed=0, separation=2.0):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(clusters, columns)) * separation
    return (centres[random.integers(clusters, size=rows)] + random.normal(size=(rows, columns))).astype(dtype)


def documents(rows, words, length=25, topics=6, dtype=np.float64, seed=0):
    """Sparse rows of length 1, as of TF-IDF. Some are empty, some are copies, and many pairs share no word."""
    random = np.random.default_rng(seed)
    counts = random.integers(0, 2 * length, rows)
    owners = np.repeat(np.arange(rows), counts)
    columns = (words * random.random(len(owners)) ** 3 + owners % topics * (words // topics)).astype(int) % words
    matrix = scipy.sparse.csr_matrix((random.uniform(0.5, 2, len(owners)), (owners, columns)), (rows, words))
    order = np.where(random.random(rows) < 0.03, random.integers(rows, size=rows), np.arange(rows))
    return normalize(matrix[order]).astype(dtype).sorted_indices()


def squared_distances(rows, centres):
    """Direct differences in the documented order: column j joins partial sum j % 4."""
    rows, centres = np.asarray(rows, np.float64), np.asarray(centres, np.float64)
    sums = np.zeros((4, len(rows), len(centres)))
    for column in range(rows.shape[1]):
        sums[column % 4] += (rows[:, column, None] - centres[:, column]) ** 2
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


def nearest(references, queries, k):
    """Distances and rows, with ties going to the lowest row."""
    squares = squared_distances(queries, references)
    rows = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, rows, axis=1)), rows


def hard_rows(kind, rows, columns, dtype=np.float32):
    """Inputs on which a filter in half precision or in 16-bit integers decides little, or only just."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(rows, columns))
    if kind == "offset":
        noise += 1000
    elif kind == "identical":
        noise[:] = noise[0]
    elif kind == "duplicates":
        noise = noise[random.integers(3, size=rows)]
    elif kind == "grid":
        noise = random.integers(2, size=noise.shape)
    elif kind == "huge column":
        noise[:, 1] *= 1e6
    elif kind == "far clusters":
        noise += 1e5 * random.normal(size=(4, columns))[random.integers(4, size=rows)]
    elif kind == "outliers":
        noise[random.integers(rows, size=rows // 20)] *= 10.0 ** random.uniform(1, 25, (rows // 20, 1))
    elif kind == "on the bound":
        # Half precision rounds every value of a row the same way and as far as it can, which turns close rows around.
        # The zeros keep the origin where it is.
        lean = random.choice([-1, 1], (rows, 1)) * 2.0**-20 + random.integers(-4, 4, noise.shape) * 2.0**-23
        noise = (1 + random.choice([1, 3, 5], (rows, 1)) * 2.0**-11 + lean) * (random.random((rows, 1)) < 0.3)
    return noise.astype(dtype)


HARD_KINDS = ["offset", "identical", "duplicates", "grid", "huge column", "far clusters", "outliers", "on the bound"]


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
