"""scikit-learn's exporters, its partial dependence, and shap, on our trees."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.inspection
import sklearn.tree

import orefold as of
from tree_oracle import random_table

DAYS = {"sky": ["sun", "fog", "rain"] * 40, "walk": [1, 1, 0] * 40}


def twins(name, outputs=1):
    """Whole numbers are the same in scikit-learn's float32, and no two of these splits tie."""
    random = np.random.default_rng(0)
    rows = random.integers(100, size=(400, 3)).astype(float)
    y = rows @ random.normal(size=(3, outputs)) + random.normal(0, 10, (400, outputs))
    y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if "Classifier" in name else y
    return rows, [getattr(library, name)(max_depth=2).fit(rows, y.squeeze()) for library in (of, sklearn.tree)]


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_the_exporters_show_what_they_show_for_scikit_learns_tree(name, outputs):
    rows, (ours, theirs) = twins(name, outputs)
    assert sklearn.tree.export_text(ours, show_weights=True) == sklearn.tree.export_text(theirs, show_weights=True)
    assert sklearn.tree.export_graphviz(ours, filled=True) == sklearn.tree.export_graphviz(theirs, filled=True)
    np.testing.assert_allclose(ours.tree_.predict(rows), theirs.tree_.predict(rows.astype(np.float32)))
    np.testing.assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths())
    np.testing.assert_allclose(*(one.tree_.compute_feature_importances(normalize=False) for one in (ours, theirs)))


def test_plot_tree_draws_the_same_boxes():
    canvas = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg()
    axes = canvas.figure.subplots()
    ours, theirs = (
        [box.get_text() for box in sklearn.tree.plot_tree(model, ax=axes, fontsize=8)]
        for model in twins("DecisionTreeClassifier")[1]
    )
    assert ours == theirs


@pytest.mark.slow
def test_the_exporters_may_be_imported_after_the_fit():
    program = """import orefold as of
model = of.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
from sklearn.tree import export_text
print(export_text(model))"""
    assert "feature_0 <= 0.50" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_partial_dependence_is_scikit_learns():
    rows, models = twins("DecisionTreeRegressor")
    for features in ([0], [2, 1]):
        found = (sklearn.inspection.partial_dependence(one, rows, features, grid_resolution=12) for one in models)
        np.testing.assert_allclose(*(one["average"] for one in found))


@pytest.mark.parametrize("export", [sklearn.tree.export_text, sklearn.tree.export_graphviz])
def test_the_exporters_refuse_splits_on_categories(export):
    with pytest.raises(ValueError, match="splits on categories"):
        export(of.DecisionTreeClassifier().fit(DAYS, "walk"))


@pytest.mark.filterwarnings("ignore:The data has no feature names")
@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestRegressor", "HistGradientBoostingRegressor"])
def test_the_tools_take_splits_on_booleans_as_thresholds(name):
    shap = pytest.importorskip("shap")
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((400, 3)) < [0.3, 0.7, 0.5], columns=list("abc"), dtype="boolean")
    y = table.to_numpy(float) @ [1, -2, 4] + random.normal(0, 0.1, 400)
    table.loc[::9, "b"] = None
    y[::9] += 9
    model, rows = getattr(of, name)().fit(table, y), table.to_numpy(float, na_value=np.nan)
    np.testing.assert_allclose(
        shap.TreeExplainer(model.to_shap())(rows).values, model.shap_values(table)[:, :-1], atol=1e-9
    )
    assert shap.KernelExplainer(model.predict, rows[1:2]).expected_value == model.predict(table[1:2])[0]
    if name == "DecisionTreeRegressor":
        assert "c <= 0.50" in sklearn.tree.export_text(model, feature_names=list(table))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosted_trees_as_single_ones_add_up_to_the_margins(classes):
    rows, y = random_table(0, 600, classes)
    rows[::7, 3] = np.nan
    kind = of.HistGradientBoostingClassifier if classes else of.HistGradientBoostingRegressor
    model = kind(max_iter=8, categorical_features=[3, 4], min_samples_leaf=5).fit(rows, y)
    rows[::5, 3] = 99
    sums = np.sum([[tree.predict(rows) for tree in trees] for trees in model.to_trees()], axis=0).T
    margins = model.decision_function(rows) if classes else model.predict(rows)
    np.testing.assert_allclose(model._baseline + sums, margins.reshape(sums.shape), atol=1e-12)
    assert "feature_" in sklearn.tree.export_text(kind(max_iter=1).fit(rows, y).to_trees()[0][0])


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (of.DecisionTreeRegressor(max_depth=6), 0),
        (of.DecisionTreeClassifier(max_depth=6), 3),
        (of.RandomForestRegressor(5, max_depth=6, random_state=0), 0),
        (of.RandomForestClassifier(5, max_depth=6, random_state=0), 2),
        (of.HistGradientBoostingRegressor(max_iter=5), 0),
        (of.HistGradientBoostingClassifier(max_iter=5), 2),
        (of.HistGradientBoostingClassifier(max_iter=5), 3),
    ],
)
def test_shap_finds_our_own_values(model, classes):
    shap = pytest.importorskip("shap")
    rows, y = random_table(0, 400, classes, np.float64)
    rows[:, 0] += 1e9  # These are all equal in float32.
    explainer = shap.TreeExplainer(model.fit(rows, y).to_shap())
    found = explainer(rows[:50])
    values = np.concatenate([found.values, np.expand_dims(found.base_values, 1)], axis=1)
    expected = model.shap_values(rows[:50])
    np.testing.assert_allclose(values[:, :, 1] if values.ndim > expected.ndim else values, expected, atol=1e-9)


def test_shap_is_told_what_it_cannot_take():
    shap = pytest.importorskip("shap")
    with pytest.raises(ValueError, match=r"model\.to_shap\(\)"):
        shap.TreeExplainer(twins("DecisionTreeRegressor")[1][0])
    for model in (of.RandomForestClassifier(2), of.HistGradientBoostingClassifier(max_iter=2)):
        with pytest.raises(ValueError, match="splits on categories"):
            model.fit(DAYS, "walk").to_shap()
