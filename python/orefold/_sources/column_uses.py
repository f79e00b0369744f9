"""This module tells from the expressions' trees which columns they use as text, and which as values.

A text file has no types, so a column that looks like numbers or dates may be meant as it is written.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from orefold._sources.sql_trees import Node, children, nodes, text_constant

_JOINING = {"||", "concat", "concat_ws", "strptime", "try_strptime"}
_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"}
_CODE = re.compile(r".*[^\W\d].*|\d+\.\d*0|\d+(\.\d+){2,}|")  # No number is written so: A7, 1.10, 1.2.3 or nothing.


class Use(enum.Enum):
    """A use is what the term around a column does with it."""

    JOINED = enum.auto()  # It is joined to other text, or parsed as a time.
    CODE = enum.auto()  # It is cast to text, or tested for equality with a code.
    ARGUMENT = enum.auto()  # DuckDB will refuse it if it has the wrong type.
    VALUE = enum.auto()  # As text, it might give another result without an error, as '9' > '10' does.


def _use_in(parent: Node) -> Use:
    if parent["class"] == "FUNCTION":
        name = parent["function_name"].lower()
        return Use.JOINED if name in _JOINING else Use.VALUE if name in ("least", "greatest") else Use.ARGUMENT
    if parent["class"] == "CAST" and parent["type_expr"].get("type_name", "").upper() in ("VARCHAR", "TEXT"):
        return Use.CODE
    if parent["type"] in _EQUALITIES:
        texts = [text_constant(child) for child in children(parent)]
        return Use.CODE if any(text is not None and _CODE.fullmatch(text) for text in texts) else Use.VALUE
    return Use.VALUE


def uses_by_position(trees: Iterable[Node]) -> dict[int, set[Use]]:
    uses = defaultdict(set)
    for parent in (node for tree in trees for node in nodes(tree)):
        for child in children(parent):
            if "position" in child and parent["type"] not in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
                uses[child["position"]].add(_use_in(parent))
    return uses


def prefers_text(uses: set[Use], kind: pa.DataType) -> bool:
    """Returns whether a guessed type would lose what the expressions look at, as a float loses the 0 of 10.30."""
    textual = {Use.JOINED} if pa.types.is_temporal(kind) else {Use.JOINED, Use.CODE} if kind == pa.float64() else set()
    return uses <= textual


def allows_text(uses: set[Use], kind: pa.DataType) -> bool:
    """Returns whether guessed numbers may be read as text, for expressions that do not take numbers."""
    return kind in (pa.int64(), pa.uint64(), pa.float64()) and (Use.VALUE not in uses or Use.CODE in uses)
