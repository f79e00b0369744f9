"""Data beyond the memory limit: the same bits, within the limit, and no file left behind."""

import copy
import subprocess
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import orefold as of
from oracles import assert_same_fit, blobs
from orefold._cluster.rows import read_rows
from orefold._data import parquet_files
from orefold._sources.base import NUMBERS
from processes import output_of, run_python

LIMIT = 1_200_000
ROWS = blobs(250_000, 6, 9, np.float64, separation=0.7)  # Ten times the limit.
TABLE = pa.table(list(ROWS.T), names=list("abcdef"))
WEIGHTS = np.random.default_rng(1).exponential(size=len(ROWS))
PARAMETERS = {"n_clusters": 7, "max_iter": 4, "random_state": 0}


@pytest.fixture(autouse=True)
def spill_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("spill")
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    pyarrow.csv.write_csv(TABLE, folder / "rows.csv")
    pyarrow.parquet.write_table(TABLE, folder / "rows.parquet", row_group_size=70_001)
    pyarrow.parquet.write_table(TABLE[:100_003], folder / "head.parquet")
    pyarrow.csv.write_csv(TABLE[100_003:].select(list("fedcba")), folder / "tail.csv")
    np.save(folder / "rows.npy", ROWS)
    np.save(folder / "columns.npy", np.asfortranarray(ROWS))
    np.save(folder / "swapped.npy", ROWS.astype(">f8"))
    return folder


def assert_same_numbers(model, expected):
    """Only one of them has column names."""
    unnamed = copy.copy(model)
    vars(unnamed).pop("feature_names_in_", None)
    assert_same_fit(unnamed, expected)


def one_shot(table=TABLE):
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(9001)))


SOURCES = {
    "parquet": lambda files: files / "rows.parquet",
    "csv": lambda files: files / "rows.csv",
    "parquet and csv": lambda files: [files / "head.parquet", files / "tail.csv"],
    "npy": lambda files: files / "rows.npy",
    "npy by columns": lambda files: files / "columns.npy",
    "big-endian npy": lambda files: files / "swapped.npy",
    "memmap": lambda files: np.load(files / "rows.npy", mmap_mode="r"),
    "stream": lambda files: one_shot(),
    "table": lambda files: TABLE,
    "frame": lambda files: pd.DataFrame(ROWS, columns=TABLE.column_names, copy=False),
    "array": lambda files: ROWS,
}


@pytest.mark.parametrize("source", SOURCES)
def test_ten_times_the_limit_gives_the_same_bits(files, source, plain_device):
    expected = of.KMeans(**PARAMETERS, device="cpu").fit(ROWS)
    with of.config(memory_limit=LIMIT, threads=3):
        model = of.KMeans(**PARAMETERS, device=plain_device).fit(SOURCES[source](files))
        assert_same_numbers(model, expected)
        np.testing.assert_array_equal(model.score_samples(SOURCES[source](files)), expected.score_samples(ROWS))


@pytest.mark.parametrize("limit", [LIMIT, 12 * LIMIT, 35 * LIMIT, None])
@pytest.mark.parametrize("form", ["column", "array", "table"])
def test_weights_and_encodings_at_every_limit(form, limit, plain_device):
    parameters = PARAMETERS | {"standardize": True, "metric": "cosine"}
    expected = of.KMeans(**parameters, device="cpu").fit(ROWS, sample_weight=WEIGHTS)
    weighted = TABLE.add_column(2, "w", pa.array(WEIGHTS))
    data, weights = {"column": (one_shot(weighted), "w"), "array": (one_shot(), WEIGHTS), "table": (weighted, "w")}[
        form
    ]
    with of.config(memory_limit=limit, threads=2):
        assert_same_numbers(of.KMeans(**parameters, device=plain_device).fit(data, sample_weight=weights), expected)


@pytest.mark.parametrize("limit", ["3MB", "12MB"])
def test_many_centres_in_few_columns(limit, plain_device):
    model = of.KMeans(600, init=ROWS[:600, :2], max_iter=3, device=plain_device)
    expected = of.KMeans(**model.get_params()).fit(ROWS[:, :2])
    with of.config(memory_limit=limit, threads=2):
        assert_same_numbers(model.fit(one_shot(TABLE.select(["a", "b"]))), expected)


def test_parquet_columns_that_cannot_be_decoded_at_once(tmp_path):
    rows = blobs(30_000, 100, 5)
    table = pa.table(list(rows.T), names=[f"x{column}" for column in range(100)])
    pyarrow.parquet.write_table(table, tmp_path / "wide.parquet", row_group_size=21_000)
    with of.config(memory_limit=LIMIT):
        assert of.scan(tmp_path / "wide.parquet")._stream(table.column_names, NUMBERS).rows is None
        model = of.KMeans(**PARAMETERS).fit(tmp_path / "wide.parquet")
    assert_same_numbers(model, of.KMeans(**PARAMETERS).fit(rows))


@pytest.mark.parametrize("threads", [1, 4])
def test_parquet_columns_decoded_side_by_side(tmp_path, threads):
    rows = blobs(150_000, 13, 5)
    table = pa.table(list(rows.T), names=[f"x{column}" for column in range(13)])
    pyarrow.parquet.write_table(table.select(range(12, -1, -1)), tmp_path / "rows.parquet", row_group_size=70_001)
    with of.config(threads=threads):
        model = of.KMeans(**PARAMETERS).fit(of.scan(tmp_path / "rows.parquet", table.column_names))
    assert_same_numbers(model, of.KMeans(**PARAMETERS).fit(rows))


def test_a_stream_serves_both_halves_of_fit_transform(plain_device):
    model = of.KMeans(2, max_iter=2, random_state=0, device=plain_device)
    with of.config(memory_limit="15MB"):
        distances = model.fit_transform(one_shot())
    np.testing.assert_array_equal(distances, model.transform(ROWS))


def test_kept_rows_make_way_for_a_large_result():
    model = of.KMeans(14, max_iter=2, random_state=0, device="cpu")
    with of.config(memory_limit="36MB"):
        distances = model.fit_transform(TABLE)
    np.testing.assert_array_equal(distances, model.transform(ROWS))


@pytest.mark.parametrize("source", ["parquet", "stream", "npy"])
def test_no_limit_is_refused_where_a_smaller_one_works(files, source):
    model = of.KMeans(2, init=ROWS[:2], max_iter=1, standardize=True, device="cpu")
    expected = model.fit(ROWS).inertia_
    for megabytes in (2, 5, 14, 23, 24, 25, 26, 27, 29, 32, 38, 50):
        with of.config(memory_limit=megabytes * 1_000_000, threads=4):
            assert model.fit(SOURCES[source](files)).inertia_ == expected


@pytest.mark.parametrize(("count", "columns", "clusters"), [(30_000, 100, 7), (30_000, 60, 50), (300_000, 2, 600)])
def test_many_threads_fit_in_a_small_limit(count, columns, clusters):
    rows = blobs(count, columns, 5)
    model = of.KMeans(clusters, max_iter=2, random_state=0, device="cpu")
    expected = of.KMeans(**model.get_params()).fit(rows)
    for technique in ("auto", "fixed_locking"):
        with of.config(memory_limit=LIMIT, threads=64, technique=technique):
            assert_same_numbers(model.fit({f"x{index}": column for index, column in enumerate(rows.T)}), expected)


def test_a_copy_on_write_map_keeps_its_changes(files):
    changed = np.load(files / "rows.npy", mmap_mode="c")
    changed[:] = 1
    with of.config(memory_limit=LIMIT):
        assert of.KMeans(1).fit(changed).inertia_ == 0
    assert (changed == 1).all()


def test_a_bad_value_in_the_last_window_is_named(plain_device):
    table = TABLE.set_column(4, "e", pa.array(ROWS[:, 4], mask=np.arange(len(ROWS)) == 249_990))
    for data in (table, one_shot(table)):
        with of.config(memory_limit=LIMIT), pytest.raises(ValueError, match=r"row 249990 .*column 'e'"):
            of.KMeans(2, device=plain_device).fit(data)


@pytest.mark.parametrize("count", [len(ROWS) - 1, len(ROWS) + 1])
def test_weights_must_match_a_streams_length(count):
    with pytest.raises(of.Error, match="sample_weight"):
        of.KMeans(2).fit(one_shot(), sample_weight=np.ones(count))


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_stream_runs_on_the_calling_thread_and_its_error_arrives_as_it_is(error):
    def batches():
        yield from TABLE.to_batches(9001)
        raise error(threading.get_ident())

    with of.config(memory_limit=LIMIT), pytest.raises(error, match=str(threading.get_ident())):
        of.KMeans(2).fit(pa.RecordBatchReader.from_batches(TABLE.schema, batches()))


@pytest.mark.parametrize("weights", [None, "f"])
def test_parquet_is_decoded_once_if_a_disk_has_room(tmp_path, spill_folder, monkeypatch, weights):
    if subprocess.check_output(["stat", "-f", "-c", "%T", spill_folder], text=True).strip() == "tmpfs":
        pytest.skip("The temporary folder is in memory.")
    readings = []
    decode = parquet_files._Decoder._in_parallel
    monkeypatch.setattr(parquet_files._Decoder, "_in_parallel", lambda *given: readings.append(1) or decode(*given))
    path = tmp_path / "weighted.parquet"
    pyarrow.parquet.write_table(TABLE.set_column(5, "f", pa.array(WEIGHTS)), path)
    with of.config(memory_limit=LIMIT):
        cached = of.KMeans(**PARAMETERS).fit(path, sample_weight=weights)
        assert len(readings) == 1
        monkeypatch.setenv("TMPDIR", "/dev/shm")
        assert_same_fit(of.KMeans(**PARAMETERS).fit(path, sample_weight=weights), cached)
        assert len(readings) > 5


def test_a_file_that_changes_between_passes_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")  # No cache is made in memory.
    pyarrow.parquet.write_table(TABLE, tmp_path / "rows.parquet")
    with of.config(memory_limit=LIMIT):
        rows = read_rows(tmp_path / "rows.parquet")
        of.KMeans(1).fit(rows)
        pyarrow.parquet.write_table(TABLE.sort_by("a"), tmp_path / "rows.parquet")
        with pytest.raises(of.Error, match=r"rows\.parquet changed"):
            of.KMeans(1).fit(rows)


ON_A_FULL_DISK = """
import resource
from orefold._cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
main()
"""


@pytest.mark.parametrize("piped", [False, True])
def test_a_full_disk_is_one_clear_message(files, spill_folder, piped):
    text = files / "rows.csv"
    arguments = ["kmeans", "-" if piped else text, "-k", 2, "--memory-limit", LIMIT, "--quiet"]
    result = run_python(ON_A_FULL_DISK, *arguments, input=text.read_text() if piped else "")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Could not")
    assert result.stderr.count("\n") == 1
    assert "TMPDIR" in result.stderr


def test_parquet_needs_no_room_on_a_full_disk(files):
    result = run_python(ON_A_FULL_DISK, "kmeans", files / "rows.parquet", "-k", 2, "--memory-limit", LIMIT, "--quiet")
    assert result.returncode == 0, result.stderr


def test_only_what_cannot_be_read_again_needs_a_disk(files, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/absent")
    model = of.KMeans(2, max_iter=2)
    with of.config(memory_limit=5 * LIMIT):
        earlier = model.fit(files / "rows.parquet").inertia_
        with pytest.raises(OSError, match="/absent") as caught:
            model.fit(files / "rows.csv")
    assert isinstance(caught.value, of.Error)
    assert model.inertia_ == earlier


MEASURED_FIT = """
import pyarrow as pa
path = sys.argv[1]
with of.config(memory_limit=int(sys.argv[2]), threads=2):
    of.KMeans(2, device="cpu").fit({"x": [0, 1, 2]})
    kmeans = of.KMeans(4, init="random", n_init=1, max_iter=2, device="cpu")
    neighbors = of.NearestNeighbors(1, device="cpu")
    before = peak_memory()
    WORK
print(peak_memory() - before)
"""


def write_large(path):
    """Ten times the limit of the test below."""
    rows = np.random.default_rng(0).integers(0, 10, (5_000_000, 8)).astype(np.float64)
    wide = rows.reshape(-1, 250)
    if path.suffix == ".npy":
        np.save(path, np.asfortranarray(wide) if path.stem == "columns" else wide)
    elif path.suffix == ".arrows":
        table = pa.table(list(wide.T), names=[f"x{column}" for column in range(250)])
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, 2000)
    elif path.stem == "wide":
        columns = rows.reshape(-1, 5000).T
        pyarrow.csv.write_csv(pa.table(list(columns), names=[f"x{column}" for column in range(5000)]), path)
    else:
        write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
        write(pa.table(list(rows.T), names=list("abcdefgh")), path)


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("rows.npy", "kmeans.fit(path)"),
        ("columns.npy", "kmeans.fit(path)"),
        ("rows.npy", "kmeans.fit(np.load(path, mmap_mode='r')[:, :2])"),
        ("rows.npy", "neighbors.fit(path).kneighbors(np.eye(3, 250))"),
        ("rows.npy", "neighbors.fit(np.eye(3, 250)).kneighbors(path)"),
        ("rows.parquet", "kmeans.fit(path)"),
        ("rows.csv", "kmeans.fit(path)"),
        ("rows.arrows", "kmeans.fit({'x1': range(4)}).predict(pa.ipc.open_stream(pa.OSFile(path)))"),
    ],
)
def test_peak_memory_follows_the_limit_and_not_the_data(tmp_path, name, work):
    limit = 32_000_000
    write_large(tmp_path / name)
    result = run_python(MEASURED_FIT.replace("WORK", work), tmp_path / name, limit)
    (tmp_path / name).unlink()
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < limit + 100_000_000


@pytest.mark.slow
def test_wide_text_stays_within_the_least_limit_that_it_is_allowed(tmp_path):
    limit = 32_000 * 5000
    write_large(tmp_path / "wide.csv")
    program = MEASURED_FIT.replace("WORK", "kmeans.fit(path)")
    assert "Not enough memory" in run_python(program, tmp_path / "wide.csv", limit - 1).stderr
    assert int(output_of(program, tmp_path / "wide.csv", limit)) < limit


def test_probabilities_leave_memory_as_they_are_written(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400_000, 2))
    np.save(tmp_path / "rows.npy", rows)
    np.save(tmp_path / "few.npy", rows[:70_000])
    of.GaussianNB().fit(rows[:5000], np.arange(5000) % 50).save(tmp_path / "model.ofm")
    program = """
        from orefold._cli import app
        os.chdir(sys.argv[1])
        for name in ("few.npy", "rows.npy"):
            before = peak_memory()
            app(f"predict model.ofm {name} --scores --memory-limit 20MB -o out.parquet".split(), standalone_mode=False)
        print(peak_memory() - before)
    """
    assert int(output_of(program, tmp_path)) < 400_000 * 50 * 8 / 3
