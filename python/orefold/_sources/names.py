"""This module makes and matches the names of columns."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from orefold._sources.stored_index import with_stored_index


def numbered_names(count: int) -> list[str]:
    return [f"c{number}" for number in range(1, count + 1)]


def as_list(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def loosely(name: str) -> str:
    """Normalises a name's case, its spaces, and how its letters are composed."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def matched(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """Returns each wanted name as it is spelt in `present`, if just one name there differs only in case and spaces."""
    exact = set(with_stored_index(present))
    if exact.issuperset(wanted):
        return list(wanted)
    alike = defaultdict(list)
    for name in exact:
        alike[loosely(name)].append(name)
    return [name if name in exact or len(found := alike[loosely(name)]) != 1 else found[0] for name in wanted]


def matched_within(declarations: Sequence[str], present: Sequence[str]) -> list[str]:
    """Matches the names within a cube's dimensions and measures, such as `ts:hour` and `count(distinct user)`."""
    present = with_stored_index(present)

    def spelt(text: str) -> str:
        for form in (r"()(.*)()", r"()(.*)(:.*)", r"(\w+\s*\()(.*)(\))", r"(?i)(count\s*\(\s*distinct )(.*)(\))"):
            if (parts := re.fullmatch(form, text)) and (name := matched([parts[2]], present)[0]) in present:
                return parts[1] + name + parts[3]
        return text

    return [spelt(text) for text in declarations]


def respelled(names: Sequence[str], like: Sequence[str]) -> list[str]:
    """Returns the names with the spellings of `like`, where they match."""
    spellings = dict(zip(matched(like, names), like, strict=True)) | {name: name for name in like}
    return [spellings.get(name, name) for name in names]
