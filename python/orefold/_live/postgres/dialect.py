"""This module gives PostgreSQL's spellings their meaning in DuckDB, whose parser takes nearly all of its syntax."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from orefold._cube.parameters import Constant, Parameters
from orefold._cube.sql.normal_forms import call_named
from orefold._cube.sql.statement import statement_in
from orefold._cube.sql.trees import (
    Refusal,
    aliased,
    arguments,
    cast_type,
    function_of,
    list_node,
    literal,
    literal_kind,
    select_node,
    subquery_table,
    table_node,
    template,
)
from orefold._info import VERSION
from orefold._live.postgres import functions
from orefold._live.postgres.catalogue import SCHEMAS, Catalogue
from orefold._live.postgres.column_names import name_of, written_name
from orefold._live.postgres.division import integer_divisions
from orefold._live.postgres.values import array_elements
from orefold._live.postgres.variables import SERVER_VERSION, Variables
from orefold._sources.sql_trees import Node, text_constant

_TYPE_NAMES = dict.fromkeys(["oid", "xid"], "BIGINT") | dict.fromkeys(["name", "regproc", "pg_node_tree"], "VARCHAR")
_TYPE_NAMES |= {"jsonb": "JSON"}
# The names of these columns cannot hide those in the argument.
_NAMED_BY_OID = {
    "REGCLASS": """(SELECT "#name" FROM pg_catalog.pg_class AS "#c"("#oid", "#name") WHERE "#oid" = $1)""",
    "REGNAMESPACE": """(SELECT "#name" FROM pg_catalog.pg_namespace AS "#n"("#oid", "#name") WHERE "#oid" = $1)""",
    "REGTYPE": functions.TYPE_NAME,
}
_OID_OF_TABLE = """(SELECT min("#oid") FROM pg_catalog.pg_class AS "#c"("#oid", "#name")
    WHERE replace($1, '"', '') IN ("#name", 'public.' || "#name", 'pg_catalog.' || "#name"))"""
_CLOCKS = {
    "current_date": "today()",
    "current_timestamp": "now()",
    "localtimestamp": "CAST(now() AS TIMESTAMP)",
    **dict.fromkeys(["current_time", "localtime"], "CAST(CAST(now() AS TIMESTAMP) AS TIME)"),
}
_FUNCTION_COLUMNS = {"typinput", "typoutput", "typreceive", "typsend"}  # PostgreSQL compares these names with 0.
_ISO_TIME = re.compile(
    r"""("[^"]*+")|(?<=[<>=] )TO_(?:TIMESTAMP|DATE)\(('[\d :.-]++'), 'YYYY-MM-DD(?: HH24:MI:SS(?:\.US)?)?'\)"""
)
_OTHER_MEANINGS = re.compile(r"\\|extract\W*+second", re.IGNORECASE)

SchemaOf = Callable[[str], pa.Schema | None]
ColumnTypes = Mapping[str, pa.DataType]


def for_engine(query: str, parameters: Parameters, columns: pa.Schema) -> str | None:
    """Returns the text to try on the engine, or `None` if that might give it another meaning than PostgreSQL does."""
    texts = [query, *(each.text for each in parameters.values() if isinstance(each, Constant))]
    if any(map(_OTHER_MEANINGS.search, texts)) or ("/" in query and _may_divide_integers(query, columns)):
        return None
    # Superset writes the bounds of its time filters so.
    return _ISO_TIME.sub(lambda found: found[1] or found[2], query) if "TO_" in query else query


def _may_divide_integers(query: str, columns: pa.Schema) -> bool:
    with contextlib.suppress(Refusal, RecursionError):
        return bool(integer_divisions(statement_in(query)["node"], lambda _name: columns))
    return True


class Translator:
    """A translator rewrites the parse tree of one query, from the leaves up."""

    def __init__(
        self, query: str, catalogue: Catalogue, variables: Variables, schema_of: SchemaOf, columns: ColumnTypes
    ) -> None:
        """`columns` are those of the cubes that the query names."""
        self._query, self._catalogue, self._variables = query.encode(), catalogue, variables
        self._schema_of, self._columns = schema_of, columns
        self._constants = {
            **dict.fromkeys(["current_user", "session_user", "current_role"], variables.user),
            **({} if columns else {"user": variables.user}),  # Beside a cube, it is more likely a column.
            **dict.fromkeys(["current_database", "current_catalog"], variables.database),
            "current_schema": "public",
        }

    def translated(self, query: Node) -> Node:
        for division in integer_divisions(query, self._schema_of) if b"/" in self._query else ():
            division.update(call_named(division, "//"))
        return self._part(query)  # type: ignore[no-any-return]

    def _part(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._part(each) for each in value]
        if not isinstance(value, dict):
            return value
        if value.get("type") == "SELECT_NODE":
            value = value | {"select_list": [*map(self._output, value["select_list"])]}
        node = {key: self._part(each) if isinstance(each, dict | list) else each for key, each in value.items()}
        if "class" in node:
            return aliased(self._expression(node), node["alias"])
        if node.get("type") == "BASE_TABLE":
            *schema, name = node["qualified_name"]["path"][-2:]
            owner = ["main" if each.lower() == "public" else each for each in schema]
            return node | {"qualified_name": {"path": [*owner, name]}}
        return _function_table(node) if node.get("type") == "TABLE_FUNCTION" else node

    def _output(self, item: Node) -> Node:
        """Among the outputs, a series gives rows, where DuckDB makes it a list."""
        value = template("unnest($1)", item) if function_of(item) == "generate_series" else item
        return aliased(value, name_of(item, self._query))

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
            case "OPERATOR" if node["type"] == "ARRAY_CONSTRUCTOR":
                return list_node(node["children"])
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
        if len(names) == 1 and names[0].lower() in _CLOCKS:
            return template(_CLOCKS[names[0].lower()])
        return node | {"column_names": names[-2:]} if len(names) > 2 and names[-3].lower() in SCHEMAS else node

    def _call(self, node: Node) -> Node:
        name, values = function_of(node), arguments(node)
        if name in functions.SYNONYMS or node["qualified_name"]["path"][0].lower() in SCHEMAS:
            name = functions.SYNONYMS.get(name, name)
            node = call_named(node, name) | {"schema": ""}
        if name == "regexp_full_match" and len(values) == 2 and written_name(node, self._query) != name:
            return functions.similar_to(*values)
        if name == "regexp_matches" == written_name(node, self._query):
            raise Refusal("In place of regexp_matches, write ~ for a test, or regexp_match for the groups.", node)
        return self._constant_call(name, values) or functions.translated_call(name, values) or node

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
        if kind == "VARCHAR" and (length := node["type_expr"]["children"]):
            return template("left(CAST($1 AS VARCHAR), $2)", child, *length)
        if kind == "VARCHAR" and text is not None:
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
        """A REGCLASS or the like is both an OID and a name. Text gives the OID, and a column of OIDs the name."""
        if kind == "REGCLASS" and function_of(value) in ("||", "concat"):
            return template(_OID_OF_TABLE, value)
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
        kind = self._columns.get(value.get("column_names", [""])[-1].lower())
        if text or kind == pa.string():
            return template("CAST($1 AS DOUBLE)", value)
        return value if kind else template("$1 + 0", value)  # This refuses text, which would sort as such.


def _function_table(table: Node) -> Node:
    """In PostgreSQL's FROM any function may stand, and its one column has the table's name."""
    call, alias = table["function"], table["alias"]
    if function_of(call) == "pg_get_keywords":
        return table_node("pg_get_keywords", alias)
    columns = table["column_name_alias"] or [*filter(None, [alias])]
    if function_of(call) == "string_to_array":
        return subquery_table(select_node([call]), alias, columns)
    return table | {"column_name_alias": columns}


def _list_of(texts: Sequence[str | None]) -> Node:
    return list_node(template("NULL") if text is None else literal("STRING", text) for text in texts)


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
