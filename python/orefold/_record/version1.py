"""This module migrates the bookmarks in a cube of version 1. docs/formats.md describes both forms."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from orefold._record.contents import ReadAt

_FINGERPRINT_BYTES = 1024
_READ_AT_ONCE = ""  # This bookmark has the files that a build or an append read.


def has_fingerprint(top: bytes, read: ReadAt, offset: int, fingerprint: str) -> bool:
    """Returns whether the file has this fingerprint at the offset. `top` is the start of the file."""
    count = min(offset, _FINGERPRINT_BYTES)
    return hashlib.blake2b(top[:count] + read(offset - count, count), digest_size=16).hexdigest() == fingerprint


def _file(path: str, place: Mapping[str, Any], is_counted: bool, is_closed: bool) -> dict[str, str]:
    """Converts one file's bookmark. A header alone fits every file of a log, and so is left out."""
    fields = {
        "id": place["fingerprint"],
        "path": path,
        "modified": place["written"],
        "body": 0,
        "checkpoints": [],
        "end": [place["offset"], 0],
        "lines": place["lines"] if is_counted else None,
        "is_closed": is_closed,
        "fingerprint": place["fingerprint"],
    }
    return {f"file:{fields['id']}": json.dumps(fields)} if place["lines"] > 1 else {}


def migrated(bookmarks: Mapping[str, str], columns: list[str]) -> dict[str, str]:
    """Converts the bookmarks to metadata. Only cubes of text files have bookmarks, so their types count as guessed."""
    logs = {json.loads(f'"{name}"'): json.loads(text) for name, text in bookmarks.items() if name != _READ_AT_ONCE}
    metadata = {"guessed_types": json.dumps(columns)}
    for name, place in json.loads(bookmarks.get(_READ_AT_ONCE, "{}")).items():
        path = json.loads(f'"{name}"')
        metadata |= _file(path, place, is_counted=False, is_closed=path in logs)
    for path, bookmark in logs.items():
        for place in bookmark["finished"]:
            metadata |= _file(path, place, is_counted=True, is_closed=True)
        state = {name: bookmark[name] for name in ("header", "bad_lines", "bad_bytes")}
        if place := bookmark["place"]:
            metadata |= _file(path, place, is_counted=True, is_closed=place["is_end"])
            state["since"] = place["written"] + 1 if place["written"] else None
        metadata[f"log:{json.dumps(path)}"] = json.dumps(state)
    bad_lines = sum(bookmark["bad_lines"] for bookmark in logs.values())
    return metadata | {"bad_lines": json.dumps(bad_lines)}
