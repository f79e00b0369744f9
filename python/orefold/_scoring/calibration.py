"""This module compares the probabilities that a classifier gives with how often they come true."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold._data.long_arrays import pieces_of
from orefold._scoring.predictions import Predictions, ScoredRows

_BINS = 10
_UNIT = 1 << 20  # Probabilities are summed as whole multiples of its inverse, so that their order does not matter.


class Calibration(NamedTuple):
    """This has an entry for each tenth of the range of probabilities that holds some rows."""

    rows: NDArray[np.int64]
    predicted: NDArray[np.float64]  # This is the mean probability.
    observed: NDArray[np.float64]  # This share of the rows has the class.


def calibration_of(probabilities: ScoredRows, classes: Sequence[Any]) -> Calibration:
    """Bins the probability of the second of two classes, or with more classes that of each row's likeliest."""
    totals = np.sum(probabilities.each(functools.partial(_bin_totals, tuple(classes))), axis=0)
    rows, units, hits = totals[:, totals[0] > 0]
    return Calibration(rows, units / _UNIT / rows, hits / rows)


def _bin_totals(classes: tuple[Any, ...], part: Predictions) -> NDArray[np.int64]:
    codes = part.truth.among(np.array(classes, dtype=object)).codes
    totals = np.zeros((3, _BINS), np.int64)
    for first, piece in pieces_of(part.predicted):
        is_kept = ~np.isnan(piece[:, 0])
        shares, truth = piece[is_kept].astype(np.float64), codes[first : first + len(piece)][is_kept]
        chosen = np.ones(len(shares), np.intp) if shares.shape[1] == 2 else shares.argmax(axis=1)
        chances = shares[np.arange(len(shares)), chosen]
        bins = np.minimum(chances * _BINS, _BINS - 1).astype(np.intp)
        for total, weights in zip(totals, (None, np.rint(chances * _UNIT), chosen == truth), strict=True):
            total += np.bincount(bins, weights, _BINS).astype(np.int64)
    return totals
