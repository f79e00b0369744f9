import { element } from "./dom.js";
import { memberText, valueText } from "./format.js";
import { TOTAL } from "./pivot.js";

function heading(level, member, scope, drill) {
  const text = memberText(level, member);
  const properties = { title: text, className: member === null ? "null" : "" };
  const content = drill
    ? element("button", { ...properties, id: `${scope} ${JSON.stringify(member)}`, onclick: () => drill(member) }, text)
    : element("span", properties, text);
  return element("th", { scope, className: scope === "row" ? "text" : "" }, content);
}

/** Builds the pivot table. `drills` has a function for each axis whose members can be clicked. */
export function grid({ view, rows, columns, at }, drills) {
  const heated = columns.length > 0 ? columns : [TOTAL];
  const sizes = rows.flatMap((row) => heated.map((column) => Math.abs(at(row, column)))).filter(Number.isFinite);
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);

  function cell(row, column) {
    const value = at(row, column);
    const node = element("td", { title: value ?? "", className: column === TOTAL && view.columns ? "total" : "" });
    node.append(valueText(value));
    if (row !== TOTAL && heated.includes(column) && largest > 0 && Number.isFinite(Number(value))) {
      node.classList.add("heat");
      node.style.setProperty("--share", Math.abs(value) / largest);
    }
    return node;
  }

  const line = (first, row) => element("tr", {}, first, ...[...columns, TOTAL].map((column) => cell(row, column)));
  const corner = view.columns ? `${view.rows.label} \\ ${view.columns.label}` : view.rows.label;
  const last = view.columns ? "Total" : view.measure.label;
  const top = element(
    "tr",
    {},
    element("th", { scope: "col", className: "text" }, corner),
    ...columns.map((column) => heading(view.columns, column, "col", drills.columns)),
    element("th", { scope: "col", className: view.columns ? "total" : "" }, last),
  );
  return element(
    "table",
    {},
    element("thead", {}, top),
    element("tbody", {}, ...rows.map((row) => line(heading(view.rows, row, "row", drills.rows), row))),
    element("tfoot", {}, line(element("th", { scope: "row", className: "text" }, "Total"), TOTAL)),
  );
}
