"""This module reads distributed baskets. Each part is read alone, and then all are given one vocabulary."""

import dataclasses
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._baskets.tables import Batches
from orefold._cluster.mpi import all_gather, all_to_all
from orefold._cluster.parts import Part, PartLayout, Parts, layout_of
from orefold._config import Devices, current_settings, engine_settings
from orefold._data.categories import plain
from orefold._errors import InputError

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class LoadedBaskets(NamedTuple):
    """This is a store of baskets, with the notes from reading them."""

    store: _core.Baskets
    is_text: bool
    notes: list[str]


class ShuffledRows(NamedTuple):
    """These rows of a long table have been shuffled, so that they hold all the rows of their transactions."""

    batches: list[pa.RecordBatch]
    is_text: bool
    notes: list[str]

    @classmethod
    def joining(cls, *pieces: "ShuffledRows") -> "ShuffledRows":
        return pieces[0]._replace(batches=[batch for piece in pieces for batch in piece.batches])


def _owners(transactions: pa.Array, count: int) -> NDArray[np.uint64]:
    keys = plain(transactions)
    if pa.types.is_integer(keys.type):
        numbers = keys.to_numpy().astype(np.uint64)
    else:
        coded = keys.dictionary_encode()
        hashes = np.fromiter(map(zlib.crc32, coded.dictionary.cast(pa.large_binary()).to_pylist()), np.uint64)
        numbers = hashes[coded.indices.to_numpy()]
    return np.asarray((numbers * _MIXER >> np.uint64(32)) % np.uint64(count))


def partition(batches: Batches, count: int) -> Iterator[list[pa.RecordBatch]]:
    """Hash-partitions each batch of a long table into `count` pieces, by transaction."""
    first = 0
    for batch in filter(len, batches):
        if batch[0].null_count:
            row = first + batch[0].is_null().index(True).as_py()
            raise InputError(f"Row {row} (from 0) has no transaction. Correct or remove it.")
        owners = _owners(batch[0], count)
        yield [batch.filter(owners == owner) for owner in range(count)]
        first += len(batch)


def shuffle_among_ranks(batches: Batches, count: int) -> Batches:
    """Shuffles the long tables of all ranks, and yields the rows of this rank's transactions."""
    partitioned = partition(batches, count)
    while any(all_gather((buckets := next(partitioned, None)) is not None)):
        yield from filter(None, all_to_all(buckets or [None] * count))


@dataclasses.dataclass(frozen=True)
class _BasketPartReader:
    """The reader loads one part's baskets, and recodes them into the common vocabulary."""

    read: Callable[[Any], LoadedBaskets]
    vocabulary: bytes = b""

    def _alone(self, part: Part) -> tuple[LoadedBaskets, bytes]:
        def read() -> tuple[LoadedBaskets, bytes]:
            found = self.read(part.data)
            return found, found.store.vocabulary()

        return part.cached("baskets", read)

    def describe(self, part: Part) -> tuple[bytes, bool, list[str]]:
        found, vocabulary = self._alone(part)
        return vocabulary, found.is_text, found.notes

    def _adopted(self, part: Part) -> tuple[_core.Baskets, NDArray[np.int64]]:
        def adopt() -> tuple[_core.Baskets, NDArray[np.int64]]:
            store = self._alone(part)[0].store
            part.forget("baskets")  # They change in place, so an interruption would spoil them.
            with engine_settings("cpu") as settings:
                return store, store.adopt(self.vocabulary, settings)

        return part.cached("adopted", adopt)

    def source(self, part: Part) -> _core.Source:
        return self._adopted(part)[0].source(current_settings().host_memory())

    def measure(self, part: Part) -> tuple[tuple[bytes, int], NDArray[np.int64]]:
        with engine_settings("cpu") as settings:
            return _core.metadata_of(_core.Job(self.source(part), settings, None)), self._adopted(part)[1]


@dataclasses.dataclass(frozen=True)
class DaskBaskets:
    """These baskets stay on Dask's workers, and jobs reach them through `link`."""

    parts: Parts
    reader: _BasketPartReader
    layout: PartLayout

    @classmethod
    def read(cls, parts: Parts, read: Callable[[Any], LoadedBaskets]) -> tuple[LoadedBaskets, "DaskBaskets"]:
        """Reads every part. The store that it returns has the vocabulary, and no baskets."""
        vocabularies, are_text, notes = zip(*parts.each(_BasketPartReader(read).describe), strict=True)
        reader = _BasketPartReader(read, _core.Baskets.unite(vocabularies, any(are_text)))
        part_metadata, pairs = zip(*parts.each(reader.measure), strict=True)
        store = _core.Baskets.stand_in(reader.vocabulary, np.sum(pairs, axis=0))
        return LoadedBaskets(store, any(are_text), notes[0]), cls(parts, reader, layout_of(list(part_metadata)))

    def link(self, device: Devices) -> AbstractContextManager[_core.Link | None]:
        return self.parts.link(self.reader.source, self.layout, device)
