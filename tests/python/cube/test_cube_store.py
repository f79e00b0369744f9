"""A cube in a folder: whatever befalls a writer or a file, it opens whole or says that it cannot."""

import contextlib
import datetime
import fcntl
import random
import shutil
import subprocess
import threading
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from cube_oracle import Oracle, rows_of
from orefold import _core
from paths import FIXTURES
from processes import command_for, output_of
from small_cube import ROWS, TOTALS, totals


def segments_in(folder):
    return sorted(folder.glob("*.segment"))


def test_a_batch_id_counts_once_through_merges_drops_and_reopening(folder):
    cube = of.Cube.open(folder)
    assert all(cube.append(ROWS, batch_id=f"batch {number}") for number in range(20))
    assert cube.info()["segments"] == len(segments_in(folder)) < 8
    assert cube.drop("k >= 0") == 2100
    cube.compact()
    assert not any(of.Cube.open(folder).append(ROWS, batch_id=f"batch {number}") for number in range(20))
    assert (totals(folder), cube.info()["batches"]) == ((0, None), 20)


def test_drop_forgets_members_and_frees_their_space(folder):
    cube = of.Cube.open(folder)
    cube.append({"k": np.arange(10, 50_000), "x": np.arange(10, 50_000)})
    assert cube.drop("k >= 7") == 49_990
    assert (cube.info()["dimensions"][0]["members"], totals(folder)) == (7, (100, 4950))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 5000


def test_save_makes_a_copy_that_stands_alone(folder, tmp_path, plain_device):
    in_memory = of.Cube.build(ROWS, ["k"], ["x"], device=plain_device)
    in_memory.append(ROWS, batch_id="second")
    in_memory.save(folder)
    in_memory.append(ROWS)
    of.Cube.open(folder).save(tmp_path / "copy")
    shutil.rmtree(folder)
    assert not of.Cube.open(tmp_path / "copy").append(ROWS, batch_id="second")
    assert totals(tmp_path / "copy") == (200, 9900)


def test_nothing_of_a_users_is_overwritten(folder, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    taken = {folder: "already holds a cube", tmp_path: "other files", tmp_path / "notes.txt": "is a file"}
    for path, words in (taken | {tmp_path / "absent" / "cube": "no folder"}).items():
        with pytest.raises(ValueError, match=words):
            of.Cube.build({"k": [1]}, ["k"], path=path)
    with pytest.raises(ValueError, match="other files"):
        of.Cube.open(folder).save(tmp_path)
    with pytest.raises(of.FormatError, match="not a cube"):
        of.Cube.open(tmp_path)
    assert ((tmp_path / "notes.txt").read_text(), totals(folder)) == ("mine", (100, 4950))


# Batch n has 300 rows of the member n. Each child appends the next ones until it is killed, and says which are safe.
KILLED_WRITERS = """
import itertools, pyarrow, random
folder, draw = sys.argv[1], random.Random(0)
def batch(number):
    return {"batch": np.full(300, number), "k": np.arange(300), "x": np.full(300, 0.5)}
def append_forever(first, pipe):
    cube = of.Cube.open(folder)
    for number in itertools.count(first):
        cube.append(batch(number), batch_id=str(number))
        os.write(pipe, b"+")
        if number % 5 == 0:
            cube.compact()
        if number % 3 == 0:
            cube.add_table("names", {"k": np.arange(300), "version": np.full(300, number)})

names = {"names": {"k": np.arange(300), "version": np.zeros(300, int)}}
if sys.argv[2] == "base":
    of.Cube.build(batch(0), ["batch", "k"], ["x", "median(x)"], folder, [["batch"]], tables=names)
else:
    queries = ["SELECT batch, sum(x), median(x) FROM facts GROUP BY 1", "SELECT k, count(*) FROM facts GROUP BY 1"]
    of.Cube.build(batch(0), queries=queries, path=folder, tables=names)
safe, unacknowledged, interrupted = 1, 0, 0
for kill in range(200):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        append_forever(safe, writing)
    os.close(writing)
    with open(reading, "rb") as acknowledgements:
        started = time.perf_counter()
        safe += len(acknowledgements.read(1))
        time.sleep(draw.uniform(0, 2 * (time.perf_counter() - started)))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        safe += len(acknowledgements.read())
    cube = of.Cube.open(folder)
    for where in ("true", "k >= 0") if sys.argv[2] == "base" else ["true"]:  # The roll-up, and then the base.
        found = cube.sql(f"SELECT batch, count(*), sum(x) FROM facts WHERE {where} GROUP BY 1").to_pydict()
        count = len(found["batch"])
        assert count - safe in (0, 1) and list(found.values()) == [list(range(count)), [300] * count, [150] * count]
    assert cube.sql("SELECT median(x) FROM facts")[0].to_pylist() == [0.5]
    assert cube.sql("SELECT k, count(*) FROM facts GROUP BY 1")[1].to_pylist() == [count] * 300
    assert [*cube.sql("SELECT count(*), max(version) - min(version) FROM names").to_pydict().values()] == [[300], [0]]
    unacknowledged += count - safe
    interrupted += len(os.listdir(folder)) > cube.info()["segments"] + 4
cube.append(batch(-1))
print(unacknowledged, interrupted, len(os.listdir(folder)) - cube.info()["segments"])
"""


@pytest.mark.parametrize("kind", ["base", "cuboids"])
def test_two_hundred_kills_lose_and_repeat_nothing(tmp_path, kind):
    unacknowledged, interrupted, other_files = map(int, output_of(KILLED_WRITERS, tmp_path / "cube", kind).split())
    assert unacknowledged > 0  # So some were sent again.
    assert interrupted > 0
    assert other_files == 4  # They are the manifest, its copy, the lock and the lookup table.


ON_A_FULL_DISK = """
import resource
cube = of.Cube.open(sys.argv[1])
large = {"k": np.arange(20_000) ** 2, "x": np.arange(20_000)}
for size in (0, 100, 50_000, 170_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        cube.append(large, batch_id="large")
    except OSError as error:
        print(isinstance(error, of.Error), len(os.listdir(sys.argv[1])), cube.info()["rows"], error)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))
for step in range(1, 13):
    cube.append({"k": np.arange(1000) + 1000 * step, "x": np.zeros(1000, int)})
print(cube.info()["segments"])
"""


def test_a_full_disk_refuses_the_batch_and_only_puts_off_a_merge(folder):
    *refusals, segments = output_of(ON_A_FULL_DISK, folder).splitlines()
    assert len(refusals) == 4
    assert all(line.startswith("True 4 100 Could not") and str(folder) in line for line in refusals), refusals
    assert (int(segments), totals(folder)) == (13, (12_100, 4950))
    assert of.Cube.open(folder).append(ROWS, batch_id="large")
    assert len(segments_in(folder)) == 1


WRITER = """
cube = of.Cube.open(sys.argv[1])
for number in range(60):
    owner = sys.argv[2] if number % 2 else "both"
    cube.append({"k": np.arange(100), "x": np.arange(100)}, batch_id=f"{owner} {number}")
"""


def test_a_reader_sees_whole_batches_while_two_processes_write(folder):
    cube, seen = of.Cube.open(folder), []
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(subprocess.Popen(command_for(WRITER, folder, name))) for name in "ab"]
        while any(writer.poll() is None for writer in writers):
            seen += [rows_of(cube.sql(TOTALS))[0], totals(folder)]
    assert [writer.returncode for writer in writers] == [0, 0]
    assert seen == sorted(seen)
    assert all(rows % 100 == 0 and total == rows // 100 * 4950 for rows, total in seen)
    assert totals(folder) == (9100, 91 * 4950)


def test_a_second_writer_waits_and_says_so(folder, capsys):
    def append():
        with of.config(progress=True):
            of.Cube.open(folder).append(ROWS)

    second = threading.Thread(target=append)
    with (folder / "writer.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        second.start()
        second.join(0.3)
        assert second.is_alive()
        assert totals(folder) == (100, 4950)
    second.join()
    assert totals(folder) == (200, 9900)
    assert "Waiting for another writer" in capsys.readouterr().err


def test_ctrl_c_answers_within_a_second_and_changes_nothing(folder, plain_device):
    program = f"""
        cube = of.Cube.open(sys.argv[1], "{plain_device}")
        cube.sql("{TOTALS}")
        endless = np.lib.stride_tricks.as_strided(np.zeros(1, int), (10**11,), (0,))
        sent = []
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
        threading.Timer(0.3, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))).start()
        try:
            cube.append(dict(k=endless, x=endless))
        except KeyboardInterrupt:
            print(time.monotonic() - sent[0])
    """
    assert float(output_of(program, folder)) < 1
    assert (totals(folder), len(segments_in(folder))) == ((100, 4950), 1)


def test_a_forked_child_can_build_and_query(plain_device):
    output = output_of(f"""
        rows = dict(k=np.arange(200_000) % 50_000)
        query = "SELECT count(*), max(k) FROM facts"
        cube = of.Cube.build(rows, ["k"], device="{plain_device}")
        expected = cube.sql(query)
        if os.fork() == 0:
            print(of.Cube.build(rows, ["k"]).sql(query) == expected, flush=True)
            try:
                print(cube.sql(query) == expected, flush=True)
            except of.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert output.startswith("True\n")
    assert ("forked" if plain_device == "cuda" else "True") in output.splitlines()[1]


def test_peak_memory_follows_the_limit_and_not_the_data(tmp_path):
    limit, draw = 32_000_000, np.random.default_rng(0)
    table = pa.table({name: draw.integers(0, 5000, 10_000_000) for name in "abcx"})  # Ten times the limit.
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")
    program = f"""
        with of.config(memory_limit={limit}, threads=2):
            of.Cube.build(dict(a=[1]), ["a"], device="cpu").sql("SELECT count(*) FROM facts")
            before = peak_memory()
            cube = of.Cube.build(sys.argv[1], list("abc"), ["x"], sys.argv[2], None, "cpu")
            total = cube.sql("SELECT sum(x) FROM facts WHERE c >= 0")[0][0]
        print(peak_memory() - before, total)
    """
    added, total = map(int, output_of(program, tmp_path / "rows.parquet", tmp_path / "cube").split())
    shutil.rmtree(tmp_path)
    assert total == table["x"].to_numpy().sum()
    assert added < limit + 100_000_000


def test_any_cut_or_flipped_bit_is_a_format_error(folder):
    draw = random.Random(0)
    for path in (folder / "manifest", *segments_in(folder)):
        whole = path.read_bytes()
        for position, byte in enumerate(whole):
            flipped = bytes([byte ^ 1 << draw.randrange(8)])
            for damaged in (whole[:position], whole[:position] + flipped + whole[position + 1 :]):
                path.write_bytes(damaged)
                with pytest.raises(of.FormatError, match=path.name):
                    of.Cube.open(folder)
        path.unlink()
        with pytest.raises(of.FormatError):
            of.Cube.open(folder)
        path.write_bytes(whole)


def test_damage_in_a_large_segment_shows_when_it_is_read(tmp_path, plain_device):
    rows = {"k": np.arange(400_000), "x": np.random.default_rng(0).random(400_000)}
    of.Cube.build(rows, ["k"], ["x"], tmp_path, None)
    with segments_in(tmp_path)[0].open("r+b") as file:
        file.seek(3_000_000)
        file.write(b"damage")
    with pytest.raises(of.FormatError, match="damaged"):
        of.Cube.open(tmp_path, plain_device).sql(TOTALS)


def test_a_newer_format_is_refused(folder):
    arrays = _core.read_archive((folder / "manifest").read_bytes())
    (folder / "manifest").write_bytes(_core.write_archive(arrays | {"cube": np.array(3)}))
    with pytest.raises(of.FormatError, match=r"version 3.*Upgrade"):
        of.Cube.open(folder)


def sales():
    """The rows of the fixture, which was built from the first three and has the others as the batch "second"."""
    day = datetime.datetime(2026, 1, 30, 9, 30)
    return pa.table(
        {
            "ts": [day + datetime.timedelta(hours=9 * step) for step in range(6)],
            "city": ["Köln", "Oslo", None, "Oslo", "Lima", "Köln"],
            "online": [True, False, True, True, None, False],
            "user": [1, 2, 1, 3, 2, 2**40],
            "price": [Decimal(text) for text in ("1.10", "2.25", "-0.05", "100.00", "3.50", "0.01")],
            "grams": [1e16, 1.0, None, -1e16, 0.25, float("inf")],
        }
    )


SALES_COLUMNS = ["ts:day", "city", "online"], ["price", "grams", "stddev(price)", "count(distinct user)"]


def test_the_first_format_opens_whole_and_takes_appends(tmp_path, plain_device):
    shutil.copytree(FIXTURES / "cube-v1", tmp_path / "cube")
    old, new = of.Cube.open(tmp_path / "cube", plain_device), of.Cube.build(sales(), *SALES_COLUMNS)
    aggregates = "count(*), sum(price), stddev(price), sum(grams), min(grams), count(DISTINCT user)"
    query = f"SELECT ts, city, online, {aggregates} FROM facts GROUP BY CUBE (ts, city, online)"
    assert old.sql(query).equals(new.sql(query))
    assert "the roll-up (city)" in old.explain("SELECT city, sum(price) FROM facts GROUP BY city")
    assert not old.append(sales(), batch_id="second")
    old.add_table("cities", cities := {"city": ["Oslo", "Lima"], "country": ["NO", "PE"]})
    ranks = (
        "SELECT upper(country), rank() OVER (ORDER BY sum(price)) FROM facts LEFT JOIN cities USING (city) GROUP BY 1"
    )
    Oracle(sales(), {"cities": pa.table(cities)}).check(old, ranks)
    for cube in (old, new):
        cube.append(sales())
    old.compact()
    assert old.sql(query).equals(new.sql(query))


def test_the_second_format_opens_whole_with_its_reading_and_its_open_row(tmp_path, plain_device):
    """It was built from the first lines of this file, which then ended after the 12, with the European marks."""
    cube = of.Cube.open(shutil.copytree(FIXTURES / "cube-v2", tmp_path / "cube"), plain_device)
    query = "SELECT month(day) AS month, sum(amount) AS amount FROM facts GROUP BY ALL ORDER BY month"
    assert cube.sql(query).to_pydict() == {"month": [1, 2], "amount": [1000.5, 12]}
    (tmp_path / "sales.csv").write_text("day;amount\n25/01/2026;1.000,5\n03/02/2026;12.345\n")
    (tmp_path / "more.csv").write_text("day;amount\n04/02/2026;2.000\n")
    with pytest.warns(UserWarning, match="only the rest"):
        cube.append([tmp_path / "sales.csv", tmp_path / "more.csv"])
    assert cube.sql(query).to_pydict() == {"month": [1, 2], "amount": [1000.5, 14345]}


def test_the_second_format_opens_whole_with_cuboids_quantiles_pairs_and_a_lookup_table(tmp_path, plain_device):
    """It was built from `sales` and these queries."""
    queries = [
        "SELECT country, median(price), corr(user % 5, price) FROM facts JOIN cities USING (city) GROUP BY 1",
        "SELECT month(ts), sum(price * 2 + user % 5), approx_quantile(user % 2, 0.5) FROM facts GROUP BY 1",
        "SELECT day(ts), online, count(DISTINCT user) FROM facts GROUP BY ALL",
    ]
    cities = pa.table({"city": ["Oslo", "Köln"], "country": ["NO", "DE"]})
    cube = of.Cube.open(shutil.copytree(FIXTURES / "cuboids-v2", tmp_path / "cube"), plain_device)
    assert len(cube.info()["bases"]) > 1
    for copies in (1, 2):
        oracle = Oracle(pa.concat_tables([sales()] * copies), {"cities": cities})
        for query in queries:
            oracle.check(cube, query)
        cube.append(sales())
