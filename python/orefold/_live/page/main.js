import * as api from "./api.js";
import { chart } from "./chart.js";
import { download } from "./csv.js";
import { byId, element } from "./dom.js";
import { chips, pick } from "./filters.js";
import { grid } from "./grid.js";
import { showLosses } from "./losses.js";
import { ALL, SHOWN, fetchPivot } from "./pivot.js";
import { Schema } from "./schema.js";
import { addressOf, drilled, firstView, viewAt } from "./view.js";

const POLL_MILLISECONDS = 300;

let info, schema, view, pivot;
let requests = 0; // Answers may come in any order, and only the last request's is shown.
let isPressing = false; // A click is lost if its button is replaced meanwhile.

/** Goes to the view that `change` makes of the current one. It applies at once, so the next change builds on it. */
function go(change) {
  const address = addressOf(change(view));
  if (new URL(address, location).hash !== location.hash) history.pushState(null, "", address);
  navigate();
}

function showError(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
}

function fill(id, first, choices, chosen, onPick) {
  const options = choices.map((choice) => element("option", { selected: choice === chosen }, choice.label));
  const select = byId(id);
  select.replaceChildren(...(first ? [element("option", {}, first)] : []), ...options);
  select.onchange = () => onPick(choices[select.selectedIndex - Number(Boolean(first))] ?? null);
}

function showControls() {
  const { rows, columns, measure } = view;
  fill("rows", null, schema.levels, rows, (level) => {
    go((now) => ({ ...now, rows: level, columns: level === now.columns ? now.rows : now.columns }));
  });
  const others = schema.levels.filter((level) => level !== rows);
  fill("columns", "none", others, columns, (level) => go((now) => ({ ...now, columns: level })));
  fill("measure", null, schema.measures, measure, (chosen) => go((now) => ({ ...now, measure: chosen })));
  fill("add-filter", "+ Filter", schema.levels, null, (level) => {
    byId("add-filter").selectedIndex = 0;
    pick(level, view, go);
  });
  byId("swap").disabled = !columns;
  byId("filters").replaceChildren(...chips(view, go));
}

function drillOf(axis) {
  const level = pivot.view[axis];
  const drills = level && schema.below(level, pivot.view);
  return drills && ((member) => go((now) => drilled(now, level, member, schema)));
}

function showChart() {
  const { rows, columns, measure } = pivot.view;
  byId("chart-card").hidden = !measure.isNumber || pivot.rows.length === 0;
  if (byId("chart-card").hidden) return;
  const { picture, legend } = chart(pivot, byId("chart").clientWidth, drillOf("rows"));
  const parts = legend.length > 0 ? ` and ${columns.label}` : "";
  byId("chart-title").textContent = `${measure.label} by ${rows.label}${parts}`;
  byId("chart").replaceChildren(picture);
  byId("legend").replaceChildren(...legend);
}

function showPivot() {
  const focused = document.activeElement?.id;
  const drills = { rows: drillOf("rows"), columns: drillOf("columns") };
  byId("grid").replaceChildren(grid(pivot, drills));
  if (focused) byId(focused)?.focus({ preventScroll: true });
  byId("hint").style.visibility = drills.rows || drills.columns ? "" : "hidden";
  const inWords = ({ level, values }) => `${values.length} ${level.grain ? "latest" : "largest"} of ${level.label}`;
  const cuts = pivot.cuts.map(inWords);
  byId("cut").hidden = cuts.length === 0;
  byId("cut").textContent = `These are the ${cuts.join(" and the ")}. The totals and the download cover all.`;
  byId("sql").textContent = pivot.sql;
  showChart();
}

function showInfo() {
  document.title = `${info.name} · Orefold`;
  byId("name").textContent = info.name;
  byId("size").textContent = `${info.rows.toLocaleString("en")} rows in ${info.cells.toLocaleString("en")} cells`;
  showLosses(info);
  byId("state").className = "faint";
  byId("state").textContent = info.following ? `Following ${info.following.file}` : "Live";
}

/** Fetches the view, and returns whether the page now shows either it or the reason why it cannot. */
async function refresh() {
  const request = ++requests;
  const isNewView = view !== pivot?.view;
  const outcome = await fetchPivot(view, SHOWN).catch((error) => error);
  if (request !== requests || (isPressing && !isNewView)) return false;
  showError(outcome instanceof Error ? outcome : null);
  if (outcome instanceof Error) return !(outcome instanceof TypeError); // fetch throws it when offline.
  pivot = outcome;
  showPivot();
  return true;
}

async function navigate() {
  const address = location.hash;
  const found = viewAt(address, schema) ?? (await firstView(schema));
  if (address !== location.hash) return false; // The user has moved on meanwhile.
  view = found;
  showControls();
  return refresh();
}

function outlineOf({ dimensions, measures }) {
  return JSON.stringify([dimensions.map((one) => [one.name, one.type, one.grain]), measures]);
}

/** Polls the cube. It is queried again only when it has changed, and not before the last answer has come. */
async function poll(shown) {
  try {
    const earlier = info;
    info = await api.info();
    showInfo();
    const version = JSON.stringify([info.rows, info.bytes]);
    if (!view || outlineOf(earlier) !== outlineOf(info)) {
      schema = new Schema(info);
      shown = (await navigate()) && version;
    } else if (version !== shown) {
      schema.recount(info);
      shown = (await refresh()) && version;
    }
  } catch (error) {
    byId("state").className = "lost";
    byId("state").textContent = error instanceof TypeError ? "No answer from the server" : error.message;
  }
  setTimeout(poll, POLL_MILLISECONDS, shown);
}

addEventListener("popstate", () => schema && navigate()); // Unlike hashchange, it comes with the change itself.
addEventListener("resize", () => pivot && showChart());
addEventListener("pointerdown", (event) => {
  isPressing = event.button === 0 && Boolean(event.target.closest("th, .drills"));
});
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPressing = false));
byId("swap").onclick = () => view && go((now) => ({ ...now, rows: now.columns, columns: now.rows }));
byId("download").onclick = () => fetchPivot(view, ALL).then((whole) => download(info.name, whole), showError);
poll(null);
