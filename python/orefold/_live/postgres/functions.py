"""This module writes PostgreSQL's functions in DuckDB's SQL, where DuckDB lacks them or gives them another meaning."""

from orefold._live.postgres.types import TYPES

_TYPE_NAMES = ", ".join(f"{each.oid}: '{each.sql_name}', {each.array_oid}: '{each.sql_name}[]'" for each in TYPES)
TYPE_NAME = f"(MAP {{{_TYPE_NAMES}}})[CAST($1 AS INTEGER)]"
_DIGITS = "'(' || (($2 - 4) >> 16) || ',' || (($2 - 4) & 65535) || ')'"
# The names of these columns cannot hide those in the arguments.
_DESCRIPTION = """(SELECT "#text" FROM pg_catalog.pg_description AS "#d"("#oid", "#class", "#column", "#text")
    WHERE "#oid" = $1 AND "#column" = {})"""

_NO_TEXT = "CAST(NULL AS VARCHAR)"

# A function is found by its name and its number of arguments, or else by its name alone.
FUNCTIONS: dict[tuple[str, int] | str, str] = {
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
    ("date_bin", 3): "time_bucket($1, $2, $3)",
    ("div", 2): "CAST(trunc($1 // $2) AS HUGEINT)",
    ("initcap", 1): r"""array_to_string(list_transform(regexp_extract_all($1, '[\pL\pN]+|[^\pL\pN]+'),
        lambda "#word": upper(left("#word", 1)) || lower(substr("#word", 2))), '')""",
    ("octet_length", 1): "strlen($1)",
    ("quote_ident", 1): """CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_]*') THEN $1
        ELSE '"' || replace($1, '"', '""') || '"' END""",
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
    **dict.fromkeys(["pg_collation_is_visible"], "true"),
    **dict.fromkeys(["pg_relation_size", "pg_table_size", "pg_total_relation_size"], "CAST(NULL AS BIGINT)"),
    **dict.fromkeys(["pg_database_size", "pg_indexes_size"], "CAST(NULL AS BIGINT)"),
    **dict.fromkeys(["pg_size_pretty", "shobj_description", "pg_tablespace_location"], _NO_TEXT),
    **dict.fromkeys(["pg_partition_ancestors"], "CAST(NULL AS BIGINT)"),
    **{
        f"pg_get_{part}": _NO_TEXT
        for part in (
            *("constraintdef", "expr", "function_arguments", "function_result", "indexdef", "partkeydef", "ruledef"),
            *("serial_sequence", "statisticsobjdef_columns", "triggerdef", "viewdef"),
        )
    },
}
PRIVILEGE = "regexp_matches($1, 'select|usage|connect', 'i')"  # It gets the last argument of has_table_privilege.
RELATION_NAME = """(SELECT "#name" FROM pg_catalog.pg_class AS "#c"("#oid", "#name") WHERE "#oid" = $1)"""
SCHEMA_NAME = """(SELECT "#name" FROM pg_catalog.pg_namespace AS "#n"("#oid", "#name") WHERE "#oid" = $1)"""

# These only have another name, so a call keeps its FILTER, OVER and ORDER BY.
SYNONYMS = {"every": "bool_and", "json_build_object": "json_object", "json_build_array": "json_array"}
