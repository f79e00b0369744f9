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
const LEAST_WIDTH = 300;
const GAP = 24;
const LONGEST_IN_A_LEGEND = 40;

/** Times go along an axis, and so do numbers unless they are sorted. */
const hasAxis = ({ rows: [level], sort }) =>
  level.kind === "time" || (level.kind === "number" && isOrdinal(level) && !sort);

/** Returns the number of charts side by side, so that their rows are about equally full. */
function chartsAcross(count, width) {
  const most = Math.max(1, Math.floor((width + GAP) / (LEAST_WIDTH + GAP)));
  return Math.ceil(count / Math.ceil(count / most));
}

function legendOf(charts) {
  const named = charts.flatMap(({ series, previous, isSplit }) => [...(isSplit ? series : []), previous]).filter(
    Boolean,
  );
  const entries = new Map(named.map(({ style, name }) => [style, name]));
  const entry = ([style, name]) =>
    element("li", { class: `swatch ${style}`, title: name }, shortened(name, LONGEST_IN_A_LEGEND));
  return [...entries].map(entry);
}

function titleOf(pivot, values, shown) {
  const [level] = pivot.view.rows;
  const title = values.length === 1 ? `${values[0].label} by ${level.label}` : `By ${level.label}`;
  const which = level.grain ? "latest" : hasAxis(pivot.view) ? "largest" : "first";
  const { count } = pivot.rows;
  return shown === count ? title : `${title}, the ${which} ${countText(shown)} of ${countText(count)}`;
}

function figureOf(chart, isAlongAxis, hasCaption) {
  const caption = hasCaption && element("figcaption", {}, chart.value.label);
  return element("figure", {}, caption, isAlongAxis ? axisChart(chart) : rankingChart(chart));
}

/** `view` is the table's view. `pivot` may have only its outermost rows. */
export function showCharts(page, view, pivot) {
  const values = view.values.filter((value) => value.isNumber);
  byId("chart-card").hidden = values.length === 0 || pivot.rows.count === 0;
  if (byId("chart-card").hidden) return;
  const [level] = view.rows;
  const isAlongAxis = hasAxis(view);
  const kind = isAlongAxis ? view.chart ?? (level.grain ? "line" : "bar") : "bar";
  const rows = pivot.rows.children.slice(0, isAlongAxis ? Infinity : RANKED_ROWS).map(({ path }) => path);
  const across = chartsAcross(values.length, byId("charts").clientWidth);
  const width = Math.floor((byId("charts").clientWidth + GAP) / across - GAP);
  const shared = { pivot, rows, kind, width, drill: drillOf(page, view, [level]) };
  const charts = values.map((value) => ({
    ...shared,
    ...seriesOf(pivot, value, kind === "bar"),
    value,
    label: `Chart of ${value.label} by ${level.label}`,
  }));
  const chooseKind = (chart) => page.go((now) => ({ ...now, chart }));

  byId("charts").style.setProperty("--across", across);
  byId("charts").style.setProperty("--gap", `${GAP}px`);
  render(byId("chart-title"), titleOf(pivot, values, rows.length));
  render(byId("chart-kinds"), isAlongAxis && segments("Kind of chart", KINDS, kind, chooseKind));
  render(byId("charts"), charts.map((chart) => figureOf(chart, isAlongAxis, charts.length > 1)));
  render(byId("legend"), legendOf(charts));
}
