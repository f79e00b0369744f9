"""Programs in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

# A waiting rank must give way to the others. The first is for MPICH, and the rest for Open MPI.
MORE_RANKS_THAN_CORES = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}

# For a cluster of Dask's.
LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}

_PREAMBLE = """
import numpy as np, orefold as of, os, pathlib, re, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for a job in the background.
def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def command_for(program, *arguments):
    return [sys.executable, "-c", _PREAMBLE + textwrap.dedent(program), *map(str, arguments)]


def run_python(program, *arguments, **options):
    command = command_for(program, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def output_of(program, *arguments):
    result = run_python(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def peak_memory_of(*arguments):
    """The command line's peak resident memory."""
    program = """
        from orefold._cli import app
        app(sys.argv[1:], standalone_mode=False)
        print(peak_memory())
    """
    return int(output_of(program, *arguments).split()[-1])


def run_ranks(count, *command, timeout=600, **options):
    """Under the mpiexec that is beside Python, or else on the PATH."""
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert mpiexec, "These tests need mpiexec, which the test group of pyproject.toml installs."
    line = [mpiexec, "-n", str(count), *map(str, command)]
    environment = os.environ | MORE_RANKS_THAN_CORES
    return subprocess.run(
        line, capture_output=True, text=True, timeout=timeout, check=False, env=environment, **options
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not come about."
        time.sleep(0.01)


@contextmanager
def running(*arguments, **options):
    """The command line, which is killed at the end."""
    command = [sys.executable, "-m", "orefold", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def servers(*arguments):
    """Gives the process and its addresses."""
    with running("cube", "serve", *arguments, "--port", 0, "--json") as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield process, json.loads(line)


@contextmanager
def serving(*arguments):
    """Gives the address of the HTTP server."""
    with servers(*arguments) as (_, addresses):
        yield addresses["url"]


@contextmanager
def serving_postgres(*arguments):
    """Gives the address of the PostgreSQL server, and checks at the end that it has printed no fault."""
    with servers(*arguments, "--postgres", 0) as (process, addresses):
        yield addresses["postgres"]
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]
        assert process.returncode == 0
