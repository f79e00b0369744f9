// This module writes members and numbers as text. A number comes as a string of digits, which Intl formats exactly.

import { isMidnight, isWithinDay, LETTERS_OF_GRAIN, periodOf, secondsOf, startOf } from "../model/periods.js";
import { kindOf } from "../model/schema.js";

const LONGEST_LABEL = 200;
const HOUR_MILLISECONDS = 3_600_000;
const MOST_DECIMALS = 8;
const LEAST_SCIENTIFIC = 1e18;

const formats = new Map();
const valueFormats = new WeakMap();

function formatted(number, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.NumberFormat("en", options));
  return formats.get(key).format(number).replace("-", "−");
}

const digits = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });

export const countText = (count) => formatted(count, {});
export const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

export function tickText(number, isShare) {
  return formatted(number, {
    notation: "compact",
    maximumSignificantDigits: 3,
    style: isShare ? "percent" : "decimal",
  });
}

/** Returns the digits after the point for a column of floats: two, or more if all of them are small. */
function decimalsFor(results) {
  const largest = results.map(Math.abs).filter(Number.isFinite).reduce((one, other) => Math.max(one, other), 0);
  return largest === 0 || largest >= 1 ? 2 : Math.min(3 - Math.floor(Math.log10(largest)), MOST_DECIMALS);
}

function floatPrecision(size, decimals) {
  if (size !== 0 && (size < 10 ** -MOST_DECIMALS || size >= LEAST_SCIENTIFIC)) {
    return { notation: "scientific", maximumSignificantDigits: 4 };
  }
  return size !== 0 && size < 10 ** -decimals ? { maximumSignificantDigits: 2 } : digits(decimals);
}

/** Returns the function that formats a column of results. Integers and decimals keep all their digits. */
export function columnFormat(type, results) {
  const decimals = /^(float|double)/.test(type) ? decimalsFor(results) : null;
  return (result, signDisplay = "negative") => {
    if (kindOf(type) !== "number" || !Number.isFinite(Number(result))) return String(result);
    const exact = digits(result.split(".")[1]?.length ?? 0);
    return formatted(result, { ...(decimals ? floatPrecision(Math.abs(result), decimals) : exact), signDisplay });
  };
}

function percentText(number, signDisplay) {
  if (!Number.isFinite(Number(number))) return number;
  const isSmall = Number(number) !== 0 && Math.abs(number) < 0.001;
  return formatted(number, {
    style: "percent",
    signDisplay,
    ...(isSmall ? { maximumSignificantDigits: 2 } : digits(1)),
  });
}

function valueFormat(pivot, value) {
  if (!valueFormats.has(pivot)) {
    const formatOf = (one) => [one, columnFormat(pivot.typeOf(one), pivot.amountsOf(one))];
    valueFormats.set(pivot, new Map(pivot.view.values.map(formatOf)));
  }
  return valueFormats.get(pivot).get(value);
}

/** Formats a part of a value. The change of a share is in percentage points. */
export function figureText(pivot, number, value, part = "current") {
  if (number === null) return "";
  const signDisplay = part === "change" || part === "percent" ? "exceptZero" : "negative";
  if (part !== "percent" && !value.share) return valueFormat(pivot, value)(number, signDisplay);
  const text = percentText(number, signDisplay);
  return part === "change" ? text.replace("%", " pp") : text;
}

/** Returns whether the zone's clocks also show this time an hour before or after. */
function isShownTwice(time, zone) {
  if (/^[+-]/.test(zone)) return false;
  if (!formats.has(zone)) formats.set(zone, new Intl.DateTimeFormat("en", { timeZone: zone, timeStyle: "short" }));
  const clock = (hours) => formats.get(zone).format(1000 * secondsOf(time) + hours * HOUR_MILLISECONDS);
  return clock(0) === clock(-1) || clock(0) === clock(1);
}

/** Writes a time to a grain, with its offset only where it is needed. */
function timeText(time, grain, zone) {
  if (grain === "quarter") return `${time.slice(0, 4)} Q${Math.ceil(Number(time.slice(5, 7)) / 3)}`;
  const [text, offset] = [time.slice(0, LETTERS_OF_GRAIN[grain]), time.slice(19)];
  const needsOffset = isWithinDay(grain) && /^[+-]\d{4}$/.test(offset) && isShownTwice(time, zone);
  return needsOffset ? `${text} ${offset.slice(0, 3)}:${offset.slice(3)}` : text;
}

export function memberText(level, member) {
  if (member === null) return "NULL";
  if (member === "") return "(empty)";
  return level.grain ? timeText(String(member), level.grain, level.zone) : String(member);
}

export const columnText = (level, path) => (path.length > 0 ? memberText(level, path[0]) : "Total");

/** The classes set NULL and empty text apart from members that are spelled like them. */
export const memberClass = (member) => (member === null || member === "" ? "member special" : "member");

/** Cuts a very long label in the middle, since paths and URLs differ most at their ends. */
export function shortened(text, most = LONGEST_LABEL) {
  if (text.length <= most) return text;
  const letters = [...text];
  const half = Math.floor(most / 2);
  return letters.length <= most ? text : `${letters.slice(0, half).join("")}…${letters.slice(1 - half).join("")}`;
}

/** Writes a period's bounds. Whole days are given as the first and the last. */
export function periodText({ start, end }, zone) {
  if (isMidnight(start) && isMidnight(end)) {
    const days = [start, startOf("day", periodOf("day", end) - 1)].map((time) => timeText(time, "day"));
    return [...new Set(days)].join(" to ");
  }
  const grain = [start, end].every((time) => time.slice(17, 19) === "00") ? "minute" : "second";
  return `${timeText(start, grain, zone)} to ${timeText(end, grain, zone)}`;
}
