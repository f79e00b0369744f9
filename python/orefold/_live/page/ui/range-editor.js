// This editor picks the time range: all time, a preset, or two dates.

import { isWithinDay } from "../model/periods.js";
import { fits, PRESETS } from "../model/ranges.js";
import { isAnswerable, withRange } from "../model/view.js";
import { element } from "./dom.js";
import { labelled, menuItem, NOT_KEPT, openPopup, popupForm } from "./popup.js";

export const timeDimensions = (
  schema,
) => [...new Set(schema.levels.filter((one) => one.grain).map((one) => one.dimension))];

function presetList({ schema, view, go }, dimension) {
  const item = (label, range, isCurrent) =>
    menuItem({
      label,
      isCurrent,
      isDisabled: range !== null && !isAnswerable(schema, { ...view, range }),
      choose: () => go((now) => withRange(schema, now, range)),
    });
  const ranges = PRESETS.map((preset) => ({ dimension, preset, anchor: view.range?.anchor ?? "latest" }));
  const isCurrent = ({ preset }) => preset === view.range?.preset && dimension === view.range.dimension;
  const items = ranges.filter((range) => fits(range, schema.levelsOf(dimension).at(-1)))
    .map((range) => item(range.preset.label, range, isCurrent(range)));
  return element("div", { class: "list presets" }, item("All time", null, !view.range), items);
}

/** Returns the inputs of a date and an optional time, with a function that reads them as one text. */
function boundInputs(name, text, hasTimes) {
  const [day, clock] = text?.split(" ") ?? [];
  const date = element("input", { type: "date", "aria-label": name, value: day, required: true, max: "9998-12-31" });
  const time = element("input", { type: "time", "aria-label": `${name}, time`, value: clock, hidden: !hasTimes });
  const row = element(
    "div",
    { class: "labelled" },
    element("span", {}, name),
    element("div", { class: "bar" }, date, time),
  );
  return { row, date, read: () => `${date.value} ${time.value}`.trim() };
}

function customForm({ schema, view, go }, dimension) {
  if (!isAnswerable(schema, { ...view, range: { dimension } })) return element("p", { class: "faint" }, NOT_KEPT);
  const hasTimes = isWithinDay(schema.levelsOf(dimension).at(-1).grain);
  const [from, to] = [boundInputs("From", view.range?.from, hasTimes), boundInputs("To", view.range?.to, hasTimes)];
  const apply = () => go((now) => withRange(schema, now, { dimension, from: from.read(), to: to.read() }));
  const form = popupForm(apply, element("h3", {}, "Custom range"), from.row, to.row);
  form.oninput = () => {
    const isInOrder = `${from.read()} 00:00`.slice(0, 16) < `${to.read()} 24:00`.slice(0, 16);
    to.date.setCustomValidity(isInOrder ? "" : "The range must end after it starts.");
  };
  return form;
}

export function editRange(anchor, page) {
  const dimensions = timeDimensions(page.schema);
  const first = page.view.range?.dimension ?? page.view.rows.find((level) => level.grain)?.dimension ?? dimensions[0];
  const choices = element("div", { class: "stack" });
  const show = (dimension) => choices.replaceChildren(presetList(page, dimension), customForm(page, dimension));
  const options = dimensions.map((value) => element("option", { value, selected: value === first }, value));
  const chooser = element("select", { onchange: ({ target }) => show(target.value) }, options);
  show(first);
  openPopup(anchor, "Time range", dimensions.length > 1 && labelled("Field", chooser), choices);
}
