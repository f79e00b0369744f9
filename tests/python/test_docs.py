"""The manual's examples run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    sizes = {"cube": lambda cube: cube.info()["rows"], "model": lambda model: model.n_features_in_, "table": len}
    assert next(size(names[name]) for name, size in sizes.items() if name in names) > 0


def test_the_segment_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "segment.py"))
    output = capsys.readouterr().out
    assert "come 40 times and spend 20" in output
    assert "number 1234" in output
