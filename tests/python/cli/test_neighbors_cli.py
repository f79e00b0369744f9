import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orefold as of
from oracles import blobs, nearest, read_adult


def test_neighbors(orefold, plain_device):
    rows = blobs(200, 2, 3, np.float64)
    pd.DataFrame({"id": range(150), "x": rows[:150, 0], "y": rows[:150, 1]}).to_parquet("rows.parquet")
    pd.DataFrame({"y": rows[150:, 1], "x": rows[150:, 0]}).to_csv("queries.csv", index=False)
    command = f"neighbors rows.parquet --exclude id --queries queries.csv -k 3 --device {plain_device}"
    status, output, _ = orefold(command)
    table = pd.read_csv(io.StringIO(output), float_precision="round_trip")
    distances, found = nearest(rows[:150], rows[150:], 3)
    assert status == 0
    assert table.to_dict("list") == {
        "query": np.arange(50).repeat(3).tolist(),
        "rank": [1, 2, 3] * 50,
        "row": found.ravel().tolist(),
        "distance": distances.ravel().tolist(),
    }
    assert json.loads(orefold(f"{command} --json -o found.parquet")[1]) == table.to_dict("records")
    pd.testing.assert_frame_equal(pd.read_parquet("found.parquet"), table)


def test_rows_are_their_own_queries(orefold):
    Path("rows.csv").write_text("x,y\n1,0\n,5\n3,0\n0,2\n")
    output = orefold("neighbors rows.csv -k 1 --on-missing drop --metric cosine")[1]
    assert output == "query,rank,row,distance\n0,1,2,0\n1,1,,\n2,1,0,0\n3,1,0,1\n"


def test_a_radius_finds_duplicates(orefold):
    Path("rows.csv").write_text("name,x,y\na,1,0\nb,9,5\nc,1,0\nd,2,1\ne,,1\n")
    command = "neighbors rows.csv --exclude name --keep name --on-missing drop"
    _, output, notes = orefold(f"{command} --radius 0 --report pairs.html")
    assert output.replace('"', "") == "name,query,rank,row,distance,row_name\na,0,1,2,0,c\nc,2,1,0,0,a\n"
    assert "2 of 5 queries have a row within 0." in notes
    assert "Queries with the most neighbours" in Path("pairs.html").read_text()
    output = orefold(f"{command} --radius 2 --metric manhattan")[1].replace('"', "")
    assert output.split()[1:] == [
        "a,0,1,2,0,c",
        "a,0,2,3,2,d",
        "c,2,1,0,0,a",
        "c,2,2,3,2,d",
        "d,3,1,0,2,a",
        "d,3,2,2,2,c",
    ]
    Path("asked.csv").write_text("name,x,y\nz,2,1\n")
    output = orefold(f"{command} --radius 0 --where x<9 --queries asked.csv")[1]
    assert output.replace('"', "").split()[1:] == ["z,0,1,2,0,d"]


def test_a_radius_may_find_nothing(orefold):
    Path("rows.csv").write_text("x,y\n1,0\n9,5\n")
    assert orefold("neighbors rows.csv --radius 1 --report pairs.html")[:2] == (0, "query,rank,row,distance\n")
    assert json.loads(orefold("neighbors rows.csv --radius 1 --json -o pairs.parquet")[1]) == []
    assert pd.read_parquet("pairs.parquet").shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "Give either -k"),
        ("-k 1 --radius 1", "Give either -k"),
        ("--radius -1", "radius must be at least 0"),
        ("-k 3", "not its own neighbour"),
        ("-k 1 --queries other.csv", "'x'"),
        ("-k 1 --metric other", "'metric' parameter"),
        ("-k 1 -o found.npy", "must end in one of"),
    ],
)
def test_bad_requests(orefold, options, words):
    Path("rows.csv").write_text("x\n1\n2\n3\n")
    Path("other.csv").write_text("y\n1\n")
    status, _, errors = orefold(f"neighbors rows.csv {options}")
    assert (status, words in errors) == (2, True), errors


def test_training_rows_are_judged_by_the_others(orefold):
    Path("rows.csv").write_text("x,shop,kind\n0,a,u\n1,a,v\n,a,v\n90,b,w\n91,b,w\n")
    report = json.loads(
        orefold("train knn rows.csv --target kind -k 1 --on-missing drop --json --model m.ofm -o p.csv")[1]
    )
    assert (report["accuracy"], report["evaluated_rows"], report["encoded_names"]) == (
        0.5,
        4,
        ["x", "shop=a", "shop=b"],
    )
    assert pd.read_csv("p.csv")["prediction"].fillna("").tolist() == ["v", "u", "", "w", "w"]
    assert of.load("m.ofm").standardize
    predicted = json.loads(orefold("predict m.ofm rows.csv --scores --json")[1])
    assert [(row["prediction"], row["probability_u"]) for row in predicted[:3]] == [("u", 1), ("v", 0), (None, None)]


def test_adult(orefold, plain_device, public_data):
    for name in ("data", "test"):
        read_adult(public_data / f"uci/adult.{name}.gz").to_csv(f"{name}.csv", index=False)
    report = json.loads(
        orefold(f"train knn data.csv --target income --test test.csv --json --device {plain_device}")[1]
    )
    assert (report["evaluated_rows"], report["accuracy"] >= 0.83) == (16_281, True), report["accuracy"]


def test_predict_with_other_models(orefold):
    Path("rows.csv").write_text("x\n0\n9\n")
    of.KNeighborsRegressor(1).fit({"x": [1, 8]}, [0.5, 7]).save("regressor.ofm")
    of.NearestNeighbors(1).fit({"x": [1, 8]}).save("nearest.ofm")
    assert orefold("predict regressor.ofm rows.csv")[1] == "prediction\n0.5\n7\n"
    assert "predicts nothing" in orefold("predict nearest.ofm rows.csv")[2]
