"""This module finds what sets each class of a fitted model apart from the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_QUADRATURE_NODES = 32


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _spread_text(mean: float, variance: float) -> str:
    deviation = variance**0.5
    return f"{number_text(mean if abs(mean) > 1e-4 * deviation else 0)} ± {number_text(deviation)}"


def _of_numbers(weights: Floats, means: Floats, variances: Floats) -> Iterator[tuple[float, str]]:
    """Yields each class's divergence and summary.

    The divergence is from the mixture itself, by quadrature. One Gaussian in its place would make every class look
    special in a column with a few outliers.
    """
    mean = float(weights @ means)
    overall = _spread_text(mean, float(weights @ (variances + (means - mean) ** 2)))
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    deviations = np.sqrt(variances)
    for label in range(len(weights)):
        with np.errstate(over="ignore", divide="ignore"):
            distances = (means[label] - means + deviations[label] * nodes[:, None]) / deviations
            log_densities = -(distances**2) / 2 - np.log(deviations)
            log_ratios = log_densities[:, label] - np.logaddexp.reduce(log_densities + np.log(weights), axis=1)
        own = _spread_text(means[label], variances[label])
        yield np.average(log_ratios, weights=node_weights), f"{own} (overall {overall})"


def _of_categories(weights: Floats, values: Sequence[Any], probabilities: Floats) -> Iterator[tuple[float, str]]:
    overall = weights @ probabilities
    for own in probabilities:
        terms = own * np.log(own / overall)
        top = terms.argmax()
        yield terms.sum(), f"{values[top]} {own[top]:.0%} (overall {overall[top]:.0%})"


def profiles(
    names: Sequence[str],
    weights: Floats,
    means: Floats,
    variances: Floats,
    discrete: Mapping[str, tuple[Sequence[Any], Floats]],
) -> pa.Table:
    """Returns a row for each class and column.

    `discrete` has the values of each column that is not Gaussian, and each class's probabilities of them.
    """
    rows = []
    for position, name in enumerate(names):
        if name in discrete:
            found = _of_categories(weights, *discrete[name])
        else:
            found = _of_numbers(weights, means[:, position], variances[:, position])
        rows += [
            {
                "class": label,
                "share": weights[label],
                "column": name,
                "influence": max(influence, 0.0),
                "summary": summary,
            }
            for label, (influence, summary) in enumerate(found)
        ]
    return pa.Table.from_pylist(rows).sort_by([("class", "ascending"), ("influence", "descending")])
