"""--mpi and --scheduler."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import cluster_commands
import orefold as of
from cluster_commands import COMMANDS, run_commands, write_inputs
from processes import LOCAL, MORE_RANKS_THAN_CORES, run_ranks

OREFOLD = [sys.executable, "-m", "orefold"]
CUBE_QUERIES = {
    "people.cube": "SELECT code, club, count(*), sum(spend) FROM facts GROUP BY ALL ORDER BY 1, 2",
    "hive.cube": "SELECT part, count(*), sum(x) FROM facts GROUP BY ALL ORDER BY 1",
    "web.cube": "SELECT ts, sum(bytes) FROM facts GROUP BY ALL ORDER BY 1",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    write_inputs(folder)
    return folder


def run_here(folder, *flags):
    folder.mkdir()
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(sys, "argv", [])
        return run_commands(*flags)


@pytest.fixture(scope="module")
def alone(inputs):
    return run_here(inputs / "alone")


@pytest.fixture(scope="module")
def ranks(inputs):
    (inputs / "mpi").mkdir()
    run = run_ranks(3, sys.executable, cluster_commands.__file__, cwd=inputs / "mpi")
    assert run.returncode == 0, run.stderr
    return [pickle.loads((inputs / f"rank{rank}.pickle").read_bytes()) for rank in range(3)]


@pytest.fixture(scope="module", params=["mpi", "dask"])
def spread(request, inputs):
    """The folder, and the outcomes."""
    if request.param == "mpi":
        return inputs / "mpi", request.getfixturevalue("ranks")[0]
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, **LOCAL) as cluster:
        return inputs / "dask", run_here(inputs / "dask", "--scheduler", cluster.scheduler_address)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_what_it_does_alone(alone, spread, name):
    status, output, errors = spread[1][name]
    assert status == (2 if name in ("bad line", "no label", "no transaction", "failing row") else 0), errors
    assert (status, output) == alone[name][:2]


def test_it_writes_the_same_files(inputs, alone, spread):
    def contents(folder):
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        return files, [of.Cube.open(folder / name).sql(query) for name, query in CUBE_QUERIES.items()]

    assert len(contents(spread[0])[0]) == 19
    assert contents(spread[0]) == contents(inputs / "alone")


def test_a_cube_keeps_its_record_and_its_reading_and_widens(inputs, alone, spread):
    query = "SELECT month(day) AS month, count(*) AS rows, sum(n) AS n FROM facts GROUP BY ALL ORDER BY month"
    expected = {"month": [1, 2], "rows": [600, 612], "n": [600_000, 12_345 + 600.5 + 20_000]}
    for folder in (inputs / "alone", spread[0]):
        assert of.Cube.open(folder / "log.cube").sql(query).to_pydict() == expected


def test_an_error_gives_the_line_within_the_whole_file(alone, spread):
    for outcomes in (alone, spread[1]):
        assert "bad.csv, line 801, column 'y': 'x' is not a number" in outcomes["bad line"][2]
        assert "fails at line 503 of" in outcomes["failing row"][2]
        assert "no label at row 500 " in outcomes["no label"][2]
        assert "Row 500 (from 0) has no transaction" in outcomes["no transaction"][2]


def test_the_other_ranks_end_alike_and_say_nothing(ranks):
    for outcomes in ranks[1:]:
        assert outcomes == {name: (status, "", "") for name, (status, _, _) in ranks[0].items()}


def test_what_cannot_be_done_is_refused(orefold, monkeypatch):
    assert "Give either --mpi or --scheduler" in orefold("kmeans a.csv -k 2 --mpi --scheduler tcp://127.0.0.1:1")[2]
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    status, _, errors = orefold("kmeans a.csv -k 2 --mpi")
    assert status == 2
    assert "Install orefold[mpi]" in errors


@pytest.fixture
def hosts():
    """Two network namespaces with a cable between them, by their addresses."""
    names = {f"10.77.0.{number}": f"orefold{os.getpid()}-{number}" for number in (1, 2)}
    first, second = names.values()

    def ip(*words):
        return subprocess.run(["ip", *words], capture_output=True, check=False).returncode == 0

    if not (shutil.which("ip") and ip("netns", "add", first)):
        pytest.skip("network namespaces need iproute2 and root")
    try:
        assert ip("netns", "add", second)
        assert ip("-n", first, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second)
        for address, name in names.items():
            assert ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            assert ip("-n", name, "link", "set", "cable", "up")
            assert ip("-n", name, "link", "set", "lo", "up")
        yield {address: ["ip", "netns", "exec", name] for address, name in names.items()}
    finally:
        ip("netns", "delete", first)
        ip("netns", "delete", second)


def bytes_received(host):
    return int(subprocess.check_output([*host, "cat", "/sys/class/net/cable/statistics/rx_bytes"]))


@pytest.mark.parametrize("engine", ["mpi", "dask"])
def test_across_hosts_with_addresses_of_their_own(inputs, hosts, engine, tmp_path, orefold):
    (address, here), (other, there) = hosts.items()
    command = f"train bayes {inputs / 'people.csv'} --target kind --json"
    with contextlib.ExitStack() as stack:
        if engine == "mpi":
            mpiexec = Path(sys.executable).with_name("mpiexec.hydra")
            if not mpiexec.exists():
                pytest.skip("it needs MPICH's launcher")
            (login := tmp_path / "login").write_text(f'#!/bin/sh\nshift\nexec {" ".join(there)} sh -c "$*"\n')
            login.chmod(0o755)
            launch = [
                mpiexec,
                "-iface",
                "cable",
                "-launcher",
                "rsh",
                "-launcher-exec",
                login,
                "-hosts",
                ",".join(hosts),
            ]
            line = [*launch, "-n", "2", *OREFOLD, *command.split(), "--mpi"]
        else:
            scheduler = f"tcp://{address}:8786"
            dask = [sys.executable, "-m", "dask"]
            worker = [*dask, "worker", scheduler, "--nthreads", "1", "--no-nanny", "--no-dashboard", "--host"]
            start = [*dask, "scheduler", "--host", address, "--no-dashboard"]
            for started in ([*here, *start], [*here, *worker, address], [*there, *worker, other]):
                process = stack.enter_context(subprocess.Popen(started, stderr=subprocess.DEVNULL))
                stack.callback(process.kill)
            wait = f"import distributed; distributed.Client({scheduler!r}, timeout=120).wait_for_workers(2, 120)"
            subprocess.run([*here, sys.executable, "-c", wait], check=True)
            line = [*OREFOLD, *command.split(), "--scheduler", scheduler]
        before = bytes_received(here)
        output = subprocess.check_output([*here, *line], text=True, timeout=300, env=os.environ | MORE_RANKS_THAN_CORES)
    assert output == orefold(command)[1]
    assert bytes_received(here) > before + 2000
