"""k-means, neighbours and the SVD on TF-IDF, timed as the whole public call."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.cluster
import sklearn.decomposition
import sklearn.neighbors
from sklearn.feature_extraction.text import TfidfTransformer

import orefold as of
from benchmarks.harness import JOBS, Run, Timing, show, show_target

DOCUMENTS, WORDS, TOPICS = 200_000, 50_000, 100
CLUSTERS = COMPONENTS = 100
QUERIES = 2000


@functools.cache
def tfidf(documents: int = DOCUMENTS, words: int = WORDS) -> Any:
    """A document has about 150 words. They follow Zipf's law, and a third of them do so in its topic's own order."""
    random = np.random.default_rng(0)
    owners = np.repeat(np.arange(documents, dtype=np.int32), random.lognormal(4.9, 0.5, documents).astype(int))
    ranks = np.exp(random.uniform(np.log(20), np.log(words + 20), len(owners))).astype(np.int32) - 20
    orders = np.array([random.permutation(words) for _ in range(TOPICS + 1)], np.int32)
    columns = orders[np.where(random.random(len(owners)) < 1 / 3, owners % TOPICS, TOPICS), ranks]
    counts = scipy.sparse.csr_matrix((np.ones(len(owners)), (owners, columns)), (documents, words))
    return TfidfTransformer().fit_transform(counts)


def compare(run: Run, ours: Callable[[], Any], theirs: Callable[[], Any]) -> tuple[Timing[Any], Timing[Any]]:
    """The peer takes up to minutes, and is timed once."""
    own, started = run.time(ours), time.perf_counter()
    result = theirs()
    peer = Timing(time.perf_counter() - started, result)
    show("Orefold", f"{own.seconds:.3f} s")
    show("scikit-learn", f"{peer.seconds:.3f} s")
    ratio = peer.seconds / own.seconds
    show_target("against the peer", f"{ratio:.2f}x", "3x", ratio >= 3)
    return own, peer


def default_kmeans(device: str, run: Run) -> None:
    rows = tfidf()
    ours, theirs = compare(
        run,
        lambda: of.KMeans(CLUSTERS, random_state=0, device=device).fit(rows),
        lambda: sklearn.cluster.KMeans(CLUSTERS, random_state=0).fit(rows),
    )
    show("iterations", f"{ours.result.n_iter_} against {theirs.result.n_iter_}")
    run.check("our inertia is at most 0.5% above theirs", ours.result.inertia_ <= 1.005 * theirs.result.inertia_)


def kmeans_iterations(device: str, run: Run) -> None:
    """Five iterations from the same start."""
    rows = tfidf()
    start = np.vstack([rows[7 * first : 7 * first + 7].toarray().mean(axis=0) for first in range(CLUSTERS)])
    start += np.random.default_rng(0).random(start.shape) / WORDS
    ours, theirs = compare(
        run,
        lambda: of.KMeans(CLUSTERS, init=start, max_iter=5, tol=0, device=device).fit(rows),
        lambda: sklearn.cluster.KMeans(CLUSTERS, init=start, max_iter=5, tol=0).fit(rows),
    )
    show("iterations", f"{ours.result.n_iter_} against {theirs.result.n_iter_}")
    run.check("the inertias agree", np.isclose(ours.result.inertia_, theirs.result.inertia_, 1e-6))


def neighbors(device: str, run: Run) -> None:
    rows = tfidf()
    options: dict[str, Any] = {"n_neighbors": 10, "metric": "cosine"}
    ours, theirs = compare(
        run,
        lambda: of.NearestNeighbors(**options, device=device).fit(rows).kneighbors(rows[:QUERIES]),
        lambda: sklearn.neighbors.NearestNeighbors(**options, n_jobs=run.threads).fit(rows).kneighbors(rows[:QUERIES]),
    )
    run.check("the neighbours are the same", np.array_equal(ours.result[1], theirs.result[1]))


def svd(device: str, run: Run) -> None:
    rows = tfidf()
    ours, theirs = compare(
        run,
        lambda: of.TruncatedSVD(COMPONENTS, device=device).fit_transform(rows),
        lambda: sklearn.decomposition.TruncatedSVD(COMPONENTS, random_state=0).fit_transform(rows),
    )
    kept, peers = (np.square(each.result).sum() for each in (ours, theirs))
    run.check("we keep at least 99.5% of the squares that they do", kept >= 0.995 * peers)


for _name, _device in (("cpu", "cpu"), ("gpu", "cuda")):
    JOBS[f"sparse-kmeans-{_name}"] = functools.partial(default_kmeans, _device)
    JOBS[f"sparse-lloyd-{_name}"] = functools.partial(kmeans_iterations, _device)
    JOBS[f"sparse-neighbors-{_name}"] = functools.partial(neighbors, _device)
    JOBS[f"sparse-svd-{_name}"] = functools.partial(svd, _device)
