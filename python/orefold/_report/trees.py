"""This module reports a tree: a drawing of its top, its rules and its columns' importances."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from orefold._estimators.tree_export import NamedTree, rule_headings
from orefold._report.importances import importance_section
from orefold._report.page import COLOURS, Cell, ReportTable, Section, label, series

_SHOWN_DEPTH = 4
_SHOWN_ROWS = 10
_BOX_WIDTH, _BOX_HEIGHT = 212, 46
_COLUMN, _ROW = 236, 54
_LETTERS = 29


class Box(NamedTuple):
    """A box is one node in the drawing of a tree."""

    x: float
    y: float
    lines: list[str]
    tip: str
    shares: list[tuple[float, float, str]]  # Each class in the box's bar has a start, a width and a style.
    link: str  # This is the SVG path from the parent.
    goes_on: bool


@dataclasses.dataclass(frozen=True)
class Drawing:
    """This figure shows the top levels of a tree."""

    width: float
    height: float
    boxes: list[Box]
    legend: list[tuple[str, str]]
    kind = "tree"
    box_size = (_BOX_WIDTH, _BOX_HEIGHT)


def _cut(text: str) -> str:
    return text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…"


def _drawing(named_tree: NamedTree) -> Drawing:
    """Lays the tree out from left to right, which leaves the conditions more room than from the top down."""
    tree, nodes = named_tree.tree, list(named_tree.walk(_SHOWN_DEPTH))
    classes = named_tree.classes[0] if named_tree.classes else []
    coloured = np.argsort(-tree.value[0, 0], kind="stable")[: min(len(classes), COLOURS)]
    tops = {node: float(_ROW * at) for at, node in enumerate(node for node, _, _, ends in nodes if ends)}
    height = len(tops) * _ROW
    for node, *_ in reversed(nodes):
        if node not in tops:
            tops[node] = (tops[tree.children_left[node]] + tops[tree.children_right[node]]) / 2
    boxes = []
    for node, parent, depth, ends in nodes:
        x, y = depth * _COLUMN, tops[node]
        lines = [
            str(named_tree.condition(parent, node == parent + 1)) if node else "all rows",
            named_tree.summary(node),
        ]
        widths = (tree.value[node, 0, coloured] * _BOX_WIDTH).tolist()
        shares = [(sum(widths[:at]), width, series(at)) for at, width in enumerate(widths) if width > 0]
        bend, middle = x - (_COLUMN - _BOX_WIDTH) / 2, _BOX_HEIGHT / 2
        link = f"M{x - _COLUMN + _BOX_WIDTH},{tops[parent] + middle} H{bend} V{y + middle} H{x}" if node else ""
        goes_on = ends and tree.children_left[node] >= 0
        boxes.append(Box(x, y, list(map(_cut, lines)), ": ".join(lines), shares, link, goes_on))
    legend = [(series(at), str(classes[one])) for at, one in enumerate(coloured)]
    return Drawing(_SHOWN_DEPTH * _COLUMN + _BOX_WIDTH + 2, height, boxes, legend)


def _rules(named_tree: NamedTree) -> ReportTable:
    def cells(texts: list[str]) -> list[Cell]:
        """A class is a label, and the others are numbers."""
        return [label(text) if at == 1 and named_tree.classes else Cell(text) for at, text in enumerate(texts)]

    rows = [
        [
            *cells(named_tree.prediction_at(leaf).cells()),
            label("; ".join(map(str, named_tree.path_to(leaf))) or "always", "long"),
        ]
        for leaf in named_tree.largest_leaves(_SHOWN_ROWS)
    ]
    return ReportTable([*cells(rule_headings(bool(named_tree.classes))), label("where")], rows)


def tree_sections(model: Any) -> list[Section]:
    named_tree = model._named_tree()
    tree = named_tree.tree
    caption = (
        f"Its depth is {tree.max_depth:,}, and it has {tree.n_leaves:,} {'leaf' if tree.n_leaves == 1 else 'leaves'}."
    )
    if tree.max_depth > _SHOWN_DEPTH:
        caption += " A dashed box has more splits below it."
    return [
        importance_section(model, "impurity"),
        Section("The tree", caption, _drawing(named_tree), is_wide=True),
        Section("Rules", "The leaves that cover most training rows.", _rules(named_tree), is_wide=True),
    ]
