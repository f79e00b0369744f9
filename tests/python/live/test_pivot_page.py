"""The pivot page's table, filters, address and SQL editor in Chromium, against DuckDB on the raw rows."""

import decimal
import json
import re
import urllib.parse

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from pivot_driver import PivotPage, address_of, number_of
from pivot_oracle import PivotOracle, assert_agree, compared, label, within
from processes import serving

LONG_NAME = f"https://example.org/{'downloads/' * 14}file.tar.gz"
SHOPS = ["<script>alert(1)</script>", "=1+1", 'O\'Neil, "Ann"', "-2+3", "100%_off\\", "Øst\0", LONG_NAME]
SIZE = 'a "size"'
SIZE_SQL = '''replace(replace(CAST("a ""size""" AS VARCHAR), 'inf', 'Infinity'), 'nan', 'NaN')'''
DAY = "CAST(ts AS DATE)"
ITEMS = 700


@pytest.fixture(scope="module")
def sales():
    random, rows = np.random.default_rng(0), 4000
    return pa.table(
        {
            "ts": np.datetime64("2026-01-01", "us") + random.integers(8 * 1440, size=rows).astype("m8[m]"),
            "shop": random.choice([*SHOPS, None], rows).tolist(),
            SIZE: random.choice([0.1 + 0.2, 2, np.inf, np.nan], rows),
            "item": random.integers(ITEMS, size=rows),
            "open": pa.array(random.random(rows) < 0.5, mask=random.random(rows) < 0.1),
            "serial": 2**53 + random.integers(3, size=rows),
            "n": random.integers(-100, 50, rows),
            "ms": pa.array(random.exponential(80, rows), mask=random.random(rows) < 0.1),
            "buyer": random.integers(400, size=rows),
            "big": 2**60 + random.integers(1000, size=rows),
            "price": [decimal.Decimal(int(units)).scaleb(-3) for units in random.integers(10**17, size=rows)],
        }
    )


@pytest.fixture(scope="module")
def oracle(sales):
    return PivotOracle(sales)


@pytest.fixture(scope="module")
def url(sales, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "sales.cube"
    measures = ["n", "ms", "median(ms)", "count(distinct buyer)", "corr(n, ms)", "big", "price"]
    cube = of.Cube.build(sales, ["ts:hour", *sales.column_names[1:6]], measures, folder)
    cube.add_table("items", {"item": list(range(ITEMS)), "aisle": [item // 100 for item in range(ITEMS)]})
    with serving(folder, "--max-rows", 2500) as address:
        yield address


@pytest.fixture
def pivot(page):
    return PivotPage(page)


def test_picking_drilling_and_going_back(pivot, url, oracle):
    pivot.open(url)
    assert_agree(pivot.cells(), oracle.cells([DAY], ["count(*)"], "shop"))

    pivot.click("2026-01-03")
    hour, day = "strftime(ts, '%Y-%m-%d %H:00')", f"{DAY} = '2026-01-03'"
    for name, shop in ((SHOPS[2], f"shop = $${SHOPS[2]}$$"), ("NULL", "shop IS NULL")):
        pivot.click(name)
        assert_agree(pivot.cells(), oracle.cells([hour], ["count(*)"], SIZE_SQL, f"{day} AND {shop}"))
        pivot.back()
        assert_agree(pivot.cells(), oracle.cells([hour], ["count(*)"], "shop", day))

    pivot.click("Remove the filter on ts (day)")
    pivot.choose("ts (hour)", "open")
    pivot.click("Swap rows and columns")
    pivot.page.reload()
    pivot.wait()
    assert_agree(pivot.cells(), oracle.cells(["shop"], ["count(*)"], "open"))


def test_subtotals_of_ratios_quantiles_and_distinct_counts(pivot, url, oracle):
    pivot.open(url, rows=["shop"], columns=SIZE, values=["avg(ms)"])
    pivot.choose("Add a row field", "open")
    values = {
        "median(ms)": "median(ms)",
        "p95(ms)": "quantile_cont(ms, 0.95)",
        "count(DISTINCT buyer)": "count(DISTINCT buyer)",
        "count(DISTINCT item)": "count(DISTINCT item)",
        "corr(n, ms)": "corr(n, ms)",
    }
    for value in values:
        pivot.add_value(value)
    pivot.add_value("sum(n)", per="count(DISTINCT buyer)")
    values |= {value: value for value in ("avg(ms)", "sum(n) / count(DISTINCT buyer)")}
    assert_agree(pivot.cells(), oracle.cells(["shop", "open"], values, SIZE_SQL))
    assert {("NULL",), ("NULL", "NULL")} <= set(pivot.paths())


def test_rows_collapse_expand_move_and_drill_down(pivot, url, oracle):
    whole = oracle.cells(["open", "shop", "serial"], ["sum(n)"])

    def assert_shows(is_shown):
        assert_agree(pivot.cells(), within(whole, [path for path, _ in whole if is_shown(path)]))

    pivot.open(url, rows=["open", "shop", "serial"], values=["sum(n)"])
    assert_shows(lambda path: len(path) <= 2)
    pivot.click("Collapse false")
    pivot.click("Expand =1+1")
    assert_shows(lambda path: len(path) == 1 or path[:2] == ("true", "=1+1") or (len(path) == 2 and path[0] != "false"))
    pivot.click("Expand all")
    assert_shows(lambda path: True)
    pivot.click("Collapse all")
    pivot.click("Expand NULL")
    assert_shows(lambda path: len(path) == 1 or (len(path) == 2 and path[0] == "NULL"))

    pivot.click(SHOPS[0])
    where = f"open IS NULL AND shop = '{SHOPS[0]}'"
    assert_agree(pivot.cells(), oracle.cells(["serial"], ["sum(n)"], where=where))
    pivot.back()
    pivot.click("Move shop up")
    pivot.click("Remove serial from the rows")
    pivot.click("Expand all")
    assert_agree(pivot.cells(), oracle.cells(["shop", "open"], ["sum(n)"]))


def test_sorting_ranks_all_members(pivot, url, oracle):
    def ranked(order):
        return oracle.members(f"SELECT {label('item')} FROM facts GROUP BY item ORDER BY {order}, item LIMIT 200")

    pivot.open(url, rows=["item"], columns="open", values=["sum(n)", "count(*)"])
    assert pivot.paths() == ranked("sum(n) DESC")
    for name, figure in [
        ("Total: count(*)", "count(*)"),
        ("NULL: sum(n)", "sum(n) FILTER (open IS NULL)"),
        ("true: count(*)", "nullif(count(*) FILTER (open), 0)"),
    ]:
        for direction in ("DESC", "ASC"):
            pivot.click(f"Sort by {name}")
            assert pivot.paths() == ranked(f"{figure} {direction}")
    assert pivot.page.get_attribute("th[aria-sort]", "aria-sort") == "ascending"
    assert_agree(pivot.cells(), within(oracle.cells(["item"], ["sum(n)", "count(*)"], "open"), pivot.paths()))

    for order in ("item", "item DESC", "sum(n) DESC"):
        pivot.click("Sort by item")
        assert pivot.paths() == ranked(order)


def test_each_level_has_its_own_limit(pivot, url, oracle):
    def worst(shop, limit):
        query = f"SELECT {label('item')} FROM facts WHERE {label('shop')} = ? GROUP BY item ORDER BY sum(n), item"
        return [(shop,), *[(shop, item) for (item,) in oracle.members(query, shop)[:limit]]]

    sort = {"value": "sum(n)", "part": "current", "descending": False}
    pivot.open(url, rows=["shop", "item"], values=["sum(n)"], sort=sort)
    shops = oracle.rows(f"SELECT {label('shop')}, count(DISTINCT item) FROM facts GROUP BY 1 ORDER BY sum(n)")
    assert pivot.paths() == [path for shop, _ in shops for path in worst(shop, 50)]
    notes = pivot.page.locator(".more span").all_text_contents()
    assert notes == [f"{items - 50} more of item" for _, items in shops]

    pivot.click("Show more")
    assert pivot.paths() == [path for at, (shop, _) in enumerate(shops) for path in worst(shop, 50 if at else 150)]
    assert_agree(pivot.cells(), within(oracle.cells(["shop", "item"], ["sum(n)"]), pivot.paths()))


def test_long_axes_are_cut_but_totals_are_whole(pivot, url, oracle):
    pivot.open(url, rows=["item", "shop"], columns="ts:hour", values=["avg(n)"])
    hour = "strftime(ts, '%Y-%m-%d %H:00')"
    whole = within(oracle.cells(["item", "shop"], ["avg(n)"], hour), pivot.paths())
    assert_agree(pivot.cells(), {key: number for key, number in whole.items() if key[1] >= "2026-01-08"})
    [(items,)] = oracle.rows("SELECT count(DISTINCT item) FROM facts")
    assert pivot.text("#table-note") == (
        f"The table has the largest 50 of {items} members of item, and the latest 24 of 192 members of ts (hour). "
        "Totals and the download cover all members."
    )


@pytest.mark.parametrize(
    ("share", "whole", "divisor"),
    [
        ("total", lambda path, name: ((), "Total: sum(n)"), "(SELECT sum(n) FROM facts)"),
        ("row", lambda path, name: (path, "Total: sum(n)"), "nullif(sum(n), 0)"),
        ("column", lambda path, name: ((), name), "(SELECT sum(n) FROM facts WHERE open)"),
    ],
)
def test_shares_and_sorting_by_them(pivot, url, oracle, share, whole, divisor):
    pivot.open(url, rows=["item"], columns="open", values=["count(*)"])
    pivot.add_value("sum(n)", share=f"% of {share}")
    pivot.click("Remove count(*)")
    pivot.click(f"Sort by true: sum(n), % of {share}")
    order = f"sum(n) FILTER (open) / {divisor} DESC, item"  # The totals are negative, which turns the order round.
    assert pivot.paths() == oracle.members(f"SELECT {label('item')} FROM facts GROUP BY item ORDER BY {order}")[:200]
    sums = within(oracle.cells(["item"], ["sum(n)"], "open"), pivot.paths())
    shares = {(path, f"{name}, % of {share}"): n / sums[whole(path, name)] for (path, name), n in sums.items()}
    assert_agree(pivot.cells(), shares)
    assert pivot.texts()[0] == "100.0%"


def test_long_integers_and_decimals_keep_every_digit(pivot, url, oracle):
    serial = str(2**53 + 1)
    pivot.open(url, rows=["serial"], values=["sum(big)", "sum(price)", "max(big)"])
    [numbers] = oracle.rows(f"SELECT sum(big), sum(price), max(big) FROM facts WHERE serial = {serial}")
    assert pivot.texts(serial) == [f"{number:,}" for number in numbers]
    assert [serial, *map(str, numbers)] in pivot.download()
    pivot.click(serial)
    assert pivot.texts() == [f"{number:,}" for number in numbers]


@pytest.mark.parametrize(
    ("level", "members", "condition"),
    [
        ("shop", ["=1+1", "NULL"], "shop = '=1+1' OR shop IS NULL"),
        ("shop", [SHOPS[5]], "shop LIKE 'Øst%'"),
        ("shop", ["NULL"], "shop IS NULL"),
        (SIZE, ["NaN", "Infinity", str(0.1 + 0.2)], '"a ""size""" <> 2'),
        ("open", ["true"], "open"),
        ("ts (week)", ["2026-01-05"], "ts >= '2026-01-05'"),
    ],
)
def test_filters_include_and_exclude(pivot, url, oracle, level, members, condition):
    pivot.open(url, rows=["shop"], values=["sum(n)"])
    pivot.choose("Add a filter", level)
    listed = [member for member, _ in pivot.search("")]
    for member in members:
        pivot.popup.get_by_role("checkbox").nth(listed.index(member)).check()
    pivot.click("Apply")
    assert_agree(pivot.cells(), oracle.cells(["shop"], ["sum(n)"], where=condition))

    pivot.page.get_by_role("region", name="Filters").locator(".name").click()
    pivot.click("Exclude")
    pivot.click("Apply")
    assert_agree(pivot.cells(), oracle.cells(["shop"], ["sum(n)"], where=f"({condition}) IS NOT TRUE"))


def test_a_filter_searches_all_members_for_plain_text(pivot, url, oracle):
    def counts(member, where):
        return oracle.rows(f"SELECT {label(member)}, count(*) FROM facts WHERE open AND {where} GROUP BY 1")

    pivot.open(url, rows=["shop"], values=["sum(n)"], filters=[{"level": "open", "values": [True]}])
    pivot.choose("Add a filter", "shop")
    for sought, shop in [("%", "100%"), ("_", "100%"), ("\\", "100%"), ("o'n", "O''N"), ("øST", "Øst"), ("<s", "<s")]:
        assert pivot.search(sought) == counts("shop", f"starts_with(shop, '{shop}')")
    assert pivot.search("' OR true --") == []
    pivot.click("Cancel")

    pivot.choose("Add a filter", "ts (hour)")
    hour = "strftime(ts, '%Y-%m-%d %H:00')"
    assert pivot.search("01-02 1") == sorted(counts(hour, "day(ts) = 2 AND hour(ts) BETWEEN 10 AND 19"), reverse=True)
    pivot.click("Cancel")

    pivot.choose("Add a filter", "item")
    assert len(pivot.search("")) == 100
    found, has_58 = pivot.search("58"), "CAST(item AS VARCHAR) LIKE '%58%'"
    assert (found[0][0], sorted(found)) == ("58", sorted(counts("item", has_58)))
    pivot.click("Select listed")
    pivot.click("Apply")
    assert_agree(pivot.cells(), oracle.cells(["shop"], ["sum(n)"], where=f"open AND {has_58}"))


def test_the_download_has_all_rows_beyond_the_servers_limit_and_guards_formulas(pivot, url, oracle):
    pivot.open(url, rows=["shop", "item"], columns="open", values=["sum(n)", "avg(ms)"], depth=1)
    head, *lines = pivot.download()
    assert len(lines) > 2500
    assert head[:3] == ["shop", "item", "Depth"]
    assert {line[0] for line in lines} == {"", "Total", *(f"'{one}" if one[0] in "=-" else one for one in SHOPS)}
    cells = {
        ((shop.removeprefix("'") or "NULL", item)[: int(depth)], name): number_of(text)
        for shop, item, depth, *texts in lines
        for name, text in zip(head[3:], texts, strict=True)
        if text
    }
    assert_agree(cells, oracle.cells(["shop", "item"], ["sum(n)", "avg(ms)"], "open"))


def test_the_sql_can_be_edited(pivot, url, oracle):
    def result():
        rows = pivot.page.locator("#table tbody tr")
        return rows.evaluate_all("rows => rows.map((row) => [...row.cells].map((cell) => cell.title))")

    def run(query):
        pivot.page.fill("#sql", query)
        pivot.page.press("#sql", "Control+Enter")
        pivot.wait()

    pivot.open(url, rows=["serial"], values=["sum(n)"], sort={"value": "sum(n)", "part": "current"})
    pivot.click("SQL")
    pivot.page.get_by_role("heading", name="4 rows").wait_for()
    query = "SELECT serial, GROUPING(serial), sum(n) FROM facts GROUP BY ROLLUP (serial) ORDER BY 2 DESC, 3"
    assert result() == [["" if one is None else str(one) for one in row] for row in oracle.rows(query)]

    run("SELECT aisle, '=' || aisle AS \"<b>\", sum(n) FROM facts JOIN items USING (item) GROUP BY ALL ORDER BY 1")
    sums = oracle.rows("SELECT item // 100, sum(n) FROM facts GROUP BY 1 ORDER BY 1")
    assert result() == [[str(aisle), f"={aisle}", str(n)] for aisle, n in sums]
    assert pivot.download()[1:] == [[str(aisle), f"'={aisle}", str(n)] for aisle, n in sums]

    run("SELECT median(n) FROM facts")
    assert "The cube does not keep this aggregate." in pivot.text("#error")
    pivot.back()
    pivot.page.reload()
    pivot.wait()
    assert "JOIN items" in pivot.page.input_value("#sql")
    assert len(result()) == len(sums)
    pivot.click("Pivot")
    assert_agree(pivot.cells(), oracle.cells(["serial"], ["sum(n)"]))


def test_a_link_with_one_row_field_and_one_measure(pivot, url, oracle):
    filters = [{"level": "ts:day", "values": ["2026-01-02 00:00:00"], "excludes": True}]
    settings = {"rows": "ts:day", "columns": "open", "measure": "count(DISTINCT buyer)", "filters": filters}
    pivot.open(f"{url}#{urllib.parse.quote(json.dumps(settings))}")
    assert_agree(pivot.cells(), oracle.cells([DAY], ["count(DISTINCT buyer)"], "open", "day(ts) <> 2"))
    assert pivot.button("Bars").get_attribute("aria-pressed") == "true"


def test_a_damaged_link_opens_the_first_view(pivot, url, oracle):
    first = oracle.cells([DAY], ["count(*)"], "shop")
    values = ["sum(n)"]
    for address in [
        f"{url}#%7B%",
        address_of(url, rows=["gone"], values=values),
        address_of(url, values=["1; DROP TABLE facts"]),
        address_of(url, values=values, filters=[{"level": "item", "values": [{}]}]),
        address_of(url, values=values, range={"dimension": "ts", "from": "'", "to": "'"}),
    ]:
        pivot.open(address)
        assert_agree(pivot.cells(), first)


def test_quick_changes_all_apply(pivot, url, oracle):
    pivot.open(url, rows=["ts:day"], columns="shop", values=["count(*)", "sum(n)"])
    # No answer can come between these steps, so the last click lands on the table of the first view.
    pivot.page.evaluate("""() => {
        for (const name of ["Remove count(*)", "Swap rows and columns"]) {
            document.querySelector(`[aria-label="${name}"]`).click();
        }
        document.querySelector("#table tbody button").click();
    }""")
    pivot.wait()
    assert_agree(pivot.cells(), oracle.cells(["shop"], ["sum(n)"], "strftime(ts, '%Y-%m-%d %H:00')", "day(ts) = 1"))


def test_superseded_requests_are_aborted(pivot, url, oracle):
    def supersede(start, replace):
        with pivot.page.expect_request("**/api/query*") as first:
            pivot.page.route("**/api/query*", lambda route: None, times=1)
            start()
        with pivot.page.expect_event("requestfailed", lambda request: request == first.value):
            replace()

    pivot.open(url, rows=["shop"], values=["sum(n)"])
    supersede(pivot.button("Sort by shop").click, lambda: pivot.choose("shop", "open"))
    assert_agree(pivot.cells(), oracle.cells(["open"], ["sum(n)"]))
    supersede(lambda: pivot.choose("Add a filter", "shop"), lambda: pivot.search("=1"))
    assert pivot.popup.get_by_role("checkbox").count() == 1


def test_the_keyboard_alone_is_enough(pivot, url, oracle):
    def press(*keys):
        for key in keys:
            pivot.page.keyboard.press(key)
        pivot.wait()
        return pivot.page.evaluate("document.activeElement.ariaLabel")

    pivot.open(url, rows=["open"], values=["sum(n)"])
    pivot.button("Add a row field").focus()
    assert press("Enter", "Escape") == "Add a row field"
    assert press("Enter", "ArrowUp", "Enter") == "Add a row field"
    assert_agree(pivot.cells(), oracle.cells(["open", "serial"], ["sum(n)"]))
    pivot.button("Sort by sum(n)").focus()
    assert press("Enter") == "Sort by sum(n)"
    assert press("Tab", "Space").startswith("Expand ")
    assert len(pivot.paths()) == 9
    pivot.button("Remove serial from the rows").focus()
    assert press("Enter") == "Add a row field"
    assert not re.search(r'- (button|switch|img)(?! ")', pivot.page.locator("body").aria_snapshot())  # All have names.


@pytest.mark.parametrize("width", [1400, 390])
def test_long_labels_show_in_full(pivot, url, width):
    pivot.page.set_viewport_size({"width": width, "height": 800})
    filters = [{"level": "shop", "values": [LONG_NAME, "=1+1"]}]
    pivot.open(url, rows=["shop"], columns="open", values=["sum(n)"], filters=filters)
    name = pivot.button(LONG_NAME)
    assert name.evaluate("one => one.scrollWidth <= one.clientWidth && one.scrollHeight <= one.clientHeight")
    assert name.bounding_box()["width"] < width / 2
    assert pivot.page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("value", ["sum(n)", "avg(n)"])
def test_the_change_in_percent_is_empty_below_and_across_zero(pivot, url, oracle, value):
    days, percent = {"dimension": "ts", "from": "2026-01-05", "to": "2026-01-08"}, f"{value}, change %"
    periods = [oracle.cells(["item"], [value], where=where) for where in ("day(ts) > 4", "day(ts) <= 4")]
    expected = compared(*periods, is_sum=value == "sum(n)")
    percents = {path: number for (path, name), number in expected.items() if name == percent}
    assert 0 < len(percents) < 200

    pivot.open(url, rows=["item"], values=[value], range=days, compares=True)
    for descending in (True, False):
        pivot.click(f"Sort by {percent}")
        first = [percents[path] for path in pivot.paths()[: len(percents)]]
        assert first == pytest.approx(sorted(percents.values(), reverse=descending))
    assert_agree(pivot.cells(), within(expected, pivot.paths()))
    assert_agree({(line[0],): number_of(line[-1]) for line in pivot.download()[1:] if line[-1]}, percents)
    colour = "one => getComputedStyle(one).color"
    assert pivot.page.eval_on_selector(".rise", colour) != pivot.page.eval_on_selector("button.member", colour)


def test_the_download_starts_with_the_total_and_is_named_after_the_view(pivot, url, oracle):
    pivot.open(url, rows=["shop"], values=["sum(n)"])
    assert pivot.download()[1] == ["Total", str(oracle.rows("SELECT sum(n) FROM facts")[0][0])]
    days = {"dimension": "ts", "from": "2026-01-05", "to": "2026-01-08"}
    for settings, name in [
        ({"rows": ["shop"], "range": {"dimension": "ts", "preset": "7d"}}, "sum-n-by-shop-last-7-days"),
        ({"rows": ["ts:day"], "columns": SIZE, "values": ["sum(n)", "avg(n)"]}, "by-ts-day-a-size"),
        ({"range": days}, "sum-n-totals-2026-01-05-to-2026-01-08"),
        ({"sql": "SELECT count(*) FROM facts"}, "query"),
    ]:
        pivot.open(url, **{"values": ["sum(n)"]} | settings)
        assert pivot.downloaded_file().suggested_filename == f"sales-{name}.csv"


def test_edited_sql_stays_until_the_views_query_is_asked_for(pivot, url):
    def text_after(name):
        pivot.click(name)
        pivot.page.wait_for_selector("[data-mode=sql] #results[aria-busy=false]")
        return pivot.page.input_value("#sql")

    pivot.open(url, rows=["shop"], values=["sum(n)"])
    assert '"shop"' in text_after("SQL")
    pivot.click("Pivot")
    pivot.choose("shop", "open")
    assert '"open"' in text_after("SQL")

    pivot.page.fill("#sql", query := "SELECT count(*) FROM facts")
    pivot.click("Run")
    for text in (query, "SELECT half"):
        pivot.page.fill("#sql", text)
        pivot.click("Pivot")
        assert (text_after("SQL"), pivot.text("#table td")) == (text, "4,000")

    pivot.click("Pivot")
    pivot.choose("open", "serial")
    assert text_after("SQL") == "SELECT half"
    assert '"serial"' in text_after("Use the view's query")
    pivot.back()
    assert pivot.page.input_value("#sql") == query


def test_columns_and_charts_that_do_not_fit_are_pointed_out(pivot, url):
    values, more = ["count(*)", "sum(n)", "avg(ms)", "max(n)"], pivot.button("More columns")
    pivot.page.set_viewport_size({"width": 1400, "height": 800})
    pivot.open(url, rows=["open"], values=values, range={"dimension": "ts", "preset": "1d"})
    assert more.is_hidden()
    assert (pivot.page.locator("#charts .caption").all_text_contents(), pivot.text("#chart-note")) == (values, "")

    pivot.compare()
    assert pivot.page.is_visible("#table-frame.has-more")
    more.click()
    pivot.page.wait_for_selector("#table-frame:not(.has-more)")
    assert more.is_disabled()
    pivot.click("Earlier columns")
    pivot.page.wait_for_selector("#table-frame.has-more")

    pivot.page.set_viewport_size({"width": 390, "height": 800})
    pivot.page.get_by_text("The chart has no room for sum(n), avg(ms) and max(n).").wait_for()
