"""Rows split over several GPUs of one process. One card, named more than once, stands in for them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from cluster_cases import CASES, Share, assert_same, blobs, in_one_process


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("name", CASES)
def test_a_list_gives_what_one_device_does(gpu, name, count):
    share = Share()
    share.device = ["cuda:0"] * count
    assert_same(CASES[name](share), in_one_process(name))


@pytest.mark.parametrize("form", ["npy", "parquet", "tensor"])
def test_rows_in_large_files_or_on_the_gpu_are_split_too(gpu, form, tmp_path):
    rows, _ = blobs(8, 3_000_000)
    data = tmp_path / f"rows.{form}"
    if form == "tensor":
        data = pytest.importorskip("torch").from_numpy(rows).cuda()
    elif form == "npy":
        np.save(data, rows)
    else:
        pyarrow.parquet.write_table(pa.table(dict(zip("abcdefgh", rows.T, strict=True))), data)
    expected = of.KMeans(4, init=rows[:4], max_iter=3, device="cpu").fit(rows)
    with of.config(memory_limit="80MB"):
        model = of.KMeans(4, init=rows[:4], max_iter=3, device=["cuda", "cuda:0", "cuda"]).fit(data)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert model.labels_.tolist() == expected.labels_.tolist()


def test_adam_takes_its_steps_on_the_first(gpu):
    rows, labels = blobs()
    one, two = (
        of.MLPClassifier(random_state=0, device=device).partial_fit(rows, labels, classes=[0, 1, 2])
        for device in (gpu, [gpu, gpu])
    )
    np.testing.assert_array_equal(one.coefs_[0], two.coefs_[0])


@pytest.mark.parametrize(
    ("device", "words"),
    [([], "is empty"), (["cpu", "cuda"], "must hold only 'cuda' or 'cuda:N'"), ([0, 1], "a list of GPUs")],
)
def test_a_bad_list_is_refused(device, words):
    with pytest.raises(ValueError, match=words):
        of.KMeans(2, device=device).fit(blobs()[0])


def test_a_missing_gpu_in_a_list_is_an_error():
    with pytest.raises(of.DeviceError):
        of.KMeans(2, device=["cuda:0", "cuda:63"]).fit(blobs()[0])
