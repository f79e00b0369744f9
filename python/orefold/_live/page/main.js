// This module keeps the page in step with the address and with the cube.

import { Client, fetchInfo } from "./api.js";
import { addressOf, cubeAt, viewAt } from "./model/address.js";
import { editorQuery } from "./model/queries.js";
import { Schema } from "./model/schema.js";
import { Scope } from "./model/scope.js";
import { firstView } from "./model/view.js";
import { download, markStale, refresh, showError } from "./results.js";
import { byId, document, history, render, segments } from "./ui/dom.js";
import { showFields } from "./ui/fields.js";
import { showHeader, showState } from "./ui/header.js";
import { showLosses } from "./ui/losses.js";
import { askForPassword, hidePasswordForm } from "./ui/password.js";
import { closePopup } from "./ui/popup.js";
import { keptQuery, offerQuery, onRun, showEditor } from "./ui/sql-editor.js";

const POLL_MILLISECONDS = 300;
const CLOCK_MILLISECONDS = 5000; // A range that ends now moves on this often.
const MODES = { pivot: "Pivot", sql: "SQL" };

let cube = null; // It has the `name` in the address, and its `info` and `schema`.
let view = null; // It is null until the address has been read for the cube that it names.
let shownVersion = null;
let refreshes = 0; // These many are under way. A poll starts no other, so that a slow query can finish.
let wake = null; // It ends the wait before the next poll.

const page = () => ({ schema: cube.schema, view, go });

/** Returns text that changes whenever the view's numbers may have. */
function version() {
  const clock = view.range?.anchor === "now" && Math.floor(Date.now() / CLOCK_MILLISECONDS);
  return JSON.stringify([cube.info.rows, cube.info.bytes, clock]);
}

async function refreshResults() {
  const wanted = version();
  shownVersion = null;
  refreshes++;
  if (await refresh(page())) shownVersion = wanted;
  refreshes--;
}

function showView(next) {
  view = next;
  document.body.dataset.mode = view.sql === null ? "pivot" : "sql";
  render(byId("modes"), segments("Mode", MODES, document.body.dataset.mode, setMode));
  showFields(page());
  showEditor(page());
  refreshResults();
}

/** Shows the view in the address. If that takes another cube or a first view, a poll fetches it. */
function navigate() {
  markStale();
  view = null;
  const found = cube?.name === cubeAt(location.hash) && viewAt(location.hash, cube.schema);
  if (found) showView(found);
  else wake();
}

function goTo(address) {
  if (new URL(address, location).hash !== location.hash) history.pushState(null, "", address);
  navigate();
}

/** Goes to the view that `change` makes of the current one. It applies at once, so the next change builds on it. */
function go(change) {
  if (view) goTo(addressOf(change(view)));
}

const showSql = (sql) => go((now) => ({ ...now, sql }));

async function showViewsQuery() {
  const { schema } = cube;
  try {
    const sql = editorQuery(await Scope.fetch(new Client(view.cube), schema, view));
    if (schema.name !== cube.schema.name) return;
    offerQuery(schema, sql);
    showSql(sql);
  } catch (error) {
    showError(error);
  }
}

/** The editor opens with the user's text, or else with the pivot's query. */
function setMode(mode) {
  if (!view || mode === document.body.dataset.mode) return;
  const sql = mode === "sql" ? keptQuery(cube.schema) : null;
  if (sql === undefined) showViewsQuery();
  else showSql(sql);
}

function adoptInfo(name, info) {
  const isSame = cube !== null && cube.name === name && Schema.outlineOf(cube.info) === Schema.outlineOf(info);
  cube = { name, info, schema: isSame ? cube.schema : new Schema(info) };
  cube.schema.recount(info);
  if (!isSame) view = null;
  hidePasswordForm();
  showHeader(info, (other) => goTo(addressOf({ cube: other })));
  showLosses(info);
}

/** Reads the cube's info, and queries it if it has changed. It gives up if the user moves on meanwhile. */
async function catchUp() {
  const address = location.hash;
  const name = cubeAt(address);
  const info = await fetchInfo(name);
  if (address !== location.hash) return;
  adoptInfo(name, info);
  if (view === null) {
    const found = viewAt(address, cube.schema) ?? (await firstView(new Client(name), cube.schema));
    if (address === location.hash) showView(found);
  } else if (refreshes === 0 && version() !== shownVersion) {
    refreshResults();
  }
}

async function showFailure(error) {
  showState(error.status === 401 ? "Password needed" : error.message, true);
  if (error.status === 401) {
    await askForPassword();
    wake();
  } else if (error.status === 404 && cubeAt(location.hash) !== null) {
    document.body.dataset.mode = "unknown-cube";
  }
}

/** Polls the cube until the page closes. */
async function poll() {
  while (true) {
    const woken = new Promise((resolve) => (wake = resolve));
    await catchUp().catch(showFailure);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS))]);
  }
}

// Unlike hashchange, popstate comes with the change itself.
addEventListener("popstate", () => {
  closePopup();
  navigate();
});
onRun(showSql);
byId("views-query").onclick = () => view && showViewsQuery();
byId("download").onclick = () => view && download(page(), cube.info.name);
poll();
