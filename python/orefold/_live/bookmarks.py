"""What a cube remembers of a file that it follows. docs/formats.md gives the keys."""

import dataclasses
import io
import json
import os
from pathlib import Path

from orefold._cube import Cube
from orefold._errors import FormatError
from orefold._live import places
from orefold._live.lines import Header
from orefold._live.places import Place
from orefold._scan import Scan
from orefold._text.content import STANDARD_INPUT, count_lines
from orefold._text.file import TextFile

_READ_AT_ONCE = ""  # The name for the last file that a plain build or append has read.
_STEP_BYTES = 1 << 22


@dataclasses.dataclass(frozen=True)
class Bookmark:
    place: Place | None = None
    header: Header | None = None
    bad_lines: int = 0
    bad_bytes: int | None = None  # The size of their file.

    def as_text(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def parse(cls, text: str) -> "Bookmark":
        try:
            fields = json.loads(text or "{}")
            place, header = fields.pop("place", None), fields.pop("header", None)
            return cls(place and Place(**place), header and Header(*header), **fields)
        except (ValueError, TypeError, AttributeError) as error:
            raise FormatError(f"The cube has a bookmark that this release cannot read: {error}") from None


def name_for(path: Path) -> str:
    """A link keeps its own name, since rotation may point it elsewhere."""
    return json.dumps(os.fspath(path.parent.resolve() / path.name))[1:-1]


def remember_end(cube: Cube, source: Scan) -> None:
    """So that following the file later does not add its rows again."""
    path, file = source._files[-1]
    if isinstance(file, TextFile) and path != STANDARD_INPUT and Path(path).is_file() and file.content.is_plain:
        with io.FileIO(path) as opened:
            place = Place(0, file.content.size, 0, places.fingerprint_at(opened, file.content.size))
        before = cube._bookmarks().get(_READ_AT_ONCE, "")
        cube._advance(None, _READ_AT_ONCE, before, Bookmark(place).as_text())


def place_reached(cube: Cube, path: Path) -> Place | None:
    """In a file that has no bookmark by its name: one that was read at once, or whose folder has moved."""
    with io.FileIO(path) as file:
        known = (Bookmark.parse(text).place for text in cube._bookmarks().values())
        fitting = [place for place in known if place and place.offset and place.fits(file)]
        if not fitting:
            return None
        place = max(fitting, key=lambda place: place.offset)
        steps = range(0, place.offset, _STEP_BYTES)
        texts = (file.read(min(_STEP_BYTES, place.offset - start)) for start in steps)
        lines = sum(count_lines(text.removesuffix(b"\r")) for text in texts)
        return Place(places.inode_of(file), place.offset, lines, place.fingerprint)
