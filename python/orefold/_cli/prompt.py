"""This module reads SQL statements from a terminal, or from a script."""

import contextlib
import sys
from collections.abc import Callable

from orefold._cli import options
from orefold._cube.scripts import read_script, split_script
from orefold._errors import Error

_LEAVING = ("exit", "quit", "exit;", "quit;")


def _run_interactive(answer: Callable[[str], None]) -> None:
    """Prompts for statements. An error or Ctrl-C ends one statement, and the prompt goes on."""
    pending = ""
    while True:
        try:
            line = input("   ... " if pending else "facts> ")
            if not pending and line.strip().lower() in _LEAVING:
                return
            statements, pending = split_script(f"{pending}{line}\n")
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
        for statement in read_script(sys.stdin, "on standard input"):
            answer(statement)
        return
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (it gives `input` editing and history)
    options.note("The table is called facts. End a query with a semicolon, and leave with Ctrl-D.", quiet)
    _run_interactive(answer)
