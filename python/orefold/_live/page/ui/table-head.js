// This module makes the pivot table's column headings, which sort and drill down.

import { TOTAL } from "../model/pivot.js";
import { figuresOf } from "../model/values.js";
import { isSortedBy, sortedBy } from "../model/view.js";
import { button, element, icon } from "./dom.js";
import { drillOf, memberLabel } from "./drilling.js";
import { columnText } from "./format.js";

const ARROWS = { descending: "down", ascending: "up" };

/** Returns a heading that sorts by `target`. Its button shows `label`, and a `member`'s label may come before it. */
function sortHeading({ go }, view, target, { name, label, member, className }) {
  const state = isSortedBy(view, target) && (view.sort.descending ? "descending" : "ascending");
  const onclick = () => go((now) => sortedBy(now, target));
  const attributes = { class: "plain sorter", "aria-label": `Sort by ${name}`, "data-key": JSON.stringify(target) };
  const sorter = button({ ...attributes, onclick }, label && element("span", {}, label), icon(ARROWS[state] ?? "sort"));
  const content = element("div", { class: "heading" }, member, sorter);
  return element("th", { scope: "col", "aria-sort": state, class: className }, content);
}

function rowsHeading(page, view) {
  const label = view.rows.map((level) => level.label).join(" › ");
  if (!label) return element("td", { class: "text" });
  return sortHeading(page, view, {}, { name: label, label, className: "text" });
}

/** Returns the rows of headings. Pivoted columns with several figures each get a row of their own. */
export function headRows(page, { view, slots }) {
  const { columns } = view;
  const colspan = figuresOf(view).length;
  const drill = columns && drillOf(page, view, [columns]);
  const nameOf = (column) => (column === TOTAL ? "Total" : memberLabel(columns, column, drill));
  const textsOf = ({ column, label, startsGroup }) => {
    if (!columns || colspan > 1) return { label, className: columns && startsGroup && "first" };
    return column === TOTAL ? { label: nameOf(column) } : { member: nameOf(column) };
  };
  const headings = slots.map((slot) => {
    const { value, part, column, fullLabel } = slot;
    const name = columns ? `${columnText(columns, column)}: ${fullLabel}` : fullLabel;
    return sortHeading(page, view, { value: value.id, part, column }, { name, ...textsOf(slot) });
  });
  const last = element("tr", {}, rowsHeading(page, view), headings);
  if (!columns || colspan === 1) return [last];
  const group = ({ column }) => element("th", { scope: "col", class: "group first", colspan }, nameOf(column));
  const groups = slots.filter((slot) => slot.startsGroup).map(group);
  return [element("tr", {}, element("td", { class: "text" }, columns.label), groups), last];
}
