"""A cube's rows split over several GPUs. One card, named more than once, stands in for them."""

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from cube_oracle import Oracle

DIMENSIONS = ["day", "shop", "customer"]
MEASURES = ["units", "price", "stddev(price)", "count(distinct item)"]
QUERIES = [
    "SELECT day, shop, customer, count(*), sum(units), min(price) FROM facts GROUP BY ALL ORDER BY 1, 2, 3",
    "SELECT day, shop, sum(units), count(distinct item) FROM facts GROUP BY CUBE (day, shop) ORDER BY 1, 2, 3",
    "SELECT shop, max(price), count(price) FROM facts WHERE day BETWEEN 3 AND 9 GROUP BY shop ORDER BY shop",
]
ROUNDED = "SELECT shop, sum(price), stddev(price) FROM facts GROUP BY shop ORDER BY shop"


def sales(rows):
    random = np.random.default_rng(0)
    return pa.table(
        {
            "day": np.sort(random.integers(0, 30, rows)),  # So that the shares have different members.
            "shop": random.choice(["north", "south", "west"], rows),
            "customer": random.integers(0, 300, rows) * 2**40,
            "item": random.integers(0, 9, rows),
            "units": random.integers(-(2**40), 2**40, rows),
            "price": pa.array(random.normal(size=rows) * np.logspace(-9, 9, rows), mask=random.random(rows) < 0.1),
        }
    )


@pytest.mark.parametrize(("rows", "cards", "limit"), [(10, 2, None), (1_500_000, 3, None), (200_000, 2, "24MB")])
def test_several_gpus_give_the_bits_of_the_cpu(gpu, tmp_path, rows, cards, limit):
    table = sales(rows)
    devices = [f"{gpu}:0"] * cards
    alone = of.Cube.build(table, DIMENSIONS, MEASURES, device="cpu")
    with of.config(memory_limit=limit):
        split = of.Cube.build(table[: rows * 3 // 4], DIMENSIONS, MEASURES, tmp_path / "cube", device=devices)
        split.append(table[rows * 3 // 4 :])
    oracle = Oracle(table)
    for cube in (split, of.Cube.open(tmp_path / "cube", devices)):
        for query in QUERIES:
            oracle.check(cube, query)
        assert cube.sql(ROUNDED) == alone.sql(ROUNDED)
    split.compact()
    assert split.drop("day < 12") == alone.drop("day < 12")
    assert [split.sql(query) for query in QUERIES] == [alone.sql(query) for query in QUERIES]


def test_the_command_line_takes_several_gpus(gpu, orefold, tmp_path):
    (tmp_path / "rows.csv").write_text("shop,units\na,1\nb,2\na,4\n")
    devices = f"--device {gpu}:0,{gpu}:0"
    assert orefold(f"cube build cube rows.csv --dimensions shop --measures units {devices}")[0] == 0
    assert '"total": 7' in orefold(f"cube query cube 'SELECT sum(units) AS total FROM facts' --json {devices}")[1]


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ([], "empty"),
        (["cuda", "cpu"], "only 'cuda' or 'cuda:N', not 'cpu'"),
        ("cuda:0,", "not ''"),
        ([0, 1], "or a list of GPUs"),
        (["cuda"] * 65, "64 at most"),
    ],
)
def test_a_bad_list_of_devices_is_refused(device, words):
    with pytest.raises(ValueError, match=words):
        of.Cube.build({"shop": [1]}, ["shop"], device=device)


def test_a_missing_gpu_in_the_list_is_an_error():
    with pytest.raises(of.DeviceError):
        of.Cube.build({"shop": [1]}, ["shop"], device=["cuda:0", "cuda:63"])
