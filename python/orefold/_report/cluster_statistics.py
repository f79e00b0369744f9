"""This module reads the rows once more, for each cluster's means and shares, and for a sample to draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold._config import without_notes
from orefold._data.arrays import page_out
from orefold._data.categories import with_categories
from orefold._data.file_scan import Scan
from orefold._data.inputs import Rows
from orefold._data.vectors import with_vectors_as_columns
from orefold._report.plots import Floats
from orefold._sources.base import NUMBERS

MOST_CATEGORIES = 200

_SAMPLE_ROWS = 3000
_SAMPLE_VALUES = 1 << 22


class ClusterStatistics(NamedTuple):
    """These statistics describe each group by feature: a column of numbers, or one value of a categorical column."""

    names: list[str]
    is_share: NDArray[np.bool_]
    means: Floats  # It is indexed by [group][feature].
    overall: Floats
    spreads: Floats
    sample: Floats  # A missing value is NaN.
    sample_groups: NDArray[np.intp]


class _NumberAccumulator:
    """The accumulator sums a column of numbers by group."""

    def __init__(self, name: str, groups: int) -> None:
        self.names = [name]
        self._sums = np.zeros((3, groups))
        self._origin: float | None = None  # The origin lies near the values, so that their squares keep their digits.

    def add(self, values: Floats, groups: NDArray[np.intp]) -> None:
        if len(values):
            self._origin = float(values[0]) if self._origin is None else self._origin
            for power, sums in enumerate(self._sums):
                sums += np.bincount(groups, (values - self._origin) ** power, len(sums))

    def results(self) -> tuple[Floats, Floats, Floats]:
        count, total, squares = self._sums.sum(axis=1, keepdims=True)
        origin, mean = self._origin or 0, total / count
        return (self._sums[1] / self._sums[0] + origin)[:, None], mean + origin, np.sqrt(abs(squares / count - mean**2))

    def features(self, values: Floats) -> Floats:
        return values[:, None]


class _CategoryAccumulator:
    """The accumulator counts a column's categories by group."""

    def __init__(self, name: str, groups: int, values: Sequence[Any]) -> None:
        self.names = [f"{name} = {value}" for value in values]
        self._counts = np.zeros((groups, len(values)))

    def add(self, codes: Floats, groups: NDArray[np.intp]) -> None:
        np.add.at(self._counts, (groups, codes.astype(int)), 1)

    def results(self) -> tuple[Floats, Floats, Floats]:
        """Returns the shares by group and overall, and their spread.

        That is taken as a fair coin's, or a rare value would outweigh the rest.
        """
        overall = self._counts.sum(axis=0) / self._counts.sum()
        return self._counts / self._counts.sum(axis=1, keepdims=True), overall, np.full(len(overall), 0.5)

    def features(self, codes: Floats) -> Floats:
        return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(len(self.names)))


def cluster_statistics(
    source: Scan, rows: Rows, labels: NDArray[Any], group_of: NDArray[np.intp]
) -> ClusterStatistics | None:
    """Reads the statistics, or returns `None` if every column has too many categories.

    `group_of` maps labels to groups.
    """
    names = [name for name in rows.shown_names if len(rows.categories.get(name, ())) <= MOST_CATEGORIES]
    if not names:
        return None
    count = int(group_of.max()) + 1
    categories = {name: rows.categories[name] for name in names if name in rows.categories}
    tallies = [
        _CategoryAccumulator(name, count, categories[name]) if categories.get(name) else _NumberAccumulator(name, count)
        for name in names
    ]
    features = [name for tally in tallies for name in tally.names]
    size = min(len(labels), _SAMPLE_ROWS, max(_SAMPLE_VALUES // len(features), 10))
    chosen = np.sort(np.random.default_rng(0).choice(len(labels), size, replace=False))
    chosen = chosen[labels[chosen] >= 0]
    pieces, first = [], 0
    with without_notes():
        whole = with_vectors_as_columns(source._with_all_columns(), names)
        for batch in with_categories(whole, names, categories)._stream(names, NUMBERS).batches():
            own = labels[first : first + len(batch)]
            picks = chosen[(chosen >= first) & (chosen < first + len(batch))] - first
            piece = []
            for tally, column in zip(tallies, batch.columns, strict=True):
                values = column.cast("float64", safe=False).to_numpy(zero_copy_only=False)
                counts = (own >= 0) & ~np.isnan(values)
                tally.add(values[counts], group_of[own[counts]])
                piece.append(tally.features(values[picks]))
            pieces.append(np.hstack(piece))
            first += len(batch)
            page_out(labels)
    means, overall, spreads = map(np.hstack, zip(*(tally.results() for tally in tallies), strict=True))
    is_share = np.array([isinstance(tally, _CategoryAccumulator) for tally in tallies for _ in tally.names])
    return ClusterStatistics(features, is_share, means, overall, spreads, np.vstack(pieces), group_of[labels[chosen]])
