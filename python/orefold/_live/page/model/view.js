// A view is what the user has picked. This module has the changes that make one view of another.

import { GRAINS, nestsIn } from "./periods.js";
import { fits } from "./ranges.js";
import { ROW_COUNT } from "./schema.js";
import { figuresOf, valueOf } from "./values.js";

const ENOUGH_PERIODS = 5;
const FEW_COLUMNS = 12;
const SKIPPED_IN_DRILLING = ["quarter", "week"];

export const DEFAULTS = {
  cube: null, // Null is the server's first cube.
  rows: [], // These are levels, from the outermost.
  columns: null,
  values: [],
  filters: [], // Each has a `level`, its members as `values`, and `excludes`.
  range: null,
  compares: false,
  sort: null, // It has `descending`. A sort by a figure has a `value`'s id, a `part`, and the path of its `column`.
  depth: 2, // These many levels of rows are expanded, apart from the rows whose keys are in `toggled`.
  toggled: [],
  limits: {}, // These are the numbers of members to show, by their parent's key, where the user has asked for more.
  chart: null, // It is "line" or "bar", or null to go by the rows.
  sql: null, // With a query here, the page shows the SQL editor.
};

/** A row or a column is known by its path, which has a member of each level down to its own. */
export const keyOf = (path) => JSON.stringify(path);

const unique = (items) => [...new Map(items.map((item) => [item.id, item])).values()];
const axesOf = (view) => [...view.rows, view.columns].filter(Boolean);

/** Returns the view without the settings that its other settings leave no place for. */
export function consistent(view) {
  const [rows, values] = [unique(view.rows), unique(view.values)];
  const columns = rows.includes(view.columns) ? null : view.columns;
  const next = { ...view, rows, columns, values, compares: view.compares && view.range !== null };
  const { value, part, column } = view.sort ?? {};
  const isSorted = (figure) => figure.value.id === value && figure.part === part;
  const hasFigure = figuresOf(next).some(isSorted) && (columns !== null || column.length === 0);
  return value === undefined || hasFigure ? next : { ...next, sort: null };
}

/** Returns the view with other settings. What was said of the members of a field goes with that field. */
export function changed(view, settings) {
  const next = { ...view, ...settings };
  if (settings.rows) Object.assign(next, { toggled: [], limits: {} });
  if (next.columns !== view.columns && next.sort?.column?.length > 0) next.sort = null;
  return consistent(next);
}

function keepsWith(schema, view, levels) {
  const measures = view.values.flatMap(({ measure, per }) => (per ? [measure, per] : [measure]));
  return schema.keeps([...axesOf(view), ...view.filters.map((filter) => filter.level), ...levels], measures);
}

/** Returns the finest level of the range's dimension that the cube keeps with the rest of the view. */
export function rangeLevel(schema, view) {
  const levels = schema.levelsOf(view.range.dimension);
  return levels.findLast((level) => fits(view.range, level) && keepsWith(schema, view, [level])) ?? null;
}

export function isAnswerable(schema, view) {
  return view.range ? rangeLevel(schema, view) !== null : keepsWith(schema, view, []);
}

/** Returns the view that counts the rows by these levels. */
export const viewOf = (cube, rows) => ({ ...DEFAULTS, cube, rows, values: [valueOf(ROW_COUNT)] });

/** Returns the coarsest level of a dimension that shows a trend. */
async function firstLevel(client, schema, dimension) {
  const levels = schema.levelsOf(dimension).filter((level) => schema.keeps([level], []));
  if (levels.length === 1) return levels[0];
  const counts = levels.map((level) => `count(DISTINCT ${level.sql})`);
  const [periods] = (await client.query(`SELECT ${counts.join(", ")} FROM facts`)).rows;
  return levels.find((level, at) => level.grain !== "week" && Number(periods[at]) >= ENOUGH_PERIODS) ?? levels.at(-1);
}

/** Returns a view of the first dimension against a small one. */
export async function firstView(client, schema) {
  const first = await firstLevel(client, schema, schema.levels[0].dimension);
  const view = viewOf(client.cube, [first]);
  const isSmall = (level) => level !== first && !level.grain && level.members > 1 && level.members <= FEW_COLUMNS;
  const columns = schema.levels.find((level) => isSmall(level) && isAnswerable(schema, { ...view, columns: level }));
  return { ...view, columns: columns ?? null };
}

/** Puts a level at a position among the rows. If the view has it elsewhere, the two fields change places. */
export function withRow(view, position, level) {
  const replaced = view.rows[position] ?? null;
  const rows = view.rows.map((one) => (one === level ? replaced : one)).toSpliced(position, 1, level).filter(Boolean);
  return changed(view, { rows, columns: view.columns === level ? replaced : view.columns });
}

export function withColumns(view, level) {
  if (!view.rows.includes(level)) return changed(view, { columns: level });
  const rows = view.rows.map((one) => (one === level ? view.columns : one)).filter(Boolean);
  return changed(view, { rows, columns: level });
}

/** Exchanges the columns and the innermost rows. */
export function swapped(view) {
  return view.rows.length > 0 ? withColumns(view, view.rows.at(-1)) : withRow(view, 0, view.columns);
}

/** Returns the view with this filter in place of the level's. Without members, it removes the level's filter. */
export function filtered(view, level, values, excludes = false) {
  const position = view.filters.findIndex((filter) => filter.level === level);
  const added = values.length > 0 ? [{ level, values, excludes }] : [];
  return { ...view, filters: view.filters.toSpliced(position < 0 ? Infinity : position, 1, ...added) };
}

/** Sets the time range. If the view has one field of that time, a preset gives it the grain that suits. */
export function withRange(schema, view, range) {
  const next = changed(view, { range });
  const times = axesOf(view).filter((level) => level.dimension === range?.dimension);
  const finest = range?.preset && times.length === 1 && rangeLevel(schema, next);
  if (!finest) return next;
  const { grain } = range.preset;
  const level = nestsIn(finest.grain, grain) ? schema.level(`${range.dimension}:${grain}`) : finest;
  return times[0] === view.columns ? withColumns(next, level) : withRow(next, view.rows.indexOf(times[0]), level);
}

/** A `target` is a sort without its direction. */
export function isSortedBy({ sort }, target) {
  const idOf = ({ value, part, column }) => JSON.stringify([value, part, column]);
  return sort !== null && idOf(sort) === idOf(target);
}

/** Sorts figures from the largest and members from the first, then the other way, and the third time not at all. */
export function sortedBy(view, target) {
  const descending = target.value !== undefined;
  if (!isSortedBy(view, target)) return { ...view, sort: { ...target, descending } };
  return { ...view, sort: view.sort.descending === descending ? { ...target, descending: !descending } : null };
}

export const isExpanded = (view, path) => path.length < view.depth !== view.toggled.includes(keyOf(path));

export function toggled(view, path) {
  const others = view.toggled.filter((key) => key !== keyOf(path));
  return { ...view, toggled: others.length < view.toggled.length ? others : [...others, keyOf(path)] };
}

/** Returns the levels that a drill-down from a level may lead to: its finer times, and the dimensions not in use. */
function levelsBelow(schema, view, level) {
  const isFree = (one) => !axesOf(view).includes(one) && !SKIPPED_IN_DRILLING.includes(one.grain);
  const usable = schema.levels.filter((one) => isFree(one) && keepsWith(schema, view, [one]));
  const isFiner = (one) => one.dimension === level.dimension && GRAINS.indexOf(one.grain) > GRAINS.indexOf(level.grain);
  const pinned = view.filters.filter((filter) => !filter.excludes && filter.values.length === 1);
  const inUse = [...axesOf(view), ...pinned.map((filter) => filter.level)].map((one) => one.dimension);
  return { finer: usable.find(isFiner), unused: usable.find((one) => !inUse.includes(one.dimension)) };
}

/** Returns the settings that take a level's axis a level down, or null if there is nothing below. */
export function axisBelow(schema, view, level) {
  const { finer, unused } = levelsBelow(schema, view, level);
  if (level === view.columns) return (finer ?? unused) ? { columns: finer ?? unused } : null;
  if (!view.rows.includes(level)) return null;
  const inner = view.rows.slice(view.rows.indexOf(level) + 1);
  const rows = inner.length > 0 ? inner : [finer ?? unused].filter(Boolean);
  return rows.length > 0 ? { rows } : null;
}

/** Keeps a row or a column, and goes a level down. The path may come from the table of an earlier view. */
export function drilled(schema, view, levels, path) {
  const kept = path.reduce((next, member, at) => filtered(next, levels[at], [member]), view);
  return changed(kept, axisBelow(schema, view, levels[path.length - 1]) ?? {});
}
