from pathlib import Path
from typing import Annotated

import typer

import orefold


def export(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that --model wrote.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    missing_text: Annotated[
        str, typer.Option(metavar="TEXT", help="What stands for a gap in the graph's text. It is empty by default.")
    ] = "",
) -> None:
    """Write a saved model as an ONNX graph of its raw columns.

    It needs the extra orefold[onnx]. Every model but nearest neighbours can be exported.
    """
    from orefold._cli import destinations

    destinations.check_destination(output, [".onnx"])
    destinations.require_apart([output], [model_file])
    orefold.load(model_file).to_onnx(output, missing_text=missing_text)
    typer.echo(f"Wrote {output}.", err=True)
