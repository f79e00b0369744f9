"""What sets each class of a fitted model apart from the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold._categories import Categories

Floats = NDArray[np.float64]


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _of_numbers(weights: Floats, means: Floats, variances: Floats) -> Iterator[tuple[float, str]]:
    mean = weights @ means
    variance = weights @ (variances + (means - mean) ** 2)
    for own_mean, own_variance in zip(means, variances, strict=True):
        ratio = own_variance / variance
        influence = (ratio + (own_mean - mean) ** 2 / variance - 1 - np.log(ratio)) / 2
        own, overall = (
            f"{number_text(m)} ± {number_text(v**0.5)}" for m, v in ((own_mean, own_variance), (mean, variance))
        )
        yield influence, f"{own} (overall {overall})"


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
    categories: Categories,
    probabilities: Floats,
) -> pa.Table:
    rows = []
    first = 0
    for position, name in enumerate(names):
        if values := categories.get(name):
            found = _of_categories(weights, values, probabilities[:, first : first + len(values)])
            first += len(values)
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
