"""`orefold train` with boosting, regression, holdouts and folds, and `predict` and `info` with its models."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest
from sklearn import metrics

import orefold as of
from paths import FIXTURES

ROWS = 400
FEATURES = ["area", "=age()", "town"]
COLUMNS = f"--columns '{','.join(FEATURES)}'"
ENCODED = {"standardize": True, "categorical": "onehot"}


@pytest.fixture
def homes(orefold):
    """Writes homes.csv and homes.parquet, whose targets are price, size and sold."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(ROWS), "area": random.normal(size=ROWS), "=age()": random.normal(size=ROWS)})
    table["town"] = random.choice(["Bergen", "Oslo"], ROWS)
    table["price"] = 3 * table.area - table["=age()"] + (table.town == "Oslo") + random.normal(size=ROWS)
    table["size"] = np.array(["small", "medium", "large"])[np.digitize(table.price, [0, 3])]
    table["sold"] = np.where(table.price < 2, "yes", "no")
    table = table.round(3)
    table.to_csv("homes.csv", index=False)
    table.to_parquet("homes.parquet", row_group_size=70)
    return table


@pytest.fixture
def facts(orefold):
    def run(command):
        status, output, errors = orefold(f"{command} --json")
        assert status == 0, errors
        return json.loads(output)

    return run


def errors_of(truth, predicted):
    scores = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    return pytest.approx([score(truth, predicted) for score in scores], rel=1e-9, abs=1e-12)


def test_the_options_give_the_model_that_python_gives(orefold, homes, plain_device):
    given = {"max_iter": 7, "learning_rate": 0.3, "max_leaf_nodes": 5, "max_depth": 3, "min_samples_leaf": 4}
    given |= {"l2_regularization": 2.0, "subsample": 0.7}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in given.items())
    command = f"train boost homes.csv --target size {COLUMNS} {flags} --early-stopping --seed 4 --device {plain_device}"
    status, output, _ = orefold(f"{command} --model m.ofm")
    expected = of.HistGradientBoostingClassifier(**given, early_stopping=True, random_state=4)
    expected.fit(homes[FEATURES], homes["size"])
    assert (status, "7 rounds of 3 trees" in output) == (0, True)
    assert f"area   {expected.feature_importances_[0]:.1%}" in output
    orefold("predict m.ofm homes.csv --scores -o out.parquet")
    result = pd.read_parquet("out.parquet")
    assert result.prediction.tolist() == expected.predict(homes).tolist()
    np.testing.assert_array_equal(result.iloc[:, 1:], expected.predict_proba(homes))


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("boost --max-iter 20", of.HistGradientBoostingRegressor(max_iter=20)),
        ("boost --max-iter 9 --loss absolute_error", of.HistGradientBoostingRegressor("absolute_error", max_iter=9)),
        ("knn -k 3", of.KNeighborsRegressor(3, **ENCODED)),
        ("tree --max-depth 4", of.DecisionTreeRegressor(max_depth=4)),
        ("forest --trees 9 --max-features 0.7", of.RandomForestRegressor(9, max_features=0.7, random_state=0)),
    ],
)
def test_regression_is_scored_beside_the_training_mean(orefold, facts, homes, command, model):
    train, test = homes[:300], homes[300:]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    line = f"train {command} train.csv --target price {COLUMNS} --test test.csv"
    found = facts(f"{line} -o out.parquet")
    predicted = model.fit(train[FEATURES], train.price).predict(test)
    np.testing.assert_array_equal(pd.read_parquet("out.parquet").prediction, predicted)
    assert (found["task"], found["rows"], found["evaluated_rows"]) == ("regress", 300, 100)
    assert [found[name] for name in ("rmse", "mae", "r2")] == errors_of(test.price, predicted)
    baseline = [found[f"baseline_{name}"] for name in ("rmse", "mae", "r2")]
    assert baseline == errors_of(test.price, [train.price.mean()] * 100)
    assert f"R² {found['r2']:.4f} on 100 test rows" in orefold(line)[1]


def test_a_network_is_the_one_that_python_gives_for_the_standardised_target(facts, homes):
    homes[:300].to_csv("train.csv", index=False)
    line = f"train mlp train.csv --target price {COLUMNS} --hidden 3 --solver lbfgs --set tol=0.01 --test homes.csv"
    found = facts(f"{line} -o out.parquet")
    mean, deviation = homes.price[:300].mean(), homes.price[:300].std(ddof=0)
    model = of.MLPRegressor(hidden_layer_sizes=[3], solver="lbfgs", tol=0.01, random_state=0, **ENCODED)
    expected = model.fit(homes[FEATURES][:300], (homes.price[:300] - mean) / deviation).predict(homes)
    predicted = pd.read_parquet("out.parquet").prediction
    np.testing.assert_allclose(predicted, expected * deviation + mean, atol=1e-6)
    assert [found[name] for name in ("rmse", "mae", "r2")] == errors_of(homes.price, predicted)
    assert found["loss"] == pytest.approx(model.loss_ * deviation**2)


@pytest.mark.parametrize(
    ("offset", "scale", "more"),
    [
        (3e5, 4e4, ""),
        (3e5, 4e4, "--holdout 0.3"),
        (3e5, 4e4, "--cv 3"),
        (3e5, 4e4, "--test scaled.parquet --set early_stopping=true --set batch_size=20"),
        (3e5, 2e4, "--set loss=poisson --set batch_size=20"),
        (-1e12, 1, ""),
        (0, 1e-30, ""),
        (0, 1e60, ""),
    ],
)
def test_a_network_learns_a_target_of_any_offset_and_scale(orefold, facts, homes, offset, scale, more):
    table = homes[["area", "=age()"]].astype(np.float32).assign(price=offset + scale * homes.price)
    table.to_parquet("scaled.parquet")
    assert facts(f"train mlp scaled.parquet --target price {more} --model m.ofm")["r2"] > 0.8
    assert orefold("predict m.ofm scaled.parquet -o out.parquet")[0] == 0
    assert metrics.r2_score(table.price, pd.read_parquet("out.parquet").prediction) > 0.8


def test_a_network_of_a_scaled_target_can_be_trained_further(facts, homes):
    table = homes[["area"]].astype(np.float32).assign(price=3e5 + 4e4 * homes.price)
    table.to_parquet("scaled.parquet")
    found = facts("train mlp scaled.parquet --target price --model m.ofm")
    model = of.load("m.ofm").partial_fit(table, "price")
    assert model.score(table, "price") == pytest.approx(found["r2"], abs=0.1)


@pytest.mark.parametrize("value", [0, 1e-9, 300_000])
def test_a_network_predicts_a_constant_target(facts, homes, value):
    homes.assign(price=value).to_csv("t.csv", index=False)
    assert facts("train mlp t.csv --target price --columns area --task regress")["rmse"] <= value * 1e-15


@pytest.mark.parametrize(
    ("value", "more", "words"),
    [
        (np.nan, "", "Column 'price' has no target at row 50 "),
        (np.nan, "--holdout 0.2", "Column 'price' has no target at row 50 "),
        (np.inf, "", "Column 'price' is inf at row 50 "),
        (-1, "--set loss=poisson", "Column 'price' is negative at row 50 "),
    ],
)
def test_a_bad_target_is_named_by_its_column(orefold, homes, value, more, words):
    homes.assign(price=homes.price.abs().mask(homes.id == 50, value)).to_csv("t.csv", index=False)
    status, _, errors = orefold(f"train mlp t.csv --target price {COLUMNS} {more}")
    assert status == 2
    assert words in errors


def test_neighbours_judge_a_training_row_by_the_others(facts, homes):
    found = facts("train knn homes.csv --target price --columns area -k 1")
    distances = np.abs(np.subtract.outer(*[homes.area.to_numpy()] * 2)) + np.diag([np.inf] * ROWS)
    assert found["mae"] == pytest.approx(np.abs(homes.price - homes.price.to_numpy()[distances.argmin(1)]).mean(), 0.05)


def test_several_quantiles(orefold, facts, homes):
    found = facts(f"train boost homes.csv --target price {COLUMNS} --quantile 0.9,0.1,0.4 --max-iter 20 --model m.ofm")
    model = of.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.4, 0.9], max_iter=20)
    expected = model.fit(homes[FEATURES], homes.price).predict(homes)
    result = pd.read_csv(io.StringIO(orefold("predict m.ofm homes.csv")[1]))
    assert result.columns.tolist() == ["quantile_0.1", "quantile_0.4", "quantile_0.9"]
    np.testing.assert_allclose(result, expected, rtol=1e-12)
    assert [found[name] for name in ("rmse", "mae", "r2")] == errors_of(homes.price, expected[:, 1])
    for at, quantile in enumerate(model.quantile):
        assert found["shares_below"][at] == np.mean(homes.price <= expected[:, at])
        loss = metrics.mean_pinball_loss(homes.price, expected[:, at], alpha=quantile)
        assert found["pinball_losses"][at] == pytest.approx(loss)


@pytest.mark.parametrize(
    ("model", "values", "task"),
    [
        ("knn", ["a", "b"], "classify"),
        ("knn", [True, False], "classify"),
        ("knn", [0.0, 1.0], "classify"),
        ("knn", range(20), "classify"),
        ("knn", [f"{number:03}" for number in range(30)], "classify"),
        ("knn", range(21), "regress"),
        ("knn", [1] * 119 + [1.5], "regress"),
        ("bayes", range(21), "classify"),
    ],
)
def test_auto_says_which_task_it_picks(orefold, model, values, task):
    pd.DataFrame({"x": np.arange(120) / 7, "y": np.resize(list(values), 120)}).to_csv("t.csv", index=False)
    status, output, notes = orefold(f"train {model} t.csv --target y --json")
    assert (status, json.loads(output)["task"]) == (0, task)
    assert f"The task is to {task}." in notes


def test_a_few_amounts_are_regressed_unless_the_task_is_given(facts):
    Path("t.csv").write_text("x,y\n1,100\n2,250\n3,310\n4,400\n")
    assert facts("train knn t.csv --target y -k 1")["task"] == "regress"
    assert facts("train knn t.csv --target y -k 1 --task classify")["classes"] == [100, 250, 310, 400]


@pytest.mark.parametrize("target", ["price", "size"])
def test_a_holdout_is_judged_by_a_model_of_the_other_rows(facts, homes, target):
    line = f"train boost homes.csv --target {target} {COLUMNS} --max-iter 10 --holdout 0.29 --keep id -o out.parquet"
    found = facts(f"{line} --model m.ofm")
    result = pd.read_parquet("out.parquet")
    held, train = homes.loc[result.id], homes.drop(result.id)
    assert (found["rows"], found["evaluated_rows"], found["evaluated_on"]) == (284, 116, "held-out")
    kind = of.HistGradientBoostingRegressor if target == "price" else of.HistGradientBoostingClassifier
    model = kind(max_iter=10).fit(train[FEATURES], train[target])
    assert result.prediction.tolist() == model.predict(held).tolist() == of.load("m.ofm").predict(held).tolist()
    if target == "price":
        assert [found[name] for name in ("rmse", "mae", "r2")] == errors_of(held.price, result.prediction)
        assert found["training_mean"] == pytest.approx(train.price.mean())
        return
    truth, shares = held["size"], model.predict_proba(held)
    assert (truth.value_counts() - 0.29 * homes["size"].value_counts()).abs().max() < 1
    assert found["accuracy"] == metrics.accuracy_score(truth, result.prediction)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, shares, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, shares))
    priors = train["size"].value_counts(normalize=True).sort_index()
    assert found["baseline_log_loss"] == pytest.approx(metrics.log_loss(truth, np.tile(priors, (116, 1))))


def test_a_split_depends_only_on_the_rows_and_the_seed(facts, homes):
    viewed = pa.Table.from_pandas(homes).set_column(3, "town", pa.array(homes.town.tolist(), pa.string_view()))
    pyarrow.feather.write_feather(viewed, "homes.arrow", chunksize=33)
    homes[:123].to_csv("a.csv", index=False)
    homes[123:].to_csv("b.csv", index=False)

    def held_out(more):
        facts(f"train bayes {more} --target sold {COLUMNS} --holdout 0.2 --keep id -o out.csv")
        return pd.read_csv("out.csv").id.tolist()

    first = held_out("homes.csv")
    assert first == held_out("homes.parquet --threads 1") == held_out("a.csv b.csv") == held_out("homes.arrow")
    assert len(set(first) & set(held_out("homes.csv --seed 1"))) < 40
    filtered = held_out("homes.parquet --where 'id >= 200'")
    assert (len(filtered), min(filtered) >= 200) == (40, True)


def test_a_split_of_many_blocks_within_a_memory_limit(facts):
    x = np.random.default_rng(0).normal(size=150_001)
    np.save("rows.npy", np.column_stack([x, np.arange(len(x)) % 10 == 0]))
    line = "train bayes rows.npy --target c2"
    assert facts(f"{line} --holdout 0.1")["evaluated_rows"] == 15_000
    assert facts(f"{line} --cv 2 --memory-limit 16MB") == facts(f"{line} --cv 2")


@pytest.mark.parametrize("target", ["price", "size"])
def test_as_many_folds_as_rows_leave_one_out(facts, homes, target):
    rows = homes[:24].copy()
    rows.loc[5, "size"] = "a palace"  # No model that predicts this row has seen its class.
    rows.to_csv("few.csv", index=False)
    found = facts(f"train knn few.csv --target {target} --columns area -k 3 --no-standardize --cv 24 -o out.parquet")
    kind = of.KNeighborsRegressor if target == "price" else of.KNeighborsClassifier
    model = kind(3).fit(rows[["area"]], rows[target])
    assert pd.read_parquet("out.parquet").prediction.tolist() == model.predict(None).tolist()
    assert (found["rows"], found["evaluated_rows"], found["evaluated_on"]) == (24, 24, "out-of-fold")
    if target == "price":
        assert [found[name] for name in ("rmse", "mae", "r2")] == errors_of(rows.price, model.predict(None))
        assert sorted(found["fold_scores"]) == pytest.approx(sorted(abs(rows.price - model.predict(None))))
    else:
        assert found["log_loss"] == pytest.approx(metrics.log_loss(rows["size"], model.predict_proba(None)))
        assert np.mean(found["fold_scores"]) == pytest.approx(found["accuracy"])


def test_folds_never_judge_a_row_by_a_model_that_has_seen_it(orefold, facts, homes):
    line = "train tree homes.csv --target coin --derive 'coin=hash(id) % 2' --columns area"
    assert facts(line)["accuracy"] > 0.9
    found = facts(f"{line} --cv 4 --model m.ofm")
    assert found["accuracy"] < 0.6
    assert of.load("m.ofm").tree_.n_node_samples[0] == ROWS
    assert f"from {min(found['fold_scores']):.2%} to {max(found['fold_scores']):.2%}." in orefold(f"{line} --cv 4")[1]


@pytest.mark.parametrize("split", ["--holdout 0.5", "--holdout 0.5 --seed 1", "--holdout 0.5 --seed 2", "--cv 3"])
def test_gaps_in_a_split(orefold, facts, homes, split):
    homes.loc[333, "area"] = None
    homes.to_csv("homes.csv", index=False)
    line = f"train knn homes.csv --target price --columns area {split}"
    assert "row 333" in orefold(line)[2]
    assert "line 335" in orefold(f"{line} --where 'id > 9'")[2]
    assert orefold(f"{line} --on-missing drop")[2].count("Dropped 1 ") == 1
    assert facts(f"{line} --on-missing drop")["baseline_rmse"] > 0


@pytest.mark.parametrize("split", ["--holdout 0.2", "--cv 3"])
def test_a_skipped_line_is_noted_once_and_moves_no_row(orefold, homes, split):
    head, *lines = Path("homes.csv").read_text().splitlines()
    Path("bad.csv").write_text("\n".join([head, *lines[:200], "1,2", *lines[200:]]))
    line = f"train boost --target price {COLUMNS} --max-iter 3 --on-bad-lines skip {split}"
    _, output, notes = orefold(f"{line} bad.csv")
    assert (output, notes.count("Skipped 1 bad line")) == (orefold(f"{line} homes.csv")[1], 1)


@pytest.mark.parametrize("target", ["price", "price --quantile 0.1,0.5", "sold", "size"])
def test_reasons_are_the_greatest_shap_values(orefold, homes, target):
    orefold(f"train boost homes.csv --target {target} {COLUMNS} --max-iter 30 --model m.ofm")
    assert orefold("predict m.ofm homes.csv --explain --keep id -o out.parquet")[0] == 0
    result, model = pd.read_parquet("out.parquet"), of.load("m.ofm")
    for (_, row), values in zip(result.iterrows(), model.shap_values(homes)[:, :-1], strict=True):
        if target == "sold":
            values = values if row.prediction == "yes" else -values
        elif values.ndim == 2:
            values = values[:, model.classes_.tolist().index(row.prediction) if target == "size" else 1]
        expected = sorted(zip(FEATURES, values, strict=True), key=lambda pair: -abs(pair[1]))
        assert [(row[f"reason_{rank}"], row[f"effect_{rank}"]) for rank in (1, 2, 3)] == expected


def test_a_reason_stays_text_and_a_column_without_effect_is_none(orefold, homes):
    orefold("train boost homes.csv --target price --columns '=age(),one' --derive one=1 --max-iter 3 --model m.ofm")
    orefold("predict m.ofm homes.csv --explain -o out.csv")
    result = pd.read_csv("out.csv")
    assert result.columns.tolist() == ["prediction", "reason_1", "effect_1", "reason_2", "effect_2"]
    assert set(result.reason_1) == {"'=age()"}
    assert result[["reason_2", "effect_2"]].isna().all(axis=None)


def test_a_tree_of_several_outputs_predicts_and_is_described(orefold, facts):
    pd.DataFrame({"x": [0, 1]}).to_csv("rows.csv", index=False)
    of.DecisionTreeClassifier().fit({"x": [0, 1]}, pd.DataFrame({"a": ["no", "yes"], "b": [7, 3]})).save("m.ofm")
    found = pd.read_csv(io.StringIO(orefold("predict m.ofm rows.csv --scores")[1]))
    assert found[["label_0", "label_1", "probability_1_7"]].to_numpy().tolist() == [["no", 7, 1], ["yes", 3, 0]]
    assert facts("info m.ofm")["classes"] == [["no", "yes"], [3, 7]]
    assert "DecisionTreeClassifier" in orefold("info m.ofm")[1]
    assert "one output" in orefold("predict m.ofm rows.csv --explain")[2]


def test_info_describes_a_saved_model(orefold, facts, homes):
    model = of.HistGradientBoostingClassifier(max_iter=4, class_weight={"no": 2}, interaction_cst=[[0], [1, 2]])
    model.fit(homes[FEATURES], homes.sold).save("m.ofm")
    found = facts("info m.ofm")
    assert (found["task"], found["classes"], found["columns"]) == ("classify", ["no", "yes"], FEATURES)
    assert found["feature_importances"] == model.feature_importances_.tolist()
    output = orefold("info m.ofm")[1]
    assert 'class_weight={"no": 2}, interaction_cst=[[0], [1, 2]], max_iter=4, and otherwise' in output
    assert "4 rounds of 1 tree." in output


@pytest.mark.filterwarnings("ignore:Every tree has drawn")
@pytest.mark.parametrize("target", ["size", "price"])
def test_a_forest_is_judged_out_of_bag(orefold, facts, homes, plain_device, target):
    command = f"train forest homes.csv --target {target} {COLUMNS} --trees 5 --max-features 2 --device {plain_device}"
    kind = of.RandomForestClassifier if target == "size" else of.RandomForestRegressor
    expected = kind(5, max_features=2, oob_score=True, random_state=0).fit(homes[FEATURES], homes[target])
    found = facts(command)
    assert (found["evaluated_on"], found["trees"]) == ("out-of-bag", 5)
    assert found["accuracy" if target == "size" else "r2"] == pytest.approx(expected.oob_score_)
    _, output, errors = orefold(f"{command} --report r.html -o out.csv --model m.ofm")
    left_out = pd.read_csv("out.csv", skip_blank_lines=False).prediction.isna().sum()
    assert f"Every tree has drawn {left_out} rows" in errors
    assert f"{ROWS - left_out} out-of-bag rows" in output
    assert "5 trees, with" in orefold("info m.ofm")[1]
    assert "Random forest for" in Path("r.html").read_text()
    assert facts(f"{command} --set bootstrap=false")["evaluated_on"] == "training"


@pytest.mark.parametrize("command", ["tree --max-depth 3", "forest --trees 3"])
def test_trees_and_forests_give_reasons(orefold, homes, command):
    orefold(f"train {command} homes.csv --target price {COLUMNS} --model m.ofm")
    orefold("predict m.ofm homes.csv --explain -o out.parquet")
    values, result = of.load("m.ofm").shap_values(homes)[:, :-1], pd.read_parquet("out.parquet")
    assert result.reason_1.tolist() == [FEATURES[at] for at in np.abs(values).argmax(axis=1)]
    np.testing.assert_array_equal(result.effect_1.abs(), np.abs(values).max(axis=1))


def test_a_regression_tree_shows_its_rules(orefold, facts, homes):
    command = f"train tree homes.csv --target price {COLUMNS} --max-depth 1"
    rule = facts(command)["rules"][0]
    rows = homes.query(rule["conditions"][0])
    assert (rule["rows"], rule["prediction"]) == (len(rows), pytest.approx(rows.price.mean()))
    assert f"{rows.price.mean():.4g}" in orefold(f"{command} --report r.html")[1]
    assert f"{rows.price.mean():.4g} ({len(rows)} rows)" in Path("r.html").read_text()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.ofm")), ids=lambda path: path.stem)
def test_info_takes_every_kind_of_model(orefold, facts, path):
    model = of.load(path)
    assert len(facts(f"info {path}")["columns"]) == model.n_features_in_
    assert orefold(f"info {path}")[1].splitlines()[0] == type(model).__name__


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train bayes homes.csv --target price", "fractions, which are not classes, and this model only classifies"),
        ("train bayes homes.csv --target id --task regress", "train any other"),
        ("train tree homes.csv --target price --criterion gini", "'criterion' parameter"),
        ("train forest homes.csv --target price --max-features most", "'max_features' parameter"),
        ("train forest homes.csv --target price --trees 1 --max-samples 8.0 --where 'id < 3'", "Give more --trees"),
        ("train boost homes.csv --target price --task classify", "has fractions"),
        ("train boost homes.csv --target town --task regress", "'town'"),
        ("train boost homes.csv --target price --task cluster", "auto, classify or regress"),
        ("train boost homes.csv --target price --types price=text", "look like numbers"),
        ("train boost homes.csv --target day --derive 'day=make_date(2020, 1, 1)'", "a class or a number"),
        ("train boost homes.csv --target price --holdout 20", "between 0 and 1"),
        ("train boost homes.csv --target price --holdout 0", "between 0 and 1"),
        ("train boost homes.csv --target price --holdout nan", "between 0 and 1"),
        ("train boost homes.csv --target price --holdout 0.001", "none to judge"),
        ("train boost homes.csv --target price --holdout 0.2 --cv 3", "not --holdout and --cv"),
        ("train boost homes.csv --target price --test homes.csv --cv 3", "not --test and --cv"),
        ("train boost homes.csv --target price --where 'id < 3' --cv 4", "at least 4 rows"),
        ("train boost homes.csv --target price --where 'id < 0' --cv 4", "No row meets"),
        ("train boost homes.csv --target price --quantile 50", "between 0 and 1"),
        ("train boost homes.csv --target price --quantile half", "between 0 and 1"),
        ("train boost homes.csv --target price --quantile 0.5 --loss gamma", "Leave out --loss"),
        ("train boost homes.csv --target price --loss quantile", "give --quantile"),
        ("train boost homes.csv --target sold --loss gamma --task classify", "for regression"),
        ("train boost homes.csv --target price --learning-rate 0", "'learning_rate'"),
        ("predict knn.ofm homes.csv --explain", "KNeighborsRegressor lacks"),
        ("info homes.csv", "homes.csv"),
    ],
)
def test_bad_usage_gets_one_message(orefold, homes, command, words):
    of.KNeighborsRegressor().fit(homes[["area"]], homes.price).save("knn.ofm")
    status, output, errors = orefold(command)
    assert (status, output) == (2, "")
    assert words in errors.splitlines()[-1]
