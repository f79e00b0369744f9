"""`orefold train linear` and `orefold pca`, and `predict` and `info` with their models."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
import statsmodels.api as sm
from numpy.testing import assert_allclose

NUMBERS = ["area", "<b>age</b>"]
COLUMNS = f"--columns '{','.join(NUMBERS)}'"


@pytest.fixture
def homes(orefold):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 2)) * [30, 1], columns=NUMBERS)
    table["town"] = random.choice(["Bergen", "Oslo"], 400)
    table["price"] = table.area / 10 - table[NUMBERS[1]] + (table.town == "Oslo") + random.normal(size=400)
    table["sold"] = np.where(table.price + 3 * random.logistic(size=400) > 0, "yes", "no")
    table["size"] = np.array(["small", "medium", "large"])[np.digitize(table.price, [0, 3])]
    table.to_csv("homes.csv", index=False)
    return table


def output_of(orefold, command):
    status, output, errors = orefold(command)
    assert status == 0, errors
    return output


@pytest.mark.parametrize("target", ["price", "sold"])
def test_the_table_of_coefficients_is_that_of_statsmodels(orefold, homes, target):
    rows = sm.add_constant(homes[NUMBERS])
    expected = sm.OLS(homes.price, rows).fit() if target == "price" else sm.Logit(homes.sold == "yes", rows).fit(disp=0)
    command = f"train linear homes.csv --target {target} {COLUMNS}"
    output = output_of(orefold, f"{command} --model m.ofm --report r.html")
    cells = [line.split() for line in output.splitlines()]
    for name, key in zip(["(intercept)", *NUMBERS], rows, strict=True):
        row = [name, f"{expected.params[key]:.4g}", f"{expected.bse[key]:.4g}", f"{expected.tvalues[key]:.2f}"]
        assert row in cells
    assert "std. error" in output_of(orefold, "info m.ofm")
    page = Path("r.html").read_text()
    assert "&lt;b&gt;age" in page
    assert "<b>age" not in page
    found = json.loads(output_of(orefold, f"{command} --json"))
    assert_allclose(np.ravel(found["standard_errors"]), expected.bse[1:], rtol=1e-5)
    if target == "price":
        predicted = pd.read_csv(io.StringIO(output_of(orefold, "predict m.ofm homes.csv")))
        assert_allclose(predicted.prediction, expected.fittedvalues, atol=1e-9)


def test_penalties_categories_and_folds(orefold, homes):
    command = "train linear homes.csv --columns area,town --cv 3"
    assert "town=Oslo" in output_of(orefold, f"{command} --target price --alpha 2")
    output = output_of(orefold, f"{command} --target size --alpha 300 --l1-ratio 1")
    assert ["small:", "town=Oslo", "0"] in [line.split() for line in output.splitlines()]
    assert "only classifies" in orefold(f"{command} --target price --alpha 1 --l1-ratio 1")[2]


def test_pca_writes_the_coordinates_that_scikit_learn_finds(orefold, homes):
    command = "pca homes.csv --exclude town,sold,size --standardize"
    output = output_of(orefold, f"{command} -k 2 -o out.csv --keep town --model m.ofm --report r.html")
    numbers = homes[[*NUMBERS, "price"]]
    peer = sklearn.decomposition.PCA(2)
    expected = peer.fit_transform((numbers - numbers.mean()) / numbers.std(ddof=0))
    assert f"{peer.explained_variance_ratio_.sum():.1%} of the variance" in output
    written = pd.read_csv("out.csv")
    assert written.town.equals(homes.town)
    assert_allclose(written[["pc1", "pc2"]], expected, atol=1e-9)
    assert_allclose(pd.read_csv(io.StringIO(output_of(orefold, "predict m.ofm homes.csv"))), expected, atol=1e-9)
    assert "&lt;b&gt;age" in Path("r.html").read_text()
    assert "pc2" in output_of(orefold, "info m.ofm")
    assert json.loads(output_of(orefold, f"{command} -k 0.5 --json"))["n_components"] == 1


def test_pca_points_out_a_column_that_outweighs_the_rest(orefold, homes):
    assert "--standardize" in output_of(orefold, "pca homes.csv --exclude town,sold,size -k 1")
    assert "-k takes" in orefold("pca homes.csv -k 1.5")[2]


@pytest.mark.filterwarnings("always::sklearn.exceptions.ConvergenceWarning")
def test_dropped_rows_and_unbounded_coefficients_are_pointed_out(orefold, homes):
    homes.loc[:9, "area"], homes.loc[homes.sold.eq("no") & (homes.index % 20 == 0), "town"] = np.nan, "Voss"
    homes.to_csv("gaps.csv", index=False)
    assert "Dropped 10 " in output_of(orefold, f"pca gaps.csv {COLUMNS} -k 1 --on-missing drop")
    assert "'town=Voss' lack" in orefold("train linear gaps.csv --target sold --columns town --model m.ofm")[2]
    assert "lacks a class" in " ".join(output_of(orefold, "info m.ofm").split())
