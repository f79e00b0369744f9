"""A flat table of orders with the cardinalities of the Star Schema Benchmark (O'Neil, O'Neil and Chen, 2009)."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_NATIONS = {
    "AFRICA": ("ALGERIA", "ETHIOPIA", "KENYA", "MOROCCO", "MOZAMBIQUE"),
    "AMERICA": ("ARGENTINA", "BRAZIL", "CANADA", "PERU", "UNITED STATES"),
    "ASIA": ("CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"),
    "EUROPE": ("FRANCE", "GERMANY", "ROMANIA", "RUSSIA", "UNITED KINGDOM"),
    "MIDDLE EAST": ("EGYPT", "IRAN", "IRAQ", "JORDAN", "SAUDI ARABIA"),
}
_ORDER_DATES = np.arange("1992-01-01", "1998-08-03", dtype="datetime64[D]")
_MOST_LINES = 7


def _cities() -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist(
        [
            {"city": f"{nation:9.9}{number}", "nation": nation, "region": region}
            for region, nations in _NATIONS.items()
            for nation in nations
            for number in range(10)
        ]
    )


def _brands() -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist(
        [
            {"mfgr": f"MFGR#{maker}", "category": f"MFGR#{maker}{kind}", "brand": f"MFGR#{maker}{kind}{brand}"}
            for maker in range(1, 6)
            for kind in range(1, 6)
            for brand in range(1, 41)
        ]
    )


class _Dimension:
    """Each key, from 1 to `size`, has one random row of a hierarchy."""

    def __init__(self, prefix: str, hierarchy: pa.RecordBatch, size: int, random: np.random.Generator) -> None:
        self.size = size
        self._columns = {prefix + name: hierarchy[name] for name in hierarchy.column_names}
        self._members = random.integers(len(hierarchy), size=size, dtype=np.int16)

    def joined(self, keys: NDArray[np.int64]) -> dict[str, pa.Array]:
        members = pa.array(self._members[keys - 1])
        return {name: column.take(members) for name, column in self._columns.items()}


class StarModel:
    """The customers, suppliers and parts of one scale factor, which give lines of orders batch by batch."""

    def __init__(self, scale: float, seed: int) -> None:
        self.rows = round(6_000_000 * scale)
        self._random = random = np.random.default_rng(seed)
        part_scale = math.floor(1 + math.log2(scale)) if scale >= 1 else scale
        self._customers = _Dimension("c_", _cities(), round(30_000 * scale), random)
        self._suppliers = _Dimension("s_", _cities(), round(2000 * scale), random)
        self._parts = _Dimension("p_", _brands(), round(200_000 * part_scale), random)
        self._order_count = 0

    def lines(self, _first: int, count: int) -> pa.RecordBatch:
        """Returns the next lines. Those of one order share a customer and a date, and money is in cents."""

        def draw(least: int, most: int) -> NDArray[np.int64]:
            return self._random.integers(least, most, count, endpoint=True)

        orders = np.repeat(np.arange(count), draw(1, _MOST_LINES))[:count]
        customers = draw(1, self._customers.size)[orders]
        suppliers, parts = draw(1, self._suppliers.size), draw(1, self._parts.size)
        quantities, discounts = draw(1, 50), draw(0, 10)
        prices = 90_000 + parts // 10 % 20_001 + 100 * (parts % 1000)
        columns = {
            "lo_orderkey": self._order_count + 1 + orders,
            "lo_orderdate": _ORDER_DATES[draw(0, len(_ORDER_DATES) - 1)[orders]],
            "lo_custkey": customers,
            "lo_suppkey": suppliers,
            "lo_partkey": parts,
            "lo_quantity": quantities,
            "lo_discount": discounts,
            "lo_extendedprice": quantities * prices,
            "lo_revenue": quantities * prices * (100 - discounts) // 100,
            "lo_supplycost": prices * 6 // 10,
            **self._customers.joined(customers),
            **self._suppliers.joined(suppliers),
            **self._parts.joined(parts),
        }
        self._order_count += int(orders.max(initial=-1)) + 1
        return pa.record_batch(columns)
