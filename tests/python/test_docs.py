"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orefold as of
from paths import ROOT
from processes import LOCAL, run_ranks, serving, wait_until

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# What the fragments of C++ take for granted.
CPP_NAMES = """
extern const std::vector<float> values;
extern const std::int64_t row_count, column_count, query;
extern const orefold::Matrix rows, references, queries;
extern const std::vector<std::int32_t> labels;
extern const std::vector<double> targets;
extern const std::span<const double> row;
extern const std::span<double> out;
extern orefold::Data data;
extern const char* own_file;
"""


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands_in(page):
    lines = (line for block in blocks_in(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("orefold", "mpirun"))]


def pages_with(examples):
    return pytest.mark.parametrize("page_path", list(filter(examples, PAGES)), ids=lambda page: page.name)


@pages_with(lambda page: page.name != "postgres.md" and blocks_in(page, "python"))  # Its recipes need a server.
def test_python_blocks(page_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks_in(page_path, "python"):
        exec(block, names)
    sizes = {"cube": lambda cube: cube.info()["rows"], "model": lambda model: model.n_features_in_, "table": len}
    assert next(size(names[name]) for name, size in sizes.items() if name in names) > 0


@pytest.fixture
def example_files(orefold):
    """Those that the manual's commands read without having made them."""
    random = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(300), "age": random.integers(18, 80, 300), "spent": random.gamma(2, 50, 300)})
    people["repaid"] = np.where(people["age"] > 40, "yes", "no")
    numbers = people.drop(columns="repaid")
    Path("parts").mkdir()
    pd.DataFrame(random.uniform(50, 51, (300, 2)), columns=["lat", "lon"]).to_csv("shops.csv", index=False)
    for name in ("loans.csv", "later.csv", "new.csv", "survey.csv"):
        people.to_csv(name, index=False)
    for name in ("customers.csv", "wanted.csv"):
        numbers.to_csv(name, index=False)
    for name in ("new.parquet", "catalogue.parquet", "parts/a.parquet", "part-0.parquet", "part-1.parquet"):
        numbers.to_parquet(name)
    products = random.choice(["tea", "milk", "jam", "NONE"], 300)
    pd.DataFrame({"order": np.arange(300) // 3, "product": products}).to_csv("sales.csv", index=False)
    Path("AirQualityUCI.csv").write_text("CO;NOx\n2,6;166\n-200;103\n")
    Path("invoices.csv").write_text("InvoiceNo,InvoiceDate,Country,Quantity,UnitPrice\n1,2026-01-31,DE,2,1.5\n")
    Path("dashboard.sql").write_text("SELECT country, sum(bytes) FROM facts GROUP BY 1;\n")
    Path("access.log").write_text('192.0.2.1 - - [31/Jan/2026:22:00:00 +0000] "GET / HTTP/1.1" 200 5\n')
    assert orefold("generate loans --rows 300 -o loans.parquet")[0] == 0
    for name in ("log.parquet", "log.csv", "today.csv"):
        assert orefold(f"generate cdn-log --rows 300 -o {name}")[0] == 0


def check_serving(arguments):
    with serving(*("0" if word == "5433" else word for word in arguments)):
        wait_until(lambda: of.Cube.open(arguments[0]).info()["rows"] >= 300)


def run_with_workers(orefold, words):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL) as cluster:
        words[words.index("--scheduler") + 1] = cluster.scheduler_address
        return orefold(shlex.join(words))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.usefixtures("example_files")
@pages_with(commands_in)
def test_commands(page_path, orefold, monkeypatch):
    Path("typed.sql").write_text("SELECT count(*) FROM facts;\n")
    for program, *words in commands_in(page_path):
        if "--rows" in words:
            words[words.index("--rows") + 1] = "5000"
        if program == "mpirun":
            result = run_ranks(2, sys.executable, "-m", *words[2:])
            assert result.returncode == 0, result.stderr
        elif words[:2] == ["cube", "serve"]:
            check_serving(words[2:])
        else:
            with Path("typed.sql").open() as typed:
                monkeypatch.setattr(sys, "stdin", typed)
                status, _, errors = (
                    run_with_workers(orefold, words) if "--scheduler" in words else orefold(shlex.join(words))
                )
            assert status == 0, (words, errors)


@pytest.mark.usefixtures("example_files")
def test_the_program_for_ranks():
    [program] = blocks_in(ROOT / "docs" / "clusters.md", "py")
    result = run_ranks(2, sys.executable, "-c", program)
    assert result.returncode == 0, result.stderr
    assert of.load("segments.ofm").cluster_sizes_.sum() == 600


def test_cpp_blocks_compile():
    blocks = [block for page in PAGES for block in blocks_in(page, "cpp")]
    headers = ["iostream", *(f"orefold/{path.name}" for path in ROOT.glob("include/orefold/*.hpp"))]
    source = "".join(f"#include <{header}>\n" for header in headers) + CPP_NAMES
    for number, block in enumerate(blocks):
        lines = re.sub(r"#include .*\n", "", block)
        is_declaration = lines.lstrip().startswith("struct")
        source += f"namespace n{number} {{\n{lines}}}\n" if is_declaration else f"void f{number}() {{\n{lines}}}\n"
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/include", f"-I{sys.prefix}/include", "-xc++", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages_with(bool)
def test_links(page_path):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page_path.read_text()):
        target = page_path.parent / name if name else page_path
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), (name, anchor)


def test_the_chart_shows_the_readmes_table():
    chart = runpy.run_path(str(ROOT / "benchmarks" / "chart.py"))
    assert chart["draw"]((ROOT / "README.md").read_text()) == (ROOT / "docs" / "speed.svg").read_text()


def test_the_segment_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "segment.py"))
    output = capsys.readouterr().out
    assert "come 40 times and spend 20" in output
    assert "number 1234" in output
