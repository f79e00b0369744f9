"""The pivot page's time ranges, comparisons and charts in Chromium, against DuckDB on the raw rows."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from pivot_driver import PivotPage
from pivot_oracle import PivotOracle, assert_agree, compared, label, within
from processes import serving

ZONE = "Europe/Oslo"  # Its clocks went back from 03:00 to 02:00 on 2025-10-26.
DAY = "CAST(ts AS DATE)"
GAP = "2025-10-22"


@pytest.fixture(scope="module")
def log():
    """The latest row is in the minute from 2025-10-26 14:29, and one day has no rows."""
    random, rows = np.random.default_rng(1), 6000
    ages = [0, *random.integers(3 * 86400, size=rows // 2), *random.integers(200 * 86400, size=rows // 2 - 1)]
    ts = pd.Timestamp("2025-10-26 14:29:30", tz=ZONE) - pd.to_timedelta(ages, "s")
    table = pa.table(
        {
            "ts": ts.as_unit("us"),
            "date": ts.date,
            "month": ts.tz_localize(None).as_unit("us"),
            "week": ts.tz_localize(None).as_unit("us"),
            "country": random.choice(["DE", "JP", "NO", None], rows).tolist(),
            "customer": random.integers(900, size=rows),
            "bytes": 2**50 + random.integers(2**50, size=rows),
            "ms": random.exponential(80, rows),
        }
    )
    return table.filter(ts.strftime("%F") != GAP)


@pytest.fixture(scope="module")
def oracle(log):
    return PivotOracle(log, ZONE)


@pytest.fixture(scope="module")
def url(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("times") / "log.cube"
    dimensions = ["ts:minute", "date", "month:month", "week:week", "country", "customer"]
    of.Cube.build(log, dimensions, ["bytes", "median(ms)"], folder)
    with serving(folder) as address:
        yield address


@pytest.fixture
def pivot(page):
    return PivotPage(page)


def between(start, end):
    return f"ts >= TIMESTAMPTZ '{start}' AND ts < TIMESTAMPTZ '{end}'"


def hour_of(time):
    """Returns the SQL for an hour's label, which has the offset where the clocks showed it twice."""
    text = f"strftime({time}, '%Y-%m-%d %H:00')"
    return f"{text} || if({text} = '2025-10-26 02:00', ' +0' || timezone_hour({time}) || ':00', '')"


def assert_compares(pivot, oracle, current, previous, rows=("country",), earlier_rows=None):
    """Checks a view of sum(bytes) and median(ms). `earlier_rows` label the rows of the period before."""
    expected = {}
    for value in ("sum(bytes)", "median(ms)"):
        now = oracle.cells(rows, [value], where=current)
        before = oracle.cells(earlier_rows or rows, [value], where=previous)
        expected |= compared(now, before, is_sum=value == "sum(bytes)")
    assert_agree(pivot.cells(), expected)


VALUES = ["sum(bytes)", "median(ms)"]
RANGES = [
    ("ts", "15m", "2025-10-26 14:15", "2025-10-26 14:30", "2025-10-26 14:00", "2025-10-26 14:15"),
    ("ts", "1h", "2025-10-26 13:30", "2025-10-26 14:30", "2025-10-26 12:30", "2025-10-26 13:30"),
    ("ts", "24h", "2025-10-25 15:30", "2025-10-26 14:30", "2025-10-24 15:30", "2025-10-25 15:30"),
    ("ts", "1d", "2025-10-26 00:00", "2025-10-26 14:30", "2025-10-25 00:00", "2025-10-25 14:30"),
    ("ts", "7d", "2025-10-20 00:00", "2025-10-26 14:30", "2025-10-13 00:00", "2025-10-19 14:30"),
    ("ts", "3mo", "2025-08-01 00:00", "2025-10-26 14:30", "2025-05-01 00:00", "2025-07-26 14:30"),
    ("date", "30d", "2025-09-27", "2025-10-27", "2025-08-28", "2025-09-27"),
    ("week", "12w", "2025-08-04", "2025-10-27", "2025-05-12", "2025-08-04"),
    ("month", "4q", "2025-01-01", "2025-11-01", "2024-01-01", "2024-11-01"),
]


def test_presets_end_at_the_latest_row_and_compare_with_the_period_before(pivot, url, oracle):
    def written(start, end):
        return f"{start} to {end if ':' in end else (pd.Timestamp(end) - pd.Timedelta(days=1)).date()}"

    for dimension, preset, *bounds in RANGES:
        pivot.open(url, rows=["country"], values=VALUES, range={"dimension": dimension, "preset": preset})
        assert_agree(pivot.cells(), oracle.cells(["country"], VALUES, where=between(*bounds[:2])))
        pivot.compare()
        assert [pivot.text("#bounds"), pivot.text("#previous-bounds")] == [written(*bounds[:2]), written(*bounds[2:])]
        assert_compares(pivot, oracle, between(*bounds[:2]), between(*bounds[2:]))


def test_only_presets_that_the_grain_allows_are_offered(pivot, url):
    pivot.open(url)
    pivot.click("All time")
    for dimension, first, count in [("ts", "15 minutes", 12), ("date", "day", 8), ("week", "12 weeks", 1)]:
        pivot.popup.get_by_label("Field").select_option(dimension)
        presets = pivot.popup.locator(".item").all_text_contents()[1:]
        assert (presets[0], len(presets)) == (f"Last {first}", count)


def test_hours_meet_the_hours_before_where_the_clocks_go_back(pivot, url, oracle):
    pivot.open(url, rows=["ts:month"], values=VALUES)
    pivot.choose("All time", "Last 24 hours")
    pivot.compare()
    current, previous = between(*RANGES[2][2:4]), between(*RANGES[2][4:])
    hours = [hour_of("ts")], [hour_of("ts + INTERVAL 24 HOUR")]
    assert_compares(pivot, oracle, current, previous, *hours)

    pivot.choose("Add a row field", "country")
    pivot.click("2025-10-26 02:00 +02:00")
    assert_compares(
        pivot,
        oracle,
        between("2025-10-26 00:00Z", "2025-10-26 01:00Z"),
        between("2025-10-25 00:00Z", "2025-10-25 01:00Z"),
    )


def test_days_meet_the_days_before_in_rows_and_columns(pivot, url, oracle):
    settings = {"range": {"dimension": "ts", "preset": "7d"}, "compares": True}
    current, previous = between(*RANGES[4][2:4]), between(*RANGES[4][4:])
    pivot.open(url, rows=["ts:day", "country"], values=VALUES, **settings)
    assert_compares(pivot, oracle, current, previous, [DAY, "country"], [f"{DAY} + 7", "country"])

    pivot.open(
        url, rows=["country"], columns="ts:day", values=[{"measure": "sum(bytes)", "share": "total"}], **settings
    )
    periods = [oracle.cells(["country"], ["sum(bytes)"], *one) for one in ((DAY, current), (f"{DAY} + 7", previous))]
    shares = [
        {(path, f"{name}, % of total"): n / sums[(), "Total: sum(bytes)"] for (path, name), n in sums.items()}
        for sums in periods
    ]
    assert_agree(pivot.cells(), compared(*shares, is_sum=True))
    assert pivot.texts()[:4] == ["100.0%", "100.0%", "0.0 pp", "0.0%"]


def test_sorting_by_the_change_finds_the_customers_who_have_gone(pivot, url, oracle):
    dates = {"dimension": "ts", "from": "2025-10-25", "to": "2025-10-25"}
    pivot.open(url, rows=["customer"], values=["sum(bytes)"], range=dates, compares=True)
    now, before = (f"sum(bytes) FILTER ({DAY} = '2025-10-{day}')" for day in (25, 24))
    change = f"(coalesce({now}, 0) - coalesce({before}, 0))"
    for part, figure in [("previous", before), ("change %", f"{change} / {before}"), ("change", change)]:
        for direction in ("DESC", "ASC"):
            pivot.click(f"Sort by sum(bytes), {part}")
            assert pivot.paths() == oracle.members(
                f"""SELECT {label("customer")} FROM facts WHERE {between("2025-10-24", "2025-10-26")}
                GROUP BY customer ORDER BY {figure} {direction}, customer LIMIT 200"""
            )
    periods = [oracle.cells(["customer"], ["sum(bytes)"], where=f"{DAY} = '2025-10-{day}'") for day in (25, 24)]
    assert_agree(pivot.cells(), within(compared(*periods, is_sum=True), pivot.paths()))


@pytest.mark.parametrize(
    ("field", "inputs", "bounds"),
    [
        ("ts", ["2025-09-01", "", "2025-09-30", ""], ["2025-08-01", "2025-09-01", "2025-10-01"]),
        ("ts", ["2025-10-26", "", "2025-10-26", "04:00"], ["2025-10-25 19:00", "2025-10-26", "2025-10-26 04:00"]),
        ("month", ["2025-08-15", None, "2025-09-02", None], ["2025-06-01", "2025-08-01", "2025-10-01"]),
        ("week", ["2025-10-08", None, "2025-10-13", None], ["2025-09-22", "2025-10-06", "2025-10-20"]),
    ],
)
def test_a_custom_range_widens_to_whole_periods(pivot, url, oracle, field, inputs, bounds):
    pivot.open(url, rows=["country"], values=VALUES)
    pivot.click("All time")
    pivot.popup.get_by_label("Field").select_option(field)
    for name, text in zip(["From", "From, time", "To", "To, time"], inputs, strict=True):
        if text:
            pivot.popup.get_by_label(name, exact=True).fill(text)
    pivot.click("Apply")
    pivot.compare()
    assert_compares(pivot, oracle, between(*bounds[1:]), between(*bounds[:2]))


def test_a_range_can_end_now_and_moves_with_the_clock(pivot, url, oracle):
    pivot.page.clock.set_fixed_time("2025-10-26T00:29:10Z")
    pivot.open(url, rows=["country"], values=VALUES, range={"dimension": "ts", "preset": "1h"})
    pivot.click("Now")
    assert pivot.text("#bounds") == "2025-10-26 01:30 to 2025-10-26 02:30 +02:00"
    where = between("2025-10-25 23:30Z", "2025-10-26 00:30Z")
    assert_agree(pivot.cells(), oracle.cells(["country"], VALUES, where=where))

    pivot.page.clock.set_fixed_time("2025-12-01T12:00:00Z")
    pivot.page.get_by_text("No rows match this view.").wait_for()
    assert pivot.text("#bounds") == "2025-12-01 12:01 to 2025-12-01 13:01"


def points_of(pivot, selector):
    """Returns a path's command, x and y for each point."""
    outline = pivot.page.get_attribute(f"#charts {selector}", "d")
    return [(command, float(x), float(y)) for command, x, y in re.findall(r"([ML])([\d.]+),([\d.]+)", outline)]


def numbers_at(pivot, heights):
    """Reads heights off the chart's vertical axis."""
    lines = pivot.page.locator("#charts .grid").evaluate_all(
        "all => all.map((line) => [line.y1.baseVal.value, +line.nextSibling.textContent])"
    )
    return np.interp(heights, *zip(*reversed(lines), strict=True))


def test_lines_have_the_numbers_and_break_at_empty_periods(pivot, url, oracle):
    def medians(where):
        return dict(oracle.rows(f"SELECT day(ts), median(ms) FROM facts WHERE {where} GROUP BY 1 ORDER BY 1"))

    settings = {"rows": ["ts:day"], "values": ["median(ms)"], "range": {"dimension": "ts", "preset": "7d"}}
    pivot.open(url, **settings, compares=True, sort={"value": "median(ms)", "part": "current"})
    for selector, bounds, commands in [("series-0", RANGES[4][2:4], "MLMLLL"), ("previous", RANGES[4][4:], "MLLLLLL")]:
        drawn, xs, ys = zip(*points_of(pivot, f".line.{selector}"), strict=True)
        expected = medians(between(*bounds))
        assert "".join(drawn) == commands
        assert numbers_at(pivot, ys) == pytest.approx([*expected.values()], abs=0.05)
        assert np.diff(xs) / (xs[1] - xs[0]) == pytest.approx(np.diff([*expected]), abs=0.01)

    pivot.open(url, **settings, columns="country")
    names = pivot.page.locator("#legend li").all_text_contents()
    assert sorted(names) == ["DE", "JP", "NO", "NULL"]
    _, xs, ys = zip(*points_of(pivot, f".line.series-{names.index('JP')}"), strict=True)
    expected = medians(f"{between(*RANGES[4][2:4])} AND country = 'JP'")
    assert numbers_at(pivot, ys) == pytest.approx([*expected.values()], abs=0.05)

    chart, last = pivot.page.locator("#charts svg"), {"x": xs[-1], "y": 50}
    chart.hover(position=last)
    assert f"JP{expected[26]:.2f}" in pivot.text("#tooltip")
    chart.click(position=last)
    pivot.wait()
    assert_agree(pivot.cells(), oracle.cells([hour_of("ts")], ["median(ms)"], "country", f"{DAY} = '2025-10-26'"))


@pytest.mark.parametrize(
    ("level", "period", "text", "where"),
    [
        ("ts:hour", "epoch(ts) // 3600", hour_of("ts"), "ts >= '2025-09-27'"),
        ("ts:day", f"{DAY} - DATE '2000-01-01'", DAY, "true"),
        ("week:week", f"({DAY} - DATE '2000-01-03') // 7", "CAST(date_trunc('week', ts) AS DATE)", "true"),
        ("month:month", "month(ts)", "strftime(ts, '%Y-%m')", "true"),
    ],
)
def test_bars_have_a_true_time_axis_beyond_the_tables_rows(pivot, url, oracle, level, period, text, where):
    last_month = {"dimension": "ts", "preset": "30d"} if where != "true" else None
    pivot.open(url, rows=[level], values=["median(ms)"], range=last_month)
    pivot.click("Bars")
    outline = pivot.page.get_attribute("#charts .mark", "d")
    lefts, tops, widths = np.array(re.findall(r"M([\d.]+),[\d.]+V([\d.]+)h([\d.]+)", outline), float).T
    query = f"SELECT floor({period}), {label(text)}, median(ms) FROM facts WHERE {where} GROUP BY ALL ORDER BY 1"
    periods, texts, medians = zip(*oracle.rows(query), strict=True)
    xs = lefts + widths / 2
    assert xs == pytest.approx(np.interp(periods, [periods[0], periods[-1]], xs[[0, -1]]), abs=0.05)
    assert numbers_at(pivot, tops) == pytest.approx(medians, abs=0.1)

    labels = pivot.page.locator("#charts text[text-anchor=middle]")
    placed = dict(labels.evaluate_all("all => all.map((one) => [one.textContent, +one.getAttribute('x')])"))
    starts = {text.removesuffix(" 00:00"): x for text, x in zip(texts, xs, strict=True)}
    known = placed.keys() & starts.keys()
    assert len(known) >= 3
    assert [placed[text] for text in known] == pytest.approx([starts[text] for text in known], abs=0.05)


def test_other_rows_get_horizontal_bars_that_stack_by_column(pivot, url, oracle):
    pivot.open(url, rows=["customer"], columns="country", values=["count(*)"])
    bars = pivot.page.locator(".ranking > div").evaluate_all(
        """all => all.map(({ children: [name, track] }) =>
            [name.textContent, [...track.children].map((part) => part.style.width)])"""
    )
    largest = oracle.rows(
        f"SELECT {label('customer')}, count(*) FROM facts GROUP BY customer ORDER BY 2 DESC, customer"
    )
    assert [name for name, _ in bars] == [name for name, _ in largest[:10]]
    counts, countries = oracle.cells(["customer"], ["count(*)"], "country"), pivot.page.locator("#legend li")
    for name, widths in bars:
        parts = [counts.get(((name,), f"{country}: count(*)"), 0) for country in countries.all_text_contents()]
        assert [float(width[:-1]) / 100 * largest[0][1] for width in widths] == pytest.approx(parts, abs=0.01)


def test_a_narrow_time_axis_has_several_labels_that_are_apart(pivot, url):
    pivot.page.set_viewport_size({"width": 390, "height": 800})
    labels = pivot.page.locator("#charts text[text-anchor=middle]")
    for level, preset in [("minute", "1h"), ("day", "7d"), ("day", "30d"), ("month", "4q"), ("hour", "24h")]:
        pivot.open(url, rows=[f"ts:{level}"], values=["count(*)"], range={"dimension": "ts", "preset": preset})
        boxes = [one.bounding_box() for one in labels.all()]
        edges = [edge for box in boxes for edge in (box["x"], box["x"] + box["width"])]
        assert len(boxes) >= 2
        assert edges == sorted(edges)
    assert labels.all_text_contents() == ["10-25 18:00", "10-26 02:00", "10-26 11:00"]


def test_the_fields_fold_away_on_a_narrow_screen(pivot, url):
    page = pivot.page
    pivot.open(url, rows=["ts:hour"], values=["count(*)"], range={"dimension": "ts", "preset": "24h"}, compares=True)
    assert page.is_hidden("#fold")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#chart-card").bounding_box()["y"] < 200
    page.click("#fold")
    pivot.choose("Add a column field", "country")
    assert pivot.button("Add a filter").is_visible()
    page.click("#fold")
    assert pivot.button("Add a filter").is_hidden()
    assert pivot.text("#fold span") == "Last 24 hours, compared · ts (hour) \u00d7 country · count(*)"
