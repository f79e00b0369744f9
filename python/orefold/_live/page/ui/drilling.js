// This module makes members clickable, to drill down into them.

import { axisBelow, drilled, keyOf } from "../model/view.js";
import { button, element, wrappable } from "./dom.js";
import { memberClass, memberText, shortened } from "./format.js";

/** Returns the function that drills down into a path of these levels, or null if there is nothing below. */
export function drillOf({ schema, go }, view, levels) {
  return axisBelow(schema, view, levels.at(-1)) && ((path) => go((now) => drilled(schema, now, levels, path)));
}

/** Returns the label of a row or a column, which is a button if there is a `drill`. */
export function memberLabel(level, path, drill) {
  const text = memberText(level, path.at(-1));
  const name = wrappable(shortened(text));
  const attributes = { class: memberClass(path.at(-1)), title: text };
  if (!drill) return element("span", attributes, name);
  return button({ ...attributes, "data-key": keyOf([level.id, path]), onclick: () => drill(path) }, name);
}
