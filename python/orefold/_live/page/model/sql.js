// This module writes names, values and conditions as SQL. Text from users and from the cube gets in only through it.

import { isWithinDay } from "./periods.js";

export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

export function quotedText(text) {
  const parts = text.split("\0").map((part) => `'${part.replaceAll("'", "''")}'`);
  return parts.length > 1 ? `(${parts.join(" || chr(0) || ")})` : parts[0];
}

/** A float is quoted, so that it is read as its column's type and not as a decimal. */
function literal(level, member) {
  const isExact = level.kind === "number" && !level.type.startsWith("float") && /^-?\d+(\.\d+)?$/.test(member);
  return isExact || typeof member === "boolean" ? String(member) : quotedText(member);
}

export const anyOf = (conditions) => (conditions.length > 1 ? `(${conditions.join(" OR ")})` : conditions[0]);
export const allOf = (conditions) => (conditions.length > 1 ? `(${conditions.join(" AND ")})` : conditions[0]);

/** Returns the condition that `key`, the level's expression, is among the members, or with `excludes` is not. */
export function among(level, key, members, excludes = false) {
  const known = members.filter((member) => member !== null).map((member) => literal(level, member));
  const tests = [];
  if (known.length === 1) tests.push(`${key} ${excludes ? "<>" : "="} ${known[0]}`);
  if (known.length > 1) tests.push(`${key} ${excludes ? "NOT IN" : "IN"} (${known.join(", ")})`);
  if (members.includes(null) !== excludes) tests.push(`${key} IS NULL`);
  return anyOf(tests) ?? `${key} IS NOT NULL`;
}

export const timeLiteral = (level, text) => `${level.zone ? "TIMESTAMPTZ" : "TIMESTAMP"} ${quotedText(text)}`;

/**
 * Returns the start of the level's period that has a computed time. DuckDB's date_trunc joins the two hours that
 * clocks show twice, so in a zone short periods are counted from the midnight before `near`, which is a constant.
 */
export function periodStart(level, time, near = time) {
  if (!level.zone || !isWithinDay(level.grain)) return `date_trunc('${level.grain}', ${time})`;
  return `time_bucket(INTERVAL 1 ${level.grain}, ${time}, date_trunc('day', ${near}))`;
}

/** Writes a SELECT from the facts. Each part is a list, and an empty one leaves its clause out. */
export function select({ outputs, where = [], groups = [], having = [], qualify = [], order = [] }) {
  const clauses = [
    ["SELECT", outputs, ",\n       "],
    ["FROM", ["facts"]],
    ["WHERE", where, "\n  AND "],
    ["GROUP BY", groups, ", "],
    ["HAVING", having, "\n  AND "],
    ["QUALIFY", qualify, "\n  AND "],
    ["ORDER BY", order, ", "],
  ];
  const written = clauses.filter(([, parts]) => parts.length > 0);
  return written.map(([word, parts, separator]) => `${word} ${parts.join(separator)}`).join("\n");
}
