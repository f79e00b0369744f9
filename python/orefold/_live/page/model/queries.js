// This module writes the page's queries. All that may be read in pages are ordered by their keys, which appends leave
// in order.

import { LETTERS_OF_GRAIN } from "./periods.js";
import { allOf, anyOf, quoted, quotedText, select } from "./sql.js";
import { isCompared } from "./values.js";

const EDITOR_ROWS = 1000;

const positions = (count) => Array.from({ length: count }, (_, at) => at + 1);

/** Returns the condition that the levels' members are one of the paths. Members that go on alike share a term. */
function amongPaths(scope, [level, ...inner], paths) {
  const byMember = Map.groupBy(paths, (path) => path[0]);
  if (inner.length === 0) return scope.among(level, [...byMember.keys()]);
  const restOf = (member) => amongPaths(scope, inner, byMember.get(member).map((path) => path.slice(1)));
  const byRest = Map.groupBy(byMember.keys(), restOf);
  return anyOf([...byRest].map(([rest, members]) => allOf([scope.among(level, members), rest])));
}

/** Returns a condition for each level that its member is in some path. These are far faster to test than the paths. */
function amongMembers(scope, levels, paths) {
  return levels.map((level, at) => scope.among(level, [...new Set(paths.map((path) => path[at]))]));
}

/** Returns the ORDER BY terms that put first the members to show. Unsorted, those are the latest or the largest. */
function ranking(scope, level) {
  const { sort, values } = scope.view;
  const key = scope.key(level);
  if (!sort) return level.grain ? [`${key} DESC`] : [`${scope.amount(values[0], "current")} DESC`, key];
  const direction = sort.descending ? "DESC" : "ASC";
  if (sort.value === undefined) return [`${key} ${direction}`];
  return [`${scope.figure(values.find((value) => value.id === sort.value), sort.part, sort.column)} ${direction}`, key];
}

/**
 * Returns the query for the first members of the last of `levels`, under each of the `parents`, or under every parent
 * if that is null. A record has a path, its rank, and the number of its parent's members. `limits` has the `usual`
 * number to take, and `raised` ones with a `path` and a `limit`.
 */
export function membersQuery(scope, levels, parents, { usual, raised }) {
  const [keys, outer] = [levels.map((level) => scope.key(level)), levels.slice(0, -1)];
  const siblings = outer.length > 0 ? `PARTITION BY ${keys.slice(0, -1).join(", ")} ` : "";
  const rank = `row_number() OVER (${siblings}ORDER BY ${ranking(scope, levels.at(-1)).join(", ")})`;
  const isWithin = ({ path, limit }) => allOf([`${rank} <= ${limit}`, ...amongMembers(scope, outer, [path])]);
  return select({
    outputs: [...keys, rank, `count(*) OVER (${siblings})`],
    where: [...scope.conditions, ...(parents ? amongMembers(scope, outer, parents) : [])],
    groups: keys,
    having: parents && outer.length > 1 ? [amongPaths(scope, outer, parents)] : [],
    qualify: usual === Infinity ? [] : [anyOf([`${rank} <= ${usual}`, ...raised.map(isWithin)])],
    order: positions(keys.length),
  });
}

/** Returns the amounts that the records of `cellsQuery` end in, each as a `value` and a `period`. */
export function amountsOf(view) {
  const periodsOf = (value) => (isCompared(view, value) ? ["current", "previous"] : ["current"]);
  return view.values.flatMap((value) => periodsOf(value).map((period) => ({ value, period })));
}

/** Returns the parts of the query for all cells and totals of these rows. GROUPING tells a total from a NULL member. */
function rollup(scope, rows) {
  const { columns } = scope.view;
  const axes = [rows, columns ? [columns] : []].filter((levels) => levels.length > 0);
  const keysOf = (levels) => levels.map((level) => scope.key(level)).join(", ");
  const named = (level) => (level.grain ? `${scope.key(level)} AS ${quoted(level.label)}` : level.sql);
  const grouping = axes.length > 0 ? `GROUPING(${keysOf(axes.flat())})` : "0";
  const amounts = amountsOf(scope.view).map(({ value, period }) => {
    const name = period === "current" ? value.amountLabel : `${value.amountLabel}, previous`;
    return `${scope.amount(value, period)} AS ${quoted(name)}`;
  });
  return {
    outputs: [...axes.flat().map(named), `${grouping} AS "subtotal bits"`, ...amounts],
    where: scope.conditions,
    groups: axes.map((levels) => `ROLLUP (${keysOf(levels)})`),
    order: axes.length > 0 ? positions(axes.flat().length + 1) : [],
  };
}

/** Returns the condition that a record has just `depth` of the levels, and is one of the paths unless they are null. */
function isAmongRows(scope, levels, depth, paths) {
  const grouping = `GROUPING(${levels.map((level) => scope.key(level)).join(", ")})`;
  const hasDepth = `${grouping} = ${2 ** (levels.length - depth) - 1}`;
  return paths ? allOf([hasDepth, amongPaths(scope, levels.slice(0, depth), paths)]) : hasDepth;
}

/**
 * Returns the query for the cells and totals that are shown. `rows` has the paths at each depth from 1, and `columns`
 * the columns' paths, each as null where nothing is left out. A record has the members of the rows and the column,
 * their GROUPING, and the amounts. If outermost rows are left out, they are not read, and there is no grand total.
 */
export function cellsQuery(scope, rows, columns) {
  const levels = scope.view.rows.slice(0, rows.length);
  const query = { ...rollup(scope, levels), having: [] };
  if (rows.some(Boolean)) {
    const depths = rows.map((paths, at) => isAmongRows(scope, levels, at + 1, paths));
    query.having.push(anyOf(rows[0] ? depths : [isAmongRows(scope, levels, 0, null), ...depths]));
  }
  if (rows[0]) query.where.push(amongPaths(scope, levels.slice(0, 1), rows[0]));
  if (columns) {
    const level = [scope.view.columns];
    query.having.push(anyOf([isAmongRows(scope, level, 0, null), isAmongRows(scope, level, 1, columns)]));
  }
  return select(query);
}

/** Returns the view as one query for a person to read and change. Totals come first, and then rows as sorted. */
export function editorQuery(scope) {
  const { rows, sort } = scope.view;
  const { order, ...query } = rollup(scope, rows);
  const sorting = sort && rows.length > 0 ? ranking(scope, rows[0]).slice(0, 1) : [];
  const totalsFirst = order.length > 0 ? ['"subtotal bits" DESC', ...sorting, ...order.slice(0, -1)] : [];
  return `${select({ ...query, order: totalsFirst })}\nLIMIT ${EDITOR_ROWS}`;
}

/** Returns a level's member as lower-case text, as the page shows it. */
function searchedText({ sql, grain }) {
  const whole = `CAST(${sql} AS VARCHAR)`;
  if (grain === "quarter") return `coalesce(left(${whole}, 4) || ' q' || quarter(${sql}), 'null')`;
  return `coalesce(${grain ? `left(${whole}, ${LETTERS_OF_GRAIN[grain]})` : `lower(${whole})`}, 'null')`;
}

/** Returns the query for the members that contain some text, with their numbers of rows. An exact match is first. */
export function searchQuery(scope, level, sought, limit) {
  const [text, part] = [searchedText(level), `lower(${quotedText(sought)})`];
  const query = select({
    outputs: [level.sql, "count(*)"],
    where: [...scope.conditions, ...(sought ? [`contains(${text}, ${part})`] : [])],
    groups: [level.sql],
    order: [...(sought ? [`${text} = ${part} DESC`] : []), ...(level.grain ? ["1 DESC"] : ["2 DESC", "1"])],
  });
  return `${query}\nLIMIT ${limit}`;
}
