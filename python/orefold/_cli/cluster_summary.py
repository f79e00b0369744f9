"""This module prints the summary of a k-means fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.table import Table
from rich.text import Text

from orefold._cli.summary import new_console, new_table, show_dropped
from orefold._data.inputs import Rows
from orefold._estimators.features import encoded_names
from orefold._estimators.kmeans import KMeans
from orefold._estimators.profiles import number_text
from orefold._printable import counted, printable

_SHOWN_CLUSTERS = 50
_SHOWN_COLUMNS = 3


def _trials_table(trials: list[dict[str, Any]], chosen: int) -> Table:
    table = new_table("k", "inertia", "variance ratio", "")
    for trial in trials:
        ratio = "-" if trial["variance_ratio"] is None else number_text(trial["variance_ratio"])
        table.add_row(str(trial["k"]), number_text(trial["inertia"]), ratio, "chosen" if trial["k"] == chosen else "")
    return table


def _center_offsets(model: KMeans) -> NDArray[np.floating]:
    """Returns how far each centre lies from the mean row in each column, in the units that the clustering saw."""
    centres = getattr(model, "standardized_centers_", model.cluster_centers_)
    return np.asarray(centres - np.average(centres, axis=0, weights=model.cluster_sizes_))


def _clusters_table(model: KMeans, names: list[str]) -> Table:
    table = new_table("cluster", "rows", "share", "spread")
    table.add_column("centre" if len(names) <= _SHOWN_COLUMNS else "centre, where it stands out most")
    departures = _center_offsets(model)
    sizes = model.cluster_sizes_
    for cluster in np.argsort(-sizes, kind="stable")[:_SHOWN_CLUSTERS]:
        if len(names) <= _SHOWN_COLUMNS:
            shown = dict.fromkeys(range(len(names)), "")
        else:
            strongest = np.argsort(-np.abs(departures[cluster]), kind="stable")[:_SHOWN_COLUMNS]
            shown = {
                column: ("", " (high)", " (low)")[int(np.sign(departures[cluster, column]))] for column in strongest
            }
        centre = ", ".join(
            f"{printable(names[column])} = {number_text(model.cluster_centers_[cluster, column])}{remark}"
            for column, remark in shown.items()
        )
        spread = number_text(np.sqrt(model.cluster_inertia_[cluster] / sizes[cluster])) if sizes[cluster] else "-"
        table.add_row(str(cluster), f"{sizes[cluster]:,}", f"{sizes[cluster] / sizes.sum():.1%}", spread, Text(centre))
    return table


def show(model: KMeans, rows: Rows, trials: list[dict[str, Any]]) -> None:
    console = new_console()
    if trials:
        console.print(_trials_table(trials, model.n_clusters), "")
    count, width = int(model.cluster_sizes_.sum()), rows.columns
    console.print(
        f"{counted(model.n_clusters, 'cluster')} of {counted(count, 'row')} in {counted(width, 'column')}. "
        f"Inertia {number_text(model.inertia_)} after {counted(model.n_iter_, 'iteration')}.\n"
    )
    show_dropped(console, len(model.labels_) - count)
    console.print(_clusters_table(model, encoded_names(rows)))
    if model.n_clusters > _SHOWN_CLUSTERS:
        console.print(f"... and {model.n_clusters - _SHOWN_CLUSTERS:,} smaller clusters; --json gives them all.")
    units = ", in standard deviations" if model.standardize else ""
    console.print(f"\nSpread is the root mean square distance to the centre{units}.")
