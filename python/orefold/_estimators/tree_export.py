"""This module exports a tree as text, as rules and as Graphviz."""

import dataclasses
import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from orefold._errors import InputError
from orefold._estimators.profiles import number_text
from orefold._printable import counted, printable

_LISTED_CATEGORIES = 12


def _number(value: float) -> str:
    """Formats a threshold with all its digits, except for the last bit of a midpoint such as that of 0.1 and 0.2."""
    short = f"{value:.15g}"
    return short if abs(float(short) - value) <= math.ulp(value) < 1 else repr(float(value))


class NodePrediction(NamedTuple):
    """A node predicts a mean, or a class that has this share of its weight. `rows` counts its training rows."""

    prediction: Any
    share: float | None
    rows: int

    def cells(self) -> list[str]:
        """Returns the texts that go under `rule_headings`."""
        if self.share is None:
            return [f"{self.rows:,}", number_text(self.prediction)]
        return [f"{self.rows:,}", printable(str(self.prediction)), f"{self.share:.1%}"]


def rule_headings(has_classes: bool) -> list[str]:
    return ["rows", "class", "right"] if has_classes else ["rows", "mean"]


@dataclasses.dataclass(frozen=True)
class Condition:
    """A condition is what one or more splits require of one column."""

    name: str
    low: float = -math.inf
    high: float = math.inf
    listed: tuple[Any, ...] | None = None
    is_excluded: bool = False  # It is true if the listed categories are those that fail.
    takes_missing: bool = False

    def within(self, outer: "Condition") -> "Condition":
        takes_missing = self.takes_missing and outer.takes_missing
        if self.listed is None or outer.listed is None:
            return Condition(
                self.name, max(self.low, outer.low), min(self.high, outer.high), takes_missing=takes_missing
            )
        if not self.is_excluded:
            return self
        if outer.is_excluded:
            return dataclasses.replace(self, listed=outer.listed + self.listed)
        failing = set(self.listed)
        return dataclasses.replace(outer, listed=tuple(value for value in outer.listed if value not in failing))

    def __str__(self) -> str:
        if self.listed is not None:
            shown = [printable(str(value)) for value in self.listed[:_LISTED_CATEGORIES]]
            more = [f"{len(self.listed) - len(shown):,} more"] if len(self.listed) > len(shown) else []
            return f"{self.name} {'not in' if self.is_excluded else 'in'} {{{', '.join(shown + more)}}}"
        if self.low == math.inf:
            return f"{self.name} is missing"
        if self.low == -math.inf:
            text = f"{self.name} is present" if self.high == math.inf else f"{self.name} <= {_number(self.high)}"
        elif self.high == math.inf:
            text = f"{self.name} > {_number(self.low)}"
        else:
            text = f"{_number(self.low)} < {self.name} <= {_number(self.high)}"
        return f"{text} or missing" if self.takes_missing else text


@dataclasses.dataclass(frozen=True)
class NamedTree:
    """This pairs a tree's arrays with the names of its columns and classes, to describe its nodes."""

    tree: Any
    names: list[str]
    classes: list[list[Any]] | None  # These are each output's. A regression tree has none.
    saw_missing: Any

    def condition(self, node: int, goes_left: bool) -> Condition:
        """Returns the condition of one branch. It mentions missing values only where training saw some."""
        tree = self.tree
        name = printable(self.names[tree.feature[node]])
        if node in tree.left_categories:
            return Condition(name, listed=tuple(tree.left_categories[node]), is_excluded=not goes_left)
        takes_missing = self.saw_missing[node] and tree.missing_go_to_left[node] == goes_left
        low, high = (-math.inf, tree.threshold[node]) if goes_left else (tree.threshold[node], math.inf)
        return Condition(name, low, high, takes_missing=bool(takes_missing))

    def prediction_at(self, node: int, output: int = 0) -> NodePrediction:
        shares = self.tree.value[node, output]
        rows = int(self.tree.n_node_samples[node])
        if self.classes is None:
            return NodePrediction(float(shares[0]), None, rows)
        return NodePrediction(self.classes[output][shares.argmax()], float(shares.max()), rows)

    def summary(self, node: int) -> str:
        prediction, share, rows = self.prediction_at(node)
        if (outputs := self.tree.value.shape[1]) > 1:
            texts = (self.prediction_at(node, output).cells()[1] for output in range(outputs))
            return f"[{', '.join(texts)}] ({counted(rows, 'row')})"
        if share is None:
            return f"{number_text(prediction)} ({counted(rows, 'row')})"
        return f"{printable(str(prediction))} ({share:.1%} of {counted(rows, 'row')})"

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int, bool]]:
        """Yields each node with its parent, its depth and whether it is shown as a leaf."""
        if max_depth is not None and (not isinstance(max_depth, Integral) or max_depth < 0):
            raise InputError(f"max_depth must be None or a whole number of at least 0, not {max_depth!r}.")
        stack = [(0, -1, 0)]
        while stack:
            node, parent, depth = stack.pop()
            ends = self.tree.children_left[node] < 0 or depth == max_depth
            yield node, parent, depth, ends
            if not ends:
                stack += [(side[node], node, depth + 1) for side in (self.tree.children_right, self.tree.children_left)]

    def path_to(self, node: int) -> list[Condition]:
        """Returns one condition for each column that is tested between the root and the node."""
        conditions: dict[int, Condition] = {}
        at = 0
        while at != node:
            goes_left = node < self.tree.children_right[at]
            own, column = self.condition(at, goes_left), self.tree.feature[at]
            conditions[column] = own.within(conditions[column]) if column in conditions else own
            at = (self.tree.children_left if goes_left else self.tree.children_right)[at]
        return list(conditions.values())

    def largest_leaves(self, count: int) -> list[int]:
        leaves = np.flatnonzero(self.tree.children_left < 0)
        order = np.argsort(-self.tree.weighted_n_node_samples[leaves], kind="stable")
        return [int(leaf) for leaf in leaves[order[:count]]]


def as_text(named_tree: NamedTree, max_depth: int | None) -> str:
    lines = []
    for node, parent, depth, ends in named_tree.walk(max_depth):
        line = "|   " * (depth - 1) + str(named_tree.condition(parent, node == parent + 1)) if node else "all rows"
        if ends:
            is_cut = named_tree.tree.children_left[node] >= 0
            lines.append(f"{line}: {named_tree.summary(node)}{', with more splits' if is_cut else ''}")
        elif node:
            lines.append(line)
    return "\n".join(lines)


def as_dot(named_tree: NamedTree, max_depth: int | None) -> str:
    def quoted(*lines: str) -> str:
        escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
        return '"' + "\\n".join(escaped) + '"'

    lines = ["digraph Tree {", '  node [shape=box, fontname="Helvetica"];', '  edge [fontname="Helvetica"];']
    for node, parent, _, ends in named_tree.walk(max_depth):
        if ends:
            style = "rounded" if named_tree.tree.children_left[node] < 0 else "dashed"
            lines.append(f"  {node} [label={quoted(named_tree.summary(node))}, style={style}];")
        else:
            lines.append(f"  {node} [label={quoted(str(named_tree.condition(node, True)), named_tree.summary(node))}];")
        if node:
            lines.append(f"  {parent} -> {node} [label={'yes' if node == parent + 1 else 'no'}];")
    return "\n".join([*lines, "}", ""])
