// This module knows the grains, and numbers a grain's periods so that neighbours differ by one.
// Times are taken as the server writes them, such as "2026-01-31 14:00:00+0100".

export const GRAINS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];

// These many letters of a time tell its period.
export const LETTERS_OF_GRAIN = { year: 4, month: 7, week: 10, day: 10, hour: 16, minute: 16, second: 19 };

const MINUTE = 60;
const HOUR = 3600;
const DAY = 86400;
const SECONDS = { second: 1, minute: MINUTE, hour: HOUR, day: DAY, week: 7 * DAY };
const MONTHS = { month: 1, quarter: 3, year: 12 };
const FIRST_MONDAY = 4 * DAY; // Weeks start on Monday, and 1970 began on a Thursday.

const UP_TO_THIRTY = [1, 2, 5, 10, 15, 30];
const ROUND_SECONDS = [
  ...UP_TO_THIRTY,
  ...UP_TO_THIRTY.map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];
const ROUND_MONTHS = [1, 2, 3, 6];

const originOf = (grain) => (grain === "week" ? FIRST_MONDAY : 0);

export const isWithinDay = (grain) => SECONDS[grain] < DAY;
export const isMidnight = (time) => time.slice(11, 19) === "00:00:00";

/** Returns whether each period of `coarse` is made of whole periods of `fine`. Weeks do not add up to months. */
export function nestsIn(fine, coarse) {
  return fine === "week" ? coarse === "week" : GRAINS.indexOf(fine) >= GRAINS.indexOf(coarse);
}

export function periodOf(grain, member) {
  const time = new Date(`${member.slice(0, 10)}T${member.slice(11, 19)}Z`);
  if (grain in MONTHS) return (12 * time.getUTCFullYear() + time.getUTCMonth()) / MONTHS[grain];
  return (time.getTime() / 1000 - originOf(grain)) / SECONDS[grain];
}

/** Returns by how many periods a member's clock is ahead of UTC. Days and longer periods go by the calendar alone. */
export function offsetOf(grain, member) {
  const [, sign, hours, minutes] = /([+-])(\d\d):?(\d\d)/.exec(member.slice(19)) ?? [];
  if (!sign || !isWithinDay(grain)) return 0;
  return ((sign === "-" ? -1 : 1) * (hours * HOUR + minutes * MINUTE)) / SECONDS[grain];
}

/** Returns the seconds since 1970 of a time with an offset, or of one without as if it were in UTC. */
export const secondsOf = (time) => periodOf("second", time) - offsetOf("second", time);

/** Returns the period's start, written as a member is. */
export function startOf(grain, period) {
  const time = new Date(0);
  if (grain in MONTHS) time.setUTCFullYear(0, period * MONTHS[grain]);
  else time.setTime(1000 * (period * SECONDS[grain] + originOf(grain)));
  return time.toISOString().slice(0, 19).replace("T", " ");
}

/** Returns a round number of periods that is at least `least`: a part of a day or a year, or else whole ones. */
export function roundStep(grain, least) {
  const length = MONTHS[grain] ?? SECONDS[grain];
  const [parts, whole] = grain in MONTHS ? [ROUND_MONTHS, 12] : [ROUND_SECONDS, Math.max(length, DAY)];
  const span = Math.ceil(least) * length;
  return (parts.find((part) => part >= span) ?? Math.ceil(span / whole) * whole) / length;
}
