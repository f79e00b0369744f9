// This module shows what the cube lacks: lines that could not be read, and rows that were gone before they were read.

import { byId, element, render } from "./dom.js";
import { counted } from "./format.js";

export function showLosses(info) {
  const count = info.bad_lines || info.following?.bad_lines || 0;
  const place = `${info.name}.bad.jsonl beside the cube, or in the file given to --bad-lines`;
  render(byId("bad-lines"), count > 0 && `${counted(count, "bad line")} set aside in ${place}.`);
  render(byId("losses"), info.losses.toReversed().map((text) => element("li", {}, text)));
  byId("missing").hidden = count === 0 && info.losses.length === 0;
}
