"""This module reads whatever a user passes as baskets into the engine."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, NoReturn, Self

import numpy as np
import pyarrow as pa

from orefold import _core
from orefold._baskets import guesses, tables
from orefold._baskets.distributed import DaskBaskets, LoadedBaskets, ShuffledRows, partition, shuffle_among_ranks
from orefold._baskets.lines import read_lines
from orefold._baskets.tables import Batches
from orefold._cluster.choice import parts_of
from orefold._cluster.mpi import collective, several_ranks
from orefold._cluster.parts import Part, is_for_dask
from orefold._config import engine_settings
from orefold._data.arrays import columns_of_array, on_host
from orefold._data.file_opener import errors_naming
from orefold._data.file_scan import Scan
from orefold._data.scan import source_of
from orefold._data.selection import Selection, rows_of_the_input
from orefold._errors import InputError, InputTypeError, as_input_errors
from orefold._printable import counted
from orefold._sources.base import RereadRequired, Source, TypeHints, as_schema, is_list, listing, require_columns
from orefold._text.delimited import DelimitedFile
from orefold._text.file import TextFile
from orefold._text.types import without_missing
from orefold._text.workbooks import SheetFile

Format = Literal["auto", "lists", "onehot", "long", "table"]

_FORMATS = ("auto", "lists", "onehot", "long", "table")
_SAMPLE_ROWS = 1000


class Baskets:
    """`baskets` returns this store of baskets. `len` gives the number of baskets."""

    _store: _core.Baskets
    _notes: list[str]  # The notes say what was guessed about the files.
    _on_workers: DaskBaskets | None

    def __init__(self) -> None:
        raise InputTypeError("Make baskets with orefold.baskets.")

    @classmethod
    def _wrap(cls, read: LoadedBaskets, on_workers: DaskBaskets | None) -> Self:
        self = cls.__new__(cls)
        self._store = read.store
        self._notes = read.notes
        self._on_workers = on_workers
        return self

    def __len__(self) -> int:
        return self._store.size

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'basket')} of {counted(self._store.items, 'item')}>"


def item_names(items: Any, what: str) -> list[str]:
    """Returns the engine's names for one item or several."""
    listed = [items] if isinstance(items, str | bytes) or not isinstance(items, Iterable) else list(items)
    for item in listed:
        if not isinstance(item, str | Integral) or isinstance(item, bool):
            raise InputTypeError(f"The items of {what} must be text or integers, not {item!r}.")
    return [str(item).encode(errors="replace").decode() for item in listed]


def _unknown_table(holder: str, columns: Sequence[str]) -> NoReturn:
    raise InputError(
        f"{holder} is a table with the columns {listing(columns)}. If each row is one item of a transaction, name the "
        "two columns with --transaction and --item (transaction= and item= in of.baskets). If each row is a basket, "
        "give --format (format=): 'table' for items such as column=value, 'onehot' for a column for each item, or "
        "'lists' if each cell is an item."
    )


def _with_gaps(source: Source, names: Sequence[str], rows: Batches) -> Batches:
    """Turns NA among numbers into null. A text file's other cells stay as they are written."""
    file = source._first_file if isinstance(source, Scan) else None
    copied = [name for name in names if name not in source._expressions.derive] if isinstance(source, Scan) else []
    numeric = {name for name in copied if isinstance(file, TextFile) and not file.starts_as_text(name)}
    for batch in rows:
        columns = [
            without_missing(cells) if name in numeric and cells.type == pa.string() else cells
            for name, cells in zip(names, batch.columns, strict=True)
        ]
        yield pa.record_batch(columns, names=list(names))


class _BasketReader:
    """The reader turns data into batches of baskets. A text file's guessed types last from one attempt to the next."""

    def __init__(self, form: Format, transaction: str | None, item: str | None) -> None:
        self._format = form
        self._long_columns = [name for name in (transaction, item) if name is not None]
        self._guessed: dict[str, pa.DataType] = {}
        self.is_text = False
        self.notes: list[str] = []
        self.markers: list[str] = []

    def batches(self, data: Any) -> Batches:
        if isinstance(data, ShuffledRows):
            self.is_text, self.notes = data.is_text, data.notes
            return iter(data.batches)
        if self._format not in ("long", "table") and (batches := self._of_array(data)):
            return batches
        if isinstance(data, Mapping) and not hasattr(data, "tocsr"):
            data = {name: on_host(column) for name, column in data.items()}
        if source := source_of(columns_of_array(data)):
            return self._of_source(source)
        if self._format not in ("auto", "lists"):
            raise InputTypeError(f"Baskets of the format {self._format!r} must be a table, not {type(data)}.")
        if not isinstance(data, Iterable):
            raise InputTypeError(f"Baskets must be lists of items, a table, a matrix or a path, not {type(data)}.")
        return tables.of_objects(data)

    def _of_array(self, data: Any) -> Batches | None:
        """Reads data that has no column names, or none that Arrow could take. Returns `None` for other data."""
        may_be_lists = self._format != "onehot"
        if hasattr(data, "tocsr") and self._format != "lists":
            return tables.of_one_hot_matrix(data)
        if hasattr(data, "iloc") and data.ndim == 2:
            return self._of_frame(data)
        if isinstance(data, pa.Array | pa.ChunkedArray) or (hasattr(data, "n_chunks") and hasattr(data, "dtype")):
            arrays = [data] if isinstance(data, pa.Array) else pa.chunked_array(data).chunks
            return tables.of_lists(arrays) if may_be_lists else None
        if hasattr(data, "iloc"):
            return tables.of_objects(data) if may_be_lists else None
        if not isinstance(data, np.ndarray) or data.dtype.names:
            return None if may_be_lists or source_of(data) else tables.of_one_hot_matrix(np.asarray(data))
        if may_be_lists and (self._format == "lists" or data.ndim != 2 or data.dtype.kind not in "biuf"):
            return tables.of_objects(data)
        return self._of_matrix(data, None)

    def _of_frame(self, frame: Any) -> Batches | None:
        if self._format == "lists":
            return None
        if any(hasattr(kind, "fill_value") for kind in frame.dtypes):
            return tables.of_one_hot_matrix(tables.sparse_matrix_of(frame), list(frame.columns))
        if all(isinstance(name, str) for name in frame.columns) or not all(
            kind.kind in "biuf" for kind in frame.dtypes
        ):
            return None
        is_plain = all(isinstance(kind, np.dtype) for kind in frame.dtypes) and frame.dtypes.nunique() == 1
        return self._of_matrix(frame.to_numpy() if is_plain else frame.to_numpy(float, na_value=0), list(frame.columns))

    def _of_matrix(self, matrix: Any, names: list[Any] | None) -> Batches:
        if (
            self._format == "auto"
            and matrix.size > 0
            and not guesses.seems_one_hot(list(np.asarray(matrix[:_SAMPLE_ROWS]).T))
        ):
            raise InputError(
                "Most numbers in some column of this matrix are above 1. Give format='onehot' if each column has the "
                "amounts of one item, format='lists' if each row lists items, or transaction='c1' and item='c2' if "
                "each row is one item of a transaction."
            )
        return tables.of_one_hot_matrix(matrix, names)

    def _of_source(self, source: Source) -> Batches:
        self.is_text = isinstance(source, Scan) and isinstance(source._first_file, DelimitedFile)
        if isinstance(source, Scan) and self.is_text:
            if batches := self._of_lines(source):
                return batches
            self.notes = source._guesses()
        names = self._long_columns or self._columns_of(source)
        if isinstance(source, Selection):
            names = source._matched(names)
        require_columns(names, source.columns)
        if not names:
            raise InputError("The table has no columns.")
        as_written = dict.fromkeys(names if self._format in ("long", "table") else (), pa.string())
        stream = source._stream(names, TypeHints(stated=as_written, labels=names, guessed=self._guessed))
        lists = [name for name, kind in zip(names, stream.types, strict=True) if is_list(kind)]
        if lists and self._format == "auto" and names == ["items", "count", "support"]:
            raise InputError(
                "This table has frequent itemsets, and not baskets. Rules are mined from the baskets themselves. "
                "To take each itemset as a basket, give format='lists'."
            )
        if lists and self._format in ("auto", "lists"):
            if len(lists) > 1:
                raise InputError(f"The columns {listing(lists)} all have lists. Choose the one that has the baskets.")
            return tables.of_lists(batch[0] for batch in source._stream(lists, TypeHints()).batches())
        rows = as_schema(stream.batches(), pa.schema(zip(names, stream.types, strict=True)))
        if self._format in ("long", "table"):
            rows = _with_gaps(source, names, rows)
            return tables.of_long_table(rows) if self._format == "long" else tables.of_categories(rows)
        if self._format == "lists":
            return tables.of_rows(rows)
        self.is_text = False  # The items are the names of columns.
        return tables.of_one_hot_table(rows if self._format == "onehot" else self._if_one_hot(source, rows))

    def _columns_of(self, source: Source) -> list[str]:
        file = source._first_file if isinstance(source, Scan) else None
        if not isinstance(source, Scan) or not isinstance(file, DelimitedFile) or self._format == "table":
            return source.columns
        if source._options.header is None and file.layout.header is None and guesses.may_have_numbers_as_names(file):
            raise InputError(
                f"The first line of {file.path} has other numbers than those below it. Say whether it names the items "
                "(--header or --no-header, or header= in of.scan)."
            )
        return [name for name in source.columns if not (file.has_index and name == file.columns[0])]

    def _if_one_hot(self, source: Source, rows: Batches) -> Batches:
        first = next((batch for batch in rows if len(batch)), None)
        if first is None:
            return rows
        holder, top = "The data", first
        if isinstance(source, Scan):
            holder = source._paths[0]
            if source._splits:  # Every piece of the files decides by the same rows.
                whole = source._with_all_columns()._stream(first.schema.names, TypeHints(labels=first.schema.names))
                top = next(filter(len, whole.batches()))
        if not all(map(tables.is_amount, first.schema.types)):
            _unknown_table(holder, source.columns)
        sample = [column[:_SAMPLE_ROWS].cast(pa.float64(), safe=False) for column in top.columns]
        if not guesses.seems_one_hot([column.to_numpy(zero_copy_only=False) for column in sample]):
            _unknown_table(holder, source.columns)
        return itertools.chain([first], rows)

    def _of_lines(self, scan: Scan) -> Batches | None:
        """Reads a basket from each line, or returns `None` if the files are tables."""
        options = scan._options
        of_columns = {"names", "types", "decimal", "thousands", "date_format"}.intersection(options.given())
        names_columns = scan._chosen is not None or scan._excluded or of_columns or scan._expressions
        if self._format not in ("auto", "lists") or (self._format == "auto" and (names_columns or options.header)):
            return None
        if names_columns:
            raise InputError("Lines of items have no columns to choose, name, type or compute with.")
        files = []
        for path, file in scan._files:
            if not isinstance(file, DelimitedFile):
                raise InputError(f"{scan._paths[0]} is delimited text, but {path} is not. Give files of one kind.")
            files.append(file)
        with errors_naming(scan._paths[0]):
            delimiter = files[0].options.delimiter or guesses.guess_delimiter(files)
        for file in files if self._format == "auto" and options.header is None else ():
            with errors_naming(file.path):
                table = guesses.as_table(file, delimiter)
            if table and table.may_be_one_hot and file is files[0]:
                return None
            if table:
                _unknown_table(file.path, table.names)
        split = "an item in each cell" if isinstance(files[0], SheetFile) else f"items split at {delimiter!r}"
        self.notes = [f"{scan._paths[0]}: a basket on each line, with {split}."]
        self.markers = list(options.missing)

        def lines() -> Iterator[pa.Array]:
            for file in files:
                with errors_naming(file.path):
                    yield from read_lines(file, delimiter)

        return tables.of_lists(lines())


def _checked_format(form: Any, transaction: Any, item: Any) -> Format:
    if not isinstance(form, str) or form not in _FORMATS:
        raise InputError(f"format must be one of {listing(_FORMATS)}, not {form!r}.")
    if form != "long" and transaction is None and item is None:
        return form  # type: ignore[return-value]
    if form not in ("auto", "long"):
        raise InputError(f"transaction and item are for a long table, not for the format {form!r}.")
    if not isinstance(transaction, str) or not isinstance(item, str) or transaction == item:
        raise InputError(
            "A long table needs the names of two different columns: --transaction and --item "
            f"(transaction= and item= in of.baskets), not {transaction!r} and {item!r}."
        )
    return "long"


@dataclasses.dataclass(frozen=True)
class _BasketFormat:
    """The format says how to read any part of the data as baskets."""

    name: Format
    transaction: str | None
    item: str | None
    excluded: list[str]

    def read(self, data: Any) -> LoadedBaskets:
        """Reads the baskets, with the vocabulary of all ranks."""
        reading = _BasketReader(self.name, self.transaction, self.item)
        data = on_host(data)
        if type(data) in (str, list, tuple):  # Standard input is read once.
            data = source_of(data) or data
        while True:
            try:
                with as_input_errors():
                    batches = reading.batches(data)
                if self.name == "long" and (ranks := several_ranks()):
                    batches = shuffle_among_ranks(batches, ranks.size)
                with engine_settings("cpu") as settings, rows_of_the_input(data):
                    store = _core.Baskets.read(batches, self.excluded + reading.markers, reading.is_text, settings)
                return LoadedBaskets(store, reading.is_text, reading.notes)
            except RereadRequired:
                continue

    def partition(self, count: int, part: Part) -> list[ShuffledRows]:
        reading = _BasketReader(self.name, self.transaction, self.item)
        with as_input_errors(), rows_of_the_input(part.data):
            partitioned = list(partition(reading.batches(part.data), count))
        return [
            ShuffledRows([buckets[owner] for buckets in partitioned], reading.is_text, reading.notes)
            for owner in range(count)
        ]

    def read_on_workers(self, data: Any) -> tuple[LoadedBaskets, DaskBaskets]:
        from orefold._cluster.dask_parts import DaskParts

        parts = parts_of(data)
        assert isinstance(parts, DaskParts)
        return DaskBaskets.read(
            parts.regrouped(self.partition, ShuffledRows.joining) if self.name == "long" else parts, self.read
        )


@collective
def baskets(
    data: Any,
    *,
    format: Format = "auto",
    transaction: str | None = None,
    item: str | None = None,
    exclude_items: Iterable[str | int] | str | int | None = None,
) -> Baskets:
    """Read baskets once, to mine them any number of times.

    Parameters
    ----------
    data : lists of items, table, matrix, path or `scan`
        Items are integers or text. An item counts once in a basket, and an empty basket counts toward the total.
    format : {"auto", "lists", "onehot", "long", "table"}, default="auto"
        `"lists"` is an iterable or a column of lists, or a text file with a basket on each line. `"onehot"` is a table,
        a matrix or a sparse matrix with a column for each item, which a basket has if its number there is positive.
        `"long"` is a table with a row for each item of each transaction. With `"table"`, each row is a basket of the
        items `"column=value"`. `"auto"` tells the first two apart, and asks where it cannot.
    transaction, item : str, optional
        These name the two columns of a long table. A transaction's rows need not be together.
    exclude_items : item or list of items, optional
        Leave out these items. Their baskets stay.
    """
    if isinstance(data, Baskets):
        if (format, transaction, item, exclude_items) != ("auto", None, None, None):
            raise InputError(
                "These baskets have been read already. Give the options with the data that they came from."
            )
        return data
    excluded = [] if exclude_items is None else item_names(exclude_items, "exclude_items")
    form = _BasketFormat(_checked_format(format, transaction, item), transaction, item, excluded)
    read, on_workers = form.read_on_workers(data) if is_for_dask(data) else (form.read(data), None)
    if read.store.size == 0:
        raise InputError("There are no baskets.")
    if absent := [name for name in excluded if not read.store.has(name)]:
        warnings.warn(f"No basket has the excluded {listing(absent)}.", stacklevel=3)
    return Baskets._wrap(read, on_workers)
