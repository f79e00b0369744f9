"""This module turns the patterns of `to_char`, `to_date` and `to_timestamp` into DuckDB's."""

import itertools
import re
from collections.abc import Iterator

from orefold._cube.sql.trees import Refusal, chained, literal, template
from orefold._sources.sql_trees import Node

# A pattern has this code in strftime, and the second after FM, which drops the padding.
_NUMBERS = {
    "YYYY": ("%Y", "%Y"),
    "IYYY": ("%G", "%G"),
    "YY": ("%y", "%-y"),
    "MM": ("%m", "%-m"),
    "DDD": ("%j", "%-j"),
    "DD": ("%d", "%-d"),
    "IW": ("%V", "%V"),
    "ID": ("%u", "%u"),
    "HH24": ("%H", "%-H"),
    "HH12": ("%I", "%-I"),
    "HH": ("%I", "%-I"),
    "MI": ("%M", "%-M"),
    "SS": ("%S", "%-S"),
    "MS": ("%g", "%g"),
    "US": ("%f", "%f"),
}
# These words come in the case that their pattern has.
_WORDS = {"MONTH": "%B", "MON": "%b", "DAY": "%A", "DY": "%a", "AM": "%p", "PM": "%p"}
_OTHERS = {"Q": "quarter($1)", "D": "dayofweek($1) + 1"}
_PADDED = ("%B", "%A")
_PIECE = re.compile(
    rf"""(?P<fill>FM)?(?P<pattern>{"|".join([*_NUMBERS, *_WORDS, *_OTHERS])})|"(?P<quoted>[^"]*)"|(?P<other>.)""",
    re.IGNORECASE | re.DOTALL,
)


def formatted(time: Node, patterns: Node) -> Node:
    """Returns the expression for `to_char` of a time."""
    parts = []
    for (form, is_plain), pieces in itertools.groupby(_pieces(patterns), lambda piece: (piece[1], piece[1] == "$1")):
        codes = [code for code, _ in pieces]
        for code in ["".join(codes)] if is_plain else codes:
            parts.append(template(form, template("strftime($1, $2)", time, literal("STRING", code)) if code else time))
    return chained("||", parts or [template("CAST(NULL AS VARCHAR)")])


def parsed(text: Node, patterns: Node) -> Node:
    """Returns the expression that reads text as a time without a zone."""
    codes = [code for code, _ in _pieces(patterns)]
    if "" in codes:
        raise Refusal("A time cannot be read by the pattern Q or D.", patterns)
    return template("strptime($1, $2)", text, literal("STRING", "".join(codes)))


def _pieces(patterns: Node) -> Iterator[tuple[str, str]]:
    """Yields each piece's code in strftime, and an expression over its text, or over the time if it has no code."""
    if patterns["class"] != "CONSTANT" or patterns["literal"]["kind"] != "STRING":
        raise Refusal("The pattern of a time must be text in quotes.", patterns)
    for piece in _PIECE.finditer(patterns["literal"]["text"]):
        written = piece["pattern"] or ""
        if (name := written.upper()) in _NUMBERS:
            yield _NUMBERS[name][bool(piece["fill"])], "$1"
        elif name in _WORDS:
            padded = "rpad($1, 9, ' ')" if _WORDS[name] in _PADDED and not piece["fill"] else "$1"
            yield (
                _WORDS[name],
                f"upper({padded})" if written.isupper() else f"lower({padded})" if written.islower() else padded,
            )
        elif name:
            yield "", f"CAST({_OTHERS[name]} AS VARCHAR)"
        elif re.fullmatch("[0-9a-su-zA-SU-Z]", piece["other"] or ""):
            known = ", ".join([*_NUMBERS, *_WORDS, *_OTHERS])
            raise Refusal(f"Only times can be formatted, by the patterns {known} and FM.", patterns)
        elif text := piece["quoted"] or piece["other"]:
            yield text.replace("%", "%%"), "$1"
