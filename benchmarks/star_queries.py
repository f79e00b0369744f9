"""The thirteen questions of the Star Schema Benchmark (O'Neil, O'Neil and Chen, 2009), put to one flat table."""

YEAR = "year(lo_orderdate)"
DISCOUNTS = "sum(lo_extendedprice * lo_discount)"
REVENUE = "sum(lo_revenue)"
PROFIT = "sum(lo_revenue - lo_supplycost)"

_TWO_CITIES = " AND ".join(f"{party}_city IN ('UNITED KI1', 'UNITED KI5')" for party in "cs")
_SIX_YEARS = f"{YEAR} BETWEEN 1992 AND 1997"
_IN_AMERICA = "c_region = 'AMERICA' AND s_region = 'AMERICA' AND p_mfgr IN ('MFGR#1', 'MFGR#2')"


def _discounts(period: str, discounts: str, quantities: str) -> str:
    conditions = f"{period} AND lo_discount BETWEEN {discounts} AND lo_quantity BETWEEN {quantities}"
    return f"SELECT {DISCOUNTS} AS total FROM facts WHERE {conditions}"


def _by_year(keys: str, total: str, conditions: str, order: str = "ALL") -> str:
    return f"SELECT {YEAR} AS y, {keys}, {total} AS total FROM facts WHERE {conditions} GROUP BY ALL ORDER BY {order}"


def _trade(level: str, conditions: str) -> str:
    return _by_year(f"c_{level}, s_{level}", REVENUE, conditions, "y, total DESC, 2, 3")


QUERIES = {
    "1.1": _discounts(f"{YEAR} = 1993", "1 AND 3", "1 AND 24"),
    "1.2": _discounts(f"{YEAR} = 1994 AND month(lo_orderdate) = 1", "4 AND 6", "26 AND 35"),
    "1.3": _discounts(f"{YEAR} = 1994 AND week(lo_orderdate) = 6", "5 AND 7", "26 AND 35"),
    "2.1": _by_year("p_brand", REVENUE, "p_category = 'MFGR#12' AND s_region = 'AMERICA'"),
    "2.2": _by_year("p_brand", REVENUE, "p_brand BETWEEN 'MFGR#2221' AND 'MFGR#2228' AND s_region = 'ASIA'"),
    "2.3": _by_year("p_brand", REVENUE, "p_brand = 'MFGR#2239' AND s_region = 'EUROPE'"),
    "3.1": _trade("nation", f"c_region = 'ASIA' AND s_region = 'ASIA' AND {_SIX_YEARS}"),
    "3.2": _trade("city", f"c_nation = 'UNITED STATES' AND s_nation = 'UNITED STATES' AND {_SIX_YEARS}"),
    "3.3": _trade("city", f"{_TWO_CITIES} AND {_SIX_YEARS}"),
    "3.4": _trade("city", f"{_TWO_CITIES} AND {YEAR} = 1997 AND month(lo_orderdate) = 12"),
    "4.1": _by_year("c_nation", PROFIT, _IN_AMERICA),
    "4.2": _by_year("s_nation, p_category", PROFIT, f"{_IN_AMERICA} AND {YEAR} IN (1997, 1998)"),
    "4.3": _by_year(
        "s_city, p_brand",
        PROFIT,
        f"c_region = 'AMERICA' AND s_nation = 'UNITED STATES' AND p_category = 'MFGR#14' AND {YEAR} IN (1997, 1998)",
    ),
}
