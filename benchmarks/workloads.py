"""Seeded inputs."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from orefold._generators.loans import applicants

OFFSET = 100  # Added to every value, it shows which libraries rely on the data being centred.
UNDECIDED = ("identical rows", "duplicates", "one huge column", "far-apart clusters")


@functools.lru_cache(maxsize=1)
def labelled_blobs(rows: int, columns: int, clusters: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Unit Gaussians that overlap so much that Lloyd's algorithm is still moving after 20 iterations."""
    random = np.random.default_rng(0)
    spread = np.float32(10 if columns <= 8 else 3 / np.sqrt(columns))
    centres = spread * random.standard_normal((clusters, columns), np.float32)
    owners = random.integers(0, clusters, rows, np.int32)
    values = random.standard_normal((rows, columns), np.float32)
    pieces = 1 + rows // 1_000_000
    for piece, piece_owners in zip(np.array_split(values, pieces), np.array_split(owners, pieces), strict=True):
        piece += centres[piece_owners]
    return values, owners


def blobs(rows: int, columns: int, clusters: int) -> NDArray[np.float32]:
    return labelled_blobs(rows, columns, clusters)[0]


@functools.lru_cache(maxsize=1)
def loans(rows: int, function: int = 7) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """All nine columns as numbers, with one label in twenty flipped."""
    columns, is_b = applicants(np.random.default_rng(0), rows, function, 0.05)
    return np.stack(list(columns.values()), axis=1, dtype=np.float32), is_b.astype(np.int32)


def undecided_rows(kind: str, rows: int, columns: int) -> Any:
    """On the GPU. Half precision can tell few of them apart."""
    import torch

    torch.manual_seed(0)
    values = torch.randn(rows, columns, device="cuda")
    owners = torch.randint(1 if kind == "identical rows" else 8, (rows,), device="cuda")
    if kind == "one huge column":
        values[:, 0] *= 1e6
        return values
    return values + 1e4 * values[owners] if kind == "far-apart clusters" else values[owners]


@functools.lru_cache(maxsize=1)
def cdn_log(rows: int, seed: int = 0) -> dict[str, NDArray[np.integer]]:
    """Downloads: when, the popular and rare countries, customers and statuses, and the size."""
    random = np.random.default_rng(seed)
    log = {"day": random.integers(0, 30, rows, np.int32), "hour": random.integers(0, 24, rows, np.int32)}
    for name, members in (("country", 200), ("customer", 1000), ("status", 6)):
        shares = np.cumsum(np.arange(1, members + 1) ** -1.1)
        log[name] = np.searchsorted(shares[:-1] / shares[-1], random.random(rows)).astype(np.int32)
    return {**log, "bytes": random.integers(100, 10**7, rows)}


def tabular(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[NDArray[np.float32], NDArray[Any]]:
    """Skewed and correlated columns, with noisy classes that follow thresholds and products of them.

    The rule does not depend on the seed, so another seed gives test rows. With 0 classes, the target is a number.
    """
    rule, random = np.random.default_rng([columns, classes]), np.random.default_rng(seed)
    values = random.standard_normal((rows, columns), np.float32)
    values[:, 1::4] += np.float32(0.7) * values[:, : columns - 1 : 4]
    scores = np.zeros((1 if classes <= 2 else classes, rows), np.float32)
    for score in scores:
        for _ in range(24):
            first, second, third = values[:, rule.integers(0, min(columns, 100), 3)].T.copy()
            weight, threshold = rule.normal(size=2).astype(np.float32)
            score += weight * (np.tanh(first) * (second > threshold) + np.float32(0.4) * np.tanh(second * third))
        score += np.float32(1.5) * random.standard_normal(rows, np.float32)
    values[:, 2::4], values[:, 3::8] = np.exp(values[:, 2::4]), values[:, 3::8].round()
    if classes == 0:
        return values, scores[0]
    return values, (scores[0] > np.median(scores[0]) if classes == 2 else scores.argmax(axis=0)).astype(np.int32)


def text_log(rows: int) -> pa.Table:
    """The downloads as a server logs them: in the order of a month's times, with names, a user and a duration."""
    codes, random = cdn_log(rows), np.random.default_rng(1)
    times = np.datetime64("2026-01-01", "us") + np.sort(random.integers(30 * 86_400, size=rows)).astype("m8[s]")
    patterns = {"country": "C{}", "customer": "customer-{:05}.example.com", "status": "status {}"}
    texts = {name: pa.array(map(form.format, range(1000))).take(codes[name]) for name, form in patterns.items()}
    users, durations = random.integers(rows // 20 + 1, size=rows), random.lognormal(3, 1, rows).round(1)
    return pa.table({"ts": times, **texts, "user": users, "bytes": codes["bytes"], "ms": durations})


def traffic(folder: Path) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """NSL-KDD's 38 numeric columns, which are very skewed and have many equal rows, and its labels as codes."""
    path = folder / "kdd/KDDTrain+_20Percent.txt.gz"
    labels = np.loadtxt(path, str, delimiter=",", usecols=41)
    return np.loadtxt(path, delimiter=",", usecols=[0, *range(4, 41)]), np.unique(labels, return_inverse=True)[1]


def flights(folder: Path) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Six columns of whole numbers with long tails, and each flight's origin as a code."""
    table = pyarrow.csv.read_csv(folder / "cubes/flights.csv.gz").drop_null()
    columns = [table[name] for name in ("month", "dep_time", "dep_delay", "arr_delay", "air_time", "distance")]
    return np.column_stack(columns).astype(np.float64), np.unique(table["origin"], return_inverse=True)[1]
