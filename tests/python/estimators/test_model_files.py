import json
import struct
import zlib

import numpy as np
import pytest
from sklearn.base import clone

import orefold as of
from oracles import assert_same_fit, blobs
from orefold import _core
from paths import FIXTURES

ROWS = blobs(40, 2, 3)
TABLE = {"größe": ROWS[:, 0], "a,b": ROWS[:, 1]}


@pytest.fixture
def path(tmp_path):
    of.KMeans(3, random_state=0).fit(TABLE).save(tmp_path / "model.ofm")
    return tmp_path / "model.ofm"


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"standardize": True, "metric": "cosine", "n_init": 2, "tol": 0.5},
        {"init": ROWS[:3].tolist(), "max_iter": 7},
    ],
)
def test_round_trip(device, path, parameters):
    model = of.KMeans(3, random_state=np.int64(4), device=device, **parameters).fit(TABLE)
    model.save(path)
    loaded = of.load(path)
    assert_same_fit(loaded, model)
    np.testing.assert_equal(loaded.get_params(), model.get_params() | {"device": "auto"})
    np.testing.assert_array_equal(loaded.transform(TABLE), model.transform(TABLE))


def test_format_version_1_still_opens():
    model = of.load(FIXTURES / "kmeans-v1.ofm")
    assert model.cluster_centers_.tolist() == [[1, 100], [11, 300]]
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert model.predict({"y": [290, 110], "x": [9, 3]}).tolist() == [1, 0]


MIXED = {"x": [0, 1, 2, 10, 11, 12], "shop": ["a", "a", "a", "b", "b", None]}
NUMBERS = {"x": MIXED["x"], "z": [5, 6, 4, 0, 1, 0]}
LABELS = ["low"] * 3 + ["high"] * 3
MODELS = {
    "mixture": (
        of.GaussianMixture(2, categorical="onehot", on_missing="mean", standardize=True, random_state=0),
        MIXED,
    ),
    "latent": (of.LatentClasses(2, categorical_features=["shop", 1], random_state=0), MIXED),
    "bayes": (of.NaiveBayes(priors=[0.4, 0.6]), MIXED),
    "decision-tree": (of.DecisionTreeClassifier(class_weight={"low": 2.0}), MIXED),
    "network": (
        of.MLPClassifier((3,), tol=1, random_state=0, categorical="onehot", on_missing="mean", standardize=True),
        MIXED,
    ),
    "gaussian-bayes": (of.GaussianNB(), NUMBERS),
    "multinomial-bayes": (of.MultinomialNB(alpha=[1, 2]), NUMBERS),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_of_classes_round_trip_and_their_version_1_still_opens(path, name):
    template, table = MODELS[name]
    model = clone(template).fit(table, LABELS)
    model.save(path)
    np.testing.assert_array_equal(of.load(path).predict_proba(table), model.predict_proba(table))
    for loaded in (of.load(path), of.load(FIXTURES / f"{name}-v1.ofm")):
        np.testing.assert_equal(loaded.get_params(), model.get_params())
        assert vars(loaded).keys() == vars(model).keys()
        np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table), atol=1e-6)
        if hasattr(model, "partial_fit"):
            assert loaded.partial_fit(table, LABELS).class_count_.tolist() == [6, 6]


def test_version_1_of_a_network_that_regresses_still_opens_and_trains():
    loaded = of.load(FIXTURES / "network-regressor-v1.ofm")
    model = of.MLPRegressor(hidden_layer_sizes=(3,), tol=1, random_state=0, device="cpu").fit(NUMBERS, MIXED["x"])
    assert vars(loaded).keys() == vars(model).keys()
    expected, found = (one.partial_fit(NUMBERS, MIXED["x"]).predict(NUMBERS) for one in (model, loaded))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_version_2_of_boosted_trees_still_opens():
    options = {"max_iter": 3, "learning_rate": 1, "min_samples_leaf": 1, "random_state": 0}
    classifier, regressor = (of.load(FIXTURES / f"boosting-{name}-v2.ofm") for name in ("classifier", "regressor"))
    assert classifier.predict(MIXED).tolist() == LABELS
    np.testing.assert_allclose(regressor.predict(MIXED), NUMBERS["z"], atol=0.3)
    assert vars(classifier).keys() == vars(of.HistGradientBoostingClassifier(**options).fit(MIXED, LABELS)).keys()


@pytest.mark.parametrize(
    ("name", "template", "y"),
    [
        ("regression-tree", of.DecisionTreeRegressor(), NUMBERS["z"]),
        ("forest-classifier", of.RandomForestClassifier(20, oob_score=True, random_state=0), LABELS),
        ("forest-regressor", of.RandomForestRegressor(3, random_state=0), NUMBERS["z"]),
    ],
)
def test_forests_and_regression_trees_round_trip_and_their_version_2_still_opens(path, name, template, y):
    model = clone(template).fit(MIXED, y)
    model.save(path)
    for loaded in (of.load(path), of.load(FIXTURES / f"{name}-v2.ofm")):
        assert loaded.get_params() == model.get_params()
        np.testing.assert_equal(vars(loaded), vars(model))
        np.testing.assert_array_equal(loaded.shap_values(MIXED), model.shap_values(MIXED))


@pytest.mark.parametrize("name", ["bayes", "latent"])
def test_version_2_still_opens_and_reads_as_its_first_file(tmp_path, name):
    """The file had an id, `x` near 1000 for "low" and near 9000 for "high", a flag, and European numbers."""
    model = of.load(FIXTURES / f"{name}-v2.ofm")
    (tmp_path / "later.csv").write_text("flag;x\n0;1.010\n1;9.010\n")
    assert model.id_columns_ == {"id": 0}
    expected = model.predict_proba({"x": [1010, 9010], "flag": [0, 1]})
    assert sorted(expected.round().tolist()) == [[0, 1], [1, 0]]
    np.testing.assert_array_equal(model.predict_proba(tmp_path / "later.csv"), expected)


def test_every_estimator_has_a_fixture():
    kinds = {type(of.load(path)).__name__ for path in FIXTURES.glob("*.ofm")}
    assert kinds == {name for name in of.__all__ if hasattr(getattr(of, name), "fit")}


def test_every_truncation_and_every_flipped_byte_is_refused(path):
    good = path.read_bytes()
    flipped = (good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :] for at in range(len(good)))
    for damaged in (*flipped, *(good[:length] for length in range(len(good))), good + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises(of.FormatError, match=r"model\.ofm"):
            of.load(path)


def test_a_newer_container_is_refused(path):
    body = path.read_bytes()[:-4]
    assert path.read_bytes()[-4:] == struct.pack("<I", zlib.crc32(body))
    body = body[:8] + struct.pack("<I", 2) + body[12:]
    path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
    with pytest.raises(of.FormatError, match=r"version 2.*Upgrade"):
        of.load(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "newer release"),
        ({"estimator": "load"}, "newer release"),
        ({"parameters": {"n_clusters": -1}}, "valid model"),
        ({"fitted": {}}, "valid model"),
        ({"fitted": {"predict": 1}}, "valid model"),
    ],
)
def test_a_sound_archive_with_the_wrong_contents_is_refused(path, change, words):
    arrays = _core.read_archive(path.read_bytes())
    description = json.loads(arrays["model"].tobytes()) | change
    path.write_bytes(_core.write_archive(arrays | {"model": np.frombuffer(json.dumps(description).encode(), np.uint8)}))
    with pytest.raises(of.FormatError, match=words):
        of.load(path)


def test_a_failed_save_keeps_the_earlier_file_and_leaves_no_other(path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.ofm"):
        of.KMeans(2).fit(ROWS).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_cannot_be_opened_is_an_error_of_orefold(path):
    absent = path.parent / "absent" / "model.ofm"
    with pytest.raises(of.Error, match=r"model\.ofm: No such file"):
        of.load(absent)
    with pytest.raises(of.Error, match=r"No such file.*model\.ofm"):
        of.load(path).save(absent)


def test_a_set_as_a_parameter_is_saved_as_a_list(path):
    of.NaiveBayes(categorical_features={"x", "shop"}).fit(MIXED, LABELS).save(path)
    assert list(of.load(path).categorical_features) == ["shop", "x"]
