"""This module gives PostgreSQL's spellings their meaning in DuckDB, whose parser takes nearly all of its syntax."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from orefold._cube.parameters import Constant, Parameters
from orefold._cube.sql.statement import statement_in
from orefold._cube.sql.trees import (
    Refusal,
    aliased,
    arguments,
    cast_type,
    function_of,
    literal,
    literal_kind,
    quoted,
    template,
    terms,
)
from orefold._info import VERSION
from orefold._live.postgres import functions, time_formats
from orefold._live.postgres.catalogue import SCHEMAS, Catalogue
from orefold._live.postgres.values import array_elements
from orefold._live.postgres.variables import SERVER_VERSION, Variables
from orefold._sources.sql_trees import Node, text_constant

_TYPE_NAMES = dict.fromkeys(["oid", "xid"], "BIGINT") | dict.fromkeys(["name", "regproc", "pg_node_tree"], "VARCHAR")
_TYPE_NAMES |= {"jsonb": "JSON"}
_NAMED_BY_OID = {
    "REGCLASS": functions.RELATION_NAME,
    "REGNAMESPACE": functions.SCHEMA_NAME,
    "REGTYPE": functions.TYPE_NAME,
}
_ESCAPED_LIKES = {"~~": "like_escape", "!~~": "not_like_escape", "~~*": "ilike_escape", "!~~*": "not_ilike_escape"}
_FUNCTION_COLUMNS = {"typinput", "typoutput", "typreceive", "typsend"}  # PostgreSQL compares these names with 0.
_ISO_TIME = re.compile(
    r"""("[^"]*+")|(?<=[<>=] )TO_(?:TIMESTAMP|DATE)\(('[\d :.-]++'), 'YYYY-MM-DD(?: HH24:MI:SS(?:\.US)?)?'\)"""
)
_FUNCTION_NAME = re.compile(rb"(?:pg_catalog\.)?(case\b|[a-z_]\w*(?=\s*\())", re.IGNORECASE)


def for_engine(query: str, parameters: Parameters) -> str | None:
    """Returns the text to try on the engine, or `None` if that could take a backslash in LIKE for a plain character."""
    if "\\" in query or any(isinstance(each, Constant) and "\\" in each.text for each in parameters.values()):
        return None
    # Superset writes the bounds of its time filters so.
    return _ISO_TIME.sub(lambda found: found[1] or found[2], query) if "TO_" in query else query


def with_usual_names(table: pa.Table, query: str) -> pa.Table:
    """The engine names a column that has no alias by its text, and this renames it as PostgreSQL would."""
    names = table.column_names
    if all(name.isidentifier() or quoted(name) in query for name in names):
        return table
    try:
        return table.rename_columns([usual or own for usual, own in zip(_output_names(query), names, strict=True)])
    except Refusal:
        return table  # DuckDB reserves some words that the engine and PostgreSQL take as names.


@functools.lru_cache(64)
def _output_names(query: str) -> list[str]:
    return [_name_of(item, query.encode()) for item in statement_in(query)["node"]["select_list"]]


class Translator:
    """A translator rewrites the parse tree of one query, from the leaves up."""

    def __init__(self, query: str, catalogue: Catalogue, variables: Variables, schemas: Sequence[pa.Schema]) -> None:
        self._query, self._catalogue, self._variables = query.encode(), catalogue, variables
        self._types = {field.name.lower(): field.type for schema in schemas for field in schema}
        self._constants = {
            **dict.fromkeys(["current_user", "session_user", "current_role"], variables.user),
            **dict.fromkeys(["current_database", "current_catalog"], variables.database),
            "current_schema": "public",
        }

    def translated(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.translated(each) for each in value]
        if not isinstance(value, dict):
            return value
        if value.get("type") == "SELECT_NODE":
            value = value | {
                "select_list": [aliased(item, _name_of(item, self._query)) for item in value["select_list"]]
            }
        node = {key: self.translated(each) if isinstance(each, dict | list) else each for key, each in value.items()}
        if "class" in node:
            return aliased(self._expression(node), node["alias"])
        if node.get("type") == "BASE_TABLE":
            *schema, name = node["qualified_name"]["path"][-2:]
            node["qualified_name"] = {
                "path": [*("main" if each.lower() == "public" else each for each in schema), name]
            }
        elif node.get("type") == "TABLE_FUNCTION" and node["alias"] and not node["column_name_alias"]:
            node["column_name_alias"] = [node["alias"]]  # Its one column has the table's name.
        return node

    def _expression(self, node: Node) -> Node:
        match node["class"]:
            case "COLUMN_REF":
                return self._column(node)
            case "FUNCTION":
                return self._call(node)
            case "CAST":
                return self._cast(node)
            case "TYPE":
                return self._type(node)
            case "COLLATE" if node["collation"].lower().removeprefix("pg_catalog.") in ("default", "c"):
                return node["child"]  # type: ignore[no-any-return]
            case "SUBQUERY" if node["subquery_type"] == "ANY":
                return _any_of(node)
            case "COMPARISON" if node["left"].get("column_names", [""])[-1] in _FUNCTION_COLUMNS:
                is_zero = literal_kind(node["right"]) == "INTEGER"
                return node | {"right": literal("STRING", "-")} if is_zero else node
        return node

    def _column(self, node: Node) -> Node:
        names = node["column_names"]
        if len(names) == 1 and names[0].lower() in self._constants:
            return literal("STRING", self._constants[names[0].lower()])
        return node | {"column_names": names[-2:]} if len(names) > 2 and names[-3].lower() in SCHEMAS else node

    def _call(self, node: Node) -> Node:
        name, values = function_of(node), arguments(node)
        if name in functions.SYNONYMS or node["qualified_name"]["path"][0].lower() in SCHEMAS:
            name = functions.SYNONYMS.get(name, name)
            node = node | {"schema": "", "function_name": name, "qualified_name": {"path": [name]}}
        if (constant := self._constant_call(name, values)) is not None:
            return constant
        if (text := functions.FUNCTIONS.get((name, len(values))) or functions.FUNCTIONS.get(name)) and _fits(
            text, values
        ):
            return template(text, *values)
        if name == "regexp_full_match" and _written_name(node, self._query) != name:
            return template("regexp_full_match($1, $2)", values[0], _similar_pattern(values[1]))
        if re.fullmatch(r"has_\w+_privilege", name) and values:
            return template(functions.PRIVILEGE, values[-1])
        return _special_call(name, *values) or node if len(values) == 2 else node

    def _constant_call(self, name: str, values: Sequence[Node]) -> Node | None:
        """Works out a function that reads the session or the catalogue."""
        text = text_constant(values[0]) if values else None
        if name in self._constants:
            return literal("STRING", self._constants[name])
        if name == "version":
            return literal("STRING", f"PostgreSQL {SERVER_VERSION} (Orefold {VERSION})")
        if name == "pg_backend_pid":
            return literal("INTEGER", str(self._variables.process_id))
        if name == "current_setting" and text is not None:
            is_missing = len(values) > 1 and text.lower() not in self._variables.values
            return template("CAST(NULL AS VARCHAR)") if is_missing else literal("STRING", self._variables.get(text))
        if name in ("to_regclass", "to_regnamespace", "to_regtype") and text is not None:
            return template(f"CAST({self._catalogue.oid_of(name[3:].upper(), text) or 'NULL'} AS BIGINT)")
        return None

    def _type(self, node: Node) -> Node:
        name, start = node["type_name"], node.get("query_location", len(self._query))
        if name == "FLOAT" and self._query[start : start + 5].lower() == b"float" and not node["children"]:
            name = "DOUBLE"  # DuckDB's parser gives REAL and FLOAT one name, and four bytes.
        name = _TYPE_NAMES.get(name.lower(), name)
        return node | {"schema": "", "type_name": name, "qualified_name": {"path": [name]}}

    def _cast(self, node: Node) -> Node:
        kind, child = cast_type(node), node["child"]
        text = text_constant(child)
        if kind == "VARCHAR" and text is not None and not node["type_expr"]["children"]:
            return child  # type: ignore[no-any-return]
        if kind == "VARCHAR" and "oid_of" in child:
            return template(_NAMED_BY_OID[child["oid_of"]], child)
        if kind in _NAMED_BY_OID:
            return self._object(kind, child)
        if kind == "LIST" and text is not None and text.lstrip().startswith("{"):
            return node | {"child": _list_of(array_elements(text))}
        if kind in ("DECIMAL", "NUMERIC") and not node["type_expr"]["children"]:
            return self._as_number(child)
        return node

    def _object(self, kind: str, value: Node) -> Node:
        """A REGCLASS or the like is both an OID and a name. A constant serves as the OID, and a column as the name."""
        if literal_kind(value) not in ("STRING", "INTEGER"):
            return template(_NAMED_BY_OID[kind], value)
        text = value["literal"]["text"]
        if (oid := text if text.isdecimal() else self._catalogue.oid_of(kind, text)) is None:
            raise Refusal(f"There is no {text!r}.", value, "42P01" if kind == "REGCLASS" else "42704")
        return literal("INTEGER", str(oid)) | {"oid_of": kind}

    def _as_number(self, value: Node) -> Node:
        """NUMERIC without a precision changes no number, where DuckDB would round it to three digits."""
        text = (text_constant(value) or "").strip()
        if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return literal("NUMERIC" if "." in text else "INTEGER", text)
        kind = self._types.get(value.get("column_names", [""])[-1].lower())
        if text or kind == pa.string():
            return template("CAST($1 AS DOUBLE)", value)
        return value if kind else template("$1 + 0", value)  # This refuses text, which would sort as such.


def _name_of(item: Node, query: bytes) -> str:
    """Returns the name that PostgreSQL gives an output, or nothing if it has that in DuckDB too."""
    if item["alias"] or any(term["class"] == "STAR" for term in terms(item)):
        return str(item["alias"])
    inner = item
    while inner["class"] == "CAST":
        inner = inner["child"]
    if inner["class"] == "COLUMN_REF":
        name = str(inner["column_names"][-1])
        return name if inner is not item or name.lower().startswith(("current_", "session_")) else ""
    is_named = inner["type"] in ("FUNCTION", "CASE_EXPR", "OPERATOR_COALESCE") or inner["class"] == "WINDOW"
    return (is_named and not inner.get("is_operator") and _written_name(inner, query)) or "?column?"


def _written_name(call: Node, query: bytes) -> str:
    """Returns the name that a call has in the query, which DuckDB's parser may have changed."""
    written = _FUNCTION_NAME.match(query, min(call.get("query_location", len(query)), len(query)))
    return written[1].decode().lower() if written else ""


def _fits(text: str, values: Sequence[Node]) -> bool:
    return f"${len(values) + 1}" not in text and f"${len(values) + 2}" not in text


def _special_call(name: str, first: Node, second: Node) -> Node | None:
    """Translates the functions of two arguments whose meaning depends on the second's text."""
    text = text_constant(second)
    if name == "to_char":
        return time_formats.formatted(first, second)
    if name in ("to_date", "to_timestamp"):
        return template(
            f"CAST($1 AS {'DATE' if name == 'to_date' else 'TIMESTAMPTZ'})", time_formats.parsed(first, second)
        )
    if name in _ESCAPED_LIKES and (text is None or "\\" in text):
        return template(f"{_ESCAPED_LIKES[name]}($1, $2, '\\')", first, second)
    if name == "substring" and text is not None and not text.isdecimal():
        group = int(bool(re.search(r"(?<!\\)\((?!\?)", text)))
        return template(f"CASE WHEN regexp_matches($1, $2) THEN regexp_extract($1, $2, {group}) END", first, second)
    return None


def _similar_pattern(pattern: Node) -> Node:
    """DuckDB takes the pattern of SIMILAR TO for a regular expression, where PostgreSQL has LIKE's wildcards."""
    if (text := text_constant(pattern)) is None:
        raise Refusal("The pattern of SIMILAR TO must be text in quotes. The operator ~ takes any.", pattern)
    meanings = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
    return literal("STRING", "(?s)" + re.sub(r"\\.|\[[^]]*+]?|.", lambda part: meanings.get(part[0], part[0]), text))


def _list_of(texts: Sequence[str | None]) -> Node:
    elements = [template("NULL") if text is None else literal("STRING", text) for text in texts]
    return template("[1]") | {"arguments": [{"name": "", "expression": each} for each in elements]}


def _any_of(node: Node) -> Node:
    """Makes `x = ANY (array)` of a written array an IN, in which text takes the type of x."""
    select = node["subquery"]["node"]
    if select.get("from_table", {}).get("type") != "EMPTY" or function_of(select["select_list"][0]) != "unnest":
        return node
    array = next(iter(arguments(select["select_list"][0])), node)
    if (text := text_constant(array)) is not None:
        array = _list_of(array_elements(text))
    if function_of(array) != "list_value" or node["comparison_type"] != "COMPARE_EQUAL":
        return node if text is None else node | {"subquery": template("0 = ANY ($1)", array)["subquery"]}
    elements = arguments(array)
    return template("0 IN (0)") | {"children": [node["child"], *elements]} if elements else template("false")
