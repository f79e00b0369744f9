"""The pivot page in Chromium, against pandas."""

import csv
import datetime
import io
import itertools

import numpy as np
import pandas as pd
import pytest

import orefold as of
from processes import serving, wait_until

ODD_NAMES = ["<script>alert(1)</script>", "=1+1", 'O\'Neil, "Ann"', "-2+3"]


@pytest.fixture(scope="module")
def sales():
    random, rows = np.random.default_rng(0), 3000
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(random.integers(8 * 24, size=rows), "h"),
            "shop": random.choice([*ODD_NAMES, None], rows),
            'a "size"': random.choice([0.5, 2, np.inf], rows),
            "item": random.integers(300, size=rows),
            "open": random.random(rows) < 0.5,
            "n": random.integers(-50, 100, rows),
        }
    )


@pytest.fixture(scope="module")
def url(sales, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "sales.cube"
    of.Cube.build(sales, ["at:hour", *sales.columns[1:-1]], ["n"], folder)
    with serving(folder) as address:
        yield address


def shown(page):
    """By row and column."""
    top, *rows = page.eval_on_selector_all(
        "#grid tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    ) or [[]]
    return {
        (row[0], name): int(cell.replace(",", ""))
        for row in rows
        for name, cell in zip(top[1:], row[1:], strict=True)
        if cell
    }


def pivot(rows, columns, values):
    cells = pd.DataFrame({"row": rows, "column": columns, "value": values}).fillna("NULL")
    parts = [cells, cells.assign(row="Total"), cells.assign(column="Total"), cells.assign(row="Total", column="Total")]
    return pd.concat(parts).astype({"row": str, "column": str}).groupby(["row", "column"]).value.sum().to_dict()


def expect(page, cells):
    try:
        wait_until(lambda: shown(page) == cells, 20)
    finally:
        assert (page.text_content("#error"), shown(page)) == ("", cells)


def test_picking_drilling_and_going_back(page, url, sales):
    days = sales["at"].dt.strftime("%Y-%m-%d")
    page.goto(url)
    expect(page, pivot(days, sales.shop, 1))
    assert page.locator("#chart rect").count() == 8 * 5
    assert "GROUP BY CUBE" in page.text_content("#sql")

    page.select_option("#measure", "sum(n)")
    expect(page, pivot(days, sales.shop, sales.n))
    page.get_by_role("button", name="2026-01-03").click()
    day = sales[days == "2026-01-03"]
    hours = day["at"].dt.strftime("%Y-%m-%d %H:%M")
    expect(page, pivot(hours, day.shop, day.n))

    for name in (ODD_NAMES[2], "NULL"):
        page.get_by_role("button", name=name, exact=True).click()
        shop = day[day.shop.fillna("NULL") == name]
        sizes = shop['a "size"'].map({0.5: "0.5", 2: "2.0", np.inf: "Infinity"})
        expect(page, pivot(hours[shop.index], sizes, shop.n))
        page.go_back()
        expect(page, pivot(hours, day.shop, day.n))

    page.get_by_label("Remove the filter on at (day)").click()
    page.select_option("#rows", "open")
    expect(page, pivot(sales.open.astype(str).str.lower(), sales.shop, sales.n))
    page.click("#swap")
    page.reload()
    expect(page, pivot(sales.shop, sales.open.astype(str).str.lower(), sales.n))


def at_once(page, steps):
    """Runs the steps in one task of the browser, so that no event or answer can come between them."""
    page.evaluate(f"""() => {{
        const click = (selector) => document.querySelector(selector).click();
        const choose = (id, value) => {{
            const select = Object.assign(document.getElementById(id), {{ value }});
            select.dispatchEvent(new Event("change"));
        }};
        {steps}
    }}""")


def test_quick_changes_all_apply(page, url, sales):
    days, is_open = sales["at"].dt.strftime("%Y-%m-%d"), sales.open.astype(str).str.lower()
    page.goto(url)
    expect(page, pivot(days, sales.shop, 1))

    # The click lands on the table of the view before.
    at_once(page, "choose('measure', 'sum(n)'); click('#swap'); click('#grid tbody button');")
    day = sales[days == "2026-01-01"]
    expect(page, pivot(day.shop, day["at"].dt.strftime("%Y-%m-%d %H:%M"), day.n))

    at_once(page, "click('.chip button + button'); choose('columns', 'open'); click('#swap');")
    expect(page, pivot(is_open, sales.shop, sales.n))
    assert page.locator(".chip").count() == 0
    page.go_back()
    expect(page, pivot(sales.shop, is_open, sales.n))
    page.reload()
    expect(page, pivot(sales.shop, is_open, sales.n))


def test_a_late_list_of_members_does_not_reach_the_next_filter(page, url):
    page.goto(url)
    page.wait_for_selector("#grid table")
    held = []
    page.route("**/api/query", lambda route: route.continue_() if held else held.append(route))
    page.select_option("#add-filter", "shop")
    page.click("#cancel")
    page.select_option("#add-filter", "open")
    page.wait_for_selector("#members label")
    with page.expect_request_finished(lambda request: request == held[0].request):
        held[0].continue_()
    page.evaluate("async () => { await (await fetch('api/info')).text(); }")  # The page has read the answer by then.
    assert page.locator("#members label").count() == 2


@pytest.mark.parametrize(
    ("grain", "frequency", "layout"),
    [("minute", "min", "%Y-%m-%d %H:%M"), ("week", "W-MON", "%Y-%m-%d"), ("month", "MS", "%Y-%m")],
)
def test_the_chart_has_a_true_time_axis(page, tmp_path, grain, frequency, layout):
    periods = pd.date_range("1969-12-31 23:50", periods=50, freq=frequency, normalize=grain != "minute")
    present = [*range(12), *range(42, 50)]
    of.Cube.build(pd.DataFrame({"at": [*periods[present], pd.NaT]}), [f"at:{grain}"], [], tmp_path / "gap.cube")
    with serving(tmp_path / "gap.cube") as address:
        page.goto(address)
        page.wait_for_selector("#grid table")
        page.select_option("#rows", f"at ({grain})")
        page.get_by_text(f"count(*) by at ({grain})").wait_for()
        *bars, null = page.eval_on_selector_all(
            "#chart rect", "all => all.map(bar => bar.x.baseVal.value + bar.width.baseVal.value / 2)"
        )
        labels = dict(
            page.eval_on_selector_all(
                "#chart text[text-anchor=middle]", "all => all.map(one => [one.textContent, +one.getAttribute('x')])"
            )
        )
    slot = bars[1] - bars[0]
    expected = dict(zip(periods.strftime(layout), itertools.count(bars[0], slot)))
    assert bars == pytest.approx([bars[0] + slot * period for period in present], abs=0.1)
    assert labels.pop("NULL") == pytest.approx(null, abs=0.1)
    assert null > bars[-1] + slot
    assert len(labels) >= 3
    assert labels == pytest.approx({text: expected[text] for text in labels}, abs=0.1)


def test_the_time_axis_goes_on_where_the_clocks_are_set_back(page, tmp_path):
    minutes = pd.date_range("2025-10-26 00:40Z", periods=40, freq="min").tz_convert("Europe/Oslo")
    of.Cube.build(pd.DataFrame({"at": minutes}), ["at:minute"], [], tmp_path / "autumn.cube")
    with serving(tmp_path / "autumn.cube") as address:
        page.goto(address)
        page.wait_for_selector("#grid table")
        page.select_option("#rows", "at (minute)")
        page.get_by_text("count(*) by at (minute)").wait_for()
        bars = page.eval_on_selector_all("#chart rect", "all => all.map(bar => bar.x.baseVal.value)")
        labels = page.locator("#chart text[text-anchor=middle]").all_text_contents()
    assert bars[1] > bars[0]
    assert bars == pytest.approx([bars[0] + (bars[1] - bars[0]) * at for at in range(40)], abs=0.1)
    assert labels == [text for text in minutes.strftime("%Y-%m-%d %H:%M") if text in labels]
    assert len(labels) >= 3


def test_lost_rows_and_bad_lines_are_shown_without_a_follower(page, url):
    info = page.request.get(f"{url}api/info").json()
    info = {key: value for key, value in info.items() if key not in ("bad_lines", "losses")}
    page.route("**/api/info", lambda route: route.fulfill(json=info))
    page.goto(url)
    page.wait_for_selector("#grid table")
    assert page.locator("#missing").is_hidden()

    info |= {"bad_lines": 1234, "losses": []}
    page.get_by_text("1,234 bad lines set aside").wait_for()
    info |= {"bad_lines": 0, "losses": ["The end of a.csv is gone.", f"The end of {ODD_NAMES[0]} is gone."]}
    page.wait_for_selector("#losses li")
    assert page.locator("#losses li").all_text_contents() == info["losses"][::-1]
    assert page.locator("#bad-lines").is_hidden()


@pytest.mark.parametrize(
    ("level", "members", "is_member"),
    [
        ("shop", ["=1+1", "NULL"], lambda rows: rows.shop.isna() | (rows.shop == "=1+1")),
        ("shop", ["=1+1"], lambda rows: rows.shop == "=1+1"),
        ("shop", ["NULL"], lambda rows: rows.shop.isna()),
        ('a "size"', ["Infinity", "0.5"], lambda rows: rows['a "size"'] != 2),
        ("open", ["true"], lambda rows: rows.open),
    ],
)
def test_filters_keep_and_leave_out(page, url, sales, level, members, is_member):
    page.goto(url)
    page.wait_for_selector("#grid table")
    page.select_option("#add-filter", level)
    for member in members:
        page.locator("#members label").filter(has=page.get_by_text(member, exact=True)).get_by_role("checkbox").check()
    for button, rows in (("Keep only", sales[is_member(sales)]), ("Leave out", sales[~is_member(sales)])):
        page.get_by_role("button", name=button).click()
        expect(page, pivot(rows["at"].dt.strftime("%Y-%m-%d"), rows.shop, 1))
        page.locator(".chip button").first.click()


def test_a_long_axis_is_cut_but_totals_and_the_download_are_whole(page, url, sales):
    page.goto(url)
    page.wait_for_selector("#grid table")
    page.select_option("#rows", "item")
    page.wait_for_selector("#cut")
    whole, cells = pivot(sales["item"], sales.shop, 1), shown(page)
    assert page.locator("#grid tbody tr").count() == 200
    assert cells.items() <= whole.items()
    assert cells["Total", "Total"] == len(sales)

    with page.expect_download() as started:
        page.click("#download")
    top, *rows = csv.reader(io.StringIO(started.value.path().read_text("utf-8-sig")))
    assert set(top[1:]) == {ODD_NAMES[0], "'=1+1", ODD_NAMES[2], "'-2+3", "", "Total"}
    names = [name.removeprefix("'") or "NULL" for name in top[1:]]
    assert {
        (row[0], name): int(cell) for row in rows for name, cell in zip(names, row[1:], strict=True) if cell
    } == whole


def test_it_refreshes_as_rows_arrive_and_keeps_every_digit(page, tmp_path):
    today = datetime.date(2026, 1, 31)
    (log := tmp_path / "log.csv").write_text(f"day,n\n{today},{2**53}\n")
    with serving(tmp_path / "log.cube", "--follow", log, "--dimensions", "day", "--measures", "n") as address:
        page.goto(address)
        page.wait_for_selector("#grid table")
        page.select_option("#measure", "sum(n)")
        with log.open("a") as file:
            file.write(f"{today},1\nbad\n")
        expect(page, {(str(today), "sum(n)"): 2**53 + 1, ("Total", "sum(n)"): 2**53 + 1})
        assert page.text_content("#bad-lines") == "1 bad line set aside"
    page.get_by_text("No answer from the server").wait_for()
