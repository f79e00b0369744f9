"""The files of one log: the live one, and those that rotation has made of it."""

import contextlib
import dataclasses
import functools
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from orefold._cube.lookalikes import ON_PURPOSE
from orefold._errors import InputError
from orefold._live.log_state import LogState
from orefold._live.tails import Chunk, FileTail, Signature
from orefold._record import rotations
from orefold._record.read_files import ReadFile, ReadFiles
from orefold._record.record import WritableRecord
from orefold._text.content import UNREADABLE
from orefold._text.rows import MAX_ROW_BYTES

# A file counts as gone, damaged or finished only after so long, since rotation takes several steps.
PATIENCE_SECONDS = 1.0

_PATIENCES_OF_A_FILE = 4  # A new file waits so many times as long for the earlier ones.
_SHARE_FOR_LISTING = 0.05  # A crowded folder is listed less often.
_SHOWN_NAMES = 5


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


class LogFiles:
    """Files are matched by content against the cube's record. Names only say which unknown files are the log's."""

    def __init__(self, path: Path, state: LogState, tell: Callable[[str, bool], None]) -> None:
        self._path, self._name, self._state, self._tell = path, rotations.recorded_name(path), state, tell
        self._live: FileTail | None = None
        self._left: list[FileTail] = []  # These were live. They stay open, as their writer may be slow to move on.
        self._rotated: FileTail | None = None  # The one that is being read.
        self._beside: dict[Signature, Path] = {}  # The files that are named after the log, as last listed.
        self._foreign: set[tuple[Signature, Path]] = set()
        self._said: set[str] = set()
        self._waiting: dict[object, float] = {}  # When each thing that needs patience was first seen.
        self._listed_at = self._listing_due = 0.0
        self._seen: object = None
        self._is_busy = True
        self._is_accounted = False  # Whether the last look got as far as asking which files are missing.
        self._is_first_look = True

    def close(self) -> None:
        for tail in self._tails():
            tail.close()

    def _tails(self) -> list[FileTail]:
        return [tail for tail in (*self._left, self._rotated, self._live) if tail]

    def look(self) -> bool:
        """Returns whether there may be something to read or to report."""
        with contextlib.suppress(FileNotFoundError):
            if self._live is None or self._live.signature().inode != self._path.stat().st_ino:
                self._left, self._live = [*self._left, *filter(None, [self._live])], FileTail(self._path, self._name)
        if (now := time.monotonic()) >= self._listing_due:
            self._beside, self._listed_at = dict(sorted(self._list(), key=lambda pair: pair[0].modified)), now
            self._listing_due = now + (time.monotonic() - now) / _SHARE_FOR_LISTING
        seen, self._seen = self._seen, ([tail.signature() for tail in self._tails()], self._beside)
        return self._is_busy or bool(self._waiting) or seen != self._seen

    def _homes(self) -> set[Path]:
        """A link's target is rotated in its own folder."""
        return {Path(self._name), self._path.resolve()}

    def _list(self) -> Iterator[tuple[Signature, Path]]:
        for home in self._homes():
            with contextlib.suppress(FileNotFoundError), os.scandir(home.parent) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        if entry.name != home.name and rotations.is_named_after(entry.name, home) and entry.is_file():
                            yield Signature.of(entry.stat()), Path(entry.path)

    def _is_own(self, known: ReadFile) -> bool:
        return known.path == self._name or _resolved(known.path) == self._path.resolve()

    def _is_rotation(self, path: Path) -> bool:
        is_usual = any(rotations.is_rotation(path.name, home) for home in self._homes())
        return is_usual or rotations.pattern_of(path.name) in self._state.patterns

    def _has_waited(self, what: object, still_waiting: dict[object, float], times: int = 1) -> bool:
        """Time counts up to the last listing, so that a verdict rests on two of them."""
        still_waiting[what] = self._waiting.get(what, time.monotonic())
        return self._listed_at - still_waiting[what] >= times * PATIENCE_SECONDS

    def chunks(self, record: WritableRecord) -> Iterator[tuple[FileTail, Chunk]]:
        """Offers unread lines, from the oldest file on. The caller goes on only past chunks that have no row."""
        if self._is_first_look:
            self._survey(record)
        waiting: dict[object, float] = {}
        self._is_busy, self._is_accounted = True, False
        yield from self._rotated_chunks(record, waiting)
        for tail in self._left:
            yield from self._offered(tail, record.files, takes_open_row=False)
            if tail.has_rest and self._has_moved_on() and self._has_waited(tail.signature(), waiting):
                yield from self._offered(tail, record.files, takes_open_row=True)
        chunk = self._live and self._read(self._live, record.files, takes_open_row=False)
        self._note_truncation()
        self._account_for_files(record, waiting)
        is_held = self._live and chunk and self._must_wait_for_earlier_files(self._live, waiting)
        self._waiting, self._is_accounted = waiting, True
        if self._live and chunk and not is_held:
            if self._live.match.known is None and self._has_unlisted_rotations():
                self._listing_due = 0
                return
            yield self._live, chunk
        self._is_busy = False

    def _has_unlisted_rotations(self) -> bool:
        listed = {signature.inode for signature in self._beside}
        return any(signature.inode not in listed and self._is_rotation(path) for signature, path in self._list())

    def _must_wait_for_earlier_files(self, tail: FileTail, waiting: dict[object, float]) -> bool:
        """A new file may start with the rest of the last line of the one before, which must therefore be read first."""
        is_unsettled = any(isinstance(what, Signature | str) for what in waiting)
        what = ("new file", tail.signature().inode)
        return tail.match.known is None and is_unsettled and not self._has_waited(what, waiting, _PATIENCES_OF_A_FILE)

    def previous_file(self, record: WritableRecord) -> ReadFile | None:
        """The newest of the log that the cube has read, if it has been rotated away and read to its end."""
        newest = max(filter(self._is_own, record.files.by_id.values()), key=lambda known: known.modified, default=None)
        return newest if newest and newest.id in self._state.done.values() else None

    def _offered(self, tail: FileTail, files: ReadFiles, takes_open_row: bool) -> Iterator[tuple[FileTail, Chunk]]:
        while chunk := self._read(tail, files, takes_open_row):
            yield tail, chunk
            tail.note_rowless(chunk)

    def is_behind(self, tail: FileTail, chunk: Chunk) -> bool:
        """Whether more lines are likely to be waiting after this chunk."""
        return tail is not self._live or 2 * len(chunk.text) > MAX_ROW_BYTES

    def _read(self, tail: FileTail, files: ReadFiles, takes_open_row: bool) -> Chunk | None:
        chunk = tail.read(files, takes_open_row)
        return None if _rewritten_from(tail, files) else chunk

    def _has_moved_on(self) -> bool:
        """Whether the live file has rows of its own."""
        match = self._live and self._live.match
        return bool(match and (match.continued or (match.diverged and match.diverged.is_long)))

    def _survey(self, record: WritableRecord) -> None:
        """It learns which files are the log's, and how old the oldest one is that the cube should have."""
        self._is_first_look = False
        found: dict[Path, ReadFile] = {}
        for signature, path in self._beside.items():
            known = record.files.by_id.get(self._state.done.get(signature) or "")
            if signature not in self._state.done:
                with contextlib.suppress(*UNREADABLE), contextlib.closing(FileTail(path, self._name)) as tail:
                    known = tail.likely_match(record.files)
            if known and (self._is_own(known) or self._is_rotation(path)):
                found[path] = known
                self._state.learn_pattern(path.name)
        live = self._live.likely_match(record.files) if self._live else None
        if self._state.since is None:
            own = [*filter(self._is_own, record.files.by_id.values()), *found.values(), *filter(None, [live])]
            newest = max((signature.modified + 1 for signature in self._beside), default=0)
            self._state.since = min((known.modified for known in own if not known.is_closed), default=newest)
        self._report_gaps(record, found)

    def _report_gaps(self, record: WritableRecord, found: dict[Path, ReadFile]) -> None:
        """Numbered files that are newer than an unfinished one must all be there."""
        for home in self._homes():
            numbers = {path: rotations.number_of(path.name, home) for path in self._beside.values()}
            oldest = max((numbers[path] or 0 for path, known in found.items() if not known.is_closed), default=0)
            gaps = [f"{home.name}.{number}" for number in range(1, oldest) if number not in numbers.values()]
            text = f"{_listed(gaps)} should lie beside {self._path}. Any lines that it had are not in the cube."
            if gaps and not any(loss.endswith(text) for loss in record.losses()["losses"]):
                self._lose(record, text)

    def _rotated_chunks(self, record: WritableRecord, waiting: dict[object, float]) -> Iterator[tuple[FileTail, Chunk]]:
        self._state.keep_only(self._beside)
        open_inodes = {tail.signature().inode for tail in self._tails() if tail is not self._rotated}
        older: list[str] = []
        for signature, path in self._beside.items():
            if signature in self._state.done or signature.inode in open_inodes or (signature, path) in self._foreign:
                continue
            try:
                yield from self._chunks_of(signature, path, record, waiting, older)
            except FileNotFoundError:
                self._has_waited(signature, waiting)
            except UNREADABLE as error:
                if not self._is_rotation(path):
                    self._foreign.add((signature, path))
                elif self._has_waited(signature, waiting):  # Until then, it may be being compressed.
                    self._lose(record, f"{path} cannot be read to its end, so lines may be missing: {error}")
                    self._state.done[signature] = None
        self._foreign &= self._beside.items()
        if older:
            self._tell(f"Not read, as they are older than the cube: {_listed(older)}. To add them, append them.", False)

    def _chunks_of(
        self, signature: Signature, path: Path, record: WritableRecord, waiting: dict[object, float], older: list[str]
    ) -> Iterator[tuple[FileTail, Chunk]]:
        if self._rotated is None or self._rotated.signature().inode != signature.inode:
            earlier, self._rotated = self._rotated, FileTail(path, self._name)
            if earlier:
                earlier.close()
        tail, is_new = self._rotated, signature.modified >= (self._state.since or 0)
        if tail.signature().inode != signature.inode:
            raise FileNotFoundError  # It has been renamed since it was listed.
        tail.locate(record.files)
        known = tail.match.known
        if not (self._is_rotation(path) or (known and self._is_own(known))):
            self._foreign.add((signature, path))
            if is_new and known is None and re.search(r"\d", path.name[len(self._path.stem) :]):
                self._tell_once(f"{path} is not read, as it may be of another log. If it is of this one, append it.")
        elif known is None and not is_new:
            self._state.done[signature] = None
            older.append(path.name)
        elif not self._must_wait_for_earlier_files(tail, waiting):
            yield from self._chunks_of_own(tail, signature, record, waiting)

    def _chunks_of_own(
        self, tail: FileTail, signature: Signature, record: WritableRecord, waiting: dict[object, float]
    ) -> Iterator[tuple[FileTail, Chunk]]:
        self._state.learn_pattern(tail.path.name)
        yield from self._offered(tail, record.files, takes_open_row=False)
        if tail.has_rest:
            if not self._has_waited(signature, waiting):
                return
            yield from self._offered(tail, record.files, takes_open_row=True)
        if rewritten := _rewritten_from(tail, record.files):
            if self._has_waited(signature, waiting):
                raise _rewriting_error(tail.path, rewritten)
            return
        if tail.match.contained and tail.match.contained.is_long and tail.match.unchecked:
            self._tell(f"{tail.path} is not read, since it is a shorter copy of a file that the cube has read.", True)
        self._state.done[signature] = tail.match.known.id if tail.match.known else None

    def _tell_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._tell(text, False)

    def _note_truncation(self) -> None:
        """Nothing shows whether a line came between the copying and the emptying, so the risk itself is told."""
        if self._live is None or (known := self._live.match.continued) is None:
            return
        before, self._state.live = self._state.live, [self._live.signature().inode, known.id]
        if before and before[0] == self._state.live[0] and before[1] != known.id:
            self._tell_once(
                f"{self._path} seems to be rotated by copying and emptying it. A line that is written between those "
                "two steps is in no file, and so not in the cube. Rotating by renaming loses none."
            )

    def _account_for_files(self, record: WritableRecord, waiting: dict[object, float]) -> None:
        """A file that the writer has left must have been read to its end, or else be reported."""
        live = self._live and self._live.match.known
        unfinished = [known for known in record.files.by_id.values() if not known.is_closed and self._is_own(known)]
        found = {*self._state.done.values(), *(tail.match.known.id for tail in self._left if tail.match.known)}
        is_settled = not waiting
        gone = []
        for known in unfinished:
            if live and known.id == live.id:
                continue
            if known.id not in found:
                gone += [known] if self._has_waited(known.id, waiting) and is_settled else []
            elif self._has_moved_on() and is_settled:
                record.put_file(dataclasses.replace(known, is_closed=True))
                if half_line := record.half_line(known.id):
                    self._tell(half_line, False)
        self._report_gone(record, gone)
        for tail in [tail for tail in self._left if self._is_finished(tail, record.files)]:
            if self._has_waited(("finished", tail.signature()), waiting):
                self._left.remove(tail)
                tail.close()

    def _is_finished(self, tail: FileTail, files: ReadFiles) -> bool:
        known, live = tail.match.known, self._live and self._live.match.known
        if known is None:
            return self._has_moved_on() and not tail.has_rest and not _rewritten_from(tail, files)
        return not tail.has_rest and (files.by_id[known.id].is_closed or bool(live and live.id == known.id))

    @property
    def has_missing_files(self) -> bool:
        """Whether the last look found everything read but some files, which are nowhere."""
        is_settled = self._is_accounted and not any(isinstance(what, Signature) for what in self._waiting)
        return is_settled and any(isinstance(what, str) for what in self._waiting)

    def report_missing_files(self, record: WritableRecord) -> None:
        """A follower that stops has no time for patience."""
        missing = (record.files.by_id[what] for what in self._waiting if isinstance(what, str))
        self._report_gone(record, [known for known in missing if not known.is_closed])

    def _report_gone(self, record: WritableRecord, gone: list[ReadFile]) -> None:
        if not gone:
            return
        for tail in self._tails():
            if (rewritten := _rewritten_from(tail, record.files)) and rewritten.id in (known.id for known in gone):
                raise _rewriting_error(tail.path, rewritten)
        last = max(gone, key=lambda known: known.modified)
        place = f"byte {last.end.offset:,}" if last.lines is None else f"line {last.lines:,}"
        self._lose(
            record,
            f"An earlier file of {self._path} is gone, and no copy of it lies beside the log. Any lines that it had "
            f"after {place} are not in the cube.",
        )
        for known in gone:
            record.put_file(dataclasses.replace(known, is_closed=True))

    def _lose(self, record: WritableRecord, text: str) -> None:
        record.add_loss(text)
        self._tell(text, False)


@functools.lru_cache(maxsize=1 << 16)
def _resolved(path: str) -> Path:
    return Path(path).resolve()


def _rewritten_from(tail: FileTail, files: ReadFiles) -> ReadFile | None:
    """The unfinished file whose rows this one starts with before it differs. Reading it would add those again."""
    overlap = None if tail.match.known else tail.match.diverged
    known = files.by_id.get(overlap.known.id) if overlap and overlap.is_long else None
    return known if known and not known.is_closed else None


def _rewriting_error(path: Path, known: ReadFile) -> InputError:
    return InputError(
        f"{path} has been rewritten. It starts with rows that the cube has read from {known.path}, and then differs, "
        f"so the cube cannot tell which rows are new. Drop those rows, or move the file elsewhere. {ON_PURPOSE}"
    )
