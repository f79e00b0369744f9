"""This module exports mixtures, latent classes and naive Bayes, by the formulas of kernels/densities.hpp."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold._data.arrays import doubles
from orefold._onnx.features import Features
from orefold._onnx.graph import Floats, Graph, Tensor
from orefold._onnx.inputs import Inputs, valid_rows
from orefold._onnx.outputs import Answers, class_answers

_HALF_LOG_TWO_PI = 0.9189385332046728
_ROOT_OF_HALF = math.sqrt(0.5)
_LEAST = 1e-300  # A variance, or the probability of one of two values, counts as no less than this.


class _Bells(NamedTuple):
    """Each array is [class][column]. A number's log-density is `peak - ((number - centre) * factor) ** 2`."""

    centres: Floats
    factors: Floats
    peaks: Floats

    @classmethod
    def gaussian(cls, means: Floats, inverse_deviations: Floats) -> "_Bells":
        return cls(means, inverse_deviations * _ROOT_OF_HALF, _log(inverse_deviations) - _HALF_LOG_TWO_PI)

    def at_zero(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.peaks - (self.centres * self.factors) ** 2


def gaussian_mixture(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    model._predictor()  # This checks the attributes.
    features, kind = Features(graph, model, inputs), model._fitted_covariance()
    means, factors = doubles(getattr(model, "standardized_means_", model.means_)), doubles(model.precisions_cholesky_)
    log_priors = _log(model.weights_)
    if kind in ("diag", "spherical"):
        bells = _Bells.gaussian(means, np.broadcast_to(factors.reshape(len(means), -1), means.shape))
        counts, shares = np.zeros(features.count, np.int32), np.empty((len(means), 0))
        joints = _independent_joints(graph, features.matrix(), log_priors, bells, bells.at_zero(), counts, shares)
    else:
        log_priors = log_priors + (_log(np.diagonal(factors, axis1=-2, axis2=-1)) - _HALF_LOG_TWO_PI).sum(axis=-1)
        squares = _whitened_squares(graph, features.matrix(), means, np.triu(factors) * _ROOT_OF_HALF)
        joints = graph.op("Sub", log_priors, squares)
    return _posterior(graph, features.valid, joints, log_priors)


def latent_classes(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    return _column_classes(graph, model, inputs, (model.weights_, model.means_, model.variances_), allows_gaps=True)


def column_bayes(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    parameters = model.class_prior_, model.theta_, model.var_
    return _column_classes(graph, model, inputs, parameters, allows_gaps=not model._is_gaussian)


def multinomial_bayes(graph: Graph, model: Any, inputs: Inputs) -> Answers:
    model._predictor()  # This checks the attributes.
    counts, log_priors, logs = inputs.matrix(graph), doubles(model.class_log_prior_), doubles(model.feature_log_prob_).T
    is_impossible = np.isneginf(logs)
    joints = graph.op("Add", graph.op("MatMul", counts, np.where(is_impossible, 0, logs)), log_priors)
    if is_impossible.any():  # In the product, a count of zero would make NaN of such a column.
        impossible_counts = graph.op("MatMul", counts, doubles(is_impossible))
        joints = graph.op("Where", graph.op("Greater", impossible_counts, 0.0), -np.inf, joints)
    return _posterior(graph, valid_rows(graph, counts, allows_gaps=False, least=0.0), joints, log_priors)


def _column_classes(
    graph: Graph, model: Any, inputs: Inputs, parameters: tuple[Any, Any, Any], allows_gaps: bool
) -> Answers:
    model._predictor()  # This checks the attributes.
    priors, means, variances = map(doubles, parameters)
    bells = _Bells.gaussian(means, 1 / np.sqrt(np.maximum(variances, _LEAST)))
    if len(two_values := getattr(model, "_two_values", ())):
        bells = _with_two_values(bells, doubles(two_values), doubles(model._high_probabilities))
    at_zero = bells.at_zero()
    if (zero_probabilities := doubles(getattr(model, "_zero_probabilities", ()))).size:
        has_mass, (log_other, log_zero) = ~np.isnan(zero_probabilities), _bernoulli_logs(zero_probabilities)
        bells = bells._replace(peaks=np.where(has_mass, bells.peaks + log_other, bells.peaks))
        at_zero = np.where(has_mass, log_zero, at_zero)
    shares = doubles(getattr(model, "category_probabilities_", np.empty((len(priors), 0))))
    matrix, log_priors = inputs.matrix(graph), _log(priors)
    joints = _independent_joints(graph, matrix, log_priors, bells, at_zero, inputs.counts, _log(shares))
    return _posterior(graph, valid_rows(graph, matrix, allows_gaps=allows_gaps), joints, log_priors)


def _with_two_values(bells: _Bells, two_values: Floats, high_probabilities: Floats) -> _Bells:
    """Gives each two-valued column the bell curve that passes through both of its probabilities."""
    own = two_values[:, 0] < two_values[:, 1]
    low, gap = two_values[own, 0], two_values[own, 1] - two_values[own, 0]
    log_low, log_high = _bernoulli_logs(high_probabilities[:, own])
    lean = 2 * (bells.centres[:, own] - low) / gap - 1
    fitted = np.divide(log_high - log_low, lean, out=np.zeros_like(lean), where=np.abs(lean) > 1e-6)
    curvature = np.where(fitted > 0, fitted, 2)
    centre = (1 + (log_high - log_low) / curvature) / 2
    changed = _Bells(*map(np.copy, bells))
    changed.centres[:, own] = low + centre * gap
    changed.factors[:, own] = np.sqrt(curvature) / gap
    changed.peaks[:, own] = log_low + curvature * centre * centre
    return changed


def _bernoulli_logs(probabilities: Floats) -> tuple[Floats, Floats]:
    return _log(np.maximum(1 - probabilities, _LEAST)), _log(np.maximum(probabilities, _LEAST))


def _log(values: Any) -> Floats:
    """Returns logarithms with the bits of core/portable_math.hpp.

    Shares of small counts often give two classes the same product, and then the last bit decides the label.
    """
    fractions, exponents = np.frexp(numbers := doubles(values))
    is_low = fractions < _ROOT_OF_HALF
    mantissas = np.where(is_low, 2 * fractions, fractions)
    ratios = (mantissas - 1) / (mantissas + 1)
    series = np.zeros_like(ratios)
    for power in range(17, 0, -2):
        series = series * (ratios * ratios) + 1 / power
    return np.where(numbers == 0, -np.inf, (exponents - is_low) * math.log(2) + 2 * ratios * series)


def _independent_joints(
    graph: Graph,
    matrix: Tensor,
    log_priors: Floats,
    bells: _Bells,
    at_zero: Floats,
    counts: NDArray[np.int32],
    log_shares: Floats,
) -> Tensor:
    """Adds the columns' log-densities in the engine's order, since a huge one absorbs the digits of others.

    Each value picks a slot, which has a term for each class. A column's slots are for a gap or an unseen category, and
    then either for its categories, or for zero and for any other number. Only the last lies on the bell curve.
    """
    is_number, nothing = counts == 0, np.zeros((len(log_priors), 1))
    slots = [
        np.hstack([nothing, shares] if shares.size else [nothing, at_zero[:, [at]], bells.peaks[:, [at]]])
        for at, shares in enumerate(np.split(log_shares, np.cumsum(counts)[:-1], axis=1))
    ]
    terms = graph.constant(np.hstack(slots).T)
    starts = np.cumsum([0, *(own.shape[1] for own in slots[:-1])])
    is_on_bell = graph.op("And", is_number, graph.op("Greater", graph.op("Abs", matrix), 0.0))
    codes = graph.op("Where", is_number, graph.cast(is_on_bell, np.float64), matrix)
    codes = graph.op("Where", graph.op("IsNaN", matrix), -1.0, codes)
    chosen = graph.op("Add", graph.cast(codes, np.int64), starts + 1)

    def add_column(
        totals: Tensor, slot: Tensor, value: Tensor, weight: Tensor, centre: Tensor, factor: Tensor
    ) -> Tensor:
        deviations = graph.op("Mul", graph.op("Mul", graph.op("Sub", value, centre), weight), factor)
        term = graph.op("Sub", graph.op("Gather", terms, slot), graph.op("Mul", deviations, deviations))
        return graph.op("Add", totals, term)

    def by_column(values: Tensor) -> Tensor:
        return graph.op("Unsqueeze", graph.op("Transpose", values), [2])

    return graph.fold(
        add_column,
        graph.for_each_row(log_priors, matrix),
        graph.op("Transpose", chosen),
        by_column(graph.op("Where", is_on_bell, matrix, 0.0)),
        by_column(graph.cast(is_on_bell, np.float64)),
        np.where(is_number, bells.centres, 0).T,
        np.where(is_number, bells.factors, 0).T,
    )


def _whitened_squares(graph: Graph, rows: Tensor, means: Floats, factors: Floats) -> Tensor:
    """Returns the squared length of `(row - mean) @ factor` as [row][component]. All may share one factor."""
    shared = [graph.constant(factors)] if factors.ndim == 2 else []

    def of_component(mean: Tensor, *own: Tensor) -> Tensor:
        whitened = graph.op("MatMul", graph.op("Sub", rows, mean), *own, *shared)
        return graph.op("ReduceSumSquare", whitened, [1], keepdims=0)

    return graph.op("Transpose", graph.map(of_component, means, *([] if shared else [factors])))


def _posterior(graph: Graph, valid: Tensor, joints: Tensor, log_priors: Floats) -> Answers:
    """A row that no class can produce gets the priors."""
    is_possible = graph.op("Greater", graph.op("ReduceMax", joints, [1]), -sys.float_info.max)
    joints = graph.op("Where", is_possible, joints, log_priors)
    return class_answers(graph, valid, joints, len(log_priors), len(log_priors))
