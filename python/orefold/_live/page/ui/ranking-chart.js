// This chart has horizontal bars for the table's first rows, with a column for each value.

import { TOTAL } from "../model/pivot.js";
import { element, wrappable } from "./dom.js";
import { figureText, memberClass, memberText, shortened } from "./format.js";
import { extentOf, finite, stackOf } from "./series.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** Returns the function that draws a value's bar and number for a row. A mark shows the period before. */
function barsOf(chart) {
  const { pivot, value, rows, series, previous } = chart;
  const before = (row) => (previous ? finite(previous.at(row)) : null);
  const [least, most] = extentOf(rows.flatMap((row) => [...stackOf(series, row).flat(), before(row)]));
  const percent = (length) => `${((100 * length) / (most - least || 1)).toFixed(2)}%`;
  const part = ([from, to], at) => {
    const style = { left: percent(Math.min(from, to) - least), width: percent(Math.abs(to - from)) };
    return element("span", { class: series[at].style, style });
  };
  const mark = (number) => element("span", { class: "previous", style: { left: percent(number - least) } });
  return (row) => {
    const attributes = {
      class: "track",
      onpointermove: (event) => showTooltip(event, chart, row),
      onpointerleave: hideTooltip,
    };
    return [
      element("span", attributes, stackOf(series, row).map(part), before(row) !== null && mark(before(row))),
      element("span", { class: "faint" }, figureText(pivot, pivot.at(row, TOTAL, value), value)),
    ];
  };
}

export function rankingChart(charts) {
  const [{ pivot, rows, drill }] = charts;
  const bars = charts.map(barsOf);
  const line = (row) => {
    const name = wrappable(shortened(memberText(pivot.view.rows[0], row[0])));
    const label = element("span", { class: memberClass(row[0]) }, name);
    return element(
      "div",
      { class: drill && "drills", onclick: drill && (() => drill(row)) },
      label,
      bars.flatMap((bar) => bar(row)),
    );
  };
  const captions = charts.length > 1 && charts.map(({ value }) => element("span", { class: "caption" }, value.label));
  const label = charts.map((chart) => chart.label).join(". ");
  const attributes = { class: "ranking", role: "img", "aria-label": label, style: { "--values": charts.length } };
  return element("div", attributes, captions, rows.map(line));
}
