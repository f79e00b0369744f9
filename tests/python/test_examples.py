"""The C++ examples, as `tests/installed` built them against an installed library."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import orefold as of
from oracles import TECHNIQUES
from paths import ROOT
from processes import run_ranks
from row_functions import histogram, kmeans, true_histogram, true_kmeans

BUILT = Path(os.environ.get("OREFOLD_EXAMPLES", ROOT / "build" / "examples"))
ROWS = np.random.default_rng(0).random((30_000, 2))
RUNS = [("host", "cpu", technique) for technique in TECHNIQUES]
RUNS += [("nvcc", "cpu", "auto"), ("nvcc", "cuda", "auto"), ("nvcc", "cuda", "atomic")]


@pytest.fixture(params=RUNS, ids="-".join)
def run(request, tmp_path):
    compiler, device, technique = request.param
    if device == "cuda":
        request.getfixturevalue("gpu")
    if not (BUILT / compiler).is_dir():
        pytest.skip(f"tests/installed has not built {BUILT / compiler}")

    def run(name, rows):
        np.save(tmp_path / "rows.npy", rows)
        command = [BUILT / compiler / name, tmp_path / "rows.npy", device, technique]
        return np.loadtxt(subprocess.check_output(command, text=True).splitlines())

    run.device, run.technique = device, technique
    return run


def test_histogram(run):
    np.testing.assert_array_equal(run("histogram", ROWS), true_histogram(ROWS))


def test_kmeans(run):
    rows = np.asfortranarray(ROWS[:5000], np.float32)
    np.testing.assert_array_equal(run("kmeans", rows), true_kmeans(rows))


@pytest.mark.parametrize("twin", [histogram, kmeans])
def test_a_python_twin_gives_the_same_bits(run, twin):
    with of.config(technique=run.technique):
        assert twin(of.dataset(ROWS, run.device)).tobytes() == run(twin.__name__, ROWS).tobytes()


def test_cube(plain_device, tmp_path):
    if not (BUILT / "host").is_dir():
        pytest.skip(f"tests/installed has not built {BUILT / 'host'}")
    output = subprocess.check_output([BUILT / "host" / "cube", tmp_path / "sales", plain_device], text=True)
    assert output.splitlines() == ["7 1", "8 2.5", "9 4", "0 7.5"]


def test_ranks(tmp_path):
    if not (BUILT / "host" / "ranks").exists():
        pytest.skip(f"tests/installed has not built {BUILT / 'host' / 'ranks'}")
    files = [tmp_path / f"{rank}.npy" for rank in range(3)]
    for file, rows in zip(files, np.split(ROWS[:3000], [2000, 2000]), strict=True):
        np.save(file, rows)
    labels = of.KMeans(3, random_state=0).fit(ROWS[:3000]).labels_
    expected = [[np.sum(labels == label), math.fsum(ROWS[:3000][labels == label, 0])] for label in range(3)]
    np.testing.assert_array_equal(
        np.loadtxt(run_ranks(3, BUILT / "host" / "ranks", *files).stdout.splitlines()), expected
    )

    failed = run_ranks(3, BUILT / "host" / "ranks", files[0], tmp_path / "absent.npy", files[2])
    assert failed.returncode != 0
    assert failed.stderr.count("Rank 1: ") == 3


def test_custom_operation(run):
    rows = (ROWS * [4, 500]).astype(np.int16)
    order = np.argsort(-rows[:, 1], kind="stable")
    expected = [order[rows[order, 0] == kind][:5] for kind in range(4)]
    np.testing.assert_array_equal(run("custom_operation", rows), expected)
