"""The rows of the cube in the fixture `folder`, and a query of its totals."""

import numpy as np

import orefold as of
from cube_oracle import rows_of

ROWS = {"k": np.arange(100) % 7, "x": np.arange(100)}
TOTALS = "SELECT count(*), sum(x) FROM facts"


def totals(folder):
    return rows_of(of.Cube.open(folder).sql(TOTALS))[0]
