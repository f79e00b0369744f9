"""This module prints a linear model's coefficients, and a PCA's components."""

from typing import Any

from orefold._cli.summary import new_console, new_table
from orefold._printable import printable
from orefold._report.linear import TextTable, coefficient_table, component_table


def show_coefficients(model: Any) -> None:
    _show(coefficient_table(model))


def show_components(model: Any) -> None:
    _show(component_table(model))


def _show(texts: TextTable) -> None:
    console, table = new_console(), new_table(*texts.head)
    for row in texts.rows:
        table.add_row(*map(printable, row))
    console.print(f"\n{printable(texts.caption)}\n")
    console.print(table)
