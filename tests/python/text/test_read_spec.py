"""A cube or a model reads later files as it read its first, unless it is told otherwise."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orefold as of
from logs import Log, impatient
from processes import wait_until


def totals(folder="c"):
    rows = of.Cube.open(folder).sql("SELECT k, sum(n) AS n FROM facts GROUP BY k").to_pylist()
    return {row["k"]: row["n"] for row in rows}


def build_and_append(orefold, options, first, later, later_options="", encoding="utf-8"):
    Path("first.csv").write_text(first, encoding)
    Path("later.csv").write_text(later, "utf-8" if "--encoding" in later_options else encoding)
    assert orefold(f"cube build c first.csv --dimensions k --measures n {options}")[0] == 0
    return orefold(f"cube append c later.csv {later_options}")


MARCH, MAY = datetime.date(2026, 3, 5), datetime.date(2026, 5, 3)
EUROPEAN = "--decimal , --thousands ."


@pytest.mark.parametrize(
    ("options", "first", "later", "later_options", "expected"),
    [
        (EUROPEAN, "k;n\na;2.000,25\n", "k;n\na;3.500\n", "", {"a": 5500.25}),
        (EUROPEAN, "k;n\na;2.000,25\n", "k,n\na,3.500\n", "--decimal .", {"a": 2003.75}),
        (EUROPEAN, "k;n\na;2.000,25\n", 'k,n\na,"3,500"\n', "--thousands ,", {"a": 5500.25}),
        ("--missing=-99", "k,n\na,4\na,-99\n", "k,n\na,6\na,-99.0\n", "", {"a": 10}),
        ("--missing=-99", "k,n\na,4\na,-99\n", "k,n\na,6\na,-99\n", "--missing ''", {"a": -89}),
        ("--encoding cp1252", "k,n\nKöln,1\n", "k,n\nKöln,2\n", "", {"Köln": 3}),
        ("--encoding cp1252", "k,n\nKöln,1\n", "k,n\nKöln,2\n", "--encoding utf-8", {"Köln": 3}),
        ("--types k=integer,z=text", "k,n,z\n007,1,a\n", "k,n\n07,2\n", "", {7: 3}),
        ("", "k,n\n25/03/2026,\n05/03/2026,1\n", "k,n\n05/03/2026,2\n", "", {MARCH: 3, MARCH.replace(day=25): None}),
        ("--date-format %m/%d/%Y", "k,n\n05/03/2026,1\n", "k,n\n05/03/2026,2\n", "", {MAY: 3}),
        (
            "--date-format %m/%d/%Y",
            "k,n\n05/03/2026,1\n",
            "k,n\n05/03/2026,2\n",
            "--date-format %d/%m/%Y",
            {MAY: 1, MARCH: 2},
        ),
        ("--delimiter :", "k:n\na:1\n", "k:n\na:2\n", "", {"a": 3}),
        ("--delimiter :", "k:n\na:1\n", "n,k\n2,a\n", "", {"a": 3}),
        ("--delimiter :", "k:n\na:1\n", '{"k": "a", "n": 2}\n', "", {"a": 3}),
        ("--skip 2", "x,1\ny,2\nk,n\na,1\n", "x,3\ny,4\nk,n\na,2\n", "", {"a": 3}),
        ("--skip 2", "x,1\ny,2\nk,n\na,1\n", "k,n\na,2\na,3\na,4\n", "", {"a": 10}),
        ("--names k,n", "a,1\n", "a,2\nb,3\n", "", {"a": 3, "b": 3}),
        ("--names k,n", "a,1\n", "n,k\n2,a\n", "", {"a": 3}),
        ("--names k,n", "Shop,Sold\na,1\n", "Sold,Note,Shop\n2,x,a\n", "", {"a": 3}),
        ("", "k,n\na,1\n", "a,2\nb,3\n", "", {"a": 3, "b": 3}),
    ],
)
def test_a_cube_reads_a_later_file_as_the_first(orefold, options, first, later, later_options, expected):
    encoding = "cp1252" if "cp1252" in options else "utf-8"
    status, _, errors = build_and_append(orefold, options, first, later, later_options, encoding)
    assert status == 0, errors
    assert totals() == expected


def test_a_file_of_titles_and_a_header_has_no_rows(orefold):
    top = "Sales\nfor the month\n\nk;n;z\n"
    assert build_and_append(orefold, "", top + "a;1;2\n", top)[0] == 0
    assert totals() == {"a": 1}


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_utf8_after_another_encoding_is_refused_by_name(tmp_path, mark):
    (tmp_path / "a.csv").write_text("k,n\nKöln,1\n", "cp1252")
    (tmp_path / "b.csv").write_text(f"{mark}k,n\nKöln,2\n", "utf-8")
    cube = of.Cube.build(of.scan(tmp_path / "a.csv", encoding="cp1252"), ["k"], ["n"])
    with pytest.raises(ValueError, match=r"looks like UTF-8.*--encoding"):
        cube.append(tmp_path / "b.csv")


@pytest.mark.parametrize("first", ["csv", "parquet"])
def test_markers_of_missing_values_apply_to_files_with_types(tmp_path, first):
    frame = pd.DataFrame({"k": pd.Categorical(["a", "?", "a"]), "n": [4, 6, -99]})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    frame[::-1].reset_index(drop=True).to_parquet(tmp_path / "later.parquet")
    np.save(tmp_path / "later.npy", [[-99.0], [5.0]])
    cube = of.Cube.build(of.scan(tmp_path / f"rows.{first}", missing=[-99, "?"]), ["k"], ["n"], tmp_path / "c")
    cube.append(tmp_path / "later.parquet")
    assert totals(tmp_path / "c") == {"a": 8, None: 12}
    model = of.KMeans(1, on_missing="drop").fit(of.scan(tmp_path / f"rows.{first}", ["n"], missing=-99))
    assert model.predict(tmp_path / "later.parquet").tolist() == [-1, 0, 0]
    with pytest.warns(UserWarning, match="by position"):
        assert model.predict(tmp_path / "later.npy").tolist() == [-1, 0]


def test_dates_in_the_other_order_are_refused_by_name(orefold):
    status, _, errors = build_and_append(orefold, "", "k,n\n25/03/2026,1\n", "k,n\n03/26/2026,2\n")
    assert (status, "the first file" in errors, "--date-format" in errors) == (2, True, True)


def test_names_in_another_case_match_from_python_too(tmp_path):
    (tmp_path / "a.csv").write_text("k,n\na,1\nb,5\n")
    (tmp_path / "b.csv").write_text("N , K\n2,a\n")
    of.Cube.build(tmp_path / "a.csv", ["k"], ["n"], tmp_path / "c").append(tmp_path / "b.csv")
    assert totals(tmp_path / "c") == {"a": 3, "b": 5}
    model = of.KMeans(2).fit(of.scan(tmp_path / "a.csv", ["n"]))
    assert model.predict(tmp_path / "b.csv").tolist() == [model.labels_[0]]


def test_a_first_row_of_words_is_a_row_if_the_first_file_had_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("red,big\nred,big\nblue,big\n")
    (tmp_path / "b.csv").write_text("green,small\nred,big\n")
    cube = of.Cube.build(tmp_path / "a.csv", ["c1"])
    cube.append(tmp_path / "b.csv")
    assert cube.info()["rows"] == 5


def test_a_follower_reads_as_the_build_did_and_passes_on_what_it_settles(tmp_path, monkeypatch):
    impatient(monkeypatch)
    log = Log(tmp_path)
    log.add("k;n\n2026-03-01;1.000,5\n")
    log.cube = of.Cube.build(of.scan(log.path, decimal=",", thousands="."), ["k"], ["n"], tmp_path / "c")
    log.rotate("rename")
    log.add("k;n\n25/03/2026;2.000\n")
    with log.followed():
        wait_until(lambda: log.cube.info()["rows"] == 2 or log.run.done())
    (tmp_path / "later.csv").write_text("k;n\n05/03/2026;3.000\n")
    log.cube.append(tmp_path / "later.csv")
    assert totals(tmp_path / "c") == {MARCH.replace(day=1): 1000.5, MARCH.replace(day=25): 2000, MARCH: 3000}


def test_a_command_s_model_knows_the_missing_marker(orefold):
    Path("rows.csv").write_text("x,y\n1,5\n2,6\n3,-99\n20,50\n21,51\n")
    assert orefold("kmeans rows.csv -k 2 --missing=-99 --on-missing drop --model m.ofm")[0] == 0
    _, output, errors = orefold("predict m.ofm rows.csv")
    assert [cell == "-1" for cell in output.split()[1:]] == [False, False, True, False, False]
    assert "as the first file was, with missing=('-99',)" in errors
    assert "-1" not in orefold("predict m.ofm rows.csv --missing ''")[1]


@pytest.mark.parametrize(
    "model",
    [
        of.KMeans(2, random_state=0),
        of.GaussianMixture(2, random_state=0),
        of.LatentClasses(2, random_state=0),
        of.NaiveBayes(),
        of.DecisionTreeClassifier(),
        of.KNeighborsClassifier(1),
        of.MLPClassifier(solver="lbfgs", standardize=True, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_model_keeps_its_reading_until_it_is_fitted_anew(tmp_path, device, model):
    values = np.r_[1000:1020, 9000:9020]
    (tmp_path / "a.csv").write_text("x;z\n" + "".join(f"{n // 1000}.{n % 1000:03},5;{n % 7}\n" for n in values))
    (later := tmp_path / "b.csv").write_text("z;x\n3;1.010\n3;9.010\n")
    labels = values > 5000
    model.set_params(device=device).fit(of.scan(tmp_path / "a.csv", decimal=",", thousands="."), labels)
    model.save(tmp_path / "m.ofm")
    expected = model.predict({"x": [1010, 9010], "z": [3, 3]})
    assert expected[0] != expected[1]
    for reader in (model, of.load(tmp_path / "m.ofm")):
        assert list(reader.predict(later)) == list(reader.predict(of.scan(later))) == list(expected)
    model.fit({"x": values / 1000, "z": values % 7}, labels)
    assert list(model.predict(later)) == list(model.predict({"x": [1.01, 9.01], "z": [3, 3]}))


def test_later_batches_and_imputing_read_as_the_first_file(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n2,p\n4,p\n-99,p\n7,q\n9,q\n")
    (tmp_path / "b.csv").write_text("x,y\n6,p\n-99,p\n")
    first = of.scan(tmp_path / "a.csv", missing=-99)
    bayes = of.NaiveBayes().partial_fit(first, "y", classes=["p", "q"])
    bayes.partial_fit({"x": [4.0], "y": ["p"]}, "y").partial_fit(tmp_path / "b.csv", "y")
    assert bayes.theta_[:, 0].tolist() == [4, 8]
    filled = of.LatentClasses(1).fit(first).impute(tmp_path / "b.csv")
    assert filled["x"].to_pylist() == pytest.approx([6, 5.5])
