"""This module prints the summary of a mixture or a latent class model."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from rich.table import Table

from orefold._cli.summary import new_console, new_table, show_dropped
from orefold._data.inputs import Rows
from orefold._data.labels import code_counts
from orefold._estimators.features import encoded_names
from orefold._estimators.latent import LatentClasses
from orefold._estimators.mixture import GaussianMixture
from orefold._estimators.profiles import number_text, profiles
from orefold._printable import counted, printable

_SHOWN_CLASSES = 50
_SHOWN_COLUMNS = 3


def _gaussian_profiles(model: GaussianMixture, names: list[str]) -> pa.Table:
    variances = model.covariances_
    if model.covariance_type in ("full", "tied"):
        variances = np.diagonal(variances, axis1=-2, axis2=-1)
    elif model.covariance_type == "spherical":
        variances = variances[:, None]
    variances = np.broadcast_to(variances, model.means_.shape) * getattr(model, "scale_", 1) ** 2
    return profiles(names, model.weights_, model.means_, variances, {})


def _trials_table(bics: NDArray[np.float64], chosen: int) -> Table:
    table = new_table("k", "BIC", "")
    for count, bic in enumerate(bics, 1):
        if np.isfinite(bic):
            table.add_row(str(count), number_text(bic), "chosen" if count == chosen else "")
    return table


def _classes_table(weights: NDArray[np.float64], sizes: NDArray[np.int64], described: pa.Table) -> Table:
    table = new_table("cluster", "rows", "share")
    table.add_column("where it stands out most")
    columns = len(described) // len(weights)
    for label in np.argsort(-weights, kind="stable")[:_SHOWN_CLASSES]:
        strongest = described.slice(label * columns, min(columns, _SHOWN_COLUMNS)).to_pylist()
        lines = "\n".join(printable(f"{row['column']}: {row['summary']}") for row in strongest)
        table.add_row(str(label), f"{sizes[label]:,}", f"{weights[label]:.1%}", lines)
    return table


def show(model: GaussianMixture | LatentClasses, rows: Rows, labels: NDArray[Any]) -> None:
    console = new_console()
    count = len(model.weights_)
    if hasattr(model, "bics_"):
        console.print(_trials_table(model.bics_, count), "")
    if isinstance(model, LatentClasses):
        kind, described = counted(count, "latent class"), model.describe()
    else:
        kind = f"{counted(count, 'Gaussian')} with {model.covariance_type} covariance"
        described = _gaussian_profiles(model, encoded_names(rows))
    sizes = code_counts(labels, count)
    console.print(
        f"{kind} for {counted(int(sizes.sum()), 'row')} in {counted(rows.columns, 'column')}, "
        f"after {counted(model.n_iter_, 'iteration')}.\n"
    )
    show_dropped(console, len(labels) - int(sizes.sum()))
    console.print(_classes_table(model.weights_, sizes, described))
    if count > _SHOWN_CLASSES:
        console.print(f"... and {count - _SHOWN_CLASSES:,} smaller classes; --json gives them all.")
    console.print("\nNumbers are shown as their mean ± their standard deviation.")
