// This module writes results as CSV files. NULL is an empty field, and empty text is a pair of quotes.

import { TOTAL } from "../model/pivot.js";
import { kindOf } from "../model/schema.js";
import { element } from "./dom.js";
import { columnText, memberText } from "./format.js";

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

function save(name, lines) {
  // The byte-order mark tells spreadsheets that it is UTF-8.
  const text = `\ufeff${lines.map((fields) => `${fields.join(",")}\r\n`).join("")}`;
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href: address, download: `${name}.csv` }).click();
  URL.revokeObjectURL(address);
}

function slotField({ columns }, { column, fullLabel }, isOnlyFigure) {
  if (!columns) return textField(fullLabel);
  if (isOnlyFigure) return column === TOTAL ? textField("Total") : memberField(columns, column[0]);
  return textField(`${columnText(columns, column)}: ${fullLabel}`);
}

/** Nested rows get a column with their depth, by which a spreadsheet can leave out the subtotals. */
export function downloadPivot(name, pivot) {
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
  save(name, [head, ...linesUnder(pivot.rows), line(TOTAL)]);
}

export function downloadResult(name, { columns, rows }) {
  const kinds = columns.map((column) => kindOf(column.type));
  const lines = rows.map((row) => row.map((result, at) => field(result, kinds[at])));
  save(name, [columns.map((column) => textField(column.name)), ...lines]);
}
