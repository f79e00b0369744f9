// The schema lists what can be picked. A level is a dimension, or a time at one grain.

const GRAINS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
const SKIPPED_IN_DRILLING = ["quarter", "week"];
const CALLS = {
  "count distinct": (column) => `count(DISTINCT ${column})`,
  approx_quantile: (column) => `approx_quantile(${column}, 0.5)`,
};

export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;
export const quotedText = (text) => `'${text.replaceAll("'", "''")}'`;

function kindOf(type) {
  if (type === "date" || type.startsWith("timestamp")) return "time";
  return type === "text" || type === "boolean" ? type : "number";
}

function levelsOf({ name, type, grain, members }) {
  const kind = kindOf(type);
  const whole = { id: name, dimension: name, label: name, sql: quoted(name), kind, members };
  if (kind !== "time") return [whole];
  const finest = grain ?? (type === "date" ? "day" : "second");
  // Weeks do not add up to months.
  const grains = finest === "week" ? [finest] : GRAINS.slice(0, GRAINS.indexOf(finest) + 1);
  return grains.map((unit) => ({
    ...whole,
    id: `${name}:${unit}`,
    label: `${name} (${unit})`,
    sql: `date_trunc('${unit}', ${whole.sql})`,
    grain: unit,
  }));
}

function measuresOf({ name, type, aggregates }) {
  return aggregates.map((aggregate) => {
    const call = CALLS[aggregate] ?? ((column) => `${aggregate}(${column})`);
    return {
      id: call(name),
      label: call(name),
      sql: call(quoted(name)),
      adds: aggregate === "sum" || aggregate === "count",
      isNumber: aggregate.startsWith("count") || kindOf(type) === "number",
    };
  });
}

export class Schema {
  constructor(info) {
    const rows = { id: "count(*)", label: "count(*)", sql: "count(*)", adds: true, isNumber: true };
    this.levels = info.dimensions.flatMap(levelsOf);
    this.measures = [rows, ...info.measures.flatMap(measuresOf)];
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
    return this.measures.find((measure) => measure.id === id) ?? this.measures[0];
  }

  /** Returns the level that a click on a member leads to: a finer time, or else a dimension not yet in use. */
  below(level, view) {
    const other = level === view.rows ? view.columns : view.rows;
    const usable = this.levels.filter((one) => one !== other && !SKIPPED_IN_DRILLING.includes(one.grain));
    const fineness = (one) => GRAINS.indexOf(one.grain);
    const isFiner = (one) => one.dimension === level.dimension && fineness(one) > fineness(level);
    const pinned = view.filters.filter((filter) => !filter.excludes && filter.values.length === 1);
    const inPlay = [level, other, ...pinned.map((filter) => filter.level)].map((one) => one?.dimension);
    return usable.find(isFiner) ?? usable.find((one) => !inPlay.includes(one.dimension)) ?? null;
  }
}
