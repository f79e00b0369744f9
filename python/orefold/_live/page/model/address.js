// The view lives in the address as JSON, so that it can be shared and Back undoes a change.

import { ANCHORS, LOCAL_TIME, PRESETS } from "./ranges.js";
import { hasShares, SHARES, valueOf } from "./values.js";
import { consistent, DEFAULTS } from "./view.js";

/** Returns the address of a view, or of a cube's first view if `view` has only `cube`. */
export function addressOf(view) {
  const plain = {
    ...view,
    rows: view.rows?.map((level) => level.id),
    columns: view.columns?.id,
    values: view.values?.map(({ measure, per, share }) => ({
      measure: measure.id,
      per: per?.id,
      ...(share && { share }),
    })),
    filters: view.filters?.map((filter) => ({ ...filter, level: filter.level.id })),
    range: view.range && { ...view.range, preset: view.range.preset?.id },
  };
  const isSet = ([name, setting]) => JSON.stringify(setting) !== JSON.stringify(DEFAULTS[name]);
  const settings = Object.fromEntries(Object.entries(plain).filter(isSet));
  return `#${encodeURIComponent(JSON.stringify(settings))}`;
}

function settingsAt(address) {
  try {
    return JSON.parse(decodeURIComponent(address.slice(1))) ?? {};
  } catch {
    return {};
  }
}

export function cubeAt(address) {
  const { cube } = settingsAt(address);
  return typeof cube === "string" ? cube : null;
}

/** Returns its argument, or throws if the address has something that this cube or this page lacks. */
function required(found) {
  if (!found) throw new RangeError("The address is not a view of this cube.");
  return found;
}

const isMember = (value) => value === null || typeof value === "string" || typeof value === "boolean";
const isCount = (value) => Number.isSafeInteger(value) && value > 0;

function readValue(plain, schema) {
  const measure = required(schema.measure(plain.measure));
  const per = plain.per ? required(schema.measure(plain.per)) : null;
  return valueOf(measure, per, Object.hasOwn(SHARES, plain.share) && hasShares(measure, per) ? plain.share : null);
}

function readFilter({ level, values, excludes }, schema) {
  required(values.length > 0 && values.every(isMember));
  return { level: required(schema.level(level)), values, excludes: Boolean(excludes) };
}

function readRange({ dimension, preset, anchor, from, to }, schema) {
  required(schema.levelsOf(dimension)[0]?.grain);
  if (!preset) return required(LOCAL_TIME.test(from) && LOCAL_TIME.test(to) && { dimension, from, to });
  const known = required(PRESETS.find((one) => one.id === preset));
  return { dimension, preset: known, anchor: Object.hasOwn(ANCHORS, anchor) ? anchor : "latest" };
}

function readSort({ value, part, column = [], descending }) {
  required(column.length <= 1 && column.every(isMember));
  return { ...(value !== undefined && { value, part, column }), descending: Boolean(descending) };
}

/** An address may also have a single level as `rows` and a single `measure`. Such a view has bars. */
function readView(settings, schema) {
  const single = settings.measure && { values: [{ measure: settings.measure }], chart: "bar" };
  const plain = { ...DEFAULTS, ...settings, ...single };
  required(plain.values.length > 0);
  return {
    rows: [plain.rows].flat().map((id) => required(schema.level(id))),
    columns: schema.level(plain.columns),
    values: plain.values.map((value) => readValue(value, schema)),
    filters: plain.filters.map((filter) => readFilter(filter, schema)),
    range: plain.range && readRange(plain.range, schema),
    compares: Boolean(plain.compares),
    sort: plain.sort && readSort(plain.sort),
    depth: isCount(plain.depth) ? plain.depth : DEFAULTS.depth,
    toggled: plain.toggled.map(String),
    limits: Object.fromEntries(Object.entries(plain.limits).filter(([, limit]) => isCount(limit))),
    chart: ["line", "bar"].includes(plain.chart) ? plain.chart : null,
    sql: typeof plain.sql === "string" ? plain.sql : null,
  };
}

/** Returns the view that the address names, or null if it is not a view of this cube. */
export function viewAt(address, schema) {
  try {
    return consistent({ cube: cubeAt(address), ...readView(settingsAt(address), schema) });
  } catch {
    return null;
  }
}
