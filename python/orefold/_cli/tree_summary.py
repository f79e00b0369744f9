"""This module prints the rules of a tree that cover the most rows."""

from typing import Any

from rich import box
from rich.table import Column, Table
from sklearn.base import is_classifier

from orefold._cli.summary import new_console
from orefold._estimators.tree_export import NodePrediction, rule_headings

_SHOWN_RULES = 10


def top_rules(model: Any) -> dict[str, Any]:
    named_tree = model._named_tree()
    rules = [
        {
            "conditions": [str(condition) for condition in named_tree.path_to(leaf)],
            **named_tree.prediction_at(leaf)._asdict(),
        }
        for leaf in named_tree.largest_leaves(_SHOWN_RULES)
    ]
    return {"depth": named_tree.tree.max_depth, "leaves": named_tree.tree.n_leaves, "rules": rules}


def show_rules(model: Any) -> None:
    found = top_rules(model)
    console = new_console()
    console.print(f"\nDepth {found['depth']:,}, leaves {found['leaves']:,}. The rules that cover most training rows:\n")
    columns = (Column(heading, justify="right", no_wrap=True) for heading in rule_headings(is_classifier(model)))
    table = Table(*columns, Column("where", overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for rule in found["rules"]:
        where = "; ".join(rule["conditions"]) or "always"
        table.add_row(*NodePrediction(rule["prediction"], rule["share"], rule["rows"]).cells(), where)
    console.print(table)
