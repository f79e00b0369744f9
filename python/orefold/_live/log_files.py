"""This module decides which lines of a log's files to read next, and finds files that vanished unfinished."""

import contextlib
import dataclasses
import re
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from orefold._cube.lookalikes import ON_PURPOSE
from orefold._errors import InputError
from orefold._live.log_folder import LogFolder
from orefold._live.log_state import LogState
from orefold._live.tails import Chunk, FileSignature, FileTail
from orefold._record.read_files import ReadFile, ReadFiles
from orefold._record.record import WritableRecord
from orefold._text.compression import UNREADABLE
from orefold._text.rows import MAX_ROW_BYTES

# A file counts as gone, damaged or finished only after so long, since rotation takes several steps.
GRACE_SECONDS = 1.0

_GRACES_OF_A_NEW_FILE = 10  # A new file waits for the earlier ones for at most this many grace periods.
_SHOWN_NAMES = 5

_Chunks = Iterator[tuple[FileTail, Chunk]]


class _GraceTimers:
    """These timers measure grace periods. Each keeps running for as long as every look at the files asks for it."""

    def __init__(self, folder: LogFolder) -> None:
        self._folder = folder
        self._earlier: dict[Hashable, float] = {}
        self.running: dict[Hashable, float] = {}

    def begin_look(self, was_whole: bool) -> None:
        """Starts a look. Timers survive a look that ended early, since it had no chance to ask for them all."""
        self._earlier, self.running = self.running if was_whole else self._earlier | self.running, {}

    def has_expired(self, key: Hashable, graces: int = 1) -> bool:
        """Keeps a timer running, and returns whether it has expired.

        Time counts up to the last listing of the folder, so that a decision rests on two listings.
        """
        self.running[key] = self._earlier.get(key, time.monotonic())
        return self._folder.listed_at - self.running[key] >= graces * GRACE_SECONDS


class LogFiles:
    """This tracks a log's live and rotated files, and matches them by content against the cube's record.

    Names only say which unknown files are the log's.
    """

    def __init__(self, path: Path, state: LogState, tell: Callable[[str, bool], None]) -> None:
        self._path, self._state, self._tell = path, state, tell
        self._folder = LogFolder(path, state)
        self._live: FileTail | None = None
        # These files were live. They stay open, as their writer may be slow to move on.
        self._left: list[FileTail] = []
        self._rotated: FileTail | None = None  # This rotated file is being read.
        self._foreign: set[tuple[FileSignature, Path]] = set()
        self._said: set[str] = set()
        self._unready = _GraceTimers(self._folder)  # These are for rotated files that cannot be finished yet.
        self._missing = _GraceTimers(self._folder)  # These are for files that were being read and are nowhere, by id.
        self._delays = _GraceTimers(self._folder)
        self._seen: object = None
        self._has_discovered = False
        self._is_accounted = False  # It is true if the last look got as far as asking which files are missing.
        self._is_idle = False  # It is true if the last look found nothing to read.

    def close(self) -> None:
        for tail in self._tails():
            tail.close()

    def _tails(self) -> list[FileTail]:
        return [tail for tail in (*self._left, self._rotated, self._live) if tail]

    def look(self) -> bool:
        """Looks at the files, and returns whether there may be something to read or to report."""
        with contextlib.suppress(FileNotFoundError):
            if self._live is None or self._live.signature().inode != self._path.stat().st_ino:
                earlier, self._live = self._live, FileTail(self._path, self._state.name)
                self._left += [earlier] if earlier else []
        self._folder.list_if_due()
        seen, self._seen = self._seen, ([tail.signature() for tail in self._tails()], self._folder.files)
        is_waiting = any(timers.running for timers in (self._unready, self._missing, self._delays))
        return not self._is_idle or is_waiting or seen != self._seen

    def chunks(self, record: WritableRecord) -> _Chunks:
        """Yields unread lines, from the oldest file on. The caller goes on only past chunks that have no row."""
        if not self._has_discovered:
            self._discover_files(record)
        for timers in (self._unready, self._missing, self._delays):
            timers.begin_look(was_whole=self._is_accounted)
        self._is_accounted = self._is_idle = False
        yield from self._rotated_chunks(record)
        for tail in self._left:
            yield from _unread_chunks(tail, record.files, takes_open_row=False)
            if tail.has_rest and self._has_moved_on() and self._unready.has_expired(tail.signature()):
                if self._is_replaced_by_copy(tail):
                    tail.has_rest = False
                else:
                    yield from _unread_chunks(tail, record.files, takes_open_row=True)
        live = self._live
        chunk = _unread_lines(live, record.files, takes_open_row=False) if live else None
        self._note_truncation()
        self._account_for_files(record)
        self._is_accounted, self._is_idle = True, chunk is None
        if not (live and chunk) or self._must_wait(live):
            return
        if live.match.known or not self._folder.has_unlisted_rotations(live.signature()):
            yield live, chunk
            self._is_idle = True

    def is_behind(self, tail: FileTail, chunk: Chunk) -> bool:
        """Returns whether more lines are likely to be waiting after this chunk."""
        return tail is not self._live or 2 * len(chunk.text) > MAX_ROW_BYTES

    def previous_file(self, record: WritableRecord) -> ReadFile | None:
        """Returns the log's newest file that the cube has read, if it has been rotated away and read to its end."""
        newest = max(self._folder.read_files(record.files), key=lambda known: known.modified, default=None)
        return newest if newest and newest.id in self._state.done.values() else None

    def _must_wait(self, tail: FileTail) -> bool:
        """Returns whether a new file must wait for the one before, whose last line it may start by finishing."""
        if tail.match.known or not (self._unready.running or self._missing.running):
            return False
        return not self._delays.has_expired(tail.signature().inode, _GRACES_OF_A_NEW_FILE)

    def _has_moved_on(self) -> bool:
        """Returns whether the live file has rows of its own."""
        match = self._live and self._live.match
        return bool(match and (match.continued or (match.diverged and match.diverged.is_long)))

    def _is_replaced_by_copy(self, tail: FileTail) -> bool:
        """Returns whether a file without one whole row has lost its name to a longer copy.

        The record cannot tell, since such a file ends before the copy's first checkpoint.
        """
        own = tail.signature()
        if tail.match.known or any(signature.inode == own.inode for signature in self._folder.files):
            return False
        if self._live and self._live.starts_with(tail):
            return True
        for path in (path for signature, path in self._folder.files.items() if signature.modified >= own.modified):
            with contextlib.suppress(*UNREADABLE), contextlib.closing(FileTail(path, self._state.name)) as later:
                if later.starts_with(tail):
                    return True
        return False

    def _discover_files(self, record: WritableRecord) -> None:
        """Learns which files are the log's, and the age of the oldest one that the cube should have."""
        self._has_discovered = True
        found: dict[Path, ReadFile] = {}
        for signature, path in self._folder.files.items():
            known = record.files.by_id.get(self._state.done.get(signature) or "")
            if signature not in self._state.done:
                with contextlib.suppress(*UNREADABLE), contextlib.closing(FileTail(path, self._state.name)) as tail:
                    known = tail.likely_match(record.files)
            if known and (self._folder.is_of_log(known) or self._folder.is_rotation(path)):
                found[path] = known
                self._state.learn_pattern(path.name)
        if self._state.since is None:
            live = self._live.likely_match(record.files) if self._live else None
            own = [*self._folder.read_files(record.files), *found.values(), *filter(None, [live])]
            newest = max((signature.modified + 1 for signature in self._folder.files), default=0)
            self._state.since = min((known.modified for known in own if not known.is_closed), default=newest)
        gaps = self._folder.gaps_after(path for path, known in found.items() if not known.is_closed)
        text = f"{_listed(gaps)} should lie beside {self._path}. Any lines that it had are not in the cube."
        if gaps and not any(loss.endswith(text) for loss in record.losses()["losses"]):
            self._report_loss(record, text)

    def _rotated_chunks(self, record: WritableRecord) -> _Chunks:
        self._state.keep_only(self._folder.files)
        self._foreign &= self._folder.files.items()
        open_inodes = {tail.signature().inode for tail in self._tails() if tail is not self._rotated}
        older: list[str] = []
        for signature, path in self._folder.files.items():
            if signature in self._state.done or signature.inode in open_inodes or (signature, path) in self._foreign:
                continue
            try:
                yield from self._chunks_of(self._open_rotated(signature, path), signature, record, older)
            except FileNotFoundError:
                self._unready.has_expired(signature)  # The next listing has it under its new name.
            except UNREADABLE as error:
                if not self._folder.is_rotation(path):
                    self._foreign.add((signature, path))
                elif self._unready.has_expired(signature):  # Until then, it may be being compressed.
                    self._report_loss(record, f"{path} cannot be read to its end, so lines may be missing: {error}")
                    self._state.done[signature] = None
        if older:
            self._tell(f"Not read, as they are older than the cube: {_listed(older)}. To add them, append them.", False)

    def _open_rotated(self, signature: FileSignature, path: Path) -> FileTail:
        if self._rotated is None or self._rotated.signature().inode != signature.inode:
            earlier, self._rotated = self._rotated, FileTail(path, self._state.name)
            if earlier:
                earlier.close()
        if self._rotated.signature().inode != signature.inode:
            raise FileNotFoundError(path)
        self._rotated.path = path
        return self._rotated

    def _chunks_of(self, tail: FileTail, signature: FileSignature, record: WritableRecord, older: list[str]) -> _Chunks:
        tail.locate(record.files)
        path, known, is_new = tail.path, tail.match.known, signature.modified >= (self._state.since or 0)
        if not (self._folder.is_rotation(path) or (known and self._folder.is_of_log(known))):
            self._foreign.add((signature, path))
            if is_new and known is None and re.search(r"\d", path.name[len(self._path.stem) :]):
                self._tell_once(f"{path} is not read, as it may be of another log. If it is of this one, append it.")
        elif known is None and not is_new:
            self._state.done[signature] = None
            older.append(path.name)
        elif not self._must_wait(tail):
            yield from self._chunks_to_its_end(tail, signature, record.files)

    def _chunks_to_its_end(self, tail: FileTail, signature: FileSignature, files: ReadFiles) -> _Chunks:
        self._state.learn_pattern(tail.path.name)
        yield from _unread_chunks(tail, files, takes_open_row=False)
        if tail.has_rest:
            # Without one whole row, it may be the first bytes of a copy that is being made.
            if tail.match.known is None and not self._unready.has_expired(signature):
                return
            yield from _unread_chunks(tail, files, takes_open_row=True)
        if rewritten := _rewritten_from(tail, files):
            if self._unready.has_expired(signature):
                raise _rewriting_error(tail.path, rewritten)
            return
        if tail.match.contained and tail.match.contained.is_long and tail.match.unchecked:
            self._tell(f"{tail.path} is not read, since it is a shorter copy of a file that the cube has read.", True)
        self._state.done[signature] = tail.match.known.id if tail.match.known else None

    def _note_truncation(self) -> None:
        """Warns of rotation by copying and emptying. Nothing shows whether a line came between those two steps."""
        if self._live is None or (known := self._live.match.continued) is None:
            return
        before, self._state.live = self._state.live, [self._live.signature().inode, known.id]
        if before and before[0] == self._state.live[0] and before[1] != known.id:
            self._tell_once(
                f"{self._path} seems to be rotated by copying and emptying it. A line that is written between those "
                "two steps is in no file, and so not in the cube. Rotating by renaming loses none."
            )

    def _account_for_files(self, record: WritableRecord) -> None:
        """Checks that each file that the writer has left was read to its end, and reports those that are gone."""
        live = self._live.match.known if self._live else None
        found = {*self._state.done.values(), *(tail.match.known.id for tail in self._left if tail.match.known)}
        gone = []
        for known in self._folder.read_files(record.files):
            if known.is_closed or (live and known.id == live.id):
                continue
            if known.id not in found:
                gone += [known] if self._missing.has_expired(known.id) and not self._unready.running else []
            elif self._has_moved_on() and not self._unready.running:
                record.put_file(dataclasses.replace(known, is_closed=True))
                if half_line := record.half_line(known.id):
                    self._tell(half_line, False)
        self._report_gone(record, gone)
        for tail in [tail for tail in self._left if self._is_finished(tail, record.files)]:
            if self._delays.has_expired(tail.signature()):
                self._left.remove(tail)
                tail.close()

    def _is_finished(self, tail: FileTail, files: ReadFiles) -> bool:
        known, live = tail.match.known, self._live.match.known if self._live else None
        if known and live and known.id == live.id:
            return True
        if known is None:
            return self._has_moved_on() and not tail.has_rest and not _rewritten_from(tail, files)
        return files.by_id[known.id].is_closed and not tail.has_rest

    @property
    def has_missing_files(self) -> bool:
        """Returns whether the last look found everything read but some files, which are nowhere."""
        return self._is_accounted and bool(self._missing.running) and not self._unready.running

    def report_missing_files(self, record: WritableRecord) -> None:
        """Reports the missing files now, since a follower that stops cannot wait for them."""
        missing = (record.files.by_id[str(file_id)] for file_id in self._missing.running)
        self._report_gone(record, [known for known in missing if not known.is_closed])

    def _report_gone(self, record: WritableRecord, gone: list[ReadFile]) -> None:
        if not gone:
            return
        for tail in self._tails():
            if (rewritten := _rewritten_from(tail, record.files)) and rewritten.id in (known.id for known in gone):
                raise _rewriting_error(tail.path, rewritten)
        last = max(gone, key=lambda known: known.modified)
        place = f"byte {last.end.offset:,}" if last.lines is None else f"line {last.lines:,}"
        self._report_loss(
            record,
            f"An earlier file of {self._path} is gone, and no copy of it lies beside the log. Any lines that it had "
            f"after {place} are not in the cube.",
        )
        for known in gone:
            record.put_file(dataclasses.replace(known, is_closed=True))

    def _report_loss(self, record: WritableRecord, text: str) -> None:
        record.add_loss(text)
        self._tell(text, False)

    def _tell_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._tell(text, False)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


def _unread_lines(tail: FileTail, files: ReadFiles, takes_open_row: bool) -> Chunk | None:
    chunk = tail.read(files, takes_open_row)
    return None if _rewritten_from(tail, files) else chunk


def _unread_chunks(tail: FileTail, files: ReadFiles, takes_open_row: bool) -> _Chunks:
    while chunk := _unread_lines(tail, files, takes_open_row):
        yield tail, chunk
        tail.note_rowless(chunk)


def _rewritten_from(tail: FileTail, files: ReadFiles) -> ReadFile | None:
    """Returns the unfinished file whose rows this one starts with before it differs.

    Reading it would add those again.
    """
    overlap = None if tail.match.known else tail.match.diverged
    known = files.by_id.get(overlap.known.id) if overlap and overlap.is_long else None
    return known if known and not known.is_closed else None


def _rewriting_error(path: Path, known: ReadFile) -> InputError:
    return InputError(
        f"{path} has been rewritten. It starts with rows that the cube has read from {known.path}, and then differs, "
        f"so the cube cannot tell which rows are new. Drop those rows, or move the file elsewhere. {ON_PURPOSE}"
    )
