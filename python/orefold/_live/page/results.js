// This module fetches a view's numbers and shows them. Each request supersedes the one before.

import { Client, supersedingClients } from "./api.js";
import { fetchChart, fetchTable, fetchWhole } from "./model/pivot.js";
import { Scope } from "./model/scope.js";
import { showCharts } from "./ui/chart.js";
import { downloadPivot, downloadResult } from "./ui/csv.js";
import { byId, render } from "./ui/dom.js";
import { showFields } from "./ui/fields.js";
import { showSidewaysCues } from "./ui/sideways.js";
import { showResult } from "./ui/sql-editor.js";
import { showTable } from "./ui/table.js";
import { hideTooltip } from "./ui/tooltip.js";

const newClient = supersedingClients();
let drawCharts = null;

export function showError(error) {
  byId("error").hidden = !error;
  render(byId("error"), error?.message);
}

/** Marks the results as out of date, and aborts the requests for them. */
export function markStale() {
  newClient(null);
  hideTooltip();
  byId("results").ariaBusy = "true";
}

function hideResults() {
  drawCharts = null;
  byId("chart-card").hidden = byId("table-card").hidden = true;
  byId("results").ariaBusy = "false";
}

async function showPivot(client, page) {
  const scope = await Scope.fetch(client, page.schema, page.view);
  showFields(page, scope.bounds);
  const table = await fetchTable(client, scope);
  const chart = await fetchChart(client, table);
  drawCharts = () => showCharts(page, table.view, chart);
  drawCharts();
  showTable(page, table);
}

async function showQuery(client, { view }) {
  showResult(await client.query(view.sql));
  drawCharts = null;
  byId("chart-card").hidden = true;
}

/** Shows the view's numbers, or why there are none. It returns false if it is worth trying again. */
export async function refresh(page) {
  try {
    await (page.view.sql === null ? showPivot : showQuery)(newClient(page.view.cube), page);
  } catch (error) {
    if (error.name === "AbortError" || error.status === 0 || error.status === 401) return false;
    hideResults();
    showError(error);
    return true;
  }
  showError(null);
  byId("table-card").hidden = false;
  showSidewaysCues();
  byId("results").ariaBusy = "false";
  return true;
}

export async function download({ schema, view }, name) {
  const client = new Client(view.cube);
  byId("download").disabled = true;
  try {
    if (view.sql !== null) downloadResult(name, await client.query(view.sql));
    else downloadPivot(name, await fetchWhole(client, await Scope.fetch(client, schema, view)));
  } catch (error) {
    showError(error);
  }
  byId("download").disabled = false;
}

addEventListener("resize", () => drawCharts?.());
