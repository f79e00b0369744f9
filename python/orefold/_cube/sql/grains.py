"""This module tells how finely an expression looks at a time, and so which grain determines its value."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orefold._cube.sql.trees import (
    aliased,
    arguments,
    cast_type,
    function_of,
    is_constant,
    map_operands,
    number_in,
    operands,
    template,
)
from orefold._sources.sql_trees import CLOCK_WORDS, Node, text_constant

GRAINS = [None, "second", "minute", "hour", "day", "week", "month", "quarter", "year"]  # None is the time itself.
Grain = str | None

_GRAIN_OF_PART = {
    **{grain: grain for grain in GRAINS if grain},
    **dict.fromkeys(["decade", "century", "millennium", "millennia", "centurie", "era"], "year"),
    **dict.fromkeys(["monthname", "last_day", "days_in_month"], "month"),
    **dict.fromkeys(["isoyear", "yearweek"], "week"),
    **dict.fromkeys(["dayname", "dayofweek", "weekday", "isodow", "dayofyear", "dow", "doy"], "day"),
}
_GRAIN_OF_FORMAT = {
    letter: grain
    for letters, grain in {
        "Yy%": "year",
        "mbB": "month",
        "GV": "week",
        "daAjwuUWx": "day",
        "HIp": "hour",
        "M": "minute",
        "SXc": "second",
    }.items()
    for letter in letters
}
_TIME_TYPES = ("TIMESTAMP", "TIMESTAMPTZ", "DATETIME")
_WRITTEN_TIME = re.compile(r"\d{4}-\d\d?-\d\d?(?:[ T](\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d*)?))?)?)?\s*(.*)")


class TimeUse(NamedTuple):
    """A use is one place where an expression reads a column."""

    column: str
    grain: Grain  # The use needs this grain, if the constants in it are like those that it has.
    # This never decreases or never increases with the time, and determines the use. So the use is the same throughout a
    # period if this is the same at both ends. Without one, the use needs the time itself.
    witness: Node | None = None
    is_certain: bool = False  # The grain is enough, whatever the constants.


def nests_in(fine: Grain, coarse: Grain) -> bool:
    return coarse == "week" if fine == "week" else GRAINS.index(fine) <= GRAINS.index(coarse)


def common_grain(grains: Iterable[Grain]) -> Grain:
    """Returns the coarsest grain that nests in all of these."""
    wanted = list(grains)
    return next(grain for grain in reversed(GRAINS) if all(nests_in(grain, each) for each in wanted))


def with_separate_hours(node: Node) -> Node:
    """Makes `date_trunc` keep apart the two hours that the clocks repeat, as the engine does and DuckDB does not."""
    node = map_operands(node, with_separate_hours)
    if function_of(node) != "date_trunc" or len(parts := arguments(node)) != 2 or _part_named(parts[0]) != "hour":
        return node
    start = """list_transform([$1], lambda "#t": date_trunc('minute', "#t") - to_minutes(minute("#t")))[1]"""
    return aliased(template(start, parts[1]), node["alias"])


def uses_in(node: Node) -> Iterator[TimeUse]:
    """Yields the uses of all columns, of which only those of times matter."""
    if "fact" in node:
        yield TimeUse(node["fact"], None)
        return
    if use := _epoch_bucket(node):
        yield use
        return
    for operand in operands(node):
        column, shift = _shifted_column(operand)
        uses = list(_uses_by(node, operand, column, shift)) if column else []
        yield from uses or uses_in(operand)


def _epoch_bucket(node: Node) -> TimeUse | None:
    """Recognises `floor(epoch(time) / seconds)`, by which Grafana groups times."""
    if function_of(node) != "floor" or len(parts := operands(node)) != 1 or function_of(parts[0]) != "/":
        return None
    epoch, seconds = arguments(parts[0])[0], arguments(parts[0])[-1]
    *part, time = operands(epoch) or [epoch]
    is_epoch = [function_of(epoch), *map(text_constant, part)] in (["epoch"], ["date_part", "epoch"])
    if not is_epoch or "fact" not in time or not (width := number_in(seconds)):
        return None
    return TimeUse(time["fact"], "minute" if width % 60 == 0 else "second" if width % 1 == 0 else None, node)


def _shifted_column(node: Node) -> tuple[str | None, list[Grain]]:
    """Returns the column that an expression only moves in time, with the grain of each move."""
    if "fact" in node:
        return node["fact"], []
    function, parts = function_of(node), operands(node)
    grain: Grain
    if cast_type(node) in _TIME_TYPES:
        inner, grain = parts[0], "year"
    elif function in ("+", "-", "date_add") and len(parts) == 2 and is_constant(parts[1]):
        inner, grain = parts[0], _grain_of_interval(parts[1])
    elif function == "timezone" and len(parts) == 2 and is_constant(parts[0]):
        inner, grain = parts[1], "minute"  # Some zones are not whole hours apart.
    else:
        return None, []
    column, shift = _shifted_column(inner)
    return column, [*shift, grain]


def _uses_by(parent: Node, time: Node, column: str, shift: list[Grain]) -> Iterator[TimeUse]:
    others = [operand for operand in operands(parent) if operand is not time]
    if grain := _grain_seen_by(parent, time):
        witness = template(f"date_trunc('{grain}', $1)", time)
        yield TimeUse(column, common_grain([grain, *shift]), witness, is_certain=not shift)
    elif not all(map(is_constant, others)):
        return
    elif function_of(parent) == "time_bucket" and time is arguments(parent)[1]:
        yield TimeUse(
            column, common_grain([*map(_alignment, others[1:]), _grain_of_interval(others[0]), *shift]), parent
        )
    elif parent["class"] == "BETWEEN" and time is parent["input"]:
        yield TimeUse(column, common_grain([_alignment(others[0]), *shift]), template("$1 >= $2", time, others[0]))
        yield TimeUse(column, None, template("$1 <= $2", time, others[1]))
    elif parent["class"] == "COMPARISON" and "THAN" in parent["type"]:
        # Only `time < bound` and `time >= bound` put the bound in the same part as the times just after it.
        starts_part = (parent["type"] in ("COMPARE_LESSTHAN", "COMPARE_GREATERTHANOREQUALTO")) == (
            time is parent["left"]
        )
        yield TimeUse(column, common_grain([_alignment(others[0]), *shift]) if starts_part else None, parent)


def _part_named(node: Node) -> Grain:
    return _GRAIN_OF_PART.get((text_constant(node) or "").lower().removesuffix("s"))


def _grain_seen_by(parent: Node, time: Node) -> Grain:
    function, parts = function_of(parent), operands(parent)
    if parent["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        return "year"
    if cast_type(parent) == "DATE":
        return "day"
    if function in ("date_trunc", "date_part") and time is not parts[0]:
        return _part_named(parts[0])
    if function == "date_diff" and time is not parts[0]:
        return common_grain([_part_named(parts[0]), "day" if _part_named(parts[0]) == "week" else "year"])
    if function == "strftime" and (form := next(filter(None, map(text_constant, parts)), None)):
        return common_grain(_GRAIN_OF_FORMAT.get(letter) for letter in re.findall("%-?(.)", form))
    return _GRAIN_OF_PART.get(function) if len(parts) == 1 else None


def _grain_of_interval(node: Node) -> Grain:
    if (function := function_of(node)).startswith("to_"):
        words = [function.removeprefix("to_")]
    elif node["class"] == "CONSTANT" and node["literal"]["kind"] == "INTEGER":
        words = ["day"]
    else:
        text = text_constant(node["child"] if cast_type(node) == "INTERVAL" else node) or ":"
        words = re.findall(r"[a-z]+|[:.]", text.lower())
    grains = [_GRAIN_OF_PART.get(word.removesuffix("s")) for word in words]
    return common_grain("day" if grain == "week" else grain for grain in grains)


def _alignment(bound: Node) -> Grain:
    """Returns a grain at whose periods' starts a bound lies, and others like it would. It is a day at the coarsest."""
    function, parts = function_of(bound), operands(bound)
    at_most_day = functools.partial(lambda *grains: common_grain(["day", *grains]))
    if "parameter" in bound:
        return "hour"
    if match := _WRITTEN_TIME.fullmatch(text_constant(bound) or ""):
        hour, minute, second = (float(part or 0) for part in match.groups()[:3])
        if second:
            return None if second % 1 else "second"
        return "minute" if minute or re.search(r"\d:?[1-9]\d$", match[4]) else "hour" if hour or match[4] else "day"
    name = function or ".".join(bound.get("column_names", ())).lower()
    if (
        cast_type(bound) == "DATE"
        or name in ("today", "make_date", "last_day")
        or name in CLOCK_WORDS & {"current_date"}
    ):
        return "day"
    if cast_type(bound) in _TIME_TYPES:
        return _alignment(parts[0])
    if function == "date_trunc":
        return at_most_day(_part_named(parts[0]))
    return (
        at_most_day(_alignment(parts[0]), _grain_of_interval(parts[1]))
        if function in ("+", "-") and len(parts) == 2
        else None
    )
