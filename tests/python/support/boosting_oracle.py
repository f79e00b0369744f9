"""Plain NumPy that reads a boosted model's saved arrays, routes rows, and works out SHAP values by their definition."""

import itertools
import math

import numpy as np


def bins_of(model, rows):
    """The rows have numbers alone."""
    edges = np.split(model._edges, model._edge_starts[1:-1])
    return np.column_stack(
        [
            np.where(np.isnan(column), len(own) + 1, np.searchsorted(own, column))
            for column, own in zip(rows.T, edges, strict=True)
        ]
    )


class Tree:
    def __init__(self, model, number):
        nodes = slice(*model._tree_starts[number : number + 2])
        self.columns, self.left, self.values = model._columns[nodes], model._left[nodes], model._values[nodes]
        self.rows, self.gains = model._rows[nodes], model._gains[nodes]
        self.left_bins = (
            np.unpackbits(model._left_bins.reshape(-1, 4)[nodes].view(np.uint8), axis=1, bitorder="little") > 0
        )

    def members(self, bins):
        """Returns a mask of the rows for each node."""
        masks = np.ones((len(self.columns), len(bins)), bool)
        for node in np.flatnonzero(self.columns >= 0):
            goes_left = self.left_bins[node, bins[:, self.columns[node]]]
            masks[self.left[node] : self.left[node] + 2] = masks[node] & goes_left, masks[node] & ~goes_left
        return masks

    def predict(self, bins):
        return self.values[self.columns < 0] @ self.members(bins)[self.columns < 0]

    def paths(self, node=0, above=frozenset()):
        if self.columns[node] < 0:
            return [above]
        return [path for side in (0, 1) for path in self.paths(self.left[node] + side, above | {self.columns[node]})]

    def expectation(self, bins, known, node=0):
        """Columns that are not known are averaged over by the training rows' shares."""
        column, left = self.columns[node], self.left[node]
        if column < 0:
            return self.values[node]
        if column in known:
            return self.expectation(bins, known, left + (not self.left_bins[node, bins[column]]))
        return (
            sum(self.rows[child] * self.expectation(bins, known, child) for child in (left, left + 1)) / self.rows[node]
        )


def trees_of(model):
    return [Tree(model, number) for number in range(len(model._tree_starts) - 1)]


def shapley_values(trees, baseline, bins):
    count = len(bins)
    subsets = [frozenset(some) for size in range(count + 1) for some in itertools.combinations(range(count), size)]
    worth = {known: baseline + sum(tree.expectation(bins, known) for tree in trees) for known in subsets}
    shares = [
        sum(
            (worth[known | {column}] - worth[known]) / count / math.comb(count - 1, len(known))
            for known in subsets
            if column not in known
        )
        for column in range(count)
    ]
    return [*shares, worth[frozenset()]]


def best_gain(bins, missing_bins, gradients, hessians, least_rows, l2):
    """Tries every threshold, with the missing values on either side."""

    def score(mask):
        return gradients[mask].sum() ** 2 / (hessians[mask].sum() + l2)

    sides = (
        (column <= last) & (column != missing) | (column == missing) & with_missing
        for column, missing in zip(bins.T, missing_bins, strict=True)
        for last in range(missing)
        for with_missing in (False, True)
    )
    allowed = (left for left in sides if min(left.sum(), (~left).sum()) >= least_rows)
    return max((score(left) + score(~left) - score(left | ~left) for left in allowed), default=0)
