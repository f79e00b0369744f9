"""Whole programs, each run with scikit-learn's estimators and again with only that import changed."""

import importlib
import inspect
import types

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_mutual_info_score, r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler

import orefold
from oracles import read_adult
from scikit_learn_plugin import THEIRS

SCIKIT_LEARN = types.SimpleNamespace(**THEIRS)


def with_both(program, *arguments):
    return program(orefold, *arguments), program(SCIKIT_LEARN, *arguments)


@pytest.fixture(scope="module")
def manuals():
    """The docstrings of four libraries, and the library of each."""
    found = {
        text: name
        for name in ("scipy.stats", "scipy.signal", "scipy.linalg", "sklearn.metrics")
        for _, function in inspect.getmembers(importlib.import_module(name), inspect.isfunction)
        if len(text := function.__doc__ or "") > 300
    }
    return list(found), list(found.values())


def test_clustering_documents(manuals):
    def program(library, texts, sources):
        words = TfidfVectorizer(max_df=0.5, min_df=3, stop_words="english", sublinear_tf=True).fit_transform(texts)
        direct = library.KMeans(n_clusters=6, n_init=5, algorithm="lloyd", random_state=0).fit(words)
        lsa = make_pipeline(library.TruncatedSVD(n_components=30, random_state=0), Normalizer(copy=False))
        labels = library.KMeans(n_clusters=6, n_init=5, random_state=0).fit_predict(lsa.fit_transform(words))
        return direct.inertia_, lsa[0].explained_variance_ratio_.sum(), adjusted_mutual_info_score(sources, labels)

    ours, theirs = with_both(program, *manuals)
    assert ours[:2] == pytest.approx(theirs[:2], rel=0.02)
    assert ours[2] > theirs[2] - 0.1


def test_removing_near_duplicates_among_embeddings(manuals):
    texts = [*manuals[0], *(text.replace(" the ", " this ", 3) + " See above." for text in manuals[0][::5])]
    embeddings = make_pipeline(
        TfidfVectorizer(sublinear_tf=True), SCIKIT_LEARN.TruncatedSVD(96, random_state=0)
    ).fit_transform(texts)

    def program(library):
        index = library.NearestNeighbors(radius=0.01, metric="cosine", algorithm="brute", n_jobs=-1).fit(embeddings)
        groups = connected_components(index.radius_neighbors_graph(embeddings), directed=False)[1]
        return np.unique(groups, return_index=True)[1].tolist()

    ours, theirs = with_both(program)
    assert ours == theirs
    assert len(manuals[0]) / 2 < len(ours) <= len(manuals[0])


def encoder():
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder=StandardScaler(),
        sparse_threshold=1,
    )


def test_a_tuned_pipeline_on_adult(public_data):
    def program(library, table):
        grid = [
            {"model": [library.LogisticRegression(max_iter=1000)], "model__class_weight": [None, "balanced"]},
            {"model": [library.DecisionTreeClassifier(random_state=0)], "model__max_depth": [4, 9]},
        ]
        search = GridSearchCV(Pipeline([("encode", encoder()), ("model", grid[0]["model"][0])]), grid, cv=3, n_jobs=2)
        return search.fit(table.drop(columns="income"), table["income"]).cv_results_["mean_test_score"]

    ours, theirs = with_both(program, read_adult(public_data / "uci" / "adult.data.gz"))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_regression_on_diamonds(public_data):
    def program(library, table):
        train, test, y, truth = train_test_split(table, np.log(table.pop("price")), train_size=5000, random_state=0)
        models = (
            library.Ridge(alpha=0.1, random_state=0),
            library.KNeighborsRegressor(n_neighbors=10, weights="distance", metric="minkowski", p=2, n_jobs=2),
            library.RandomForestRegressor(n_estimators=10, max_depth=10, random_state=0, n_jobs=2),
        )
        return [
            r2_score(truth[:2000], make_pipeline(encoder(), model).fit(train, y).predict(test[:2000]))
            for model in models
        ]

    table = pd.read_csv(public_data / "cubes" / "diamonds.csv.gz")
    np.testing.assert_allclose(program(orefold, table.copy()), program(SCIKIT_LEARN, table.copy()), atol=3e-3)
