"""These records hold how well a model does on some rows, beside a baseline that ignores the features."""

from typing import Any, NamedTuple


class ClassEvaluation(NamedTuple):
    """This holds a classifier's metrics. The baseline gives every row the class shares of the training rows."""

    evaluated_on: str
    evaluated_rows: int
    accuracy: float
    majority_class: Any  # This class has the most training rows.
    baseline: float
    confusion_labels: list[Any]  # The model's classes come first, and then those that it has never seen.
    confusion_matrix: list[list[int]] | None  # It is indexed by [true class][predicted class].
    log_loss: float | None  # This and the next two are `None` if the model has one class, or very many.
    roc_auc: float | None  # With more than two classes, it is the mean of each against the rest.
    baseline_log_loss: float | None

    @property
    def auc_name(self) -> str:
        return "ROC AUC" if len(self.confusion_labels) == 2 else "mean one-vs-rest ROC AUC"


class RegressionEvaluation(NamedTuple):
    """This holds a regressor's metrics. The baseline gives every row the mean of the training rows."""

    evaluated_on: str
    evaluated_rows: int
    rmse: float
    mae: float
    r2: float | None  # It is `None` for a single row.
    training_mean: float
    baseline_rmse: float
    baseline_mae: float
    baseline_r2: float | None
    scored_quantile: float | None  # If the model predicts quantiles, the errors above are those of this one.
    quantiles: list[float]
    shares_below: list[float]  # For each quantile, this share of the targets is at most the prediction.
    pinball_losses: list[float]
