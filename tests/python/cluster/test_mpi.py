"""Real ranks. One run of on_ranks.py serves most of these tests, as starting them takes seconds."""

import pickle
import sys

import numpy as np
import pytest

import orefold as of
from cluster_cases import CASES, SHARD_SIZES, assert_same, blobs, in_one_process, people
from paths import SUPPORT
from processes import command_for, run_ranks

PROGRAM = SUPPORT / "on_ranks.py"
RANKS = 5


def results_in(folder, run):
    assert run.returncode == 0, run.stderr
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(RANKS)]


def without_error(result):
    if isinstance(result, BaseException):
        raise result
    return result


@pytest.fixture(scope="module", params=["cpu", "cuda cpu cuda"])
def ranks(request, tmp_path_factory):
    if "cuda" in request.param:
        request.getfixturevalue("gpu")
    folder = tmp_path_factory.mktemp("ranks")
    return results_in(folder, run_ranks(RANKS, sys.executable, PROGRAM, folder, *request.param.split()))


@pytest.mark.parametrize("size", SHARD_SIZES)
@pytest.mark.parametrize("name", CASES)
def test_every_rank_gets_what_one_process_does(ranks, name, size):
    results = [own[name, size] for own in ranks if (name, size) in own]
    assert len(results) == size
    for result in results:
        assert_same(without_error(result), in_one_process(name))


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("missing_value", ValueError, "(NaN) at row 307 (counting from 0), column 1"),
        ("missing_file", ValueError, "Rank 3: absent.csv: No such file"),
        ("other_width", ValueError, "has 4 columns, but another has 3"),
        ("too_few_labels", ValueError, "Rank 3: y has 99 labels, but the data has 100 rows"),
        ("other_parameters", ValueError, "The ranks disagree"),
        ("other_call", ValueError, "The ranks disagree"),
        ("too_little_memory", MemoryError, "Rank 3: Not enough memory"),
        ("mixed_column", ValueError, "Column 'size' mixes text, numbers"),
        ("mixed_items", ValueError, "Some items are integers, and others text"),
        ("failing_iterator", ZeroDivisionError, "zero"),
        ("interruption", KeyboardInterrupt, ""),
        ("adam", ValueError, "use solver='lbfgs'"),
        ("eclat", ValueError, "use 'apriori'"),
        ("no_rows", ValueError, "The data has no rows"),
    ],
)
def test_a_fault_on_one_rank_is_raised_on_all(ranks, name, kind, words):
    errors = [own[name] for own in ranks]
    assert all(isinstance(error, kind) for error in errors), errors
    assert len({(type(error), str(error)) for error in errors}) == 1
    assert words in str(errors[0])


def test_ranks_may_differ_in_types_and_in_the_order_of_columns(ranks):
    results = [without_error(own["unlike parts"]) for own in ranks]
    rows = np.concatenate([blobs(rows=100)[0] + rank for rank in range(RANKS)])
    for result in results:
        assert result["categories"] == {"town": sorted(set(people().town)), "club": ["blue", "gold"]}
        np.testing.assert_allclose(result["mean"][0], rows.mean(axis=0, dtype=np.float64), rtol=1e-14)
        np.testing.assert_array_equal(result["unseeded"], results[0]["unseeded"])
        assert result["sum"] == 4.5


def test_the_ranks_of_a_host_divide_it(ranks):
    whole, shares = of.info(), [without_error(own["unlike parts"])["info"] for own in ranks]
    assert sum(share["threads"] for share in shares) <= max(whole["threads"], RANKS)
    assert sum(share["memory_limit"] for share in shares) == pytest.approx(whole["memory_limit"])


def test_every_rank_sees_what_the_first_writes_to_a_cube(ranks):
    assert [without_error(own["folder"]) for own in ranks] == [{"rank": [0, 1, 2, 3, 4], "n": [3] * 5}] * 5


def test_ranks_with_files_of_their_own_share_one_record(ranks):
    for appended, refusal, sums in (without_error(own["own files"]) for own in ranks):
        assert (appended, sums) == ([True, False], [2, 2, 2, 2, 11.5])
        assert "Ranks 0 and 1 were both given" in refusal


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="comm must be an intracommunicator"), of.config(comm=3):
        pass


@pytest.mark.slow
def test_a_message_may_exceed_two_gigabytes():
    """One rank's rows, which a tree gathers."""
    program = """
    from mpi4py import MPI
    pieces = []
    class Noting(MPI.Intracomm):
        def Send(self, data, dest):
            pieces.append(len(data))
            super().Send(data, dest)
    rank = MPI.COMM_WORLD.rank
    rows = np.zeros((2_200_000 if rank else 10, 128))
    rows[:, 100] = np.arange(len(rows))
    with of.config(comm=Noting(MPI.COMM_WORLD), memory_limit="100GB"):
        tree = of.DecisionTreeClassifier(max_depth=1, device="cpu").fit(rows, rows[:, 100] > 2_150_000).tree_
    assert (tree.feature[0], tree.threshold[0], tree.n_node_samples[0]) == (100, 2_150_000.5, 2_200_010)
    assert rank == 0 or (pieces.count(2**30) == 2 and sum(pieces) > 2**31)
    """
    run = run_ranks(2, *command_for(program))
    assert run.returncode == 0, run.stderr
