// This chart has a level bar for each of the table's first rows, which leaves room for long names.

import { TOTAL } from "../model/pivot.js";
import { element } from "./dom.js";
import { figureText, memberClass, memberText, shortened } from "./format.js";
import { extentOf, finite, stackOf } from "./series.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const LONGEST_NAME = 70;

export function rankingChart(chart) {
  const { pivot, value, rows, series, previous, label, drill } = chart;
  const before = (row) => (previous ? finite(previous.at(row)) : null);
  const [least, most] = extentOf(rows.flatMap((row) => [...stackOf(series, row).flat(), before(row)]));
  const percent = (length) => `${((100 * length) / (most - least || 1)).toFixed(2)}%`;
  const part = ([from, to], at) => {
    const style = { left: percent(Math.min(from, to) - least), width: percent(Math.abs(to - from)) };
    return element("span", { class: series[at].style, style });
  };
  const bar = (row) => {
    const marker = before(row) !== null &&
      element("span", { class: "previous", style: { left: percent(before(row) - least) } });
    return element(
      "div",
      { onpointermove: (event) => showTooltip(event, chart, row), onclick: drill && (() => drill(row)) },
      element("span", { class: memberClass(row[0]) }, shortened(memberText(pivot.view.rows[0], row[0]), LONGEST_NAME)),
      element("span", { class: "track" }, stackOf(series, row).map(part), marker),
      element("span", { class: "faint" }, figureText(pivot, pivot.at(row, TOTAL, value), value)),
    );
  };
  const attributes = { class: drill ? "ranking drills" : "ranking", role: "img", "aria-label": label };
  return element("div", { ...attributes, onpointerleave: hideTooltip }, rows.map(bar));
}
