"""--report, as Chromium shows it."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix, log_loss

import orefold as of

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(1)>'


@pytest.fixture
def rows(tmp_path):
    random = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [120, 80, 40])
    frame = pd.DataFrame(random.normal(size=(240, 3)) + np.outer(kind, [4, -3, 1]), columns=["x", IMAGE, "z"])
    frame["kind"] = np.array([SCRIPT, "=1+1", "c"])[np.where(random.random(240) < 0.1, 2 - kind, kind)]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


@pytest.fixture
def report(orefold, page, tmp_path):
    """Runs a command, opens its page, and gives each section's table by its title."""

    def run(command):
        status, _, errors = orefold(f"{command} --report report.html")
        assert status == 0, errors
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("script, img, link, [src], [href]").count() == 0
        assert "nan" not in page.inner_html("main").lower()
        return {
            section.locator("h2").text_content(): [
                row.locator("th, td").all_text_contents() for row in section.locator("tr").all()
            ]
            for section in page.locator("section:has(h2)").all()
        }

    return run


def test_kmeans(report, page, rows, tmp_path):
    sections = report("kmeans rows.csv -k 2..5 --categorical onehot -o labels.csv")
    assert list(sections) == ["Projection", "Profiles", "Convergence", "Variance ratio over k", "Inertia over k"]
    labels = pd.read_csv(tmp_path / "labels.csv").cluster
    head, sizes, *profile = sections["Profiles"]
    order = list(map(int, head[2:]))
    assert list(map(int, sizes[1:])) == [240, *labels.value_counts()[order]]
    shown = {name: cells for name, _, *cells in profile}
    np.testing.assert_allclose(np.float64(shown[IMAGE]), rows[IMAGE].groupby(labels).mean()[order], atol=1e-3)
    assert shown[f"kind = {SCRIPT}"] == [
        f"{share:.0%}" for share in (rows.kind == SCRIPT).groupby(labels).mean()[order]
    ]

    dots = page.eval_on_selector_all(".light", "dots => dots.map(dot => [dot.cx.baseVal.value, dot.cy.baseVal.value])")
    components = PCA(2).fit_transform(pd.get_dummies(rows, dtype=float))
    assert all(
        abs(np.corrcoef(ours, theirs)[0, 1]) > 0.9999
        for ours, theirs in zip(np.transpose(dots), components.T, strict=True)
    )


@pytest.mark.parametrize("options", ["", "--exclude kind"])
def test_mixtures(report, rows, options):
    assert list(report(f"mixture rows.csv {options}")) == ["Projection", "Profiles", "Convergence", "BIC over k"]


@pytest.mark.parametrize(
    ("model", "more"),
    [
        ("bayes", []),
        ("knn", []),
        ("mlp --early-stopping --max-iter 30", ["Convergence", "Early stopping"]),
        ("boost --max-iter 5 --cv 3", ["Learning curve", "Columns"]),
        ("tree --max-depth 2", ["Columns", "The tree", "Rules"]),
    ],
)
def test_classifiers(report, page, rows, tmp_path, model, more):
    sections = report(f"train {model} rows.csv --target ' KIND' -o predicted.parquet")
    assert list(sections) == ["Confusion matrix", "Commonest mistakes", "Calibration", *more]
    head, *matrix, _ = sections["Confusion matrix"]
    expected = confusion_matrix(
        rows.kind, pd.read_parquet(tmp_path / "predicted.parquet").prediction, labels=head[1:-1]
    )
    assert [list(map(int, row[1:-1])) for row in matrix] == expected.tolist()
    if "The tree" in sections:
        tree = of.DecisionTreeClassifier(max_depth=2).fit(rows, "kind")
        assert page.locator(".box").count() == tree.tree_.node_count


def tips_of(page, title):
    return page.locator(f"svg[aria-label='{title}'] title").all_text_contents()


@pytest.mark.parametrize("stopping", ["--no-early-stopping", "--early-stopping"])
def test_boosted_classes(report, page, rows, tmp_path, stopping):
    rows["kind"] = np.where(rows.kind == SCRIPT, SCRIPT, "0ther")
    rows.to_parquet(tmp_path / "rows.parquet")
    sections = report(f"train boost rows.parquet --target kind --max-iter 15 {stopping} --model m.ofm")
    model = of.load(tmp_path / "m.ofm")
    shares = model.predict_proba(rows)[:, 1]
    observed, predicted = calibration_curve(rows.kind == SCRIPT, shares, n_bins=10)
    shown = [re.findall(r"([\d.]+)%", tip) for tip in tips_of(page, "Calibration")]
    np.testing.assert_allclose(np.float64(shown), 100 * np.column_stack([predicted, observed]), atol=0.051)
    last_losses = [float(tip.rpartition(" ")[2]) for tip in tips_of(page, "Learning curve")]
    recorded = -model.train_score_[-1:], -model.validation_score_[-1:]
    expected = np.concatenate(recorded) if model.do_early_stopping_ else [log_loss(rows.kind, shares)]
    assert last_losses == pytest.approx(expected, rel=1e-4)
    importances = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert {name: share for name, share, _ in sections["Columns"][1:]} == {
        name: f"{share:.1%}" for name, share in importances.items() if share
    }


@pytest.mark.parametrize(
    ("model", "more"),
    [
        ("knn", []),
        ("mlp --early-stopping --hidden 4 --set tol=0.1", ["Convergence", "Early stopping"]),
        ("boost --max-iter 9 --quantile 0.5,0.9", ["Quantiles", "Learning curve", "Columns"]),
    ],
)
def test_regressors(report, page, rows, tmp_path, model, more):
    sections = report(f"train {model} rows.csv --target x --holdout 0.25 --keep x -o held.parquet")
    assert list(sections) == ["Residuals", "Targets and predictions", *more]
    truth, predicted = pd.read_parquet(tmp_path / "held.parquet").to_numpy().T[:2]
    dots = page.eval_on_selector_all(
        "svg[aria-label=Residuals] circle", "dots => dots.map(dot => [dot.cx.baseVal.value, -dot.cy.baseVal.value])"
    )
    for drawn, expected in zip(np.transpose(dots), (predicted, truth - predicted), strict=True):
        assert np.corrcoef(drawn, expected)[0, 1] > 0.9999


def test_rules_and_itemsets(report, page, tmp_path):
    (tmp_path / "baskets.txt").write_text(f"{SCRIPT},b\n" * 3 + "b,c\nc\n")
    sections = report("rules baskets.txt --min-count 1 --min-confidence 0.5")
    assert sections["Highest confidence"][1:] == [
        [f"{SCRIPT} → b", "60.00%", "100.0%", "1.25"],
        [f"b → {SCRIPT}", "60.00%", "75.0%", "1.25"],
        ["c → b", "20.00%", "50.0%", "0.62"],
    ]
    assert page.locator("circle").count() == 3
    assert report("itemsets baskets.txt --min-count 2")["Pairs"][1:] == [[f"{SCRIPT}, b", "60.00%", ""]]
    assert report("rules baskets.txt --min-count 5") == report("itemsets baskets.txt --min-count 5") == {}


def test_neighbors(report, rows):
    values = rows.drop(columns="kind").to_numpy()
    third = np.sort(np.linalg.norm(values[:, None] - values, axis=2))[:, 3]
    loneliest = report("neighbors rows.csv --exclude kind -k 3")["Loneliest queries"][1:]
    assert [int(row[0]) for row in loneliest] == np.argsort(-third, kind="stable")[:10].tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("x\n5\n", "kmeans t.csv -k 1"),
        ("x,y,z\n" + "1,1,1\n" * 5, "kmeans t.csv -k 1..3"),
        ("x,y\n1e100,1e-100\n-1e100,0\n3,\n", "kmeans t.csv -k 2 --on-missing drop"),
        ("x,y,z\na,,1\nb,,\n", "mixture t.csv -k 2"),
        ("x\n" + "".join(f"v{number}\n" for number in range(300)), "mixture t.csv -k 2"),
        ("x,y\n1,a\n1,a\n", "train tree t.csv --target y"),
        ("x,y\n1,0.5\n", "train boost t.csv --target y"),
        ("x,y\n1,0.5\n,2\n3,4\n", "train knn t.csv --target y -k 1 --on-missing drop"),
    ],
    ids=lambda value: value[:20],
)
def test_degenerate_data(report, tmp_path, text, command):
    (tmp_path / "t.csv").write_text(text)
    assert report(command).keys() & {"Convergence", "Confusion matrix", "Residuals"}


def test_a_bad_name_is_refused_before_the_work(orefold):
    status, _, errors = orefold("kmeans absent.csv -k 2 --report page.pdf")
    assert (status, "must end in one of .html" in errors) == (2, True)
