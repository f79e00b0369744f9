"""The inputs and outputs of an exported graph, what is refused, and `orefold export`."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from onnx_sessions import Exported
from orefold._onnx import graph as graphs
from paths import TESTS

pytestmark = pytest.mark.filterwarnings("ignore:In column")

TEXT, NUMBERS = ("tensor(string)", ["rows"]), ("tensor(double)", ["rows"])
ROWS = np.random.default_rng(0).gamma(2, 1, (120, 3))
IS_HIGH = ROWS[:, 0] > 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_each_column_is_an_input_and_ids_are_left_out(path):
    table = {"id": [f"u{row}" for row in range(120)], "size": ROWS[:, 0], "big": IS_HIGH, "kind": ["a", "b"] * 60}
    with pytest.warns(UserWarning, match="looks like ids"):
        model = of.DecisionTreeRegressor().fit(table, ROWS[:, 1])
    graph = Exported(model, path)
    assert list(graph.inputs.items()) == [("size", NUMBERS), ("big", NUMBERS), ("kind", TEXT)]
    assert list(graph.check(table)) == ["prediction", "valid"]


def test_an_array_with_text_has_numbered_inputs(path):
    rows = np.array([[f"u{row}", ROWS[row, 0], "ab"[row % 2]] for row in range(120)], object)
    with pytest.warns(UserWarning, match="looks like ids"):
        graph = Exported(of.NaiveBayes().fit(rows, IS_HIGH), path)
    assert graph.inputs == {"c2": NUMBERS, "c3": TEXT}
    graph.check(rows)


@pytest.mark.parametrize("kind", [of.NaiveBayes, of.DecisionTreeClassifier, of.HistGradientBoostingClassifier])
def test_categories_within_a_matrix(kind, path):
    rows = np.column_stack([np.arange(120) % 4 * 0.5, ROWS[:, 0], np.arange(120) % 3 - 1])
    graph = Exported(kind(categorical_features=[0, 2]).fit(rows, (rows[:, 0] == 0) | (rows[:, 2] == 0)), path)
    assert list(graph.inputs) == ["X"]
    graph.check(np.vstack([rows, [-0.0, 1, 1], [0.5, 1, -0.0], [0.25, np.nan, np.inf], [np.nan, 1, np.nan]]))


def test_a_file_without_names_gives_a_matrix(path):
    np.save(file := path.with_suffix(".npy"), ROWS)
    graph = Exported(of.PCA(2).fit(file), path)
    assert list(graph.inputs) == ["X"]
    graph.check(ROWS)


def test_a_column_of_vectors_is_one_input(path):
    table = pa.table({"kind": ["a", "b"] * 60, "v": ROWS.tolist(), "size": ROWS[:, 1] ** 2}).to_pandas()
    graph = Exported(of.LogisticRegression(categorical="onehot").fit(table, IS_HIGH), path)
    assert graph.inputs == {"kind": TEXT, "v": ("tensor(double)", ["rows", 3]), "size": NUMBERS}
    graph.check(table)


def test_integers_that_doubles_would_confuse_are_text(path):
    table = pd.DataFrame({"key": 2**60 + np.arange(120) % 4})
    graph = Exported(of.DecisionTreeClassifier(categorical_features=["key"]).fit(table, np.arange(120) % 4), path)
    assert graph.inputs == {"key": TEXT}
    assert graph.check(table)["label"][:4].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("model", [of.NaiveBayes(), of.RandomForestClassifier(3, random_state=0)], ids=repr)
def test_a_column_of_text_that_had_no_values(model, path):
    table = pd.DataFrame({"size": ROWS[:, 0], "note": pd.array([None] * 120, "string")})
    Exported(model.fit(table, IS_HIGH), path).check(table.assign(note="new"))


def test_names_and_categories_may_be_any_text(path):
    names = ["label", "label_", "valid", "probabilities", "t0", "t7", "rows", "a b/ü\n'\"", "X"]
    values = np.array(["a\0b", "a", " a", "None", "nan", "日本\n", "A"], object)
    codes = np.random.default_rng(0).integers(0, 7, (len(names), 200))
    table = dict(zip(names, values[codes], strict=True))
    graph = Exported(model := of.NaiveBayes().fit(table, values[1:][codes[0] % 6]), path)
    found = graph.run(table)
    assert list(graph.inputs) == names
    assert list(found) == ["label__", "probabilities_", "valid_"]
    assert found["label__"].tolist() == model.predict(table).tolist()
    np.testing.assert_allclose(found["probabilities_"], model.predict_proba(table))


@pytest.mark.parametrize("name", ["", "a\0b"])
def test_a_name_that_onnx_cannot_have(name, path):
    with pytest.raises(ValueError, match="cannot be named"):
        of.GaussianNB().fit({name: ROWS[:, 0]}, IS_HIGH).to_onnx(path)


def test_empty_text_is_a_gap_unless_it_is_a_category(path):
    table = {"kind": ["", "a", None, "b"] * 30, "size": ROWS[:, 0]}
    model = of.Ridge(categorical="onehot", on_missing="mean").fit(table, np.arange(120) % 4 * 1.0)
    with pytest.raises(ValueError, match=r"Column 'kind' has the category ''.*missing_text"):
        model.to_onnx(path)
    assert not path.exists()
    Exported(model, path, missing_text="<gap>").check(table)
    with pytest.raises(TypeError, match="missing_text must be a string"):
        model.to_onnx(path, missing_text=None)


@pytest.mark.parametrize(
    ("classes", "kind", "blank"),
    [
        (["no", "yes"], "O", ""),
        ([0, 5], "i", -1),
        ([-1, 1], "i", -2),
        ([False, True], "b", False),
        ([1.0, 2.0], "f", np.nan),
        (np.array([1, 2**63], np.uint64), "O", ""),
    ],
)
def test_labels_have_the_type_of_the_classes(classes, kind, blank, path):
    of.GaussianNB().fit([[0], [1], [10], [11]], np.repeat(classes, 2)).save(saved := path.with_suffix(".ofm"))
    graph = Exported(of.load(saved), path)
    labels = graph.run(np.array([[0], [10], [np.nan]]))["label"]
    assert labels.dtype.kind == kind
    np.testing.assert_equal(labels.tolist(), [*(map(str, classes) if kind == "O" else classes), blank])
    assert graph.facts["classes"] == list(classes)


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (of.KMeans(2), np.nan),
        (of.KMeans(2, on_missing="mean"), np.inf),
        (of.GaussianMixture(2), 1e101),
        (of.GaussianNB(), np.nan),
        (of.NaiveBayes(), -np.inf),
        (of.MultinomialNB(), -1),
        (of.LogisticRegression(), np.nan),
        (of.Ridge(), -1e101),
        (of.DecisionTreeClassifier(), np.inf),
        (of.HistGradientBoostingRegressor("quantile", quantile=[0.2, 0.8], max_iter=3), -np.inf),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_row_that_predict_refuses_is_flagged_and_spoils_no_other(model, value, path):
    graph, rows = Exported(model.fit(ROWS, IS_HIGH.astype(int)), path), ROWS[:3].copy()
    rows[1, 2] = value
    with pytest.raises(ValueError, match=r"[Rr]ow 1"):
        model.predict(rows)
    found, others = graph.run(rows), graph.check(rows[::2])
    assert found.pop("valid").tolist() == [True, False, True]
    for name, values in found.items():
        np.testing.assert_allclose(values[::2], others[name])
        assert np.all(values[1] == -1 if name == "label" else np.isnan(values[1]))


def test_derived_columns_are_inputs(path):
    table = pa.table({"price": ROWS[:, 0], "count": ROWS[:, 1], "y": ROWS[:, 2]})
    source = of.scan(table, derive={"total": "price * count", "y": "ln(y)"}, where="price > 1", exclude=["count"])
    model = of.Ridge().fit(source, "y")
    with pytest.warns(UserWarning, match=r"cannot run SQL.*total = price \* count$"):
        graph = Exported(model, path)
    assert graph.facts["derived"] == {"total": "price * count"}
    found = graph.run({"price": ROWS[:, 0], "total": ROWS[:, 0] * ROWS[:, 1]})
    np.testing.assert_allclose(found["prediction"], model.predict(table))


@pytest.mark.parametrize("file", sorted((TESTS / "fixtures").glob("*.ofm")), ids=lambda file: file.stem)
@pytest.mark.filterwarnings("ignore:An ONNX graph cannot run SQL")
def test_saved_models_of_every_release(file, path):
    model = of.load(file)
    if "Neighbors" in type(model).__name__:
        with pytest.raises(ValueError, match=f"{type(model).__name__} cannot be exported"):
            model.to_onnx(path)
        return
    draw, categories = np.random.default_rng(0), getattr(model, "categories_", {})
    table = {
        name: draw.choice(categories[name], 50).tolist() if name in categories else draw.gamma(2, 2, 50)
        for name in model._column_names()
    }
    graph = Exported(model, path)
    graph.check(np.column_stack(list(table.values())) if "X" in graph.inputs else table, tolerance=1e-5)


def test_a_subclass_and_a_tree_of_a_forest(path):
    class Mine(of.Ridge):
        pass

    Exported(Mine().fit(ROWS, IS_HIGH), path).check(ROWS)
    Exported(of.RandomForestClassifier(2).fit(ROWS, IS_HIGH).estimators_[1], path).check(ROWS)


def test_one_model_always_gives_the_same_bytes(path):
    model = of.RandomForestClassifier(3).fit({"kind": ["a", "b", "c"] * 40, "size": ROWS[:, 1]}, IS_HIGH)
    model.to_onnx(path)
    model.save(saved := path.with_suffix(".ofm"))
    of.load(saved).to_onnx(other := path.with_name("other.onnx"))
    assert path.read_bytes() == other.read_bytes()


def test_an_unfitted_model_and_a_missing_folder(path):
    with pytest.raises(ValueError, match="not fitted"):
        of.KMeans().to_onnx(path)
    with pytest.raises(OSError, match=r"nowhere.model\.onnx"):
        of.PCA().fit(ROWS).to_onnx(path.parent / "nowhere" / path.name)


@pytest.mark.parametrize("model", [of.RandomForestClassifier(5, random_state=0), of.PCA()], ids=repr)
@pytest.mark.parametrize("share", [0.1, 0.999])
def test_too_large_a_model_leaves_the_earlier_file(model, share, path, monkeypatch):
    model.fit(ROWS, np.arange(120) % 3).to_onnx(path)
    earlier = path.read_bytes()
    monkeypatch.setattr(graphs, "MAX_BYTES", len(earlier))
    model.to_onnx(path)
    monkeypatch.setattr(graphs, "MAX_BYTES", share * len(earlier))
    with pytest.raises(MemoryError, match="2 GiB"):
        model.to_onnx(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [earlier]


def test_trees_are_exported_within_the_memory_limit(path):
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    model = of.RandomForestRegressor(10, random_state=0).fit(rows, rows.sum(axis=1))
    with of.config(memory_limit=20_000_000), pytest.raises(MemoryError, match="export of these trees"):
        model.to_onnx(path)


def test_no_root_has_children_of_one_number(path):
    """Earlier releases of onnxruntime would take it for a leaf."""
    rows = np.arange(120.0)[:, None] % 4
    Exported(of.HistGradientBoostingRegressor(max_iter=5).fit(rows, rows[:, 0] % 2), path).check(rows)
    [trees] = (node for node in onnx.load(path).graph.node if node.op_type == "TreeEnsemble")
    lists = {attribute.name: attribute.ints for attribute in trees.attribute}
    assert all(lists["nodes_truenodeids"][root] != lists["nodes_falsenodeids"][root] for root in lists["tree_roots"])


def test_without_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install 'orefold\[onnx\]'"):
        of.PCA().fit(ROWS).to_onnx(path)


def test_the_command(orefold):
    table = pd.DataFrame({"kind": ["a", "b", None] * 40, "size": ROWS[:, 0], "high": np.where(IS_HIGH, "yes", "no")})
    table.to_csv("rows.csv", index=False)
    assert orefold("train boost rows.csv --target high --model model.ofm")[0] == 0
    assert orefold("export model.ofm -o model.onnx --missing-text ?") == (0, "", "Wrote model.onnx.\n")
    feed = {"kind": table["kind"].fillna("?").to_numpy(object), "size": ROWS[:, 0]}
    [labels] = onnxruntime.InferenceSession("model.onnx").run(["label"], feed)
    assert labels.tolist() == of.load("model.ofm").predict("rows.csv").tolist()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("axes.ofm", "Missing option"),
        ("axes.ofm -o axes.ofm", "must end in"),
        ("axes.ofm -o nowhere/axes.onnx", "no folder"),
        ("absent.ofm -o axes.onnx", "absent.ofm"),
        ("near.ofm -o near.onnx", "NearestNeighbors cannot be exported"),
    ],
)
def test_the_command_refuses(arguments, complaint, orefold):
    of.PCA().fit(ROWS).save("axes.ofm")
    of.NearestNeighbors().fit(ROWS).save("near.ofm")
    status, _, errors = orefold(f"export {arguments}")
    assert status == 2
    assert complaint in errors
    assert not list(Path().glob("*.onnx"))
