"""What a cube remembers of a file that it follows. docs/formats.md gives the keys."""

import dataclasses
import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orefold._cube.cube import Cube
from orefold._data.scan import Scan
from orefold._errors import FormatError
from orefold._live import places
from orefold._live.lines import Header
from orefold._live.places import Place
from orefold._text.content import STANDARD_INPUT
from orefold._text.file import TextFile

_READ_AT_ONCE = ""  # The bookmark for the files that a plain build or append has read.
_REMEMBERED_FILES = 16


@dataclasses.dataclass(frozen=True)
class Bookmark:
    place: Place | None = None
    finished: Sequence[Place] = ()
    header: Header | None = None
    bad_lines: int = 0
    bad_bytes: int | None = None  # The size of their file.

    def as_text(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def parse(cls, text: str) -> "Bookmark":
        with _parsing():
            fields = json.loads(text or "{}")
            place, header = fields.pop("place", None), fields.pop("header", None)
            finished = [Place(**end) for end in fields.pop("finished", ())]
            return cls(place and Place(**place), finished, header and Header(*header), **fields)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError) as error:
        raise FormatError(f"The cube has a bookmark that this release cannot read: {error}") from None


def name_for(path: Path) -> str:
    """A link keeps its own name, since rotation may point it elsewhere."""
    return json.dumps(os.fspath(path.parent.resolve() / path.name))[1:-1]


def _read_at_once(text: str) -> dict[str, Place]:
    with _parsing():
        return {name: Place(**place) for name, place in json.loads(text or "{}").items()}


def remember_ends(cube: Cube, source: Scan) -> None:
    """So that following one of its newest files later does not add their rows again."""
    ends = {}
    for path, file in source._files:
        if isinstance(file, TextFile) and path != STANDARD_INPUT and Path(path).is_file() and file.content.is_plain:
            with io.FileIO(path) as opened:
                status, size = os.fstat(opened.fileno()), file.content.size
                fingerprint = places.fingerprint_at(opened, size)
            # Its lines are counted when they are needed.
            ends[name_for(Path(path))] = Place(
                status.st_ino, size, len(file.head.lines), fingerprint, status.st_mtime_ns
            )
    if ends:
        before = cube._bookmarks().get(_READ_AT_ONCE, "")
        newest = sorted((_read_at_once(before) | ends).items(), key=lambda pair: pair[1].written)[-_REMEMBERED_FILES:]
        cube._advance(None, _READ_AT_ONCE, before, json.dumps({name: dataclasses.asdict(end) for name, end in newest}))


def place_reached(cube: Cube, path: Path) -> Place | None:
    """In a file that has not been followed under its name: one that was read at once, or whose folder has moved."""
    texts = cube._bookmarks()
    at_once = _read_at_once(texts.pop(_READ_AT_ONCE, ""))
    known = [*at_once.values(), *(Bookmark.parse(text).place for text in texts.values())]
    with io.FileIO(path) as live:
        fitting = [place for place in known if place and place.lines > 1 and place.fits(live)]
    place = max(fitting, key=lambda place: place.offset, default=at_once.get(name_for(path)))
    if place is None or (file := places.find(place, path)) is None:
        return place
    with file:
        return place.counted_in(file)


def ends_after(cube: Cube, place: Place) -> list[Place]:
    """Of the files that have been read at once since the place was reached."""
    ends = _read_at_once(cube._bookmarks().get(_READ_AT_ONCE, "")).values()
    return [end for end in ends if end.lines > 1 and end.written >= place.written]
