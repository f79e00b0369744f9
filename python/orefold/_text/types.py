"""This module names and guesses the types of columns that come as text, and converts cells to them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from orefold._errors import InputError

MISSING = frozenset(pyarrow.csv.ConvertOptions().null_values)

# In each family, a later type holds what the earlier ones do.
_NUMBERS = (pa.int64(), pa.uint64(), pa.float64())
_TIMES = (pa.date32(), pa.timestamp("us"), pa.timestamp("ns"))
_UTC_TIMES = (pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC"))
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|^(?i:[-+]?inf(inity)?)$"
_FAMILIES = {
    NUMBER: _NUMBERS,
    r"^\d{4}-\d\d-\d\d([T ][\d:.]+)?$": _TIMES,
    r"^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[-+][\d:]+)$": _UTC_TIMES,
    r"^(?i:true|false)$": (pa.bool_(),),
}
_NAMED = {
    "integer": pa.int64(),
    "unsigned": pa.uint64(),
    "float": pa.float64(),
    "float32": pa.float32(),
    "boolean": pa.bool_(),
    "text": pa.string(),
    "date": pa.date32(),
    "timestamp": _TIMES[1],
    "timestamp(6)": _TIMES[1],
    "timestamp(9)": _TIMES[2],
    "timestamp UTC": _UTC_TIMES[0],
    "timestamp(6) UTC": _UTC_TIMES[0],
    "timestamp(9) UTC": _UTC_TIMES[1],
}
LETTERED_CODE = r"^[A-Za-z]{1,3}[-_]?\d{3,}$|^\d{4,}[A-Z]$"  # Whole numbers with one like R700020 among them are codes.
_MAX_DIGITS = 38
_MOST_SOUGHT = 1000


def type_named(name: Any) -> pa.DataType:
    if isinstance(name, str) and name in _NAMED:
        return _NAMED[name]
    decimal = re.fullmatch(r"decimal\((\d\d?)\)", name) if isinstance(name, str) else None
    if decimal and int(decimal[1]) <= _MAX_DIGITS:
        return pa.decimal128(_MAX_DIGITS, int(decimal[1]))
    raise InputError(f"There is no type {name!r}. There are {', '.join(_NAMED)} and decimal(DIGITS AFTER THE POINT).")


def name_of(kind: pa.DataType) -> str:
    """Returns the type's name, in the form that `type_named` takes if there is one."""
    if pa.types.is_decimal(kind):
        return f"decimal({kind.scale})"
    return next((name for name, named in _NAMED.items() if named == kind), "empty" if kind == pa.null() else str(kind))


def describe(kind: pa.DataType) -> str:
    if kind in _TIMES[1:] or kind in _UTC_TIMES:
        return f"a timestamp {'with' if kind.tz else 'without'} a time zone"
    if pa.types.is_decimal(kind):
        return f"a decimal with {kind.scale} digits after the point, and at most {_MAX_DIGITS} in all"
    nouns = {pa.float64(): "a number", pa.float32(): "a number", pa.bool_(): "true or false", pa.date32(): "a date"}
    return nouns.get(kind, "text" if kind == pa.string() else "an integer of 64 bits")


def without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), pa.scalar(None, pa.string()), cells)


def _overflows(cells: pa.Array, kind: pa.DataType) -> bool:
    """Returns whether a cell has too many digits for a decimal type. pyarrow would let it wrap around."""
    whole = rf"^[-+]?0*[1-9]\d{{{_MAX_DIGITS - kind.scale}}}"
    significant = rf"^[-+]?[0.]*[1-9](\.?\d){{{_MAX_DIGITS}}}"
    return bool(pc.match_substring_regex(cells, f"{whole}|{significant}").true_count)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    if pa.types.is_integer(kind) and any(pc.starts_with(cells, prefix).true_count for prefix in ("0x", "0X")):
        return None  # pyarrow takes these, and lets them wrap around.
    try:
        return None if pa.types.is_decimal(kind) and _overflows(cells, kind) else cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def codes_among(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Returns the cells that a numeric type would confuse with others, as 00501 with 501, or that are phone numbers."""
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return cells[:0]
    lengths = pc.binary_length(cells)
    may_be_padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    may_be_padded = pc.and_not(may_be_padded, pc.starts_with(cells, "0."))
    may_be_long = pc.or_(pc.starts_with(cells, "+"), pc.greater(lengths, 15))
    suspects = cells.filter(pc.or_(may_be_padded, may_be_long))
    pattern = r"^0\w*\d|^0[xX]|^\+\d{7,}$" + (r"|^-?\d{16,}$" if pa.types.is_floating(kind) else "")
    return suspects.filter(pc.match_substring_regex(suspects, pattern))


def version_pattern(sample: Sequence[str]) -> str:
    """Returns the pattern of the cells that a float would confuse with others, as 3.10 with 3.1, and 1E2 with 10E1.

    A last zero is no such sign in a column like 2.50 and 3.25, whose fractions all have the same length.
    """
    fractions = [found[1] for cell in sample if (found := re.fullmatch(r"\d+\.(\d+)", cell))]
    lengths = set(map(len, fractions))
    patterns = [r"\d+[eE]\d+"]
    if len(lengths) > 1 or lengths == {1}:
        patterns.append(r"\d+\.\d+0")
    elif any(fraction.endswith("0") for fraction in fractions):
        patterns.append(rf"\d+\.(\d{{1,{min(*lengths, 99) - 1}}}|\d{{{min(*lengths, 99)},}}0)")
    return f"^({'|'.join(patterns)})$"


def without_zero_fractions(cells: pa.Array) -> pa.Array:
    """Turns 2.0 into 2, since pandas writes integers so in a column that has gaps."""
    return pc.replace_substring_regex(cells, r"\.0*$", "")


def guess(cells: pa.Array, is_quantity: bool) -> pa.DataType:
    """Returns the narrowest type for most of the cells. Converting then objects to the others, if there are any."""
    present = pc.drop_null(without_missing(cells))
    if len(present) == 0:
        return pa.null()
    for pattern, family in _FAMILIES.items():
        alike = present.filter(pc.match_substring_regex(present, pattern))
        if 2 * len(alike) <= len(present):
            continue
        kind = next((kind for kind in family if _cast(alike, kind) is not None), family[-1])
        return pa.string() if not is_quantity and len(codes_among(alike, kind)) else kind
    return pa.string()


def convert(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Converts the cells, or returns `None` if one is not of that type.

    An empty cell is missing. So is a marker such as NA, except in text.
    """
    if kind == pa.string():
        return pc.if_else(pc.equal(cells, ""), pa.scalar(None, kind), cells)
    if kind == pa.null():
        return pa.nulls(len(cells)) if without_missing(cells).null_count == len(cells) else None
    converted = _cast(cells, kind)
    return converted if converted is not None else _cast(without_missing(cells), kind)


def widened(kind: pa.DataType, cells: pa.Array, fits: bool, is_quantity: bool) -> pa.DataType:
    """Returns what a guess should have been, now that more cells are known.

    `fits` says whether they converted to it.
    """
    if not is_quantity and len(codes_among(cells, kind)):
        return pa.string()
    if fits:
        return kind
    if kind == pa.null():
        return guess(cells, is_quantity)
    family = next(family for family in _FAMILIES.values() if kind in family)
    return next((wider for wider in family[family.index(kind) :] if convert(cells, wider) is not None), kind)


def are_iso_times(cells: Sequence[str]) -> bool:
    return all(re.fullmatch(r"\d{4}-\d\d-\d\d([T ][-+:.\dZ]+)?", cell) for cell in cells)


def can_widen(kind: pa.DataType) -> bool:
    return any(kind in family[:-1] for family in _FAMILIES.values())


def _holding_both(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one in (other, pa.null()) or other == pa.string():
        return other
    if one == pa.string() or other == pa.null():
        return one
    for family in _FAMILIES.values():
        if one in family and other in family:
            return max(one, other, key=family.index)
    raise InputError(
        f"Column {name!r} has {describe(one)} in some rows, and {describe(other)} in others. Correct it, leave it out, "
        "or give its type (--types, or types= in of.scan)."
    )


def common_guesses(guesses: Iterable[Mapping[str, pa.DataType]]) -> dict[str, pa.DataType]:
    """Unifies the types that were guessed for each part of the rows apart."""
    common: dict[str, pa.DataType] = {}
    for name, kind in (pair for guessed in guesses for pair in guessed.items()):
        common[name] = _holding_both(name, common.get(name, kind), kind)
    return common


def misfits(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Returns distinct cells that do not convert. The first such cell is always among them."""
    distinct = pc.unique(pc.drop_null(without_missing(cells)))
    pattern = next((pattern for pattern, family in _FAMILIES.items() if kind in family), NUMBER)
    is_unlike = pc.invert(pc.match_substring_regex(distinct, r"^-?\d+$" if pa.types.is_integer(kind) else pattern))

    def among(some: pa.Array) -> Iterator[str]:
        if _cast(some, kind) is not None:
            return
        if len(some) == 1:
            yield some[0].as_py()
        else:
            yield from among(some[: len(some) // 2])
            yield from among(some[len(some) // 2 :])

    groups = (distinct.filter(is_unlike), distinct.filter(pc.invert(is_unlike)))
    return pa.array([cell for group in groups for cell in itertools.islice(among(group), _MOST_SOUGHT)], pa.string())


def widest_like(kind: pa.DataType) -> pa.DataType:
    return next(family[-1] for family in _FAMILIES.values() if kind in family)
