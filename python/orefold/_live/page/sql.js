import { quoted, quotedText } from "./schema.js";

function literal(level, value) {
  if (typeof value === "boolean") return String(value);
  if (level.kind !== "number") return quotedText(value);
  return /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(value) ? value : `CAST(${quotedText(value)} AS DOUBLE)`;
}

function condition({ level, values, excludes }) {
  const known = values.filter((value) => value !== null).map((value) => literal(level, value));
  const hasNull = known.length < values.length;
  const tests = [];
  if (known.length === 1) tests.push(`${level.sql} ${excludes ? "<>" : "="} ${known[0]}`);
  if (known.length > 1) tests.push(`${level.sql} ${excludes ? "NOT IN" : "IN"} (${known.join(", ")})`);
  if (hasNull !== Boolean(excludes)) tests.push(`${level.sql} IS NULL`);
  if (tests.length === 0) return `${level.sql} IS NOT NULL`;
  return tests.length > 1 ? `(${tests.join(" OR ")})` : tests[0];
}

function clauses(...lines) {
  return lines.filter(Boolean).join("\n");
}

function where(conditions) {
  return conditions.length > 0 && `WHERE ${conditions.join("\n  AND ")}`;
}

/** Returns the query for a level's latest periods or largest members, each with the measure. */
export function leadersQuery(level, measure, filters, count, search = "") {
  const conditions = filters.map(condition);
  if (search) {
    const pattern = quotedText(`%${search.replace(/[!%_]/g, "!$&")}%`);
    const match = { text: `LIKE ${pattern} ESCAPE '!'`, time: `>= ${quotedText(search)}` }[level.kind];
    conditions.push(`${level.sql} ${match ?? `= ${literal(level, search)}`}`);
  }
  const order = level.kind === "time" ? `1 ${search ? "ASC" : "DESC"}` : "2 DESC, 1";
  const select = `SELECT ${level.sql}, ${measure.sql} FROM facts`;
  return clauses(select, where(conditions), `GROUP BY 1 ORDER BY ${order} LIMIT ${count}`);
}

/** Returns one query for the cells and all totals, so they agree while rows arrive. `shown` filters spare totals. */
export function pivotQuery({ rows, columns, measure, filters }, shown) {
  const levels = [rows, columns].filter(Boolean);
  const keys = levels.map((level) => level.sql).join(", ");
  const outputs = levels.map((level) => (level.grain ? `${level.sql} AS ${quoted(level.label)}` : level.sql));
  const having = shown.map((filter) => `(GROUPING(${filter.level.sql}) = 1 OR ${condition(filter)})`);
  return clauses(
    `SELECT ${outputs.join(", ")}, ${measure.sql}, GROUPING(${keys}) AS total`,
    "FROM facts",
    where(filters.map(condition)),
    `GROUP BY CUBE (${keys})`,
    having.length > 0 && `HAVING ${having.join("\n  AND ")}`,
    `ORDER BY ${levels.map((_, at) => at + 1).join(", ")}`,
  );
}
