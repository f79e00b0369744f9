"""The `orefold` command. Commands import what is slow only when they run, so that help appears at once."""

import os
import sys
import warnings
from typing import Any

import typer

from orefold._cli import cube, generate, info, itemsets, kmeans, mixture, neighbors, predict, train
from orefold._errors import Error, FormatError, InputError, LimitError

app = typer.Typer(
    help="Exact, reproducible data mining on CPUs and GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(kmeans.kmeans)
app.command()(mixture.mixture)
app.add_typer(train.app, name="train")
app.command()(predict.predict)
app.command()(neighbors.neighbors)
app.command()(itemsets.itemsets)
app.command()(itemsets.rules)
app.add_typer(cube.app, name="cube")
app.add_typer(generate.app, name="generate")
app.command()(info.info)

_BAD_INPUT = (
    InputError,
    FormatError,
    LimitError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="orefold")
    except (Error, OSError) as error:
        named = isinstance(error, OSError) and error.filename and error.errno
        text = f"{error.filename}: {os.strerror(error.errno)}." if named else error  # type: ignore[union-attr,arg-type]
        print(f"Error: {text}", file=sys.stderr)
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)
