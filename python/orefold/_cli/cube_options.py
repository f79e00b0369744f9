"""These options declare a cube."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from orefold._cli.options import split_names

if TYPE_CHECKING:
    from orefold._live.cube_plan import CubePlan

Folder = Annotated[Path, typer.Argument(metavar="CUBE", help="The cube's folder.")]
Dimensions = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="What a new cube groups and filters by; ts:hour has a grain.")
]
Measures = Annotated[
    list[str] | None, typer.Option(metavar="C,D", help="Such as bytes,stddev(ms),count(distinct user).")
]
Rollups = Annotated[
    list[str] | None,
    typer.Option("--rollups", metavar="auto|none|A,B", help="Dimensions to aggregate to in advance; may be repeated."),
]


def _parse_rollups(rollups: Rollups) -> Literal["auto"] | list[list[str]] | None:
    if not rollups or rollups == ["auto"]:
        return "auto"
    return None if rollups == ["none"] else [split_names([names]) or [] for names in rollups]


def plan_of(folder: Path, dimensions: Dimensions, measures: Measures, rollups: Rollups, device: str) -> "CubePlan":
    from orefold._live.cube_plan import CubePlan

    return CubePlan(folder, split_names(dimensions) or [], split_names(measures) or [], _parse_rollups(rollups), device)
