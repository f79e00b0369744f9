"""This module reads dates and times that are not written in ISO 8601."""

import datetime
import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

MAYBE_DATE = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:|$)",
    re.ASCII,
)

_DAYS = [
    *(order.replace("/", mark) for mark in "/.-" for order in ("%d/%m/%Y", "%m/%d/%Y")),
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
]
_TIME = re.compile(r" \d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?$")
_JUDGED_CELLS = 100


def _with_time_of(cell: str, form: str) -> str:
    """Extends a format of days with the form of the cell's time, if it has one."""
    if _has_time(form) or not (time := _TIME.search(cell)):
        return form
    seconds, fraction, half = time.groups("")
    return f"{form} {'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}{half and half[:-2] + '%p'}"


def _parsed(cell: str, form: str) -> datetime.date | None:
    """Parses with Python's parser, since pyarrow's takes 31 February for a day of March."""
    try:
        time = datetime.datetime.strptime(cell, form := _with_time_of(cell, form))
    except ValueError:
        return None
    if cell.isdigit() and time.strftime(form) != cell:  # 202511 is not 1 January.
        return None
    return time if _has_time(form) else time.date()


def formats_of(cells: Sequence[str], given: str | None) -> list[str]:
    """Returns the formats that fit the most cells equally well. Several leave the order of day and month open."""
    cells = cells[:_JUDGED_CELLS]
    alike = [cell for cell in cells if MAYBE_DATE.match(cell) and not re.match(r"\d{4}-", cell)]
    for forms, judged in (([given] if given else [], cells), (_DAYS, alike)):
        if 2 * len(judged) <= len(cells):
            continue
        likely = [form for form in forms if any(_parsed(cell, form) for cell in judged[:: len(judged) // 3 or 1])]
        fits = {form: sum(_parsed(cell, form) is not None for cell in judged) for form in likely}
        if best := [form for form, count in fits.items() if count == max(fits.values()) and 2 * count > len(cells)]:
            return best if any("%m" in form for form in best) else best[:1]  # May is both short and long.
    return []


def has_order(form: str) -> bool:
    """Returns whether the format has the day and the month as numbers before the year, where countries differ."""
    return form[:2] in ("%d", "%m") and "%m" in form


def settled(forms: Sequence[str], cells: Iterable[str]) -> str | None:
    """Chooses among the formats by the first cell that only one of them fits."""
    seen = set()
    for cell in cells:
        day = cell.partition(" ")[0]
        if day not in seen and len(fitting := [form for form in forms if _parsed(cell, form)]) == 1:
            return fitting[0]
        seen.add(day)
    return None


def _has_time(form: str) -> bool:
    return bool(re.search("%[HIXc]", form))


def as_iso(cells: pa.Array, form: str) -> pa.Array:
    """Rewrites the cells in ISO 8601. A cell that does not fit the format stays as it is."""

    def rewritten(cell: str) -> str:
        time = _parsed(cell, form)
        return cell if time is None else time.isoformat()

    coded = pc.dictionary_encode(cells)
    return pa.array(map(rewritten, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
