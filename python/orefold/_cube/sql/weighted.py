"""This module has aggregates of dimensions as formulas over their groups, each weighted by its number of rows."""

from collections.abc import Sequence

from orefold._cube.sql.trees import template
from orefold._sources.sql_trees import Node

# These are in terms of the number of rows ($1), and the sums of products of deviations: yx ($2), yy ($3) and xx ($4).
_OF_MOMENTS = {
    "var_pop": "$2 / $1",
    "var_samp": "$2 / nullif($1 - 1, 0)",
    "stddev_pop": "sqrt($2 / $1)",
    "stddev_samp": "sqrt($2 / nullif($1 - 1, 0))",
    "covar_pop": "$2 / $1",
    "covar_samp": "$2 / nullif($1 - 1, 0)",
    "corr": "$2 / sqrt($3) / sqrt($4)",
    "regr_slope": "$2 / $4",
}
MOMENT_FUNCTIONS = _OF_MOMENTS.keys()
COUNTING_FUNCTIONS = {"mode", "histogram"}


def _counted(values: Sequence[Node], rows: Node) -> Node:
    """Returns the condition for the groups that count. There are one or two values."""
    return template("$1 > 0 AND $2 IS NOT NULL AND $3 IS NOT NULL", rows, values[0], values[-1])


def of_moments(function: str, values: Sequence[Node], rows: Node) -> Node:
    """Takes the means first and the deviations second, so that large values do not cancel."""
    counted = _counted(values, rows)
    count = template("sum($1) FILTER ($2)", rows, counted)

    def mean(value: Node) -> Node:
        least, greatest = (template(f"{end}($1::DOUBLE) FILTER ($2)", value, counted) for end in ("min", "max"))
        total = template("fsum($1::DOUBLE * $2) FILTER ($3)", value, rows, counted)
        return template("CASE WHEN $1 = $2 THEN $1 ELSE $3 / $4 END", least, greatest, total, count)

    def products(one: Node, other: Node) -> Node:
        groups = template("list([$1::DOUBLE, $2::DOUBLE, $3]) FILTER ($4)", one, other, rows, counted)
        form = "list_sum(list_transform($1, lambda each: (each[1] - $2) * (each[2] - $3) * each[3]))"
        return template(form, groups, mean(one), mean(other))

    y, x = values[0], values[-1]
    return template(_OF_MOMENTS[function], count, products(y, x), products(y, y), products(x, x))


def of_counts(function: str, value: Node, rows: Node) -> Node:
    """Of several modes, this gives the least."""
    form = {
        "mode": "first($1 ORDER BY $2 DESC, $1) FILTER ($3)",
        "histogram": "map(list($1 ORDER BY $1) FILTER ($3), list($2::UBIGINT ORDER BY $1) FILTER ($3))",
    }[function]
    return template(form, value, rows, _counted([value], rows))


def interpolated_quantile(value: Node, fraction: Node | None, rows: Node) -> Node:
    """Without a fraction, this gives the median."""
    counted = _counted([value], rows)
    groups = template("list({'rows': $2, 'value': $1} ORDER BY $1) FILTER ($3)", value, rows, counted)
    place = template("(sum($1) FILTER ($2) - 1) * $3::DOUBLE", rows, counted, fraction or template("0.5"))
    step = "CASE WHEN a['rows'] > $2 THEN a ELSE {'rows': a['rows'] + b['rows'], 'value': b['value']} END"
    low, high = (
        template(f"list_reduce($1, lambda a, b: {step})['value']", groups, template(f"{end}($1)", place))
        for end in ("floor", "ceil")
    )
    if fraction is None:
        return template("list_median([$1, $2])", low, high)
    refusal = "error('This quantile is of decimals from a lookup table. Cast them to DOUBLE.')"
    between = "$1::DOUBLE + ($2::DOUBLE - $1::DOUBLE) * ($3 - floor($3))"
    return template(f"CASE WHEN typeof($1) LIKE 'DECIMAL%' THEN {refusal} ELSE {between} END", low, high, place)
