// This module shows what the cube lacks: lines that could not be read, and rows that were gone before they were read.

import { byId, element } from "./dom.js";

let shown; // Writing an alert again would repeat it to a screen reader, and clear the user's selection.

export function showLosses(info) {
  const count = info.bad_lines || info.following?.bad_lines || 0;
  const losses = info.losses ?? [];
  const state = JSON.stringify([count, losses]);
  if (state === shown) return;
  shown = state;
  const noun = count === 1 ? "line" : "lines";
  byId("bad-lines").textContent = count ? `${count.toLocaleString("en")} bad ${noun} set aside` : "";
  byId("losses").replaceChildren(...losses.toReversed().map((text) => element("li", {}, text)));
  byId("missing").hidden = count === 0 && losses.length === 0;
}
