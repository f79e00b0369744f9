"""This module answers questions about a Parquet file from its footer."""

import contextlib
import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from orefold._sources.base import FileSplit, PartFilter

_TEXTS = (pa.string(), pa.large_string())
_JUDGED_GROUPS = 4
_LONG_TEXT_BYTES = 1 << 12  # Writers leave out the statistics of longer texts.


class ParquetFooter:
    """The footer describes the row groups, and each column's chunk within them."""

    def __init__(self, metadata: pyarrow.parquet.FileMetaData, schema: pa.Schema) -> None:
        self.metadata, self._schema = metadata, schema
        self.lengths = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]

    @functools.cached_property
    def _leaves(self) -> dict[str, list[int]]:
        """Returns the positions of each column's chunks. A nested column has one for each of its plain values."""
        counts = [_leaf_count(kind) for kind in self._schema.types]
        firsts = itertools.accumulate(counts, initial=0)
        spans = zip(self._schema.names, firsts, counts, strict=False)
        return {name: list(range(first, first + count)) for name, first, count in spans}

    def groups_in(self, split: FileSplit, may_match: PartFilter | None) -> list[int]:
        """Returns the split's row groups, less those whose statistics rule out the filter."""
        starts, total = itertools.accumulate(self.lengths, initial=0), sum(self.lengths)
        spans = enumerate(zip(starts, self.lengths, strict=False))
        groups = [group for group, (start, length) in spans if split.holds(start, length, total)]
        if may_match is None or len(groups) < 2:
            return groups
        bounds = {name: both for name in may_match.bounded if (both := self._bounds(name, groups))}
        if not bounds:
            return groups
        least, most = (pa.record_batch({name: both[end] for name, both in bounds.items()}) for end in (0, 1))
        return list(itertools.compress(groups, may_match(least, most)))

    def _bounds(self, name: str, groups: list[int]) -> tuple[pa.Array, pa.Array] | None:
        """Returns the least and the greatest value of each row group, with nulls where they are unknown."""
        if name not in self._leaves or pa.types.is_nested(kind := self._schema.field(name).type):
            return None
        kind, [leaf] = kind.value_type if pa.types.is_dictionary(kind) else kind, self._leaves[name]
        if self.metadata.schema.column(leaf).physical_type == "INT96":
            return None
        found = [self.metadata.row_group(group).column(leaf).statistics for group in groups]
        known = [one if one is not None and one.has_min_max else None for one in found]
        with contextlib.suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
            return pa.array([one and one.min for one in known], kind), pa.array(
                [one and one.max for one in known], kind
            )
        return None

    def _chunks(self, name: str, groups: list[int]) -> list[Any]:
        """Returns the column's chunks in a few of the row groups, from end to end."""
        judged = groups[:: math.ceil(len(groups) / _JUDGED_GROUPS) or 1]
        return [self.metadata.row_group(group).column(leaf) for group in judged for leaf in self._leaves[name]]

    def dictionary_columns(self, names: Sequence[str], groups: list[int]) -> list[str]:
        """Returns the columns of text that the file holds as codes. A writer gives up on a dictionary that grows."""

        def is_coded(chunk: Any) -> bool:
            return bool(chunk.has_dictionary_page and chunk.total_uncompressed_size < 4 * chunk.num_values)

        texts = [name for name in names if self._schema.field(name).type in _TEXTS]
        return [name for name in texts if all(map(is_coded, self._chunks(name, groups)))]

    def decoded_bytes(self, names: Sequence[str], coded: Collection[str], groups: list[int], rows: int) -> int:
        """Estimates the memory that so many rows of these columns take."""
        total = 0.0
        for name in names:
            kind = self._schema.field(name).type
            if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
                total += rows * kind.bit_width / 8
                continue
            shares = [_decoded_bytes(chunk, name in coded) for chunk in self._chunks(name, groups)]
            judged_rows = sum(self.lengths[group] for group in groups[:: math.ceil(len(groups) / _JUDGED_GROUPS) or 1])
            total += rows * sum(shares) / max(judged_rows, 1)
        return math.ceil(total)

    def longest_mean_list(self) -> int:
        groups = [self.metadata.row_group(group) for group in range(len(self.lengths))]
        lengths = (
            math.ceil(group.column(column).num_values / max(group.num_rows, 1))
            for group in groups
            for column in range(group.num_columns)
        )
        return max([1, *lengths])


def _decoded_bytes(chunk: Any, stays_coded: bool) -> int:
    """A dictionary that is expanded may repeat its longest text for each value, and only its whole size is known."""
    if stays_coded or chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return int(chunk.total_uncompressed_size + 8 * chunk.num_values)
    ends = chunk.statistics
    is_known = ends is not None and ends.has_min_max
    length = 2 * max(len(ends.min_raw), len(ends.max_raw)) if is_known else _LONG_TEXT_BYTES
    return int(chunk.total_uncompressed_size + (8 + length) * chunk.num_values)


def _leaf_count(kind: pa.DataType) -> int:
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return sum(_leaf_count(kind.field(at).type) for at in range(kind.num_fields)) or 1
