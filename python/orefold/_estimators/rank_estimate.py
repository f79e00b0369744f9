"""This module estimates how many principal components matter (Minka, "Automatic choice of dimensionality for PCA")."""

import math

import numpy as np

from orefold._errors import InputError
from orefold._estimators.eigenproblems import Floats


def likeliest_rank(variances: Floats, rows: int, features: int) -> int:
    """Returns the rank with the most evidence, by Laplace's approximation. `variances` are those of all components."""
    if rows < features or features < 2:
        raise InputError("n_components='mle' needs two features or more, and at least as many rows.")
    shares = variances / (variances[0] or 1)
    ranks = [rank for rank in range(1, features) if shares[rank - 1] > 1e-15]
    return max(ranks, key=lambda rank: _log_evidence(shares, rank, rows), default=1)


def _log_evidence(variances: Floats, rank: int, rows: int) -> float:
    features, kept = len(variances), variances[:rank]
    noise = max(float(variances[rank:].mean()), 1e-15)
    halves = (features - np.arange(rank)) / 2
    prior = sum(math.lgamma(half) - half * math.log(math.pi) - math.log(2) for half in halves)
    likelihood = -rows / 2 * (np.log(kept).sum() + (features - rank) * math.log(noise))
    angles = features * rank - rank * (rank + 1) / 2
    precisions = 1 / np.pad(kept, (0, features - rank), constant_values=noise)
    one, other = np.triu_indices(rank, 1, features)
    curvatures = rows * (variances[one] - variances[other]) * (precisions[other] - precisions[one])
    if not curvatures.min() > 0:  # Equal variances leave the directions undetermined.
        return -math.inf
    volume = (angles + rank) / 2 * math.log(2 * math.pi) - np.log(curvatures).sum() / 2 - rank / 2 * math.log(rows)
    return float(prior + likelihood + volume)
