"""What a fit or a prediction says of row numbers, wide encodings, respelled values and gaps."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import norm

import orefold as of
from caught_warnings import warnings_of
from orders import orders


@pytest.mark.parametrize("command", ["train tree rows.csv --target kind", "kmeans rows.csv -k 2 --exclude fruit"])
def test_a_column_that_counts_the_rows_gets_one_note(orefold, command):
    table, kinds = orders()
    numbers = np.arange(200)
    others = {"halves": numbers + 0.5, "sorted": numbers // 2 * 2, "seconds": 60 * numbers, "flag": kinds % 2}
    table.assign(kind=kinds, ticket=7000 + numbers + numbers // 9, **others).to_csv("rows.csv", index=False)
    status, _, errors = orefold(f"{command} --model model.ofm")
    assert (status, errors.count("counts the rows")) == (0, 1)
    assert "--exclude ticket" in errors
    for quiet in ("predict model.ofm rows.csv", "kmeans rows.csv -k 2 --columns ticket"):
        status, _, errors = orefold(quiet)
        assert (status, errors.count("counts the rows")) == (0, 0)


def test_python_warns_of_row_numbers_that_are_named_as_ids():
    table, kinds = orders()
    [text] = warnings_of(of.NaiveBayes().fit, table.assign(order_id=np.arange(200)[::-1]), kinds)
    assert "'order_id' counts the rows" in text
    assert warnings_of(of.NaiveBayes().fit, table.assign(paid=np.arange(200)), kinds) == []


@pytest.mark.parametrize("command", ["knn", "mlp --hidden 2 --set tol=1"])
def test_a_wide_encoding_gets_one_note(orefold, command):
    table, kinds = orders(1300)
    table.assign(kind=kinds, shop=[f"s{row % 1100}" for row in range(1300)]).to_csv("rows.csv", index=False)
    status, _, errors = orefold(f"train {command} rows.csv --target kind")
    assert (status, errors.count(" inputs")) == (0, 1)
    assert "'shop' becomes 1,100 inputs" in errors
    assert "--exclude shop" in errors


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_a_respelled_value_gets_a_warning_at_a_small_share(kind):
    table, kinds = orders()
    model = of.NaiveBayes().fit(table[["fruit"]], kinds)
    fruits = ["fig"] * 30 + ["Melon"] * 4 + [" apple"] * 2 + ["lemon"] * 164
    [text] = warnings_of(model.predict, {"fruit": pa.array(fruits, kind)})
    assert all(part in text for part in ("3%", "such as 'Melon'", "Did you mean 'melon'?"))
    assert warnings_of(model.predict, {"fruit": pa.array(fruits + ["lemon"] * 1000, kind)}) == []


@pytest.mark.parametrize(
    ("value", "meant"),
    [("KT4 18Q", None), ("KT4 19R", None), ("LHX", None), ("kt419q", "KT4 19Q"), ("Heathrw", "Heathrow")],
)
def test_another_code_is_not_suggested(value, meant):
    model = of.NaiveBayes().fit({"place": ["KT4 19Q", "LHR", "Heathrow"]}, [0, 1, 1])
    [text] = warnings_of(model.predict, {"place": [value]})
    assert (f"Did you mean {meant!r}?" if meant else "categories include") in text


def test_one_respelled_label_gets_a_warning(orefold):
    table, _ = orders()
    later = table.replace({"fruit": {"melon": "MELON", "apple": "fig"}})
    [text] = warnings_of(of.NaiveBayes().fit(table, "fruit").score, later, "fruit")
    assert all(part in text for part in ("'MELON'", "Did you mean 'melon'?"))
    table.to_csv("train.csv", index=False)
    later.to_csv("test.csv", index=False)
    status, _, errors = orefold("train bayes train.csv --target fruit --test test.csv")
    assert (status, errors.count("Did you mean 'melon'?")) == (0, 1)


def test_a_missing_value_names_the_choices_only_of_models_that_have_them(device):
    whole, gaps = [[0.0], [1.0], [2.0]], [[0.0], [np.nan], [2.0]]
    for model in (of.KMeans(1), of.GaussianMixture(), of.KNeighborsClassifier(1), of.MLPClassifier()):
        with pytest.raises(ValueError, match=r"at row 1 .* to 'drop', .* or to 'mean'"):
            model.set_params(device=device).fit(gaps, [0, 1, 0])
    with pytest.raises(ValueError, match=r"to 'drop', .* or fit with 'mean'"):
        of.KMeans(1, device=device).fit(whole).predict(gaps)
    with pytest.raises(ValueError, match=r"leave out the row or column\.$"):
        of.MultinomialNB(device=device).fit(gaps, [0, 1, 0])


def test_a_latent_score_covers_the_values_that_are_present(device):
    table = pd.DataFrame(np.random.default_rng(0).normal(0, 50, (100, 2)), columns=["x", "y"])
    model = of.LatentClasses(1, device=device).fit(table)
    terms = norm.logpdf([3, 4], model.means_[0], np.sqrt(model.variances_[0]))
    np.testing.assert_allclose(model.score_samples({"x": [3, 3], "y": [4, None]}), [terms.sum(), terms[0]])
