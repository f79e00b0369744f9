// The schema lists what can be picked. A level is a dimension, or a time at one grain. A measure is an aggregate.

import { GRAINS, nestsIn } from "./periods.js";
import { quoted } from "./sql.js";

const PERCENTILES = { p1: 0.01, p5: 0.05, p25: 0.25, p75: 0.75, p90: 0.9, p95: 0.95, p99: 0.99, "p99.9": 0.999 };
// In SQL, count(delay > 15) reads as the number of late rows, but counts the false ones too.
const BOOLEAN_WORDS = {
  count: "count of true or false",
  sum: "count of true",
  avg: "fraction of true",
  min: "all true",
  max: "any true",
};
export const ROW_COUNT = {
  id: "count(*)",
  label: "count(*)",
  sql: "count(*)",
  group: "Rows",
  adds: true,
  isNumber: true,
};

export function kindOf(type) {
  if (type === "date" || type.startsWith("timestamp")) return "time";
  if (/^(u?int|unsigned|float|double|decimal)/.test(type) && !type.startsWith("interval")) return "number";
  return type === "boolean" ? type : "text";
}

function levelsOf({ name, type, grain, members }) {
  const [kind, column] = [kindOf(type), quoted(name)];
  const whole = { id: name, label: name, dimension: name, column, sql: column, kind, type, members };
  if (kind !== "time") return [whole];
  const finest = grain ?? (type === "date" ? "day" : "second");
  return GRAINS.filter((unit) => nestsIn(finest, unit)).map((unit) => ({
    ...whole,
    id: `${name}:${unit}`,
    label: `${name} (${unit})`,
    sql: `date_trunc('${unit}', ${column})`,
    grain: unit,
    zone: type.split(" ")[1] ?? null,
  }));
}

/** `call` writes the aggregate of a column. Its text with the bare name is the measure's id in addresses. */
function measure(name, call, properties) {
  return { id: call(name), label: call(name), sql: call(quoted(name)), group: name, isNumber: true, ...properties };
}

function distinctCount(name, needs) {
  return measure(name, (column) => `count(DISTINCT ${column})`, { isDistinctCount: true, ...needs });
}

function quantiles(name, aggregate, fractions, prefix, properties) {
  return Object.entries(fractions).map(([label, fraction]) => {
    const call = (column) => `${aggregate}(${column}, ${fraction})`;
    return measure(name, call, { label: `${prefix}${label}(${name})`, ...properties });
  });
}

/** A measure with `distinct` is answered by the cuboids that keep the distinct values of that column. */
function measuresOf({ name, type, aggregates }) {
  const ordered = { isNumber: kindOf(type) === "number" };
  const quantile = { ...ordered, distinct: name };
  return aggregates.flatMap((aggregate) => {
    const call = (column) => `${aggregate}(${column})`;
    const words = type === "boolean" && BOOLEAN_WORDS[aggregate];
    const worded = words && { label: `${words} (${name})` };
    switch (aggregate) {
      case "count distinct":
        return distinctCount(name, { distinct: name });
      case "median":
        return [measure(name, call, quantile), ...quantiles(name, "quantile_cont", PERCENTILES, "", quantile)];
      case "approx_quantile":
        return quantiles(name, aggregate, { median: 0.5, ...PERCENTILES }, "approx ", quantile);
      case "min":
      case "max":
        return measure(name, call, { ...ordered, ...worded });
      default:
        return measure(name, call, { adds: aggregate === "sum" || aggregate === "count", ...worded });
    }
  });
}

function correlationOf([one, other]) {
  const label = `corr(${one}, ${other})`;
  return { id: label, label, sql: `corr(${quoted(one)}, ${quoted(other)})`, group: one, isNumber: true };
}

/** Reads a base of the cube's `info`, in which a dimension is "ts", or "ts:day" at a coarser grain. */
function cuboidOf(base, levels) {
  const finest = (name) => levels.findLast((level) => level.dimension === name);
  const own = base.dimensions.map((name) => finest(name) ?? levels.find((level) => level.id === name));
  return { levels: own, distinct: base.distinct };
}

const determines = (kept, level) =>
  kept.dimension === level.dimension && (!level.grain || nestsIn(kept.grain, level.grain));

export class Schema {
  constructor(info) {
    this.name = info.name;
    this.levels = info.dimensions.flatMap(levelsOf);
    this.cuboids = info.bases.map((base) => cuboidOf(base, this.levels));
    this.tables = info.tables;
    const memberCounts = this.levels.filter((level) => !level.grain)
      .map((level) => distinctCount(level.dimension, { level, group: "Members" }));
    const all = [ROW_COUNT, ...info.measures.flatMap(measuresOf), ...info.pairs.map(correlationOf), ...memberCounts];
    this.measures = [...new Map(all.map((one) => [one.id, one])).values()];
  }

  /** Returns text that stays the same while appends leave the cube's columns as they are. */
  static outlineOf({ name, dimensions, measures, tables }) {
    return JSON.stringify([name, dimensions.map((one) => [one.name, one.type, one.grain]), measures, tables]);
  }

  recount(info) {
    for (const level of this.levels) {
      level.members = info.dimensions.find((one) => one.name === level.dimension).members;
    }
  }

  level(id) {
    return this.levels.find((level) => level.id === id) ?? null;
  }

  measure(id) {
    return this.measures.find((one) => one.id === id) ?? null;
  }

  /** Returns a dimension's levels, from the coarsest to the finest. */
  levelsOf(dimension) {
    return this.levels.filter((level) => level.dimension === dimension);
  }

  /** Returns whether some cuboid has all these levels together, for each of the measures. */
  keeps(levels, measures) {
    return [ROW_COUNT, ...measures].every(({ level, distinct = null }) => {
      const needed = level ? [...levels, level] : levels;
      const covers = (cuboid) => needed.every((one) => cuboid.levels.some((kept) => determines(kept, one)));
      return this.cuboids.some((cuboid) => cuboid.distinct === distinct && covers(cuboid));
    });
  }

  /** Only a cube that was built from queries can lack a combination of its fields. */
  get keepsEverything() {
    return this.keeps(this.levels, this.measures);
  }
}
