"""The pivot page in Chromium with growing, partial, empty, several and protected cubes."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from pivot_driver import PivotPage, address_of
from pivot_oracle import PivotOracle, assert_agree
from processes import serving

QUERIES = [
    "SELECT country, median(ms) FROM facts WHERE ts >= '2026-01-02' GROUP BY country",
    "SELECT customer, sum(bytes) FROM facts GROUP BY customer",
    "SELECT status, hour(ts), count(*) FROM facts GROUP BY ALL",
]


@pytest.fixture(scope="module")
def log():
    """The latest rows are in the hour from 2026-01-15 11:00."""
    random, rows = np.random.default_rng(2), 3000
    return pa.table(
        {
            "ts": np.datetime64("2026-01-01", "us") + random.integers(14 * 1440 + 720, size=rows).astype("m8[m]"),
            "country": random.choice(["DE", "JP", "NO"], rows),
            "customer": random.integers(150, size=rows),
            "status": random.choice([200, 404], rows),
            "bytes": random.integers(1000, size=rows),
            "ms": random.exponential(80, rows),
        }
    )


@pytest.fixture(scope="module")
def oracle(log):
    return PivotOracle(log)


@pytest.fixture(scope="module")
def folder(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubes")
    of.Cube.build(log, queries=QUERIES, path=folder / "report.cube")
    of.Cube.build(log, ["country"], ["bytes", "approx_quantile(ms)"], folder / "a & b.cube")
    of.Cube.build(log.slice(0, 0), ["ts:hour", "country"], ["bytes"], folder / "empty.cube")
    days = [datetime.date(1969, 12, 29) + datetime.timedelta(at) for at in (0, 1, 2, 3, 7, 9)]
    gaps = {"day": [*days, None], "x": [1.0, 2, 3, np.nan, 5, 6, 7], "tiny": [0.00012346] * 7}
    of.Cube.build(gaps, ["day"], ["x", "tiny"], folder / "gaps.cube")
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(*(folder / f"{name}.cube" for name in ("report", "a & b", "empty", "gaps"))) as address:
        yield address


@pytest.fixture
def pivot(page):
    return PivotPage(page)


def test_a_cube_without_a_base_offers_what_it_can_answer(pivot, url, oracle):
    pivot.open(url)
    assert_agree(pivot.cells(), oracle.cells(["CAST(ts AS DATE)"], ["count(*)"], "country"))
    pivot.click("Add a row field")
    assert pivot.popup.locator(":disabled > :first-child").all_text_contents() == ["ts (hour)", "customer", "status"]
    pivot.page.keyboard.press("Escape")

    pivot.click("customer", pivot.page.locator("#cuboids"))
    assert pivot.page.locator("#table button.member").count() == 0
    pivot.click("Add a value")
    assert pivot.popup.get_by_label("Measure").locator("option[value='median(ms)']").get_attribute("disabled") == ""
    pivot.click("Apply")
    assert_agree(pivot.cells(), oracle.cells(["customer"], ["count(*)", "sum(bytes)"]))

    pivot.open(url, rows=["country"], values=["median(ms)"])
    pivot.click("All time")
    assert pivot.button("Last 24 hours").is_disabled()
    pivot.click("Last 7 days")
    pivot.compare()
    assert pivot.text("#bounds") == "2026-01-09 to 2026-01-15"
    [(before,)] = oracle.rows("SELECT median(ms) FROM facts WHERE day(ts) BETWEEN 2 AND 8 AND country = 'JP'")
    assert pivot.cells()[("JP",), "median(ms), previous"] == pytest.approx(before)
    pivot.click("Remove country from the rows")
    assert pivot.cells()[(), "median(ms)"] == oracle.rows("SELECT median(ms) FROM facts WHERE day(ts) >= 9")[0][0]
    pivot.choose("Add a filter", "country")
    query = "SELECT country, count(*) FROM facts WHERE day(ts) >= 9 GROUP BY 1 ORDER BY 2 DESC"
    assert pivot.search("") == oracle.rows(query)

    pivot.open(url, rows=["country", "customer"], values=["count(*)"])
    assert "keeps no cuboid" in pivot.text("#error")
    pivot.click("Remove customer from the rows")
    assert_agree(pivot.cells(), oracle.cells(["country"], ["count(*)"]))


def test_the_choice_of_a_cube_is_in_the_address(pivot, url, oracle):
    pivot.open(url)
    first = pivot.cells()
    pivot.click("report.cube")
    pivot.click("a & b.cube")
    pivot.add_value("max(bytes)")
    pivot.page.reload()
    pivot.wait()
    assert_agree(pivot.cells(), oracle.cells(["country"], ["count(*)", "max(bytes)"]))
    pivot.back()
    pivot.back()
    assert pivot.cells() == first

    pivot.page.goto(address_of(url, cube="gone.cube"))
    pivot.page.get_by_role("link", name="Open its first cube").click()
    pivot.wait()
    assert pivot.cells() == first


def test_a_cube_without_rows(pivot, url):
    pivot.open(url, cube="empty.cube")
    pivot.choose("All time", "Last 7 days")
    pivot.compare()
    assert (pivot.paths(), pivot.text("#table-note")) == ([], "No rows match this view.")


def test_nan_and_null_times_are_in_the_table_and_break_the_line(pivot, url):
    pivot.open(url, cube="gaps.cube", rows=["day:day"], values=["sum(x)", "avg(tiny)"])
    assert [pivot.texts(), pivot.texts("1970-01-01"), pivot.texts("NULL")] == [
        [text, "0.0001235"] for text in ("NaN", "NaN", "7.00")
    ]
    assert re.findall("[ML]", pivot.page.get_attribute("#charts .line", "d")) == [*"MLLMMM"]
    assert pivot.page.locator("#charts text", has_text="NULL").count() == 2


def test_approximate_quantiles_are_within_one_percent(pivot, url, oracle):
    pivot.open(url, cube="a & b.cube", rows=["country"], values=["count(*)"])
    pivot.add_value("approx p99(ms)")
    expected = oracle.cells(["country"], {"count(*)": "count(*)", "approx p99(ms)": "quantile_disc(ms, 0.99)"})
    assert pivot.cells() == pytest.approx(expected, rel=0.01)


def test_now_is_the_browsers_local_time_for_times_without_a_zone(browser, url, oracle):
    with browser.new_context(timezone_id="Asia/Tokyo") as context:
        pivot = PivotPage(context.new_page())
        pivot.page.clock.set_fixed_time("2026-01-10T20:30:00Z")
        pivot.open(
            url, rows=["status"], values=["count(*)"], range={"dimension": "ts", "preset": "6h", "anchor": "now"}
        )
        assert_agree(pivot.cells(), oracle.cells(["status"], ["count(*)"], where="day(ts) = 11 AND hour(ts) < 6"))


def test_a_password_is_asked_for_once_and_stays_out_of_the_address(pivot, folder, oracle, tmp_path):
    def enter(password):
        pivot.page.get_by_label("This server needs a password.").fill(password)
        pivot.page.keyboard.press("Enter")

    (tmp_path / "password").write_text("open sesame#1\n")
    with serving(folder / "a & b.cube", "--password-file", tmp_path / "password") as url:
        pivot.page.goto(address := address_of(url, rows=["country"], values=["sum(bytes)"]))
        enter("guess")
        pivot.page.get_by_text("The server did not accept that password.").wait_for()
        enter("open sesame#1")
        pivot.wait()
        assert pivot.page.url == address
        pivot.page.reload()
        pivot.wait()
        assert pivot.page.is_hidden("#sign-in")
        assert_agree(pivot.cells(), oracle.cells(["country"], ["sum(bytes)"]))
        assert pivot.page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


def test_lost_rows_and_bad_lines_are_shown_without_a_follower(pivot, url):
    page, info = pivot.page, pivot.page.request.get(f"{url}api/info").json()
    page.route("**/api/info", lambda route: route.fulfill(json=info))
    pivot.open(url)
    assert page.is_hidden("#missing")

    info |= {"bad_lines": 1234}
    page.get_by_text("1,234 bad lines set aside").wait_for()
    info |= {"bad_lines": 0, "losses": ["The end of a.csv is gone.", "The end of <b>.csv is gone."]}
    page.wait_for_selector("#losses li")
    assert page.locator("#losses li").all_text_contents() == info["losses"][::-1]
    assert page.is_hidden("#bad-lines")


def test_it_refreshes_as_rows_arrive_without_disturbing_the_user(pivot, tmp_path):
    def append(line, total):
        with log.open("a") as file:
            file.write(f"{line}\n")
        page.wait_for_selector(f"#table td[title='{total}']")

    page, days = pivot.page, [datetime.date(2026, 1, 1) + datetime.timedelta(at) for at in range(101)]
    (log := tmp_path / "log.csv").write_text("day,n\n" + "".join(f"{day},{2**53}\n" for day in days[:100]))
    total = 100 * 2**53
    with serving(tmp_path / "log.cube", "--follow", log, "--dimensions", "day", "--measures", "n") as url:
        pivot.open(url, rows=["day:day"], values=["sum(n)"])
        page.wait_for_selector(f"#table td[title='{total}']")
        page.eval_on_selector("#table", "table => table.scrollTop = 500")
        pivot.choose("Add a filter", "day (month)")
        assert pivot.search("-02") == [("2026-02", 28)]
        append(f"{days[0]},1\nbad", total + 1)
        assert page.evaluate("[document.activeElement.value, document.querySelector('#table').scrollTop]") == [
            "-02",
            500,
        ]
        page.get_by_text("1 bad line set aside in log.cube.bad.jsonl beside the cube").wait_for()
        assert (tmp_path / "log.cube.bad.jsonl").exists()
        assert pivot.text("#state") == "Following log.csv"
        pivot.click("Cancel")

        pivot.choose("All time", "Last 7 days")
        append(f"{days[100]},2", 6 * 2**53 + 2)
        assert pivot.text("#bounds") == f"{days[94]} to {days[100]}"

        pivot.open(url, values=["sum(n)"], sql="SELECT sum(n) FROM facts")
        page.fill("#sql", "SELECT half")
        append(f"{days[0]},4", total + 7)
        assert page.input_value("#sql") == "SELECT half"
    page.get_by_text("No answer from the server").wait_for()


def test_members_keep_their_colours_when_their_ranks_change(pivot, tmp_path):
    def colours_after(lines, largest):
        with log.open("a") as file:
            file.write(lines)
        pivot.page.wait_for_selector(f"#legend li:first-child[title={largest}]")
        return dict(pivot.page.locator("#legend li").evaluate_all("all => all.map((li) => [li.title, li.className])"))

    (log := tmp_path / "log.csv").write_text("day,country,n\n2026-01-01,DE,200\n")
    with serving(tmp_path / "log.cube", "--follow", log, "--dimensions", "day,country", "--measures", "n") as url:
        pivot.open(url, rows=["day:day"], columns="country", values=["sum(n)"])
        first = colours_after("2026-01-01,JP,300\n", "JP")
        assert colours_after("2026-01-01,DE,200\n", "DE") == first
        for size in (10, 20):
            colours_after("".join(f"2026-01-01,c{size}_{at},{size}\n" for at in range(6)), "DE")
            pivot.page.wait_for_selector(f"#legend li[title=c{size}_5]")
        later = colours_after("2026-01-01,JP,200\n", "JP")
        assert later.items() >= first.items()
        assert len(set(later.values())) == 8


def test_a_cube_is_live_only_once_it_has_changed(pivot, log, folder, tmp_path):
    cube = of.Cube.build(log, ["country"], ["bytes"], tmp_path / "log.cube")
    with serving(tmp_path / "log.cube", folder / "gaps.cube") as url:
        pivot.open(url)
        assert pivot.text("#state") == ""
        cube.append(log)
        pivot.page.get_by_text("Live", exact=True).wait_for()
        pivot.click("log.cube")
        pivot.click("gaps.cube")
        assert pivot.text("#state") == ""


def test_aggregates_of_a_boolean_are_named_for_what_they_give(pivot, log, oracle, tmp_path):
    values = {
        "count of true (ms > 99)": "count(*) FILTER (ms > 99)",
        "fraction of true (ms > 99)": "count(*) FILTER (ms > 99) / count(ms)",
        "count of true or false (ms > 99)": "count(ms)",
    }
    of.Cube.build(log, ["country"], ["avg(ms > 99)"], tmp_path / "log.cube")
    with serving(tmp_path / "log.cube") as url:
        pivot.open(url)
        for value in values:
            pivot.add_value(value)
        pivot.click("Remove count(*)")
        assert_agree(pivot.cells(), oracle.cells(["country"], values))
        pivot.click("Add a value")
        assert set(pivot.popup.get_by_label("Measure").locator("[label='ms > 99'] *").all_text_contents()) == {*values}
