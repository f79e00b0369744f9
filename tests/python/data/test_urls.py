"""Files by URL, from a server on loopback."""

import gzip
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from file_server import serving

TABLE = pa.table({"shop": ["a", "b", "a"], "units": [1, 20, 300]})
CSV = b"shop,units\na,1\nb,20\na,300\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The settings keep the S3 client from asking any other host for a region or for credentials."""
    (folder := tmp_path / "served" / "bucket").mkdir(parents=True)
    with serving(folder.parent) as server:
        settings = {"ENDPOINT_URL": f"http://{server.address}", "REGION": "none", "EC2_METADATA_DISABLED": "true"}
        for name, value in (settings | {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("no_proxy", "*")
        server.bucket = folder
        server.roots = {"http": f"http://{server.address}/bucket", "s3": "s3://bucket"}
        yield server


def total(cube):
    return cube.sql("SELECT sum(units) FROM facts")[0][0].as_py()


@pytest.mark.parametrize("scheme", ["http", "s3"])
@pytest.mark.parametrize("name", ["sales.csv", "my sales.csv.gz", "sales.parquet", "parquet"])
def test_a_url_gives_the_rows_of_its_file(server, scheme, name):
    path = server.bucket / name
    if "parquet" in name:
        pyarrow.parquet.write_table(TABLE, path)
    else:
        path.write_bytes(gzip.compress(CSV) if name.endswith(".gz") else CSV)
    scan = of.scan(f"{server.roots[scheme]}/{name}")
    assert scan.to_arrow() == TABLE
    assert pickle.loads(pickle.dumps(scan)).to_arrow() == TABLE
    cube = of.Cube.build(f"{server.roots[scheme]}/{name}", ["shop"], ["units"])
    with pytest.warns(UserWarning, match="is skipped"):
        assert not cube.append(path)
    assert total(cube) == 321


@pytest.mark.parametrize("pattern", ["sales", "sales/", "sales/*", "sales/*/*.parquet", "sales/**/*.parquet"])
def test_a_folder_in_a_bucket_has_its_partitions(server, pattern):
    pyarrow.parquet.write_to_dataset(TABLE, server.bucket / "sales", ["shop"])
    (server.bucket / "sales" / "_SUCCESS").touch()
    assert of.scan(f"s3://bucket/{pattern}").to_arrow().to_pydict() == {"units": [1, 300, 20], "shop": ["a", "a", "b"]}


def test_only_the_needed_parts_of_parquet_are_fetched(server):
    noise = np.random.default_rng(0).random(400_000)
    table = pa.table({"n": np.arange(len(noise)), "x": noise, "y": noise})
    pyarrow.parquet.write_table(table, server.bucket / "big.parquet", row_group_size=20_000)
    found = of.scan("s3://bucket/big.parquet", ["x"], where="n >= 390000").to_arrow()
    np.testing.assert_array_equal(found["x"], noise[390_000:])
    assert server.sent < (server.bucket / "big.parquet").stat().st_size / 10


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_remote_log_that_grows_adds_only_its_new_rows(server, scheme):
    (path := server.bucket / "log.csv").write_bytes(CSV + b"b,4")
    cube = of.Cube.build(url := f"{server.roots[scheme]}/log.csv", ["shop"], ["units"])
    path.write_bytes(CSV + b"b,4000\nc,50000\n")
    with pytest.warns(UserWarning, match="only the rest is added"):
        cube.append(url)
    assert total(cube) == 54_321


def test_an_object_that_is_replaced_while_it_is_read_is_an_error(server):
    pyarrow.parquet.write_table(TABLE, path := server.bucket / "sales.parquet")
    scan = of.scan("s3://bucket/sales.parquet")
    pyarrow.parquet.write_table(TABLE[:2], path)
    with pytest.raises(ValueError, match="changed while it was being read"):
        scan.to_arrow()


def test_passwords_and_tokens_reach_no_message_cube_or_report(server, orefold, tmp_path):
    (server.bucket / "sales.csv").write_bytes(CSV)
    server.login = "me:hunter2"
    url = f"http://me:hunter2@{server.address}/bucket/sales.csv?token=hunter2"
    commands = [
        f"cube build sales '{url}' --dimensions shop --measures units",
        f"kmeans '{url}' -k 2 --columns units --report report.html --model model.ofm",
        f"describe '{url.replace('sales', 'absent')}'",
        f"cube append sales '{url}' --follow",
    ]
    outcomes = [orefold(command) for command in commands]
    assert [status for status, *_ in outcomes] == [0, 0, 2, 2]
    assert "absent.csv cannot be read: HTTP Error 404" in outcomes[2][2]
    assert "hunter2" not in str(outcomes) + repr(of.scan(url))
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_urls_that_differ_only_in_their_queries_are_different_files(server):
    (server.bucket / "sales.csv").write_bytes(CSV)
    urls = [f"{server.roots['http']}/sales.csv?page={page}" for page in (1, 2)]
    assert len(of.scan(urls).to_arrow()) == 6
    assert server.sent == 2 * len(CSV)


def test_failures_name_the_url(server):
    (server.bucket / "sales.csv").write_bytes(CSV)
    with pytest.raises(ValueError, match=r"sales\.csv was cut off"):
        of.scan(f"{server.roots['http']}/sales.csv?cut=1").to_arrow()
    with pytest.raises(ValueError, match=r"s3://bucket/absent\.csv: No such file"):
        of.scan("s3://bucket/absent.csv")
    with pytest.raises(ValueError, match=r"nothing://bucket/a\.csv cannot be read"):
        of.scan("nothing://bucket/a.csv")
    assert of.scan((server.bucket / "sales.csv").as_uri()).to_arrow() == TABLE
