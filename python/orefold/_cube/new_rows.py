"""This module finds the rows of the given files that the cube does not have yet."""

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa

from orefold._cluster.mpi import all_gather, alone, several_ranks
from orefold._config import current_settings
from orefold._cube import cut_lines, lookalikes
from orefold._cube.record_updates import LineRepair, RecordUpdates, TextUpdate, record_updates
from orefold._cube.unread import UnreadText, first_rows_of
from orefold._cube.writer import Writer
from orefold._data.file_opener import errors_naming
from orefold._data.file_scan import Scan
from orefold._data.parsed_rows import RowParser
from orefold._data.paths import InputFile
from orefold._data.remote_files import StoredObject
from orefold._errors import InputError
from orefold._record.read_files import ReadFile
from orefold._record.rotations import log_of, recorded_name
from orefold._sources.base import Source, TypeHints, require_columns
from orefold._sources.file_versions import FileVersion, sampled_digest
from orefold._text.columns import ParseFailures
from orefold._text.content import FileRange
from orefold._text.file import TextFile
from orefold._text.workbooks import SheetFile

# A binary file is identified by these samples of it, which end with its footer.
_BINARY_SAMPLES, _BINARY_SAMPLE_BYTES = 256, 1 << 16
_LEAST_BYTES_FOR_A_THREAD = 1 << 20

_Hashing = Callable[[], ReadFile | None]


def _digest_of(version: FileVersion | StoredObject, given: InputFile, file: Source) -> str:
    """Identifies a whole file. Equal bytes are other rows in another partition or another sheet."""
    digest = sampled_digest(version.open(), version.size, _BINARY_SAMPLES, _BINARY_SAMPLE_BYTES)
    sheet = [file.content.sheet.name] if isinstance(file, SheetFile) else []
    return "/".join([digest, *(f"{key}={value}" for key, value in given.partition.items()), *sheet])


class NewRows:
    """This selects the unread rows of one build or append, and then records them as read.

    Where ranks divide the same files, the first decides for all. Otherwise each decides for its own.
    """

    def __init__(self, writer: Writer, pool: ThreadPoolExecutor, cancelled: threading.Event, is_repeated: bool) -> None:
        self._writer, self._pool, self._cancelled, self._is_repeated = writer, pool, cancelled, is_repeated
        self._texts: dict[int, tuple[UnreadText, _Hashing]] = {}  # The key is a file's position in the scan.
        self._binaries: dict[str, str] = {}  # It maps the digest of each new binary file to its path.
        self._whole: Scan | None = None

    def of(self, scan: Scan, names: Sequence[str], hints: TypeHints) -> Scan | None:
        """Returns a scan of the new rows, or `None` if there are none.

        Lines that may be parts of rows widen `hints`, and are left to `record`.
        """
        if scan._expressions:
            names, hints = scan._derived.reading(names, hints)
        ranks = several_ranks() if scan._splits else None
        whole = dataclasses.replace(scan, _splits=None) if scan._splits else scan
        is_read_here = not (ranks or scan._is_for_workers)
        file_ranges = None
        if ranks is None or ranks.rank == 0:
            self._whole = whole
            with alone():
                file_ranges = self._choose(whole, names, hints, is_read_here)
        if not (file_ranges := all_gather(file_ranges)[0] if ranks else file_ranges):
            return None
        part = whole._only(file_ranges)
        for position, (_, file) in zip(file_ranges, part._files if is_read_here else (), strict=False):
            if isinstance(file, TextFile) and position in self._texts and self._texts[position][0].can_observe:
                unread = self._texts[position][0]
                file.content.observer = unread.observe
                file.content.takes_last_row = functools.partial(unread.take_last_row, names, hints)
        return part._piece(ranks.rank, ranks.size) if ranks else part

    def _choose(
        self, scan: Scan, names: Sequence[str], hints: TypeHints, is_read_here: bool
    ) -> dict[int, FileRange | None]:
        folder_columns = [name for name in names if name in scan._partition_keys]
        names = [name for name in names if name not in folder_columns]
        for path, file in scan._files:
            require_columns(names, file.columns, path)
        for file in scan._text_files()[:1]:
            with errors_naming(file.path):
                file.plan(names, hints)  # The first file makes the guesses, whichever process reads its rows.
        is_partitioned = bool(folder_columns or scan._partitioning.listed)
        digests = {
            path: self._pool.submit(_digest_of, scan._opener.versions[path], given, file)
            for given, (path, file) in zip(scan._inputs, scan._files, strict=True)
            if not given.is_pipe and (is_partitioned or not (isinstance(file, TextFile) and file.content.is_file))
        }
        # The key is a file's first row, or `None` if it continues a known file that has no whole row.
        hashings: dict[bytes | None, _Hashing] = {}
        file_ranges: dict[int, FileRange | None] = {}
        for position, (path, file) in enumerate(scan._files):
            with errors_naming(path):
                if isinstance(file, TextFile) and file.content.is_file and path not in digests:
                    unread = self._unread(file, first_rows := first_rows_of(file), hashings)
                    self._split_off_cut_lines(unread, names, hints)
                    key = None if unread.known and not unread.known.checkpoints else b"".join(first_rows[:1])
                    hashings[key] = hashing = self._start_hashing(unread, is_read_here)
                    self._texts[position] = unread, hashing
                    file_ranges |= {position: unread.file_range} if unread.file_range else {}
                elif path not in digests or self._is_new_whole(
                    path, digests[path].result(), isinstance(file, TextFile)
                ):
                    file_ranges[position] = scan._file_ranges[position] if scan._file_ranges else None
        return file_ranges

    def _unread(self, file: TextFile, first_rows: list[bytes], hashings: dict[bytes | None, _Hashing]) -> UnreadText:
        """Matches a file against the record.

        An earlier file of this call that starts with the same row is recorded first, as this one may be its copy.
        So is one that completes a known file's first row, since any file may start with that half of a row.
        """
        for key in (None, b"".join(first_rows[:1])):
            if (earlier := hashings.pop(key, None)) and (read := earlier()):
                self._writer.record.put_file(read)
        return UnreadText(file, first_rows, self._writer.record.files, self._is_repeated)

    @functools.cached_property
    def _given_paths(self) -> list[str]:
        return [recorded_name(file.path) for file in (self._whole._inputs if self._whole else ()) if not file.is_pipe]

    @functools.cached_property
    def _given_logs(self) -> collections.Counter[str]:
        return collections.Counter(map(log_of, self._given_paths))

    @functools.cached_property
    def _recorded_paths(self) -> set[str]:
        return set(self._writer.record.paths())

    def _split_off_cut_lines(self, unread: UnreadText, names: Sequence[str], hints: TypeHints) -> None:
        log = log_of(recorded_name(unread.file.path))
        if self._writer.record.files.latest(log):
            is_delimited = unread.file.dialect.delimiter is not None
            unread.split_off_first_line(names, hints, may_be_joined=is_delimited and self._given_logs[log] > 1)
        unread.split_off_open_row(names, hints)

    def _start_hashing(self, unread: UnreadText, is_read_here: bool) -> _Hashing:
        read_file = functools.partial(unread.read_file, self._cancelled)
        if unread.can_observe and is_read_here:
            return read_file
        if unread.file.content.size >= _LEAST_BYTES_FOR_A_THREAD:
            return self._pool.submit(read_file).result
        read = read_file()
        return lambda: read

    def _is_new_whole(self, path: str, digest: str, is_text: bool) -> bool:
        """Judges a file that is known only as a whole. People add rows to a workbook, and programs to text."""
        known, name = self._binaries.get(digest) or self._writer.record.binary_file(digest), recorded_name(path)
        if known is None:
            self._binaries[digest] = name
            if name in self._recorded_paths and not self._is_repeated and is_text:
                lookalikes.check_whole_text(path, digest, self._writer.record.digests_of(name))
            elif name in self._recorded_paths and not self._is_repeated:
                lookalikes.note_reused_name(path, None, self._given_paths)
        elif not self._is_repeated:
            other = "" if known == name else f", as {known}"
            text = f"{path} is skipped, since the cube has read it{other}. {lookalikes.ON_PURPOSE}"
            current_settings().tell(text, False)
        return known is None or self._is_repeated

    def _check_for_lookalike(self, unread: UnreadText, read: ReadFile) -> None:
        """Checks whether a file that seems new is a corrected copy of a known one, or reuses its name."""
        files = self._writer.record.files
        namesake = files.latest(read.path)
        candidates = (unread.like, files.latest(read.first_rows), files.latest(read.last_rows))
        likes = [like for like in candidates if like and like.id != read.id]
        if likes:
            lookalikes.check_lookalike(unread.file.path, max(likes, key=lambda like: like.path == read.path))
        elif namesake and namesake.id != read.id:
            lookalikes.note_reused_name(unread.file.path, namesake.modified, self._given_paths)

    def _text_updates(self) -> Iterator[tuple[UnreadText, TextUpdate | None]]:
        for unread, hashing in self._texts.values():
            with errors_naming(unread.file.path):
                if (read := hashing()) is None:
                    yield unread, None
                    continue
                unread.require_unchanged(read)
            if unread.known is None and not self._is_repeated:
                self._check_for_lookalike(unread, read)
            row = unread.open_row and self._cube_rows(unread.file, unread.open_row, "last")
            yield unread, TextUpdate(read, unread.retracts, row, unread.half_line, unread.loss)

    def _cube_rows(self, file: TextFile, line: bytes, which: str) -> pa.RecordBatch:
        """Returns the row of a line that is known to be one, or no row if the filter leaves it out."""
        assert self._whole is not None
        parser = RowParser(file, self._whole._expressions)
        try:
            return parser.parse(line, self._writer.names, self._writer.hints()).batch
        except ParseFailures as found:
            reason = next(found.failures).reason
        raise InputError(f"{file.path}, {which} line{reason}")

    def _repair_first_line(self, unread: UnreadText, line: bytes, previous: ReadFile | None) -> LineRepair:
        """Decides whether the file's first line ends the previous file's last row, is a row of its own, or is lost."""
        file, names, hints = unread.file, self._writer.names, self._writer.hints()
        if self._whole and self._whole._expressions:
            names, hints = self._whole._derived.reading(names, hints)
        if previous and previous.open_text and len(file.columns) > 1:
            whole = file.options.as_utf8(previous.open_text.encode("latin-1")) + line
            if (row := cut_lines.as_row(file, whole, names, hints)) is not None and len(row) == 1:
                return LineRepair(self._cube_rows(file, whole, "first"), previous.id)
        if file.body >= len(line):  # It is a title.
            return LineRepair()
        if cut_lines.as_row(file, line, names, hints) is not None:
            return LineRepair(self._cube_rows(file, line, "first"))
        if not file.may_end_a_row(line):
            raise InputError(f"{file.path}, line 1: it is not a row like the others. Correct the line.")
        return LineRepair(loss=f"{file.path} starts within a line. That row is not in the cube, or is cut short.")

    def _updates(self) -> RecordUpdates:
        texts = list(self._text_updates())
        latest = {update.read.id: update.read for _, update in texts if update}
        repairs, previous = [], dict[str, ReadFile | None]()
        for unread, update in sorted(texts, key=lambda pair: pair[0].version.modified):
            log, read = log_of(recorded_name(unread.file.path)), update.read if update else unread.known
            if unread.first_line:
                repairs.append(self._repair_first_line(unread, unread.first_line, previous.get(log)))
            previous[log] = read and latest.get(read.id, read)
        spec = self._whole._read_spec() if self._whole else None
        return RecordUpdates([update for _, update in texts if update], repairs, self._binaries, spec)

    def record(self) -> None:
        """Adds the rows that were split off, and records all that was read.

        Call it once the other rows have been added.
        """
        with alone():
            own = self._updates()
        record_updates(self._writer, all_gather(own))


@contextmanager
def new_rows(writer: Writer, is_repeated: bool = False) -> Iterator[NewRows]:
    """Yields a `NewRows`, which hashes files on other threads while they are read.

    With `is_repeated`, every row is new.
    """
    cancelled = threading.Event()
    with ThreadPoolExecutor(current_settings().thread_count()) as pool:
        try:
            yield NewRows(writer, pool, cancelled, is_repeated)
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
