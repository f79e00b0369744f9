import io
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import orefold as of
from oracles import blobs, squared_distances

ROWS = blobs(600, 4, 3, np.float64, separation=10)


@pytest.fixture(autouse=True)
def data(tmp_path):
    table = pd.DataFrame(ROWS, columns=["[red]a", "b", "c", "d"]).assign(note="text")
    table.to_csv(tmp_path / "data.csv", index=False)


def test_kmeans_equals_the_estimator_and_predict_repeats_its_labels(orefold, plain_device):
    status, output, _ = orefold(
        f"kmeans data.csv -k 3 --exclude note --standardize --seed 2 --set n_init=2 --device {plain_device} "
        "--threads 2 --memory-limit 1GB --technique fixed_locking --json --model m.ofm -o labels.parquet"
    )
    expected = of.KMeans(3, standardize=True, n_init=2, random_state=2).fit(ROWS)
    result = json.loads(output)
    assert (status, result["rows"], result["columns"]) == (0, 600, ["[red]a", "b", "c", "d"])
    assert result["cluster_centers"] == expected.cluster_centers_.tolist()
    assert result["inertia"] == expected.inertia_
    labels = expected.labels_.tolist()
    assert pd.read_parquet("labels.parquet")["cluster"].tolist() == labels
    assert orefold("predict m.ofm data.csv")[1].split() == ["cluster", *map(str, labels)]
    assert json.loads(orefold("predict m.ofm data.csv --json")[1]) == [{"cluster": label} for label in labels]
    assert orefold("predict m.ofm data.csv -o labels.npy --quiet") == (0, "", "")
    assert np.load("labels.npy").tolist() == labels


def test_the_summary_shows_sizes_and_column_names_as_text(orefold):
    status, output, errors = orefold("kmeans data.csv -k 3 --columns [red]a,b")
    assert status == 0
    assert "3 clusters of 600 rows in 2 columns" in output
    assert output.count("[red]a = ") == 3
    assert all(f" {size} " in output for size in of.KMeans(3, random_state=0).fit(ROWS[:, :2]).cluster_sizes_)
    assert "with a header" in errors


@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        ("kmeans one.csv -k 1 --columns x --on-missing drop", ["1 cluster of 1 row in 1 column.", "Dropped 1 row "]),
        ("mixture one.csv -k 1", ["1 latent class for 2 rows"]),
        ("mixture one.csv -k 2", ["2 latent classes for 2 rows"]),
        ("itemsets one.csv --columns name --format table --min-count 1", ["with 1 item."]),
        ("cube build one.cube one.csv --dimensions name --measures x", ["2 rows in 1 cell."]),
        ("generate blobs --rows 1 --columns 1 -k 1 -o blob.csv", ["1 row of 1 column "]),
    ],
)
def test_one_of_a_thing_is_singular(orefold, tmp_path, command, phrases):
    (tmp_path / "one.csv").write_text("name,x\na,1\na,\n")
    status, output, notes = orefold(command)
    assert status == 0
    assert all(phrase in output + notes for phrase in phrases)


def test_a_range_of_k_picks_the_true_number(orefold):
    from sklearn.metrics import calinski_harabasz_score

    result = json.loads(orefold("kmeans data.csv -k 1..6 --exclude note --json")[1])
    assert [trial["k"] for trial in result["trials"]] == [1, 2, 3, 4, 5, 6]
    assert len(result["cluster_centers"]) == 3
    assert result["trials"][2]["variance_ratio"] == pytest.approx(calinski_harabasz_score(ROWS, result["labels"]))
    assert "chosen" in orefold("kmeans data.csv -k 2..4 --exclude note")[1]


def test_generated_blobs_are_the_same_in_every_format(orefold):
    sizes = set()
    for name in ("b.csv", "b.parquet", "b.npy"):
        assert orefold(f"generate blobs --rows 3000 --columns 5 -k 4 -o {name}")[0] == 0
        result = json.loads(orefold(f"kmeans {name} -k 4 --json")[1])
        assert result["inertia"] / (3000 * 5) == pytest.approx(1, abs=0.05)
        sizes.add(tuple(sorted(result["cluster_sizes"])))
    assert len(sizes) == 1
    np.testing.assert_array_equal(np.load("b.npy"), pd.read_parquet("b.parquet"))


def test_info(orefold):
    assert json.loads(orefold("info --json")[1]) == of.info()
    assert of.info()["instruction_set"] in orefold("info")[1]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("kmeans data.csv -k 3", "--exclude note"),
        ("kmeans absent.csv -k 3", "absent.csv: No such file"),
        ("kmeans data.csv -k 601 --exclude note", "n_samples=600, n_clusters=601"),
        ("kmeans data.csv -k 5..2", "-k takes"),
        ("kmeans data.csv -k 2..600 --exclude note", "below the number of rows"),
        ("kmeans data.csv -k 3 --exclude notes", "Did you mean 'note'"),
        ("kmeans data.csv -k 3 --set colour=red", "The names are"),
        ("kmeans data.csv -k 3 --set tol=small", "'tol'"),
        ("kmeans data.csv -k 3 -o labels.ods", "must end in"),
        ("kmeans data.csv -k 3 --model absent/m.ofm", "no folder absent"),
        ("kmeans data.csv -k 3 --exclude note --memory-limit 1kB", "Not enough memory"),
        ("kmeans data.csv -k 3 --technique locks", "technique must be one of"),
        ("kmeans data.csv", "-k"),
        ("predict data.csv data.csv", "not an Orefold file"),
        ("predict absent.ofm data.csv", "absent.ofm: No such file"),
    ],
)
def test_bad_input_is_one_message_and_status_2(orefold, command, words):
    status, output, errors = orefold(command)
    assert (status, output) == (2, "")
    assert words in errors


@pytest.mark.parametrize(
    ("command", "role"),
    [
        ("kmeans data.csv -k 3 -o ./data.csv", "an input"),
        ("kmeans 'd*.csv' -k 3 -o link.csv", "an input"),
        ("mixture data.csv --model out.csv -o out.csv", "the name of another result"),
        ("train bayes other.csv --target note --test data.csv --model data.csv", "an input"),
        ("predict m.ofm data.csv -o data.csv", "an input"),
        ("neighbors other.csv -k 1 --queries data.csv -o data.csv", "an input"),
        ("itemsets data.csv --min-count 1 -o data.csv", "an input"),
    ],
)
def test_no_result_replaces_an_input_or_another_result(orefold, tmp_path, command, role):
    before = (tmp_path / "data.csv").read_bytes()
    (tmp_path / "link.csv").symlink_to("data.csv")
    status, _, errors = orefold(command)
    assert status == 2
    assert f"is also {role}" in errors
    assert (tmp_path / "data.csv").read_bytes() == before


def test_kept_cells_are_copied_as_they_are_written(orefold, tmp_path):
    (tmp_path / "orders.csv").write_text("version,day,x\n1.10,13/04/2025,1\n1.1,14/04/2025,2\n1e3,15/04/2025,9\n")
    assert orefold("kmeans orders.csv -k 2 --columns x --set random_state=None --model m.ofm")[0] == 0
    kept = pd.read_csv(io.StringIO(orefold("predict m.ofm orders.csv --keep version,day")[1]), dtype=str)
    assert kept[["version", "day"]].equals(pd.read_csv("orders.csv", dtype=str)[["version", "day"]])


def test_a_missing_gpu_is_status_1(orefold):
    assert orefold("kmeans data.csv -k 3 --exclude note --device cuda:99")[0] == 1


def test_standard_input_and_a_progress_bar_on_a_terminal():
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "orefold", "kmeans", "-", "-k", "2", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    result = subprocess.run(
        command, input=b"0\n1\n10\n11\n", stdout=subprocess.PIPE, stderr=terminal, env=environment, check=True
    )
    assert sorted(json.loads(result.stdout)["cluster_centers"]) == [[0.5], [10.5]]
    assert "━" in os.read(controller, 1 << 16).decode(errors="ignore")
    os.close(controller)
    os.close(terminal)


def test_version_and_whole_summaries(orefold):
    assert orefold("--version")[:2] == (0, f"Orefold {of.__version__}\n")
    for group in ("", "train", "cube", "generate"):
        assert "..." not in orefold(f"{group} --help")[1].partition("Commands:")[2]


def test_a_file_without_names_for_a_model_that_has_them(orefold, tmp_path):
    (tmp_path / "rows.csv").write_text("1,2,3\n3,4,5\n")
    assert orefold("kmeans rows.csv -k 1 --names x,y,id --exclude id --model m.ofm")[0] == 0
    assert orefold("predict m.ofm rows.csv")[1].split() == ["cluster", "0", "0"]
    (tmp_path / "wider.csv").write_text("1,2,3,4\n3,4,5,6\n")
    assert "Its columns are c1 to c4. To name them, give --names" in orefold("predict m.ofm wider.csv")[2]


def test_help_imports_nothing_slow():
    program = "import sys, orefold._cli; print(sorted({'sklearn', 'pyarrow', 'numpy'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_network_traffic_from_training_to_prediction(orefold, public_data, plain_device):
    train, test = (public_data / "kdd" / name for name in ("KDDTrain+_20Percent.txt.gz", "KDDTest+.txt.gz"))
    options = f"--exclude c2,c3,c4,c42,c43 --standardize --model m.ofm --device {plain_device}"
    assert "23 clusters of 25,192 rows in 38 columns" in orefold(f"kmeans {train} -k 23 {options}")[1]
    assert orefold(f"predict m.ofm {test} -o labels.csv --device {plain_device}")[0] == 0
    model = of.load("m.ofm")
    rows = pd.read_csv(test, header=None).drop(columns=[1, 2, 3, 41, 42]).to_numpy(float)
    expected = squared_distances((rows - model.mean_) / model.scale_, model.standardized_centers_).argmin(axis=1)
    np.testing.assert_array_equal(pd.read_csv("labels.csv")["cluster"], expected)
