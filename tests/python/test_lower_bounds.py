"""The oldest releases that pyproject.toml allows, with the newest of all else that pip gives beside them."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

import orefold as of
from paths import ROOT, TESTS

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = [
    *PROJECT["dependencies"],
    *(one for extra in PROJECT["optional-dependencies"].values() for one in extra),
]

TEST_TOOLS = ["hypothesis", "mpich", "onnxruntime", "openpyxl", "pandas", "playwright", "polars", "pytest"]
SELECTION = {
    "pyarrow, numpy, scipy and xxhash": [
        "test_lower_bounds.py",
        "data/test_scan.py",
        "baskets/test_baskets.py",
        "text/test_text_files.py",
        "data/test_inputs.py",
        "sources/test_stored_index.py",
        "cube/test_cube_inputs.py",
        "live/test_follow.py",
    ],
    "duckdb, python-calamine and xlsxwriter": ["data/test_expressions.py", "text/test_workbooks.py"],
    "pyarrow's Parquet and file systems": ["data/test_parquet.py", "data/test_folders.py", "data/test_urls.py"],
    "typer and rich": ["cli/test_cli.py", "cli/test_describe.py", "cli/test_cube_cli.py"],
    "numba": ["reduce/test_reduce.py", "reduce/test_reduce_errors.py"],
    "onnx": ["export/test_onnx_models.py", "export/test_onnx_interface.py"],
    "scikit-learn": ["estimators/test_estimator.py"],
    "flask, werkzeug, waitress and jinja2": ["live/test_server.py", "report/test_reports.py"],
    "dask and mpi4py": [
        "cluster/test_dask.py",
        "cluster/test_dask_pairing.py",
        "cli/test_cluster_cli.py",
        "test_launchers.py",
    ],
}


def test_every_dependency_has_a_lower_bound():
    assert [one for one in REQUIREMENTS if not re.fullmatch(r"[\w\[\],-]+>=[\d.]+", one)] == []


def test_a_year_beyond_the_range_of_nanoseconds_does_not_wrap(tmp_path):
    (path := tmp_path / "leases.csv").write_text("until,unit\n2031-05-06T07:08:09.123456789,1\n9999-12-31T00:00:00,2\n")
    with pytest.raises(ValueError, match="line 3"):
        of.scan(path).to_arrow()


def test_help_shows_defaults_without_escapes(orefold):
    _, output, _ = orefold("kmeans --help")
    assert " [default:" in output
    assert "\\[" not in output


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """The environment's folder of programs. It has a copy of the package that is under test, so nothing is compiled."""
    if PROJECT["requires-python"] != f">={sys.version_info.major}.{sys.version_info.minor}":
        pytest.skip("the oldest releases have wheels only for the oldest Python")
    folder = tmp_path_factory.mktemp("oldest")
    venv.create(folder, with_pip=True)
    pins = [one.replace(">=", "==") for one in REQUIREMENTS]
    subprocess.run(
        [folder / "bin" / "pip", "install", "--quiet", "--only-binary=:all:", *pins, *TEST_TOOLS], check=True
    )
    package = next(folder.glob("lib/python*/site-packages")) / "orefold"
    shutil.copytree(Path(of.__file__).parent, package)
    shutil.copy(of._core.__file__, package)
    return folder / "bin"


@pytest.mark.slow
@pytest.mark.parametrize("libraries", SELECTION)
def test_the_lower_bounds_work(oldest, libraries):
    files = [TESTS / name for name in SELECTION[libraries]]
    chosen = "not scattered and not public_tables"  # An older pandas, the oracle of the latter, rounds otherwise.
    command = [oldest / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files]
    environment = os.environ | {"PATH": f"{oldest}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout[-10_000:] + run.stderr
