"""`orefold.metrics` against scikit-learn and exact fractions."""

import collections
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from sklearn.exceptions import UndefinedMetricWarning

import orefold as of
from orefold import metrics
from orefold._config import changed_settings

SIZES = [3, 31, 32, 33, 511, 513, 20_001]


def arguments(rows, weighted, dtype=np.float64):
    """Returns each metric's arguments. Every class occurs, and some scores are tied."""
    random = np.random.default_rng(rows)
    labels, guesses = np.arange(rows) % 3, random.integers(0, 4, rows)
    shares = random.dirichlet([1, 1, 1], rows).astype(dtype)
    scores = np.where(random.random(rows) < 0.5, shares[:, 0].round(1), shares[:, 0])
    targets = random.normal(size=(rows, 3)) * [1, 1e3, 1e-3]
    predicted = (targets + random.normal(size=(rows, 3))).astype(dtype)
    weights = {"sample_weight": random.exponential(size=rows) * (np.arange(rows) % 7 != 5)} if weighted else {}
    return [
        ("accuracy_score", labels, guesses, weights),
        ("accuracy_score", labels, guesses, weights | {"normalize": False}),
        ("confusion_matrix", labels, guesses, weights),
        ("confusion_matrix", labels, guesses, weights | {"labels": [2, 7, 0], "normalize": "true"}),
        ("confusion_matrix", labels, guesses, weights | {"normalize": "pred"}),
        ("confusion_matrix", labels, guesses, weights | {"normalize": "all"}),
        ("log_loss", labels, shares, weights),
        ("log_loss", labels == 1, shares[:, 1], weights | {"normalize": False}),
        ("roc_auc_score", labels == 1, scores, weights),
        ("roc_auc_score", labels == 1, predicted[:, 1], weights),
        *(("roc_auc_score", labels, shares, weights | {"multi_class": "ovr", "average": how}) for how in AVERAGES),
        *((name, targets[:, 0], predicted[:, 0], weights) for name in REGRESSION),
        *((name, targets, predicted, weights | {"multioutput": how}) for name in REGRESSION for how in OUTPUTS),
        ("r2_score", targets, predicted, weights | {"multioutput": "variance_weighted"}),
    ]


AVERAGES = ["macro", "weighted", None]
REGRESSION = ["r2_score", "mean_squared_error", "mean_absolute_error"]
OUTPUTS = ["uniform_average", "raw_values", [1, 0, 2.5]]


def results(rows, weighted, device="cpu"):
    return [
        np.asarray(getattr(metrics, name)(truth, predicted, **options, device=device)).tolist()
        for name, truth, predicted, options in arguments(rows, weighted)
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", SIZES)
def test_every_metric_agrees_with_scikit_learn(rows, weighted, dtype, device):
    for name, truth, predicted, options in arguments(rows, weighted, dtype):
        found = getattr(metrics, name)(truth, predicted, **options, device=device)
        expected = getattr(sklearn.metrics, name)(truth, predicted, **options)
        tolerance = 1e-12 if dtype == np.float64 else 1e-4  # scikit-learn sums float32 in float32.
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)
        assert np.shape(found) == np.shape(expected)


SETTINGS = [
    {"threads": 5},
    {"memory_limit": "300KB", "threads": 2},
    *({"technique": name, "threads": 3} for name in ("atomic", "full_locking", "replication")),
]


@pytest.mark.parametrize("weighted", [False, True])
def test_no_setting_changes_a_bit(weighted, device, monkeypatch):
    with of.config(threads=1), changed_settings(scatter_seed=None):
        expected = results(20_001, weighted)
    for settings in SETTINGS:
        with of.config(**settings):
            assert results(20_001, weighted, device) == expected, settings
    for instructions in ("baseline", "avx2"):
        monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", instructions)
        assert results(20_001, weighted, device) == expected, instructions


def exact_auc(is_positive, scores, weights):
    sides = collections.defaultdict(lambda: [0, 0])
    for side, score, weight in zip(is_positive.tolist(), scores.tolist(), weights.tolist(), strict=True):
        sides[score][side] += Fraction(weight)
    area = below = Fraction(0)
    for _, (negative, positive) in sorted(sides.items()):
        area += positive * (below + Fraction(negative) / 2)
        below += negative
    return area / below / sum(positive for _, positive in sides.values())


SCORES = {
    "distinct": lambda random, rows: random.normal(size=rows),
    "all tied": lambda random, rows: np.full(rows, 0.5),
    "few values and both zeros": lambda random, rows: random.choice([-0.0, 0.0, 1, -1e100, 1e100, 5e-324], rows),
    "long ties among others": lambda random, rows: np.clip(random.normal(size=rows), -0.5, 0.5),
    "neighbouring doubles": lambda random, rows: 1 + random.integers(0, 3000, rows) * 2.0**-52,
    "every magnitude": lambda random, rows: 10 ** random.uniform(-320, 0, rows),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", SCORES)
def test_auc_is_exact_whatever_fits_in_memory(kind, weighted, device):
    random, rows = np.random.default_rng(0), 12_000
    scores, is_positive = SCORES[kind](random, rows), random.random(rows) < 0.3
    weights = 10 ** random.uniform(-205, -195, rows) if weighted else None
    found = metrics.roc_auc_score(is_positive, scores, sample_weight=weights, device=device)
    expected = float(exact_auc(is_positive, scores, weights if weighted else np.ones(rows)))
    assert found == pytest.approx(expected, rel=4e-16 if weighted else 0, abs=0)
    with of.config(memory_limit="150KB", threads=2):
        assert metrics.roc_auc_score(is_positive, scores, sample_weight=weights, device=device) == found


def test_a_perfect_ranking_has_an_area_of_exactly_one(device):
    weights, rows = np.random.default_rng(0).random(1000), np.arange(1000)
    assert metrics.roc_auc_score(rows > 300, rows, sample_weight=weights, device=device) == 1
    assert metrics.roc_auc_score(rows > 300, -rows, sample_weight=weights, device=device) == 0


@pytest.mark.parametrize("offset", [0, 1e9, 2.0**52, -1e15])
def test_r2_is_accurate_far_from_zero(offset, device):
    random = np.random.default_rng(0)
    targets, weights = offset + random.integers(0, 3, 500), random.random(500)
    predicted = targets + (random.random(500) < 0.2)
    rows = [tuple(map(Fraction, row)) for row in zip(targets.tolist(), predicted.tolist(), weights, strict=True)]
    mean = sum(weight * target for target, _, weight in rows) / sum(weight for *_, weight in rows)
    error = sum(weight * (target - guess) ** 2 for target, guess, weight in rows)
    expected = 1 - error / sum(weight * (target - mean) ** 2 for target, _, weight in rows)
    found = metrics.r2_score(targets, predicted, sample_weight=weights, device=device)
    assert found == pytest.approx(float(expected), rel=1e-15)


@pytest.mark.parametrize("value", [0.1, -1e9 / 3, 7e-30])
def test_a_constant_target_has_no_variance(value, device):
    targets, weights = np.full(1001, value), np.random.default_rng(0).random(1001)
    for given in (None, weights):
        assert metrics.r2_score(targets, targets, sample_weight=given, device=device) == 1
        assert metrics.r2_score(targets, targets * 1.000001, sample_weight=given, device=device) == 0


def test_errors_of_every_size_are_summed_exactly(device):
    errors = np.array([1e100, *[1e84] * 999, 5e-324])
    expected = float(sum(map(Fraction, errors.tolist())) / len(errors))
    assert metrics.mean_absolute_error(np.zeros(len(errors)), errors, device=device) == expected


def test_many_targets(device):
    targets, predicted = np.random.default_rng(0).normal(size=(2, 40, 700))
    found = metrics.r2_score(targets, predicted, multioutput="raw_values", device=device)
    np.testing.assert_allclose(found, sklearn.metrics.r2_score(targets, predicted, multioutput="raw_values"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_certain_mistakes_are_clipped(dtype, device):
    found = metrics.log_loss([0, 1], np.array([1, 0], dtype), device=device)
    assert found == pytest.approx(-math.log(np.finfo(dtype).eps))


@pytest.mark.parametrize("weighted", [False, True])
def test_dropped_rows_are_left_out_with_a_warning(weighted, device):
    is_kept = np.arange(700) % 50 != 9
    for name, truth, predicted, options in arguments(700, weighted):
        gaps = predicted.astype(object if predicted.dtype.kind == "i" else float)
        gaps[~is_kept] = None
        with pytest.warns(UserWarning, match="Left out 14 rows"):
            found = getattr(metrics, name)(truth, gaps, **options, device=device)
        kept = options | ({"sample_weight": options["sample_weight"][is_kept]} if weighted else {})
        np.testing.assert_array_equal(found, getattr(metrics, name)(truth[is_kept], predicted[is_kept], **kept))


LABELS = {
    "list": lambda codes: codes.tolist(),
    "floats": lambda codes: codes.astype(np.float32),
    "far apart": lambda codes: codes * 2**40,
    "big-endian": lambda codes: codes.astype(">i2"),
    "booleans": lambda codes: codes > 0,
    "strided": lambda codes: np.repeat(codes, 2)[::2],
    "text": lambda codes: np.array(["é", "b", "ab"])[codes],
    "objects": lambda codes: np.array(["é", "b", "ab"], object)[codes],
    "series": lambda codes: pd.Series(np.array(["x", "b", "ab"])[codes]),
    "categorical": lambda codes: pd.Series(codes).astype("category"),
}


@pytest.mark.parametrize("limit", [None, "100KB"])
@pytest.mark.parametrize("form", LABELS)
def test_labels_of_any_type(form, limit):
    codes = np.sort(np.random.default_rng(0).integers(0, 3, 5000))
    truth, predicted = LABELS[form](codes), LABELS[form](np.roll(codes, 700))
    with of.config(memory_limit=limit):
        found = metrics.confusion_matrix(truth, predicted)
    np.testing.assert_array_equal(found, sklearn.metrics.confusion_matrix(truth, predicted), strict=True)


NUMBERS = {
    "lists": lambda values: values.tolist(),
    "frame": pd.DataFrame,
    "fortran": np.asfortranarray,
    "float16": lambda values: values.astype(np.float16),
    "big-endian": lambda values: values.astype(">f8"),
    "integers": lambda values: values.astype(np.int8),
    "reversed": lambda values: values[::-1].copy()[::-1],
}


@pytest.mark.parametrize("form", NUMBERS)
def test_numbers_of_any_type_and_layout(form):
    truth, predicted = np.random.default_rng(0).integers(-50, 50, (2, 3000, 2)).astype(float)
    with of.config(memory_limit="100KB"):
        assert metrics.r2_score(NUMBERS[form](truth), NUMBERS[form](predicted)) == metrics.r2_score(truth, predicted)


def test_arrays_on_the_gpu(gpu):
    torch = pytest.importorskip("torch")
    for name, truth, predicted, options in arguments(5000, weighted=True):
        placed = options | {"sample_weight": torch.from_numpy(options["sample_weight"]).cuda()}
        found = getattr(metrics, name)(torch.from_numpy(truth).cuda(), torch.from_numpy(predicted).cuda(), **placed)
        np.testing.assert_array_equal(found, getattr(metrics, name)(truth, predicted, **options, device="cpu"))


def test_classes_that_the_truth_lacks():
    shares = [[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]]
    assert metrics.log_loss(["a", "c"], shares, labels=["a", "b", "c"]) == pytest.approx(-math.log(0.375) / 2)
    with pytest.warns(UndefinedMetricWarning, match="'b'"):
        areas = metrics.roc_auc_score(["a", "c"], shares, labels=["a", "b", "c"], average=None)
    np.testing.assert_array_equal(areas, [1, np.nan, 1])


def test_undefined_results_are_nan_with_a_warning():
    with pytest.warns(UndefinedMetricWarning):
        assert math.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.3]))
    with pytest.warns(UndefinedMetricWarning):
        assert math.isnan(metrics.r2_score([1], [2]))


def test_probabilities_that_do_not_add_up_are_pointed_out(device):
    with pytest.warns(UserWarning, match="row 1 .* do not add up"):
        metrics.log_loss([0, 1, 1], [[0.5, 0.5], [0.5, 0.6], [0.1, 0.1]], device=device)


def with_last(value, rows=3000):
    return np.append(np.full(rows - 1, 0.5), value)


@pytest.mark.parametrize(
    ("name", "truth", "predicted", "weights", "message"),
    [
        ("r2_score", with_last(np.nan), with_last(1), None, "target is NaN .* row 2999"),
        ("mean_squared_error", with_last(1), with_last(-np.inf), None, "prediction is -inf at row 2999"),
        ("mean_absolute_error", [[1, 2]], [[1, np.nan]], None, "prediction is NaN at row 0"),
        ("mean_squared_error", with_last(1), with_last(1), with_last(-1), "sample_weight is -1 at row 2999"),
        ("accuracy_score", [0, 1], [0, 1], [1, np.nan], "sample_weight is NaN at row 1"),
        ("confusion_matrix", [0, 1], [0, 1], [0, 0], "zero for every row"),
        ("log_loss", with_last(1) > 0.7, with_last(1.5), None, "1.5 at row 2999 .* between 0 and 1"),
        ("roc_auc_score", [0, 1], [0, np.inf], None, "inf at row 1"),
        ("roc_auc_score", [0, 1], [np.nan, np.nan], None, "no row is left"),
    ],
)
def test_a_bad_value_is_named(name, truth, predicted, weights, message, device):
    with pytest.raises(of.Error, match=message):
        getattr(metrics, name)(truth, predicted, sample_weight=weights, device=device)


@pytest.mark.parametrize(
    ("name", "truth", "predicted", "options", "message"),
    [
        ("accuracy_score", [0, 1], [0], {}, "2 rows, but there are predictions for 1"),
        ("accuracy_score", [], [], {}, "no rows"),
        ("accuracy_score", None, [0], {}, "must be an array"),
        ("accuracy_score", [0, 1], ["0", "1"], {}, "mix text and numbers"),
        ("accuracy_score", [0, 1], [0.3, 0.9], {}, "y_pred must hold a class.*continuous"),
        ("roc_auc_score", [0.3, 0.9], [0, 1], {}, "y_true must hold a class"),
        ("roc_auc_score", ["a", "b"], ["a", "b"], {}, "predict_proba"),
        ("accuracy_score", ["a", None], ["a", "b"], {}, "no label at row 1"),
        ("accuracy_score", [0, 1], [0, 1], {"sample_weight": [1]}, "one entry for each of 2 rows"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [5]}, "None of the labels"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [0, 0]}, "only once"),
        ("confusion_matrix", [0, 1], [0, 1], {"normalize": True}, "normalize must be"),
        ("log_loss", [1, 1], [0.5, 0.5], {}, "only the class"),
        ("log_loss", [0, 1, 2], [0.5, 0.5, 0.5], {}, "1 column, but the classes"),
        ("log_loss", [0, 2], [0.5, 0.5], {"labels": [0, 1]}, "not among the classes"),
        ("log_loss", [0, 1], [0.5, 0.5], {"labels": [1, 0]}, "must be sorted"),
        ("roc_auc_score", [0, 1], np.eye(2, 3), {}, "3 columns"),
        ("roc_auc_score", [0, 1], [0, 1], {"multi_class": "ovo"}, "must be 'ovr'"),
        ("r2_score", [[1, 2], [3, 4]], [1, 2], {}, "shape"),
        ("r2_score", ["a", "b"], [1, 2], {}, "strings|numbers"),
        ("r2_score", np.ones((2, 2, 2)), np.ones((2, 2, 2)), {}, "one or two dimensions"),
        ("mean_squared_error", [1, 2], [1, 2], {"multioutput": [1, 2]}, "each of 1 target"),
        ("mean_squared_error", [1, 2], [1, 2], {"multioutput": "variance_weighted"}, "multioutput must be"),
    ],
)
def test_bad_arguments_are_explained(name, truth, predicted, options, message):
    with pytest.raises(of.Error, match=message):
        getattr(metrics, name)(truth, predicted, **options)


def test_a_confusion_matrix_beyond_the_limit_is_refused():
    with of.config(memory_limit="10MB"), pytest.raises(MemoryError, match="confusion matrix"):
        metrics.confusion_matrix(np.arange(5000), np.arange(5000))
