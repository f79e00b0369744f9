"""This module keeps the run-time parameters of a session, which SET changes and SHOW reads."""

import datetime
import functools
import math
import re
import zoneinfo
from collections.abc import Mapping

from orefold._errors import QueryError
from orefold._live.postgres.errors import INVALID_VALUE, LIMIT_EXCEEDED

SERVER_VERSION = "15.0"  # Clients choose their queries of the catalogue by this.
MAX_VARIABLES = 100
MAX_VALUE_LETTERS = 1000

# A client is told of these at the start, and whenever they change.
_REPORTED = {
    "application_name": "",
    "client_encoding": "UTF8",
    "DateStyle": "ISO, MDY",
    "default_transaction_read_only": "on",
    "in_hot_standby": "off",
    "integer_datetimes": "on",
    "IntervalStyle": "postgres",
    "is_superuser": "off",
    "server_encoding": "UTF8",
    "server_version": SERVER_VERSION,
    "session_authorization": "",
    "standard_conforming_strings": "on",
    "TimeZone": "",
}
_OTHERS = {
    "default_table_access_method": "heap",
    "default_transaction_isolation": "read committed",
    "extra_float_digits": "1",
    "lc_collate": "C",
    "lc_ctype": "C",
    "max_identifier_length": "63",
    "max_index_keys": "32",
    "search_path": "public",
    "server_version_num": "150000",
    "statement_timeout": "0",
    "transaction_isolation": "read committed",
    "transaction_read_only": "on",
}
# These keep their values. A SET must match the pattern, so that no client expects what it does not get.
_FIXED = {
    "client_encoding": "utf-?8|unicode|sql_ascii",
    "datestyle": r"(?:(?:iso|mdy|dmy|ymd)\W*)+",
    "intervalstyle": "postgres",
    "standard_conforming_strings": "on|true",
    **dict.fromkeys(["default_transaction_read_only", "transaction_read_only"], ".*"),
    **dict.fromkeys(["server_encoding", "server_version", "server_version_num", "integer_datetimes"], "(?!)"),
    **dict.fromkeys(["in_hot_standby", "is_superuser", "session_authorization"], "(?!)"),
}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_OFFSET = re.compile(r"(?P<name>UTC|GMT|<[^>]*>)?(?P<sign>[+-]?)(?P<hours>1[0-5]|0?\d)(?::(?P<minutes>[0-5]\d))?", re.I)


class Variables:
    """The variables are named in lower case. One that the server has no use for is only kept."""

    def __init__(self, startup: Mapping[str, str], cube_zone: str, process_id: int) -> None:
        given = dict(startup)
        self.user, self.process_id = given.pop("user", ""), process_id
        self.database = given.pop("database", "") or self.user
        self._cube_zone = cube_zone
        self._defaults = {name.lower(): value for name, value in (_REPORTED | _OTHERS).items()}
        self.values = self._defaults | {"session_authorization": self.user}
        options = re.findall(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)", given.pop("options", ""))
        given |= {name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in options}
        for name, value in given.items():
            if name.lower() not in _FIXED:  # The client learns their true values from the server's reports.
                self.set(name, value)
        self._defaults = self.values
        self._reported: dict[str, str] = {}

    def get(self, name: str) -> str:
        if (value := self.values.get(name.lower())) is None:
            hint = " The tables are in information_schema.tables." * (name == "tables")
            raise QueryError(f"There is no setting {name!r}.{hint}", "42704")
        return value or _in_posix_form(self._cube_zone) if name.lower() == "timezone" else value

    def set(self, name: str, value: str | None) -> None:
        """Without a value, it resets the variable. `values` is replaced, so that a transaction can keep the old."""
        name = name.lower()
        if value is None:
            value = self._defaults.get(name, "")
        elif name in _FIXED:
            if not re.fullmatch(_FIXED[name], value, re.IGNORECASE):
                raise QueryError(f"On this server, {name} is always {self.values[name]!r}.", "55P02")
            return
        elif name == "timezone":
            value = _in_posix_form(zone_named(value))
        elif name == "statement_timeout":
            _seconds_in(value)
        if len(name + value) > MAX_VALUE_LETTERS or len(self.values.keys() | {name}) > MAX_VARIABLES:
            limit = f"{MAX_VARIABLES} settings of {MAX_VALUE_LETTERS:,} characters"
            raise QueryError(f"A session can have {limit} at most.", LIMIT_EXCEEDED)
        self.values = self.values | {name: value}

    def reset_all(self) -> None:
        self.values = self._defaults

    @property
    def chosen_zone(self) -> str | None:
        """Returns the client's time zone by the name that a cube would give it, if the client has set one."""
        return zone_named(self.values["timezone"]) if self.values["timezone"] else None

    @property
    def zone(self) -> str:
        return self.chosen_zone or self._cube_zone

    @property
    def clock(self) -> datetime.tzinfo:
        offset = datetime.datetime.strptime(self.zone, "%z").tzinfo if self.zone[0] in "+-" else None
        return offset or zoneinfo.ZoneInfo(self.zone)

    @property
    def statement_timeout(self) -> float:
        return _seconds_in(self.values["statement_timeout"]) or math.inf

    def unreported(self) -> dict[str, str]:
        """Returns the changes that the client has yet to be told of."""
        if self._reported is self.values:
            return {}
        earlier, self._reported = self._reported, self.values
        return {name: self.get(name) for name in _REPORTED if earlier.get(name.lower()) != self.values[name.lower()]}


@functools.lru_cache(64)
def _seconds_in(text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d*)?) *(us|ms|s|min|h|d|)", text)):
        raise QueryError(f"{text!r} is not a time such as 500 or '10s'.", INVALID_VALUE)
    return float(found[1]) * _SECONDS[found[2]]


@functools.lru_cache(64)
def zone_named(text: str) -> str:
    """As in POSIX, an offset counts westward, unless it is a plain number of hours."""
    if found := _OFFSET.fullmatch(text):
        is_east = (found["sign"] == "-") == bool(found["name"] or found["minutes"])
        offset = f"{int(found['hours']):02}:{found['minutes'] or '00'}"
        return "UTC" if offset == "00:00" else f"{'+' if is_east else '-'}{offset}"
    if re.fullmatch("(etc/)?(utc|uct|gmt|zulu|universal)|z", text, re.IGNORECASE):
        return "UTC"
    if (name := _zone_names().get(text.lower())) is None:
        raise QueryError(f"There is no time zone {text!r}. Give a name such as 'Europe/Oslo'.", INVALID_VALUE)
    return name


@functools.cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def _in_posix_form(zone: str) -> str:
    return f"<{zone.replace(':', '')}>{'-' if zone[0] == '+' else '+'}{zone[1:]}" if zone[0] in "+-" else zone
