"""This module describes what a cube keeps, so that a query's expressions can be matched to it by their meaning."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from orefold._cube.sql.normal_forms import indicated, normalised, single_branch
from orefold._cube.sql.trees import aliased, conjuncts, fact_column, map_operands, meaning, template, terms
from orefold._errors import InputError
from orefold._sources.names import matched
from orefold._sources.sql_trees import Node, parse

# Each aggregate of the engine is given by any of these, which are named as in `Cube.info`.
_GIVEN_BY = {
    "count": ["count"],
    "sum": ["sum"],
    "avg": ["avg"],
    "min": ["min", "count distinct"],
    "max": ["max", "count distinct"],
    "count distinct": ["count distinct"],
    **{function: ["stddev"] for function in ("var_samp", "var_pop", "stddev_samp", "stddev_pop")},
    **{function: ["median"] for function in ("median", "quantile_cont", "quantile_disc")},
    "approx_quantile": ["approx_quantile", "median"],
}
PAIR_FUNCTIONS = {"corr", "covar_samp", "covar_pop", "regr_slope", "regr_intercept", "regr_r2", "regr_count"}
PAIR_FUNCTIONS |= {"regr_avgx", "regr_avgy", "regr_sxx", "regr_syy", "regr_sxy"}
ENGINE_FUNCTIONS = _GIVEN_BY.keys() | PAIR_FUNCTIONS


class Dimension(NamedTuple):
    """A dimension is one axis of the engine. A time may have several, with different grains."""

    axis: int
    name: str
    type: str
    grain: str | None

    @property
    def is_truncated(self) -> bool:
        return self.grain is not None and (self.grain, self.type) != ("day", "date")


@dataclasses.dataclass(frozen=True)
class EngineAggregate:
    """This is an aggregate that the engine computes."""

    function: str
    arguments: tuple[Node, ...] = ()
    conditions: tuple[Node, ...] = ()  # They are over dimensions.
    kept_as: str | None = None  # The arguments are measures that keep this, or else they are over dimensions.
    fraction: Node | None = None

    def identity(self) -> tuple[object, ...]:
        fraction = self.fraction and meaning(self.fraction)
        return self.function, tuple(map(meaning, self.arguments)), frozenset(map(meaning, self.conditions)), fraction


class _Reading(NamedTuple):
    """A measure is some value in the rows that meet some conditions, which are given by their meanings."""

    column: str
    conditions: frozenset[str]


def derived_columns(derive: Mapping[str, str], present: Sequence[str]) -> tuple[dict[str, Node], dict[str, Node]]:
    """Returns the columns that there are after deriving these, and the expression of each derived one."""
    columns, definitions = {name: fact_column(name) for name in present if name not in derive}, {}

    def resolved(node: Node) -> Node:
        if node["class"] != "COLUMN_REF":
            return normalised(map_operands(node, resolved))
        name = matched([".".join(node["column_names"])], list(columns))[0]
        return columns.setdefault(name, fact_column(name))

    for name, text in derive.items():
        definitions[name] = resolved(parse(text, "A derived column"))
        columns[name] = fact_column(name) | {"meaning": meaning(definitions[name])}
    return columns, definitions


class Catalogue:
    """A catalogue lists the columns of the facts, and which of them are dimensions and measures."""

    def __init__(
        self,
        dimensions: Sequence[tuple[str, str, str]],
        measures: Iterable[tuple[str, str, Sequence[str]]],
        pairs: Iterable[Sequence[str]],
        derive: Mapping[str, str],
        others: Mapping[str, str],
    ) -> None:
        """`others` has the type of each column that the facts have and the cube may not keep."""
        self.dimensions = [
            Dimension(axis, name, kind, grain or None) for axis, (name, kind, grain) in enumerate(dimensions)
        ]
        self._dimension_names = {dimension.name for dimension in self.dimensions}
        self._pairs = {frozenset(pair) for pair in pairs}
        self._kept: dict[str, Sequence[str]] = {name: () for pair in self._pairs for name in pair}
        self.types = dict(others) | {name: kind for name, kind, _ in dimensions}
        for name, kind, aggregates in measures:
            self.types[name], self._kept[name] = kind, aggregates
        self.columns, self.definitions = derived_columns(derive, list({**self.types, **self._kept}))
        self._derived_dimensions = {
            meaning(node): self.columns[name]
            for name, node in self.definitions.items()
            if name in self._dimension_names and not self._reads_only_dimensions(node) and node["class"] != "CONSTANT"
        }
        self.periods: dict[str, str] = {}  # It has the column of each dimension's periods.
        self.column_meant_by = functools.lru_cache(256)(self._column_meant_by)
        self._readings: dict[tuple[str, str], list[_Reading]] = {}
        for name in self._kept:
            for role, value, conditions in self._readings_of(name):
                reading = _Reading(name, frozenset(map(meaning, conditions)))
                self._readings.setdefault((role, value), []).append(reading)

    def add_periods(self) -> None:
        """Gives each dimension such as `ts:hour` the column `ts_hour`, which holds the starts of its periods."""
        taken = {name.lower() for name in self.columns}
        for each in {each.name: each for each in reversed(self.dimensions)}.values():
            if each.is_truncated and (name := f"{each.name}_{each.grain}").lower() not in taken:
                self.periods[each.name] = name
                self.columns[name] = template(f"date_trunc('{each.grain}', $1)", self.columns[each.name])

    def _readings_of(self, name: str) -> Iterator[tuple[str, str, list[Node]]]:
        yield "value", meaning(self.columns[name]), []
        if self.types.get(name) == "boolean":
            yield "rows", "sum", [self.columns[name]]
        if (definition := self.definitions.get(name)) is None:
            return
        if branch := single_branch(definition):
            yield "value", meaning(branch[1]), conjuncts(branch[0])
        if counted := (definition, "sum") if self.types.get(name) == "boolean" else indicated(definition):
            yield "rows", counted[1], conjuncts(counted[0])

    def _column_meant_by(self, text: str) -> str | None:
        """Returns the derived column of the cube that has an expression's meaning, if there is one."""

        def resolved(node: Node) -> Node:
            if node["class"] != "COLUMN_REF":
                return normalised(map_operands(node, resolved))
            *tables, name = node["column_names"]
            return self.columns.get(matched([name], list(self.columns))[0], node) if tables in ([], ["facts"]) else node

        try:
            wanted = meaning(resolved(parse(text, "An argument"))) if self.definitions else None
        except InputError:
            return None
        return next(
            (name for name in self.definitions if name in self._kept and meaning(self.columns[name]) == wanted), None
        )

    def as_dimension(self, node: Node) -> Node:
        """Returns the derived dimension that has a resolved expression's meaning, or else the expression."""
        if not self._derived_dimensions or (found := self._derived_dimensions.get(meaning(node))) is None:
            return node
        return aliased(found, node["alias"])

    def _reads_only_dimensions(self, node: Node) -> bool:
        return all(term["fact"] in self._dimension_names for term in terms(node) if "fact" in term)

    def is_over_dimensions(self, node: Node) -> bool:
        return self._reads_only_dimensions(node)

    def may_group_by(self, node: Node) -> bool:
        """Returns whether an aggregate may be computed from the groups of this part of its argument."""
        return self.is_over_dimensions(node)

    def type_of(self, node: Node) -> str:
        return self.types.get(node.get("fact", ""), "")

    def find(self, function: str, values: Sequence[Node], conditions: Sequence[Node]) -> EngineAggregate | None:
        """Returns an aggregate of measures that gives this one. With no values, it counts rows."""
        others = {meaning(condition) for condition in conditions if not self.is_over_dimensions(condition)}
        everything = set(map(meaning, conditions))
        best = None
        for own_function, kept_as, readings in self._candidates(function, values):
            applied = frozenset().union(*(reading.conditions for reading in readings))
            if others <= applied <= everything and (
                best is None or len(conditions) - len(applied) < len(best.conditions)
            ):
                columns = tuple(self.columns[reading.column] for reading in readings)
                left = tuple(condition for condition in conditions if meaning(condition) not in applied)
                best = EngineAggregate(own_function, columns, left, kept_as)
        return best

    def _candidates(
        self, function: str, values: Sequence[Node]
    ) -> Iterator[tuple[str, str | None, Sequence[_Reading]]]:
        if not values:
            yield "count", None, ()
            for own in ("count", "sum"):
                yield from (
                    (own, own, [one]) for one in self._readings.get(("rows", own), ()) if own in self._kept[one.column]
                )
            return
        for readings in itertools.product(*(self._readings.get(("value", meaning(value)), ()) for value in values)):
            if function in PAIR_FUNCTIONS:
                kept = ["corr"] if frozenset(reading.column for reading in readings) in self._pairs else []
            else:
                kept = [name for name in _GIVEN_BY[function] if name in self._kept[readings[0].column]]
            if kept:
                yield function, kept[0], readings


def usually_kept_as(function: str) -> str:
    """Returns the aggregate that a declaration names, so that the cube has this one."""
    return "corr" if function in PAIR_FUNCTIONS else _GIVEN_BY[function][0]
