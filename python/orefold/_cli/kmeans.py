import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._inputs import Rows
    from orefold._kmeans import KMeans


def kmeans(
    files: options.Files,
    k: Annotated[
        str, typer.Option("-k", metavar="N|A..B", help="The number of clusters, or a range to choose it from.")
    ],
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    standardize: Annotated[bool, typer.Option("--standardize", help="Give each column mean 0 and variance 1.")] = False,
    output: options.LabelsFile = None,
    model_file: Annotated[Path | None, typer.Option("--model", metavar="FILE", help="Save the model.")] = None,
    seed: options.Seed = 0,
    assignments: options.Assignments = None,
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    names: options.Names = None,
    types: options.Types = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    memory_limit: options.MemoryLimit = None,
    technique: options.Technique = "auto",
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Cluster the rows of files, and describe the clusters."""
    import pyarrow as pa

    from orefold._cli import cluster_summary
    from orefold._cli import output as results
    from orefold._inputs import read_rows

    counts = _parse_counts(k)
    results.check_destination(output)
    results.check_destination(model_file, suffixes=())
    template = orefold.KMeans(counts[0], random_state=seed, standardize=standardize, device=device)
    options.apply_assignments(template, assignments)
    if template.n_clusters != counts[0]:
        raise InputError("Give the number of clusters with -k, not with --set.")
    template._check_parameters()

    with options.running(threads, memory_limit, technique, quiet):
        rows = read_rows(options.open_files(files, columns, exclude, delimiter, header, names, types, quiet))
        started = time.perf_counter()
        model, trials = (template.fit(rows), []) if len(counts) == 1 else _choose(template, rows, counts)
        options.note(f"Clustered in {time.perf_counter() - started:.3g} s.", quiet)
        if as_json:
            results.print_fit(model, len(model.labels_), rows.names or [], **({"trials": trials} if trials else {}))
        else:
            cluster_summary.show(model, rows, trials)
    if model_file:
        model.save(model_file)
    if output:
        results.write_table(output, pa.table({"cluster": model.labels_}))


def _parse_counts(text: str) -> range:
    match = re.fullmatch(r"([0-9]{1,9})(?:\.\.([0-9]{1,9}))?", text)
    counts = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not counts or counts[0] < 1:
        raise InputError(f"-k takes a positive number such as 8, or a rising range such as 2..12, not {text!r}.")
    return counts


def _choose(template: "KMeans", rows: "Rows", counts: range) -> tuple["KMeans", list[dict[str, Any]]]:
    """Fit each k, and keep the one with the highest variance ratio (Calinski and Harabasz, 1974)."""

    def fitted(count: int) -> "KMeans":
        return orefold.KMeans(**template.get_params() | {"n_clusters": count}).fit(rows)

    whole = fitted(1)
    total, row_count = whole.inertia_, len(whole.labels_)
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
