"""A notebook shows a cube as a table of its columns."""

from html import escape
from typing import Any

from orefold._printable import counted


def _row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"


def as_html(info: dict[str, Any]) -> str:
    """Renders what `Cube.info` returns."""
    rows = [_row("th", "Column", "Role", "Type", "Keeps")]
    for one in info["dimensions"]:
        grain = f", by the {one['grain']}" if one["grain"] else ""
        rows.append(_row("td", one["name"], "Dimension", one["type"], counted(one["members"], "member") + grain))
    rows += [_row("td", one["name"], "Measure", one["type"], ", ".join(one["aggregates"])) for one in info["measures"]]
    caption = f"A cube of {counted(info['rows'], 'row')} in {counted(info['cells'], 'cell')}"
    caption += "".join(f", where {condition}" for condition in info["where"])
    return f"<table><caption>{escape(caption)}</caption>{''.join(rows)}</table>"
