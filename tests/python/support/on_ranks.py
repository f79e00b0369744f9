"""The program that test_mpi.py starts on five ranks. Each leaves its results in the folder that it is given."""

import os
import pickle
import signal
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mpi4py import MPI

import orefold as of
from cluster_cases import CASES, SHARD_SIZES, Share, blobs, bounds_of, people
from orefold._config import changed_settings

WORLD = MPI.COMM_WORLD
FAULTS = {}


class RankShare(Share):
    def __init__(self, comm, device="cpu"):
        self.comm = comm
        self.device = device
        self.is_spread = comm.size > 1

    def of(self, data):
        return data[slice(*bounds_of(SHARD_SIZES[self.comm.size], data.shape[0])[self.comm.rank])]

    def whole(self, result):
        return np.concatenate(self.comm.allgather(np.asarray(result)))


def fault(function):
    """It gets whether this is the rank that is to be wrong."""
    FAULTS[function.__name__] = function
    return function


def own_rows():
    return blobs(rows=100)[0] + WORLD.rank


@fault
def missing_value(is_wrong):
    rows = own_rows()
    rows[7, 1] = np.nan if is_wrong else 0
    of.KMeans(2).fit(rows)


@fault
def missing_file(is_wrong):
    of.KMeans(2).fit("absent.csv" if is_wrong else own_rows())


@fault
def other_width(is_wrong):
    of.GaussianMixture().fit(own_rows()[:, is_wrong:])


@fault
def too_few_labels(is_wrong):
    of.DecisionTreeClassifier().fit(own_rows(), np.arange(100 - is_wrong) % 2)


@fault
def other_parameters(is_wrong):
    of.KMeans(2 + is_wrong, random_state=0).fit(own_rows())


@fault
def other_call(is_wrong):
    of.frequent_itemsets([[1]], 1) if is_wrong else of.Cube.build({"a": [1]}, ["a"]).sql("SELECT count(*) FROM facts")


@fault
def too_little_memory(is_wrong):
    with of.config(memory_limit=2000 if is_wrong else "1GB"):
        of.KMeans(50).fit(own_rows())


@fault
def mixed_column(is_wrong):
    of.LatentClasses(2).fit({"size": [1, 2] if is_wrong else ["S", "M"]})


@fault
def mixed_items(is_wrong):
    of.frequent_itemsets([[1, 2]] if is_wrong else [["tea"]], 0.1)


@fault
def failing_iterator(is_wrong):
    of.frequent_itemsets(([1 // (number - is_wrong)] for number in range(1, 9)), 0.1)


@fault
def interruption(is_wrong):
    def watch(stage, *_):
        if is_wrong and stage == "Clustering":
            os.kill(os.getpid(), signal.SIGINT)

    with changed_settings(watch=watch):
        of.KMeans(500, init="random", n_init=10**6, random_state=0).fit(blobs(rows=3000)[0] + WORLD.rank)


@fault
def adam(_is_wrong):
    of.MLPClassifier().fit(own_rows(), np.arange(100) % 2)


@fault
def eclat(_is_wrong):
    of.frequent_itemsets([[1, 2]], 0.1, algorithm="eclat")


@fault
def no_rows(_is_wrong):
    of.KMeans(2).fit(np.empty((0, 3)))


def unlike_parts():
    """The ranks differ in their types and in the order of their columns, and give no seed."""
    table = RankShare(WORLD).of(people().drop(columns="kind"))
    if WORLD.rank == 0:
        table = table.assign(club=np.nan)
    if WORLD.rank == 3:
        table = table[table.columns[::-1]]
    rows = own_rows().astype(np.float32 if WORLD.rank % 2 else np.float64)
    amounts = pd.DataFrame({"key": [1], "amount": [0.5 if WORLD.rank == 4 else 1]})
    return {
        "categories": of.LatentClasses(2, random_state=0).fit(table).categories_,
        "mean": of.KMeans(1).fit(rows).cluster_centers_,
        "unseeded": of.KMeans(9, max_iter=1).fit(rows).cluster_centers_,
        "sum": of.Cube.build(amounts, ["key"], ["amount"]).sql("SELECT sum(amount) FROM facts")[0][0].as_py(),
        "info": of.info(),
    }


def cube_in_a_folder(folder):
    cube = of.Cube.build({"rank": [WORLD.rank]}, ["rank"], path=folder / "ranks.cube")
    cube.append({"rank": [WORLD.rank] * 2})
    return cube.sql("SELECT rank, count(*) AS n FROM facts GROUP BY rank ORDER BY rank").to_pydict()


def cube_of_own_files(folder):
    """The last rank's file grows by a fraction, and then all ranks give the same new file."""
    (path := folder / f"own{WORLD.rank}.csv").write_text(f"rank,n\n{WORLD.rank},1\n{WORLD.rank},1")
    cube = of.Cube.build(path, ["rank"], ["n"])
    if WORLD.rank == WORLD.size - 1:
        path.write_text(f"{path.read_text()}0\n{WORLD.rank},0.5\n")
    with warnings.catch_warnings(action="ignore"):
        appended = [cube.append(path), cube.append(path)]
    path.write_text("rank,n\n9,9\n")
    refusal = outcome_of(cube.append, path)
    return (
        appended,
        str(refusal),
        cube.sql("SELECT sum(n) AS n FROM facts GROUP BY rank ORDER BY rank")["n"].to_pylist(),
    )


def outcome_of(function, *arguments):
    try:
        return function(*arguments)
    except BaseException as error:
        error.add_note(traceback.format_exc())
        return error


def main(folder, devices):
    """The ranks take the devices in turn."""
    results = {}
    device = devices[WORLD.rank % len(devices)]
    for comm in (WORLD.Split(WORLD.rank < 2), WORLD, MPI.COMM_SELF if WORLD.rank == 0 else None):
        if comm is not None:
            with of.config(comm=comm):
                for name, function in CASES.items():
                    results[name, comm.size] = outcome_of(function, RankShare(comm, device))
    with of.config(comm=WORLD):
        for name, function in FAULTS.items():
            results[name] = outcome_of(function, WORLD.rank == 3)
        results["unlike parts"] = outcome_of(unlike_parts)
        results["folder"] = outcome_of(cube_in_a_folder, folder)
        results["own files"] = outcome_of(cube_of_own_files, folder)
    (folder / f"{WORLD.rank}.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
