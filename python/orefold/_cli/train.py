"""These commands turn their options into a model, which `training` trains and judges."""

from typing import Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._cli.target_options import TargetOptions
from orefold._errors import InputError

app = typer.Typer(
    help="Train a classifier or a regressor, and say how well it does.", no_args_is_help=True, rich_markup_mode=None
)

MaxDepth = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most splits down to a leaf.")]
MinSamplesLeaf = Annotated[int, typer.Option(min=1, metavar="N", help="The fewest rows in a leaf.")]
Criterion = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What to lower: gini (the default) or entropy for classes, "
        "and squared_error (the default), absolute_error or poisson for numbers.",
    ),
]
MaxFeatures = Annotated[
    str | None,
    typer.Option(
        metavar="N|SHARE|sqrt|log2", help="The columns that each split draws. By default sqrt, and all to regress."
    ),
]
Loss = Annotated[
    str | None, typer.Option(metavar="NAME", help="To regress: squared_error, absolute_error, poisson or gamma.")
]
Quantiles = Annotated[
    list[str] | None, typer.Option(metavar="Q,Q,...", help="Predict these quantiles, such as 0.1,0.5,0.9.")
]
EarlyStopping = Annotated[
    bool | None,
    typer.Option(
        "--early-stopping/--no-early-stopping",
        help="Stop when a held-out tenth of the rows gains no more. By default, for over 10,000 rows.",
        show_default=False,
    ),
]


@app.command()
@with_groups
def boost(
    files: options.Files,
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="The most rounds of boosting.")] = 100,
    learning_rate: Annotated[float, typer.Option(metavar="RATE", help="Each tree is shrunk by this factor.")] = 0.1,
    max_leaf_nodes: Annotated[int, typer.Option(min=2, metavar="N", help="The most leaves in a tree.")] = 31,
    max_depth: MaxDepth = None,
    min_samples_leaf: MinSamplesLeaf = 20,
    l2_regularization: Annotated[float, typer.Option(metavar="X", help="The penalty on the leaves' values.")] = 0.0,
    subsample: Annotated[float, typer.Option(metavar="SHARE", help="The share of the rows for each round.")] = 1.0,
    early_stopping: EarlyStopping = None,
    loss: Loss = None,
    quantile: Quantiles = None,
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train gradient-boosted trees. Text is categorical, and missing values take the side that suits them.

    For classes, it prints the same as bayes. For numbers, it prints the RMSE, the MAE and R² beside those of always
    guessing the mean. The columns that matter most follow. Boosting fits its training rows closely, so judge it with
    --holdout, --cv or --test.
    """
    from orefold._cli.ensemble_summary import show_boosting
    from orefold._cli.training import Candidates, train

    shared = {
        "max_iter": max_iter,
        "learning_rate": learning_rate,
        "max_leaf_nodes": max_leaf_nodes,
        "max_depth": max_depth,
        "min_samples_leaf": min_samples_leaf,
        "l2_regularization": l2_regularization,
        "subsample": subsample,
        "early_stopping": "auto" if early_stopping is None else early_stopping,
        "random_state": goal.seed,
    }
    if (of_loss := _loss_parameters(loss, quantile)) and goal.task == "classify":
        raise InputError("--loss and --quantile are for regression. Leave them out, or give --task regress.")
    classifier = None if of_loss else orefold.HistGradientBoostingClassifier().set_params(**shared)
    regressor = orefold.HistGradientBoostingRegressor().set_params(**shared, **of_loss)
    train(Candidates(classifier, regressor, show=show_boosting), files, goal, fitting, inputs, running)


def _loss_parameters(loss: str | None, quantile: list[str] | None) -> dict[str, Any]:
    if not quantile:
        if loss not in (None, "squared_error", "absolute_error", "poisson", "gamma"):
            raise InputError(
                f"--loss takes squared_error, absolute_error, poisson or gamma, not {loss!r}. "
                "For quantiles, give --quantile."
            )
        return {"loss": loss} if loss else {}
    if loss not in (None, "quantile"):
        raise InputError(f"--quantile has a loss of its own. Leave out --loss {loss}.")
    try:
        shares = sorted(set(map(float, options.split_names(quantile) or [])))
    except ValueError:
        shares = []
    if not (shares and all(0 < share < 1 for share in shares)):
        raise InputError(f"--quantile takes numbers between 0 and 1, such as 0.1,0.5,0.9, not {','.join(quantile)!r}.")
    return {"loss": "quantile", "quantile": shares if len(shares) > 1 else shares[0]}


@app.command()
@with_groups
def forest(
    files: options.Files,
    trees: Annotated[int, typer.Option(min=1, metavar="N", help="The number of trees.")] = 100,
    max_depth: MaxDepth = None,
    min_samples_leaf: MinSamplesLeaf = 1,
    max_features: MaxFeatures = None,
    max_samples: Annotated[
        str | None,
        typer.Option(metavar="N|SHARE", help="The rows that each tree draws. By default, as many as there are."),
    ] = None,
    criterion: Criterion = None,
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train a random forest. Text is categorical, and missing values take the side that suits them.

    It prints the same as boost. Without --test, --holdout or --cv, each training row is judged by the trees that did
    not draw it. A forest of many rows is large, and --min-samples-leaf 5 makes it several times smaller.
    """
    from orefold._cli.ensemble_summary import forest_size, show_forest
    from orefold._cli.training import Candidates, train

    shared = {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf, "random_state": goal.seed}
    shared |= _given(max_features=max_features, max_samples=max_samples, criterion=criterion)
    classifier = orefold.RandomForestClassifier(trees).set_params(**shared)
    regressor = orefold.RandomForestRegressor(trees).set_params(**shared)
    candidates = Candidates(classifier, regressor, more=forest_size, show=show_forest)
    train(candidates, files, goal, fitting, inputs, running)


def _given(**texts: str | None) -> dict[str, Any]:
    """Returns the options that have a value. Each is a count, a share or a word."""
    return {name: _number_or_word(text) for name, text in texts.items() if text is not None}


def _number_or_word(text: str) -> float | str:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


@app.command()
@with_groups
def linear(
    files: options.Files,
    alpha: Annotated[float, typer.Option(min=0, metavar="X", help="The penalty on the coefficients.")] = 0.0,
    l1_ratio: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="For classes, the share of the penalty that is L1.")
    ] = 0.0,
    standardize: options.Standardize = False,
    categorical: options.Categorical = "onehot",
    on_missing: options.OnMissing = "error",
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train linear or logistic regression. Each value of a text column gets a coefficient of its own.

    It prints the same scores as boost, and then the coefficients. Without --alpha they come with standard errors.
    """
    from orefold._cli.linear_summary import show_coefficients
    from orefold._cli.training import Candidates, train

    if l1_ratio and not alpha:
        raise InputError("--l1-ratio is a share of the penalty. Give that with --alpha.")
    shared = {"standardize": standardize, "categorical": categorical, "on_missing": on_missing}
    # The table shows more digits than the estimator's own tolerance makes sure of.
    classifier = orefold.LogisticRegression(alpha=alpha, l1_ratio=l1_ratio, tol=1e-7, max_iter=1000).set_params(
        **shared
    )
    regressor = (orefold.Ridge(alpha) if alpha else orefold.LinearRegression()).set_params(**shared)
    train(
        Candidates(classifier, None if l1_ratio else regressor, show=show_coefficients),
        files,
        goal,
        fitting,
        inputs,
        running,
    )


@app.command()
@with_groups
def bayes(
    files: options.Files,
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train naive Bayes. Numbers are Gaussian, text is categorical, and missing values are skipped.

    It prints the accuracy beside that of always guessing the commonest class, the log loss, the ROC AUC and a confusion
    matrix. -o writes the predictions for the rows that it is judged on.
    """
    from orefold._cli.training import Candidates, train

    train(Candidates(orefold.NaiveBayes(), None), files, goal, fitting, inputs, running)


@app.command()
@with_groups
def knn(
    files: options.Files,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of neighbours that vote.")] = 5,
    weights: Annotated[str, typer.Option(metavar="uniform|distance", help="What a vote weighs.")] = "uniform",
    metric: options.Metric = "euclidean",
    standardize: Annotated[bool, typer.Option(help="Give each column mean 0 and variance 1.")] = True,
    categorical: options.Categorical = "onehot",
    on_missing: options.OnMissing = "error",
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train exact nearest neighbours. Numbers are standardised, and each value of a text column gets its own column.

    It prints the same scores as boost. Without --test, --holdout or --cv, each training row is judged by the others. A
    saved model holds all the training rows.
    """
    from orefold._cli.training import Candidates, train

    classifier, regressor = (
        kind(k, weights=weights, metric=metric, standardize=standardize, categorical=categorical, on_missing=on_missing)
        for kind in (orefold.KNeighborsClassifier, orefold.KNeighborsRegressor)
    )
    candidates = Candidates(classifier, regressor, fixed=("n_neighbors",), leaves_one_out=True)
    train(candidates, files, goal, fitting, inputs, running)


@app.command()
@with_groups
def tree(
    files: options.Files,
    max_depth: MaxDepth = None,
    min_samples_leaf: MinSamplesLeaf = 1,
    criterion: Criterion = None,
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train a decision tree with exact splits. Text is categorical, and missing values take the side that suits them.

    It prints the same scores as boost, and then the rules that cover most rows. Without a limit such as
    --max-depth, a tree learns its training rows by heart, so judge it with --holdout, --cv or --test.
    """
    from orefold._cli.training import Candidates, train
    from orefold._cli.tree_summary import show_rules, top_rules

    shared = {"max_depth": max_depth, "min_samples_leaf": min_samples_leaf, "random_state": goal.seed}
    shared |= _given(criterion=criterion)
    classifier = orefold.DecisionTreeClassifier().set_params(**shared)
    regressor = orefold.DecisionTreeRegressor().set_params(**shared)
    train(Candidates(classifier, regressor, more=top_rules, show=show_rules), files, goal, fitting, inputs, running)


@app.command()
@with_groups
def mlp(
    files: options.Files,
    hidden: Annotated[str, typer.Option(metavar="N,N,...", help="The units in each hidden layer.")] = "100",
    solver: Annotated[str, typer.Option(metavar="adam|sgd|lbfgs", help="How the weights are found.")] = "adam",
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="The most epochs, or steps of lbfgs.")] = 200,
    early_stopping: Annotated[bool, typer.Option(help="Stop when a held-out tenth of the rows gains no more.")] = False,
    standardize: Annotated[bool, typer.Option(help="Give each column mean 0 and variance 1.")] = True,
    categorical: options.Categorical = "onehot",
    on_missing: options.OnMissing = "error",
    *,
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Train a neural network. Numbers are standardised, and each value of a text column gets a column of its own.

    It prints the same scores as boost. A numeric target is standardised for training, and predicted in its own units.
    """
    from orefold._cli.training import Candidates, train

    sizes = options.split_names([hidden]) or []
    if not all(size.strip().isdecimal() for size in sizes):
        raise InputError(f"--hidden takes whole numbers with commas between them, such as 64,32, not {hidden!r}.")
    classifier, regressor = (
        kind(
            hidden_layer_sizes=[int(size) for size in sizes],
            solver=solver,
            max_iter=max_iter,
            early_stopping=early_stopping,
            random_state=goal.seed,
            standardize=standardize,
            categorical=categorical,
            on_missing=on_missing,
        )
        for kind in (orefold.MLPClassifier, orefold.MLPRegressor)
    )
    train(Candidates(classifier, regressor), files, goal, fitting, inputs, running)
