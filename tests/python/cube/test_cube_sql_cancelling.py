"""A query answers Ctrl-C at once, however long one of its expressions takes."""

import time

import pytest

import orefold as of
from orefold._config import changed_settings
from processes import output_of

LONG = "x" * 2_000_000
SLOW_LIKE = f"LIKE '%{'x_' * 200_000}y'"
DOUBLINGS = ", ".join(f"a{step} + a{step} AS a{step + 1}" for step in range(17))


class Cancelled(Exception):
    pass


@pytest.fixture(scope="module")
def cube():
    """The one long member comes last, so the thread that gets it is the only one with work left."""
    texts = [*map(str, range(19_999)), LONG]
    return of.Cube.build({"text": texts, "n": range(len(texts))}, ["text", "n"], rollups=None, device="cpu")


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT count(*) FROM facts WHERE text LIKE '%{'x_' * 5000}y'",
        f"SELECT text {SLOW_LIKE}, count(*) FROM facts GROUP BY 1",
        f"SELECT max(text) {SLOW_LIKE} FROM facts",
        f"SELECT n FROM facts GROUP BY n HAVING max(text) {SLOW_LIKE}",
        f"SELECT n + count(*) AS a0, {DOUBLINGS} FROM facts GROUP BY n",
    ],
    ids=["where", "key", "total", "having", "arithmetic"],
)
def test_a_slow_expression_can_be_cancelled(cube, query, threads):
    reports = 0

    def watch(*_progress):
        nonlocal reports
        if (reports := reports + 1) == 5:
            raise Cancelled

    started = time.process_time()
    with changed_settings(threads=threads, watch=watch), pytest.raises(Cancelled):
        cube.sql(query)
    assert time.process_time() - started < 1 + threads / 4


def test_ctrl_c_ends_a_huge_like():
    program = """
        cube = of.Cube.build({"text": ["x" * 2_000_000]}, ["text"], device="cpu")
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.process_time()
        try:
            cube.sql(f"SELECT count(*) FROM facts WHERE text LIKE '%{'x' * 500_000}y'")
        except KeyboardInterrupt:
            print(time.process_time() - started)
    """
    assert float(output_of(program)) < 1


def test_a_huge_like_of_constants_is_refused_quickly(cube):
    started = time.process_time()
    with pytest.raises(ValueError, match="steps to work out, which is the limit"):
        cube.sql(f"SELECT count(*) FROM facts WHERE '{'x' * 590_000}' {SLOW_LIKE}")
    assert time.process_time() - started < 1
