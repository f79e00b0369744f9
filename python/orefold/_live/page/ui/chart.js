// This module shows a chart of each value, by the outermost rows.

import { isOrdinal } from "../model/members.js";
import { axisChart } from "./axis-chart.js";
import { byId, element, render, segments } from "./dom.js";
import { drillOf } from "./drilling.js";
import { countText, shortened } from "./format.js";
import { rankingChart } from "./ranking-chart.js";
import { seriesOf } from "./series.js";

const KINDS = { line: "Lines", bar: "Bars" };
const RANKED_ROWS = 10;
const LEAST_AXIS_WIDTH = 300;
const LEAST_RANKING_WIDTH = 220;
const GAP = 24;
const LONGEST_IN_A_LEGEND = 40;

/** Times go along an axis, and so do a few numbers unless they are sorted. */
function hasAxis({ rows: [level], sort }) {
  return level.kind === "time" || (level.kind === "number" && isOrdinal(level) && !sort);
}

const mostAcross = (room, width) => Math.max(1, Math.floor((room + GAP) / (width + GAP)));

/** Lays out charts with axes in rows that are about equally full. */
function axisCharts(charts, room) {
  const across = Math.ceil(charts.length / Math.ceil(charts.length / mostAcross(room, LEAST_AXIS_WIDTH)));
  const width = Math.floor((room + GAP) / across - GAP);
  const figure = (chart) => {
    const caption = charts.length > 1 && element("figcaption", { class: "caption" }, chart.value.label);
    return element("figure", {}, caption, axisChart({ ...chart, width }));
  };
  return element(
    "div",
    { class: "figures", style: { "--across": across, "column-gap": `${GAP}px` } },
    charts.map(figure),
  );
}

function legendOf(charts) {
  const named = charts.flatMap(({ series, previous, isSplit }) => [...(isSplit ? series : []), previous]);
  const names = new Map(named.filter(Boolean).map(({ style, name }) => [style, name]));
  return [...names].map(([style, name]) =>
    element("li", { class: `swatch ${style}`, title: name }, shortened(name, LONGEST_IN_A_LEGEND))
  );
}

function titleOf({ view, rows: { count } }, values, shown) {
  const [level] = view.rows;
  const title = values.length === 1 ? `${values[0].label} by ${level.label}` : `By ${level.label}`;
  const which = level.grain ? "latest" : hasAxis(view) ? "largest" : "first";
  return shown === count ? title : `${title}, the ${which} ${countText(shown)} of ${countText(count)}`;
}

function noteOf(leftOut) {
  const labels = new Intl.ListFormat("en-GB").format(leftOut.map((value) => value.label));
  return leftOut.length > 0 && `The chart has no room for ${labels}. Move a value up to see it here.`;
}

/** `view` is the table's view. `pivot` may have only its outermost rows. */
export function showCharts(page, view, pivot) {
  const numeric = view.values.filter((value) => value.isNumber);
  byId("chart-card").hidden = numeric.length === 0 || pivot.rows.count === 0;
  if (byId("chart-card").hidden) return;
  const [[level], room, isAlongAxis] = [view.rows, byId("charts").clientWidth, hasAxis(view)];
  const kind = isAlongAxis ? view.chart ?? (level.grain ? "line" : "bar") : "bar";
  const values = isAlongAxis ? numeric : numeric.slice(0, mostAcross(room, LEAST_RANKING_WIDTH));
  const rows = pivot.rows.children.slice(0, isAlongAxis ? Infinity : RANKED_ROWS).map(({ path }) => path);
  const drill = drillOf(page, view, [level]);
  const charts = values.map((value) => {
    const label = `Chart of ${value.label} by ${level.label}`;
    return { pivot, rows, kind, drill, value, label, ...seriesOf(pivot, value, kind === "bar") };
  });
  const chooseKind = (chart) => page.go((now) => ({ ...now, chart }));
  render(byId("chart-title"), titleOf(pivot, values, rows.length));
  render(byId("chart-kinds"), isAlongAxis && segments("Kind of chart", KINDS, kind, chooseKind));
  render(byId("charts"), isAlongAxis ? axisCharts(charts, room) : rankingChart(charts));
  render(byId("legend"), legendOf(charts));
  render(byId("chart-note"), noteOf(numeric.slice(values.length)));
}
