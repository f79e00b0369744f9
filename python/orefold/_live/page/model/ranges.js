// A time range has a `dimension`, and either a `preset` with an `anchor`, or `from` and `to` in local time.
// The server works out its bounds, since it has the cube's time zone.

import { isMidnight, isWithinDay, nestsIn, periodOf, secondsOf } from "./periods.js";
import { periodStart, timeLiteral } from "./sql.js";

// A preset's `grain` is the one at which it shows a trend.
export const PRESETS = [
  { id: "15m", label: "Last 15 minutes", count: 15, unit: "minute", grain: "minute" },
  { id: "1h", label: "Last hour", count: 1, unit: "hour", grain: "minute" },
  { id: "6h", label: "Last 6 hours", count: 6, unit: "hour", grain: "hour" },
  { id: "24h", label: "Last 24 hours", count: 24, unit: "hour", grain: "hour" },
  { id: "1d", label: "Last day", count: 1, unit: "day", grain: "hour" },
  { id: "7d", label: "Last 7 days", count: 7, unit: "day", grain: "day" },
  { id: "30d", label: "Last 30 days", count: 30, unit: "day", grain: "day" },
  { id: "12w", label: "Last 12 weeks", count: 12, unit: "week", grain: "week" },
  { id: "3mo", label: "Last 3 months", count: 3, unit: "month", grain: "day" },
  { id: "12mo", label: "Last 12 months", count: 12, unit: "month", grain: "month" },
  { id: "4q", label: "Last 4 quarters", count: 4, unit: "quarter", grain: "quarter" },
  { id: "5y", label: "Last 5 years", count: 5, unit: "year", grain: "quarter" },
];
export const ANCHORS = { latest: "Latest row", now: "Now" };
export const LOCAL_TIME = /^\d{4}-\d\d-\d\d( \d\d:\d\d)?$/;

/** Returns whether a range can be cut from the periods of a level. */
export const fits = (range, level) => !range.preset || nestsIn(level.grain, range.preset.unit);

/** Times without a zone are taken to be on the browser's clock. */
function now(level) {
  const time = new Date();
  if (!level.zone) time.setTime(time.getTime() - 60_000 * time.getTimezoneOffset());
  return timeLiteral(level, time.toISOString().slice(0, level.zone ? undefined : 19));
}

/** Minutes and hours count back from the end. Longer units are those of the calendar, and the last may be partial. */
function presetQuery({ preset: { count, unit }, anchor }, level) {
  const current = periodStart(level, now(level));
  const last = anchor === "now" ? current : `coalesce((SELECT max(${level.sql}) FROM facts), ${current})`;
  const end = `last + INTERVAL 1 ${level.grain}`;
  const start = isWithinDay(unit)
    ? `${end} - INTERVAL ${count} ${unit}`
    : `date_trunc('${unit}', last) - INTERVAL ${count - 1} ${unit}`;
  return `SELECT ${start}, ${end} FROM (SELECT ${last} AS last)`;
}

/** The bounds widen to whole periods. A `to` without a time includes that day. */
function customQuery({ from, to }, level) {
  const end = `${timeLiteral(level, to)}${to.includes(":") ? "" : " + INTERVAL 1 day"}`;
  const last = periodStart(level, `${end} - INTERVAL 1 second`);
  return `SELECT ${periodStart(level, timeLiteral(level, from))}, ${last} + INTERVAL 1 ${level.grain}`;
}

/** Returns a range's length as an interval: in months or days if it has whole ones, so that it follows the calendar. */
function lengthOf({ preset }, level, { start, end }) {
  if (preset) return `INTERVAL ${preset.count} ${preset.unit}`;
  if (![start, end].every(isMidnight)) return `INTERVAL ${secondsOf(end) - secondsOf(start)} second`;
  const unit = level.grain !== "week" && [start, end].every((time) => time.slice(8, 10) === "01") ? "month" : "day";
  return `INTERVAL ${periodOf(unit, end) - periodOf(unit, start)} ${unit}`;
}

async function fetchPeriod(client, sql) {
  const [[start, end]] = (await client.query(sql)).rows;
  return { start, end };
}

/**
 * Returns the range's `current` period in whole periods of `level`, with a `start` and an exclusive `end`. For a
 * comparison, it adds the `previous` period, which is earlier by the interval `shift`.
 */
export async function fetchBounds(client, { range, compares }, level) {
  const current = await fetchPeriod(client, (range.preset ? presetQuery : customQuery)(range, level));
  if (!compares) return { level, current };
  const shift = lengthOf(range, level, current);
  const earlier = [current.start, current.end].map((time) => `${timeLiteral(level, time)} - ${shift}`);
  return { level, current, shift, previous: await fetchPeriod(client, `SELECT ${earlier.join(", ")}`) };
}
