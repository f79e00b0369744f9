"""This module ranks the columns of a tree, or of many trees, by their importance."""

from typing import Any

import numpy as np

from orefold._report.page import Section, bars

_SHOWN_COLUMNS = 10


def top_columns(model: Any) -> dict[str, float]:
    """Returns the greatest importances by column, without those of columns that no split uses."""
    names, shares = model._column_names(), model.feature_importances_
    return {
        names[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable")[:_SHOWN_COLUMNS] if shares[at] > 0
    }


def importance_section(model: Any, measure: str) -> Section:
    top = top_columns(model)
    table = bars("column", "share", list(top), list(top.values()), [f"{share:.1%}" for share in top.values()])
    return Section("Columns", f"Each one's share of the fall in {measure}.", table)
