// This module fetches a view's numbers and lays them out.

import { query } from "./api.js";
import { leadersQuery, pivotQuery } from "./sql.js";

export const TOTAL = Symbol("total");
export const SHOWN = { rows: 200, columns: 24 };
export const ALL = { rows: Infinity, columns: Infinity };

/** Returns a filter for the members to show, or null unless there are too many. */
async function leaders(view, level, most) {
  if (!level || level.members <= most) return null;
  const found = await query(leadersQuery(level, view.measure, view.filters, most + 1));
  return found.length > most ? { level, values: found.slice(0, most).map(([member]) => member) } : null;
}

/** Sorts text members by their totals. Any others keep their own order. */
function ordered(level, members, totalOf) {
  const size = (member) => Number(totalOf(member) ?? -Infinity);
  return level.kind === "text" ? members.toSorted((one, other) => size(other) - size(one) || 0) : members;
}

export async function fetchPivot(view, limits) {
  const cuts = await Promise.all([leaders(view, view.rows, limits.rows), leaders(view, view.columns, limits.columns)]);
  const sql = pivotQuery(view, cuts.filter(Boolean));
  const cells = new Map();
  for (const record of await query(sql)) {
    const grouping = view.columns ? Number(record.at(-1)) : 2 * Number(record.at(-1)) + 1;
    const [row, column] = [grouping & 2 ? TOTAL : record[0], grouping & 1 ? TOTAL : record[1]];
    if (!cells.has(row)) cells.set(row, new Map());
    cells.get(row).set(column, record.at(-2));
  }
  const at = (row, column) => cells.get(row)?.get(column) ?? null;
  const membersOf = (map) => [...map.keys()].filter((member) => member !== TOTAL);
  const rows = ordered(view.rows, membersOf(cells), (row) => at(row, TOTAL));
  const columns = view.columns ? ordered(view.columns, membersOf(cells.get(TOTAL)), (column) => at(TOTAL, column)) : [];
  return { view, sql, rows, columns, at, cuts: cuts.filter(Boolean) };
}
