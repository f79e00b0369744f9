// This module has the SQL editor, and shows the result of its query.

import { kindOf } from "../model/schema.js";
import { byId, element, render, wrappable } from "./dom.js";
import { columnFormat, counted, countText, memberClass, shortened } from "./format.js";

const SHOWN_ROWS = 1000;

const editor = byId("sql");
const offered = new Set(); // These are the views' own queries, which are not worth keeping.
const drafts = new Map(); // By a cube's name, these have the `sql` that was last run and the `text` that was left.
let given = { cube: null, sql: null }; // The text is replaced only when these change, so that what is typed stays.

/** Returns the query that was last run on a cube, if the user left text of their own in the editor. */
export const keptQuery = (schema) => drafts.get(schema.name)?.sql;

/** Puts a view's own query in place of the user's text. */
export function offerQuery(schema, sql) {
  offered.add(sql);
  drafts.delete(schema.name);
  editor.value = sql;
}

function keepDraft() {
  if (offered.has(editor.value)) drafts.delete(given.cube);
  else drafts.set(given.cube, { sql: given.sql, text: editor.value });
}

function switchTo(cube, sql) {
  const draft = drafts.get(cube);
  const wasOpen = given.sql !== null;
  if (wasOpen) keepDraft();
  if (sql !== null) editor.value = !wasOpen && draft?.sql === sql ? draft.text : sql;
  given = { cube, sql };
}

/** `run` is called with the editor's text, on the button or on Ctrl+Enter. */
export function onRun(run) {
  byId("run").onclick = () => run(editor.value);
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run(editor.value);
  };
}

export function showEditor({ schema, view: { sql } }) {
  if (sql !== given.sql || schema.name !== given.cube) switchTo(schema.name, sql);
  const dimensions = new Set(schema.levels.map((level) => level.dimension));
  const tables = schema.tables.length > 0 && ` Lookup tables: ${schema.tables.join(", ")}.`;
  render(byId("sql-names"), `The table is facts. Dimensions: ${[...dimensions].join(", ")}.`, tables);
}

function cell(result, type, format) {
  const isNumber = kindOf(type) === "number";
  const text = result === null ? "NULL" : format(result);
  const content = isNumber && result !== null
    ? text
    : element("span", { class: memberClass(result) }, wrappable(shortened(text)));
  return element("td", { class: !isNumber && "text", title: result !== null && String(result) }, content);
}

export function showResult({ columns, rows }) {
  const heading = ({ name, type }) => element("th", { scope: "col", class: kindOf(type) !== "number" && "text" }, name);
  const shown = rows.slice(0, SHOWN_ROWS);
  const formats = columns.map(({ type }, at) => columnFormat(type, shown.map((row) => row[at])));
  const lines = shown.map((row) => element("tr", {}, row.map((one, at) => cell(one, columns[at].type, formats[at]))));
  const head = element("thead", {}, element("tr", {}, columns.map(heading)));
  const note = `The table has the first ${countText(SHOWN_ROWS)} rows. The download has all.`;
  render(byId("table-title"), counted(rows.length, "row"));
  render(byId("depths"));
  render(byId("table"), element("table", { "aria-label": "Result" }, head, element("tbody", {}, lines)));
  render(byId("table-note"), rows.length > SHOWN_ROWS && note);
}
