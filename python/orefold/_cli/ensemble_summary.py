"""This module prints the size of a boosted model or a forest, and the columns that matter most to it."""

from typing import Any

from orefold._cli.summary import new_console, new_table
from orefold._printable import counted, printable
from orefold._report.importances import top_columns


def show_boosting(model: Any) -> None:
    size = f"{counted(model.n_iter_, 'round')} of {counted(model.n_trees_per_iteration_, 'tree')}"
    size += ", stopped early" if model.n_iter_ < model.max_iter else ""
    _show_columns(model, size, "loss")


def forest_size(model: Any) -> dict[str, Any]:
    return {"trees": len(model._trees), "leaves": sum(len(lists["left"]) // 2 + 1 for lists in model._trees)}


def show_forest(model: Any) -> None:
    size = forest_size(model)
    _show_columns(model, f"{counted(size['trees'], 'tree')}, with {size['leaves']:,} leaves in all", "impurity")


def _show_columns(model: Any, size: str, measure: str) -> None:
    console = new_console()
    if not (top := top_columns(model)):
        console.print(f"\n{size}. No tree has a split, so all rows get one prediction. Try a lower --min-samples-leaf.")
        return
    console.print(f"\n{size}. The columns that lower the {measure} most:\n")
    table = new_table("column", "share")
    for name, share in top.items():
        table.add_row(printable(name), f"{share:.1%}")
    console.print(table)
