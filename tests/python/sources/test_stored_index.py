"""The index that pandas or Dask stores with a table is no feature, but it can be named."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orefold as of

pytestmark = pytest.mark.filterwarnings("error:The pandas index")

FEATURES = ["height", "width"]


@pytest.fixture
def frame():
    random = np.random.default_rng(4)
    index = pd.Index(random.permutation(60) * 1000 + 1, name="serial")
    return pd.DataFrame(random.normal(size=(60, 2)), index, FEATURES)


def as_parquet(frame, folder):
    frame.to_parquet(folder / "rows.parquet")
    return folder / "rows.parquet"


def as_arrow_file(frame, folder):
    frame.to_feather(folder / "rows.arrow")
    return folder / "rows.arrow"


def as_dask_files(frame, folder):
    dd = pytest.importorskip("dask.dataframe")
    dd.from_pandas(frame, npartitions=3, sort=False).to_parquet(folder / "parts")
    return str(folder / "parts" / "*.parquet")


def as_table(frame, folder):
    return pq.read_table(as_parquet(frame, folder))


def as_stream(frame, folder):
    return as_table(frame, folder).to_reader(7)


@pytest.fixture(params=[as_parquet, as_arrow_file, as_dask_files, as_table, as_stream])
def stored(request, tmp_path):
    return lambda frame: request.param(frame, tmp_path)


def test_an_unnamed_index_is_left_out_without_a_note(frame, stored, device):
    model = of.KMeans(1, device=device).fit(stored(frame.rename_axis(None)))
    assert list(model.feature_names_in_) == FEATURES
    np.testing.assert_allclose(model.cluster_centers_[0], frame.mean())


def test_a_named_index_is_left_out_with_one_note(frame, stored):
    with pytest.warns(UserWarning, match="index of .*'serial', is left out") as notes:
        model = of.KMeans(1).fit(stored(frame))
    assert len(notes) == 1
    np.testing.assert_allclose(model.cluster_centers_[0], frame.mean())


def test_every_level_of_an_index_is_left_out(frame, tmp_path):
    path = as_parquet(frame.set_index(pd.Index(["north", "south"] * 30, name="site"), append=True), tmp_path)
    with pytest.warns(UserWarning, match="'serial', 'site'"):
        assert of.scan(path).to_arrow().column_names == FEATURES


def test_an_index_may_be_the_weights(frame, stored):
    model = of.KMeans(1).fit(stored(frame), sample_weight="serial")
    np.testing.assert_allclose(model.cluster_centers_[0], np.average(frame, axis=0, weights=frame.index))


def test_an_index_may_be_the_target(frame, stored):
    kinds = pd.Index(np.where(frame["height"] > 0, "tall", "short"), name="kind")
    model = of.DecisionTreeClassifier().fit(stored(frame.set_axis(kinds)), "kind")
    assert list(model.feature_names_in_) == FEATURES
    assert list(model.predict(frame)) == list(kinds)


def test_a_model_that_was_fitted_with_an_index_reads_it(frame, stored, tmp_path):
    whole = frame.reset_index()
    of.KMeans(3, random_state=0).fit(whole).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm")
    nearest = np.linalg.norm(whole.to_numpy()[:, None] - model.cluster_centers_, axis=2).argmin(axis=1)
    assert list(model.predict(stored(frame))) == list(nearest)


def test_a_scan_may_choose_or_exclude_an_index(frame, tmp_path):
    path = as_parquet(frame, tmp_path)
    chosen = of.scan(path, ["serial", "width"]).to_arrow()
    assert chosen.to_pydict() == frame.reset_index()[["serial", "width"]].to_dict("list")
    assert of.scan(path, exclude=["serial"]).to_arrow().column_names == FEATURES


def test_later_files_may_spell_or_store_an_index_otherwise(frame, tmp_path):
    frame[:20].to_parquet(tmp_path / "1.parquet")
    frame[20:40].rename_axis("Serial").to_parquet(tmp_path / "2.parquet")
    frame[40:].reset_index().to_parquet(tmp_path / "3.parquet")
    assert of.scan(tmp_path / "*.parquet", ["serial"]).to_arrow()["serial"].to_pylist() == list(frame.index)


def test_dasks_name_for_an_index_is_known_without_metadata(frame):
    table = pa.Table.from_pandas(frame.rename_axis("__null_dask_index__")).replace_schema_metadata()
    assert list(of.KMeans(1).fit(table).feature_names_in_) == FEATURES


def test_an_index_may_name_the_transactions(stored):
    sales = pd.DataFrame({"good": ["tea", "jam", "tea", "rye"]}, pd.Index([7, 7, 9, 12], name="receipt"))
    baskets = of.baskets(stored(sales), transaction="receipt", item="good")
    found = of.frequent_itemsets(baskets, min_count=2)
    assert found.select(["items", "count"]).to_pylist() == [{"items": ["tea"], "count": 2}]


def test_commands_leave_an_index_out_unless_it_is_named(frame, tmp_path, orefold):
    as_parquet(frame, tmp_path)
    status, output, errors = orefold("kmeans rows.parquet -k 2 --json --model model.ofm")
    assert (status, json.loads(output)["columns"]) == (0, FEATURES)
    assert "'serial', is left out" in errors
    status, output, errors = orefold("kmeans rows.parquet -k 2 --json --columns Serial,width")
    assert (status, json.loads(output)["columns"]) == (0, ["serial", "width"])
    assert "left out" not in errors
    status, output, errors = orefold("predict model.ofm rows.parquet --keep serial")
    assert list(pd.read_csv(io.StringIO(output))["serial"]) == list(frame.index)
    assert "left out" not in errors


def test_an_index_may_be_a_dimension_or_a_measure(frame, stored):
    sites = frame.assign(site=["north", "south", "south"] * 20)
    expected = list(2 * sites.reset_index().groupby("site")["serial"].sum())
    for table in (sites, sites.reset_index().set_index("site")):
        cube = of.Cube.build(stored(table), ["site"], ["serial"])
        cube.append(stored(table), batch_id="again")
        totals = cube.sql("SELECT sum(serial) AS total FROM facts GROUP BY site ORDER BY site")["total"]
        assert totals.to_pylist() == expected


def test_the_cube_command_finds_an_index_however_it_is_spelt(frame, tmp_path, orefold):
    as_parquet(frame, tmp_path)
    assert orefold("cube build rows.cube rows.parquet --dimensions SERIAL --measures width")[0] == 0
    found = of.Cube.open(tmp_path / "rows.cube").sql("SELECT serial FROM facts GROUP BY serial ORDER BY serial")
    assert found["serial"].to_pylist() == sorted(frame.index)
