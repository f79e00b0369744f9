"""This module appends to a cube whatever a file or a pipe gains, exactly once."""

import contextlib
import errno
import functools
import io
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from orefold._config import changed_settings
from orefold._cube.cube import Cube
from orefold._cube.cut_lines import half_line_note
from orefold._cube.writer import Writer, as_rows
from orefold._data.file_formats import binary_format
from orefold._data.paths import is_url
from orefold._errors import InputError, TypeMismatch
from orefold._live.bad_lines import BadLineFile
from orefold._live.cube_plan import CubePlan
from orefold._live.lines import BadLine, Header, LineReader
from orefold._live.log_files import LogFiles
from orefold._live.log_state import LogState
from orefold._live.tails import Chunk, FileTail, PipeTail
from orefold._printable import counted
from orefold._record.read_files import ReadFiles
from orefold._record.rotations import recorded_name
from orefold._sources.expressions import Expressions
from orefold._text.compression import is_compressed
from orefold._text.content import STANDARD_INPUT, count_lines
from orefold._text.options import TextOptions

BATCH_SECONDS = 0.25

_REPORT_SECONDS = 10


def _require_followable(source: str, options: TextOptions) -> None:
    if is_url(source) or Path(source).is_dir():
        raise InputError(
            "Only one file or pipe on this machine can be followed. Append a folder or a URL from a timer."
        )
    open_file = functools.partial(pa.OSFile, source) if Path(source).is_file() else None
    with contextlib.suppress(FileNotFoundError):  # A log is not there for a moment while it is rotated.
        if is_compressed(source) or binary_format(source, open_file, options.format):
            raise InputError(f"{source} cannot be followed. Only uncompressed CSV, JSON Lines and logs grow by lines.")
    if not options.extends_ascii:
        raise InputError(f"Text in {options.encoding} cannot be followed, as it does not extend ASCII.")


def _open_pipe(source: str) -> PipeTail | None:
    if source == STANDARD_INPUT:
        return PipeTail(io.FileIO(sys.stdin.fileno(), closefd=False))
    with contextlib.suppress(FileNotFoundError):  # A log is not there for a moment while it is rotated.
        if not stat.S_ISREG(Path(source).stat().st_mode):
            return PipeTail(io.FileIO(source))
    return None


class Follower:
    """A follower appends new lines in batches.

    Each is one transaction, with the record of how far its file was read.
    """

    def __init__(
        self,
        cube: Cube | None,
        folder: Path,
        source: str,
        options: TextOptions,
        expressions: Expressions,
        bad_path: Path,
        tell: Callable[[str, bool], None],
    ) -> None:
        """Prepares to follow.

        Without a cube, call `create_cube` next. `tell` also gets whether a note is only routine.
        """
        spec = cube._record().read_spec() if cube else None
        if cube:
            cube._record().require_zone_of(expressions)
        _require_followable(source, spec.with_value_options(options) if spec else options)
        self._cube, self._source, self._options, self._tell = cube, source, options, tell
        self._expressions = expressions
        # pyarrow's parser would fail at the signal that asks to stop after this batch.
        pa.enable_signal_handlers(False)
        self._pipe = _open_pipe(source)
        name = source if source == STANDARD_INPUT else recorded_name(source)
        self._state = LogState.load(cube._record(), name) if cube else LogState(name)
        is_there = self._pipe or Path(source).exists()
        if not is_there and os.path.realpath(source) not in map(
            os.path.realpath, cube._record().paths() if cube else ()
        ):
            raise InputError(f"{source}: {os.strerror(errno.ENOENT)}.")
        self._bad_file = BadLineFile(bad_path, self._state.bad_bytes, folder)
        self._batch = _BatchCounts()
        self._reader: LineReader | None = None
        self._reader_of: object = None  # It identifies the file that the reader is for.
        self._unreported: list[BadLine] = []
        self._unreported_count, self._report_due = 0, 0.0
        self.rows, self.bad_lines, self.empty_rows = 0, 0, 0  # These count from the follower's start.

    def status(self) -> dict[str, Any]:
        return {"file": Path(self._source).name, "rows": self.rows, "bad_lines": self._state.bad_lines}

    def counts(self) -> dict[str, int]:
        return {"appended_rows": self.rows, "bad_lines": self.bad_lines, "empty_rows": self.empty_rows}

    def create_cube(self, plan: CubePlan, stop: threading.Event) -> Cube | None:
        """Waits for the first rows, and creates the cube with their types. Returns `None` if there never are any."""
        while self._cube is None:
            head, chunk = self._first_lines(stop)
            if chunk and (reader := LineReader.of(self._source, head, self._options, self._expressions)):
                self._cube = plan.empty_cube(reader, chunk)
            if self._cube is None and (
                stop.is_set() or self._pipe.has_ended if self._pipe else stop.wait(BATCH_SECONDS)
            ):
                break
        return self._cube

    def _first_lines(self, stop: threading.Event) -> tuple[bytes, Chunk | None]:
        if self._pipe:
            self._pipe.gather(BATCH_SECONDS)
            return self._pipe.head(), self._pipe.read(stop.is_set())
        with contextlib.suppress(FileNotFoundError), contextlib.closing(FileTail(Path(self._source), "")) as tail:
            if chunk := tail.read(ReadFiles(), takes_open_row=False):
                return tail.head(chunk), chunk
        return b"", None

    def run(self, stop: threading.Event) -> None:
        """Follows the source until a pipe ends, or until `stop` is set."""
        try:
            with self._transaction():
                pass  # From this commit on, a crash's bad lines can be told from older ones.
            if self._pipe:
                self._follow_pipe(self._pipe, stop)
            else:
                self._follow_log(stop)
        finally:
            self._report(is_last=True)

    def _follow_pipe(self, pipe: PipeTail, stop: threading.Event) -> None:
        with contextlib.closing(pipe):
            while True:
                is_stopped = stop.is_set()
                pipe.gather(0 if is_stopped else BATCH_SECONDS)
                if chunk := pipe.read(is_stopped):
                    with self._transaction() as writer:
                        if reader := self._reader_for(writer, pipe, pipe.head, chunk):
                            self._add_lines(writer, reader, chunk, None)
                    if reader:
                        pipe.advance(chunk)
                        continue
                if is_stopped or pipe.has_ended:
                    return

    def _follow_log(self, stop: threading.Event) -> None:
        self._tell(f"Following {self._source}.", True)
        with contextlib.closing(LogFiles(Path(self._source), self._state, self._tell)) as log:
            due = 0.0
            while not stop.wait(max(due - time.monotonic(), 0)):
                due = time.monotonic() + BATCH_SECONDS
                if log.look() and self._append_from(log):
                    due = 0.0
            if log.has_missing_files:
                with self._transaction() as writer:
                    log.report_missing_files(writer.record)

    def _append_from(self, log: LogFiles) -> bool:
        """Appends one chunk, if there is one, and returns whether more lines are likely to be waiting."""
        with self._transaction() as writer:
            for tail, chunk in log.chunks(writer.record):
                if self._append_from_file(writer, log, tail, chunk):
                    return log.is_behind(tail, chunk)
        return False

    def _append_from_file(self, writer: Writer, log: LogFiles, tail: FileTail, chunk: Chunk) -> bool:
        """Returns `False`, and takes nothing, while the file has no line below its header."""
        if (reader := self._reader_for(writer, (tail, tail.head_changes), lambda: tail.head(chunk), chunk)) is None:
            return False
        previous = None if tail.match.known else log.previous_file(writer.record)
        joined = (
            previous and previous.open_text and reader.joined(previous.open_text, chunk, writer.names, writer.hints())
        )
        if previous and joined:
            writer.record.retract_open_row(previous.id)
        writer.transaction.retract(tail.id)  # If the cube has an open row of the file, the chunk starts with it.
        self._add_lines(writer, reader, joined or chunk, tail.id if chunk.is_open else None)
        writer.record.put_file(tail.advance(chunk, reader.head_lines))
        if chunk.is_open:
            half = self._batch.bad.pop() if self._batch.bad else None
            writer.record.set_half_line(tail.id, half and half_line_note(os.fspath(tail.path), half.text))
            writer.record.limit_open_rows()
        return True

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Writer]:
        assert self._cube is not None
        self._batch = _BatchCounts()
        with changed_settings(ranks=None), self._cube._writing() as writer:  # No other rank takes part.
            yield writer
            bad = self._batch.bad
            self._bad_file.add(self._source, bad)
            self._state.bad_lines = LogState.load(writer.record, self._state.name).bad_lines + len(bad)
            self._state.bad_bytes = self._bad_file.size()
            self._state.save(writer.record)
            writer.record.count_bad_lines(len(bad))
            writer.transaction.commit()
        self._bad_file.settle(self._source, bad)
        self.rows += self._batch.rows
        self.empty_rows += self._batch.empty_rows
        self.bad_lines += len(bad)
        self._unreported = self._unreported or bad[:1]
        self._unreported_count += len(bad)
        self._report(is_last=False)

    def _reader_for(self, writer: Writer, file: object, head: Callable[[], bytes], chunk: Chunk) -> LineReader | None:
        """Returns the file's reader, or `None` while the file has no line below its header."""
        if self._reader is None or self._reader_of != file:
            earlier, spec = self._state.header, writer.record.read_spec()
            if earlier is None and spec and writer.record.files.latest(self._state.name):
                earlier = Header.of(spec)  # A build or an append has read this log.
            expressions = self._expressions.over(writer.record.expressions())
            self._reader = LineReader.of(self._source, head(), self._options, expressions, writer.names, earlier, spec)
            self._reader_of = None
        if self._reader is None or not self._reader.has_rows(chunk):
            return None
        if self._state.header is None:
            self._tell(f"{self._source}: {self._reader.file.guesses()}.", True)
        self._reader_of, self._state.header = file, self._reader.header
        return self._reader

    def _add_lines(self, writer: Writer, reader: LineReader, chunk: Chunk, open_name: str | None) -> None:
        def add() -> None:
            batch, empty_rows, bad = reader.read(chunk, writer.names, writer.hints())
            if open_name is None:
                writer.transaction.add(as_rows(batch), None)
            else:
                writer.transaction.add_provisional(open_name, as_rows(batch))
            writer.record.set_read_spec(reader.read_spec())
            self._batch.add(len(batch), empty_rows, bad)

        try:
            writer.widening(add)
        except TypeMismatch as refusal:  # The cube has limits of its own, such as on years. Halving finds the line.
            lines = chunk.text.splitlines(keepends=True)
            if len(lines) == 1:
                reason = str(refusal).removeprefix("Row 0 (from 0) of ")
                return self._batch.add(0, 0, [BadLine(chunk.lines_before + 1, reason, lines[0].rstrip(b"\r\n"))])
            first = b"".join(lines[: len(lines) // 2])
            self._add_lines(writer, reader, chunk._replace(text=first), None)
            self._add_lines(
                writer, reader, Chunk(chunk.text[len(first) :], chunk.lines_before + count_lines(first)), None
            )
        return None

    def _report(self, is_last: bool) -> None:
        if self._unreported and (is_last or time.monotonic() >= self._report_due):
            line, reason, _ = self._unreported[0]
            count = counted(self._unreported_count, "bad line")
            self._tell(f"Set {count} aside in {self._bad_file.path}, from line {line:,}: {reason}", False)
            self._unreported, self._unreported_count = [], 0
            self._report_due = time.monotonic() + _REPORT_SECONDS


class _BatchCounts:
    """This counts what one transaction has taken so far."""

    def __init__(self) -> None:
        self.rows = self.empty_rows = 0
        self.bad: list[BadLine] = []

    def add(self, rows: int, empty_rows: int, bad: list[BadLine]) -> None:
        self.rows += rows
        self.empty_rows += empty_rows
        self.bad += bad
