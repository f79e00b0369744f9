// A pivot has a view's rows, columns and numbers. Every total comes from the server, and none from adding up cells.

import { fetchMembers, isCut } from "./members.js";
import { amountsOf, cellsQuery } from "./queries.js";
import { figuresOf, partOf, quotient } from "./values.js";
import { DEFAULTS, keyOf } from "./view.js";

const FLAT_ROWS = 200;
const NESTED_ROWS = 50;
const ROWS_AT_AN_INNER_LEVEL = 600;
const TABLE_COLUMNS = 24;
const CHART_PERIODS = 1500;

/** This is the path of the total of an axis. */
export const TOTAL = [];

const cellKey = (row, column) => keyOf(row) + keyOf(column);

class Pivot {
  #cells = new Map();
  #amounts;
  #types = [];

  /** `rows` and `columns` are the roots of the axes' members. `slots` are each figure of each column, totals first. */
  constructor(scope, rows, columns) {
    Object.assign(this, { scope, view: scope.view, rows, columns });
    this.#amounts = amountsOf(scope.view);
    this.slots = [TOTAL, ...columns.children.map(({ path }) => path)].flatMap((column) =>
      figuresOf(scope.view).map((figure, at) => ({ ...figure, column, startsGroup: at === 0 }))
    );
  }

  /** Takes in the result of `cellsQuery` for `depth` levels of rows. */
  read({ columns, rows: records }, depth) {
    const columnKeys = this.view.columns ? 1 : 0;
    const keys = depth + columnKeys;
    for (const record of records) {
      const grouping = Number(record[keys]);
      const row = record.slice(0, depth - Math.log2((grouping >> columnKeys) + 1));
      const column = grouping & columnKeys ? TOTAL : record.slice(depth, keys);
      this.#cells.set(cellKey(row, column), record.slice(keys + 1));
    }
    this.#types = columns.slice(keys + 1).map((column) => column.type);
  }

  /** Returns a part of a value in the cell at two paths, or null if it is empty. */
  at(row, column, value, part = "current") {
    return partOf(value, part, (period) => {
      const amount = this.#amountAt(row, column, value, period);
      if (!value.share) return amount;
      const whole = [value.share === "row" ? row : TOTAL, value.share === "column" ? column : TOTAL];
      return quotient(amount, this.#amountAt(...whole, value, period));
    });
  }

  /** Returns the type of a value's amounts, as the server names it. */
  typeOf(value) {
    return this.#types[this.#positionOf(value, "current")];
  }

  /** Returns a value's amounts in all cells. */
  amountsOf(value) {
    const position = this.#positionOf(value, "current");
    return [...this.#cells.values()].map((amounts) => amounts[position]);
  }

  #positionOf(value, period) {
    return this.#amounts.findIndex((amount) => amount.value === value && amount.period === period);
  }

  #amountAt(row, column, value, period) {
    return this.#cells.get(cellKey(row, column))?.[this.#positionOf(value, period)] ?? null;
  }
}

async function fetchPivot(client, scope, rowLimitAt, columnLimit) {
  const columnScope = scope.with({ rows: [scope.view.columns].filter(Boolean), sort: null, limits: DEFAULTS.limits });
  const [rows, columns] = await Promise.all([
    fetchMembers(client, scope, rowLimitAt),
    fetchMembers(client, columnScope, () => columnLimit),
  ]);
  const pivot = new Pivot(scope, rows.root, columns.root);
  const read = async (paths) => {
    pivot.read(await client.queryAll(cellsQuery(scope, paths, columns.paths[0])), paths.length);
  };
  // One query has the cells and their totals, so that they agree while rows arrive. If some rows are left out, they
  // cannot be added up, and a query of its own for the grand total is far faster.
  await Promise.all([read(rows.paths), isCut(rows.root) && read([])]);
  return pivot;
}

/** Fetches what the table shows. The expanded rows of a level share a number of inner rows. */
export function fetchTable(client, scope) {
  const most = scope.view.rows.length > 1 ? NESTED_ROWS : FLAT_ROWS;
  const limitAt = (parents) => Math.min(most, Math.ceil(ROWS_AT_AN_INNER_LEVEL / parents));
  return fetchPivot(client, scope, limitAt, TABLE_COLUMNS);
}

/** Fetches what the chart shows. A chart of times has them in order, and has more of them than the table. */
export function fetchChart(client, table) {
  const { rows: [level], sort } = table.view;
  if (!level?.grain || !(sort || isCut(table.rows))) return table;
  const scope = table.scope.with({ rows: [level], sort: null, limits: DEFAULTS.limits });
  return fetchPivot(client, scope, () => CHART_PERIODS, TABLE_COLUMNS);
}

/** Fetches every row and column, whether or not the table shows it. */
export function fetchWhole(client, scope) {
  return fetchPivot(client, scope.with({ depth: Infinity, toggled: [] }), () => Infinity, Infinity);
}
