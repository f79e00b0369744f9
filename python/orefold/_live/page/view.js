// A view is what the user has picked. It lives in the address, so that it can be shared and Back undoes a change.

import { query } from "./api.js";

const ENOUGH_PERIODS = 5;
const FEW_COLUMNS = 12;

const isMember = (value) => value === null || typeof value === "string" || typeof value === "boolean";

export function addressOf({ rows, columns, measure, filters }) {
  const picked = filters.map((filter) => ({ ...filter, level: filter.level.id }));
  const plain = { rows: rows.id, columns: columns?.id, measure: measure.id, filters: picked };
  return `#${encodeURIComponent(JSON.stringify(plain))}`;
}

/** Returns the view that the address names, or null if it is not a view of this cube. */
export function viewAt(address, schema) {
  try {
    const plain = JSON.parse(decodeURIComponent(address.slice(1)));
    const filters = plain.filters.map((filter) => ({ ...filter, level: schema.level(filter.level) }));
    const [rows, columns] = [schema.level(plain.rows), schema.level(plain.columns)];
    const isValid = rows && filters.every(({ level, values }) => level && values.length > 0 && values.every(isMember));
    if (!isValid) return null;
    return { rows, columns: columns === rows ? null : columns, measure: schema.measure(plain.measure), filters };
  } catch {
    return null;
  }
}

/** Returns a view of the first dimension against a small one. A time gets the coarsest grain that shows a trend. */
export async function firstView(schema) {
  const own = schema.levels.filter((level) => level.dimension === schema.levels[0].dimension);
  const [counts] = await query(`SELECT ${own.map((level) => `count(DISTINCT ${level.sql})`).join(", ")} FROM facts`);
  const rows = own.find((level, at) => level.grain !== "week" && Number(counts[at]) >= ENOUGH_PERIODS) ?? own.at(-1);
  const isSmall = (level) => !own.includes(level) && !level.grain && level.members > 1 && level.members <= FEW_COLUMNS;
  return { rows, columns: schema.levels.find(isSmall) ?? null, measure: schema.measures[0], filters: [] };
}

/** Returns the view with this filter in place of the level's. Without values, it removes the level's filter. */
export function filtered(view, level, values, excludes = false) {
  const others = view.filters.filter((filter) => filter.level.id !== level.id);
  return { ...view, filters: values.length > 0 ? [...others, { level, values, excludes }] : others };
}

/** Keeps one member, and takes its axis a level down. The member may come from the table of an earlier view. */
export function drilled(view, level, member, schema) {
  const axis = ["rows", "columns"].find((name) => view[name]?.id === level.id);
  const below = axis && schema.below(view[axis], view);
  return { ...filtered(view, level, [member]), ...(below && { [axis]: below }) };
}
