// This module writes results as CSV files. NULL is an empty field, and empty text is a pair of quotes.

import { TOTAL } from "../model/pivot.js";
import { kindOf } from "../model/schema.js";
import { element } from "./dom.js";
import { columnText, memberText } from "./format.js";

const LONGEST_NAME = 80;

/** Quotes text, with an apostrophe before anything that a spreadsheet would run as a formula. */
function textField(text) {
  const inert = /^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text;
  return `"${inert.replaceAll('"', '""')}"`;
}

function field(result, kind) {
  if (result === null) return "";
  return kind === "number" ? result : textField(String(result));
}

const memberField = (level, member) => field(level.grain && member ? memberText(level, member) : member, level.kind);

/** Joins the words of the cube's name and of some labels, so that any file system takes them. */
function fileName(cube, labels) {
  const words = [cube.replace(/\.cube$/, ""), ...labels].join(" ").match(/[\p{L}\p{M}\p{N}_]+/gu);
  return `${[...words.join("-")].slice(0, LONGEST_NAME).join("")}.csv`;
}

/** Several values go unnamed, to leave room for the fields and the time range. */
function labelsOf({ values, rows, columns, range }) {
  const fields = [...rows, columns].filter(Boolean).map((level) => level.label);
  const period = range && (range.preset?.label.toLowerCase() ?? `${range.from} to ${range.to}`);
  return [values.length === 1 && values[0].label, fields.length > 0 ? "by" : "totals", ...fields, period].filter(
    Boolean,
  );
}

function save(name, lines) {
  // The byte-order mark tells spreadsheets that it is UTF-8.
  const text = `\ufeff${lines.map((fields) => `${fields.join(",")}\r\n`).join("")}`;
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

function slotField({ columns }, { column, fullLabel }, isOnlyFigure) {
  if (!columns) return textField(fullLabel);
  if (isOnlyFigure) return column === TOTAL ? textField("Total") : memberField(columns, column[0]);
  return textField(`${columnText(columns, column)}: ${fullLabel}`);
}

/** Nested rows get a column with their depth, by which a spreadsheet can leave out the subtotals. */
export function downloadPivot(cube, pivot) {
  const { view, slots } = pivot;
  const ifNested = (depth) => (view.rows.length > 1 ? [depth] : []);
  const line = (path) => [
    ...view.rows.map((level, at) => (at < path.length ? memberField(level, path[at]) : textField("Total"))),
    ...ifNested(path.length),
    ...slots.map(({ column, value, part }) => field(pivot.at(path, column, value, part), value.isNumber && "number")),
  ];
  const linesUnder = (node) => node.children.flatMap((child) => [line(child.path), ...linesUnder(child)]);
  const isOnlyFigure = slots.every((slot) => slot.startsGroup);
  const head = [
    ...view.rows.map((level) => textField(level.label)),
    ...ifNested(textField("Depth")),
    ...slots.map((slot) => slotField(view, slot, isOnlyFigure)),
  ];
  save(fileName(cube, labelsOf(view)), [head, line(TOTAL), ...linesUnder(pivot.rows)]);
}

export function downloadResult(cube, { columns, rows }) {
  const kinds = columns.map((column) => kindOf(column.type));
  const lines = rows.map((row) => row.map((result, at) => field(result, kinds[at])));
  save(fileName(cube, ["query"]), [columns.map((column) => textField(column.name)), ...lines]);
}
