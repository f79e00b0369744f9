import { element } from "./dom.js";
import { memberText } from "./format.js";
import { TOTAL } from "./pivot.js";

/** Quotes text for CSV, with an apostrophe before anything that a spreadsheet would run as a formula. */
function textField(text) {
  const inert = /^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text;
  return `"${inert.replaceAll('"', '""')}"`;
}

function memberField(level, member) {
  if (member === null || member === "") return member === null ? "" : '""';
  return level.kind === "number" ? member : textField(memberText(level, member));
}

export function download(name, { view, rows, columns, at }) {
  const last = textField(view.columns ? "Total" : view.measure.label);
  const line = (first, row) => [first, ...[...columns, TOTAL].map((column) => at(row, column) ?? "")];
  const lines = [
    [textField(view.rows.label), ...columns.map((column) => memberField(view.columns, column)), last],
    ...rows.map((row) => line(memberField(view.rows, row), row)),
    line(textField("Total"), TOTAL),
  ];
  // The byte-order mark tells spreadsheets that it is UTF-8.
  const file = new Blob(["\ufeff", ...lines.map((fields) => `${fields.join(",")}\r\n`)], { type: "text/csv" });
  const link = element("a", { href: URL.createObjectURL(file), download: `${name}.csv` });
  link.click();
  URL.revokeObjectURL(link.href);
}
