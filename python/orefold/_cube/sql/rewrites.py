"""This module rewrites a query's aggregates in terms of those that a cube keeps."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orefold._cube.sql import weighted
from orefold._cube.sql.catalogue import ENGINE_FUNCTIONS, PAIR_FUNCTIONS, Catalogue, EngineAggregate
from orefold._cube.sql.normal_forms import (
    INTEGER_TYPES,
    is_condition,
    is_null,
    negated_by,
    not_true,
    single_branch,
)
from orefold._cube.sql.scopes import lookups_in
from orefold._cube.sql.trees import (
    NotKept,
    Refusal,
    arguments,
    cast_type,
    chained,
    changed,
    conjuncts,
    flattened,
    function_of,
    is_constant,
    literal_kind,
    map_operands,
    meaning,
    number_in,
    operands,
    template,
    terms,
)
from orefold._sources.sql_trees import Node, column_node

_MAX_BRANCHES = 64
_QUANTILES = {"quantile_cont", "quantile_disc", "approx_quantile"}
_SAME_AS = {"count_if": "sum", "bool_or": "max", "bool_and": "min", "approx_count_distinct": "count distinct"}
# These give the same result however often a row is repeated.
_IDEMPOTENT = {"min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "any_value", "arg_min", "arg_max"}
_IDEMPOTENT |= {"approx_count_distinct"}
_NONZERO = (
    "CASE WHEN $1 = 0 THEN error('An aggregate divides by zero. Put nullif(..., 0) around its divisor.') ELSE $1 END"
)


@dataclasses.dataclass(frozen=True)
class Regrouped:
    """The engine groups by further keys, and DuckDB aggregates those groups. `reducer` reads the keys as they are."""

    keys: tuple[Node, ...]
    reducer: Node


class _Term(NamedTuple):
    """A term of a sum is a formula in the total of one measure, or without one in the number of rows."""

    formula: Node
    measure: Node | None
    is_coalesced: bool = False


class _CannotRewrite(Exception):
    pass


_TOTAL = column_node("total") | {"is_total": True}


def _part(value: EngineAggregate | Regrouped) -> Node:
    """Returns a column that stands for a part of the result."""
    return column_node("part") | {"part": value, "meaning": f"part {id(value)}"}


def _with_total(formula: Node, total: Node) -> Node:
    return total if "is_total" in formula else map_operands(formula, lambda operand: _with_total(operand, total))


def _weights_in(formula: Node) -> Iterator[Node]:
    if any("is_total" in term for term in terms(formula)):
        for operand in operands(formula):
            yield from _weights_in(operand)
    elif not is_constant(formula):
        yield formula


class Rewriter:
    """A rewriter turns one call into an expression over parts, which have the key `part`.

    Sums are split by linearity. That takes care of NULLs: a row counts only if each of its terms has a value.
    """

    def __init__(self, catalogue: Catalogue, call: Node) -> None:
        self._catalogue, self._call = catalogue, call
        # The rewriting holds only if, in each of these lists of counts, all are equal in every group.
        self.equal_counts: list[list[EngineAggregate]] = []

    def rewritten(self, conditions: Sequence[Node]) -> Node:
        call = self._call
        function, values = function_of(call), arguments(call)
        conditions = [*conditions, *conjuncts(call["filter"])]
        orders = call["order_bys"]["orders"]
        if len(orders) == 1 and ((function in _QUANTILES and len(values) == 1) or (function == "mode" and not values)):
            if orders[0]["type"] == "DESCENDING":
                raise Refusal("WITHIN GROUP takes an ascending order here. For the 0.9 from the top, write 0.1.", call)
            values = [orders[0]["expression"], *values]
        try:
            if call["distinct"] and function not in ("count", *_IDEMPOTENT):
                return self._from_groups(conditions)
            return self._rewritten(
                "count distinct" if call["distinct"] and function == "count" else function, values, conditions
            )
        except _CannotRewrite:
            raise NotKept("The cube does not keep this aggregate.", call) from None

    def _rewritten(self, function: str, values: list[Node], conditions: list[Node]) -> Node:
        if function == "count_star" or (function == "count" and not values):
            return self._rows(conditions)
        if function == "weighted_avg" and len(values) == 2:
            weights = self._linear("sum", template("CASE WHEN $1 IS NOT NULL THEN $2 END", *values), conditions)
            return template("$1 / $2", self._linear("sum", chained("*", values), conditions), weights)
        if function in ("geomean", "geometric_mean") and len(values) == 1:
            return template("exp($1)", self._linear("avg", template("ln($1)", *values), conditions))
        if function in ("arg_max", "arg_min") and len(values) == 2 and not self._catalogue.may_group_by(values[1]):
            extreme = self._kept(function[4:], values[1:], conditions)
            return self._regrouped(values[:1], template(f"{function}($1, $2)", values[0], extreme))
        is_ordered = self._call["order_bys"]["orders"] and self._call["arguments"]
        if function in weighted.COUNTING_FUNCTIONS and len(values) == 1 and not is_ordered:
            return self._regrouped(values, weighted.of_counts(function, values[0], self._rows(conditions)))
        own = _SAME_AS.get(function, function)
        if function == "count_if" and len(values) == 1 and not self._find(own, values, conditions):
            values = [value if is_condition(value) else template("$1 = true", value) for value in values]
        if own not in ENGINE_FUNCTIONS:
            if function in _IDEMPOTENT:
                return self._from_groups(conditions)
            raise Refusal(f"A cube cannot compute {function}() of the facts.", self._call)
        if len(values) != (count := 2 if own in PAIR_FUNCTIONS | _QUANTILES else 1):
            raise Refusal(f"{function} takes {count} argument{'s' * (count > 1)} here.", self._call)
        if own in ("count", "sum", "avg"):
            return self._linear(own, values[0], conditions)
        if own in _QUANTILES and function_of(values[1]) == "list_value":
            items = [self._other(own, [values[0], each], conditions) for each in arguments(values[1])]
            listed = changed(values[1], arguments=[{"name": "", "expression": item} for item in items])
            return template("CASE WHEN $1 IS NOT NULL THEN $2 END", items[0], listed) if items else listed
        return self._other(own, values, conditions)

    def _find(self, function: str, values: Sequence[Node], conditions: Sequence[Node]) -> EngineAggregate | None:
        """An aggregate skips the NULLs of its arguments, so a condition that only does the same can be left out."""
        if found := self._catalogue.find(function, values, conditions):
            return found
        skipped = {meaning(template("$1 IS NOT NULL", value)) for value in values}
        needed = [each for each in conditions if meaning(each) not in skipped]
        return self._catalogue.find(function, values, needed) if len(needed) < len(conditions) else None

    def _kept(self, function: str, values: Sequence[Node], conditions: Sequence[Node]) -> Node:
        if (found := self._find(function, values, conditions)) is None:
            raise _CannotRewrite
        return _part(found)

    def _rows(self, conditions: Sequence[Node], measure: Node | None = None) -> Node:
        """Counts the rows, or those where a measure has a value."""
        if found := self._find("count", [] if measure is None else [measure], conditions):
            return (
                _part(found) if found.function == "count" else template("CAST(coalesce($1, 0) AS BIGINT)", _part(found))
            )
        for position, condition in enumerate(conditions):
            if self._catalogue.is_over_dimensions(condition):
                continue
            others = [*conditions[:position], *conditions[position + 1 :]]
            if measure is None and condition["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
                with contextlib.suppress(_CannotRewrite):
                    present = self._rows(others, condition["children"][0])
                    return present if "NOT" in condition["type"] else template("$1 - $2", self._rows(others), present)
            if negated := negated_by(condition):
                return template(
                    "$1 - $2", self._rows(others, measure), self._rows([*others, *conjuncts(negated)], measure)
                )
        raise _CannotRewrite

    def _other(self, function: str, values: list[Node], conditions: list[Node]) -> Node:
        """Rewrites an aggregate that is not linear."""
        fraction = values.pop() if function in _QUANTILES else None
        if fraction is not None and not is_constant(fraction):
            raise Refusal("A quantile takes a constant from 0 to 1.", fraction)
        if found := self._find(function, values, conditions):
            return _part(dataclasses.replace(found, fraction=fraction))
        for position, value in enumerate(values):
            if branch := single_branch(value):
                peeled = [*values[:position], branch[1], *values[position + 1 :], *filter(None, [fraction])]
                return self._other(function, peeled, [*conditions, *conjuncts(branch[0])])
        if function in weighted.MOMENT_FUNCTIONS and any(map(self._catalogue.may_group_by, values)):
            return self._regrouped(values, weighted.of_moments(function, values, self._rows(conditions)))
        if function in PAIR_FUNCTIONS | weighted.MOMENT_FUNCTIONS:
            raise _CannotRewrite
        if function in ("median", "quantile_cont") and lookups_in(values):
            return self._regrouped(values, weighted.interpolated_quantile(values[0], fraction, self._rows(conditions)))
        if function in ("min", "max", "quantile_disc") and (inner := self._increased_by(values[0])) is not None:
            with contextlib.suppress(_CannotRewrite):
                result = self._other(function, [inner, *filter(None, [fraction])], conditions)
                return map_operands(values[0], lambda operand: result if operand is inner else operand)
        if not (self._catalogue.may_group_by(values[0]) and all(map(self._catalogue.is_over_dimensions, conditions))):
            raise _CannotRewrite
        if "fact" in values[0] or fraction is not None or function == "median":
            return _part(EngineAggregate(function, (values[0],), tuple(conditions), fraction=fraction))
        call = "count(DISTINCT $1)" if function == "count distinct" else f"{function}($1)"
        result = self._regrouped(values, template(f"{call} FILTER ($2 > 0)", values[0], self._rows(conditions)))
        return template("coalesce($1, 0)", result) if function == "count distinct" else result

    @staticmethod
    def _increased_by(value: Node) -> Node | None:
        """Returns the one operand of which an expression is a function that never decreases."""
        function, parts = function_of(value), operands(value)
        varying = [part for part in parts if number_in(part) is None]
        if len(varying) != 1:
            return None
        is_first, is_positive = varying[0] is parts[0], any((number_in(part) or 0) > 0 for part in parts)
        binary = {"+": True, "-": is_first, "*": is_positive, "/": is_first and is_positive}
        is_increasing = (len(parts) == 2 and binary.get(function)) or (
            is_first and function in ("round", "floor", "ceil")
        )
        return varying[0] if is_increasing else None

    def _from_groups(self, conditions: Sequence[Node]) -> Node:
        """Has DuckDB apply the call to the distinct values of its arguments."""
        call = changed(self._call, filter=template("$1 > 0", self._rows(conditions)), alias="")
        return self._regrouped(operands(changed(call, filter=None)), call)

    def _regrouped(self, keys: Sequence[Node], reducer: Node) -> Node:
        if not all(map(self._catalogue.is_over_dimensions, keys)):
            raise _CannotRewrite
        return _part(Regrouped(tuple(key for key in keys if not is_constant(key)), reducer))

    def _linear(self, function: str, value: Node, conditions: list[Node]) -> Node:
        """Rewrites a count, a sum or an average."""
        if found := self._find(function, [value], conditions):
            return _part(found)
        counts, totals = [], []
        for number, (branch, own) in enumerate(self._branches(function, value, conditions)):
            if number == _MAX_BRANCHES:
                raise _CannotRewrite
            parts = self._terms(function, branch, own)
            weights = [weight for part in parts for weight in self._nullable_in(part.formula)]
            own = [*own, *(template("$1 IS NOT NULL", weight) for weight in weights)]
            counts.append(rows := self._rows_with_all(parts, own))
            totals += [] if function == "count" else [self._total(part, own, rows) for part in parts]
        count = chained("+", counts or [template("CAST(0 AS BIGINT)")])
        if function == "count":
            return count
        total = chained("+", [template("coalesce($1, 0)", each) for each in totals or [template("NULL")]])
        return template(f"CASE WHEN $1 > 0 THEN {'$2' if function == 'sum' else '$2 / $1'} END", count, total)

    def _nullable_in(self, formula: Node) -> Iterator[Node]:
        """Yields the operands of a formula, other than the total, that may be NULL."""
        if any("is_total" in term for term in terms(formula)):
            for operand in operands(formula):
                yield from self._nullable_in(operand)
        elif number_in(formula) is None:
            yield formula

    def _branches(self, function: str, value: Node, conditions: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
        """Splits a value at its CASEs, into values that each apply under some conditions."""
        case = None if self._find(function, [value], conditions) else self._outermost_case(value, value)
        if case is None:
            yield from () if is_null(value) else [(value, conditions)]
            return

        def with_result(node: Node, result: Node) -> Node:
            return result if node is case else map_operands(node, lambda operand: with_result(operand, result))

        for check in case["case_checks"]:
            own = [*conditions, *conjuncts(check["when_expr"])]
            yield from (
                ()
                if is_null(check["then_expr"])
                else self._branches(function, with_result(value, check["then_expr"]), own)
            )
            conditions = [*conditions, not_true(check["when_expr"])]
        yield from (
            ()
            if is_null(case["else_expr"])
            else self._branches(function, with_result(value, case["else_expr"]), conditions)
        )

    def _outermost_case(self, node: Node, value: Node) -> Node | None:
        if node["class"] == "CASE":
            is_cheaper_as_weight = node is not value or len(node["case_checks"]) > 4
            return (
                None
                if is_cheaper_as_weight and self._catalogue.may_group_by(node) and not self._has_measures(node)
                else node
            )
        is_arithmetic = function_of(node) in ("+", "-", "*", "/") or cast_type(node) == "DOUBLE"
        return (
            next(filter(None, (self._outermost_case(each, value) for each in operands(node))), None)
            if is_arithmetic
            else None
        )

    def _has_measures(self, case: Node) -> bool:
        results = [case["else_expr"], *(check["then_expr"] for check in case["case_checks"])]
        return any(
            self._find("count", [term], []) for result in results for term in terms(result) if not is_constant(term)
        )

    def _terms(self, function: str, value: Node, conditions: Sequence[Node], may_group: bool = True) -> list[_Term]:
        """Splits a value into terms that are each linear in one measure, or in the number of rows."""
        if is_constant(value):
            return [self._weighted_rows(value)]
        if self._find("count" if function == "count" else "sum", [value], conditions):
            return [_Term(_TOTAL, value)]
        is_weight = self._catalogue.may_group_by(value)
        try:
            # Of an expression over dimensions, the parts need not be numbers, so only measures are split off.
            parts = self._split(function, value, conditions, may_group and not is_weight)
            # Arithmetic on single floats rounds each row's result, which no sum of the operands tells.
            has_single = any(
                self._catalogue.type_of(self._column_of(part.measure)) == "float32" for part in parts if part.measure
            )
            if (
                has_single
                and function_of(value)
                and not all(cast_type(each) == "DOUBLE" or is_constant(each) for each in operands(value))
            ):
                raise _CannotRewrite
        except _CannotRewrite:
            if not (is_weight and may_group):
                raise
            return [self._weighted_rows(value)]
        return parts

    def _column_of(self, measure: Node) -> Node:
        found = self._find("count", [measure], [])
        return found.arguments[0] if found else measure

    def _weighted_rows(self, weight: Node) -> _Term:
        is_boolean = (
            is_condition(weight) or self._catalogue.type_of(weight) == "boolean" or literal_kind(weight) == "BOOLEAN"
        )
        return _Term(
            template("$1 * $2", template("CAST($1 AS INTEGER)", weight) if is_boolean else weight, _TOTAL), None
        )

    def _split(self, function: str, value: Node, conditions: Sequence[Node], may_group: bool) -> list[_Term]:
        def inner(node: Node, form: str = "$1", *others: Node) -> list[_Term]:
            parts = self._terms(function, node, conditions, may_group)
            return [part._replace(formula=template(form, part.formula, *others)) for part in parts]

        def is_weight(node: Node) -> bool:
            is_measure = self._find("sum", [node], conditions)
            return is_constant(node) or (may_group and not is_measure and self._catalogue.may_group_by(node))

        operator, parts = function_of(value), operands(value)
        if operator in ("+", "-"):
            return (inner(parts[0]) if len(parts) == 2 else []) + inner(parts[-1], f"{operator}$1")
        if operator == "*":
            # The most factors that are a measure together are taken for one.
            for test in (
                is_constant,
                lambda node: is_constant(node) or (lookups_in([node]) and is_weight(node)),
                is_weight,
            ):
                weights, others = (
                    [each for each in flattened(value, "*") if bool(test(each)) == side] for side in (True, False)
                )
                if weights and others and (test is is_weight or self._find("sum", [chained("*", others)], conditions)):
                    return inner(chained("*", others), "$1 * $2", chained("*", weights))
        if operator == "/" and is_weight(parts[1]):
            return inner(parts[0], "$1 / $2", parts[1] if number_in(parts[1]) else template(_NONZERO, parts[1]))
        if cast_type(value) == "DOUBLE" and self._catalogue.type_of(parts[0]) not in ("text", "other"):
            return inner(parts[0], "CAST($1 AS DOUBLE)")
        is_whole = parts and (is_condition(parts[0]) or self._catalogue.type_of(parts[0]) in ("integer", "boolean"))
        if cast_type(value) in INTEGER_TYPES and is_whole and not value["try_cast"]:
            return inner(parts[0])
        is_zero_for_null = value["type"] == "OPERATOR_COALESCE" and len(parts) == 2 and number_in(parts[1]) == 0
        if is_zero_for_null and self._find("sum", parts[:1], conditions):
            return [_Term(template("coalesce($1, $2)", _TOTAL, parts[1]), parts[0], is_coalesced=True)]
        raise _CannotRewrite

    def _rows_with_all(self, parts: Sequence[_Term], conditions: Sequence[Node]) -> Node:
        """Counts the rows in which every term has a value."""
        measures = {(meaning(part.measure), part.is_coalesced): part.measure for part in parts if part.measure}
        nullable = [measure for (_, is_coalesced), measure in measures.items() if not is_coalesced]
        if len(measures) > 1 and nullable:
            counts = [self._find("count", values, conditions) for values in ([], *([each] for each in nullable))]
            if not all(counts):
                raise _CannotRewrite
            self.equal_counts.append([*filter(None, counts)])
        return self._rows(conditions, next(iter(nullable), None))

    def _total(self, part: _Term, conditions: Sequence[Node], rows: Node) -> Node:
        if part.measure is None:
            total = template("CAST(nullif($1, 0) AS HUGEINT)", rows)
        else:
            total = self._kept("sum", [part.measure], conditions)
        formula, weights = _with_total(part.formula, total), list(_weights_in(part.formula))
        return self._regrouped(weights, template("sum($1)", formula)) if weights else formula
