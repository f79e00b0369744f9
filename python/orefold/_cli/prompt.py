"""This module reads SQL statements from a terminal, or from a script."""

import contextlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from orefold._cli import options
from orefold._errors import Error, InputError

# A quote or a comment that is still open runs to the end of the text.
_TOKENS = re.compile(r"""(?P<comment>--[^\n]*|/\*.*?\*/)|'[^']*'?|"[^"]*"?|/\*.*|[\w\s]+|.""", re.DOTALL)
_MAX_SCRIPT_LETTERS = 100_000_000
_LEAVING = ("exit", "quit", "exit;", "quit;")


def _split(text: str) -> tuple[list[str], str]:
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


def _read_script(script: TextIO, place: str) -> list[str]:
    try:
        text = script.read(_MAX_SCRIPT_LETTERS + 1)
    except UnicodeDecodeError:
        raise InputError(f"The queries {place} are not UTF-8 text.") from None
    if len(text) > _MAX_SCRIPT_LETTERS:
        raise InputError(f"A script can have {_MAX_SCRIPT_LETTERS:,} characters at most.")
    statements, last = _split(text)
    return [*statements, last.strip()] if last else statements


def queries_in(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as script:
        queries = _read_script(script, f"in {path}")
    if not queries:
        raise InputError(f"{path} has no queries.")
    return queries


def _run_interactive(answer: Callable[[str], None]) -> None:
    """Prompts for statements. An error or Ctrl-C ends one statement, and the prompt goes on."""
    pending = ""
    while True:
        try:
            line = input("   ... " if pending else "facts> ")
            if not pending and line.strip().lower() in _LEAVING:
                return
            statements, pending = _split(f"{pending}{line}\n")
            for statement in statements:
                answer(statement)
        except EOFError:
            print()
            return
        except KeyboardInterrupt:
            pending = ""
            print()
        except Error as error:
            pending = ""
            print(f"Error: {error}", file=sys.stderr)


def run(answer: Callable[[str], None], quiet: bool) -> None:
    if not sys.stdin.isatty():
        for statement in _read_script(sys.stdin, "on standard input"):
            answer(statement)
        return
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (it gives `input` editing and history)
    options.note("The table is called facts. End a query with a semicolon, and leave with Ctrl-D.", quiet)
    _run_interactive(answer)
