"""This module converts decimals to floats. pyarrow's own cast rounds twice, and makes 0.35 0.35000000000000003."""

import numpy as np
import pyarrow as pa

_EXACT_DIGITS = 15  # A double holds every whole number of this many digits.
_EXACT_POWERS = range(23)  # It also holds these powers of ten.


def nearest_floats(decimals: pa.Array) -> pa.Array:
    """Returns the double that is nearest to each decimal."""
    kind = decimals.type
    if kind.scale in _EXACT_POWERS and kind.bit_width <= 128:
        unscaled = decimals.cast(pa.decimal128(38, kind.scale)).view(pa.decimal128(38, 0))
        values = unscaled.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not (np.abs(values) >= 10**_EXACT_DIGITS).any():
            return pa.array(values / float(10**kind.scale), from_pandas=True)
    return decimals.cast(pa.large_string()).cast(pa.float64())


def without_decimals(column: pa.Array) -> pa.Array:
    return nearest_floats(column) if pa.types.is_decimal(column.type) else column
