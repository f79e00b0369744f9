// A series is what a chart draws in one colour. It has a `name`, a `style`, and `at(row)` for its number in a row.

import { TOTAL } from "../model/pivot.js";
import { stylesOf } from "./colours.js";
import { memberText } from "./format.js";

const MOST_SERIES = 8;

/** Returns a number that can be drawn, or null. */
export const finite = (number) => (number !== null && Number.isFinite(Number(number)) ? Number(number) : null);

function columnSeries(pivot, value) {
  const size = ({ path }) => Math.abs(finite(pivot.at(TOTAL, path, pivot.view.values[0])));
  const largest = pivot.columns.children.toSorted((one, other) => size(other) - size(one)).slice(0, MOST_SERIES);
  const shown = pivot.columns.children.filter((column) => largest.includes(column));
  const styles = stylesOf(pivot.view.columns, shown.map(({ path }) => path[0]));
  return shown.map(({ path }, at) => ({
    name: memberText(pivot.view.columns, path[0]),
    style: styles[at],
    at: (row) => pivot.at(row, path, value),
  }));
}

/** The rest of a stack is what its total has beyond the named series. */
function otherSeries(pivot, value, named) {
  const rest = (row) => named.reduce((left, one) => left - finite(one.at(row)), finite(pivot.at(row, TOTAL, value)));
  return { name: "Others", style: "series-other", at: (row) => String(rest(row)) };
}

/**
 * Returns a value's `series`, and the `previous` total if there is one to compare with. Lines are split by column, and
 * bars only if the value adds up.
 */
export function seriesOf(pivot, value, isStacked) {
  const { columns, compares } = pivot.view;
  const totalIn = (part) => (row) => pivot.at(row, TOTAL, value, part);
  const isSplit = columns && (!isStacked || value.stacks);
  const previous = compares && (isStacked || !isSplit) &&
    { name: "Period before", style: "previous", at: totalIn("previous") };
  if (!isSplit) {
    return { series: [{ name: value.label, style: "series-0", at: totalIn("current") }], previous, isSplit };
  }
  const named = columnSeries(pivot, value);
  const hasOthers = isStacked && named.length < pivot.columns.count;
  return { series: hasOthers ? [...named, otherSeries(pivot, value, named)] : named, previous, isSplit };
}

/** Returns where each series' part of a row's bar starts and ends. Negative parts stack away from positive ones. */
export function stackOf(series, row) {
  const reached = { up: 0, down: 0 };
  return series.map((one) => {
    const size = finite(one.at(row)) ?? 0;
    const side = size < 0 ? "down" : "up";
    reached[side] += size;
    return [reached[side] - size, reached[side]];
  });
}

/** Returns the least and the greatest of some numbers and zero. */
export function extentOf(numbers) {
  return numbers.reduce(([least, most], number) => [Math.min(least, number), Math.max(most, number)], [0, 0]);
}
