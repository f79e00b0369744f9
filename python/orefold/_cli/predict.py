from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._cli.pca import component_columns
from orefold._errors import InputError
from orefold._printable import counted

if TYPE_CHECKING:
    from orefold._data.inputs import Rows

Scores = Annotated[
    bool,
    typer.Option(
        "--scores",
        help="Add each row's score, which is lowest for outliers among rows with the same gaps, "
        "or each class's probability.",
    ),
]
Explain = Annotated[
    bool, typer.Option("--explain", help="Add the three columns that move each row's prediction most, by SHAP values.")
]
OnMissing = Annotated[str | None, typer.Option(metavar="error|drop|mean", help="In place of the model's own choice.")]


@with_groups
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that --model wrote.")],
    files: options.Files,
    scores: Scores = False,
    explain: Explain = False,
    keep: options.Keep = None,
    on_missing: OnMissing = None,
    output: options.ResultsFile = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    device: options.Devices = "auto",
    *,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Apply a saved model to each row of files, in order.

    The model's columns are found by name, and the others are left alone. The result is CSV on standard output, unless
    -o or --json says otherwise.
    """
    from orefold._cli import destinations
    from orefold._cli.reasons import reasons_of
    from orefold._cli.row_results import RowResults, kept_columns
    from orefold._cluster.mpi import concatenated, own_rank

    destinations.check_destination(output)
    destinations.require_apart([output], [model_file, *files])
    model = orefold.load(model_file).set_params(device=device)
    if not hasattr(model, "predict") and not hasattr(model, "components_"):
        raise InputError(f"{model_file} holds {type(model).__name__}, which predicts nothing. Use orefold neighbors.")
    if explain and not hasattr(model, "shap_values"):
        raise InputError(
            f"--explain needs SHAP values, which {type(model).__name__} lacks. Train boost, forest or tree."
        )
    if on_missing is not None:
        if "on_missing" not in model.get_params():
            raise InputError(
                f"--on-missing is for the models that need numbers, such as k-means, not for {type(model).__name__}."
            )
        model.set_params(on_missing=on_missing)
    with running.config():
        source = inputs.open(
            files,
            running,
            columns,
            exclude,
            like=model._column_names(),
            spec=model._read_spec,
            saved=model._expressions,
        )
        kept = kept_columns(source, options.split_names(keep), options.is_csv(output, running.as_json), ())
        rows = model._read_new_rows(source)
        own = _answers(model, rows, scores)
        labels = _classes_of(model, own)
        if explain:
            if getattr(model, "n_outputs_", 1) > 1:
                raise InputError("--explain needs a model with one output. Use shap_values in Python.")
            reasons, names = reasons_of(model, rows, own["prediction"] if labels else None)
            own, labels = own | reasons, labels | names
        del rows  # Gathering needs the memory in which the rows may have been kept.
        answers = {name: concatenated(values) for name, values in own.items()}
    if own_rank() > 0:
        return
    results = RowResults(answers, labels, kept)
    if output:
        results.write(output)
        running.note(f"Wrote {counted(results.rows, 'row')} to {output}.")
    if running.as_json or not output:
        results.print(running.as_json)


def _classes_of(model: Any, answers: dict[str, Any]) -> dict[str, Any]:
    """Returns the values that the codes of each column of the result stand for."""
    import numpy as np

    if not hasattr(model, "classes_"):
        return {}
    if "prediction" in answers:
        return {"prediction": model.classes_}
    if isinstance(model.classes_, list):
        return {f"label_{at}": own for at, own in enumerate(model.classes_)}
    return {name: np.array([0, 1]) for name in answers if name.startswith("label_")}


def _answers(model: Any, rows: "Rows", with_scores: bool) -> dict[str, Any]:
    """Returns the result's columns, of which large ones lie in temporary files.

    A classifier's prediction is a position among its classes.
    """
    from sklearn.base import is_regressor

    from orefold._cli.regressor_outputs import output_columns

    if is_regressor(model):
        if with_scores:
            raise InputError("A regressor has no scores. Leave out --scores.")
        return output_columns(model, model.predict(rows))
    if hasattr(model, "components_"):
        if with_scores and not hasattr(model, "score_samples"):
            raise InputError(f"{type(model).__name__} has no scores. Leave out --scores.")
        return component_columns(model._projections(rows)) | (
            {"score": model.score_samples(rows)} if with_scores else {}
        )
    if not hasattr(model, "classes_"):
        return {"cluster": model.predict(rows), **({"score": model.score_samples(rows)} if with_scores else {})}
    codes = model._predict_codes(rows)
    answers = {"prediction": codes} if codes.ndim == 1 else {f"label_{at}": one for at, one in enumerate(codes.T)}
    if with_scores and isinstance(model.classes_, list):
        for at, (classes, shares) in enumerate(zip(model.classes_, model.predict_proba(rows), strict=True)):
            answers |= zip((f"probability_{at}_{name}" for name in classes), shares.T, strict=True)
    elif with_scores:
        answers |= zip((f"probability_{name}" for name in model.classes_), model.predict_proba(rows).T, strict=True)
    return answers
