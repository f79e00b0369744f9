"""This small table has a column of categories and one of numbers."""

import numpy as np
import pandas as pd

FRUITS = np.array(["apple", "lemon", "melon", "quince"])


def orders(count=200):
    random = np.random.default_rng(0)
    kinds = np.arange(count) % 4
    return pd.DataFrame({"fruit": FRUITS[kinds], "kilos": random.normal(size=count)}), kinds
