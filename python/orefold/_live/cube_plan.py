"""This module creates a cube from the command line's declaration, also for a file that is about to be followed."""

import dataclasses
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa

from orefold._cube.completion import completed, needs_completing
from orefold._cube.cube import Cube, declaration
from orefold._cube.rows import hints_of_new_cube
from orefold._cube.writer import hints_of
from orefold._data.parsed_rows import RowParser
from orefold._data.scan import with_saved
from orefold._errors import InputError
from orefold._live.lines import LineReader
from orefold._live.tails import Chunk
from orefold._sources.base import TypeHints
from orefold._sources.expressions import Expressions
from orefold._sources.names import matched_within
from orefold._text.types import type_named


def _outline(cube: Cube) -> list[object]:
    facts = cube.info()
    dimensions = [(one["name"], one["grain"]) for one in facts["dimensions"]]
    return [dimensions, [(one["name"], one["aggregates"]) for one in facts["measures"]]]


class CubePlan(NamedTuple):
    """A plan declares a cube that may not exist yet."""

    folder: Path | None
    dimensions: list[str]
    measures: list[str]
    rollups: Literal["auto"] | list[list[str]] | None
    device: str
    queries: list[str]
    tables: dict[str, pa.Table]

    @property
    def declares_cube(self) -> bool:
        return bool(self.dimensions or self.queries)

    def for_columns(self, present: list[str]) -> "CubePlan":
        """Returns the plan with its column names spelt as in `present`."""
        return self._replace(
            dimensions=matched_within(self.dimensions, present),
            measures=matched_within(self.measures, present),
            rollups=[matched_within(names, present) for names in self.rollups]
            if isinstance(self.rollups, list)
            else self.rollups,
        )

    def build(self, rows: object) -> Cube:
        return Cube.build(
            rows,
            self.dimensions,
            self.measures,
            self.folder,
            self.rollups,
            self.device,
            queries=self.queries,
            tables=self.tables,
        )

    def require_same_as(self, cube: Cube) -> None:
        """Checks that the cube has this declaration, so that the command that made a cube can also go on with it."""
        names, hints = cube._column_names(), hints_of(cube._cube.fields(), ())
        kinds, saved = {**hints.guessed, **hints.stated}, cube._record().expressions()
        empty = pa.schema([(name, kinds[name]) for name in names]).empty_table()
        if needs_completing(self.measures, self.queries):
            inputs = {name: type_named(kind) for name, kind in saved.input_types.items()}
            empty = with_saved(pa.schema({name: kinds[name] for name in names} | inputs).empty_table(), saved)
        try:
            declared = _outline(self.for_columns(names)._replace(folder=None, device="cpu").build(empty))
        except InputError:
            declared = None
        if declared != _outline(cube):
            raise InputError(
                f"{self.folder} has other dimensions or measures. "
                "Leave out --dimensions, --measures and --queries, or name a new cube."
            )

    def empty_cube(self, reader: LineReader, chunk: Chunk) -> Cube | None:
        """Creates an empty cube with the types of the chunk's rows, or returns `None` if the chunk has none."""
        reader.parser.source.check_names()
        plan = self.for_columns(reader.parser.source.columns)
        declared = declaration(plan.dimensions, plan.measures, plan.rollups, plan.device)
        if needs_completing(plan.measures, plan.queries):
            file, expressions = reader.file, reader.parser.expressions
            rows, _, _ = dataclasses.replace(reader, parser=RowParser(file, Expressions())).read(
                chunk, file.columns, TypeHints()
            )
            if not len(rows):
                return None
            _, declared, derive = completed(
                with_saved(pa.table(rows), expressions), declared, plan.queries, plan.tables
            )
            expressions = dataclasses.replace(expressions, derive={**expressions.derive, **derive})
            reader = dataclasses.replace(reader, parser=RowParser(file, expressions))
        source = reader.parser.source
        names, hints = hints_of_new_cube(declared.dimensions, declared.measures, source.columns)
        if not reader.row_count(chunk, names, hints):
            return None
        batch, _, _ = reader.read(chunk, names, hints)
        with Cube._building(batch.slice(0, 0), declared, plan.folder, plan.tables) as writer:
            writer.record.set("guessed_types", reader.file.guessed_among(names))
            writer.record.set_expressions(source.to_save())
            return Cube._wrap(writer.transaction.commit(), writer.device)
