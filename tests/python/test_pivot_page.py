"""The pivot page in Chromium, against pandas."""

import csv
import datetime
import io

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
