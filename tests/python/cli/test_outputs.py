"""The files that commands write destroy nothing, keep their mode, and hold no formula."""

import csv
import io
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from orefold._atomic import replacing
from orefold._cli.output import write_table

POINTS = "a,b,kind\n" + "".join(f"{number},{number % 5},{number % 2}\n" for number in range(30))

# Each is a command that lacks only the name of its result, and the suffix that this name needs.
WRITERS = [
    ("kmeans in.csv -k 2 -o", ".csv"),
    ("kmeans in.csv -k 2 --model", ".ofm"),
    ("kmeans in.csv -k 2 --report", ".html"),
    ("mixture in.csv -k 2 -o", ".csv"),
    ("train tree in.csv --target kind -o", ".csv"),
    ("train bayes in.csv --target kind --model", ".ofm"),
    ("predict model.ofm in.csv -o", ".parquet"),
    ("neighbors in.csv -k 1 -o", ".csv"),
    ("itemsets in.csv --format table --min-count 5 -o", ".csv"),
    ("rules in.csv --format table --min-count 2 --report", ".html"),
]
FOLLOWER = ("cube append cube in.csv --follow --bad-lines", ".jsonl")
WITHOUT_INPUT = [("cube query cube 'SELECT count(*) FROM facts' -o", ".csv"), ("generate loans --rows 5 -o", ".csv")]


@pytest.fixture
def inputs(orefold):
    Path("in.csv").write_text(POINTS)
    of.Cube.build({"a": [1], "b": [2]}, ["a"], ["b"], "cube")
    of.KMeans(2, random_state=0, device="cpu").fit("in.csv").save("model.ofm")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(orefold, command):
    before = contents()
    status, _, errors = orefold(command)
    assert (status, contents()) == (2, before)
    return errors


@pytest.mark.parametrize(("command", "suffix"), [*WRITERS, FOLLOWER])
def test_no_link_to_an_input_is_written(inputs, orefold, command, suffix):
    Path(f"hard{suffix}").hardlink_to("in.csv")
    Path(f"soft{suffix}").symlink_to("in.csv")
    for name in ("hard", "soft"):
        assert "cannot be written" in refusal(orefold, f"{command} {name}{suffix}")


@pytest.mark.parametrize(("command", "suffix"), [*WRITERS, FOLLOWER, *WITHOUT_INPUT])
def test_nothing_is_written_in_a_cube(inputs, orefold, command, suffix):
    Path(f"link{suffix}").symlink_to(next(Path("cube").glob("*.segment")))
    for name in ("link", "cube/new"):
        assert "in the cube" in refusal(orefold, f"{command} {name}{suffix}")


def test_a_cube_without_segments_or_without_a_manifest_is_still_a_cube(inputs, orefold):
    of.Cube.open("cube").save("empty")
    of.Cube.open("empty").drop("a = 1")
    Path("cube/manifest").unlink()
    for name in ("empty/manifest", "cube/manifest.copy"):
        assert "in the cube" in refusal(orefold, f"kmeans in.csv -k 2 --model {name}")


def test_the_file_on_standard_input_is_not_written(inputs):
    with Path("in.csv").open() as stream:
        line = [sys.executable, "-m", "orefold", "kmeans", "-", "-k", "2", "-o", "in.csv"]
        result = subprocess.run(line, stdin=stream, capture_output=True, text=True, check=False)
    assert (result.returncode, "standard input" in result.stderr, Path("in.csv").read_text()) == (2, True, POINTS)


@pytest.mark.parametrize(("command", "suffix"), WRITERS[:3] + WITHOUT_INPUT)
def test_a_replaced_file_keeps_its_mode_owner_and_group(inputs, orefold, command, suffix):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    (path := Path(f"out{suffix}")).touch()
    os.chown(path, *owner)
    for mode in (0o600, 0o666):
        path.chmod(mode)
        assert orefold(f"{command} {path}")[0] == 0
        found = path.stat()
        assert (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid, found.st_size > 0) == (mode, *owner, True)


def test_a_temporary_file_is_as_private_as_its_target(tmp_path):
    (tmp_path / "private").touch(0o600)
    with replacing(tmp_path / "private"):
        assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600, 0o600]


FORMULAS = ["=2*3", "=A1", "@MAX(4)", "+LEN(B2)", "-7+8", "-B2", "+calc|' x'!A0", "\t=1", " =1", "\r@N(1)", "=\n1"]
PLAIN = [
    "+33142685300",
    "+33 1 42 68",
    "-12",
    "-1.5e-3",
    "-inf",
    "@ada",
    "@ada.l hello!",
    "-",
    "--",
    "=",
    "a=1",
    "é",
    "",
]


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_only_a_csv_file_has_its_formulas_escaped(orefold):
    texts = FORMULAS + PLAIN
    of.Cube.build({"n": range(len(texts)), "text": texts}, ["n", "text"], path="cube")
    query = """cube query cube 'SELECT text AS "=T(1)", -n AS "@n" FROM facts GROUP BY n, text ORDER BY n' --quiet"""
    numbers = ["@n", *(str(-number) for number in range(len(texts)))]
    exact = [list(row) for row in zip(["=T(1)", *texts], numbers, strict=True)]

    status, _, errors = orefold(f"{query} -o out.csv")
    escaped = [[f"'{text}" if text in [*FORMULAS, "=T(1)"] else text, number] for text, number in exact]
    assert (status, cells(Path("out.csv").read_bytes().decode())) == (0, escaped)
    assert f"apostrophe was put before {len(FORMULAS) + 1} values" in errors

    assert orefold(f"{query} -o out.parquet")[2] == ""
    assert pyarrow.parquet.read_table("out.parquet")["=T(1)"].to_pylist() == texts
    assert cells(orefold(query)[1])[1:4] == exact[1:4]
    os.mkfifo("pipe.csv")
    with ThreadPoolExecutor() as pool:
        piped = pool.submit(Path("pipe.csv").read_bytes)
        assert orefold(f"{query} -o pipe.csv")[2] == ""
    assert cells(piped.result().decode()) == exact


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_every_kind_of_text_column_is_escaped(tmp_path, kind):
    column = pa.chunked_array([["=0", "plain", "=1+2", None], [], ["", None], ["-x(1)"]], kind)
    write_table(tmp_path / "out.csv", pa.table({"text": column, "n": range(7)}).slice(1))
    assert [row[0] for row in cells((tmp_path / "out.csv").read_text())] == [
        "text",
        "plain",
        "'=1+2",
        "",
        "",
        "",
        "'-x(1)",
    ]


def test_classes_and_copied_columns_are_escaped(orefold):
    Path("in.csv").write_text("x,kind\n" + "1,=1+2\n9,fine\n" * 5)
    assert orefold("train tree in.csv --target kind --model tree.ofm")[0] == 0
    assert orefold("predict tree.ofm in.csv --keep kind -o out.csv")[0] == 0
    assert cells(Path("out.csv").read_text())[1:3] == [["'=1+2", "'=1+2"], ["fine", "fine"]]


@pytest.mark.parametrize("command", ["itemsets", "rules"])
def test_items_stay_inside_their_json_arrays(orefold, command):
    Path("in.txt").write_text("=1+2,@N(1)\n" * 4)
    assert orefold(f"{command} in.txt --format lists --min-count 2 -o out.csv")[0] == 0
    found = {cell for row in cells(Path("out.csv").read_text()) for cell in row}
    assert '["=1+2"]' in found
    assert not any(cell.startswith(("=", "@")) for cell in found)


def test_a_model_replaces_only_a_model(inputs, orefold):
    Path("notes.txt").write_text("mine")
    assert "is not a model" in refusal(orefold, "kmeans in.csv -k 3 --model notes.txt")
    assert orefold("kmeans in.csv -k 3 --model model.ofm")[0] == 0
    assert of.load("model.ofm").n_clusters == 3


def test_files_are_written_though_nobody_reads_the_summary(tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n5\n3\n")
    reading, writing = os.pipe()
    os.close(reading)
    command = ["kmeans", tmp_path / "rows.csv", "-k", "2", "-o", tmp_path / "o.csv"]
    subprocess.run([sys.executable, "-m", "orefold", *command], stdout=writing, check=False)
    os.close(writing)
    assert len((tmp_path / "o.csv").read_text().split()) == 4
