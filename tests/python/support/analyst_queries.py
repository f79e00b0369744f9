"""A seeded table of sales with its lookup tables, and random queries with every construct that analysts use."""

import datetime
import decimal
import random
import re

import numpy as np
import pyarrow as pa

SHOPS = ["Oslo", "oslo", "Åre", "it's", "", "São Paulo", "x_1", "Lyon"]
TABLES = {
    "shops": pa.table(
        {
            "shop": [*SHOPS[:6], "unsold", None],
            "region": ["north", "north", "north", None, "south", "south", "west", "west"],
            "rate": [1.0, 0.5, 2.0, 0.25, None, 4.0, 8.0, 1.0],
        }
    ),
    "regions": pa.table({"region": ["north", "south", "east"], "boss": ["n", "s", "e"], "quota": [10, 20, None]}),
    "bands": pa.table({"low": [-5, 0, 3], "high": [0, 3, 6], "band": ["minus", "few", "many"]}),
}
DIMENSIONS = ["ts:hour", "due", "shop", "size", "online"]
MEASURES = [
    *["units", "price", "money", "cost", "paid", "stddev(price)", "count(distinct buyer)", "median(units)"],
    *["median(price)", "median(money)", "corr(price, units)", "corr(money, cost)", "sum(price * units)"],
    *["count(*) FILTER (WHERE units > 5)", "sum(price) FILTER (WHERE units > 5 AND price < 300)", "max(ts)"],
]


def sales(seed, rows):
    """Floats are eighths, so that DuckDB's sums are exact. Only `cost` and `paid` never have NULLs."""
    draw = np.random.default_rng(seed)

    def column(values, kind=None):
        return pa.array(values, kind, mask=draw.random(rows) < draw.choice([0, 0.05, 0.4]))

    cents = [decimal.Decimal(int(value)).scaleb(-2) for value in draw.integers(-5000, 10**6, rows)]
    return pa.table(
        {
            "ts": column(
                np.datetime64("2023-11-20", "us") + draw.integers(0, 90 * 86_400 * 10**6, rows).astype("m8[us]")
            ),
            "due": column(np.datetime64("2023-12-01") + (draw.integers(0, 12, rows) * 9).astype("m8[D]")),
            "shop": column(np.array(SHOPS)[(len(SHOPS) * draw.random(rows) ** 2).astype(int)]),
            "size": column(draw.integers(-2, 8, rows)),
            "online": column(draw.random(rows) < 0.4),
            "buyer": column(draw.integers(0, 40, rows)),
            "units": column(draw.integers(-3, 12, rows)),
            "price": column(draw.integers(-800, 4000, rows) / 8),
            "money": column(cents, pa.decimal128(12, 2)),
            "cost": draw.integers(0, 500, rows),
            "paid": draw.integers(0, 4000, rows) / 8,
        }
    )


KEYS = """shop; size; online; due; upper(shop); length(shop); shop || '!'; left(shop, {n}); coalesce(shop, '?');
    size % {n}; size / {n}; CAST(size AS VARCHAR); greatest(size, {n}); [size, {n}]; if(online, 'web', shop);
    year(ts); month(ts); date_trunc('week', ts); strftime(ts, '%Y-%m'); dayname(ts); hour(ts) // 6; ts::DATE;
    extract(quarter FROM ts); date_trunc('month', ts - INTERVAL {n} DAY); time_bucket(INTERVAL 12 HOUR, ts);
    last_day(due); due + {n}; date_diff('month', ts, due); monthname(due); size > {n} AND online;
    CASE WHEN size < {n} THEN 'small' WHEN shop ILIKE 'o%' THEN 'O' END; regexp_extract(shop, '[a-z]+')"""
CONDITIONS = """size > {n}; size BETWEEN -1 AND {n}; size IN ({n}, 1, NULL); online; NOT online; online IS NOT TRUE;
    shop ILIKE '%o%'; lower(shop) = 'oslo'; shop IS NULL; length(shop) > {n}; shop IS DISTINCT FROM 'Lyon'; size > 99;
    ts >= {day}; ts < {day} + INTERVAL {n} HOUR; due <= {day}; due BETWEEN {day} AND {day} + 20; isodow(ts) < 6;
    ts::DATE < due; ts < current_date; ts >= date_trunc('day', now()) - INTERVAL 100 YEAR; (size < {n} OR shop < 'p');
    shop IN (SELECT shop FROM shops WHERE rate >= {n} / 4); size NOT IN (SELECT low FROM bands);
    shop IN (SELECT shop FROM facts GROUP BY shop ORDER BY sum(cost) DESC, shop LIMIT {n});
    due = (SELECT max(due) FROM facts); size IN (SELECT size FROM facts WHERE online AND month(ts) = 1);
    EXISTS (SELECT 1 FROM bands WHERE size >= low AND size < high AND band <> 'few')"""
EXACT = """count(*); sum(units); min(price); max(money); count(price); count(DISTINCT buyer); sum(cost); max(ts);
    sum(units * price); sum(2 * units + {n}); sum(paid - cost); sum(-money); sum(price * units * {n}); sum({n});
    sum(CASE WHEN {condition} THEN units END); sum(CASE WHEN {condition} THEN 1 ELSE 0 END); count_if({condition});
    sum(CASE WHEN {condition} THEN price WHEN online THEN -paid ELSE 0 END); count(CASE WHEN {condition} THEN 1 END);
    count(DISTINCT CASE WHEN {condition} THEN buyer END); sum(units * size); sum(size); sum(coalesce(units, 0) + cost);
    count(DISTINCT upper(shop)); max(lower(shop)); min(due); bool_or(online); bool_and(size > 0);
    count(DISTINCT ts::DATE); string_agg(DISTINCT shop, ',' ORDER BY shop); sum(DISTINCT size);
    max(units * {n} + 1); count(*) FILTER (5 < units);
    count_if(units > 5); sum(CASE WHEN units > 5 THEN 1 ELSE 0 END); sum(price) FILTER (price < 300 AND units > 5);
    quantile_disc(units, 0.{n}); quantile_disc(money, 0.95); median(size); regr_count(units, price); count(size + 1);
    percentile_disc(0.25) WITHIN GROUP (ORDER BY price); quantile_disc(price, [0.1, 0.{n}]); sum(money * 1.5);
    count(DISTINCT (shop, size)); histogram(size)"""
ROUNDED = """avg(price); avg(units + size); avg(year(due)); avg(paid - cost); avg(online::INTEGER); stddev(price);
    median(price); median(units); quantile_cont(price, 0.{n}); quantile_cont(units, 0.99); sum(units / 4); avg(money);
    covar_pop(price, units); covar_samp(cost, money); regr_avgx(price, units); regr_sxy(units, price);
    regr_slope(money, cost); corr(price, units); regr_intercept(cost, money); regr_r2(units, price);
    avg(CASE WHEN {condition} THEN price END); sum(price::DOUBLE / (abs(size) + 1)); median(money)::DOUBLE;
    stddev(size); var_pop(year(due) * 1000); covar_samp(size, length(shop)); regr_slope(size, day(due))"""
WITH_RATES = "sum(price * rate); median(rate * size); quantile_cont(rate + size, 0.{n}); covar_pop(rate, size)"
BIG = "big AS (SELECT size, sum(cost) AS total FROM facts GROUP BY 1 HAVING count(*) > 1)"
JOINS = {
    "JOIN shops USING (shop)": ["region", "rate > 1"],
    "LEFT JOIN shops s USING (shop)": ["s.region", "coalesce(s.rate, 0)", "s.shop"],
    "LEFT JOIN shops USING (shop) LEFT JOIN regions r USING (region)": ["boss", "r.quota > size"],
    "JOIN bands b ON size >= b.low AND size < b.high": ["b.band"],
    ", bands WHERE size >= low AND size < high": ["band"],
    "JOIN (SELECT size AS k, count(*) AS total FROM facts GROUP BY 1) t ON t.k = size": ["t.total"],
    "JOIN big USING (size)": ["big.total"],
    "ANTI JOIN shops USING (shop)": [],
    "SEMI JOIN bands ON size >= low AND size < high AND band <> 'few'": [],
    "LEFT JOIN (VALUES (1, 'one'), (2, 'two')) v(k, word) ON k = size AND online": ["word"],
}


def _options(text):
    return [option.strip() for option in text.split(";")]


def _with_big(query):
    if "JOIN big" not in query:
        return query
    return f"WITH {BIG}, {query.removeprefix('WITH ')}" if query.startswith("WITH ") else f"WITH {BIG} {query}"


class AnalystQueries:
    """Each query's result is defined, up to the order of its rows."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick = self._random.choice

    def _chance(self, share):
        return self._random.random() < share

    def _one(self, options):
        text = self._pick(_options(options))
        day = datetime.date(2023, 11, 25) + datetime.timedelta(self._random.randrange(80))
        condition = self._one(CONDITIONS) if "{condition}" in text else ""
        return text.format(n=self._random.randint(1, 7), day=f"DATE '{day}'", condition=condition)

    def _aggregate(self, options=EXACT):
        call = self._one(options)
        may_filter = call.endswith(")") and "FILTER" not in call
        return f"{call} FILTER (WHERE {self._one(CONDITIONS)})" if may_filter and self._chance(0.15) else call

    def _from(self):
        """Returns FROM with WHERE, and the keys that its joins add."""
        conditions = [self._one(CONDITIONS) for _ in range(self._pick([0, 0, 1, 1, 2]))]
        source = self._pick(["facts"] * 4 + ["facts AS f", f"(SELECT * FROM facts WHERE {self._one(CONDITIONS)}) AS f"])
        join = self._pick(list(JOINS)) if self._chance(0.3) else ""
        where = "".join(f" {'AND' if at or 'WHERE' in join else 'WHERE'} {each}" for at, each in enumerate(conditions))
        return f"FROM {source} {join}{where}", JOINS.get(join, [])

    def _groups(self, least_keys=0, sets=True):
        """Returns the select list's keys, how many there are, and the clauses from FROM to GROUP BY."""
        source, more = self._from()
        keys = [self._one(KEYS) for _ in range(self._random.randint(least_keys, 2))]
        keys = list(dict.fromkeys(keys + ([self._pick(more)] if more and self._chance(0.8) else [])))
        listed, aliases = ", ".join(keys), ", ".join(f"k{at}" for at in range(len(keys)))
        forms = ["ALL", listed, aliases, ", ".join(map(str, range(1, len(keys) + 1)))]
        forms += [f"ROLLUP ({aliases})", f"CUBE ({listed})"] if sets else []
        select = "".join(f"{key} AS k{at}, " for at, key in enumerate(keys))
        return select, len(keys), f"{source} GROUP BY {self._pick(forms)}" if keys else source

    def _plain(self):
        keys, _, rest = self._groups()
        calls = [self._aggregate(self._pick([EXACT, EXACT, ROUNDED])) for _ in range(self._random.randint(1, 3))]
        if "shops" in rest.split(" WHERE")[0] and "JOIN" in rest and self._chance(0.4):
            calls.append(self._one(WITH_RATES) if re.search(r"(?<!ANTI) JOIN shops", rest) else "count(*)")
        having = f" HAVING count(*) > {self._random.randint(0, 3)}" if self._chance(0.2) else ""
        return f"SELECT {keys}{', '.join(calls)} {rest}{having}"

    def _window(self):
        keys, count, rest = self._groups(1, sets=False)
        rest = rest.replace("GROUP BY ALL", f"GROUP BY {', '.join(map(str, range(1, count + 1)))}")
        order = ", ".join(f"k{at}" for at in range(count))
        call = self._pick(["count(*)", "sum(cost)", "sum(price)", "count(DISTINCT buyer)", "sum(units * price)"])
        window = self._pick(
            [
                f"rank() OVER (ORDER BY {call} DESC)",
                f"sum({call}) OVER (PARTITION BY k0)",
                f"lag({call}) OVER (ORDER BY {order})",
                f"sum({call}) OVER (ORDER BY {order} ROWS 2 PRECEDING)",
            ]
        )
        qualify = self._pick(["", " QUALIFY w > 2", f" QUALIFY row_number() OVER (ORDER BY n, {order}) <= 3"])
        ending = self._pick(["", f" ORDER BY n DESC NULLS FIRST, {order} LIMIT 5"])
        return f"SELECT {keys}{call} AS n, {window} AS w {rest}{qualify}{ending}"

    def _with_ctes(self):
        key, call = self._one(KEYS), self._aggregate()
        return self._pick(
            [
                f"WITH a AS (SELECT {key} AS k, {call} AS v {self._from()[0]} GROUP BY 1), "
                f"b AS (SELECT {key} AS k, count(*) AS n {self._from()[0]} GROUP BY 1) "
                "SELECT * FROM a FULL JOIN b USING (k)",
                f"WITH some_rows AS (SELECT *, {key} AS k FROM facts WHERE {self._one(CONDITIONS)}) "
                f"SELECT k, {call} FROM some_rows GROUP BY k",
                f"SELECT count(*), max(v), min(k) FROM (SELECT {key} AS k, {call} AS v {self._from()[0]} GROUP BY ALL)",
                f"SELECT k, sum(gain) FROM (SELECT {key} AS k, paid - cost AS gain FROM facts) GROUP BY k",
            ]
        )

    def _with_subqueries(self):
        key = self._pick(["shop", "size", "due"])
        call = self._pick(["count(*)", "sum(units)", "count(DISTINCT buyer)", "max(price)", "sum(cost * size)"])
        inner = f"SELECT {call} FROM facts g WHERE g.{key} = f.{key} AND {self._one(CONDITIONS)}"
        return self._pick(
            [
                f"SELECT {key}, {call}, ({inner}) FROM facts f GROUP BY {key}",
                f"SELECT count(*) FROM facts f WHERE ({inner}) > 3",
                f"SELECT {key}, {call} FROM facts GROUP BY 1 HAVING {call} * 9 > (SELECT {call} FROM facts)",
                f"SELECT shop, (SELECT region FROM shops s WHERE s.shop = f.shop), {call} FROM facts f GROUP BY shop",
                f"SELECT shop, (SELECT {call} FROM facts WHERE facts.shop = s.shop) FROM shops s",
                f"SELECT s.*, t.v FROM shops s LEFT JOIN (SELECT shop, {call} v FROM facts GROUP BY 1) t USING (shop)",
            ]
        )

    def _set_operation(self):
        key, call = self._one(KEYS), self._aggregate()
        operation = self._pick(["UNION", "UNION ALL", "EXCEPT", "INTERSECT ALL", "UNION ALL BY NAME"])
        if "ALL" not in operation and self._chance(0.4):
            return f"SELECT {key} {self._from()[0]} {operation} SELECT {key} {self._from()[0]}"
        sides = (f"SELECT {key} AS k, {call} AS v {self._from()[0]} GROUP BY 1" for _ in range(2))
        return f" {operation} ".join(sides)

    def _pivot(self):
        column = self._pick(["size", "online", "month(ts)", "size % 3"])
        call = self._pick(["sum(units)", "count(*)", "median(price)", "count(DISTINCT buyer) AS n, max(cost)"])
        return self._pick(
            [
                f"PIVOT facts ON {column} USING {call} GROUP BY shop",
                f"PIVOT facts ON size IN (1, 2, 99) USING {call} GROUP BY shop, online",
                f"PIVOT (SELECT shop, {column} AS c, cost FROM facts) ON c USING sum(cost)",
                f"SELECT * FROM (SELECT due, size, {self._aggregate()} AS v FROM facts GROUP BY ALL) "
                "PIVOT (max(v) FOR size IN (0, 3))",
                "UNPIVOT (SELECT shop, min(cost) AS least, max(cost) AS most FROM facts GROUP BY 1) ON least, most",
            ]
        )

    def take(self, count):
        kinds = [self._plain] * 5 + [self._window, self._with_ctes] * 2
        kinds += [self._with_subqueries, self._set_operation, self._pivot]
        return [_with_big(self._pick(kinds)()) for _ in range(count)]
