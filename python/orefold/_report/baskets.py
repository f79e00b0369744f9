"""This module makes the reports of itemsets and rules."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orefold._baskets.reading import Baskets
from orefold._report.page import Cell, Report, ReportTable, Section, bars, label
from orefold._report.plots import Axis, Plot

_SHOWN_ROWS = 10
_MOST_DOTS = 3000
_SHADES = 5


def _listed(items: Sequence[Any]) -> str:
    return ", ".join(map(str, items))


def _top(table: pa.Table, key: str) -> list[dict[str, Any]]:
    """Returns the rows with the highest `key`. Ties keep the table's order."""
    return list(table.take(pc.sort_indices(table, [(key, "descending")])[:_SHOWN_ROWS]).to_pylist())


def _headline(table: pa.Table, what: str, baskets: Baskets) -> dict[str, str]:
    return {what: f"{len(table):,}", "baskets": f"{len(baskets):,}", "items": f"{baskets._store.items:,}"}


def itemsets_report(table: pa.Table, baskets: Baskets) -> Report:
    return Report("Frequent itemsets", _headline(table, "itemsets", baskets), list(_itemset_sections(table)))


def _itemset_sections(table: pa.Table) -> Iterator[Section]:
    lengths = pc.list_value_length(table["items"]).to_numpy()
    sizes, counts = np.unique(lengths, return_counts=True)
    for size in sizes[:3]:
        top = _top(table.filter(lengths == size), "count")
        names, supports = [_listed(row["items"]) for row in top], [row["support"] for row in top]
        figure = bars("items", "support", names, supports, [f"{support:.2%}" for support in supports])
        yield Section({1: "Single items", 2: "Pairs"}.get(size, f"Sets of {size}"), "The most frequent.", figure)
    if len(table):
        figure = bars("items", "itemsets", sizes.tolist(), counts.tolist(), [f"{count:,}" for count in counts])
        yield Section("Lengths", "How many itemsets have each number of items.", figure)


def rules_report(table: pa.Table, baskets: Baskets) -> Report:
    return Report("Association rules", _headline(table, "rules", baskets), list(_rule_sections(table)))


def _rule_sections(table: pa.Table) -> Iterator[Section]:
    if len(table) == 0:
        return
    yield _scatter(table)
    for key, caption in (
        ("lift", "How many times more often than by chance."),
        ("confidence", "The share of the baskets with the left side that also have the right."),
        ("support", "The share of all baskets that have both sides."),
    ):
        yield Section(f"Highest {key}", caption, _rule_table(_top(table, key), key))


def _rule_text(rule: dict[str, Any]) -> str:
    return f"{_listed(rule['antecedent'])} → {_listed(rule['consequent'])}"


def _rule_table(rules: Sequence[dict[str, Any]], key: str) -> ReportTable:
    forms = {"support": ".2%", "confidence": ".1%", "lift": ",.2f"}

    def cell(rule: dict[str, Any], name: str) -> Cell:
        return Cell(format(rule[name], forms[name]), heat=-0.6 * rule[key] / rules[0][key] if name == key else None)

    rows = [[label(_rule_text(rule), "long"), *(cell(rule, name) for name in forms)] for rule in rules]
    return ReportTable([label("rule"), *map(Cell, forms)], rows)


def _scatter(table: pa.Table) -> Section:
    """Plots confidence against support.

    The table is in falling order of lift, and the strongest rules are drawn last.
    """
    drawn = table.take(np.linspace(len(table) - 1, 0, min(len(table), _MOST_DOTS)).astype(int))
    supports, confidences, lifts = (drawn[name].to_numpy() for name in ("support", "confidence", "lift"))
    bounds = np.unique(np.quantile(lifts, np.arange(_SHADES) / _SHADES, method="lower"))
    styles = [f"shade-{round(at * (_SHADES - 1) / max(len(bounds) - 1, 1))}" for at in range(len(bounds))]
    plot = Plot(Axis.over("support, %", 100 * supports, may_be_log=True), Axis.over("confidence, %", 100 * confidences))
    shades = [styles[at] for at in np.searchsorted(bounds, lifts, "right") - 1]
    plot.add_dots(100 * supports, 100 * confidences, shades, 3.5, tip=list(map(_rule_text, drawn.to_pylist())))
    plot.legend = [
        (style, f"{'lift ' if bound == bounds[0] else ''}from {bound:.3g}")
        for style, bound in zip(styles, bounds, strict=True)
    ]
    some = f" These are {len(drawn):,} of them, evenly by lift." if len(drawn) < len(table) else ""
    return Section("All rules", f"Point at one to read it.{some}", plot)
