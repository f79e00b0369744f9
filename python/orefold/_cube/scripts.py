"""This module splits a script of SQL at its semicolons."""

import re
from pathlib import Path
from typing import TextIO

from orefold._errors import InputError

# A quote or a comment that is still open runs to the end of the text.
_TOKENS = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/) | /\*.*
    | [eE]'(?:[^'\\]|\\.|'')*+'? | '[^']*'? | "[^"]*"? | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)
    | (?:(?![eE]')\w[\w$]*+|\s++)++ | .""",
    re.DOTALL | re.VERBOSE,
)
_MAX_SCRIPT_LETTERS = 100_000_000


def split_script(text: str) -> tuple[list[str], str]:
    """Returns the statements that have their semicolon, and the unfinished one.

    Those with only comments are left out.
    """
    statements = []
    start, is_blank = 0, True
    for token in _TOKENS.finditer(text):
        if token[0] != ";":
            is_blank = is_blank and (token["comment"] is not None or token[0].isspace())
            continue
        if not is_blank:
            statements.append(text[start : token.start()].strip())
        start, is_blank = token.end(), True
    return statements, "" if is_blank else text[start:]


def statements_in(text: str) -> list[str]:
    """Returns the statements of a whole script, whose last needs no semicolon."""
    statements, last = split_script(text)
    return [*statements, last.strip()] if last else statements


def read_script(script: TextIO, place: str) -> list[str]:
    try:
        text = script.read(_MAX_SCRIPT_LETTERS + 1)
    except UnicodeDecodeError:
        raise InputError(f"The queries {place} are not UTF-8 text.") from None
    if len(text) > _MAX_SCRIPT_LETTERS:
        raise InputError(f"A script can have {_MAX_SCRIPT_LETTERS:,} characters at most.")
    return statements_in(text)


def queries_in(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as script:
        queries = read_script(script, f"in {path}")
    if not queries:
        raise InputError(f"{path} has no queries.")
    return queries
