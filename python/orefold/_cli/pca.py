import dataclasses
import re
from typing import Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError
from orefold._printable import counted


@with_groups
def pca(
    files: options.Files,
    k: Annotated[
        str, typer.Option("-k", metavar="N|SHARE", help="The number of components, or the variance to keep, as 0.9.")
    ],
    seed: options.Seed = 0,
    *,
    encoding: options.EncodingOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Find the principal components of the rows of files.

    It prints each one's share of the variance, and its largest loadings. -o writes each row's coordinates. If the
    columns have different units, give --standardize.
    """
    from orefold._cli.linear_summary import show_components
    from orefold._cli.output import print_fit
    from orefold._cli.row_results import RowResults
    from orefold._cli.summary import new_console, show_dropped
    from orefold._cluster.mpi import concatenated, own_rank
    from orefold._report.linear import pca_report

    if not re.fullmatch(r"[1-9][0-9]{0,8}|0?\.[0-9]*[1-9][0-9]*", k):
        raise InputError(f"-k takes a positive number such as 8, or a share such as 0.9, not {k!r}.")
    fitting.check_destinations(files)
    model = orefold.PCA(float(k) if "." in k else int(k), random_state=seed, **dataclasses.asdict(encoding))
    fitting.configured(model, "n_components")
    with running.config():
        source = inputs.open(files, running, fitting.columns, fitting.exclude)
        kept = fitting.kept_columns(source, "pc1")
        rows = model._read_training_rows(source)
        model.fit(rows)
        is_projected = fitting.output or fitting.report or model.on_missing == "drop"
        projections: Any = concatenated(model._projections(rows)) if is_projected else None
    if own_rank() > 0:
        return
    dropped = len(projections) - model.n_samples_ if is_projected else 0
    if fitting.model_file:
        model.save(fitting.model_file)
    if fitting.output:
        RowResults(component_columns(projections), kept=kept).write(fitting.output)
    if fitting.report:
        pca_report(model, projections, dropped).write(fitting.report, files)
    if running.as_json:
        print_fit(model, model.n_samples_, rows.shown_names, dropped=dropped)
    else:
        show_dropped(new_console(), dropped)
        print(f"{counted(model.n_components_, 'component')} of {counted(model.n_samples_, 'row')}.")
        show_components(model)


def component_columns(projections: Any) -> dict[str, Any]:
    return {f"pc{number}": values for number, values in enumerate(projections.T, 1)}
