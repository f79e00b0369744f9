"""Jobs that must give on any cluster what they give in one process, where other tests hold them to their oracles.

A case takes a `Share`, and returns a dict of results. Those whose names start with `~` agree only to rounding.
"""

import functools
import itertools
import warnings

import numpy as np
import pandas as pd
import scipy.sparse

import orefold as of
from oracles import documents
from orefold._estimators.references import References

ROWS = 900
SHARD_SIZES = {1: [ROWS], 2: [ROWS - 30, 30], 3: [0, 1, ROWS - 1], 5: [300, 0, 1, ROWS - 301, 0]}
CASES = {}


class Share:
    """That of a lone process."""

    device = "cpu"
    is_spread = False

    def of(self, data):
        return data

    def whole(self, result):
        return np.asarray(result)


def bounds_of(sizes, rows):
    return list(itertools.pairwise(np.cumsum([0, *sizes]) * rows // ROWS))


def case(function):
    def quietly(share):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=UserWarning)  # The fits are too short to converge.
            return function(share)

    CASES[function.__name__] = quietly
    return function


@functools.cache
def in_one_process(name):
    return CASES[name](Share())


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        if name.startswith("~"):
            np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=1e-7, err_msg=name)
        elif isinstance(value, np.ndarray):
            np.testing.assert_array_equal(found[name], value, err_msg=name, strict=True)
        else:
            assert found[name] == value, name


def blobs(columns=4, rows=ROWS):
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(0, 3, rows))  # So that the shards have different classes.
    return (random.normal(size=(rows, columns)) + 3 * labels[:, None]).astype(np.float32), labels


def people():
    """Each stretch of rows has towns of its own, and the early rows have no club."""
    random = np.random.default_rng(1)
    values, labels = blobs(2)
    towns = np.array(["Ys", "Avalon", "Thule", "Zerzura", "Lyonesse", "Mu"])
    return pd.DataFrame(
        {
            "age": np.where(random.random(ROWS) < 0.05, np.nan, values[:, 0]),
            "town": towns[np.arange(ROWS) // 200 + random.integers(0, 2, ROWS)],
            "spend": values[:, 1].astype(np.float64),
            "club": pd.Series(random.choice(["gold", "blue"], ROWS)).where(np.arange(ROWS) > 400),
            "kind": np.array(["low", "mid", "high"])[labels],
        }
    )


def fitted(model, *names):
    return {name: getattr(model, name.lstrip("~")) for name in names}


@case
def kmeans(share):
    rows, _ = blobs()
    weights = np.random.default_rng(2).random(ROWS)
    data = share.of(rows)
    model = of.KMeans(5, max_iter=4, random_state=3, device=share.device).fit(data, sample_weight=share.of(weights))
    return fitted(model, "cluster_centers_", "inertia_", "cluster_sizes_", "n_iter_") | {
        "labels": share.whole(model.labels_),
        "distances": share.whole(model.transform(data)),
        "score": model.score(data),
    }


@case
def kmeans_with_an_empty_cluster(share):
    rows, _ = blobs(40)
    start = np.concatenate([rows[:2], np.full((1, 40), 1e3)])
    model = of.KMeans(3, init=start, max_iter=3, device=share.device)
    return {"distances": share.whole(model.fit_transform(share.of(rows)))} | fitted(model, "cluster_centers_")


@case
def kmeans_with_many_sums(share):
    """Ranks merge these by keys, and not in a tree."""
    rows = blobs(200)[0] * np.geomspace(1e-20, 1e20, ROWS, dtype=np.float32)[:, None]
    model = of.KMeans(47, init=rows[::19][:47], max_iter=2, device=share.device).fit(share.of(rows))
    return fitted(model, "cluster_centers_", "inertia_")


@case
def kmeans_with_many_sums_and_empty_clusters(share):
    """An empty cluster takes a row from one that another rank merges."""
    rows, _ = blobs(200)
    start = rows[::19][:47].copy()
    start[[0, 20, 46]] = 1e3
    model = of.KMeans(47, init=start, max_iter=1, device=share.device).fit(share.of(rows))
    assert model.cluster_centers_.max() < 1e3
    return fitted(model, "cluster_centers_", "inertia_")


@case
def kmeans_on_text(share):
    options = {"standardize": True, "categorical": "onehot", "on_missing": "drop", "device": share.device}
    model = of.KMeans(3, init="random", n_init=1, max_iter=3, random_state=0, **options).fit(share.of(people()))
    return fitted(model, "cluster_centers_", "categories_", "scale_") | {"labels": share.whole(model.labels_)}


@case
def filtered_and_derived(share):
    expressions = {"where": "kind <> 'low'", "derive": {"size": "abs(spend)", "is_gold": "club = 'gold'"}}
    sizes = of.scan(share.of(people()), ["size"], **expressions)
    model = of.KMeans(3, max_iter=3, random_state=0, device=share.device).fit(sizes)
    cube = of.Cube.build(of.scan(share.of(people()), **expressions), ["is_gold"], ["size"], device=share.device)
    return fitted(model, "cluster_centers_") | {
        "labels": share.whole(model.predict(share.of(people()))),
        "sums": cube.sql("SELECT is_gold, sum(size) FROM facts GROUP BY 1 ORDER BY 1").to_pylist(),
    }


@case
def mixture(share):
    rows = blobs()[0].astype(np.float64)
    model = of.GaussianMixture(3, max_iter=2, random_state=0, device=share.device)
    labels = share.whole(model.fit_predict(share.of(rows)))
    return fitted(model, "~lower_bound_", "~means_") | {"labels": labels, "~bic": model.bic(share.of(rows))}


@case
def linear_models(share):
    rows, labels = blobs()
    data, table = share.of(rows.astype(np.float64)), share.of(people()[["town", "spend"]])
    line = of.LinearRegression(device=share.device).fit(data, share.of(labels / 2))
    logistic = of.LogisticRegression(categorical="onehot", on_missing="mean", tol=1e-10, device=share.device)
    logistic.set_params(max_iter=1000).fit(table, share.of(labels))
    return fitted(line, "~coef_", "~standard_errors_", "rank_") | {
        "~predictions": share.whole(line.predict(data)),
        "~probabilities": share.whole(logistic.predict_proba(table)),
    }


@case
def principal_components(share):
    data = share.of(blobs()[0].astype(np.float64))
    exact, randomized = (of.PCA(2, svd_solver=name, device=share.device).fit(data) for name in ("auto", "randomized"))
    return fitted(randomized, "~components_", "n_samples_") | {
        "~projections": share.whole(exact.transform(data)),
        "~score": exact.score(data),
    }


@case
def mixture_with_many_sums(share):
    """Ranks merge these by keys, and then every rank needs all of them."""
    rows = blobs(80)[0].astype(np.float64)
    model = of.GaussianMixture(3, max_iter=1, random_state=0, device=share.device).fit(share.of(rows))
    return fitted(model, "~means_", "~covariances_")


@case
def latent_classes(share):
    data = share.of(people())
    model = of.LatentClasses(3, max_iter=2, n_init=1, random_state=0, device=share.device).fit(data)
    scores = share.whole(model.score_samples(data))
    return fitted(model, "categories_", "~lower_bound_", "~category_probabilities_") | {"~scores": scores}


@case
def naive_bayes(share):
    data = share.of(people())
    model = of.NaiveBayes(device=share.device).fit(data, "kind")
    results = fitted(model, "classes_", "categories_", "theta_", "var_", "category_probabilities_")
    results |= {"predicted": share.whole(model.predict(data)), "score": model.score(data, "kind")}
    more = of.NaiveBayes(device=share.device).partial_fit(data, "kind", classes=["high", "huge", "low", "mid"])
    return results | fitted(more, "class_count_")


@case
def amounts_that_are_mostly_zero(share):
    data = share.of(people().assign(spend=lambda table: table["spend"].where(table.index % 9 == 0, 0)))
    model = of.NaiveBayes(device=share.device).fit(data, "kind")
    return fitted(model, "theta_", "var_") | {"joints": share.whole(model.predict_joint_log_proba(data))}


@case
def scores_of_unseen_categories(share):
    table = people()[["town", "spend"]]
    options = {"categorical": "onehot", "random_state": 0, "device": share.device}
    models = {"k-means": of.KMeans(2, **options), "~mixture": of.GaussianMixture(covariance_type="diag", **options)}
    known = share.of(table.replace({"town": {"Mu": "Ys"}}))
    return {name: share.whole(model.fit(known).score_samples(share.of(table))) for name, model in models.items()}


@case
def naive_bayes_with_rare_values(share):
    """Only the last rows have a second or a third value."""
    rows, labels = blobs(3)
    rows[:, 1:] = 0
    rows[-3:, 1:] = [[1, 1], [1, 2], [1, 5]]
    model = of.NaiveBayes(device=share.device).fit(share.of(rows), share.of(labels))
    return fitted(model, "var_") | {"probabilities": share.whole(model.predict_proba(share.of(rows)))}


@case
def mixture_chosen_by_bic(share):
    """It looks ahead on a sample of every shard."""
    model = of.GaussianMixture("auto", max_components=12, tol=0.1, random_state=0, device=share.device)
    return fitted(model.fit(share.of(blobs(2)[0].astype(np.float64))), "n_components_", "~bics_")


@case
def classes_of_which_some_are_unsigned(share):
    rows, labels = blobs(1)
    data = pd.DataFrame({"x": rows[:, 0], "kind": np.array([1, 2**63 + 1, 2**63 + 2], np.uint64)[labels]})
    return fitted(of.GaussianNB(device=share.device).fit(share.of(data), "kind"), "classes_", "class_count_")


@case
def counts(share):
    _, labels = blobs()
    words = scipy.sparse.csr_matrix(np.random.default_rng(0).poisson(0.2, (ROWS, 30)))
    model = of.MultinomialNB(device=share.device).fit(share.of(words), share.of(labels))
    return fitted(model, "feature_count_", "classes_")


@case
def sparse_models(share):
    _, labels = blobs()
    rows, y = share.of(documents(ROWS, 700)), share.of(labels)
    clusters = of.KMeans(6, metric="cosine", max_iter=3, random_state=0, device=share.device).fit(rows)
    logistic = of.LogisticRegression(max_iter=4, device=share.device).fit(rows, y)
    return {
        "centres": clusters.cluster_centers_,
        "labels": share.whole(clusters.labels_),
        "inertia": clusters.inertia_,
        "logistic": logistic.coef_,
        "probabilities": share.whole(logistic.predict_proba(rows)),
        "~ridge": of.Ridge(max_iter=4, device=share.device).fit(rows, y).coef_,
        "~components": of.TruncatedSVD(3, n_iter=1, device=share.device).fit(rows).components_,
    }


def searches_of(share, rows, stays=False, **options):
    model = of.NearestNeighbors(3, device=share.device, **options).fit(share.of(rows))
    assert (type(model._references) is not References) == (stays and share.is_spread)
    queries = share.of(rows[::100] if stays else rows)
    found = {"nearest": share.whole(model.kneighbors(queries)[1])}
    for name, lists in zip(("distances", "rows"), model.radius_neighbors(queries), strict=True):
        found[name] = [each.tolist() for each in share.whole(lists)]
    return found


@case
def sparse_neighbors(share):
    return searches_of(share, documents(ROWS, 700), metric="cosine", radius=0.5)


@case
def sparse_neighbors_that_stay(share):
    with of.config(memory_limit=6_000_000):
        return searches_of(share, documents(ROWS, 700, length=600), stays=True, radius=0.5)


@case
def weighted_neighbors(share):
    return searches_of(share, blobs()[0], p=1, metric_params={"w": [1, 2, 0, 3]})


def neighbors_of(share, rows, labels, stays=False):
    model = of.KNeighborsClassifier(4, weights="distance", device=share.device).fit(share.of(rows), share.of(labels))
    assert (type(model._references) is not References) == (stays and share.is_spread)
    distances, found = model.kneighbors(share.of(rows[::9] + 0.25))
    return {
        "distances": share.whole(distances),
        "found": share.whole(found),
        "others": share.whole(model.kneighbors(return_distance=False)),
        "score": model.score(share.of(rows[::9] + 1), share.of(labels[::9])),
        "left out": model.score(None, share.of(labels)),
    }


@case
def neighbors(share):
    rows, labels = blobs()
    return neighbors_of(share, rows.round(), labels)  # With many ties.


@case
def neighbors_that_stay_spread(share):
    with of.config(memory_limit="16MB"):
        return neighbors_of(share, *blobs(600), stays=True)


@case
def neighbors_on_text(share):
    data = share.of(people())
    options = {"metric": "cosine", "categorical": "onehot", "on_missing": "mean", "standardize": True}
    model = of.KNeighborsRegressor(device=share.device, **options).fit(data, "spend")
    return {"predicted": share.whole(model.predict(data)), "score": model.score(data, "spend")}


@case
def tree(share):
    data = share.of(people())
    model = of.DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=0.01, device=share.device)
    return {"tree": model.fit(data, "kind").export_text(max_depth=None), "leaves": share.whole(model.apply(data))}


@case
def tree_by_counting(share):
    rows, labels = blobs()
    results = {}
    for bins in (None, 16):
        model = of.DecisionTreeClassifier(max_depth=3, max_bins=bins, device=share.device)
        model._most_gathered_rows = 100
        results[f"{bins} bins"] = model.fit(share.of(rows), share.of(labels)).tree_.threshold
    return results


@case
def boosting(share):
    data, options = share.of(people()), {"max_iter": 2, "max_depth": 3, "random_state": 0, "device": share.device}
    model = of.HistGradientBoostingClassifier(class_weight="balanced", early_stopping=True, subsample=0.8, **options)
    return fitted(model.fit(data, "kind"), "_left_bins", "_values", "validation_score_") | {
        "probabilities": share.whole(model.predict_proba(data)),
        "reasons": share.whole(model.shap_values(data)),
    }


@case
def boosted_quantiles(share):
    options = {"quantile": [0.2, 0.8], "max_iter": 2, "max_depth": 2, "device": share.device}
    model = of.HistGradientBoostingRegressor("quantile", **options).fit(share.of(people()), "spend")
    return fitted(model, "_baseline", "_left_bins", "_values")


@case
def regression_tree(share):
    model = of.DecisionTreeRegressor(max_depth=3, max_features=2, random_state=0, device=share.device)
    model._most_gathered_rows = 200
    return fitted(model.fit(share.of(people()), "spend"), "_thresholds", "_means", "_impurities")


@case
def trees_from_entries(share):
    rows, labels = blobs()
    sparse = scipy.sparse.csr_matrix(np.where(np.abs(rows) > np.median(np.abs(rows)), rows, 0))
    targets, options = np.c_[labels, rows[:, 0]], {"max_depth": 4, "random_state": 0, "device": share.device}
    by_passes = of.DecisionTreeClassifier(**options)
    by_passes._most_gathered_rows = 200
    forest = of.RandomForestRegressor(3, **options).fit(share.of(sparse), share.of(targets))
    medians = of.DecisionTreeRegressor(criterion="absolute_error", **options).fit(share.of(rows), share.of(targets))
    return {
        "by passes": by_passes.fit(share.of(sparse), share.of(labels)).tree_.threshold,
        "forest": share.whole(forest.predict(share.of(sparse))),
        "medians": medians.tree_.value,
    }


@case
def boosting_with_validation_rows(share):
    rows, labels = blobs()
    model = of.HistGradientBoostingClassifier(max_iter=6, max_depth=2, n_iter_no_change=2, device=share.device)
    model.fit(share.of(rows), share.of(labels), X_val=share.of(rows[::-1]), y_val=share.of(labels))
    return fitted(model, "n_iter_", "train_score_", "validation_score_")


@case
def forests(share):
    data, options = share.of(people()), {"max_depth": 4, "random_state": 0, "device": share.device}
    classifier = of.RandomForestClassifier(25, oob_score=True, **options).fit(data, "kind")
    regressor = of.RandomForestRegressor(2, **options)
    regressor._most_gathered_rows = 200
    return fitted(classifier, "feature_importances_", "oob_score_", "oob_decision_function_") | {
        "probabilities": share.whole(classifier.predict_proba(data)),
        "leaves": share.whole(classifier.apply(data)),
        "spend": share.whole(regressor.fit(data, "spend").predict(data)),
    }


@case
def network(share):
    rows, labels = blobs()
    data, options = share.of(rows.astype(np.float64)), {"solver": "lbfgs", "max_iter": 3, "random_state": 0}
    classifier = of.MLPClassifier((5,), device=share.device, **options).fit(data, share.of(labels))
    regressor = of.MLPRegressor(hidden_layer_sizes=(5,), device=share.device, **options)
    regressor.fit(data, share.of(rows[:, :2] * 2))
    return fitted(classifier, "~loss_", "class_count_") | {
        "~probabilities": share.whole(classifier.predict_proba(data)),
        "~score": regressor.score(data, share.of(rows[:, :2] * 2)),
    }


@case
def network_with_several_labels(share):
    rows = blobs()[0].astype(np.float64)
    data, labels = share.of(rows), share.of(rows[:, :3] > np.median(rows[:, :3], axis=0))
    model = of.MLPClassifier((5,), solver="lbfgs", max_iter=3, random_state=0, device=share.device).fit(data, labels)
    return fitted(model, "~loss_") | {"labels": share.whole(model.predict(data)), "score": model.score(data, labels)}


@case
def network_of_sparse_rows(share):
    words = scipy.sparse.csr_matrix(np.random.default_rng(0).poisson(0.2, (ROWS, 30)))
    model = of.MLPClassifier((5,), solver="lbfgs", max_iter=3, random_state=0, device=share.device)
    model.fit(share.of(words), share.of(blobs()[1]))
    return fitted(model, "~loss_") | {"~probabilities": share.whole(model.predict_proba(share.of(words)))}


@case
def metrics(share):
    rows, labels = blobs(3)
    shares = np.exp(rows.astype(np.float64)) / np.exp(rows.astype(np.float64)).sum(axis=1, keepdims=True)
    names, weights = np.array(["low", "mid", "high"]), np.random.default_rng(2).random(ROWS)
    arguments = {
        "accuracy_score": (names[labels], names[np.roll(labels, 100)]),
        "confusion_matrix": (labels, np.roll(labels, 100) + 1),
        "log_loss": (labels, shares),
        "roc_auc_score": (labels, shares.round(2)),
        "r2_score": (rows[:, :2] + 1e6, rows[:, 1:] + 1e6),
        "mean_squared_error": (rows[:, 0], rows[:, 1]),
        "mean_absolute_error": (rows[:, 0], rows[:, 1]),
    }
    results = {
        name: getattr(of.metrics, name)(*map(share.of, given), sample_weight=share.of(weights), device=share.device)
        for name, given in arguments.items()
    }
    with of.config(memory_limit="200KB", threads=1):  # The scores then come in several ranges.
        results["in ranges"] = of.metrics.roc_auc_score(share.of(labels == 1), share.of(rows[:, 0]))
    return results


@case
def itemsets(share):
    baskets = of.baskets(share.of(people()[["town", "club", "kind"]]), format="table", exclude_items="town=Mu")
    return {
        "closed": of.frequent_itemsets(baskets, 0.02, kind="closed", device=share.device),
        "rules": of.association_rules(baskets, 0.02, 0.5, device=share.device),
        "count": len(baskets),
    }


@case
def itemsets_of_scattered_transactions(share):
    random = np.random.default_rng(0)
    orders, items = random.integers(0, 200, ROWS), random.integers(0, 8, ROWS) + np.arange(ROWS) // 300
    results = {}
    for name, keys in (("numbers", orders), ("text", np.char.add("order ", orders.astype(str)))):
        baskets = of.baskets(share.of(pd.DataFrame({"order": keys, "item": items})), transaction="order", item="item")
        results[name] = of.frequent_itemsets(baskets, min_count=5, device=share.device)
    return results


@case
def cube(share):
    data = share.of(people())
    built = of.Cube.build(data, ["town", "club"], ["stddev(spend)", "age", "count(distinct kind)"], device=share.device)
    appended = [built.append(data, "second"), built.append(data, "second")]
    query = "SELECT town, club, count(*), sum(age), stddev(spend), count(distinct kind) FROM facts "
    cells = built.sql(query + "GROUP BY CUBE (town, club) ORDER BY 1, 2, 3")
    return {"cells": cells.to_pylist(), "appended": appended, "rows": built.info()["rows"]}


@case
def cube_from_queries(share):
    queries = [
        "SELECT town, median(spend), approx_quantile(age, 0.9), corr(age, spend) FROM facts GROUP BY 1 ORDER BY 1",
        "SELECT club, sum(age * spend), rank() OVER (ORDER BY count(*)) FROM facts GROUP BY 1 ORDER BY 1",
        "SELECT spend, count(*) FROM facts GROUP BY 1 ORDER BY 1 LIMIT 5",
    ]
    built = of.Cube.build(share.of(people()), queries=queries, device=share.device)
    built.append(share.of(people()))
    return {query: built.sql(query).to_pylist() for query in queries}
