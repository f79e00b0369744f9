// This module fetches the members that an axis shows, as a tree. The server ranks them, a level at a time.

import { membersQuery } from "./queries.js";
import { isExpanded, keyOf } from "./view.js";

const MOST_ORDINAL_MEMBERS = 200;

/** Times, and numbers such as hours or status codes, read best in their own order. */
export const isOrdinal = (level) =>
  level.kind === "time" || (level.kind !== "text" && level.members <= MOST_ORDINAL_MEMBERS);

/** A node is a row or a column. `count` is the number of members under it, of which `children` are shown. */
function nodeAt(path, rank) {
  return { path, key: keyOf(path), rank, children: [], count: 0 };
}

export const isCut = (node) => node.children.length < node.count;

/** Fetches the children of the `parents`, which are all the nodes at their depth if `areAll`. */
async function fetchChildren(client, scope, parents, areAll, usual) {
  const { rows, sort, limits } = scope.view;
  const levels = rows.slice(0, parents[0].path.length + 1);
  const raised = parents.filter(({ key }) => key in limits).map(({ path, key }) => ({ path, limit: limits[key] }));
  const sql = membersQuery(scope, levels, areAll ? null : parents.map(({ path }) => path), { usual, raised });
  const records = new Map((await client.queryAll(sql)).rows.map((record) => [keyOf(record.slice(0, -2)), record]));
  const byKey = new Map(parents.map((parent) => [parent.key, parent]));
  for (const record of records.values()) {
    const parent = byKey.get(keyOf(record.slice(0, -3)));
    if (!parent) continue; // It was appended after the level above was read.
    parent.children.push(nodeAt(record.slice(0, -2), Number(record.at(-2))));
    parent.count = Number(record.at(-1));
  }
  if (!sort && isOrdinal(levels.at(-1))) return;
  for (const parent of parents) parent.children.sort((one, other) => one.rank - other.rank);
}

/**
 * Returns the `root` of the view's rows, and the `paths` at each depth, which are null where nothing is left out.
 * `limitAt(parents)` is the number of members for each of so many parents.
 */
export async function fetchMembers(client, scope, limitAt) {
  const root = nodeAt([], 1);
  const paths = [];
  let [parents, areAll] = [[root], true];
  for (let depth = 0; depth < scope.view.rows.length && parents.length > 0; depth++) {
    await fetchChildren(client, scope, parents, areAll, limitAt(parents.length));
    const nodes = parents.flatMap((parent) => parent.children);
    if (nodes.length === 0) break;
    areAll &&= !parents.some(isCut);
    paths.push(areAll ? null : nodes.map(({ path }) => path));
    parents = nodes.filter(({ path }) => isExpanded(scope.view, path));
    areAll &&= parents.length === nodes.length;
  }
  return { root, paths };
}
