import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.names import matched

if TYPE_CHECKING:
    from orefold._data.file_scan import Scan

app = typer.Typer(help="Train a classifier, and say how well it does.", no_args_is_help=True, rich_markup_mode=None)

Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
TestFiles = Annotated[
    list[str] | None, typer.Option("--test", metavar="FILE", help="Rows to judge it on, in place of the training rows.")
]


@app.command()
@with_groups
def bayes(
    files: options.Files,
    target: Target,
    test: TestFiles = None,
    *,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train naive Bayes. Numbers are Gaussian, text is categorical, and missing values are skipped.

    It prints the accuracy beside that of always guessing the commonest class, the log loss, the ROC AUC and a confusion
    matrix. -o writes the predictions for the rows that it is judged on.
    """
    _train(fitting.configured(orefold.NaiveBayes()), files, target, test, fitting, inputs, running)


@app.command()
@with_groups
def knn(
    files: options.Files,
    target: Target,
    test: TestFiles = None,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of neighbours that vote.")] = 5,
    weights: Annotated[str, typer.Option(metavar="uniform|distance", help="What a vote weighs.")] = "uniform",
    metric: options.Metric = "euclidean",
    standardize: Annotated[bool, typer.Option(help="Give each column mean 0 and variance 1.")] = True,
    categorical: options.Categorical = "onehot",
    on_missing: options.OnMissing = "error",
    *,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train exact nearest neighbours. Numbers are standardised, and each value of a text column gets its own column.

    It prints the same as bayes. Without --test, each training row is judged by the others. A saved model holds all the
    training rows.
    """
    model = orefold.KNeighborsClassifier(
        k, weights=weights, metric=metric, standardize=standardize, categorical=categorical, on_missing=on_missing
    )
    _train(fitting.configured(model, "n_neighbors"), files, target, test, fitting, inputs, running, leaves_one_out=True)


@app.command()
@with_groups
def tree(
    files: options.Files,
    target: Target,
    test: TestFiles = None,
    max_depth: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most splits down to a leaf.")] = None,
    min_samples_leaf: Annotated[int, typer.Option(min=1, metavar="N", help="The fewest rows in a leaf.")] = 1,
    criterion: Annotated[str, typer.Option(metavar="gini|entropy", help="The impurity that splits lower.")] = "gini",
    *,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train a decision tree with exact splits. Text is categorical, and missing values take the side that suits them.

    It prints the same as bayes, and then the rules that cover most rows. Without a limit such as --max-depth, a tree
    learns its training rows by heart, so judge it with --test.
    """
    from orefold._cli.tree_summary import show_rules, top_rules

    model = orefold.DecisionTreeClassifier(criterion=criterion, max_depth=max_depth, min_samples_leaf=min_samples_leaf)
    _train(fitting.configured(model), files, target, test, fitting, inputs, running, more=top_rules)
    if not running.as_json:
        show_rules(model)


@app.command()
@with_groups
def mlp(
    files: options.Files,
    target: Target,
    test: TestFiles = None,
    hidden: Annotated[str, typer.Option(metavar="N,N,...", help="The units in each hidden layer.")] = "100",
    solver: Annotated[str, typer.Option(metavar="adam|sgd|lbfgs", help="How the weights are found.")] = "adam",
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="The most epochs, or steps of lbfgs.")] = 200,
    early_stopping: Annotated[bool, typer.Option(help="Stop when a held-out tenth of the rows gains no more.")] = False,
    standardize: Annotated[bool, typer.Option(help="Give each column mean 0 and variance 1.")] = True,
    categorical: options.Categorical = "onehot",
    on_missing: options.OnMissing = "error",
    seed: options.Seed = 0,
    *,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train a neural network. Numbers are standardised, and each value of a text column gets a column of its own.

    It prints the same as bayes.
    """
    sizes = options.split_names([hidden]) or []
    if not all(size.strip().isdecimal() for size in sizes):
        raise InputError(f"--hidden takes whole numbers with commas between them, such as 64,32, not {hidden!r}.")
    model = orefold.MLPClassifier(
        [int(size) for size in sizes],
        solver=solver,
        max_iter=max_iter,
        early_stopping=early_stopping,
        random_state=seed,
        standardize=standardize,
        categorical=categorical,
        on_missing=on_missing,
    )
    _train(fitting.configured(model), files, target, test, fitting, inputs, running)


def _train(
    model: Any,
    files: list[str],
    target: str,
    test: list[str] | None,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
    *,
    leaves_one_out: bool = False,
    more: Callable[[Any], dict[str, Any]] | None = None,
) -> None:
    """Trains and evaluates a classifier, and writes the results. `more(model)` adds to the JSON."""
    from orefold._cli import evaluation
    from orefold._cli import output as results
    from orefold._cli.row_results import RowResults
    from orefold._cluster.mpi import own_rank
    from orefold._report.classifiers import classifier_report
    from orefold._sources.base import require_columns

    fitting.check_destinations([*files, *(test or [])])
    columns = fitting.columns
    if (chosen := options.split_names(columns)) and matched([target], chosen)[0] not in chosen:
        columns = [*(columns or []), '"' + target.replace('"', '""') + '"']
    with running.config():
        source = inputs.open(files, running, columns, fitting.exclude)
        [target] = source._matched([target])
        test_source = inputs.open(test, running, like=source.columns, spec=source._read_spec()) if test else None
        if test_source:
            require_columns([target], test_source.columns, test_source._holder())
        _note_inputs_of_target(source, target)
        kept = fitting.kept_columns(test_source or source, "prediction")
        started = time.perf_counter()
        rows, labels = model._read_labelled(source, target, None, model._untrained())
        model.fit(rows, None)
        running.note(f"Trained in {time.perf_counter() - started:.3g} s.")
        counts, names = labels.counts(), rows.shown_names
        count, majority = int(counts.sum()), int(counts.argmax())
        if test_source is not None:
            _note_dropped(count - evaluation.kept_rows(model, rows, count), "training")
            rows, labels = model._read_labelled(test_source, target, None, model._expected())
        judged = int(labels.counts().sum())
        predicted = evaluation.predict(
            model, rows, leaves_one_out=leaves_one_out and not test, wants_codes=bool(fitting.output)
        )
        del rows  # The metrics need the memory in which the rows may have been kept.
        metrics = evaluation.evaluate(model, majority, predicted, "test" if test else "training")
        _note_dropped(judged - metrics.evaluated_rows, metrics.evaluated_on)
    if own_rank() > 0:
        return
    if fitting.model_file:
        model.save(fitting.model_file)
    if fitting.output:
        RowResults({"prediction": predicted.codes}, model.classes_, kept).write(fitting.output)
    if fitting.report:
        classifier_report(model, target, count, metrics).write(fitting.report, files)
    if running.as_json:
        results.print_fit(model, count, names, **metrics._asdict(), **(more(model) if more else {}))
    else:
        evaluation.show(metrics)


def _note_dropped(count: int, which: str) -> None:
    options.note(f"Dropped {counted(count, f'{which} row')} with a missing value." if count else None, False)


def _note_inputs_of_target(source: "Scan", target: str) -> None:
    """Points out the features from which the target is derived, since a model would only learn that formula."""
    from orefold._sources.base import listing

    inputs = source._derived.bound.derived(target).inputs.values() if target in source._expressions.derive else ()
    if given_away := [name for name in inputs if name != target and name in source.columns]:
        options.note(f"The target is derived from {listing(given_away)}. Leave that out with --exclude.", False)
