// This module shows a pivot as a table, with the totals first.

import { isCut } from "../model/members.js";
import { TOTAL } from "../model/pivot.js";
import { isExpanded, toggled } from "../model/view.js";
import { button, byId, classes, element, iconButton, render } from "./dom.js";
import { drillOf, memberLabel } from "./drilling.js";
import { counted, countText, figureText, memberText } from "./format.js";
import { finite } from "./series.js";
import { headRows } from "./table-head.js";

const MORE_ROWS = 100;

const descendantsOf = (node) => node.children.flatMap((child) => [child, ...descendantsOf(child)]);

/** Returns a function that places an innermost cell between 0 and 1 among those of its value, or else gives null. */
function colourScale(pivot) {
  const { rows, columns } = pivot.view;
  const numberAt = (row, { value, part, column }) => {
    const isInnermost = row.length === rows.length && column.length === (columns ? 1 : 0);
    return isInnermost && part === "current" && value.isNumber ? finite(pivot.at(row, column, value)) : null;
  };
  const extents = new Map();
  for (const { path } of descendantsOf(pivot.rows)) {
    for (const slot of pivot.slots) {
      const number = numberAt(path, slot);
      const [least, most] = extents.get(slot.value) ?? [number, number];
      if (number !== null) extents.set(slot.value, [Math.min(least, number), Math.max(most, number)]);
    }
  }
  return (row, slot) => {
    const [number, [least, most] = []] = [numberAt(row, slot), extents.get(slot.value)];
    return number !== null && least < most ? (number - least) / (most - least) : null;
  };
}

function toneOf(part, number) {
  if (part === "current" || part === "previous") return part === "previous" && "faint";
  return number > 0 ? "rise" : number < 0 && "fall";
}

const indented = (depth, ...content) => element("div", { class: "heading", style: { "--depth": depth } }, ...content);

class Rows {
  constructor(page, pivot) {
    const { view } = pivot;
    Object.assign(this, { go: page.go, pivot, view, shadeOf: colourScale(pivot) });
    this.drills = view.rows.map((_, at) => drillOf(page, view, view.rows.slice(0, at + 1)));
    this.hasGroups = view.columns !== null && pivot.slots.some((slot) => !slot.startsGroup);
  }

  total() {
    return this.#row(TOTAL, "grand-total", "Total");
  }

  under(node) {
    const rows = node.children.flatMap((child) => [this.#memberRow(child), ...this.under(child)]);
    return isCut(node) ? [...rows, this.#moreRow(node)] : rows;
  }

  #cell(row, slot) {
    const { column, value, part, startsGroup } = slot;
    const [number, shade] = [this.pivot.at(row, column, value, part), this.shadeOf(row, slot)];
    const isTotal = this.view.columns !== null && column === TOTAL;
    const names = [
      this.hasGroups && startsGroup && "first",
      isTotal && "total",
      toneOf(part, number),
      shade && "shaded",
    ];
    const attributes = { class: classes(...names), title: number, style: shade ? { "--shade": shade.toFixed(2) } : {} };
    return element("td", attributes, figureText(this.pivot, number, value, part));
  }

  #row(path, className, heading) {
    const cells = this.pivot.slots.map((slot) => this.#cell(path, slot));
    return element("tr", { class: className }, element("th", { scope: "row", class: "text" }, heading), cells);
  }

  #expander({ path, key }, level) {
    const expanded = isExpanded(this.view, path);
    const label = `${expanded ? "Collapse" : "Expand"} ${memberText(level, path.at(-1))}`;
    const attributes = { "aria-expanded": String(expanded), "data-key": key };
    return iconButton("chevron", label, () => this.go((now) => toggled(now, path)), attributes);
  }

  #memberRow(node) {
    const depth = node.path.length - 1;
    const [level, isParent] = [this.view.rows[depth], depth + 1 < this.view.rows.length];
    const label = memberLabel(level, node.path, this.drills[depth]);
    const heading = indented(depth, isParent && this.#expander(node, level), label);
    return this.#row(node.path, isParent ? "subtotal" : depth > 0 && "inner", heading);
  }

  /** Returns the row that says how many members of a node are left out. */
  #moreRow({ path, key, children, count }) {
    const onclick = () => this.go((now) => ({ ...now, limits: { ...now.limits, [key]: children.length + MORE_ROWS } }));
    const text = `${countText(count - children.length)} more of ${this.view.rows[path.length].label}`;
    const more = button({ class: "link", "data-key": `more ${key}`, onclick }, "Show more");
    const content = indented(path.length, element("span", {}, text), more);
    const cell = element("td", { class: "text", colspan: this.pivot.slots.length + 1 }, content);
    return element("tr", { class: classes("more", path.length > 0 && "inner") }, cell);
  }
}

/** Says which members the table leaves out, or why it is empty. */
function noteOf({ view, rows, columns }) {
  if (view.rows.length > 0 && rows.count === 0) return "No rows match this view.";
  const describe = ([{ children, count }, level, sort]) => {
    const which = sort ? "first" : level.grain ? "latest" : "largest";
    return `the ${which} ${countText(children.length)} of ${counted(count, "member")} of ${level.label}`;
  };
  const cut = [[rows, view.rows[0], view.sort], [columns, view.columns, null]].filter(([root]) => isCut(root));
  const shown = cut.length > 0 ? `The table has ${cut.map(describe).join(", and ")}. ` : "";
  return (shown || descendantsOf(rows).some(isCut)) && `${shown}Totals and the download cover all members.`;
}

function depthButtons({ go }, { rows }) {
  const setDepth = (depth) => () => go((now) => ({ ...now, depth, toggled: [] }));
  if (rows.length < 2) return null;
  return [button({ onclick: setDepth(rows.length) }, "Expand all"), button({ onclick: setDepth(1) }, "Collapse all")];
}

function titleOf({ rows, columns, values }) {
  const fields = new Intl.ListFormat("en-GB").format([...rows, columns].filter(Boolean).map((level) => level.label));
  if (!fields) return "Totals";
  return values.length === 1 ? `${values[0].label} by ${fields}` : `By ${fields}`;
}

export function showTable(page, pivot) {
  const { view } = pivot;
  const rows = new Rows(page, pivot);
  const head = element("thead", {}, headRows(page, pivot), rows.total());
  const body = element("tbody", {}, rows.under(pivot.rows));
  // Another order of rows is another table, which starts at its top.
  const order = JSON.stringify([view.cube, view.rows.map((level) => level.id), view.sort]);
  if (byId("table").dataset.order !== order) byId("table").scrollTop = 0;
  byId("table").dataset.order = order;
  render(byId("table-title"), titleOf(view));
  render(byId("depths"), depthButtons(page, view));
  render(byId("table"), element("table", { "aria-label": "Pivot table" }, head, body));
  render(byId("table-note"), noteOf(pivot));
}
