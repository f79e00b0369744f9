"""A new cube for a file that is about to be followed."""

from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa

from orefold._cube.cube import Cube
from orefold._cube.rows import typing_of_new_cube
from orefold._cube.writer import typing_of
from orefold._data.names import matched, matched_within
from orefold._errors import InputError
from orefold._live.lines import LineReader
from orefold._live.tails import Chunk


def _outline(cube: Cube) -> list[object]:
    facts = cube.info()
    return [[(one["name"], one["grain"]) for one in facts["dimensions"]], facts["measures"]]


class CubePlan(NamedTuple):
    folder: Path
    dimensions: list[str]
    measures: list[str]
    rollups: Literal["auto"] | list[list[str]] | None
    device: str

    def for_columns(self, present: list[str]) -> "CubePlan":
        """With their spellings."""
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
        """So that the command that made a cube also goes on with it."""
        names, typing = cube._column_names(), typing_of(cube._cube.fields(), ())
        plan, kinds = self.for_columns(names), {**typing.guessed, **typing.stated}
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
        """With the types of the chunk's rows, if it has any."""
        plan = self.for_columns(reader.file.columns)
        names, typing = typing_of_new_cube(plan.dimensions, plan.measures, reader.file.columns)
        batch, _, _ = reader.read(chunk, names, typing)
        if not len(batch):
            return None
        with Cube._building(
            batch.slice(0, 0), plan.dimensions, plan.measures, plan.folder, plan.rollups, plan.device
        ) as writer:
            writer.record.set("guessed_types", reader.file.guessed_among(names))
            return Cube._wrap(writer.transaction.commit(), writer.device)
