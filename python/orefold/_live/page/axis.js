// The chart's horizontal axis is a row of equal slots. `places` has each bar's slot, and a label has a slot too.

import { memberText } from "./format.js";
import { offsetOf, periodOf, roundStep, startOf } from "./periods.js";

const LETTER_WIDTH = 7;
const LETTERS_BETWEEN_LABELS = 3;

const labelWidth = (text) => (text.length + LETTERS_BETWEEN_LABELS) * LETTER_WIDTH;

/** Gives each member a slot. Names are cut short, and other labels are thinned out. */
function memberAxis(level, rows, width) {
  const slot = width / rows.length;
  const places = rows.map((_, place) => place);
  const labels = rows.map((row, place) => ({ place, text: memberText(level, row) }));
  if (level.kind === "text") {
    const room = Math.max(Math.floor(slot / LETTER_WIDTH), 2);
    const cut = (text) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);
    return { slot, places, labels: labels.map(({ place, text }) => ({ place, text: cut(text) })) };
  }
  const every = Math.ceil(Math.max(...labels.map(({ text }) => labelWidth(text))) / slot);
  const isClear = ({ place }) => place % every === Math.floor(every / 2) && place + (every - 1) / 2 < rows.length;
  return { slot, places, labels: labels.filter(isClear) };
}

/** Gives every period from the first to the last a slot, with or without rows. NULL stands apart after them. */
function timeAxis(level, rows, width) {
  const times = rows.filter((row) => row !== null);
  // Periods are counted on the first time's clock, so that they go on where the clocks are set back.
  const shifts = times.map((time) => offsetOf(level.grain, time) - offsetOf(level.grain, times[0]));
  const periods = times.map((time, at) => periodOf(level.grain, time) - shifts[at]);
  const [first, last] = [periods[0], periods.at(-1)];
  const count = last - first + 1;
  const hasNull = periods.length < rows.length;
  const nullWidth = hasNull ? Math.min(Math.max(labelWidth("NULL"), width / (count + 1)), width / 2) : 0;
  const slot = (width - nullWidth) / count;
  const nullPlace = count - 0.5 + nullWidth / slot / 2;

  const shiftAt = (period) => shifts[periods.findLastIndex((one) => one <= period)];
  const textOf = (period) => memberText(level, startOf(level.grain, period + shiftAt(period)));
  const room = labelWidth(textOf(first)) / slot;
  const step = roundStep(level.grain, room);
  const labels = hasNull ? [{ place: nullPlace, text: "NULL" }] : [];
  const margin = Math.max((room - 1) / 2, 0); // A label must not reach past either end.
  for (let period = Math.ceil((first + margin) / step) * step; period <= last - margin; period += step) {
    labels.push({ place: period - first, text: textOf(period) });
  }
  return { slot, places: [...periods.map((period) => period - first), ...(hasNull ? [nullPlace] : [])], labels };
}

/** Lays out the axis. Times must come in order, with NULL last. `slot` is the width of one slot. */
export function axisOf(level, rows, width) {
  return (level.kind === "time" && rows[0] !== null ? timeAxis : memberAxis)(level, rows, width);
}
