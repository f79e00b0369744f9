// A scope is a view with the bounds of its time range. It writes the expressions that the view's queries share.

import { fetchBounds } from "./ranges.js";
import { allOf, among, periodStart, quotedText, select, timeLiteral } from "./sql.js";
import { rangeLevel } from "./view.js";

const divided = (dividend, divisor) => `${dividend} / nullif(${divisor}, 0)`;

export class Scope {
  constructor(view, bounds) {
    this.view = view;
    this.bounds = bounds;
  }

  /** If the cube cannot answer the view, the range takes the finest level, and the server says what is missing. */
  static async fetch(client, schema, view) {
    if (!view.range) return new Scope(view, null);
    const level = rangeLevel(schema, view) ?? schema.levelsOf(view.range.dimension).at(-1);
    return new Scope(view, await fetchBounds(client, view, level));
  }

  with(settings) {
    return new Scope({ ...this.view, ...settings }, this.bounds);
  }

  /** Returns a level's expression. Times of the period before move forward, to meet those that they compare with. */
  key(level) {
    if (!this.bounds?.previous || level.dimension !== this.bounds.level.dimension) return level.sql;
    const periodOf = (time) => periodStart(level, time, timeLiteral(level, this.bounds.current.start));
    const moved = `${level.column} + ${this.bounds.shift}`;
    return `CASE WHEN ${this.#isIn("current")} THEN ${periodOf(level.column)} ELSE ${periodOf(moved)} END`;
  }

  among(level, members, excludes) {
    return among(level, this.key(level), members, excludes);
  }

  /** These are the conditions on the facts: the time range, with the period before it, and the filters. */
  get conditions() {
    const filters = this.view.filters.map(({ level, values, excludes }) => this.among(level, values, excludes));
    if (!this.bounds) return filters;
    const { level: { column }, current, previous } = this.bounds;
    const within = ({ start, end }) => `${column} >= ${quotedText(start)} AND ${column} < ${quotedText(end)}`;
    return [previous ? `(${within(previous)}\n    OR ${within(current)})` : within(current), ...filters];
  }

  /** Returns a value before any share is taken, in the "current" or the "previous" period. */
  amount({ measure, per }, period, conditions = []) {
    const all = [...(this.bounds?.previous ? [this.#isIn(period)] : []), ...conditions];
    const filter = all.length > 0 ? ` FILTER (WHERE ${allOf(all)})` : "";
    return per ? divided(measure.sql + filter, per.sql + filter) : measure.sql + filter;
  }

  /** Returns a part of a value in the column with this path, to sort rows by. It is NULL for an empty cell. */
  figure(value, part, column) {
    if (column.length === 0) return this.#part(value, part, []);
    const isInColumn = this.among(this.view.columns, column);
    return `CASE WHEN count(*) FILTER (WHERE ${isInColumn}) > 0 THEN ${this.#part(value, part, [isInColumn])} END`;
  }

  #isIn(period) {
    return `${this.bounds.level.column} ${period === "current" ? ">=" : "<"} ${quotedText(this.bounds.current.start)}`;
  }

  #part(value, part, conditions) {
    if (part === "current" || part === "previous") return this.#number(value, part, conditions);
    const [current, previous] = ["current", "previous"].map((period) => this.#number(value, period, conditions));
    const change = value.emptyIsZero
      ? `coalesce(${current} - ${previous}, ${current}, -(${previous}))`
      : `(${current} - ${previous})`;
    if (part === "change") return change;
    return `CASE WHEN ${current} < 0 OR ${previous} < 0 THEN NULL ELSE ${divided(change, previous)} END`;
  }

  #number(value, period, conditions) {
    const amount = this.amount(value, period, conditions);
    if (!value.share) return amount;
    const total = this.amount(value, period, value.share === "column" ? conditions : []);
    return divided(amount, value.share === "row" ? total : `(${select({ outputs: [total], where: this.conditions })})`);
  }
}
