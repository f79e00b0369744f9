"""This module turns what a user gives as data into a scan of files or of a table."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from orefold._data.file_scan import Scan
from orefold._data.selection import Selection
from orefold._data.table_scan import TableScan
from orefold._data.tables import source_of_table
from orefold._errors import InputError
from orefold._sources.base import Source
from orefold._sources.expressions import Expressions
from orefold._sources.names import as_list
from orefold._text.options import TextOptions


def scan(
    data: Any,
    columns: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] | None = None,
    where: str | Sequence[str] | None = None,
    derive: Mapping[str, str] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip: int | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Sequence[str | float] | str | float | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    types: Mapping[str, str] | None = None,
    format: str | None = None,
    sheet: str | int | None = None,
    timezone: str | None = None,
    on_bad_lines: str | None = None,
) -> Selection:
    """Choose the rows and columns of files or a table, for an estimator or a cube. They are read when they are needed.

    Whatever is left out of a file, such as a title or an empty row, is told in a warning. The parameters from
    `delimiter` to `types` are for text and workbooks, except `missing`.

    Parameters
    ----------
    data : path, glob pattern, folder, URL, list of them, table, stream or matrix
        A file is Parquet, Arrow, `.npy`, a workbook, or text: delimited, JSON or an access log. Text may be compressed
        (`.gz`, `.zst`, `.bz2`, `.xz`, `.lz4`, `.zip`). `"-"` is standard input. Rows follow the order of the files, and
        those of a pattern or a folder are sorted. Columns are matched by name. Folders such as `year=2026` add columns.
    columns, exclude : list of str, optional
        These name the columns to use, and those to leave out. Columns without a header are `c1`, `c2`, ... An index
        that pandas or Dask has stored is left out unless it is named.
    where : str or list of str, optional
        Keep only the rows that meet these conditions, which are in DuckDB's SQL. They may use derived columns. A cube
        applies them to its appends too, while a model does not apply them to predictions.
    derive : dict, optional
        Compute columns by SQL expressions, such as `{"revenue": "price * quantity"}`. Each may use those before it, and
        replaces a column of its name. A model or a cube saves them, and applies them to later data.
    delimiter : str, optional
        This one character separates the fields. By default it is guessed among tab, semicolon, pipe, comma and runs of
        spaces.
    header : bool, optional
        This says whether the first row holds names. By default it does if it is all text, or has text above numbers.
    names : list of str, optional
        These name all columns, in place of the file's own names. For JSON Lines, they are the keys to read.
    skip : int, optional
        Skip this many lines above the table. By default, titles are recognised.
    decimal, thousands : str, optional
        These are the marks in numbers. By default they are guessed, where only one reading fits.
    missing : str, number or list of them, optional
        These are more markers of a missing value, such as `"?"`. A number matches by value.
    encoding : str, optional
        This names the text's encoding, such as `"cp1252"` or `"utf-16"`. The default is UTF-8.
    date_format : str, optional
        This is a pattern of `strptime`, such as `"%d/%m/%Y"`. It is needed where no row tells the order of day and
        month.
    types : dict, optional
        Give some columns a type, in place of a guess: `"integer"`, `"unsigned"`, `"float"`, `"float32"`,
        `"decimal(2)"`, `"boolean"`, `"text"`, `"date"`, `"timestamp"` or `"timestamp UTC"`. For nanoseconds, use
        `"timestamp(9)"` or `"timestamp(9) UTC"`.
    format : {"csv", "jsonl", "json", "access", "w3c", "parquet", "arrow", "npy", "excel"}, optional
        This names the files' format, where their names and contents do not tell it.
    sheet : str or int, optional
        This is the name of a workbook's sheet, or its position from 0. The default is the first one that has cells.
    timezone : str, optional
        This names the zone, such as `"Europe/Oslo"`, whose calendar applies to times that name an instant. The default
        is a column's own zone, or else UTC.
    on_bad_lines : {"error", "skip"}, optional
        With `"skip"`, lines of text that cannot be read are left out, and counted in a warning. The default is
        `"error"`, unless a model's or a cube's first file was read with `"skip"`.
    """
    expressions = Expressions.of(where, derive, timezone)
    options = TextOptions.of(
        delimiter=delimiter,
        header=header,
        names=names,
        skip=skip,
        decimal=decimal,
        thousands=thousands,
        missing=missing,
        encoding=encoding,
        date_format=date_format,
        types=types,
        format=format,
        sheet=sheet,
        on_bad_lines=on_bad_lines,
    )
    chosen, excluded = as_list(columns), as_list(exclude) or []
    if isinstance(data, Selection):
        raise InputError("This is a scan already. Give all the options in one call of scan.")
    if not isinstance(data, str | os.PathLike) and (table := TableScan._of(data)):
        if given := [name for name in options.given() if name != "missing"]:
            raise InputError(f"{given[0]} is for files, which this data is not.")
        table = dataclasses.replace(table, _chosen=chosen, _excluded=excluded, _options=options)
        return table._with_expressions(expressions)._checked()
    return Scan._of(data, chosen, excluded, options, expressions)._checked()


def as_scan(data: Any) -> "Scan | None":
    """Returns the data as a scan, or `None` if it is not files."""
    if isinstance(data, Scan):
        return data._up_to_date()
    is_path_list = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str | os.PathLike)
    is_named = is_path_list or isinstance(data, str | os.PathLike)
    return Scan._of(data, None, [], TextOptions(), Expressions()) if is_named else None


def with_saved(data: Any, saved: Expressions) -> Any:
    """Returns the data with the expressions of a model or a cube, or as it is if none of them applies."""
    if not saved or (plain := as_scan(data) or TableScan._of(data)) is None:
        return data
    applied = plain._with_saved(saved)
    is_matrix = getattr(data, "ndim", None) == 2 and not hasattr(data, "iloc")
    return data if is_matrix and applied is plain else applied


def in_time_zone(data: Any, timezone: str | None) -> Any:
    """Returns the data with this zone for its instants, which must agree with the zone of a scan."""
    zoned = Expressions.of(None, None, timezone)
    if zoned and isinstance(data, Selection):
        data._expressions.require_zone_of(zoned)
    return with_saved(data, zoned)


def source_of(data: Any) -> Source | None:
    """Returns the data as a source, or `None` if it is neither files nor a table with named columns."""
    return as_scan(data) or source_of_table(data)
