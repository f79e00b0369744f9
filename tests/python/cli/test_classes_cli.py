"""`orefold mixture`, `orefold train bayes`, and `predict` with their models."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import orefold as of


@pytest.fixture
def visits(orefold):
    """Writes visits.csv. Row 123 is an outlier."""
    random = np.random.default_rng(0)
    is_long = np.arange(400) % 4 == 0
    table = pd.DataFrame(
        {
            "id": [f"{number:04}" for number in range(400)],
            "minutes": random.normal(np.where(is_long, 60, 10), 2).round(2),
            "pages": random.normal(np.where(is_long, 30, 8), 2).round(2),
            "kind": np.where(is_long, "[bold]long\x1b", "short"),
        }
    )
    table.loc[123, "pages"] = 19
    table.to_csv("visits.csv", index=False)
    return table


def csv_of(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


@pytest.mark.parametrize("command", ["mixture", "kmeans"])
def test_scores_make_an_anomaly_detector(orefold, visits, plain_device, command):
    assert orefold(f"{command} visits.csv -k 2 --exclude id,kind --model m.ofm --device {plain_device}")[0] == 0
    status, output, _ = orefold(
        f"predict m.ofm visits.csv --scores --keep id,kind --exclude id --device {plain_device}"
    )
    result = csv_of(output)
    assert (status, result.columns.tolist()) == (0, ["id", "kind", "cluster", "score"])
    assert result["id"][result["score"].idxmin()] == "0123"
    np.testing.assert_allclose(result["score"], of.load("m.ofm").score_samples(visits), rtol=1e-12)


def test_numbers_get_a_gaussian_mixture_and_text_latent_classes(orefold, visits):
    gaussian = json.loads(orefold("mixture visits.csv --exclude id,kind --set covariance_type=diag --json")[1])
    assert (gaussian["estimator"], gaussian["n_components"], gaussian["rows"]) == ("GaussianMixture", 2, 400)
    latent = json.loads(orefold("mixture visits.csv -k 2 --exclude id -o out.csv --json")[1])
    assert (latent["estimator"], latent["means"][0][2]) == ("LatentClasses", None)
    assert pd.read_csv("out.csv")["cluster"].tolist() == (visits["kind"] != "short").astype(int).tolist()
    encoded = json.loads(orefold("mixture visits.csv -k 2 --exclude id --categorical onehot --json")[1])
    assert encoded["encoded_names"][-1] == "kind=short"
    assert json.loads(orefold("mixture visits.csv -k 2 --columns pages --latent --json")[1])["n_classes"] == 2


@pytest.mark.parametrize("columns", ["pages,kind", "pages,minutes --standardize --set covariance_type=tied"])
def test_the_summary_names_what_stands_out(orefold, visits, columns):
    status, output, _ = orefold(f"mixture visits.csv --columns {columns}")
    assert status == 0
    assert "chosen" in output
    assert re.search(r"pages: (29|30)\.\d+ ± ", output)
    assert "\x1b" not in output


def test_dropped_rows_keep_their_place(orefold, visits):
    orefold("mixture visits.csv -k 2 --exclude id,kind --model m.ofm")
    Path("new.csv").write_text("pages,minutes\n8,10\n?,10\n")
    assert "row 1" in orefold("predict m.ofm new.csv --missing ?")[2]
    results = json.loads(orefold("predict m.ofm new.csv --missing ? --on-missing drop --scores --json")[1])
    assert results[1] == {"cluster": -1, "score": None}


@pytest.mark.parametrize("model", ["knn", "mlp --solver lbfgs --hidden 2"])
def test_training_says_how_many_rows_it_drops(orefold, model):
    Path("rows.csv").write_text("x,kind\n" + "1,a\n9,b\n" * 5 + ",a\n" * 3)
    Path("test.csv").write_text("x,kind\n1,a\n,b\n")
    command = f"train {model} rows.csv --target kind --on-missing drop --quiet"
    assert "Dropped 3 training rows" in orefold(command)[2]
    notes = orefold(f"{command} --test test.csv")[2]
    assert "Dropped 3 training rows" in notes
    assert "Dropped 1 test row " in notes


def test_training_points_out_a_target_that_its_features_give_away(orefold, visits):
    command = "train tree visits.csv --target long --derive 'long=minutes > 9' --quiet"
    assert "derived from 'minutes'" in orefold(command)[2]
    assert "derived from" not in orefold(f"{command} --exclude minutes")[2]


def test_a_test_file_without_the_target_is_named_before_training(orefold, visits):
    visits.drop(columns="kind").to_csv("test.csv", index=False)
    notes = orefold("train bayes visits.csv --target kind --test test.csv")[2]
    assert "test.csv has no column 'kind'" in notes
    assert "Trained" not in notes


def test_several_processes_without_mpi_get_a_note(orefold, visits, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    assert "Without --mpi" in orefold("train bayes visits.csv --target kind")[2]


def test_training_reports_accuracy_the_baseline_and_the_confusion(orefold, visits, plain_device):
    visits[:8].assign(kind=["short"] * 7 + ["other"]).to_csv("test.csv", index=False)
    command = f"train bayes visits.csv --target kind --columns minutes,pages --test test.csv --device {plain_device}"
    found = json.loads(orefold(f"{command} --model m.ofm -o out.csv --json")[1])
    assert (found["accuracy"], found["baseline"], found["majority_class"]) == (5 / 8, 7 / 8, "short")
    assert found["confusion_matrix"] == [[0, 0, 0], [2, 5, 0], [0, 1, 0]]
    assert pd.read_csv("out.csv")["prediction"].tolist() == visits["kind"][:8].tolist()
    output = orefold(command)[1]
    assert "Accuracy 62.50% on 8 test rows" in output
    assert "[bold]long\\x1b" in output

    orefold("predict m.ofm visits.csv --scores --keep minutes -o out.parquet --memory-limit 30MB")
    result = pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(result.iloc[:, 2:], of.load("m.ofm").predict_proba(visits))
    assert result["minutes"].equals(visits["minutes"])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "command", ["bayes", "knn", "tree --max-depth 2", "mlp --solver lbfgs --hidden 2 --set tol=0.1"]
)
def test_training_reports_log_loss_and_auc(orefold, plain_device, command, classes):
    random = np.random.default_rng(0)
    kinds = random.integers(0, classes, 600)
    table = pd.DataFrame({"x": random.normal(kinds), "kind": np.array(["a", "b", "c"])[kinds]})
    table[:400].to_parquet("train.parquet")
    table[400:].to_parquet("test.parquet")
    line = f"train {command} train.parquet --target kind --test test.parquet --device {plain_device}"
    found = json.loads(orefold(f"{line} --model m.ofm --json")[1])
    truth, shares = table["kind"][400:], of.load("m.ofm").predict_proba(table[400:])
    auc = sklearn.metrics.roc_auc_score(truth, shares[:, 1] if classes == 2 else shares, multi_class="ovr")
    assert found["log_loss"] == pytest.approx(sklearn.metrics.log_loss(truth, shares))
    assert found["roc_auc"] == pytest.approx(auc)
    for text in (orefold(f"{line} --report r.html")[1], Path("r.html").read_text()):
        assert f"{found['log_loss']:.4f}" in text
        assert f"{found['roc_auc']:.4f}" in text


def test_metrics_that_are_not_defined_are_null(orefold, visits):
    visits[visits["kind"] == "short"].to_csv("short.csv", index=False)
    one_class = json.loads(orefold("train bayes short.csv --target kind --columns pages --json")[1])
    assert (one_class["accuracy"], one_class["log_loss"], one_class["roc_auc"]) == (1, None, None)
    line = "train bayes visits.csv --target kind --columns pages --test short.csv"
    assert json.loads(orefold(f"{line} --json")[1])["roc_auc"] is None
    assert re.search(r"Log loss 0\.\d{4}\.\n", orefold(line)[1])


def test_probabilities_beyond_the_memory_limit_go_through_a_file():
    rows = np.random.default_rng(0).normal(size=(100_000, 1))
    model = of.GaussianNB().fit(rows, np.arange(len(rows)) % 20)
    with of.config(memory_limit="8MB"):
        spilled = model.predict_proba(rows)
    np.testing.assert_array_equal(spilled, model.predict_proba(rows))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("mixture visits.csv -k 0", "-k takes"),
        ("mixture visits.csv --standardize", "--categorical onehot"),
        ("mixture visits.csv --columns pages --set n_components=3", "with -k"),
        ("train bayes visits.csv --target knid", "no column 'knid'"),
        ("train bayes visits.csv --target kind --test stops.csv", "test labels 'short.' is among the training labels"),
        ("predict m.ofm visits.csv --keep nothing", "no column 'nothing'"),
        ("predict m.ofm visits.csv --on-missing drop", "not for NaiveBayes"),
        ("predict m.ofm visits.csv -o out.npy", "only numbers"),
        ("predict m.ofm odd.parquet --keep list", "text cannot hold"),
        ("predict m.ofm odd.parquet --keep prediction", "Rename it"),
    ],
)
def test_bad_usage_gets_one_message(orefold, visits, command, words):
    of.NaiveBayes().fit(visits[["pages", "kind"]], "kind").save("m.ofm")
    visits.assign(kind="short.").to_csv("stops.csv", index=False)
    visits.assign(list=[[1]] * 400, prediction=1).to_parquet("odd.parquet")
    status, output, errors = orefold(f"{command} --quiet")
    messages = [line for line in errors.splitlines() if "looks like ids" not in line]
    assert (status, output, len(messages)) == (2, "", 1)
    assert words in messages[0]


def test_the_baseline_is_the_class_with_most_rows_whatever_their_weights(orefold, visits):
    command = "train tree visits.csv --target kind --exclude id --set 'class_weight={\"short\": 0.01}' --json"
    assert json.loads(orefold(command)[1])["baseline"] == 0.75


def test_a_category_never_seen_is_the_greatest_anomaly(orefold, visits):
    assert orefold("mixture visits.csv -k 2 --exclude id,pages --model m.ofm")[0] == 0
    visits.loc[77, "kind"] = "robot"
    visits.to_csv("later.csv", index=False)
    assert csv_of(orefold("predict m.ofm later.csv --scores")[1])["score"].idxmin() == 77


@pytest.mark.parametrize(
    ("blobs", "counts", "advice"),
    [(5, "2..4", "ends higher"), (5, "5..8", "starts lower"), (2, "2..8", "k=1"), (5, "2..8", None), (5, "5", None)],
)
def test_kmeans_warns_of_a_choice_at_the_edge_of_its_range(orefold, blobs, counts, advice):
    centres = np.repeat(30 * np.eye(blobs), 50, axis=0)
    np.save("rows.npy", centres + np.random.default_rng(0).normal(size=centres.shape))
    status, _, notes = orefold(f"kmeans rows.npy -k {counts}")
    assert status == 0
    assert (f"edge of -k {counts}" in notes and advice in notes) if advice else "edge" not in notes


def test_mixture_shows_the_numbers_that_it_tried_and_warns_at_its_limit(orefold):
    centres = np.repeat(9.0 * np.indices((4, 4)).reshape(2, -1).T, 50, axis=0)
    np.save("rows.npy", centres + np.random.default_rng(0).normal(size=centres.shape))
    _, output, notes = orefold("mixture rows.npy --report report.html")
    assert re.search(r"16 .* chosen", output)
    assert not re.search(r"\binf\b|edge", output + notes)
    assert None in json.loads(orefold("mixture rows.npy --json")[1])["bics"]
    assert "max_components=16" in orefold("mixture rows.npy --set max_components=16")[2]
