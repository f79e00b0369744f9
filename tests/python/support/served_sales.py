"""The tables that the tests of PostgreSQL's protocol serve."""

import decimal

import numpy as np
import pyarrow as pa

ZONE = "Europe/Oslo"
DIMENSIONS = ["ts:hour", "day", "shop", "online", "size"]
MEASURES = ["quantity", "price", "weight", "median(weight)", "Net Cost"]
NAMES = ["Aker", "O'Hara", "Tromsø 東京", "50%_off", 'say "hi"', "back\\slash", "{a,b}", "", "NULL", None]
SHOPS = pa.table({"shop": NAMES[:4], "region": ["east", "west", "north", "east"]})
COLUMNS = {
    "ts": "timestamp with time zone",
    "ts_hour": "timestamp with time zone",
    "day": "date",
    "shop": "text",
    "online": "boolean",
    "size": "bigint",
    "quantity": "bigint",
    "price": "numeric(38,2)",
    "weight": "double precision",
    "Net Cost": "real",
}

_random = np.random.default_rng(5)
VISITS = pa.table(
    {
        "at": np.datetime64("2026-03-28T00:00:00", "us") + _random.integers(3 * 86_400, size=500).astype("m8[s]"),
        "shop": pa.array(NAMES).take(_random.integers(len(NAMES), size=500)),
        "seconds": _random.integers(600, size=500),
    }
)


def sales(rows=3000):
    """The clocks change within its days. Its floats are sums of few powers of two, so any order adds them alike."""
    random = np.random.default_rng(3)
    times = np.datetime64("2026-03-25T00:00:00", "us") + random.integers(10 * 86_400, size=rows).astype("m8[s]")
    return pa.table(
        {
            "ts": pa.array(times, pa.timestamp("us", ZONE)),
            "day": times.astype("M8[D]"),
            "shop": pa.array(NAMES).take(random.integers(len(NAMES), size=rows)),
            "online": random.random(rows) < 0.3,
            "size": pa.array(random.integers(-2, 4, size=rows), mask=random.random(rows) < 0.1),
            "quantity": random.integers(1, 10**12, size=rows),
            "price": pa.array(
                [decimal.Decimal(int(cents)) / 100 for cents in random.integers(-500, 99_999, size=rows)],
                pa.decimal128(12, 2),
            ),
            "weight": pa.array(random.integers(4000, size=rows) / 8, mask=random.random(rows) < 0.1),
            "Net Cost": (random.integers(400, size=rows) / 4).astype(np.float32),
        }
    )
