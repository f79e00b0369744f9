"""--keep copies columns of the input to each row's result."""

import numpy as np
import pandas as pd
import pytest

COMMANDS = {
    "kmeans rows.csv -k 2 --columns x": "cluster",
    "mixture rows.csv -k 2 --columns x": "cluster",
    "train bayes rows.csv --target kind --columns x": "prediction",
    "train tree rows.csv --target kind --columns x --test rows.csv": "prediction",
    "train knn rows.csv --target kind --columns x": "prediction",
    "train mlp rows.csv --target kind --columns x --solver lbfgs --hidden 2": "prediction",
}


@pytest.fixture
def rows(tmp_path):
    draw = np.random.default_rng(0)
    is_high = draw.random(400) < 0.5
    frame = pd.DataFrame({"id": [f"{n:05}" for n in range(400)], "x": 50 * is_high + draw.random(400)})
    frame = frame.assign(kind=np.where(is_high, "high", "low"), n=draw.integers(0, 3, 400))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


@pytest.mark.parametrize("command", COMMANDS)
def test_kept_columns_stand_beside_the_results_of_their_rows(orefold, rows, command):
    assert orefold(f"{command} --where 'n > 0' --derive 'twice=2 * n' --keep ID,kind,twice -o out.csv")[0] == 0
    found, expected = pd.read_csv("out.csv", dtype={"id": str}), rows[rows.n > 0]
    assert list(found) == ["id", "kind", "twice", COMMANDS[command]]
    assert (found.id.tolist(), found.twice.tolist()) == (expected.id.tolist(), (2 * expected.n).tolist())
    assert len(found.groupby(["kind", COMMANDS[command]])) == 2


def test_a_star_keeps_all_columns(orefold, rows):
    assert orefold("kmeans rows.csv -k 2 --columns x --keep '*' -o out.parquet")[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="cluster"), rows)


def test_neighbours_keep_the_columns_of_their_queries(orefold, rows):
    assert orefold("neighbors rows.csv -k 3 --columns x --keep id -o out.parquet")[0] == 0
    found = pd.read_parquet("out.parquet")
    assert found.id.tolist() == np.repeat(rows.id, 3).tolist() == rows.id[found["query"]].tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--keep id", "Name that with -o"),
        ("--keep name -o out.csv", "no column 'name'"),
        ("--derive cluster=n --keep cluster -o out.csv", "has a column of that name"),
    ],
)
def test_mistakes_are_refused_before_the_fit(orefold, rows, options, words):
    status, output, errors = orefold(f"kmeans rows.csv -k 2 --columns x {options}")
    assert (status, output, words in errors) == (2, "", True)
