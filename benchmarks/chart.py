"""Draw the README's table of ratios as docs/speed.svg: python -m benchmarks.chart"""

import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

ROOT = Path(__file__).parents[1]
COLOURS = ("#e69f00", "#0072b2", "#009e73")
TICKS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 800, 250, 770, 44, 26


def _table(readme: str) -> list[list[str]]:
    section = readme.partition("## Speed")[2].partition("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def _across(ratio: float) -> int:
    return round(LEFT + (RIGHT - LEFT) * math.log(ratio) / math.log(1.5 * TICKS[-1]))


def _marks(machines: list[str], jobs: list[list[str]], bottom: int) -> Iterator[str]:
    for number, machine in enumerate(machines):
        left = LEFT + 170 * number
        yield f'<circle cx="{left}" cy="18" r="5" fill="{COLOURS[number]}"/>'
        yield f'<text x="{left + 11}" y="22">{escape(machine)}</text>'
    for tick in TICKS:
        yield f'<path d="M{_across(tick)} {TOP - 8}V{bottom}" stroke="{"#555" if tick == 1 else "#e4e4e4"}"/>'
        yield f'<text x="{_across(tick)}" y="{bottom + 17}" text-anchor="middle">{tick}x</text>'
    for row, (job, *ratios) in enumerate(jobs):
        middle = TOP + ROW_HEIGHT * row + 8
        leftmost = _across(min(1, *(float(ratio) for ratio in ratios if ratio)))  # A loss points to the left.
        yield f'<text x="{leftmost - 12}" y="{middle + 4}" text-anchor="end">{escape(job)}</text>'
        for number, ratio in enumerate(ratios):
            if ratio:
                path = f"M{LEFT} {middle + 6 * (number - 1)}H{_across(float(ratio))}"
                yield f'<path d="{path}" stroke="{COLOURS[number]}" stroke-width="5"/>'
    caption = "Times as fast as the best peer, on a logarithmic scale"
    yield f'<text x="{(LEFT + RIGHT) // 2}" y="{bottom + 38}" text-anchor="middle">{caption}</text>'


def draw(readme: str) -> str:
    (_, *machines), *jobs = _table(readme)
    bottom = TOP + ROW_HEIGHT * len(jobs)
    size = f'width="{WIDTH}" height="{bottom + 50}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect {size} fill="white"/>',
        *_marks(machines, jobs, bottom),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    (ROOT / "docs" / "speed.svg").write_text(draw((ROOT / "README.md").read_text()))
