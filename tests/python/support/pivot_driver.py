"""This module works the pivot page as a user would, and reads what it shows."""

import csv
import io
import json
import urllib.parse

# A row's path follows from the indents of the rows above. A cell's title has all its digits.
_READ_TABLE = """() => {
    const sorters = [...document.querySelectorAll("#table thead th:not(.text) .sorter")];
    const names = sorters.map((sorter) => sorter.ariaLabel.replace("Sort by ", ""));
    let path = [];
    return [...document.querySelectorAll("#table .grand-total, #table tbody tr:not(.more)")].map((row) => {
        const [heading, ...cells] = row.cells;
        const depth = heading.querySelector(".heading")?.style.getPropertyValue("--depth");
        path = depth ? [...path.slice(0, depth), heading.querySelector(".member").title] : [];
        return [path, cells.map((cell, at) => [names[at], cell.title, cell.textContent])];
    });
}"""


def address_of(url, **settings):
    """A value may be given as its measure alone."""
    if "values" in settings:
        settings["values"] = [{"measure": one} if isinstance(one, str) else one for one in settings["values"]]
    return f"{url}#{urllib.parse.quote(json.dumps(settings))}"


def number_of(text):
    return int(text) if text.removeprefix("-").isdigit() else float(text)


class PivotPage:
    """Each step waits until the page shows its outcome."""

    def __init__(self, page):
        self.page, self.popup = page, page.locator("#popup")
        page.set_default_timeout(20_000)

    def open(self, url, **settings):
        self.page.goto(address_of(url, **settings) if settings else url)
        self.wait()

    def wait(self):
        self.page.wait_for_selector("#results[aria-busy=false]", state="attached")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def click(self, name, within=None):
        self.button(name, within).first.click()
        self.wait()

    def choose(self, name, choice):
        """Opens a menu of the field list, and picks from it."""
        self.button(name, self.page.locator("#fields")).click()
        self.click(choice, self.popup)

    def add_value(self, measure, per="Nothing", share="Number"):
        self.click("Add a value")
        self.popup.get_by_label("Measure").select_option(label=measure)
        if per != "Nothing":
            self.popup.get_by_label("Divided by").select_option(label=per)
        if share != "Number":
            self.popup.get_by_label("Show as").select_option(label=share)
        self.click("Apply")

    def compare(self):
        self.page.get_by_role("switch").click()
        self.wait()

    def search(self, text):
        """Returns the members that the open filter lists for some text, with their numbers of rows."""
        self.popup.get_by_role("searchbox").fill(text)
        self.page.wait_for_selector(".members[aria-busy=false]")
        found = self.popup.locator("label").evaluate_all(
            "all => all.map((one) => [one.title, one.lastChild.innerText])"
        )
        return [(member, int(count.replace(",", ""))) for member, count in found]

    def back(self):
        self.page.go_back()
        self.wait()

    def text(self, selector):
        return self.page.text_content(selector)

    def _table(self):
        assert self.text("#error") == ""
        return [(tuple(path), cells) for path, cells in self.page.evaluate(_READ_TABLE)]

    def paths(self):
        """Returns the rows in order, without the grand total."""
        return [path for path, _ in self._table()[1:]]

    def cells(self):
        """Returns the numbers by row and column name. Empty cells are left out."""
        return {(path, name): number_of(raw) for path, cells in self._table() for name, raw, _ in cells if raw}

    def texts(self, *path):
        """Returns a row as it is written."""
        return [text for _, _, text in dict(self._table())[path]]

    def downloaded_file(self):
        with self.page.expect_download() as started:
            self.page.click("#download")
        return started.value

    def download(self):
        return list(csv.reader(io.StringIO(self.downloaded_file().path().read_bytes().decode("utf-8-sig"))))
