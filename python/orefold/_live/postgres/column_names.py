"""This module names a query's outputs as PostgreSQL does, so that `count(*)` is `count`."""

import functools
import re

import pyarrow as pa

from orefold._cube.sql.statement import statement_in
from orefold._cube.sql.trees import Refusal, quoted, terms
from orefold._sources.sql_trees import CLOCK_WORDS, Node

_FUNCTION_NAME = re.compile(rb"(?:pg_catalog\.)?(case\b|[a-z_]\w*(?=\s*\())", re.IGNORECASE)
_KEYWORDS = {*CLOCK_WORDS, "current_catalog", "current_role", "current_schema", "current_user", "session_user", "user"}


def name_of(item: Node, query: bytes) -> str:
    """Returns the name that PostgreSQL gives an output, or nothing if it has that in DuckDB too."""
    if item["alias"] or any(term["class"] == "STAR" for term in terms(item)):
        return str(item["alias"])
    inner = item
    while inner["class"] == "CAST":
        inner = inner["child"]
    if inner["class"] == "COLUMN_REF":
        name = str(inner["column_names"][-1])
        return name.lower() if name.lower() in _KEYWORDS else name if inner is not item else ""
    is_named = inner["type"] in ("FUNCTION", "CASE_EXPR", "OPERATOR_COALESCE") or inner["class"] == "WINDOW"
    return (is_named and not inner.get("is_operator") and written_name(inner, query)) or "?column?"


def written_name(call: Node, query: bytes) -> str:
    """Returns the name that a call has in the query, which DuckDB's parser may have changed."""
    written = _FUNCTION_NAME.match(query, min(call.get("query_location", len(query)), len(query)))
    return written[1].decode().lower() if written else ""


def with_usual_names(table: pa.Table, query: str) -> pa.Table:
    """Renames those columns of the engine's result that have no alias, which it names by their text."""
    names = table.column_names
    if all(name.isidentifier() or quoted(name) in query for name in names):
        return table
    try:
        return table.rename_columns([usual or own for usual, own in zip(_output_names(query), names, strict=True)])
    except Refusal:
        return table  # DuckDB reserves some words that the engine and PostgreSQL take as names.


@functools.lru_cache(64)
def _output_names(query: str) -> list[str]:
    return [name_of(item, query.encode()) for item in statement_in(query)["node"]["select_list"]]
