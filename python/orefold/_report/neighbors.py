"""This module makes the report of `orefold neighbors`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._estimators.profiles import number_text
from orefold._report.page import Report, Section, bars
from orefold._report.plots import curve

_SHOWN_ROWS = 10
_SAMPLE_VALUES = 1 << 22


def neighbors_report(distances: NDArray[Any], references: int) -> Report:
    queries, k = distances.shape
    headline = {"queries": f"{queries:,}", "neighbours for each": f"{k:,}", "rows searched": f"{references:,}"}
    last = np.asarray(distances[:, -1])
    if len(kept := np.flatnonzero(~np.isnan(last))) == 0:
        return Report("Nearest neighbours", headline, [])
    shares = np.linspace(0, 100, 201)
    medians = np.median(distances[kept[:: 1 + len(kept) * k // _SAMPLE_VALUES]], axis=0)
    far = kept[np.argsort(-last[kept], kind="stable")[:_SHOWN_ROWS]]
    sections = [
        Section(
            f"Distance to neighbour {k:,}",
            "A sharp rise at the right marks outliers.",
            curve("share of queries, %", "distance", np.percentile(last[kept], shares), shares),
        ),
        Section("Distance by rank", "The median over the queries.", curve("rank", "distance", medians)),
        Section(
            "Loneliest queries",
            f"By the distance to neighbour {k:,}. Queries count from 0.",
            bars("query", "distance", far.tolist(), last[far].tolist(), list(map(number_text, last[far]))),
        ),
    ]
    return Report("Nearest neighbours", headline, sections)


def radius_report(counts: NDArray[np.int64], radius: float, references: int) -> Report:
    headline = {
        "queries": f"{len(counts):,}",
        "with a neighbour": f"{np.count_nonzero(counts):,}",
        "pairs": f"{counts.sum():,}",
        "rows searched": f"{references:,}",
    }
    title = f"Rows within {number_text(radius)}"
    if not counts.any():
        return Report(title, headline, [])
    shares = np.linspace(0, 100, 201)
    crowded = np.argsort(-counts, kind="stable")[: min(_SHOWN_ROWS, int(np.count_nonzero(counts)))]
    sections = [
        Section(
            "Neighbours of each query",
            "The queries are in the order of their counts.",
            curve("share of queries, %", "neighbours", np.percentile(counts, shares), shares),
        ),
        Section(
            "Queries with the most neighbours",
            "Queries count from 0.",
            bars(
                "query", "neighbours", crowded.tolist(), counts[crowded].tolist(), [f"{n:,}" for n in counts[crowded]]
            ),
        ),
    ]
    return Report(title, headline, sections)
