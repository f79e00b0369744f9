"""This module creates a cube from the command line's declaration, also for a file that is about to be followed."""

from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa

from orefold._cube.cube import Cube
from orefold._cube.rows import hints_of_new_cube
from orefold._cube.writer import hints_of
from orefold._errors import InputError
from orefold._live.lines import LineReader
from orefold._live.tails import Chunk
from orefold._sources.names import matched, matched_within


def _outline(cube: Cube) -> list[object]:
    facts = cube.info()
    dimensions = [(one["name"], one["grain"]) for one in facts["dimensions"]]
    return [dimensions, [(one["name"], one["aggregates"]) for one in facts["measures"]]]


class CubePlan(NamedTuple):
    """A plan declares a cube that may not exist yet."""

    folder: Path
    dimensions: list[str]
    measures: list[str]
    rollups: Literal["auto"] | list[list[str]] | None
    device: str

    def for_columns(self, present: list[str]) -> "CubePlan":
        """Returns the plan with its column names spelt as in `present`."""
        return self._replace(
            dimensions=matched_within(self.dimensions, present),
            measures=matched_within(self.measures, present),
            rollups=[matched(names, present) for names in self.rollups]
            if isinstance(self.rollups, list)
            else self.rollups,
        )

    def build(self, rows: object) -> Cube:
        return Cube.build(rows, self.dimensions, self.measures, self.folder, self.rollups, self.device)

    def require_same_as(self, cube: Cube) -> None:
        """Checks that the cube has this declaration, so that the command that made a cube can also go on with it."""
        names, hints = cube._column_names(), hints_of(cube._cube.fields(), ())
        plan, kinds = self.for_columns(names), {**hints.guessed, **hints.stated}
        empty = pa.schema([(name, kinds[name]) for name in names]).empty_table()
        try:
            declared = _outline(Cube.build(empty, plan.dimensions, plan.measures, None, plan.rollups, "cpu"))
        except InputError:
            declared = None
        if declared != _outline(cube):
            raise InputError(
                f"{self.folder} has other dimensions or measures. "
                "Leave out --dimensions and --measures, or name a new cube."
            )

    def empty_cube(self, reader: LineReader, chunk: Chunk) -> Cube | None:
        """Creates an empty cube with the types of the chunk's rows, or returns `None` if the chunk has none."""
        source = reader.parser.source
        source.check_names()
        plan = self.for_columns(source.columns)
        names, hints = hints_of_new_cube(plan.dimensions, plan.measures, source.columns)
        if not reader.row_count(chunk, names, hints):
            return None
        batch, _, _ = reader.read(chunk, names, hints)
        with Cube._building(
            batch.slice(0, 0), plan.dimensions, plan.measures, plan.folder, plan.rollups, plan.device
        ) as writer:
            writer.record.set("guessed_types", reader.file.guessed_among(names))
            writer.record.set_expressions(source.to_save())
            return Cube._wrap(writer.transaction.commit(), writer.device)
