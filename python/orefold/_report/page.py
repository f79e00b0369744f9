"""This module defines the parts of a report, and writes it.

Only the template makes markup, and it escapes every text.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from orefold._atomic import replacing
from orefold._data.paths import is_url
from orefold._data.remote_files import shown_url
from orefold._info import VERSION
from orefold._printable import printable

COLOURS = 10


def series(number: int) -> str:
    """Returns the CSS class that colours a series."""
    return f"series-{number}" if number < COLOURS else "series-other"


class Cell(NamedTuple):
    """This is one cell of a report's table. It may be shaded by `heat`, or hold a bar."""

    text: str
    style: str = ""
    heat: float | None = None  # It runs from -1 to 1.
    bar: float | None = None  # It runs from 0 to 1.


def label(text: Any, style: str = "") -> Cell:
    return Cell(str(text), f"text {style}")


@dataclasses.dataclass(frozen=True)
class ReportTable:
    """This figure is a table of cells."""

    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    kind = "table"


def bars(heading: str, unit: str, names: Sequence[Any], values: Sequence[float], texts: Sequence[str]) -> ReportTable:
    largest = max(values, default=0) or 1
    rows = [
        [label(name, "long"), Cell(text), Cell("", bar=value / largest)]
        for name, value, text in zip(names, values, texts, strict=True)
    ]
    return ReportTable([label(heading), Cell(unit), Cell("")], rows)


class Section(NamedTuple):
    """A section is one figure of a report, with its title and caption."""

    title: str
    caption: str
    figure: Any  # Its `kind` names a macro of the template.
    is_wide: bool = False


class Report(NamedTuple):
    """A report is one HTML page: a title, some headline figures and sections."""

    title: str
    headline: dict[str, str]
    sections: Sequence[Section]

    def write(self, path: Path, files: Sequence[str]) -> None:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_plain,
        )
        names = [
            Path(shown_url(file) if is_url(file) else file).name if file != "-" else "standard input" for file in files
        ]
        page = environment.get_template("_report/report.html").render(report=self, files=names, version=VERSION)
        with replacing(path) as stream:
            stream.write(page.encode())


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return value if hasattr(value, "__html__") or not isinstance(value, str) else printable(value)
