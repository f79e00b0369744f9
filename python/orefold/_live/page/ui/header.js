// The header names the cube, offers the server's other cubes, and says whether it is live or the server is lost.

import { button, byId, document, icon, render } from "./dom.js";
import { counted } from "./format.js";
import { openMenu } from "./popup.js";

const firstRows = new Map(); // These are the numbers of rows that the cubes had when the page first saw them.

function stateOf({ name, rows, following }) {
  if (!firstRows.has(name)) firstRows.set(name, rows);
  if (following) return `Following ${following.file}`;
  return rows !== firstRows.get(name) && "Live";
}

export function showState(text, isLost) {
  render(byId("state"), text);
  byId("state").className = isLost ? "lost" : "faint";
}

/** `openCube` is called with the name that the user picks. */
export function showHeader(info, openCube) {
  const { name, cubes, rows, cells } = info;
  const choices = cubes.map((label) => ({ label, isCurrent: label === name, choose: () => openCube(label) }));
  const onclick = (event) => openMenu(event.currentTarget, "Cubes", choices);
  const chooser = { class: "plain", title: "Choose a cube", "aria-haspopup": "dialog", onclick };
  document.title = `${name} · Orefold`;
  render(byId("name"), cubes.length > 1 ? button(chooser, name, icon("chevron")) : name);
  render(byId("size"), `${counted(rows, "row")} in ${counted(cells, "cell")}`);
  showState(stateOf(info), false);
}
