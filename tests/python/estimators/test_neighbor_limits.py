"""Fitted files that change, and very many classes."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orefold as of
from processes import output_of


def test_a_fitted_file_may_be_saved_again_or_cut_short(tmp_path):
    """It runs in a process of its own, which a read beyond the end of a mapped file would kill."""
    program = """
    path = sys.argv[1]
    rows = np.random.default_rng(0).normal(size=(40_000, 20))
    expected = np.linalg.norm(rows - rows[:3, None], axis=2).argsort(axis=1)[:, :4].tolist()
    for limit in (None, "16MB"):
        for open_rows in (str, lambda path: np.load(path, mmap_mode="r"), lambda path: np.load(path, mmap_mode="c")):
            np.save(path, rows)
            with of.config(memory_limit=limit):
                model = of.NearestNeighbors(4).fit(open_rows(path))
                for later in (rows[::-1], rows[:1]):
                    np.save(path, later)
                    print(model.kneighbors(rows[:3], return_distance=False).tolist() == expected)
    """
    assert output_of(program, tmp_path / "rows.npy").split() == ["True"] * 12


@pytest.mark.parametrize("command", ["knn", "mlp", "tree", "bayes"])
def test_too_many_classes_are_refused(orefold, command):
    pq.write_table(pa.table({"x": np.arange(65_537) / 2, "account": np.arange(65_537)}), "rows.parquet")
    status, _, errors = orefold(f"train {command} rows.parquet --target account --task classify")
    assert status != 0
    assert "between 1 and 65536, not 65537" in errors


def test_partial_fit_refuses_too_many_classes():
    with pytest.raises(ValueError, match="between 1 and 65536"):
        of.MLPClassifier().partial_fit([[0.0]], [0], classes=np.arange(70_000))


def test_votes_among_many_classes_take_little_memory():
    program = """
    rows = np.arange(60_000.0)[:, None]
    model = of.KNeighborsClassifier(1, device="cpu").fit(rows, np.arange(60_000))
    before = peak_memory()
    assert model.predict(rows[::20] + 0.25).tolist() == list(range(0, 60_000, 20))
    print(peak_memory() - before)
    """
    assert int(output_of(program)) < 200e6
