import psycopg
import pytest

import orefold as of
from cube_oracle import Oracle
from processes import serving_postgres
from served_sales import DIMENSIONS, MEASURES, SHOPS, VISITS, ZONE, sales


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """The times of the sales have a zone, and those of the visits have none."""
    folder = tmp_path_factory.mktemp("served")
    of.Cube.build(sales(), DIMENSIONS, MEASURES, folder / "sales.cube", tables={"shops": SHOPS})
    of.Cube.build(VISITS, ["at:minute", "shop"], ["seconds"], folder / "visits")
    return folder / "sales.cube", folder / "visits"


@pytest.fixture(scope="module")
def address(folders):
    with serving_postgres(*folders) as address:
        yield address


@pytest.fixture
def connection(address):
    with psycopg.connect(address, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def oracle():
    oracle = Oracle(sales(), {"shops": SHOPS, "visits": VISITS})
    oracle.execute(f"SET TimeZone = '{ZONE}'; CREATE VIEW sales AS FROM facts")
    return oracle
