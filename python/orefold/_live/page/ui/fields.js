// The field list shows the view's settings, and opens their editors. `page` has the `schema`, the `view` and `go`.

import { ANCHORS } from "../model/ranges.js";
import { changed, filtered, isAnswerable, swapped, viewOf, withColumns, withRow } from "../model/view.js";
import { button, byId, element, icon, iconButton, render, segments } from "./dom.js";
import { editFilter } from "./filter-editor.js";
import { counted, memberText, periodText, shortened } from "./format.js";
import { openMenu } from "./popup.js";
import { editRange, timeDimensions } from "./range-editor.js";
import { editValue } from "./value-editor.js";

const NAMED_IN_A_CHIP = 3;
const LONGEST_IN_A_CHIP = 60;

let known = {}; // These are the last bounds, with a key for their range.
let isUnfolded = false;

function section(title, actions, ...content) {
  const heading = element("div", { class: "bar" }, element("h2", {}, title), actions);
  return element("section", { "aria-label": title }, heading, element("div", { class: "chips" }, ...content));
}

/** Returns a click handler that calls `open` with the button, for a popup to be placed at. */
const opening = (open) => (event) => open(event.currentTarget);

const addButton = (label, open) => iconButton("add", label, opening(open), { "aria-haspopup": "dialog" });

function chip(label, edit, ...actions) {
  const name = button({ class: "plain name", "aria-haspopup": "dialog", onclick: opening(edit) }, label);
  return element("div", { class: "chip" }, name, ...actions);
}

/** The focus moves to the section's last button, since this one goes. */
function removeButton(label, remove) {
  return iconButton("remove", `Remove ${label}`, (event) => {
    const home = event.currentTarget.closest("section");
    remove();
    home.querySelector(".bar > :last-child").focus();
  });
}

/** Opens a menu of the levels. `change(view, level)` makes the view that a choice leads to. */
function chooseLevel(anchor, { schema, view, go }, title, current, change, choose) {
  const choices = schema.levels.map((level) => ({
    label: level.label,
    note: !level.grain && counted(level.members, "member"),
    isCurrent: level === current,
    isDisabled: !isAnswerable(schema, change(view, level)),
    choose: () => (choose ? choose(level) : go((now) => change(now, level))),
  }));
  openMenu(anchor, title, choices);
}

function rowsSection(page) {
  const { view, go } = page;
  const edit = (at) => (anchor) =>
    chooseLevel(anchor, page, "Rows", view.rows[at], (now, level) => withRow(now, at, level));
  const chips = view.rows.map((level, at) => {
    const moveOut = () => go((now) => withRow(now, at - 1, level));
    const remove = () => go((now) => changed(now, { rows: now.rows.filter((one) => one !== level) }));
    const move = at > 0 && iconButton("up", `Move ${level.label} up`, moveOut);
    return chip(level.label, edit(at), move, removeButton(`${level.label} from the rows`, remove));
  });
  return section("Rows", addButton("Add a row field", edit(view.rows.length)), chips);
}

function columnsSection(page) {
  const { view: { rows, columns }, go } = page;
  const edit = (anchor) => chooseLevel(anchor, page, "Columns", columns, withColumns);
  const remove = () => go((now) => changed(now, { columns: null }));
  const swap = iconButton("swap", "Swap rows and columns", () => go(swapped), { disabled: !columns && !rows[0] });
  const chips = columns && chip(columns.label, edit, removeButton(`${columns.label} from the columns`, remove));
  return section("Columns", [swap, !columns && addButton("Add a column field", edit)], chips);
}

function valuesSection(page) {
  const { view: { values }, go } = page;
  const edit = (at) => (anchor) => editValue(anchor, page, at);
  const chips = values.map((value, at) => {
    const moveUp = () => go((now) => changed(now, { values: now.values.toSpliced(at - 1, 2, value, values[at - 1]) }));
    const remove = () => go((now) => changed(now, { values: now.values.toSpliced(at, 1) }));
    const move = at > 0 && iconButton("up", `Move ${value.label} up`, moveUp);
    return chip(value.label, edit(at), move, values.length > 1 && removeButton(value.label, remove));
  });
  return section("Values", addButton("Add a value", edit(values.length)), chips);
}

function filterText({ level, values, excludes }) {
  const names = values.slice(0, NAMED_IN_A_CHIP).map((value) => shortened(memberText(level, value), LONGEST_IN_A_CHIP));
  const more = values.length > names.length ? ` and ${values.length - names.length} more` : "";
  return `${level.label} ${excludes ? "≠" : "="} ${names.join(", ")}${more}`;
}

function filtersSection(page) {
  const withFilter = (view, level) => filtered(view, level, [null]);
  const add = (anchor) =>
    chooseLevel(anchor, page, "Filter on", null, withFilter, (level) => editFilter(anchor, page, level));
  const chips = page.view.filters.map((filter) => {
    const { level } = filter;
    const remove = removeButton(`the filter on ${level.label}`, () => page.go((now) => filtered(now, level, [])));
    return chip(filterText(filter), (anchor) => editFilter(anchor, page, level), remove);
  });
  return section("Filters", addButton("Add a filter", add), chips);
}

/** Returns the controls of a range that is set. `bounds` are null until they have been fetched. */
function rangeDetails({ view: { range, compares }, go }, bounds) {
  const textOf = (period) => (bounds?.[period] ? periodText(bounds[period], bounds.level.zone) : "…");
  const zone = bounds?.level.zone && element("span", {}, `, ${bounds.level.zone}`);
  const setAnchor = (anchor) => go((now) => ({ ...now, range: now.range && { ...now.range, anchor } }));
  const toggle = () => go((now) => changed(now, { compares: !now.compares }));
  const comparison = { class: "plain switch", role: "switch", "aria-checked": String(compares), onclick: toggle };
  const anchors = range.preset && segments("The range ends at", ANCHORS, range.anchor, setAnchor);
  return [
    element("p", { class: "faint" }, element("span", { id: "bounds" }, textOf("current")), zone),
    anchors && element("div", { class: "bar" }, element("span", { class: "faint" }, "Ends at"), anchors),
    button(comparison, "Compare with the period before"),
    compares && element("p", { class: "faint", id: "previous-bounds" }, textOf("previous")),
  ];
}

const rangeName = (range) => range.preset?.label ?? "Custom range";

function timeSection(page, bounds) {
  const { schema, view: { range } } = page;
  const dimensions = timeDimensions(schema);
  if (dimensions.length === 0) return null;
  const name = range ? rangeName(range) : "All time";
  const label = range && dimensions.length > 1 ? `${name} of ${range.dimension}` : name;
  const choice = chip([element("span", {}, label), icon("chevron")], (anchor) => editRange(anchor, page));
  return section("Time range", null, choice, range && rangeDetails(page, bounds));
}

function cuboidItem({ go }, [fields, cuboids]) {
  const onclick = () => go((now) => viewOf(now.cube, cuboids[0].levels));
  const columns = cuboids.map((cuboid) => cuboid.distinct).filter(Boolean);
  const distinct = columns.length > 0 && element("div", {}, `with the distinct values of ${columns.join(", ")}`);
  return element("li", {}, button({ class: "link", onclick }, fields), distinct);
}

/** Lists the combinations of fields that a cube keeps, if it was built from queries and lacks others. */
function cuboidsNote(page) {
  if (page.schema.keepsEverything) return null;
  const fieldsOf = ({ levels }) => levels.map((level) => level.label).join(" × ") || "Totals";
  const items = [...Map.groupBy(page.schema.cuboids, fieldsOf)].map((entry) => cuboidItem(page, entry));
  const heading = element("p", {}, "This cube keeps only these fields together:");
  return element("div", { id: "cuboids", class: "faint" }, heading, element("ul", {}, items));
}

function summaryOf({ range, compares, rows, columns, values, filters }) {
  const labelsOf = (items) => items.filter(Boolean).map((item) => item.label);
  const parts = [
    range && `${rangeName(range)}${compares ? ", compared" : ""}`,
    ...filters.map(filterText),
    labelsOf([...rows, columns]).join(" × "),
    labelsOf(values).join(", "),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** On a narrow screen, the sections fold away behind this button, which sums up the view. */
function foldButton(page) {
  const onclick = () => {
    isUnfolded = !isUnfolded;
    showFields(page);
  };
  const summary = element("span", { class: "faint" }, summaryOf(page.view));
  const attributes = { id: "fold", class: "plain", "aria-expanded": String(isUnfolded), onclick };
  return button(attributes, element("strong", {}, "Fields"), summary, icon("chevron"));
}

/** Without `bounds`, those that were last given stay if the range is the same. */
export function showFields(page, bounds) {
  const key = JSON.stringify([page.view.cube, page.view.range, page.view.compares]);
  known = { key, bounds: bounds ?? (known.key === key ? known.bounds : null) };
  const sections = [rowsSection, columnsSection, valuesSection, filtersSection].map((build) => build(page));
  render(byId("fields"), foldButton(page), timeSection(page, known.bounds), sections, cuboidsNote(page));
}
