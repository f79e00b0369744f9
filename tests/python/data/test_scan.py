import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from orefold._data.file_scan import Scan
from orefold._sources.base import NUMBERS

CLEAN = "x,y\n1,2.5\n3,-4e2\n"
VALUES = [[1, 2.5], [3, -400]]


def write(folder, content, name="data.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def read(source):
    """The names and rows that the engine is given. Their mean shows that it got them."""
    source = source if isinstance(source, Scan) else of.scan(source)
    model = of.KMeans(1).fit(source)
    names = list(model.feature_names_in_)
    rows = np.concatenate([np.column_stack(batch.columns) for batch in source._stream(names, NUMBERS).batches()])
    np.testing.assert_allclose(model.cluster_centers_[0], rows.mean(axis=0))
    return names, rows.tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " ", ", ")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "\n" + CLEAN,
        '"x","y"\n"1","2.5"\n3,-4e2\n',
    ],
)
def test_well_formed_text(tmp_path, text):
    assert read(write(tmp_path, text)) == (["x", "y"], VALUES)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd"), ("bz2", "bz2")])
def test_compressed_text(tmp_path, suffix, codec):
    with pa.output_stream(tmp_path / f"data.csv.{suffix}", codec) as stream:
        stream.write(CLEAN.encode())
    assert read(tmp_path / f"data.csv.{suffix}") == (["x", "y"], VALUES)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2.5\n3,-4e2\n", {}, (["c1", "c2"], VALUES)),
        ("1,tcp,2.5\n3,udp,-4e2\n", {"exclude": ["c2"]}, (["c1", "c3"], VALUES)),
        ("1,NA,2.5\n3,7,-4e2\n", {"exclude": "c2"}, (["c1", "c3"], VALUES)),
        ("x,2020\n1,2.5\n3,-4e2\n", {}, (["x", "2020"], VALUES)),
        ("7,8\n1,2.5\n3,-4e2\n", {"header": True}, (["7", "8"], VALUES)),
        (CLEAN, {"names": ["a", "b"]}, (["a", "b"], VALUES)),
        (CLEAN, {"columns": ["y", "x"]}, (["y", "x"], [[2.5, 1], [-400, 3]])),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}, (["x", "y"], VALUES)),
        ('x,note,y\n1,"a,\nb",2.5\n3,c;d,-4e2\n', {"exclude": ["note"]}, (["x", "y"], VALUES)),
        ("body mass\n1\n3\n", {}, (["body mass"], [[1], [3]])),
    ],
)
def test_headers_and_options(tmp_path, text, options, expected):
    assert read(of.scan(write(tmp_path, text), **options)) == expected


def test_a_late_fraction_is_kept(tmp_path):
    assert read(write(tmp_path, "n\n" + "1\n" * 300_000 + "1.7\n"))[1][-2:] == [[1], [1.7]]


def test_parquet_and_npy(tmp_path):
    pd.DataFrame(np.float32(VALUES), columns=["x", "y"], index=[9, 4]).to_parquet(tmp_path / "data.parquet")
    np.save(tmp_path / "data.npy", np.asfortranarray(VALUES))
    assert read(tmp_path / "data.parquet") == (["x", "y"], VALUES)
    assert of.KMeans(1).fit(tmp_path / "data.parquet").cluster_centers_.dtype == np.float32
    assert read(tmp_path / "data.npy") == (["c1", "c2"], VALUES)
    assert read(of.scan(tmp_path / "data.npy", exclude=["c1"])) == (["c2"], [[2.5], [-400]])


def test_an_npy_file_is_mapped_and_not_copied(tmp_path):
    np.save(tmp_path / "data.npy", np.ones((100_000, 40)))
    with of.config(memory_limit="4MB", threads=2):
        assert of.KMeans(1).fit(tmp_path / "data.npy").inertia_ == 0


def test_several_files_are_matched_by_name(tmp_path):
    write(tmp_path, "y,x\n-4e2,3\n", "d1.csv")
    write(tmp_path, "x,y\n1,2.5\n", "d0.csv")
    assert read(str(tmp_path / "d*.csv")) == (["x", "y"], VALUES)
    assert read([tmp_path / "d0.csv", tmp_path / "d1.csv"]) == (["x", "y"], VALUES)
    assert read(write(tmp_path, CLEAN, "d[1].csv")) == (["x", "y"], VALUES)


def test_a_model_with_names_reads_a_file_without_them_by_position(tmp_path):
    model = of.KMeans(2).fit(write(tmp_path, CLEAN))
    np.save(tmp_path / "new.npy", VALUES)
    np.testing.assert_array_equal(model.predict(tmp_path / "new.npy"), model.labels_)


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("a.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9,10\n", {}, "line 4: there are 3 fields"),
        ("a.csv", "a,b\n1,2\n3,12 kg\n", {}, "line 3, column 'b': '12 kg'"),
        ("a.csv", "a,b,c\nx,2,y\n", {}, "--exclude a,c"),
        ("a.csv", CLEAN, {"header": False}, "line 1, column 'c1': 'x'"),
        ("a.csv", CLEAN, {"exclude": ["z"]}, "no column 'z'"),
        ("a.csv", CLEAN, {"exclude": ["x", "y"]}, "No columns"),
        ("a.csv", CLEAN, {"names": ["a"]}, "1 names .* 2 columns"),
        ("a.csv", CLEAN, {"delimiter": "::"}, "one ASCII character"),
        ("a.csv", "a,a\n1,2\n", {}, "more than one column"),
        ("a.csv", "", {}, "empty"),
        ("a.csv", "a,b\n", {}, "no rows"),
        ("a.csv", CLEAN.encode("utf-16"), {}, "not UTF-8"),
        ("a.csv.gz", gzip.compress(CLEAN.encode() + b"1,2\n" * 10**6)[:-30], {}, r"a\.csv\.gz cannot be read"),
        ("a.parquet", CLEAN, {}, r"a\.parquet cannot be read"),
        ("a.parquet", CLEAN, {"header": True}, "for text files"),
        ("a.npy", CLEAN, {}, r"a\.npy cannot be read"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_unreadable_files(tmp_path, name, content, options, words):
    with pytest.raises(of.Error, match=words):
        read(of.scan(write(tmp_path, content, name), **options))


def test_missing_files_and_folders(tmp_path):
    with pytest.raises(of.Error, match="No such file"):
        of.scan(tmp_path / "absent*.csv")
    with pytest.raises(of.Error, match="has no table"):
        of.scan(tmp_path)
