"""These options declare a cube."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orefold._cli.options import split_names
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._live.cube_plan import CubePlan

Folder = Annotated[Path, typer.Argument(metavar="CUBE", help="The cube's folder.")]
Dimensions = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="What a new cube groups and filters by; ts:hour has a grain.")
]
Measures = Annotated[
    list[str] | None, typer.Option(metavar="C,D", help="Such as bytes,median(ms),sum(price * quantity).")
]
Rollups = Annotated[
    list[str] | None,
    typer.Option("--rollups", metavar="auto|none|A,B", help="Dimensions to aggregate to in advance; may be repeated."),
]
Queries = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A file of SQL queries. A new cube keeps what answers them.")
]
Tables = Annotated[
    list[str] | None, typer.Option("--table", metavar="NAME=FILE", help="A lookup table to join; may be repeated.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--param", metavar="NAME=VALUE", help="The value of $NAME, or with 1= of the first ?; may be repeated."
    ),
]

# A comma within brackets is part of a measure, and so is a bracket within quotes there.
_MEASURE_TOKENS = re.compile(r"""[(),]|'[^']*'|"[^"]*"|[^(),'"]+|.""")


def _split_measures(lists: Measures) -> list[str]:
    measures: list[str] = []
    for text in lists or ():
        own, depth = [""], 0
        for token in _MEASURE_TOKENS.findall(text):
            depth += (token == "(") - (token == ")")
            own += [""] if token == "," and depth == 0 else [own.pop() + token]
        is_sql = depth == 0 and "(" in text
        unquoted = (
            each[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', each) else each
            for each in map(str.strip, own)
        )
        measures += unquoted if is_sql else split_names([text]) or []
    return measures


def paths_of_tables(assignments: Tables) -> dict[str, str]:
    pairs = [assignment.partition("=") for assignment in assignments or ()]
    if not all(name and path for name, _, path in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError(f"--table takes NAME=FILE, with each name once, not {' '.join(assignments or ())!r}.")
    return {name.strip(): path for name, _, path in pairs}


def values_of_parameters(assignments: Parameters) -> dict[str, str] | None:
    """The values are text, which takes the type of what it meets in a query."""
    pairs = [assignment.partition("=") for assignment in assignments or ()]
    if not all(name and equals for name, equals, _ in pairs):
        raise InputError(f"--param takes NAME=VALUE, or 1=VALUE for the first ?, not {' '.join(assignments or ())!r}.")
    return {name: value for name, _, value in pairs} or None


def _parse_rollups(rollups: Rollups) -> Literal["auto"] | list[list[str]] | None:
    if not rollups or rollups == ["auto"]:
        return "auto"
    return None if rollups == ["none"] else [split_names([names]) or [] for names in rollups]


def plan_of(
    folder: Path,
    dimensions: Dimensions,
    measures: Measures,
    rollups: Rollups,
    device: str,
    queries: Queries,
    tables: Tables,
) -> "CubePlan":
    from orefold._cube.lookup_tables import checked, read_table
    from orefold._cube.scripts import queries_in
    from orefold._live.cube_plan import CubePlan

    return CubePlan(
        folder,
        split_names(dimensions) or [],
        _split_measures(measures),
        _parse_rollups(rollups),
        device,
        queries_in(queries) if queries else [],
        {name: read_table(name, path) for name, path in checked(paths_of_tables(tables)).items()},
    )
