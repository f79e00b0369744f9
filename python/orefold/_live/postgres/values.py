"""This module decodes the values of a query's parameters, which come as text or in binary."""

import datetime
import decimal
import re
import struct
import uuid
from collections.abc import Callable
from typing import Any

from orefold._cube.parameters import NULL, Constant
from orefold._errors import QueryError
from orefold._live.postgres import types
from orefold._live.postgres.messages import Body, decoded
from orefold._live.postgres.types import BY_ARRAY_OID, BY_OID, TEXT, Type

_UNKNOWN_OIDS = (0, 705)
_EPOCH = datetime.datetime(2000, 1, 1)
_BOOLEANS = dict.fromkeys(["t", "true", "yes", "on", "1"], True) | dict.fromkeys(
    ["f", "false", "no", "off", "0"], False
)
_SPECIAL_NUMERICS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_ELEMENT = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"\s*+|([^{},"\\]++))(?:,(?!$)|$)', re.DOTALL)
_WITH_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?) ?([+-]\d\d(?::\d\d){0,2})")


def parameter_value(oid: int, data: bytes | None, is_binary: bool, zone: datetime.tzinfo) -> Any:
    """Returns a value that `parameters_of` takes. `zone` is the session's."""
    kind, is_array = BY_OID.get(oid) or BY_ARRAY_OID.get(oid), oid in BY_ARRAY_OID
    if kind is None and oid not in _UNKNOWN_OIDS:
        raise QueryError(f"A parameter cannot have the type with the OID {oid}.")
    if data is None:
        return null_of(oid)
    if kind is None:
        return _untyped(decoded(data), zone)
    try:
        if is_binary:
            return _binary_array(kind, Body(data)) if is_array else _binary(kind, data)
        if is_array:
            return [None if each is None else _text(kind, each) for each in array_elements(decoded(data))]
        return _text(kind, decoded(data))
    except QueryError:
        raise
    except (ArithmeticError, LookupError, ValueError, struct.error):
        what = f"{kind.sql_name}{'[]' * is_array}"
        raise QueryError(f"A parameter is not a valid {what}.", "22P03" if is_binary else "22P02") from None


def null_of(oid: int) -> Constant:
    kind = BY_OID.get(oid) or BY_ARRAY_OID.get(oid)
    return NULL if kind is None else Constant(NULL.kind, NULL.text, kind.in_duckdb + "[]" * (oid in BY_ARRAY_OID))


def array_elements(text: str) -> list[str | None]:
    """Reads the text of an array, such as `{a,"b c",NULL}`."""
    inner, elements, position = text.strip()[1:-1].strip(), list[str | None](), 0
    while (element := _ELEMENT.match(inner, position)) is not None:
        quoted, bare, position = element[1], (element[2] or "").rstrip(), element.end()
        elements.append(
            re.sub(r"\\(.)", r"\1", quoted, flags=re.DOTALL)
            if quoted is not None
            else None
            if bare.upper() == "NULL"
            else bare
        )
    if position < len(inner) or not re.fullmatch(r"\s*\{.*\}\s*", text, re.DOTALL):
        raise QueryError(f"{text[:60]!r} is not an array of one dimension, such as '{{a,b}}'.", "22P02")
    return elements


def _untyped(text: str, zone: datetime.tzinfo) -> str:
    """JDBC adds the session's offset to each date and time, and leaves the server to drop it where it has no use."""
    if found := _WITH_OFFSET.fullmatch(text):
        try:
            local = datetime.datetime.fromisoformat(found[1])
            offset = datetime.time.fromisoformat(f"00{found[2]}").utcoffset()
        except ValueError:
            return text
        if {zone.utcoffset(local.replace(fold=fold)) for fold in (0, 1)} == {offset}:
            return found[1]
    return text


def _text(kind: Type, text: str) -> Any:
    if kind is types.BOOL:
        return _BOOLEANS[text.strip().lower()]
    if kind.category == "N":
        return {types.NUMERIC: decimal.Decimal, types.FLOAT4: float, types.FLOAT8: float}.get(kind, int)(text)
    if kind in (types.DATE, types.TIMESTAMP) and (found := _WITH_OFFSET.fullmatch(text)):
        text = found[1]
    if kind.in_duckdb == TEXT.in_duckdb:
        return text
    if "\0" in text or kind is types.BYTEA:
        raise ValueError(text)
    return Constant("STRING", text, kind.in_duckdb)


def _binary(kind: Type, data: bytes) -> Any:
    if kind.in_duckdb == TEXT.in_duckdb:
        return decoded(data)
    if kind is types.NUMERIC:
        return _numeric(Body(data))
    layout, convert = _LAYOUTS[kind]
    return convert(*struct.unpack(layout, data))


def _numeric(body: Body) -> decimal.Decimal:
    """A numeric has digits of base 10,000, and the power of that base at which the first stands."""
    count, weight, sign, scale = body.unsigned(2), body.signed(2), body.unsigned(2), body.unsigned(2)
    groups = [body.unsigned(2) for _ in range(count)]
    body.finish()
    if sign in _SPECIAL_NUMERICS:
        return decimal.Decimal(_SPECIAL_NUMERICS[sign])
    if max(groups, default=0) > 9999:
        raise ValueError(groups)
    digits = "".join(f"{group:04}" for group in groups)
    value = decimal.Decimal(f"{ {0: '+', 0x4000: '-'}[sign] }0{digits}e{4 * (weight + 1 - count)}")
    return decimal.Decimal(f"{value:.{scale}f}")


def _binary_array(kind: Type, body: Body) -> list[Any]:
    dimensions, _has_nulls, _oid = body.unsigned(4), body.unsigned(4), body.unsigned(4)
    count, _first_index = (body.unsigned(4), body.signed(4)) if dimensions else (0, 1)
    if dimensions > 1:
        raise QueryError("An array parameter can have one dimension only.")
    elements = [body.value() for _ in range(count)]
    body.finish()
    return [None if each is None else _binary(kind, each) for each in elements]


def _timestamp(microseconds: int) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(microseconds=microseconds)


_LAYOUTS: dict[Type, tuple[str, Callable[..., Any]]] = {
    types.BOOL: ("!?", bool),
    types.INT2: ("!h", int),
    types.INT4: ("!i", int),
    types.INT8: ("!q", int),
    types.OID: ("!I", int),
    types.FLOAT4: ("!f", float),
    types.FLOAT8: ("!d", float),
    types.DATE: ("!i", lambda days: _EPOCH.date() + datetime.timedelta(days)),
    types.TIME: ("!q", lambda microseconds: _timestamp(microseconds).time()),
    types.TIMESTAMP: ("!q", _timestamp),
    types.TIMESTAMPTZ: ("!q", lambda microseconds: _timestamp(microseconds).replace(tzinfo=datetime.UTC)),
    types.INTERVAL: ("!qii", lambda us, days, months: Constant("STRING", f"{months} mon {days} d {us} us", "INTERVAL")),
    types.UUID: ("16s", lambda data: Constant("STRING", str(uuid.UUID(bytes=data)), "UUID")),
}
