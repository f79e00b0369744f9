"""This module lists the types of PostgreSQL that the server knows, and gives each Arrow type one of them."""

from typing import NamedTuple

import pyarrow as pa


class Type(NamedTuple):
    """A type has the OIDs and the names that it has in every PostgreSQL."""

    oid: int
    array_oid: int
    name: str
    sql_name: str
    size: int  # It is -1 if values differ in size.
    category: str
    in_duckdb: str


TYPES = [
    BOOL := Type(16, 1000, "bool", "boolean", 1, "B", "BOOLEAN"),
    BYTEA := Type(17, 1001, "bytea", "bytea", -1, "U", "BLOB"),
    Type(18, 1002, "char", '"char"', 1, "Z", "VARCHAR"),
    Type(19, 1003, "name", "name", 64, "S", "VARCHAR"),
    INT8 := Type(20, 1016, "int8", "bigint", 8, "N", "BIGINT"),
    INT2 := Type(21, 1005, "int2", "smallint", 2, "N", "SMALLINT"),
    INT4 := Type(23, 1007, "int4", "integer", 4, "N", "INTEGER"),
    TEXT := Type(25, 1009, "text", "text", -1, "S", "VARCHAR"),
    OID := Type(26, 1028, "oid", "oid", 4, "N", "BIGINT"),
    Type(114, 199, "json", "json", -1, "U", "JSON"),
    FLOAT4 := Type(700, 1021, "float4", "real", 4, "N", "FLOAT"),
    FLOAT8 := Type(701, 1022, "float8", "double precision", 8, "N", "DOUBLE"),
    Type(1042, 1014, "bpchar", "character", -1, "S", "VARCHAR"),
    Type(1043, 1015, "varchar", "character varying", -1, "S", "VARCHAR"),
    DATE := Type(1082, 1182, "date", "date", 4, "D", "DATE"),
    TIME := Type(1083, 1183, "time", "time without time zone", 8, "D", "TIME"),
    TIMESTAMP := Type(1114, 1115, "timestamp", "timestamp without time zone", 8, "D", "TIMESTAMP"),
    TIMESTAMPTZ := Type(1184, 1185, "timestamptz", "timestamp with time zone", 8, "D", "TIMESTAMPTZ"),
    INTERVAL := Type(1186, 1187, "interval", "interval", 16, "T", "INTERVAL"),
    NUMERIC := Type(1700, 1231, "numeric", "numeric", -1, "N", "DECIMAL(38, 10)"),
    UUID := Type(2950, 2951, "uuid", "uuid", 16, "U", "UUID"),
]
BY_OID = {each.oid: each for each in TYPES}
BY_ARRAY_OID = {each.array_oid: each for each in TYPES}

_PLAIN = {
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], (INT2, pa.int16())),
    **dict.fromkeys([pa.uint16(), pa.int32()], (INT4, pa.int32())),
    pa.uint32(): (OID, pa.uint32()),
    pa.int64(): (INT8, pa.int64()),
    **dict.fromkeys([pa.null(), pa.string(), pa.string_view()], (TEXT, pa.string())),
    **dict.fromkeys([pa.float16(), pa.float32()], (FLOAT4, pa.float32())),
    **dict.fromkeys([pa.date32(), pa.date64()], (DATE, pa.date32())),
    pa.bool_(): (BOOL, pa.bool_()),
    pa.uint64(): (NUMERIC, pa.decimal128(38, 0)),
    pa.float64(): (FLOAT8, pa.float64()),
    pa.large_string(): (TEXT, pa.large_string()),
    pa.binary(): (BYTEA, pa.binary()),
    pa.time64("us"): (TIME, pa.time64("us")),
    pa.month_day_nano_interval(): (INTERVAL, pa.month_day_nano_interval()),
}


class ColumnType(NamedTuple):
    """This is the type of a column's values, or of their elements. They are sent from the Arrow type `sent_as`."""

    base: Type
    sent_as: pa.DataType
    modifier: int = -1
    is_array: bool = False

    @property
    def oid(self) -> int:
        return self.base.array_oid if self.is_array else self.base.oid

    @property
    def size(self) -> int:
        return -1 if self.is_array else self.base.size


def column_type(kind: pa.DataType) -> ColumnType | None:
    """Returns `None` for a type that PostgreSQL lacks, whose values are sent as text."""
    if kind in _PLAIN:
        return ColumnType(*_PLAIN[kind])
    if pa.types.is_timestamp(kind):
        return ColumnType(TIMESTAMPTZ if kind.tz else TIMESTAMP, pa.timestamp("us", kind.tz))
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return ColumnType(NUMERIC, pa.decimal128(38, kind.scale), (38 << 16 | kind.scale) + 4)
    if pa.types.is_dictionary(kind):
        return column_type(kind.value_type)
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return None
    element = column_type(kind.value_type)
    if element is None or element.is_array or element.base in (BYTEA, TIME, INTERVAL):
        return None
    return element._replace(sent_as=pa.list_(element.sent_as), is_array=True)


AS_TEXT = ColumnType(TEXT, pa.string())
