"""This module parses scalar SQL expressions with DuckDB, and refuses those that read anything but their row."""

import contextlib
import difflib
import functools
import itertools
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orefold._errors import InputError
from orefold._sources.sql_advice import advice_on_syntax

if TYPE_CHECKING:
    import duckdb

Node = dict[str, Any]  # This is an expression in DuckDB's parse tree.

MAX_LENGTH = 100_000
MAX_DEPTH = 100
MAX_TOKENS = 200_000

_MAX_BRACKETS = 2 * MAX_DEPTH
_LONG_LETTERS = 20_000  # Threads take turns to parse such text.
_DEPTH_STEPS = {ord("("): 1, ord(")"): -1}
_parsing_long_text = threading.Lock()

# The database has no tables, and can reach no file, network, extension or Python variable.
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}
_LOCK = """
    SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
    SET allowed_configs = ['TimeZone']; SET lock_configuration = true
"""

_REFUSED_CLASSES = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window",
    "STAR": "a star",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column by its position",
    "DEFAULT": "DEFAULT",
}
# DuckDB calls these consistent, but they read the database or its release.
_REFUSED_FUNCTIONS = {"index_key", "json_serialize_plan", "version"}
CLOCK_WORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_CATALOGUE_NAMES = re.compile(r"(pg|has|inet|current|session)_\w+|\w+_description|user")
_SCHEMAS = ("main", "pg_catalog", "system")


@functools.lru_cache(4)
def _database(_process: int, memory_limit: int | None) -> "duckdb.DuckDBPyConnection":
    import duckdb

    database = duckdb.connect(config=_SETTINGS | ({"memory_limit": f"{memory_limit}B"} if memory_limit else {}))
    database.execute(_LOCK)
    return database


def cursor(memory_limit: int | None = None) -> "duckdb.DuckDBPyConnection":
    """Returns a new connection for one thread. A forked process gets a database of its own."""
    return _database(os.getpid(), memory_limit).cursor()


def set_time_zone(connection: "duckdb.DuckDBPyConnection", zone: str) -> None:
    if zone != "UTC":
        connection.execute("SET TimeZone = ?", [f"GMT{zone}" if zone[0] in "+-" else zone])


def with_standard_zones(table: pa.Table) -> pa.Table:
    """DuckDB names a fixed offset as in GMT+02:00, which Arrow does not take."""

    def standard(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("GMT+", "GMT-")):
            return pa.timestamp(kind.unit, kind.tz.removeprefix("GMT"))
        if pa.types.is_struct(kind):
            return pa.struct(field.with_type(standard(field.type)) for field in kind)
        return pa.list_(kind.value_field.with_type(standard(kind.value_type))) if pa.types.is_list(kind) else kind

    for position, kind in enumerate(table.schema.types):
        if (wanted := standard(kind)) != kind:
            table = table.set_column(position, table.field(position).name, table[position].cast(wanted))
    return table


@functools.lru_cache(32)
def _own_cursor(_process: int, _thread: int) -> "duckdb.DuckDBPyConnection":
    return cursor()


def row_of(query: str, arguments: Sequence[str]) -> tuple[Any, ...]:
    """Runs a query of constants, on a connection that the thread keeps since opening one takes as long."""
    return _own_cursor(os.getpid(), threading.get_ident()).execute(query, arguments).fetchall()[0]


def statements(text: str) -> Any:
    """Parses SQL. Text that would take the parser too much memory gets an error of the form that DuckDB's have."""
    if (len(text) > MAX_TOKENS or text.count("(") > _MAX_BRACKETS) and (cause := _too_much_to_parse(text)):
        return {"error": True, "error_type": "parser", "error_message": cause}
    with _parsing_long_text if len(text) > _LONG_LETTERS else contextlib.nullcontext():
        return json.loads(row_of("SELECT json_serialize_sql(?)", [text])[0])


def _too_much_to_parse(text: str) -> str | None:
    """The parser takes kilobytes for each token, and for brackets that are left open, the square of their number."""
    import duckdb

    tokens, letters = duckdb.tokenize(text), text.encode()
    if len(tokens) > MAX_TOKENS:
        return f"The text has more than {MAX_TOKENS:,} tokens, which is the limit"
    steps = (_DEPTH_STEPS.get(letters[start], 0) for start, _ in tokens)
    return (
        "The depth of its brackets is past the limit"
        if max(itertools.accumulate(steps), default=0) > _MAX_BRACKETS
        else None
    )


@functools.cache
def _bare_select() -> str:
    return json.dumps(statements("SELECT 1"))


def _as_select(node: Node) -> Any:
    select = json.loads(_bare_select())
    select["statements"][0]["node"]["select_list"] = [node]
    return select


def as_statement(select: Node) -> Any:
    return {"error": False, "statements": [{"node": select, "named_param_map": []}]}


def sql_of(node: Node) -> str:
    return str(row_of("SELECT json_deserialize_sql(?)", [json.dumps(_as_select(node))])[0]).removeprefix("SELECT ")


def children(node: Any) -> Iterator[Node]:
    """Yields the expressions that are directly within one."""
    for value in node.values() if isinstance(node, dict) else node:
        if (kind := type(value)) is dict and "class" in value:
            yield value
        elif value and kind in (dict, list):
            yield from children(value)


def nodes(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from nodes(child)


def column_node(*names: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(names)}


def text_constant(node: Node) -> str | None:
    is_text = node["class"] == "CONSTANT" and node["literal"]["kind"] == "STRING"
    return node["literal"]["text"] if is_text else None


def parse(text: str, what: str) -> Node:
    """Returns the tree of one expression whose value depends only on its row. `what` names it in messages."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{what} is longer than the limit of {MAX_LENGTH:,} characters.")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"{what} is not valid text.")
    if not text.strip():
        raise InputError(f"{what} is empty.")
    try:
        parsed = statements(f"SELECT {text}")
    except RecursionError:
        raise _too_deep(what) from None
    if parsed["error"]:
        cause = parsed["error_message"].splitlines()[0].rstrip(".")
        raise InputError(f"{what} is not a SQL expression: {cause}. {advice_on_syntax(text)}")
    node: Node = next(iter(parsed["statements"][0]["node"].get("select_list", ())), {})
    is_bare = node and not node["alias"] and parsed == _as_select(node)
    if node:
        _check(node, what, 1)
    if not is_bare:
        raise InputError(f"{what} must be one expression, with nothing after it. For several, repeat the option.")
    return node


def _too_deep(what: str) -> InputError:
    return InputError(f"{what} nests deeper than the limit of {MAX_DEPTH} levels.")


def _check(node: Node, what: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(what)
    refused = _REFUSED_CLASSES.get(node["class"])
    if node["class"] == "COLUMN_REF" and (word := ".".join(node["column_names"])).lower() in CLOCK_WORDS:
        refused = word
    if node["class"] == "FUNCTION":
        as_plain_call(node)
        _require_known(node["function_name"].lower(), what)
        if not depends_only_on_arguments(node["function_name"].lower(), len(node["arguments"])):
            refused = f"{node['function_name']}()"
    is_equality = node["type"] in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL")
    if is_equality and any(child.get("literal", {}).get("kind") == "NULL_LITERAL" for child in children(node)):
        raise InputError(f"{what} compares with NULL, which is never true. Write IS NULL or IS NOT NULL.")
    if refused:
        raise InputError(f"{what} cannot use {refused}. Its value must depend on nothing but the row.")
    for child in children(node):
        _check(child, what, depth + 1)


def as_plain_call(node: Node) -> None:
    """Rewrites `x.f(y)` as `f(x, y)`, so that every column is a node of its own."""
    *owner, name = node["qualified_name"]["path"]
    if owner and owner[0] not in _SCHEMAS:
        node["arguments"].insert(0, {"name": "", "expression": column_node(*owner)})
        node |= {"catalog": "", "schema": "", "qualified_name": {"path": [name]}}


@functools.cache
def functions() -> dict[str, list[tuple[str, str | None, int, str | None]]]:
    """Returns the overloads of each function: its kind, its stability, its number of arguments, and a macro's body."""
    found: dict[str, list[Any]] = {}
    query = """
        SELECT lower(function_name), function_type, stability, len(parameters), macro_definition
        FROM duckdb_functions()
    """
    with cursor() as connection:
        for name, *overload in connection.execute(query).fetchall():
            found.setdefault(name, []).append(tuple(overload))
    return found


def _require_known(name: str, what: str) -> None:
    """Refuses a function that DuckDB lacks, or would have to load an extension for."""
    if name.isidentifier() and name not in functions():
        near = difflib.get_close_matches(name, functions(), n=1, cutoff=0.85)
        raise InputError(f"{what} uses {name}(), which is no function.{f' Did you mean {near[0]}()?' if near else ''}")


def depends_only_on_arguments(name: str, arguments: int | None) -> bool:
    """Returns whether a function may be used.

    An overload for times with a zone counts as consistent only within a query, since it reads the zone's setting. So
    one consistent overload is enough.
    """
    if not name.isidentifier():
        return True  # Operators spare the time that listing the functions takes.
    if name in _REFUSED_FUNCTIONS or name in CLOCK_WORDS or _CATALOGUE_NAMES.fullmatch(name):
        return False
    if name == "age" and arguments == 1:
        return False  # It counts up to today, though DuckDB calls it consistent.
    overloads = functions().get(name, [])
    if bodies := [body or "" for kind, _, _, body in overloads if kind == "macro"]:
        called = {inner.lower() for inner in re.findall(r"\w+(?=\"?\()|current_\w+", " ".join(bodies))} - {name}
        return all(inner == "unnest" or _is_pure_within_macro(inner) for inner in called)
    scalars = [(stability, count) for kind, stability, count, _ in overloads if kind == "scalar"]
    fitting = [stability for stability, count in scalars if count == arguments] or [each for each, _ in scalars]
    return "CONSISTENT" in fitting or not overloads


def _is_pure_within_macro(name: str) -> bool:
    """A macro may aggregate the items of a list, and may raise an error."""
    is_aggregate = any(kind == "aggregate" for kind, *_ in functions().get(name, []))
    return is_aggregate or name == "error" or depends_only_on_arguments(name, None)
