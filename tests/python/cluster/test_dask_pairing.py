"""y and the weights stay with their rows, whatever Dask has done to the dataframe."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import orefold as of
from processes import LOCAL

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

FEATURES = ["load", "heat"]
SHOPS = pd.DataFrame({"shop": range(9), "floor": range(9)})
REORDERINGS = {
    "sort": lambda frame: frame.sort_values("shop"),
    "index": lambda frame: frame.set_index("shop"),
    "shuffle": lambda frame: frame.shuffle("shop"),
    "shuffle on disk": lambda frame: frame.shuffle("shop", shuffle_method="disk"),
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, npartitions=2), on="shop", broadcast=False),
    "broadcast": lambda frame: frame.merge(dd.from_pandas(SHOPS, npartitions=2), "left", "shop", broadcast=True),
}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(11)
    rows = pd.DataFrame(random.normal(size=(600, 5)), columns=[*FEATURES, "spare1", "spare2", "spare3"])
    fails = (rows["load"] + 0.3 * random.normal(size=600) > 0).astype(int)
    return rows.assign(shop=random.integers(0, 9, 600), fails=fails, weight=np.exp(rows["heat"]))


@pytest.fixture(scope="module")
def frame(table, tmp_path_factory):
    """Dask joins the partitions of Parquet files, and the fewer columns are wanted, the more of them."""
    folder = tmp_path_factory.mktemp("pairing")
    dd.from_pandas(table, npartitions=4).to_parquet(folder)
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def oracle(table):
    return GaussianNB().fit(table[FEATURES], table["fails"], table["weight"])


@pytest.fixture(scope="module")
def model(table):
    return of.GaussianNB().fit(table[FEATURES], table["fails"], sample_weight=table["weight"])


def assert_paired(frame, table, oracle):
    X, y, weights = frame[FEATURES], frame["fails"], frame["weight"]
    fitted = of.GaussianNB().fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(fitted.theta_, oracle.theta_)
    expected = oracle.score(table[FEATURES], table["fails"], table["weight"])
    assert fitted.score(X, y, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", REORDERINGS)
def test_columns_of_one_frame_are_computed_together(frame, table, oracle, name):
    assert_paired(REORDERINGS[name](frame), table, oracle)


def test_derived_columns_are_paired_in_a_partial_fit(frame, oracle):
    ordered = frame.sort_values("shop")
    X, y = ordered[FEATURES].fillna(0) * 2, ordered["fails"] > 0
    fitted = of.GaussianNB().partial_fit(X, y, [False, True], sample_weight=ordered["weight"] * 3)
    np.testing.assert_allclose(fitted.theta_, 2 * oracle.theta_)


def test_slices_of_one_array_are_paired_though_cut_otherwise(frame, table, oracle, model):
    values = frame.shuffle("shop")[[*FEATURES, "fails"]].to_dask_array(lengths=True)
    score = model.score(values[:, :2], values[:, 2].astype(int).rechunk(77))
    assert score == pytest.approx(oracle.score(table[FEATURES], table["fails"]))


def test_what_has_no_common_order_is_refused(frame, table, model):
    shuffled = frame.shuffle("shop")
    X, y = shuffled[FEATURES], shuffled["fails"]
    for name, arguments in [
        ("y", (X.values, y.values)),
        ("y", (X, y.values)),
        ("y", (X, table["fails"])),
        ("sample_weight", (X, y, table["weight"].to_numpy())),
    ]:
        with pytest.raises(ValueError, match=rf"^{name} cannot be paired.*persist"):
            model.score(*arguments)


@pytest.mark.filterwarnings("error:These results")
def test_a_persisted_frame_has_one_order(frame, table, oracle, model):
    kept = frame.shuffle("shop").persist()
    X, y = kept[FEATURES], kept["fails"]
    expected = pytest.approx(oracle.score(table[FEATURES], table["fails"]))
    assert model.score(X.values, y.values) == expected
    assert np.mean(model.predict(X).compute() == y.compute()) == expected


def test_lazy_results_warn_when_they_are_computed_in_no_fixed_order(frame, model):
    lazy = model.predict(frame.shuffle("shop")[FEATURES])
    with pytest.warns(UserWarning, match="may not line up.*persist"):
        lazy.compute()


def test_lazy_results_follow_partitions_that_dask_has_joined(frame, table, oracle, model):
    X = frame[FEATURES].fillna(0)
    assert len(X.to_delayed()) < X.npartitions
    np.testing.assert_array_equal(model.predict(X).compute(), oracle.predict(table[FEATURES]))


def test_workers_pair_them_too(frame, table, oracle, model):
    with distributed.Client(n_workers=2, **LOCAL):
        for name in ("sort", "merge", "broadcast"):
            assert_paired(REORDERINGS[name](frame), table, oracle)
        for method in ("p2p", "tasks"):
            ordered = frame.sort_values("shop", shuffle_method=method)
            with pytest.raises(ValueError, match="cannot be paired"):
                model.score(ordered[FEATURES], ordered["fails"].values)
            with pytest.raises(ValueError, match="cannot be paired"):
                of.metrics.accuracy_score(ordered["fails"], model.predict(ordered))
        kept = ordered.persist()
        agreement = of.metrics.accuracy_score(kept["fails"], model.predict(kept))
    assert agreement == pytest.approx(oracle.score(table[FEATURES], table["fails"]))
