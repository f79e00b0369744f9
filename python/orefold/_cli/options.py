"""The options that several commands share, and what they do."""

import csv
import json
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._scan import Scan

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="CSV (also .gz or .zst), Parquet or .npy; - is standard input.")
]
Columns = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Use only these columns.")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Leave out these columns.")]
Delimiter = Annotated[str | None, typer.Option(metavar="CHAR", help=r"Guessed by default; \t is a tab.")]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Guessed by default.", show_default=False)]
Names = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Names for all columns; without any, they are c1, c2...")
]
Types = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A=TYPE,B=TYPE",
        help="In place of a guess: integer, float, decimal(2), boolean, text, date, timestamp or 'timestamp UTC'.",
    ),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set any parameter of the estimator.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Devices = Annotated[str, typer.Option(metavar="NAMES", help="auto, cpu, cuda, cuda:N, or GPUs such as cuda:0,cuda:1.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, all that this process may use.")]
MemoryLimit = Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GB. By default, 80% of the machine's.")]
Technique = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How threads share their results: auto, replication, full_locking, optimized_locking, fixed_locking, "
        "cache_sensitive_locking or atomic.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For every random choice.")]
LabelsFile = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write each row's cluster as .csv, .parquet or .npy."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print no progress and no notes.")]


def note(text: str | None, quiet: bool) -> None:
    if text and not quiet:
        print(text, file=sys.stderr)


def running(threads: int | None, memory_limit: str | None, technique: str, quiet: bool) -> AbstractContextManager[None]:
    progress = sys.stderr.isatty() and not quiet
    return orefold.config(threads=threads, memory_limit=memory_limit, technique=technique, progress=progress)


def split_names(lists: list[str] | None) -> list[str] | None:
    """All that an option's uses name. Each is split like a CSV line, so that a name with a comma can be quoted."""
    return [name.strip() for names in lists for row in csv.reader([names]) for name in row] if lists else None


def _split_types(types: list[str] | None) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in split_names(types) or []]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"--types takes COLUMN=TYPE, with commas between several, not {','.join(types or [])!r}.")
    return {name.strip(): kind.strip() for name, _, kind in pairs}


def open_files(
    files: list[str],
    columns: list[str] | None,
    exclude: list[str] | None,
    delimiter: str | None,
    header: bool | None,
    names: list[str] | None,
    types: list[str] | None,
    quiet: bool,
) -> "Scan":
    source = orefold.scan(
        files,
        split_names(columns),
        exclude=split_names(exclude),
        delimiter="\t" if delimiter == r"\t" else delimiter,
        header=header,
        names=split_names(names),
        types=_split_types(types),
    )
    note(source._guesses(), quiet)
    return source


def apply_assignments(estimator: Any, assignments: list[str] | None) -> None:
    """Values are JSON where they can be, and otherwise text."""
    known = estimator.get_params()
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        if not equals or name not in known:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}. The names are {', '.join(known)}.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except (ValueError, RecursionError):
            value = text
        estimator.set_params(**{name: value})
