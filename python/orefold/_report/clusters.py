"""This module makes the reports of k-means, mixtures and latent classes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._cluster.mpi import alone
from orefold._data.file_scan import Scan
from orefold._data.inputs import Rows
from orefold._data.labels import code_counts
from orefold._estimators.decomposition import PCA
from orefold._estimators.profiles import number_text
from orefold._printable import counted
from orefold._report.cluster_statistics import MOST_CATEGORIES, ClusterStatistics, cluster_statistics
from orefold._report.page import COLOURS, Cell, Report, ReportTable, Section, label, series
from orefold._report.plots import Axis, Floats, Plot, curve

_SHOWN_CLUSTERS = 12
_SHOWN_FEATURES = 25
_FULL_HEAT = 2  # It is in standard deviations.
_FARTHEST = 4  # It is in standard deviations. Beyond it, a few rows would decide the axes.
_TRIAL_CAPTIONS = {
    "variance_ratio": "The variance between clusters, over that within them. The highest is chosen.",
    "inertia": "A bend suggests a natural number of clusters.",
}


def kmeans_report(model: Any, source: Scan, rows: Rows, trials: Sequence[dict[str, Any]]) -> Report:
    sections = _pictures(source, rows, model.labels_, model.n_clusters, model.standardize)
    shifts = curve("iteration", "squared distance moved", model.center_shifts_, may_be_log=True)
    sections.append(Section("Convergence", "How far the centres moved in each iteration.", shifts))
    for key, caption in _TRIAL_CAPTIONS.items() if trials else ():
        name, counts = key.replace("_", " "), [trial["k"] for trial in trials]
        plot = curve("k", name, [trial[key] for trial in trials], counts, chosen=model.n_clusters)
        sections.append(Section(f"{name.capitalize()} over k", caption, plot))
    headline = _headline(model.labels_, rows, model.n_clusters) | {"inertia": number_text(model.inertia_)}
    return Report("k-means", headline | {"iterations": f"{model.n_iter_:,}"}, sections)


def mixture_report(model: Any, source: Scan, rows: Rows, labels: NDArray[Any]) -> Report:
    count, is_gaussian = len(model.weights_), hasattr(model, "covariance_type")
    sections = _pictures(source, rows, labels, count, not is_gaussian or model.standardize)
    caption = "It has converged." if model.converged_ else "It was stopped before it converged."
    sections.append(
        Section("Convergence", caption, curve("iteration", "lower bound for each row", model.lower_bounds_))
    )
    if hasattr(model, "bics_"):
        sections.append(Section("BIC over k", "The lowest is chosen.", curve("k", "BIC", model.bics_, chosen=count)))
    title = f"Gaussian mixture with {model.covariance_type} covariance" if is_gaussian else "Latent classes"
    return Report(title, _headline(labels, rows, count) | {"iterations": f"{model.n_iter_:,}"}, sections)


def _headline(labels: NDArray[Any], rows: Rows, count: int) -> dict[str, str]:
    dropped = len(labels) - int(code_counts(labels, count).sum())
    facts = {"clusters": count, "rows": len(labels) - dropped, "dropped for gaps": dropped, "columns": rows.columns}
    return {name: f"{value:,}" for name, value in facts.items() if value}


def _pictures(source: Scan, rows: Rows, labels: NDArray[Any], count: int, is_scaled: bool) -> list[Section]:
    """Returns the projection and the profiles. Clusters go by size, and the smaller ones share a last group."""
    sizes = code_counts(labels, count)
    order = np.argsort(-sizes, kind="stable")
    shown = order[: min(_SHOWN_CLUSTERS, np.count_nonzero(sizes))]
    with np.errstate(all="ignore"):
        if (found := cluster_statistics(source, rows, labels, np.minimum(np.argsort(order), len(shown)))) is None:
            return []
        has_more = any(len(values) > MOST_CATEGORIES for values in rows.categories.values())
        return [_projection(found, shown, is_scaled), _profiles(found, shown, sizes, has_more)]


def _mean_texts(values: Floats, is_share: bool) -> list[str]:
    """Formats the values, each with as many decimals as the largest needs for four digits."""
    largest = np.nanmax(abs(values), initial=0)
    form = ".0%" if is_share else f",.{max(3 - math.floor(math.log10(max(largest, 1e-9))), 0)}f"
    form = form if is_share or 1e-3 <= largest < 1e12 else ".3g"
    return ["" if np.isnan(value) else format(value, form) for value in values]


def _profiles(found: ClusterStatistics, shown: NDArray[np.intp], sizes: NDArray[np.intp], has_more: bool) -> Section:
    means = found.means[: len(shown)]
    heats = np.clip(np.nan_to_num((means - found.overall) / found.spreads / _FULL_HEAT, posinf=0, neginf=0), -1, 1)
    # Each cluster's strongest feature is shown, and then those that tell most rows apart.
    strength = sizes[shown] @ heats**2
    strength[abs(heats).argmax(axis=1)] += strength.max()
    features = np.sort(np.argsort(-strength, kind="stable")[:_SHOWN_FEATURES])

    head = [label("cluster"), Cell("all"), *(Cell(str(one), f"swatch {series(at)}") for at, one in enumerate(shown))]
    rows = [[label("rows", "strong"), *(Cell(f"{size:,}", "strong") for size in (sizes.sum(), *sizes[shown]))]]
    for one in features:
        overall, *own = _mean_texts(np.append(found.overall[one], means[:, one]), found.is_share[one])
        cells = (Cell(text, heat=heat) for text, heat in zip(own, heats[:, one].tolist(), strict=True))
        rows.append([label(found.names[one]), Cell(overall, "faint"), *cells])
    caption = "Means and shares. Orange is above that of all rows, and blue is below."
    if len(features) < len(found.names):
        caption += f" These are the {len(features)} most telling of {len(found.names):,}."
    if len(shown) < len(sizes):
        caption += f" The {len(shown)} largest clusters are shown."
    if has_more:
        caption += f" Columns with over {MOST_CATEGORIES} categories are left out."
    return Section("Profiles", caption, ReportTable(head, rows), is_wide=True)


def _principal_axes(sample: Floats) -> tuple[Floats, Floats]:
    """Returns the first two principal axes as columns, and their shares of the variance."""
    with alone():
        found = PCA(2, device="cpu").fit(sample if len(sample) > 1 else np.zeros((2, sample.shape[1])))
    return found.components_.T, found.explained_variance_ratio_


def _plane(found: ClusterStatistics, is_scaled: bool) -> tuple[Floats, list[str], str]:
    """Returns the sample's coordinates, their titles and a caption."""
    if len(found.names) == 1:
        spread = np.random.default_rng(0).random(len(found.sample))
        return np.column_stack([found.sample[:, 0], spread]), [found.names[0], "at random"], "spread upwards"
    if len(found.names) == 2 and not found.is_share.any():
        return found.sample, found.names, "in their own units"
    scales = np.where(is_scaled & ~found.is_share & (found.spreads > 0), found.spreads, 1)
    centred = np.nan_to_num((found.sample - found.overall) / scales, posinf=0, neginf=0)
    reach = _FARTHEST * np.nan_to_num(found.spreads / scales)
    unit = np.clip(centred, -reach, reach) / (reach.max() or 1)
    axes, shares = _principal_axes(unit)
    leaders = [found.names[feature][:28] for feature in abs(axes).argmax(axis=0)]
    titles = [f"{share:.0%} of variance, led by {name}" for share, name in zip(shares, leaders, strict=True)]
    return centred @ axes, titles, "on their first two principal components"


def _projection(found: ClusterStatistics, shown: NDArray[np.intp], is_scaled: bool) -> Section:
    points, titles, how = _plane(found, is_scaled)
    groups = found.sample_groups
    plot = Plot(*(Axis.over(title, _without_strays(values)) for title, values in zip(titles, points.T, strict=True)))
    plot.add_dots(points[:, 0], points[:, 1], [f"{series(group)} light" for group in groups], 2.2)
    beyond = len(points) - len(plot.dots)
    for group in (group for group in reversed(range(len(shown))) if group in groups):
        x, y = np.median(points[groups == group], axis=0, keepdims=True).T
        plot.add_dots(x, y, [f"{series(group)} badge"], 9, text=[str(shown[group])])
    caption = f"{counted(len(points) - beyond, 'row')} {how}."
    caption += f" {beyond:,} more lie too far out, or have gaps." if beyond else ""
    caption += f" The {COLOURS} largest clusters have colours." if groups.max(initial=0) >= COLOURS else ""
    return Section("Projection", caption, plot)


def _without_strays(values: Floats) -> Floats:
    """Drops outliers, since a few far points would squeeze all others into a corner."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0, 0)
    return known[(known >= low - (high - low) / 2) & (known <= high + (high - low) / 2)]
