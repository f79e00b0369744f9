"""This module escapes text that a spreadsheet would run as a formula when it opens a CSV file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# An at sign is harmless before a name, but not before a call, a link to another program or arithmetic.
_FORMULA = r"(?s)^\s*(=.|[+-].|@(.*[(|]|\S*[+*^=]))"
_SIGNED_NUMBER_OR_RULE = r"(?i)^\s*([+-]([\d .,]+(e[+-]?\d+)?%?|inf|infinity|nan)|[+=-]+)\s*$"
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\n\f\r"))


class FormulaEscaper:
    """The escaper counts formulas and puts an apostrophe before each, which makes a spreadsheet take it as text."""

    def __init__(self) -> None:
        self.count = 0

    def escape_names(self, names: list[str]) -> list[str]:
        escaped: list[str] = self._escape(pa.array(names, pa.large_string())).to_pylist()
        return escaped

    def escape_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([self._escape(column) for column in batch.columns], names=batch.schema.names)

    def _escape(self, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
            return column
        texts = column.cast(pa.large_string())
        if not _may_hold_formula(texts):
            return column
        is_formula = pc.and_not(
            pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER_OR_RULE)
        )
        self.count += is_formula.true_count
        return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _may_hold_formula(texts: pa.LargeStringArray) -> bool:
    """Checks the first bytes, which spares most columns the regular expressions. Those take as long as the writing."""
    _, offsets, letters = texts.buffers()
    if not len(texts) or not letters:
        return False
    starts = np.frombuffer(offsets, np.int64, len(texts), 8 * texts.offset)
    return bool(_MAY_START_FORMULA[np.frombuffer(letters, np.uint8).take(starts, mode="clip")].any())
