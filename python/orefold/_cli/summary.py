"""The summaries of fits share these helpers."""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from orefold._printable import counted


def new_console() -> Console:
    """Returns a console that never takes a file's text for markup."""
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 160)


def new_table(*headings: str) -> Table:
    columns = (Column(Text(heading), justify="right", no_wrap=True) for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def show_dropped(console: Console, count: int) -> None:
    if count:
        console.print(f"Dropped {counted(count, 'row')} with a missing value.\n")
