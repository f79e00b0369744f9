"""This module trains a model, judges it on the rows that the options choose, and writes the results."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from orefold._cli import options, tasks
from orefold._cli.classification import ClassEvaluator
from orefold._cli.evaluator import Evaluator
from orefold._cli.out_of_bag import has_out_of_bag
from orefold._cli.output import print_fit
from orefold._cli.regression import RegressionEvaluator
from orefold._cli.target_options import TargetOptions
from orefold._cli.validation import Reader, fit_and_predict, note_dropped, parts_of
from orefold._cluster.mpi import own_rank
from orefold._config import changed_settings, current_settings
from orefold._data.file_scan import Scan
from orefold._sources.base import listing, require_columns
from orefold._sources.names import matched

_EVALUATORS: dict[str, type[Evaluator[Any, Any]]] = {"classify": ClassEvaluator, "regress": RegressionEvaluator}


class Candidates(NamedTuple):
    """These are a command's model for each task that it can do, and what it adds to the shared results."""

    classifier: Any
    regressor: Any
    fixed: tuple[str, ...] = ()  # --set must leave these parameters to their own options.
    leaves_one_out: bool = False  # If it is true, a training row is judged by the others.
    more: Callable[[Any], dict[str, Any]] = lambda _model: {}  # It adds to the JSON.
    show: Callable[[Any], None] = lambda _model: None  # It adds to the text.


def train(
    candidates: Candidates,
    files: list[str],
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    goal.check(inputs)
    if goal.task == "regress" and candidates.regressor is None:
        raise tasks.no_regressor("--task regress needs a regressor")
    fitting.check_destinations([*files, *(goal.test or [])])
    with running.config(), _each_note_once() if goal.holdout else nullcontext():
        source, target, test = _open(files, goal, fitting, inputs, running)
        task = _task(candidates, goal.task, source, target, running)
        model = fitting.configured(
            candidates.classifier if task == "classify" else candidates.regressor, *candidates.fixed
        )
        reader = Reader(_EVALUATORS[task], target)
        training, judged = parts_of(reader, model, source, test, goal)
        kept = fitting.kept_columns((judged or training).scan(), "prediction")
        own = "out-of-bag" if has_out_of_bag(model) else "training"
        leaves_one_out = candidates.leaves_one_out or own == "out-of-bag"
        run = fit_and_predict(reader, model, training, judged, goal, leaves_one_out, fitting, running)
        which = "test" if test else "held-out" if goal.holdout else "out-of-fold" if goal.cv else own
        evaluator = run.evaluator
        metrics = evaluator.evaluate(run.predicted, which)
        note_dropped(run.judged_rows - metrics.evaluated_rows, which)
        page = evaluator.report(target, metrics, run.predicted) if fitting.report else None
    if own_rank() > 0:
        return
    if fitting.model_file:
        model.save(fitting.model_file)
    if fitting.output:
        evaluator.results(run.predicted)._replace(kept=kept).write(fitting.output)
    if fitting.report and page:
        page._replace(sections=[*page.sections, *run.sections]).write(fitting.report, files)
    if running.as_json:
        of_folds = {"fold_scores": run.fold_scores} if goal.cv else {}
        facts = {"task": task, **metrics._asdict(), **of_folds, **candidates.more(model)}
        print_fit(model, evaluator.training_rows, model._column_names(), **facts)
    else:
        evaluator.show(metrics, _range_of_folds(evaluator, run.fold_scores))
        candidates.show(model)


def _each_note_once() -> AbstractContextManager[None]:
    """Drops repeated notes, since the files are read for each side of a split."""
    return changed_settings(tell=functools.cache(current_settings().tell))


def _open(
    files: list[str],
    goal: TargetOptions,
    fitting: options.FitOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> tuple[Scan, str, Scan | None]:
    """Returns the training files, the target as they spell it, and any test files."""
    columns = fitting.columns
    if (chosen := options.split_names(columns)) and matched([goal.target], chosen)[0] not in chosen:
        columns = [*(columns or []), '"' + goal.target.replace('"', '""') + '"']
    source = inputs.open(files, running, columns, fitting.exclude)
    [target] = source._matched([goal.target])
    require_columns([target], source.columns)
    test = inputs.open(goal.test, running, like=source.columns, spec=source._read_spec()) if goal.test else None
    if test:
        require_columns([target], test.columns, test._holder())
    _note_inputs_of_target(source, target)
    return source, target, test


def _task(candidates: Candidates, asked: str, source: Scan, target: str, running: options.RunOptions) -> str:
    if asked != "auto":
        return asked
    if candidates.classifier is None:
        running.note("The options are those of a regressor. The task is to regress.")
        return "regress"
    task, reason = tasks.chosen_task(source, target, candidates.regressor is not None)
    running.note(reason)
    return task


def _range_of_folds(evaluator: Evaluator[Any, Any], scores: list[float | None]) -> str | None:
    if not (known := [score for score in scores if score is not None]):
        return None
    least, most = map(evaluator.score_text, (min(known), max(known)))
    return f"Over the {len(scores)} folds, the {evaluator.score_name} runs from {least} to {most}."


def _note_inputs_of_target(source: Scan, target: str) -> None:
    """Points out the features from which the target is derived, since a model would only learn that formula."""
    inputs = source._derived.bound.derived(target).inputs.values() if target in source._expressions.derive else ()
    if given_away := [name for name in inputs if name != target and name in source.columns]:
        options.note(f"The target is derived from {listing(given_away)}. Leave that out with --exclude.", False)
