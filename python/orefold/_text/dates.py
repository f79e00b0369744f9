"""This module reads dates and times that are not written in ISO 8601."""

import datetime
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MAYBE_DATE = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:|$)",
    re.ASCII,
)
HAS_OFFSET = re.compile(r":\d\d[.\d]* ?[-+](?!00:?00|00$)\d\d")

_DAYS = [
    *(order.replace("/", mark) for mark in "/.-" for order in ("%d/%m/%Y", "%m/%d/%Y")),
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
]
_TIME = re.compile(r" \d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?(Z|[-+]\d\d:?\d\d)?$")
# These substitutions give a time's zone the form of ISO 8601.
_ZONE_REWRITES = [
    (r"(:\d\d[.\d]*(?: ?[AP]M)?) ?(?:UTC|GMT|Z)$", r"\1Z"),
    (r" ([-+]\d\d:?\d\d)(?: [A-Z]{3,5})?$", r"\1"),
]
_LOOSE_ZONE = r"(?: Z|UTC|GMT| [-+]\d\d:?\d\d(?: [A-Z]{3,5})?)$"
# These are the years 1980 and 2100, in seconds. Between them, a number's size tells its unit, and 20250413 is no time.
_FIRST_EPOCH, _LAST_EPOCH = 315_532_800, 4_102_444_800
_JUDGED_CELLS = 100


def _with_time_of(cell: str, form: str) -> str:
    """Extends a format of days with the form of the cell's time, if it has one."""
    if _has_time(form) or not (time := _TIME.search(cell)):
        return form
    seconds, fraction, half, zone = time.groups("")
    clock = f"{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}{half and half[:-2] + '%p'}"
    return f"{form} {clock}{zone and '%z'}"


def _parsed(cell: str, form: str) -> datetime.date | None:
    """Parses with Python's parser, since pyarrow's takes 31 February for a day of March."""
    for pattern, replacement in _ZONE_REWRITES if re.search(_LOOSE_ZONE, cell) and not _has_time(form) else ():
        cell = re.sub(pattern, replacement, cell)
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


def with_iso_zones(cells: pa.Array) -> pa.Array:
    """Rewrites the zones of `10:00:00 -0500` and `10:00:00 UTC` in ISO 8601."""
    for pattern, replacement in _ZONE_REWRITES if pc.match_substring_regex(cells, _LOOSE_ZONE).true_count else ():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def epoch_times(numbers: pa.Array) -> pa.Array:
    """Converts seconds, milliseconds, microseconds or nanoseconds since 1970 to instants. Other numbers become null."""
    if not pa.types.is_signed_integer(numbers.type):
        numbers = numbers.cast(pa.float64(), safe=False)
    values = pc.fill_null(numbers, 0).to_numpy()
    values = values.astype(np.int64) if values.dtype.kind == "i" else values
    microseconds = np.zeros(len(values), np.int64)
    for per_second in (1, 10**3, 10**6, 10**9):
        fits = (values >= _FIRST_EPOCH * per_second) & (values < _LAST_EPOCH * per_second)
        microseconds[fits] = (
            values[fits] // 1000 if per_second > 10**6 else np.rint(values[fits] * (10**6 // per_second))
        )
    return pa.array(microseconds, pa.timestamp("us", "UTC"), mask=microseconds == 0)


def epochs_as_iso(cells: pa.Array, has_zone: bool) -> pa.Array:
    """Rewrites the cells that are epoch times in ISO 8601. The others stay as they are."""
    for pattern, kind in (
        (r"^\d{9,18}$|^[1-4]\d{18}$", pa.int64()),
        (r"^\d+(\.\d*|(\.\d*)?[eE]\+?\d\d?)$", pa.float64()),
    ):
        if (is_number := pc.match_substring_regex(cells, pattern)).true_count:
            times = epoch_times(pc.if_else(is_number, cells, None).cast(kind)).cast(pa.timestamp("us"))
            cells = pc.coalesce(pc.binary_join_element_wise(times.cast(pa.string()), "Z" * has_zone, ""), cells)
    return cells
