"""Of the files that a build or an append is given, the rows that the cube does not have yet."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from orefold._cluster.mpi import all_gather, alone, several_ranks
from orefold._config import current_settings
from orefold._cube.unread import ON_PURPOSE, UnreadText, first_row_digest
from orefold._cube.writer import Writer, as_rows
from orefold._data.file_versions import sampled_digest
from orefold._data.scan import Scan, blaming, is_binary, is_pipe
from orefold._data.sources import Typing, require_columns
from orefold._errors import InputError
from orefold._record.read_files import ReadFile
from orefold._record.record import MAX_OPEN_ROWS
from orefold._record.rotations import recorded_name
from orefold._text.content import Extent
from orefold._text.file import TextFile
from orefold._text.read_spec import ReadSpec
from orefold._text.rows import Text

# A binary file is known by this much of it, which ends with its footer.
_BINARY_SAMPLES, _BINARY_SAMPLE_BYTES = 256, 1 << 16
_LEAST_BYTES_FOR_A_THREAD = 1 << 20

_Hashing = Callable[[], ReadFile | None]


class _Text(NamedTuple):
    read: ReadFile
    retracts: bool
    open_row: pa.RecordBatch | None
    half_line: str | None
    loss: str | None


class _Outcome(NamedTuple):
    """What one rank has read."""

    texts: list[_Text]
    binaries: dict[str, str]
    spec: ReadSpec | None


class NewRows:
    """Where ranks divide the same files, the first decides for all. Otherwise each decides for its own."""

    def __init__(self, writer: Writer, pool: ThreadPoolExecutor, cancelled: threading.Event, is_repeated: bool) -> None:
        self._writer, self._pool, self._cancelled, self._is_repeated = writer, pool, cancelled, is_repeated
        self._texts: list[tuple[UnreadText, _Hashing]] = []
        self._binaries: dict[str, str] = {}
        self._observers: dict[str, Callable[[int, Text], None]] = {}
        self._whole: Scan | None = None

    def of(self, scan: Scan, names: Sequence[str], typing: Typing) -> Scan | None:
        """It is `None` if no file has any. Last rows without a line break widen `typing`, and are left to `record`."""
        ranks = several_ranks() if scan._stretches else None
        whole = dataclasses.replace(scan, _stretches=None) if scan._stretches else scan
        extents = None
        if ranks is None or ranks.rank == 0:
            self._whole = whole
            with alone():
                extents = self._choose(whole, names, typing, is_read_here=not (ranks or scan._is_for_workers))
        if not (extents := all_gather(extents)[0] if ranks else extents):
            return None
        part = whole._only(extents)
        if ranks:
            return part._piece(ranks.rank, ranks.size)
        for file in part._text_files():
            file.content.observer = self._observers.get(file.path, file.content.observer)
        return part

    def _choose(self, scan: Scan, names: Sequence[str], typing: Typing, is_read_here: bool) -> dict[int, Extent | None]:
        for path, file in scan._files:
            require_columns(names, file.columns, path)
        for file in scan._text_files()[:1]:
            with blaming(file.path):
                file.plan(names, typing)  # The first file makes the guesses, whichever process reads its rows.
        texts = [file for file in scan._text_files() if file.content.is_file]
        newest = sorted(texts, key=lambda file: scan._versions[file.path].modified)[-MAX_OPEN_ROWS:]
        digests = {
            path: self._pool.submit(
                sampled_digest, path, scan._versions[path].size, _BINARY_SAMPLES, _BINARY_SAMPLE_BYTES
            )
            for path in scan._paths
            if is_binary(path) and not is_pipe(path)
        }
        hashing: dict[int, _Hashing] = {}
        extents: dict[int, Extent | None] = {}
        for position, (path, file) in enumerate(scan._files):
            with blaming(path):
                if isinstance(file, TextFile) and file.content.is_file:
                    unread = self._unread(file, hashing.get(first_row := first_row_digest(file)))
                    if file in newest:
                        unread.split_off_open_row(names, typing)
                    hashing[first_row] = self._start_hashing(unread, is_read_here)
                    self._texts.append((unread, hashing[first_row]))
                    extents |= {position: unread.extent} if unread.extent else {}
                elif path not in digests or self._is_new_binary(path, digests[path].result()):
                    extents[position] = None
        return extents

    def _unread(self, file: TextFile, earlier: _Hashing | None) -> UnreadText:
        """An earlier file of this call that starts with the same row is recorded first, as this may be its copy."""
        record = self._writer.record
        if earlier and (read := earlier()):
            record.put_file(read)
        return UnreadText(file, record.files, self._is_repeated)

    def _start_hashing(self, unread: UnreadText, is_read_here: bool) -> _Hashing:
        read_file = functools.partial(unread.read_file, self._cancelled)
        if unread.can_observe and is_read_here:
            self._observers[unread.file.path] = unread.observe
            return functools.cache(read_file)
        if unread.file.content.size >= _LEAST_BYTES_FOR_A_THREAD:
            return self._pool.submit(read_file).result
        read = read_file()
        return lambda: read

    def _is_new_binary(self, path: str, digest: str) -> bool:
        known = self._binaries.get(digest) or self._writer.record.binary_file(digest)
        if known is None:
            self._binaries[digest] = recorded_name(path)
        elif not self._is_repeated:
            name = "" if known == recorded_name(path) else f", as {known}"
            current_settings().tell(f"{path} is skipped, since the cube has read it{name}. {ON_PURPOSE}", False)
        return known is None or self._is_repeated

    def _outcome(self) -> _Outcome:
        texts, names = [], self._writer.names
        for unread, hashing in self._texts:
            with blaming(unread.file.path):
                if (read := hashing()) is None:
                    continue
                unread.require_unchanged(read)
            batch = unread.open_row and unread.file.parse(unread.open_row, names, self._writer.typing()).batch
            texts.append(_Text(read, unread.retracts, batch, unread.half_line, unread.loss))
            for note in filter(None, (unread.loss, unread.half_line)):
                current_settings().tell(note, False)
        return _Outcome(texts, self._binaries, self._whole._read_spec() if self._whole else None)

    def record(self) -> None:
        """Once the other rows have been added, it adds the open ones, and records all that was read."""
        with alone():
            own = self._outcome()
        outcomes, record = all_gather(own), self._writer.record
        _require_different_files(outcomes)
        for texts, binaries, spec in outcomes:
            for text in texts:
                self._record_text(text)
            for digest, path in binaries.items():
                record.put_binary_file(digest, path)
            if spec is not None:
                record.set_read_spec(spec)

    def _record_text(self, text: _Text) -> None:
        transaction, record, file_id = self._writer.transaction, self._writer.record, text.read.id
        (transaction.retract if text.retracts else transaction.confirm)(file_id)
        if (open_row := text.open_row) is not None:
            self._writer.widening(lambda: transaction.add_provisional(file_id, as_rows(open_row)))
        record.put_file(text.read)
        record.set_half_line(file_id, text.half_line)
        if text.loss:
            record.add_loss(text.loss)


def _require_different_files(outcomes: Sequence[_Outcome]) -> None:
    """Ranks with files of their own do not see each other's until here."""
    readers: dict[object, int] = {}
    for rank, outcome in enumerate(outcomes):
        texts = [(key, text.read.path) for text in outcome.texts for key in (text.read.id, text.read.end)]
        for key, path in [*texts, *outcome.binaries.items()]:
            if readers.setdefault(key, rank) != rank:
                raise InputError(
                    f"Ranks {readers[key]} and {rank} were both given the rows of {path}. Give each rank its own files."
                )


@contextmanager
def new_rows(writer: Writer, is_repeated: bool = False) -> Iterator[NewRows]:
    """With `is_repeated`, every row counts as new. Files are hashed on other threads while their rows are read."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(current_settings().thread_count()) as pool:
        try:
            yield NewRows(writer, pool, cancelled, is_repeated)
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
