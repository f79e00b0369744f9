"""Processes that the launcher of another MPI has started. Each of them sees a world of one."""

import os
import subprocess
import sys

import pytest

import orefold as of
from processes import output_of, run_ranks

pytest.importorskip("mpi4py")

APPEND = [sys.executable, "-m", "orefold", "cube", "append", "tills.cube", "more.csv", "--mpi"]


@pytest.fixture
def count_rows(tmp_path):
    of.Cube.build({"till": [1, 2]}, ["till"], path=tmp_path / "tills.cube")
    (tmp_path / "more.csv").write_text("till,sum\n1,5\n2,6\n3,7\n")
    return lambda: of.Cube.open(tmp_path / "tills.cube").sql("SELECT count(*) FROM facts")[0][0].as_py()


def append_under(variables, folder):
    return subprocess.run(APPEND, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("setting", ["OMPI_COMM_WORLD_SIZE=3", "PMI_SIZE=2", "SLURM_STEP_NUM_TASKS=4", "PALS_RANKID=1"])
def test_a_command_is_refused_and_adds_nothing(tmp_path, count_rows, setting):
    run = append_under(dict([setting.split("=")]), tmp_path)
    assert (run.returncode, count_rows()) == (2, 2)
    assert setting in run.stderr
    assert "each would do the whole job" in run.stderr


def test_the_lone_process_of_a_batch_script_may_run(tmp_path, count_rows):
    run = append_under({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, tmp_path)
    assert (run.returncode, count_rows()) == (0, 5)


def test_one_rank_may_run_within_a_larger_job(tmp_path, count_rows, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    run = run_ranks(1, *APPEND, cwd=tmp_path)
    assert (run.returncode, count_rows()) == (0, 5)


def test_config_refuses_the_world_but_not_a_process_that_means_to_be_alone(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    output = output_of("""
        from mpi4py import MPI
        for comm in (MPI.COMM_WORLD, MPI.COMM_WORLD.Dup(), MPI.COMM_SELF):
            try:
                with of.config(comm=comm):
                    print("entered")
            except of.Error as error:
                print(error)
    """)
    assert [line.partition(" (")[0] for line in output.splitlines()] == [
        "Several processes were launched",
        "Several processes were launched",
        "entered",
    ]
