"""Every model of `orefold train` shares these options."""

import dataclasses
from typing import Annotated

import typer

from orefold._cli import options
from orefold._errors import InputError

Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
Task = Annotated[
    str, typer.Option(metavar="auto|classify|regress", help="Predict a class or a number. auto looks at the target.")
]
TestFiles = Annotated[
    list[str] | None, typer.Option("--test", metavar="FILE", help="Rows to judge it on, in place of the training rows.")
]
Holdout = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Judge it on this share of the rows, and train on the others.")
]
FoldCount = Annotated[
    int | None,
    typer.Option(min=2, max=100, metavar="N", help="Judge it by cross-validation in N folds, and train on all rows."),
]


@dataclasses.dataclass(frozen=True)
class TargetOptions:
    """These options say what a model predicts, and on which rows it is judged."""

    target: Target
    task: Task = "auto"
    test: TestFiles = None
    holdout: Holdout = None
    cv: FoldCount = None
    seed: options.Seed = 0

    def check(self, inputs: options.InputOptions) -> None:
        if self.task not in ("auto", "classify", "regress"):
            raise InputError(f"--task takes auto, classify or regress, not {self.task!r}.")
        given = [f"--{name}" for name in ("test", "holdout", "cv") if getattr(self, name) not in (None, [])]
        if len(given) > 1:
            raise InputError(f"Give only one of --test, --holdout and --cv, not {' and '.join(given)}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise InputError(f"--holdout takes a share between 0 and 1, such as 0.2, not {self.holdout:g}.")
        if (self.holdout or self.cv) and (inputs.mpi or inputs.scheduler is not None):
            raise InputError(f"{given[0]} runs in one process. On a cluster, give the rows to judge with --test.")
