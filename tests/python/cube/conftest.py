import pytest

import orefold as of
from small_cube import ROWS


@pytest.fixture
def folder(tmp_path):
    of.Cube.build(ROWS, ["k"], ["x"], tmp_path / "cube", device="cpu")
    return tmp_path / "cube"
