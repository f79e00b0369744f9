"""The CPU away from the targets' shapes: few and many columns, clusters and rows, float64, and skewed real data."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.cluster
import sklearn.mixture
import sklearn.naive_bayes
import sklearn.neural_network
import sklearn.tree

import orefold as of
from benchmarks import workloads
from benchmarks.comparisons import Comparison, sweep
from benchmarks.harness import Run
from benchmarks.jobs import cube, itemsets, kmeans, mlp, neighbors, trees

Shape = tuple[int, int, int] | tuple[int, int, int, type]  # Rows, columns, groups, and a type other than float32.


def tables(run: Run, shapes: list[Shape], real_groups: tuple[int, ...] = ()) -> Iterator[tuple[str, Any, Any, int]]:
    """A title, rows, labels and the number of groups: for each shape, and then for the real data."""
    for count, columns, groups, *kind in shapes:
        rows, labels = workloads.labelled_blobs(count, columns, groups)
        title = f"{count:,} x {columns}, k={groups}" + ", float64" * len(kind)
        yield title, rows.astype(*kind) if kind else rows, labels, groups
    for name, read in {"NSL-KDD": workloads.traffic, "flights": workloads.flights}.items():
        rows, labels = read(run.data)
        order = np.random.default_rng(0).permutation(len(rows))
        for groups in real_groups:
            yield f"{name}, k={groups}" if groups else name, rows[order], labels[order], groups


def is_close(ours: Any, theirs: Any, tolerance: float = 1e-3) -> bool:
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance))


def is_as_tight(rows: Any, ours: of.KMeans, theirs: Any) -> bool:
    sample = rows[:: 1 + len(rows) * len(theirs) * rows.shape[1] // 10**9][:20_000]
    inertias = [kmeans.nearest_in_float64(sample, centres)[1] for centres in (ours.cluster_centers_, theirs)]
    return inertias[0] <= 1.1 * inertias[1]


@sweep("sweep-kmeans")
def _kmeans(run: Run) -> Iterator[Comparison]:
    widths = (1, 2, 4, 5, 8, 16, 64, 256, 2000)
    shapes: list[Shape] = [(min(200_000, 10**7 // width), width, 32) for width in widths]
    shapes += [(200_000, 16, 2), (200_000, 16, 8), (20_000, 500, 2), (100_000, 8, 256), (50_000, 16, 2000)]
    shapes += [(40_000, 2, 20_000), (40_000, 16, 20_000), (4000, 2000, 500)]
    shapes += [(count, 8, 8) for count in (100, 1000, 10_000, 2_000_000)]
    shapes += [(200_000, 3, 100, np.float64), (200_000, 32, 23, np.float64), (20_000, 256, 256, np.float64)]
    for title, rows, _, clusters in tables(run, shapes, (5, 200)):
        peers = {
            "scikit-learn": partial(kmeans.scikit_learn, rows, clusters),
            "the Intel extension": partial(kmeans.intel_extension, rows, clusters, run.threads),
        }
        if rows.dtype == np.float32:
            peers["faiss"] = partial(kmeans.faiss_kmeans, rows, clusters, run.threads)
        yield Comparison(title, partial(kmeans.fit, rows, clusters, "cpu"), peers, partial(is_as_tight, rows))


@sweep("sweep-seeded")
def _seeded_kmeans(run: Run) -> Iterator[Comparison]:
    """With every default, so that seeding counts."""

    def inertia(kind: Any, rows: Any, clusters: int) -> float:
        return kind(clusters, random_state=0).fit(rows).inertia_

    shapes: list[Shape] = [(100, 4, 3), (2000, 8, 8), (100_000, 1, 5), (100_000, 16, 2), (5000, 1000, 20)]
    shapes += [(20_000, 16, 1000), (10_000, 2, 5000)]
    for title, rows, _, clusters in tables(run, shapes, (5, 100)):
        ours, theirs = (partial(inertia, kind, rows, clusters) for kind in (of.KMeans, sklearn.cluster.KMeans))
        yield Comparison(title, ours, {"scikit-learn": theirs}, lambda ours, theirs: ours <= 1.2 * theirs)


@sweep("sweep-mixture")
def _mixtures(run: Run) -> Iterator[Comparison]:
    def bound(kind: Any, rows: Any, groups: int, covariance: str) -> float:
        precisions = 1 / rows.var(axis=0, dtype=np.float64).clip(1)
        start = {
            "spherical": np.full(groups, precisions.min()),
            "diag": np.tile(precisions, (groups, 1)),
            "tied": np.diag(precisions),
            "full": np.tile(np.diag(precisions), (groups * (covariance == "full"), 1, 1)),
        }[covariance]
        given = {"weights_init": np.full(groups, 1 / groups), "means_init": rows[:groups], "precisions_init": start}
        model = kind(groups, covariance_type=covariance, max_iter=5, tol=0, reg_covar=1e-2, **given)
        return model.fit(rows).lower_bound_

    simple: list[Shape] = [(100, 4, 3), (100_000, 1, 2), (100_000, 2, 8), (20_000, 16, 500), (5000, 2000, 10)]
    simple += [(50_000, 32, 23, np.float64)]
    dense: list[Shape] = [(100, 4, 3), (100_000, 1, 2), (100_000, 2, 8), (20_000, 8, 200), (10_000, 128, 8)]
    dense += [(5000, 1000, 2, np.float64), (20_000, 32, 23, np.float64)]
    for covariance, shapes in {"spherical": simple[-2:], "diag": simple, "tied": dense, "full": dense}.items():
        for title, rows, _, groups in tables(run, shapes, (8,)):
            kinds = of.GaussianMixture, sklearn.mixture.GaussianMixture
            ours, theirs = (partial(bound, kind, rows, groups, covariance) for kind in kinds)
            yield Comparison(
                f"{covariance}, {title}", ours, {"scikit-learn": theirs}, partial(is_close, tolerance=0.01)
            )


def _fit_and_predict(title: str, ours: Any, theirs: Any, rows: Any, labels: Any, fitted: str) -> Iterator[Comparison]:
    def fit(model: Any) -> Any:
        return getattr(model.fit(rows, labels), fitted)

    yield Comparison(f"fit, {title}", partial(fit, ours), {"scikit-learn": partial(fit, theirs)}, is_close)
    predictions = partial(ours.predict, rows), {"scikit-learn": partial(theirs.predict, rows)}
    yield Comparison(f"predict, {title}", *predictions, lambda ours, theirs: np.mean(ours == theirs) > 0.9)


@sweep("sweep-bayes")
def _bayes(run: Run) -> Iterator[Comparison]:
    shapes: list[Shape] = [(100, 4, 3), (1_000_000, 1, 2), (200_000, 16, 2), (5000, 2000, 10), (20_000, 16, 2000)]
    for title, rows, labels, _ in tables(run, [*shapes, (100_000, 32, 23, np.float64)], (0,)):
        yield from _fit_and_predict(title, of.GaussianNB(), sklearn.naive_bayes.GaussianNB(), rows, labels, "theta_")
    random = np.random.default_rng(0)
    for count, words, classes in ((100, 1000, 2), (20_000, 50_000, 20), (20_000, 2**20, 20), (200_000, 10_000, 2)):
        columns = (words * random.random((count, 50)) ** 3).astype(np.int32).ravel()
        rows = scipy.sparse.csr_array((np.ones(len(columns)), (np.arange(count).repeat(50), columns)), (count, words))
        models = of.MultinomialNB(), sklearn.naive_bayes.MultinomialNB()
        title = f"{count:,} x {words:,} sparse counts, k={classes}"
        yield from _fit_and_predict(title, *models, rows, random.integers(classes, size=count), "feature_log_prob_")


def _is_as_near(references: Any, queries: Any, ours: Any, theirs: Any) -> bool:
    ours, theirs = (
        np.linalg.norm(references[found[:100, -1]] - queries[:100].astype(float), axis=1) for found in (ours, theirs)
    )
    return is_close(ours, theirs, 1e-2)


@sweep("sweep-neighbors")
def _neighbors(run: Run) -> Iterator[Comparison]:
    shapes: list[Shape] = [(min(100_000, 2 * 10**7 // width), width, 10) for width in (1, 2, 8, 16, 24, 64, 2000)]
    shapes += [(50_000, 32, 1), (50_000, 32, 200), (50_000, 32, 20_000), (50_000, 3, 2000)]
    shapes += [(100, 8, 5), (2000, 8, 5), (2000, 64, 5), (1_000_000, 16, 10), (50_000, 128, 10, np.float64)]
    for title, rows, _, k in tables(run, shapes, (10,)):
        queries, references = np.split(rows, [min(1000, len(rows) // 4)])
        arguments = references, queries, k
        peers = {
            "scikit-learn": partial(neighbors.scikit_learn, *arguments, run.threads, "auto"),
            "the Intel extension": partial(neighbors.intel_extension, *arguments, run.threads),
        }
        if rows.dtype == np.float32:
            peers["faiss"] = partial(neighbors.faiss_flat, *arguments, run.threads)
        yield Comparison(
            title, partial(neighbors.orefold, *arguments), peers, partial(_is_as_near, references, queries)
        )


@sweep("sweep-tree")
def _trees(run: Run) -> Iterator[Comparison]:
    shapes: list[Shape] = [(100, 4, 3), (2000, 8, 3), (200_000, 1, 2), (2000, 2000, 2), (50_000, 16, 10)]
    shapes += [(10_000, 8, 2000), (50_000, 16, 2, np.float64)]
    for title, rows, labels, _ in tables(run, shapes, (0,)):
        models = of.DecisionTreeClassifier(), sklearn.tree.DecisionTreeClassifier(random_state=0)
        ours, theirs = (partial(model.fit, rows, labels) for model in models)
        yield Comparison(
            f"fit, {title}",
            ours,
            {"scikit-learn": theirs},
            lambda *fits: is_close(*map(trees.leaves_impurity, fits)),
        )
        ours, theirs = (partial(model.predict, rows) for model in models)
        yield Comparison(
            f"predict, {title}", ours, {"scikit-learn": theirs}, lambda *both: np.equal(*both).mean() > 0.9
        )


@sweep("sweep-mlp")
def _networks(run: Run) -> Iterator[Comparison]:
    jobs: list[tuple[Shape, tuple[int, ...], int]] = [
        ((100, 4, 3), (100,), 100),
        ((50_000, 1, 2), (8,), 200),
        ((5000, 2000, 10), (100,), 200),
        ((10_000, 16, 2000), (100,), 200),
        ((2000, 32, 10), (100,), 1),
        ((5000, 64, 10), (1024, 1024), 200),
        ((20_000, 64, 10), (512, 512), 4096),
        ((10_000, 256, 10, np.float64), (256, 256), 200),
    ]
    for shape, hidden, batch in jobs:
        title, rows, labels, _ = next(tables(run, [shape]))
        fits = [partial(mlp.fit, library, rows, labels, hidden, batch) for library in (of, sklearn.neural_network)]
        title += f", {hidden}, batch {batch}"
        yield Comparison(
            title, fits[0], {"scikit-learn": fits[1]}, lambda ours, theirs: ours.loss_ < 1.3 * theirs.loss_
        )


@sweep("sweep-cube")
def _cubes(run: Run) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    shapes = [(100, 3, 4), (10_000, 3, 20), (4_000_000, 1, 2), (4_000_000, 1, 20_000), (4_000_000, 1, 10**9)]
    shapes += [(4_000_000, 3, 20), (1_000_000, 15, 2), (1_000_000, 24, 100)]
    for count, dimensions, members in shapes:
        log = {f"d{number}": random.integers(members, size=count) for number in range(dimensions)}
        for sizes in (random.integers(10**6, size=count), random.lognormal(size=count)):
            log["bytes"] = sizes
            title = f"{count:,} x {dimensions}, {members:,} members, {sizes.dtype}"
            peers = cube.cpu_peers(log, run.threads)
            yield Comparison(
                title, partial(cube.build, log, "cpu"), peers, lambda ours, theirs: ours.info()["cells"] == len(theirs)
            )


@sweep("sweep-itemsets")
def _itemsets(run: Run) -> Iterator[Comparison]:
    for name, supports in {"chess": (0.95, 0.7), "mushroom": (0.5, 0.15), "retail": (0.05, 0.001)}.items():
        whole = itemsets.read_lists(run, name)
        for lists in (whole[:: len(whole) // 100], whole):
            for least in (max(round(support * len(lists)), 2) for support in supports):
                peers = {one: partial(itemsets.pyfim, one, lists, least, "all") for one in ("eclat", "fpgrowth")}
                yield Comparison(
                    f"{len(lists):,} baskets of {name}, count {least}",
                    partial(of.frequent_itemsets, lists, min_count=least),
                    peers,
                    lambda ours, theirs: len(theirs) <= len(ours) <= 2 * len(theirs) + 1,
                )
