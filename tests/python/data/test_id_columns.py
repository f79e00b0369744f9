"""A text column of ids is left out. The oracle is the same model, fitted on a table that never had the column."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import orefold as of
from processes import command_for, run_ranks

NOTE = "Column 'ticket' .* looks like ids, and is left out"
MODELS = {
    "tree": (of.DecisionTreeClassifier(max_depth=3), "predict_proba"),
    "bayes": (of.NaiveBayes(), "predict_proba"),
    "neighbors": (of.KNeighborsClassifier(categorical="onehot"), "predict_proba"),
    "network": (of.MLPClassifier(4, categorical="onehot", tol=1, random_state=0), "predict_proba"),
    "kmeans": (of.KMeans(3, categorical="onehot", random_state=0), "transform"),
    "mixture": (of.GaussianMixture(2, categorical="onehot", random_state=0), "score_samples"),
    "latent": (of.LatentClasses(2, n_init=1, tol=0.1, random_state=0), "score_samples"),
}


def tickets(count=300):
    random = np.random.default_rng(0)
    late = random.random(count) < 0.4
    table = pd.DataFrame(
        {
            "wait": random.normal(size=count) + 3 * late,
            "ticket": [f"T{number}" for number in random.permutation(count)],
            "desk": np.where(random.random(count) < 0.2 + 0.5 * late, "east", "west"),
        }
    )
    return table, late


@pytest.fixture(autouse=True)
def no_other_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_that_of_the_table_without_ids(name, device, tmp_path):
    (table, late), (template, method) = tickets(), MODELS[name]
    plain = table.drop(columns="ticket")
    expected = getattr(clone(template).set_params(device=device).fit(plain, late), method)(plain)
    with pytest.warns(UserWarning, match=NOTE) as notes:
        clone(template).set_params(device=device).fit(table, late).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm").set_params(device=device)
    assert len(notes) == 1
    assert (list(model.feature_names_in_), model.n_features_in_) == (["wait", "desk"], 2)
    assert model.id_columns_ == {"ticket": 1}
    for rows in (table, plain):
        np.testing.assert_allclose(getattr(model, method)(rows), expected, rtol=1e-9)
        with pytest.warns(UserWarning, match="by position, as 'wait', 'desk'"):
            np.testing.assert_allclose(getattr(model, method)(rows.to_numpy()), expected, rtol=1e-9)
    assert not hasattr(model.fit(plain, late), "id_columns_")


@pytest.mark.parametrize("columns", [["wait", "ticket", "desk"], ["ticket", "wait"]])
def test_an_array_from_a_pipeline_keeps_its_width(columns):
    table, late = tickets()
    pipeline = make_pipeline(make_column_transformer(("passthrough", columns)), of.NaiveBayes())
    with pytest.warns(UserWarning, match=f"Column 'c{columns.index('ticket') + 1}' .* ids"):
        pipeline.fit(table, late)
    plain = table[columns].drop(columns="ticket")
    expected = of.NaiveBayes().fit(plain, late).predict_proba(plain)
    np.testing.assert_array_equal(pipeline.predict_proba(table), expected)
    np.testing.assert_array_equal(pipeline[-1].predict_proba(plain.to_numpy()), expected)
    assert list(pipeline[-1].categories_) == ["c3"] * ("desk" in columns)


def test_a_column_transformer_can_name_the_clusters():
    table, _ = tickets()
    clusters = make_column_transformer((of.KMeans(2, categorical="onehot", random_state=0), list(table)))
    with pytest.warns(UserWarning, match=NOTE):
        assert list(clusters.fit(table).get_feature_names_out()) == ["kmeans__kmeans0", "kmeans__kmeans1"]


def test_a_file_without_a_header_may_lack_the_ids_later(tmp_path):
    table, late = tickets()
    table[["ticket", "wait", "desk"]].to_csv(tmp_path / "all.csv", header=False, index=False)
    table[["wait", "desk"]].to_csv(tmp_path / "plain.csv", header=False, index=False)
    with pytest.warns(UserWarning, match="Column 'c1' .* ids"):
        model = of.DecisionTreeClassifier().fit(tmp_path / "all.csv", late)
    assert model.score(tmp_path / "all.csv", late) == model.score(tmp_path / "plain.csv", late) == 1


def test_a_stream_is_read_once_and_later_batches_lack_the_ids_too():
    table, late = tickets()
    with pytest.warns(UserWarning, match=NOTE):
        model = of.NaiveBayes().partial_fit(pa.table(table[:200]).to_reader(), late[:200], classes=[False, True])
    model.partial_fit(table[200:], late[200:])
    expected = of.NaiveBayes().fit(table.drop(columns="ticket"), late)
    np.testing.assert_array_equal(model.predict_proba(table), expected.predict_proba(table))
    assert model.id_columns_ == {"ticket": 1}


def test_a_named_column_stays(tmp_path):
    table, late = tickets()
    table.to_parquet(tmp_path / "tickets.parquet")
    for data, named in ((table, ["ticket"]), (table, [1]), (of.scan(tmp_path / "tickets.parquet", list(table)), None)):
        assert of.NaiveBayes(categorical_features=named).fit(data, late).categories_["ticket"] == sorted(table.ticket)


def test_small_tables_and_repeated_values_stay():
    table, late = tickets()
    assert of.DecisionTreeClassifier().fit(table[["ticket"]][:40], late[:40]).score(table[:40], late[:40]) == 1
    twice = table.assign(ticket=np.arange(300).astype(str)[np.arange(300) // 2])
    assert len(of.NaiveBayes().fit(twice, late).categories_["ticket"]) == 150


def test_ids_stay_if_there_is_no_other_column():
    table, late = tickets()
    with pytest.warns(UserWarning, match="Every column looks like ids"):
        assert of.DecisionTreeClassifier().fit(table[["ticket"]], late).score(table, late) == 1


@pytest.mark.parametrize("command", ["train tree", "train bayes", "train knn"])
def test_commands_leave_ids_out_unless_they_are_named(orefold, command):
    table, late = tickets()
    table.assign(late=late).to_csv("tickets.csv", index=False)
    line = f"{command} tickets.csv --target late --json"
    status, output, errors = orefold(f"{line} --model model.ofm")
    assert (status, errors.count("looks like ids")) == (0, 1)
    assert (
        json.loads(output)["confusion_matrix"] == json.loads(orefold(f"{line} --exclude ticket")[1])["confusion_matrix"]
    )
    assert len(orefold("predict model.ofm tickets.csv --keep ticket")[1].splitlines()) == 301
    assert "looks like ids" not in orefold(f"{line} --columns wait,ticket --model model.ofm")[2]
    assert "ticket" in of.load("model.ofm").categories_


def stretches():
    """Each third has distinct values in all its text columns. Only `ticket` has them in the whole table."""
    table, late = tickets()
    return table.assign(seat=[f"S{row % 100}" for row in range(300)], late=late)


def assert_only_tickets_are_left_out(model):
    expected = of.NaiveBayes().fit(stretches().drop(columns="ticket"), "late")
    assert (model.id_columns_, model.categories_) == ({"ticket": 1}, expected.categories_)
    np.testing.assert_array_equal(model.predict_proba(stretches()), expected.predict_proba(stretches()))


@pytest.mark.parametrize("partitions", [3, 10])
def test_dask_judges_the_whole_column(partitions):
    frame = pytest.importorskip("dask.dataframe").from_pandas(stretches(), npartitions=partitions)
    with pytest.warns(UserWarning, match=NOTE) as notes:
        model = of.NaiveBayes().fit(frame, "late")
    assert len(notes) == 1
    assert_only_tickets_are_left_out(model)
    np.testing.assert_array_equal(model.predict(frame).compute(), model.predict(stretches()))


def test_ranks_judge_the_whole_column(tmp_path):
    stretches().to_parquet(tmp_path / "rows.parquet")
    program = """
    import pyarrow.parquet
    from mpi4py import MPI
    rank = MPI.COMM_WORLD.rank
    own = pyarrow.parquet.read_table("rows.parquet").slice(*[(0, 100), (100, 0), (100, 200)][rank])
    with of.config(comm=MPI.COMM_WORLD):
        model = of.NaiveBayes().fit(own, "late")
    model.save(f"{rank}.ofm")
    """
    run = run_ranks(3, *command_for(program), cwd=tmp_path)
    assert (run.returncode, run.stderr.count("looks like ids")) == (0, 1), run.stderr
    for rank in range(3):
        assert_only_tickets_are_left_out(of.load(tmp_path / f"{rank}.ofm"))


@pytest.mark.parametrize("partitions", [None, 1, 5])
def test_a_column_past_the_limit_is_left_out_even_if_it_repeats(partitions, monkeypatch):
    for module in ("categories", "id_columns"):
        monkeypatch.setattr(f"orefold._data.{module}.MAX_CATEGORIES", 120)
    data = stretches().assign(ticket=[f"T{row // 2}" for row in range(300)])
    data = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=partitions) if partitions else data
    with pytest.warns(UserWarning, match=NOTE):
        assert_only_tickets_are_left_out(of.NaiveBayes().fit(data, "late"))
    with pytest.raises(ValueError, match="'ticket' has over 120 categories"):
        of.NaiveBayes(categorical_features=["ticket"]).fit(data, "late")


@pytest.mark.parametrize("options", ["", "--standardize --set covariance_type=diag"])
def test_the_kind_of_mixture_is_chosen_without_the_ids(orefold, options):
    numbers = np.random.default_rng(0).normal(8 * (np.arange(200) % 2), size=(2, 200))
    table = pd.DataFrame({"x": numbers[0], "ticket": [f"t{row}" for row in range(200)], "y": numbers[1]})
    table.to_csv("all.csv", index=False)
    orefold(f"mixture all.csv -k 2 --model found.ofm {options}")
    orefold(f"mixture all.csv -k 2 --model told.ofm --exclude ticket {options}")
    found, told = of.load("found.ofm"), of.load("told.ofm")
    assert isinstance(found, of.GaussianMixture)
    assert found.id_columns_ == {"ticket": 1}
    np.testing.assert_array_equal(found.score_samples("all.csv"), told.score_samples("all.csv"))
    with pytest.warns(UserWarning, match="by position"):
        np.testing.assert_array_equal(found.predict(table.to_numpy()), told.predict(table))
