// A chart's horizontal axis is a row of equal slots. `places` has each member's slot, and a label has a slot too.

import { isMidnight, isWithinDay, offsetOf, periodOf, roundStep, startOf } from "../model/periods.js";
import { memberText } from "./format.js";

const LETTER_WIDTH = 7;
const LETTERS_BETWEEN_LABELS = 3;
const OVERHANG = 16; // A label and the space beside it may reach this far past an end of the axis.
const ENOUGH_LABELS = 3;
const TICKS = 5;

const labelWidth = (text) => (text.length + LETTERS_BETWEEN_LABELS) * LETTER_WIDTH;

/** Gives each member a slot, and thins out the labels. */
function memberAxis(level, members, width) {
  const slot = width / members.length;
  const labels = members.map((member, place) => ({ place, text: memberText(level, member) }));
  const every = Math.ceil(Math.max(...labels.map(({ text }) => labelWidth(text))) / slot);
  const isClear = ({ place }) => place % every === Math.floor(every / 2) && place + (every - 1) / 2 < members.length;
  return { slot, places: labels.map(({ place }) => place), labels: labels.filter(isClear) };
}

/** Within a day, a label has the time, or the date if it is at midnight. */
function periodLabel(level, time) {
  const text = memberText(level, time);
  return isWithinDay(level.grain) ? text.split(" ")[isMidnight(time) ? 0 : 1] : text;
}

/** Returns the first and the last period whose labels fit on the axis, if a label takes the `room` of so many slots. */
function labelledSpan({ first, last, slot }, room) {
  const margin = Math.max((room - 1) / 2 - OVERHANG / slot, 0);
  return [Math.ceil(first + margin), Math.floor(last - margin)];
}

function labelsAt({ first }, from, to, step, textOf) {
  const periods = Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, at) => from + at * step);
  return periods.map((period) => ({ place: period - first, text: textOf(period) }));
}

/** Returns labels at round times. A `line` has its `first` and `last` period, its `slot`, and `shiftAt(period)`. */
function roundLabels(level, line) {
  const room = labelWidth(periodLabel(level, startOf("day", 0))) / line.slot;
  const step = roundStep(level.grain, room);
  // Labels that are whole days apart stay dates after the clocks change.
  const areDates = isMidnight(startOf(level.grain, step));
  const textOf = (period) => periodLabel(level, startOf(level.grain, period + (areDates ? 0 : line.shiftAt(period))));
  const [from, to] = labelledSpan(line, room);
  return labelsAt(line, Math.ceil(from / step) * step, to, step, textOf);
}

/** Returns as many labels as fit. These may miss midnight, so a time of day comes with its month and day. */
function evenLabels(level, line) {
  const textOf = (period) => {
    const text = memberText(level, startOf(level.grain, period + line.shiftAt(period)));
    return isWithinDay(level.grain) ? text.slice("yyyy-".length) : text;
  };
  const room = labelWidth(textOf(line.first)) / line.slot;
  const [from, to] = labelledSpan(line, room);
  const gaps = Math.floor((to - from) / Math.ceil(room));
  return gaps > 0 ? labelsAt(line, from, to, Math.floor((to - from) / gaps), textOf) : [];
}

/** Round times read best, but a narrow axis may have too few of them. */
function timeLabels(level, line) {
  const [round, even] = [roundLabels(level, line), evenLabels(level, line)];
  return round.length >= Math.min(ENOUGH_LABELS, even.length) ? round : even;
}

/** Gives every period from the first to the last a slot, with or without rows. NULL stands apart after them. */
function timeAxis(level, members, width) {
  const times = members.filter((member) => member !== null);
  // Periods are counted on the first time's clock, so that they go on where the clocks are set back.
  const shifts = times.map((time) => offsetOf(level.grain, time) - offsetOf(level.grain, times[0]));
  const periods = times.map((time, at) => periodOf(level.grain, time) - shifts[at]);
  const [first, last] = [periods[0], periods.at(-1)];
  const count = last - first + 1;
  const hasNull = periods.length < members.length;
  const nullWidth = hasNull ? Math.min(Math.max(labelWidth("NULL"), (2 * width) / (count + 2)), width / 2) : 0;
  const slot = (width - nullWidth) / count;
  const nullPlace = count - 0.5 + (0.75 * nullWidth) / slot;

  const shiftAt = (period) => shifts[periods.findLastIndex((one) => one <= period)];
  const labels = timeLabels(level, { first, last, slot, shiftAt });
  if (hasNull) labels.push({ place: nullPlace, text: "NULL" });
  return { slot, places: [...periods.map((period) => period - first), ...(hasNull ? [nullPlace] : [])], labels };
}

/** Lays out the axis. Times must come in order, with NULL last. `slot` is the width of one slot. */
export function axisOf(level, members, width) {
  return (level.kind === "time" && members[0] !== null ? timeAxis : memberAxis)(level, members, width);
}

/** Returns round numbers that span the given ones. */
export function ticksOver(least, most) {
  const rough = (most - least || 1) / TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(Math.ceil(most / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}
