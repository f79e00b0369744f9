"""This module follows a file into a cube, for `append --follow` and `serve --follow`."""

import dataclasses
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import orefold
from orefold._cli import options
from orefold._cli.cube_options import Dimensions, Measures, Queries, Rollups, Tables, plan_of
from orefold._config import current_settings
from orefold._errors import InputError
from orefold._printable import counted

if TYPE_CHECKING:
    from orefold._cube.cube import Cube
    from orefold._live.follower import Follower


@dataclasses.dataclass(frozen=True)
class FollowOptions:
    """These options say how to follow a file, and declare the cube if it is new."""

    dimensions: Dimensions = None
    measures: Measures = None
    rollups: Rollups = None
    queries: Queries = None
    tables: Tables = None
    bad_lines: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where --follow sets them aside. By default, CUBE.bad.jsonl.")
    ] = None
    device: options.Devices = "auto"

    def require_unused(self) -> None:
        if self != FollowOptions(device=self.device):
            raise InputError(
                "--dimensions, --measures, --rollups, --queries, --table and --bad-lines are for --follow."
            )

    def start(
        self, folder: Path, file: str, parsing: options.ParseOptions, running: options.RunOptions, stop: threading.Event
    ) -> tuple["Cube", "Follower"]:
        """Opens the cube and its follower. With a declaration, it creates the cube if there is none."""
        from orefold._cli.destinations import check_destination, require_apart
        from orefold._live.follower import Follower

        plan = plan_of(folder, self.dimensions, self.measures, self.rollups, self.device, self.queries, self.tables)
        if (plan.measures or self.rollups or self.tables) and not plan.declares_cube:
            raise InputError("A new cube needs --dimensions or --queries.")
        cube = (
            orefold.Cube.open(folder, self.device) if (folder / "manifest").exists() or not plan.declares_cube else None
        )
        if cube is not None and plan.declares_cube:
            plan.require_same_as(cube)
        bad_lines = self.bad_lines or Path(f"{folder.resolve()}.bad.jsonl")
        check_destination(bad_lines, suffixes=())
        require_apart([bad_lines], [file, *(cube._record().paths() if cube else ())])
        follower = Follower(
            cube, folder, file, parsing.text_options(), parsing.expressions(), bad_lines, current_settings().tell
        )
        if (cube := cube or follower.create_cube(plan, stop)) is None:
            raise InputError(f"No row came from {file}, so no cube was made.")
        return cube, follower


@contextmanager
def stopping() -> Iterator[threading.Event]:
    """Yields an event that Ctrl-C or SIGTERM sets, so that the current batch can finish.

    A second signal does not wait.
    """
    stop = threading.Event()

    def ask_to_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop.set).start()  # This thread may hold the event's lock.

    earlier = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def follow(
    folder: Path, file: str, following: FollowOptions, parsing: options.ParseOptions, running: options.RunOptions
) -> tuple["Cube", dict[str, int]]:
    with stopping() as stop:
        cube, follower = following.start(folder, file, parsing, running, stop)
        follower.run(stop)
    return cube, follower.counts()


def in_words(counts: dict[str, int]) -> str:
    bad = f", set {counted(counts['bad_lines'], 'bad line')} aside" if counts["bad_lines"] else ""
    empty = f", dropped {counted(counts['empty_rows'], 'empty row')}" if counts["empty_rows"] else ""
    return f"Appended {counted(counts['appended_rows'], 'row')}{bad}{empty}."
