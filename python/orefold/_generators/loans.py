"""This module makes the loan applicants of Agrawal, Imielinski and Swami (1993)."""

import numpy as np
from numpy.typing import NDArray


def applicants(
    random: np.random.Generator, count: int, function: int, noise: float
) -> tuple[dict[str, NDArray[np.int32]], NDArray[np.bool_]]:
    """Returns nine columns, and whether each row is in group B."""

    def between(least: int, most: int) -> NDArray[np.int32]:
        return random.integers(least, most, count, np.int32, endpoint=True)

    salary, zipcode = between(20_000, 150_000), between(0, 8)
    columns = {
        "salary": salary,
        "commission": np.where(salary < 75_000, between(10_000, 75_000), 0),
        "age": between(20, 80),
        "elevel": between(0, 4),
        "car": between(1, 20),
        "zipcode": zipcode,
        "hvalue": (9 - zipcode) * between(50_000, 150_000),
        "hyears": between(1, 30),
        "loan": between(0, 500_000),
    }
    if function == 1:
        is_b = (columns["age"] >= 40) & (columns["age"] < 60)
    else:
        is_b = 0.67 * (salary + columns["commission"]) - 0.2 * columns["loan"] <= 20_000
    return columns, is_b ^ (random.random(count) < noise)
