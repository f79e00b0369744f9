"""This is the `orefold` command. Commands import slow modules only when they run, so that help appears at once."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer

import orefold
from orefold._cli import (
    cube,
    describe,
    export,
    generate,
    info,
    itemsets,
    kmeans,
    mixture,
    neighbors,
    pca,
    predict,
    train,
    verify,
)
from orefold._cli.failures import REPORTED, status_of, text_of

app = typer.Typer(
    help="Exact, reproducible data mining and OLAP cubes on CPUs and GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(describe.describe)
app.command()(kmeans.kmeans)
app.command()(mixture.mixture)
app.command()(pca.pca)
app.add_typer(train.app, name="train")
app.command()(predict.predict)
app.command()(export.export)
app.command()(neighbors.neighbors)
app.command()(itemsets.itemsets)
app.command()(itemsets.rules)
cube.app.command()(verify.verify)
app.add_typer(cube.app, name="cube")
app.add_typer(generate.app, name="generate")
app.command()(info.info)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"Orefold {orefold.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="orefold")
    except REPORTED as error:
        print(f"Error: {text_of(error)}", file=sys.stderr)
        sys.exit(status_of(error))
