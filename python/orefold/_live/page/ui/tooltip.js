// The tooltip gives a chart's numbers for the row under the pointer.

import { byId, document, element, render } from "./dom.js";
import { figureText, memberText, shortened } from "./format.js";

const OFFSET = 14;
const LONGEST_NAME = 40;

const tooltip = byId("tooltip");

export function hideTooltip() {
  tooltip.hidden = true;
}

export function showTooltip({ clientX, clientY }, { pivot, value, series, previous }, row) {
  const lines = [...series, previous].filter((one) => one && one.at(row) !== null).map((one) => [
    element("span", { class: `swatch ${one.style}` }, shortened(one.name, LONGEST_NAME)),
    element("span", {}, figureText(pivot, one.at(row), value)),
  ]);
  render(tooltip, element("strong", {}, shortened(memberText(pivot.view.rows[0], row[0]))), ...lines);
  tooltip.hidden = false;
  const beside = (at, size, room) => `${Math.max(0, at + OFFSET + size < room ? at + OFFSET : at - OFFSET - size)}px`;
  tooltip.style.left = beside(clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(clientY, tooltip.offsetHeight, document.documentElement.clientHeight);
}
