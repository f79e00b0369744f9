"""Mixtures, latent classes and naive Bayes share this code, since each says how likely a row is in each class."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._data.arrays import doubles, like_input
from orefold._data.inputs import Rows
from orefold._estimators.base import Estimator
from orefold._estimators.derived import derived
from orefold._estimators.distributed_methods import per_row


class ClassEstimator(Estimator):
    """This base predicts through an engine predictor, which it builds from the fitted attributes and caches."""

    _predictor_sources: ClassVar[tuple[str, ...]]  # `_new_predictor` reads these arrays.
    _optional_state: ClassVar[dict[str, Any]] = {}  # A model file may lack this saved state, which then is as given.

    def _check_loaded(self) -> None:
        self.__dict__ = self._optional_state | vars(self)

    def _new_predictor(self) -> _core.Predictor:
        raise NotImplementedError

    def _predictor(self) -> _core.Predictor:
        return derived(self, "predictor", self._new_predictor, self._predictor_sources)

    def _answers(self, data: Any, answer: _core.Answer) -> Any:
        rows = self._read_new_rows(data)
        predictor = self._predictor()
        with rows.job(self.device) as job:
            return like_input(predictor.answers(job, answer), rows.array)

    @per_row
    def predict_proba(self, X: Any) -> Any:
        """Return each row's probability of being in each class."""
        return self._answers(X, _core.Answer.probabilities)


class Mixture(DensityMixin, ClassEstimator):
    """This base is for the models whose classes are found without labels."""

    def _read_training_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        raise NotImplementedError

    @collective
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit and predict, reading the data once."""
        rows = self._read_training_rows(X, sample_weight)
        return self.fit(rows).predict(rows)

    @per_row
    def predict(self, X: Any) -> Any:
        """Return the index of each row's most probable class. The lowest wins a tie."""
        return self._answers(X, _core.Answer.label)

    @per_row
    def score_samples(self, X: Any) -> Any:
        """Return each row's log-likelihood: outliers score lowest.

        Latent classes score only the values that are present, so compare rows that have the same gaps.
        """
        return self._answers(X, _core.Answer.log_likelihood)

    @collective
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of these rows."""
        likelihood = self._likelihood(X, sample_weight)
        return likelihood.total / likelihood.weight if likelihood.weight else float("nan")

    @collective
    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion: the lower, the better. A weight counts as so many rows."""
        return self._likelihood(X, sample_weight).bic(self._predictor().free_parameters)

    @collective
    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion: the lower, the better."""
        return -2 * self._likelihood(X, sample_weight).total + 2 * self._predictor().free_parameters

    def _likelihood(self, data: Any, sample_weight: Any) -> _core.Likelihood:
        with self._read_new_rows(data, sample_weight).job(self.device) as job:
            return self._predictor().likelihood(job)

    def _search_attributes(self, fit: _core.MixtureFit | _core.LatentFit, most: str) -> dict[str, Any]:
        """Returns the attributes that describe the search.

        `most` names the parameter that bounds the number of classes.
        """
        bounds, bics = fit.lower_bounds, fit.bics
        if len(bounds) and not fit.converged:
            warnings.warn(
                f"The best start has not converged in {len(bounds)} iterations. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        # BIC is uneven, so one that still falls at the limit can be lowest a little below it.
        if len(bics) > 1 and (chosen := np.argmin(bics) + 1) > 0.9 * (limit := getattr(self, most)):
            warnings.warn(
                f"BIC is lowest for k={chosen}, at the edge of the search, which ends at {most}={limit}. "
                "A higher limit may fit better.",
                stacklevel=4,
            )
        return {
            "converged_": fit.converged,
            "n_iter_": len(bounds),
            "lower_bound_": float(bounds[-1]) if len(bounds) else -np.inf,
            "lower_bounds_": bounds,
            **({"bics_": bics} if len(bics) else {}),
        }


WITHOUT_BERNOULLI = {"_two_values": np.empty((0, 2)), "_high_probabilities": np.empty((0, 0))}


def bernoulli_state(model: _core.ClassModel) -> dict[str, Any]:
    """Returns what an estimator keeps of its two-valued columns. docs/formats.md describes it."""
    return {
        "_two_values": model.two_values.reshape(-1, 2),
        "_high_probabilities": model.high_probabilities.reshape(len(model.priors), -1),
    }


def class_model(estimator: Estimator, priors: Any, means: Any, variances: Any) -> _core.ClassModel:
    model = _core.ClassModel()
    model.categories = estimator._category_counts()
    model.priors, model.means, model.variances = doubles(priors), doubles(means), doubles(variances)
    model.probabilities = doubles(getattr(estimator, "category_probabilities_", ()))
    model.two_values = doubles(getattr(estimator, "_two_values", ()))
    model.high_probabilities = doubles(getattr(estimator, "_high_probabilities", ()))
    model.zero_probabilities = doubles(getattr(estimator, "_zero_probabilities", ()))
    return model
