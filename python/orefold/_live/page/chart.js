// The chart has a bar for each row, which is stacked by column if the measure adds up.

import { axisOf } from "./axis.js";
import { element, shape } from "./dom.js";
import { compactText, memberText, valueText } from "./format.js";
import { TOTAL } from "./pivot.js";

const HEIGHT = 230;
const MARGIN = { left: 48, right: 8, top: 8, bottom: 24 };
const MOST_SERIES = 8;
const MOST_NAMED_BARS = 30;
const THINNEST_BAR = 1;
const WIDEST_BAR = 90;

const finite = (value) => (Number.isFinite(Number(value)) ? Number(value) : 0);

function seriesOf({ view, columns, at, cuts }) {
  if (!view.columns || !view.measure.adds) return [{ style: "series-0", value: (row) => finite(at(row, TOTAL)) }];
  const bySize = columns.toSorted((one, other) => Math.abs(at(TOTAL, other)) - Math.abs(at(TOTAL, one)));
  const series = columns
    .filter((column) => bySize.indexOf(column) < MOST_SERIES)
    .map((column, number) => ({
      name: memberText(view.columns, column),
      style: `series-${number}`,
      value: (row) => finite(at(row, column)),
    }));
  if (series.length === columns.length && !cuts.some((cut) => cut.level === view.columns)) return series;
  const rest = (row) => series.reduce((left, one) => left - one.value(row), finite(at(row, TOTAL)));
  return [...series, { name: "others", style: "series-other", value: rest }];
}

function stacked(row, series) {
  const reached = { up: 0, down: 0 };
  return series.map((one) => {
    const value = one.value(row);
    const side = value < 0 ? "down" : "up";
    reached[side] += value;
    return { ...one, value, from: reached[side] - value, to: reached[side] };
  });
}

function ticksOver(least, most) {
  const rough = (most - least || 1) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(Math.ceil(most / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}

export function chart(pivot, width, drill) {
  const level = pivot.view.rows;
  const rows = level.kind === "text" ? pivot.rows.slice(0, MOST_NAMED_BARS) : pivot.rows;
  const series = seriesOf(pivot);
  const stacks = rows.map((row) => stacked(row, series));
  const ends = stacks.flat().map((part) => part.to);
  const ticks = ticksOver(Math.min(0, ...ends), Math.max(0, ...ends));
  const y = (value) =>
    MARGIN.top + ((HEIGHT - MARGIN.top - MARGIN.bottom) * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const { slot, places, labels } = axisOf(level, rows, Math.max(width - MARGIN.left - MARGIN.right, 1));
  const x = (place) => MARGIN.left + (place + 0.5) * slot;
  const bar = Math.min(Math.max(0.8 * slot, THINNEST_BAR), WIDEST_BAR);

  const picture = shape("svg", { width, height: HEIGHT, role: "img", "aria-labelledby": "chart-title" });
  for (const tick of ticks) {
    picture.append(
      shape("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
      shape("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, compactText(tick)),
    );
  }
  places.map(x).forEach((middle, at) => {
    const parts = stacks[at].map(({ name, style, value, from, to }) => {
      const place = { x: middle - bar / 2, width: bar, y: Math.min(y(from), y(to)), height: Math.abs(y(from) - y(to)) };
      const tip = `${[memberText(level, rows[at]), name].filter(Boolean).join(", ")}: ${valueText(String(value))}`;
      return shape("rect", { class: `mark ${style}`, ...place }, shape("title", {}, tip));
    });
    const stack = shape("g", { class: drill ? "drills" : "" }, ...parts);
    stack.onclick = () => drill?.(rows[at]);
    picture.append(stack);
  });
  for (const { place, text } of labels) {
    picture.append(shape("text", { x: x(place), y: HEIGHT - 6, "text-anchor": "middle" }, text));
  }
  const named = series.filter((one) => one.name !== undefined);
  return { picture, legend: named.map((one) => element("li", { className: `swatch ${one.style}` }, one.name)) };
}
