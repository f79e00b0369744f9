"""This module completes a new cube's declaration, and imports DuckDB only if that has expressions or queries."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from orefold._cluster.mpi import all_gather
from orefold._cube.distributed import CubeDeclaration
from orefold._data.scan import as_scan
from orefold._data.selection import Selection
from orefold._data.table_scan import TableScan
from orefold._errors import InputTypeError
from orefold._sources.expressions import Expressions

_PLAIN_MEASURE = re.compile(r"(?!count_?if|bool_|w\w*avg|geo)\w+\(\s*(?:\*|[\w ,.]*)\s*\)|[\w .]*", re.IGNORECASE)
# These make an expression of words alone.
_KEYWORDS = re.compile(r"\b(?:case|not|and|or|is|in|between|isnull|notnull|i?like|glob|similar)\b", re.IGNORECASE)


def with_derived(source: Selection, derive: Mapping[str, str]) -> Selection:
    if not derive:
        return source
    chosen = source._chosen and [*source._chosen, *derive]
    own = source._expressions
    expressions = dataclasses.replace(own, derive={**own.derive, **Expressions.of(None, derive).derive})
    return dataclasses.replace(source._with_expressions(expressions), _chosen=chosen)  # type: ignore[type-var]


def needs_completing(measures: Sequence[str], queries: Sequence[str]) -> bool:
    return bool(queries) or not all(map(_PLAIN_MEASURE.fullmatch, measures)) or any(map(_KEYWORDS.search, measures))


def completed(
    data: Any, declared: CubeDeclaration, queries: Sequence[str], tables: Mapping[str, pa.Table]
) -> tuple[Any, CubeDeclaration, dict[str, str]]:
    """Returns the data with the further columns that the cube derives, its whole declaration, and those columns."""
    if not needs_completing(declared.measures, queries):
        return data, declared, {}
    from orefold._cube.sql import declarations

    scan = as_scan(data)
    if (source := scan._without_empty_files() if scan else TableScan._of(data)) is None:
        raise InputTypeError(f"The data must be a table, a dict of columns, a matrix or a path, not {type(data)}.")
    declared, derive = declarations.with_expressions(declared, source)
    if queries:
        declared, more = declarations.with_queries(declared, with_derived(source, derive), queries, tables)
        declared, derive = all_gather((declared, derive | more))[0]  # Ranks may have guessed different types.
    # Columns on a GPU are read in place only as they were given.
    is_as_given = not derive and isinstance(data, Mapping)
    return data if is_as_given else with_derived(source, derive), declared, derive
