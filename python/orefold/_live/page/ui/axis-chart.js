// This chart has times or numbers along a horizontal axis, with lines or with upright bars.

import { axisOf, ticksOver } from "./axis.js";
import { shape } from "./dom.js";
import { tickText } from "./format.js";
import { extentOf, finite, stackOf } from "./series.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const HEIGHT = 200;
const MARGIN = { left: 46, right: 6, top: 8, bottom: 24 };
const THINNEST_BAR = 1;
const WIDEST_BAR = 72;
const LEAST_SLOT_FOR_DOTS = 16;
const NEXT_SLOT = 1.1; // A line goes on to a place that is nearer than this.

const rounded = (coordinate) => Math.round(coordinate * 100) / 100;

/** Returns the positions of the rows as `xs`, the function `y` for numbers, and the axes' labels. */
function layoutOf({ pivot, rows, series, previous, kind, width }) {
  const inRow = (row) => (kind === "bar" ? stackOf(series, row).flat() : series.map((one) => finite(one.at(row))));
  const ticks = ticksOver(...extentOf(rows.flatMap((row) => [...inRow(row), previous && finite(previous.at(row))])));
  const scale = (HEIGHT - MARGIN.top - MARGIN.bottom) / (ticks.at(-1) - ticks[0]);
  const axis = axisOf(pivot.view.rows[0], rows.flat(), Math.max(width - MARGIN.left - MARGIN.right, 1));
  const x = (place) => rounded(MARGIN.left + (place + 0.5) * axis.slot);
  return {
    ...axis,
    ticks,
    x,
    xs: axis.places.map(x),
    y: (number) => rounded(MARGIN.top + (ticks.at(-1) - number) * scale),
  };
}

function axes({ value, width }, { ticks, labels, x, y }) {
  const grid = ticks.flatMap((tick) => [
    shape("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
    shape("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, tickText(tick, value.share)),
  ]);
  const names = labels.map(({ place, text }) =>
    shape("text", { x: x(place), y: HEIGHT - 6, "text-anchor": "middle" }, text)
  );
  return shape("g", {}, grid, names);
}

function bars({ rows, series }, { slot, xs, y }) {
  const half = rounded(Math.min(Math.max(0.8 * slot, THINNEST_BAR), WIDEST_BAR) / 2);
  const stacks = rows.map((row) => stackOf(series, row));
  return series.map(({ style }, number) => {
    const outlines = stacks.map((stack, at) => {
      const [from, to] = stack[number];
      return from === to ? "" : `M${rounded(xs[at] - half)},${y(from)}V${y(to)}h${2 * half}V${y(from)}z`;
    });
    return shape("path", { class: `mark ${style}`, d: outlines.join("") });
  });
}

/** A line breaks at a period without rows. A point with no neighbour is a dot, as are all points if they are few. */
function line({ rows }, { slot, places, xs, y }, { style, at }) {
  const numbers = rows.map((row) => finite(at(row)));
  const joins = (to) => places[to] - places[to - 1] < NEXT_SLOT && numbers[to - 1] !== null && numbers[to] !== null;
  const points = numbers.flatMap((number, to) => (number === null ? [] : { to, point: `${xs[to]},${y(number)}` }));
  const dots = points.filter(({ to }) => slot >= LEAST_SLOT_FOR_DOTS || !(joins(to) || joins(to + 1)));
  return [
    shape("path", {
      class: `line ${style}`,
      d: points.map(({ to, point }) => (joins(to) ? "L" : "M") + point).join(""),
    }),
    shape("path", { class: `dots ${style}`, d: dots.map(({ point }) => `M${point}h0`).join("") }),
  ];
}

/** Returns the handlers that show and drill down into the row nearest to the pointer. */
function pointing(chart, { xs }) {
  const nearest = ({ clientX, currentTarget }) => {
    const pointer = clientX - currentTarget.getBoundingClientRect().left;
    const distances = xs.map((x) => Math.abs(x - pointer));
    return distances.indexOf(Math.min(...distances));
  };
  const onpointermove = (event) => {
    const at = nearest(event);
    event.currentTarget.closest("#charts").style.setProperty("--pointer", `${xs[at]}px`);
    showTooltip(event, chart, chart.rows[at]);
  };
  const onclick = chart.drill && ((event) => chart.drill(chart.rows[nearest(event)]));
  return { onpointermove, onpointerleave: hideTooltip, onclick };
}

export function axisChart(chart) {
  const { series, previous, kind, width, label, drill } = chart;
  const layout = layoutOf(chart);
  return shape(
    "svg",
    { class: drill && "drills", width, height: HEIGHT, role: "img", "aria-label": label, ...pointing(chart, layout) },
    axes(chart, layout),
    shape("line", { class: "pointer", y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom }),
    kind === "bar" && bars(chart, layout),
    previous && line(chart, layout, previous),
    kind === "line" && series.flatMap((one) => line(chart, layout, one)),
  );
}
