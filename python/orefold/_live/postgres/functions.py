"""This module writes PostgreSQL's functions in DuckDB's SQL, where DuckDB lacks them or gives them another meaning."""

import re
from collections.abc import Callable, Sequence

from orefold._cube.sql.trees import Refusal, chained, list_node, literal, number_in, template
from orefold._live.postgres import time_formats
from orefold._live.postgres.types import TYPES
from orefold._live.postgres.variables import zone_named
from orefold._sources.sql_trees import Node, text_constant

_TYPE_NAMES = ", ".join(f"{each.oid}: '{each.sql_name}', {each.array_oid}: '{each.sql_name}[]'" for each in TYPES)
TYPE_NAME = f"(MAP {{{_TYPE_NAMES}}})[CAST($1 AS INTEGER)]"
_DIGITS = "'(' || (($2 - 4) >> 16) || ',' || (($2 - 4) & 65535) || ')'"
# The names of these columns cannot hide those in the arguments.
_DESCRIPTION = """(SELECT "#text" FROM pg_catalog.pg_description AS "#d"("#oid", "#class", "#column", "#text")
    WHERE "#oid" = $1 AND "#column" = {})"""

_NO_TEXT = "CAST(NULL AS VARCHAR)"
_QUOTED = """CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_]*') THEN $1
    ELSE '"' || replace($1, '"', '""') || '"' END"""
_FORMATTED = {
    "%s": "coalesce(CAST($1 AS VARCHAR), '')",
    "%I": _QUOTED,
    "%L": "coalesce('''' || replace(CAST($1 AS VARCHAR), '''', '''''') || '''', 'NULL')",
}
_SIZES = " ".join(
    f"WHEN abs($1) < {10239.5 * 1024**power} THEN CAST(round($1 / {1024**power}) AS HUGEINT) || ' {unit}'"
    for power, unit in enumerate(["bytes", "kB", "MB", "GB", "TB"])
)

# A function is found by its name and its number of arguments, or else by its name alone.
_TEMPLATES: dict[tuple[str, int] | str, str] = {
    "~": "regexp_matches($1, $2)",
    "!~": "NOT regexp_matches($1, $2)",
    "~*": "regexp_matches($1, $2, 'i')",
    ("array_length", 2): "nullif(len($1), 0)",
    ("array_lower", 2): "CASE WHEN len($1) > 0 THEN 1 END",
    ("array_upper", 2): "nullif(len($1), 0)",
    ("btrim", 1): "trim($1)",
    ("btrim", 2): "trim($1, $2)",
    ("cardinality", 1): "len($1)",
    ("clock_timestamp", 0): "now()",
    ("current_timestamp", 1): "now()",
    ("date_trunc", 3): "timezone($3, date_trunc($1, timezone($3, $2)))",
    ("div", 2): "CAST(trunc($1 // $2) AS HUGEINT)",
    ("initcap", 1): r"""array_to_string(list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'),
        lambda "#word": upper(left("#word", 1)) || lower(substr("#word", 2))), '')""",
    ("octet_length", 1): "strlen($1)",
    ("parse_ident", 1): r"""list_transform(regexp_extract_all($1, '"(?:[^"]|"")*"|[^.\s]+'), lambda "#part":
        CASE WHEN "#part" LIKE '"%' THEN replace("#part"[2:-2], '""', '"') ELSE lower("#part") END)""",
    ("pg_size_pretty", 1): f"CASE {_SIZES} ELSE CAST(round($1 / {1024**5}) AS HUGEINT) || ' PB' END",
    ("quote_ident", 1): _QUOTED,
    ("regexp_like", 2): "regexp_matches($1, $2)",
    ("regexp_like", 3): "regexp_matches($1, $2, $3)",
    ("statement_timestamp", 0): "now()",
    (
        "width_bucket",
        4,
    ): """CASE WHEN $2 >= $3 THEN error('width_bucket takes the lower bound first.') WHEN $1 < $2 THEN 0
        WHEN $1 >= $3 THEN $4 + 1 ELSE CAST(floor(($1 - $2) * $4 / ($3 - $2)) AS INTEGER) + 1 END""",
    # The rest describe a database that has only plain tables, which everyone may read.
    ("_pg_expandarray", 1): "unnest(list_transform($1, lambda x, n: {'x': x, 'n': n}))",
    ("col_description", 2): _DESCRIPTION.format("$2"),
    ("current_schemas", 1): "CASE WHEN $1 THEN ['pg_catalog', 'public'] ELSE ['public'] END",
    ("format_type", 2): f"{TYPE_NAME} || CASE WHEN $2 >= 4 THEN {_DIGITS} ELSE '' END",
    "obj_description": _DESCRIPTION.format("0"),
    "pg_encoding_to_char": "'UTF8'",
    "pg_get_userbyid": "'orefold'",
    "pg_my_temp_schema": "0",
    **dict.fromkeys(["pg_is_in_recovery", "pg_is_other_temp_schema", "pg_relation_is_publishable"], "false"),
    **dict.fromkeys(["pg_table_is_visible", "pg_type_is_visible", "pg_function_is_visible", "pg_has_role"], "true"),
    "pg_collation_is_visible": "true",
    **dict.fromkeys(["pg_relation_size", "pg_table_size", "pg_total_relation_size"], "CAST(NULL AS BIGINT)"),
    **dict.fromkeys(["pg_database_size", "pg_indexes_size", "pg_partition_ancestors"], "CAST(NULL AS BIGINT)"),
    **dict.fromkeys(["shobj_description", "pg_tablespace_location"], _NO_TEXT),
    **{
        f"pg_get_{part}": _NO_TEXT
        for part in (
            *("constraintdef", "expr", "function_arguments", "function_result", "indexdef", "partkeydef", "ruledef"),
            *("serial_sequence", "statisticsobjdef_columns", "triggerdef", "viewdef"),
        )
    },
}
_ESCAPED_LIKES = {"~~": "like_escape", "!~~": "not_like_escape", "~~*": "ilike_escape", "!~~*": "not_ilike_escape"}

# These only have another name, so a call keeps its FILTER, OVER and ORDER BY.
SYNONYMS = {"every": "bool_and", "json_build_object": "json_object", "json_build_array": "json_array"}


def translated_call(name: str, values: Sequence[Node]) -> Node | None:
    """Returns `None` for a call that means the same in DuckDB."""
    text = _TEMPLATES.get((name, len(values))) or _TEMPLATES.get(name)
    if text and f"${len(values) + 1}" not in text and f"${len(values) + 2}" not in text:
        return template(text, *values)
    if re.fullmatch(r"has_\w+_privilege", name) and values:
        return template("regexp_matches($1, 'select|usage|connect', 'i')", values[-1])
    if name in _ESCAPED_LIKES and len(values) == 2 and "\\" in (text_constant(values[1]) or "\\"):
        return template(f"{_ESCAPED_LIKES[name]}($1, $2, '\\')", *values)
    if name == "format" and values and not re.fullmatch(r"[^%]*\{[^%]*", text_constant(values[0]) or ""):
        return _format(*values)
    special = _BY_ARGUMENTS.get((name, len(values)))
    return special(*values) if special else None


def similar_to(value: Node, pattern: Node) -> Node:
    """DuckDB takes the pattern for a regular expression, where PostgreSQL has LIKE's wildcards."""
    meanings = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
    parts = re.findall(r"\\.|\[[^]]*+]?|.", _text_of(pattern, "SIMILAR TO"), re.DOTALL)
    expression = literal("STRING", "(?s)" + "".join(meanings.get(part, part) for part in parts))
    return template("regexp_full_match($1, $2)", value, expression)


def _text_of(pattern: Node, user: str) -> str:
    if (text := text_constant(pattern)) is None:
        raise Refusal(f"The pattern of {user} must be text in quotes.", pattern)
    return text


def _format(pattern: Node, *values: Node) -> Node:
    parts, waiting = [literal("STRING", "")], [*values]
    for piece in re.findall("%.?|[^%]+", _text_of(pattern, "format"), re.DOTALL):
        if piece in _FORMATTED and waiting:
            parts.append(template(_FORMATTED[piece], waiting.pop(0)))
        elif piece == "%%" or "%" not in piece:
            parts.append(literal("STRING", piece.replace("%%", "%")))
        else:
            raise Refusal("format takes %s, %I and %L, each with an argument, and %%.", pattern)
    return chained("||", parts)


def _regexp_match(value: Node, pattern: Node) -> Node:
    count = re.findall(r"\\.|\[[^]]*+]?|\(\??", _text_of(pattern, "regexp_match"), re.DOTALL).count("(")
    groups = (template(f"regexp_extract($1, $2, {group})", value, pattern) for group in range(1, count + 1) or [0])
    return template("CASE WHEN regexp_matches($1, $2) THEN $3 END", value, pattern, list_node(groups))


def _substring(value: Node, start: Node, length: Node | None = None) -> Node | None:
    """A start below 1 lies before the text, where DuckDB counts it from the end."""
    text = text_constant(start)
    if text is not None and not text.isdecimal() and length is None:
        return template("($1)[1]", _regexp_match(value, start))
    if text is not None or (number_in(start) or 0) >= 1:
        return None
    first = "CASE WHEN $2 < 1 THEN 1 ELSE $2 END"
    if length is None:
        return template(f"substr($1, {first})", value, start)
    kept = f"CASE WHEN $2 + $3 < 1 THEN 0 ELSE $2 + $3 - {first} END"
    return template(f"left(substr($1, {first}), {kept})", value, start, length)


def _date_bin(stride: Node, time: Node, origin: Node) -> Node:
    if (text := text_constant(origin)) is not None:
        has_offset = re.search(r":\d\d[.\d]* ?[-+A-Za-z]", text)
        origin = template(f"CAST($1 AS {'TIMESTAMPTZ' if has_offset else 'TIMESTAMP'})", origin)
    return template("time_bucket(CAST($1 AS INTERVAL), $2, $3)", stride, time, origin)


def _date_part(part: Node, time: Node) -> Node | None:
    is_second = (text_constant(part) or "").lower() in ("second", "seconds")
    return template("microsecond($1) / 1e6", time) if is_second else None


def _timezone(zone: Node, time: Node) -> Node | None:
    """DuckDB would take BST for Bangladesh, and UTC+3 for a zone to the east."""
    if (text := text_constant(zone)) is None:
        return None
    name = zone_named(f"UTC{text}" if text[:1] in ("+", "-") else text)
    return template("timezone($1, $2)", literal("STRING", f"GMT{name}" if name[0] in "+-" else name), time)


# The meaning of these depends on what their arguments are.
_BY_ARGUMENTS: dict[tuple[str, int], Callable[..., Node | None]] = {
    ("date_bin", 3): _date_bin,
    ("date_part", 2): _date_part,
    ("regexp_match", 2): _regexp_match,
    **dict.fromkeys([(name, count) for name in ("substr", "substring") for count in (2, 3)], _substring),
    ("timezone", 2): _timezone,
    ("to_char", 2): time_formats.formatted,
    ("to_date", 2): lambda *values: template("CAST($1 AS DATE)", time_formats.parsed(*values)),
    ("to_timestamp", 2): lambda *values: template("CAST($1 AS TIMESTAMPTZ)", time_formats.parsed(*values)),
}
