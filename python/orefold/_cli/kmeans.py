import dataclasses
import re
import time
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._data.inputs import Rows
    from orefold._estimators.kmeans import KMeans


@with_groups
def kmeans(
    files: options.Files,
    k: Annotated[
        str, typer.Option("-k", metavar="N|A..B", help="The number of clusters, or a range to choose it from.")
    ],
    seed: options.Seed = 0,
    *,
    encoding: options.EncodingOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Cluster the rows of files, and describe the clusters."""
    from orefold._cli import cluster_summary
    from orefold._cli import output as results
    from orefold._cli.row_results import RowResults
    from orefold._cluster.mpi import concatenated, own_rank
    from orefold._report.clusters import kmeans_report

    counts = _parse_counts(k)
    fitting.check_destinations(files)
    template = orefold.KMeans(counts[0], random_state=seed, **dataclasses.asdict(encoding))
    fitting.configured(template, "n_clusters")

    with running.config():
        source = inputs.open(files, running, fitting.columns, fitting.exclude)
        kept = fitting.kept_columns(source, "cluster")
        rows = template._read_training_rows(source)
        started = time.perf_counter()
        model, trials = (template.fit(rows), []) if len(counts) == 1 else _choose(template, rows, counts)
        running.note(f"Clustered in {time.perf_counter() - started:.3g} s.")
        model.labels_ = concatenated(model.labels_)
        if own_rank() > 0:
            return
        if trials:
            _warn_at_edge(model, counts)
        if fitting.model_file:
            model.save(fitting.model_file)
        if fitting.output:
            RowResults({"cluster": model.labels_}, kept=kept).write(fitting.output)
        if fitting.report:
            kmeans_report(model, source, rows, trials).write(fitting.report, files)
        if running.as_json:
            results.print_fit(model, len(model.labels_), rows.shown_names, **({"trials": trials} if trials else {}))
        else:
            cluster_summary.show(model, rows, trials)


def _parse_counts(text: str) -> range:
    match = re.fullmatch(r"([0-9]{1,9})(?:\.\.([0-9]{1,9}))?", text)
    counts = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not counts or counts[0] < 1:
        raise InputError(f"-k takes a positive number such as 8, or a rising range such as 2..12, not {text!r}.")
    return counts


def _warn_at_edge(model: "KMeans", counts: range) -> None:
    chosen = model.n_clusters
    if chosen == counts[-1] and model.inertia_ > 0:
        advice = "A range that ends higher may fit better."
    elif chosen == counts[0] == 2:
        advice = "The ratio cannot judge k=1, so the rows may form no clusters at all."
    elif chosen == counts[0] > 2:
        advice = "A range that starts lower may fit better."
    else:
        return
    edge = f"at the edge of -k {counts[0]}..{counts[-1]}"
    warnings.warn(f"The variance ratio is highest for k={chosen}, {edge}. {advice}", stacklevel=1)


def _choose(template: "KMeans", rows: "Rows", counts: range) -> tuple["KMeans", list[dict[str, Any]]]:
    """Fit each k, and keep the one with the highest variance ratio (Calinski and Harabasz, 1974)."""

    def fitted(count: int) -> "KMeans":
        return orefold.KMeans(**template.get_params() | {"n_clusters": count}).fit(rows)

    whole = fitted(1)
    total, row_count = whole.inertia_, int(whole.cluster_sizes_.sum())
    if counts[-1] >= row_count:
        raise InputError(f"The range for -k must end below the number of rows, which is {row_count}.")
    best, best_ratio, trials = template, -float("inf"), []
    for count in counts:
        model = fitted(count)
        ratio = 0.0
        if count > 1:
            within = model.inertia_ / (row_count - count)
            ratio = (total - model.inertia_) / (count - 1) / within if within else float("inf")
        if ratio > best_ratio:
            best, best_ratio = model, ratio
        defined = count > 1 and model.inertia_ > 0
        trials.append({"k": count, "inertia": model.inertia_, "variance_ratio": ratio if defined else None})
    return best, trials
