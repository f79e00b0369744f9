"""This module builds a cube from any data, and appends any data to one."""

import dataclasses
from typing import Any

from orefold._cluster.choice import parts_of
from orefold._cluster.mpi import all_gather, several_ranks
from orefold._cube.distributed import CubeDeclaration, partial_to_append
from orefold._cube.new_rows import new_rows
from orefold._cube.rows import InputTable, hints_of_new_cube
from orefold._cube.writer import Writer
from orefold._data.file_scan import Scan
from orefold._data.scan import as_scan, with_saved
from orefold._data.selection import Selection, rows_of_the_input
from orefold._sources.expressions import Expressions


def _files_in(data: Any) -> Scan | None:
    """Returns the data as a scan, if it is files. It skips empty files, which rotation leaves among a log's others."""
    scan = as_scan(data)
    return scan and scan._without_empty_files()


def _declare(writer: Writer, data: Any, declared: CubeDeclaration) -> None:
    if parts := parts_of(data):
        return writer.transaction.add_partial(declared.partial_of(parts), None)
    table = InputTable(data)
    names, hints = declared.hints(table)
    declare = writer.transaction.declare
    with rows_of_the_input(data):
        return table.feed(
            names,
            hints,
            writer.device,
            lambda rows: declare(declared.for_engine(), rows),
        )


def _keep_expressions(writer: Writer, data: Any) -> None:
    own = data._to_save() if isinstance(data, Selection) else Expressions()
    writer.record.set_expressions(next(filter(None, all_gather(own)), own))


def build(writer: Writer, data: Any, declared: CubeDeclaration) -> None:
    scan = _files_in(data)
    if scan is None and not several_ranks():
        _declare(writer, data, declared)
        return _keep_expressions(writer, data)
    with new_rows(writer) as new:
        guessed = set()
        if scan is not None:
            names, hints = hints_of_new_cube(declared.dimensions, declared.measures, scan.columns)
            data = new.of(scan, names, hints)
            declared = dataclasses.replace(declared, guessed=hints.guessed)
            guessed = {name for file in scan._text_files() for name in file.guessed_among(names)}
        _declare(writer, data, declared)
        if columns := sorted(set().union(*all_gather(guessed))):
            writer.record.set("guessed_types", columns)
        _keep_expressions(writer, scan if data is None else data)
        return new.record()


def _add(writer: Writer, data: Any, batch_id: str | None) -> None:
    transaction, names, device = writer.transaction, writer.names, writer.device
    if parts := parts_of(data):
        partial = writer.widening(lambda: partial_to_append(parts, names, writer.hints(), device, transaction.schema()))
        return transaction.add_partial(partial, batch_id)
    table = InputTable(data)
    table.allow_rereading(names, writer.hints())
    with rows_of_the_input(data):
        return writer.widening(
            lambda: table.feed(names, writer.hints(), device, lambda rows: transaction.add(rows, batch_id))
        )


def append(writer: Writer, data: Any, batch_id: str | None) -> bool:
    """Appends the data, and returns whether anything was new."""
    if batch_id is not None and writer.transaction.has_batch(batch_id):
        return False
    if isinstance(data, Selection):
        writer.record.require_zone_of(data._expressions)
    scan = _files_in(data)
    data = with_saved(scan._read_as(writer.record.read_spec()) if scan else data, writer.record.expressions())
    scan = scan and data
    if scan is None and not several_ranks():
        _add(writer, data, batch_id)
        return True
    with new_rows(writer, is_repeated=batch_id is not None) as new:
        if scan is not None:
            data = new.of(scan, writer.names, writer.hints())
        is_known = scan is not None and data is None
        if all(all_gather(is_known)):
            return False
        _add(writer, {name: [] for name in writer.names} if is_known else data, batch_id)
        new.record()
    return True
