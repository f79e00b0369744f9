import dataclasses
import re
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._data.inputs import Rows


@with_groups
def mixture(
    files: options.Files,
    k: Annotated[
        str, typer.Option("-k", metavar="N|auto", help="The number of classes; auto chooses by BIC.")
    ] = "auto",
    latent: Annotated[
        bool, typer.Option("--latent", help="Find latent classes even if all columns are numbers.")
    ] = False,
    seed: options.Seed = 0,
    *,
    encoding: options.EncodingOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Cluster rows by probability, and describe the classes.

    It fits a Gaussian mixture to numbers, or latent classes to a table that also has text other than ids.

    Latent classes take text and missing values as they are. With --categorical onehot, the mixture is Gaussian.
    """
    from orefold._cli import mixture_summary
    from orefold._cli import output as results
    from orefold._cli.row_results import RowResults
    from orefold._cluster.mpi import concatenated, own_rank
    from orefold._report.clusters import mixture_report

    if not re.fullmatch(r"auto|[1-9][0-9]{0,8}", k):
        raise InputError(f"-k takes a positive number such as 8, or auto, not {k!r}.")
    count = k if k == "auto" else int(k)
    fitting.check_destinations(files)
    with running.config():
        source = inputs.open(files, running, fitting.columns, fitting.exclude)
        kept = fitting.kept_columns(source, "cluster")
        model, rows = _model_for(source, count, seed, latent, encoding, fitting)
        started = time.perf_counter()
        labels = concatenated(model.fit_predict(rows))
        running.note(f"Fitted in {time.perf_counter() - started:.3g} s.")
        if own_rank() > 0:
            return
        if fitting.model_file:
            model.save(fitting.model_file)
        if fitting.output:
            RowResults({"cluster": labels}, kept=kept).write(fitting.output)
        if fitting.report:
            mixture_report(model, source, rows, labels).write(fitting.report, files)
        if running.as_json:
            results.print_fit(model, len(labels), rows.shown_names, estimator=type(model).__name__)
        else:
            mixture_summary.show(model, rows, labels)


def _model_for(
    source: Any,
    count: int | str,
    seed: int,
    latent: bool,
    encoding: options.EncodingOptions,
    fitting: options.FitOptions,
) -> tuple[Any, "Rows"]:
    from orefold._cluster.rows import read_rows
    from orefold._data.categories import is_categorical
    from orefold._data.inputs import ExpectedColumns
    from orefold._sources.base import TypeHints

    rows = None
    has_text = any(map(is_categorical, source._stream(source.columns, TypeHints()).types))
    if has_text and not latent and encoding.categorical != "onehot":
        if any(assignment.startswith("categorical_features=") for assignment in fitting.assignments or ()):
            latent = True
        else:
            # Only the rows can tell whether all the text is ids, which are left out.
            rows = read_rows(source, expected=ExpectedColumns(learns_categories=True))
            latent = bool(rows.categories)
    if latent:
        if encoding != options.EncodingOptions():
            raise InputError(
                "Latent classes take columns as they are, without --standardize, --categorical or --on-missing. "
                "For a Gaussian mixture of columns with text, give --categorical onehot."
            )
        model = fitting.configured(orefold.LatentClasses(count, random_state=seed), "n_classes")
    else:
        gaussian = orefold.GaussianMixture(count, random_state=seed, **dataclasses.asdict(encoding))
        model = fitting.configured(gaussian, "n_components")
    return model, model._read_training_rows(rows or source)
