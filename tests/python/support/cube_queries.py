"""Seeded random tables, and random queries over the whole SQL subset."""

import dataclasses
import datetime
import decimal
import random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WORDS = ["", "a", "A", "ab", "b%", "b_c", "it's", "NA", "00501", "501", "über", "日本", "a long text, kept out of line"]
TIME_PARTS = ["year", "quarter", "month", "day", "dayofweek"]


@dataclasses.dataclass
class Facts:
    table: pa.Table
    dimensions: list[str]  # A grain is the hour.
    numbers: list[str]
    counted: list[str]

    @property
    def measures(self):
        spreads = [f"stddev({name})" for name in self.numbers]
        return [*self.numbers, *spreads, *(f"count(distinct {name})" for name in self.counted)]

    @property
    def names(self):
        return [dimension.partition(":")[0] for dimension in self.dimensions]


def random_facts(seed, rows):
    """Floats are eighths, so that DuckDB's sums of them are exact too."""
    draw = np.random.default_rng(seed)

    def column(values, kind=None):
        share = draw.choice([0, 0, 0.1, 0.6])
        return pa.array(values, kind, mask=draw.random(rows) < share)

    def among(members):
        members = draw.permutation(members)[: draw.integers(1, len(members) + 1)]
        return members[(len(members) * draw.random(rows) ** 2).astype(int)]

    def cents(values):
        return column([decimal.Decimal(int(value)).scaleb(-2) for value in values], pa.decimal128(12, 2))

    seconds = np.sort(draw.integers(0, draw.choice([3, 800]) * 86400, rows))
    dimensions = {
        "small": column(among(np.arange(-3, 9)).astype(draw.choice(["i2", "i4", "i8"]))),
        "sparse": column(among(draw.integers(-(10**15), 10**15, 40))),
        "word": column(among(WORDS)).cast(draw.choice([pa.string(), pa.large_string()])),
        "label": column(among([f"n{number}" for number in range(300)])).dictionary_encode(),
        "flag": column(draw.random(rows) < 0.3),
        "ratio": column(among(np.arange(-8, 9) / 4)),
        "price": cents(among(np.arange(-50, 500, 25))),
        "born": column(np.datetime64("1969-11-20") + among(np.arange(0, 900, 13))),
        "ts:hour": column(np.datetime64("2023-12-30T00:00:00") + seconds),
    }
    chosen = [str(name) for name in draw.permutation(list(dimensions))[: draw.integers(1, 7)]]
    numbers = {
        "n": column(draw.integers(-100, 1000, rows).astype("i4")),
        "big": column(draw.integers(-(2**62), 2**62, rows)),
        "x": column(draw.integers(-(10**6), 10**6, rows) / 8),
        "money": cents(draw.integers(-(10**5), 10**7, rows)),
    }
    counted = {"visitor": column(draw.integers(0, 50, rows)), "page": column(among(WORDS))}
    table = pa.table({**{name.partition(":")[0]: dimensions[name] for name in chosen}, **numbers, **counted})
    return Facts(table, chosen, list(numbers), list(counted))


def _literal(value):
    if isinstance(value, datetime.datetime):
        return f"TIMESTAMP '{value:%Y-%m-%d %H}:00:00'"
    if isinstance(value, datetime.date):
        return f"DATE '{value}'"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"({value})"


class Queries:
    def __init__(self, facts, seed):
        self._facts = facts
        self._random = random.Random(seed)
        self._pick = self._random.choice
        self._members = {
            name: pc.unique(facts.table[name].drop_null().slice(0, 2000)).to_pylist() for name in facts.names
        }

    def _sometimes(self, share):
        return self._random.random() < share

    def _some(self, items, least, most):
        return self._random.sample(items, min(self._random.randint(least, most), len(items)))

    def _member(self, name):
        return _literal(self._pick(self._members[name])) if self._members[name] else "NULL"

    def _comparison(self, name):
        kind = self._facts.table[name].type
        if pa.types.is_temporal(kind) and self._sometimes(0.4):
            return f"{self._pick(TIME_PARTS)}({name}) {self._pick(['=', '<', '>='])} {self._random.randint(0, 6)}"
        if pa.types.is_timestamp(kind):
            return f"{name} {self._pick(['<', '>='])} {self._member(name)}"
        negation = self._pick(["", "", "NOT "])
        listed = [self._member(name) for _ in range(self._random.randint(1, 4))] + ["NULL"] * self._sometimes(0.2)
        options = [
            f"{name} {self._pick(['=', '<>', '<', '<=', '>', '>='])} {self._member(name)}",
            f"{name} {negation}IN ({', '.join(listed)})",
            f"{name} {negation}BETWEEN {self._member(name)} AND {self._member(name)}",
        ]
        if self._members[name] and isinstance(self._members[name][0], str):
            pattern = self._pick(["a%", "%1", "_", "%b%", "n_5%", "%本", "_ber", "%", "A%", "b!%' ESCAPE '!"])
            options.append(f"{name} {negation}LIKE '{pattern}'")
        return self._pick(options)

    def condition(self, depth=2, names=None):
        names = names or self._facts.names
        if depth == 0 or self._sometimes(0.4):
            name = self._pick(names)
            return f"{name} IS {self._pick(['', 'NOT '])}NULL" if self._sometimes(0.12) else self._comparison(name)
        if self._sometimes(0.2):
            return f"NOT ({self.condition(depth - 1, names)})"
        parts = [f"({self.condition(depth - 1, names)})" for _ in range(self._random.randint(2, 3))]
        return self._pick([" AND ", " OR "]).join(parts)

    def _key(self, name):
        kind = self._facts.table[name].type
        options = [f"CASE WHEN {self.condition(1, [name, self._pick(self._facts.names)])} THEN '{name}' END"]
        if pa.types.is_temporal(kind):
            grains = ["year", "quarter", "month", "week", "day"] + ["hour"] * pa.types.is_timestamp(kind)
            options += [f"date_trunc('{self._pick(grains)}', {name})", f"{self._pick(TIME_PARTS)}({name})"]
        if pa.types.is_timestamp(kind):
            return self._pick([*options, f"hour({name})", f"CAST({name} AS DATE)"])
        if pa.types.is_integer(kind):
            options += [f"{name} % 3", f"{name} // 4", f"abs({name} - 2)"]
        options.append(f"coalesce({name}, {self._member(name)})")
        return name if self._sometimes(0.6) else self._pick(options)

    def _filter(self):
        return f" FILTER (WHERE {self.condition(1)})" if self._sometimes(0.2) else ""

    def _exact_aggregate(self):
        number = self._pick(self._facts.numbers)
        dimension = self._pick([name for name in self._facts.dimensions if ":" not in name] or self._facts.counted)
        return self._pick(
            [
                f"count(*){self._filter()}",
                f"{self._pick(['count', 'sum', 'min', 'max'])}({number}){self._filter()}",
                f"sum({number}){self._filter()}",
                f"count(DISTINCT {self._pick([*self._facts.counted, dimension])}){self._filter()}",
                f"{self._pick(['min', 'max'])}({dimension}){self._filter()}",
                f"max({number}) - min({number})",
                f"sum({number}) * 2 + count(*){self._filter()}",
            ]
        )

    def _rounded_aggregate(self):
        function = self._pick(["avg", "variance", "var_pop", "stddev", "stddev_pop"])
        number = self._pick(self._facts.numbers)
        return self._pick([f"{function}({number}){self._filter()}", f"sum({number}) / count({number})"])

    def _group_by(self, keys):
        """The clause, and whether GROUPING may be used."""
        listed = ", ".join(keys)
        sets = ", ".join(f"({', '.join(self._some(keys, 0, 2))})" for _ in range(self._random.randint(1, 3)))
        plain = [listed, "ALL", ", ".join(str(position + 1) for position in range(len(keys)))]
        several = [f"ROLLUP ({listed})", f"CUBE ({listed})", f"GROUPING SETS (({listed}), {sets})"]
        several.append(f"{keys[0]}, ROLLUP ({', '.join(keys[1:] or keys)})")
        is_plain = self._sometimes(0.55)
        return self._pick(plain if is_plain else several), not is_plain

    def _order_by(self, columns):
        directions = ["", " ASC", " DESC", " DESC NULLS FIRST", " NULLS LAST"]
        terms = [f"{self._pick([f'o{at}', at + 1])}{self._pick(directions)}" for at in range(columns)]
        limit = f" LIMIT {self._random.randint(0, 20)}{self._pick(['', ' OFFSET 2'])}" if self._sometimes(0.6) else ""
        return f" ORDER BY {', '.join(self._some(terms, columns, columns))}{limit}"

    def __next__(self):
        keys = list(dict.fromkeys(self._key(name) for name in self._some(self._facts.names, 0, 3)))
        where = f" WHERE {self.condition()}" if self._sometimes(0.6) else ""
        outputs, clauses = list(keys), ""
        if not keys or self._sometimes(0.93):
            outputs += [self._exact_aggregate() for _ in range(self._random.randint(1, 3))]
            group_by, has_sets = self._group_by(keys) if keys else ("", False)
            outputs += [f"GROUPING({', '.join(self._some(keys, 1, 3))})"] if has_sets else []
            clauses = f" GROUP BY {group_by}" if keys else ""
            having = [f"count(*) > {self._random.randint(0, 4)}", f"sum({self._pick(self._facts.numbers)}) > 0"]
            having += [f"{key} IS NOT NULL" for key in keys if key in self._facts.names]
            clauses += f" HAVING {self._pick(having)}" if self._sometimes(0.25) else ""
        is_distinct = outputs == keys or self._sometimes(0.05)
        if self._sometimes(0.35):
            clauses += self._order_by(len(outputs))
        elif not is_distinct:
            outputs += [self._rounded_aggregate() for _ in range(self._random.randint(0, 2))]
        select = ", ".join(f"{output} AS o{position}" for position, output in enumerate(outputs))
        return f"SELECT {'DISTINCT ' * is_distinct}{select} FROM facts{where}{clauses}"

    def take(self, count):
        return [next(self) for _ in range(count)]
