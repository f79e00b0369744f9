"""These targets feed bytes to the decoders of PostgreSQL's protocol. As a program, this fuzzes them with Atheris."""

import contextlib
import datetime
import sys
from pathlib import Path

from orefold import Cube
from orefold._cube.parameters import parameters_of
from orefold._cube.scripts import statements_in
from orefold._errors import InputError
from orefold._live.access import Access
from orefold._live.limits import QueryLimits
from orefold._live.postgres.commands import command_in
from orefold._live.postgres.login import Login
from orefold._live.postgres.protocol import Protocol
from orefold._live.postgres.session import Session
from orefold._live.postgres.stream import Stream
from orefold._live.postgres.tables import Tables
from orefold._live.postgres.types import BY_ARRAY_OID, BY_OID
from orefold._live.postgres.values import parameter_value
from orefold._live.postgres.variables import Variables
from orefold._live.served import ServedCube
from wire import SYNC, bind, execute, message, parse, startup

OIDS = [0, *BY_OID, *BY_ARRAY_OID]
ROWS = {"ts": [datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)], "shop": ["a"], "n": [1]}
TABLES = Tables([ServedCube("t", Cube.build(ROWS, ["ts:hour", "shop"], ["n"]))])
LOGIN = Login(Access("password", certificate=b"certificate"))


class Socket:
    """This stands for a client that has sent all its bytes."""

    def __init__(self, data):
        self.waiting, self.sent = data, b""

    def settimeout(self, _seconds):
        pass

    def recv(self, _size):
        data, self.waiting = self.waiting, b""
        return data

    def send(self, data):
        self.sent += data
        return len(data)


def log_in(data):
    """No input can have the password."""
    with contextlib.suppress(InputError, ConnectionError):
        assert not isinstance(LOGIN.admit(Stream(Socket(data))), dict)


def converse(data):
    """Any error but a fault of the server's own is a right answer."""
    (stream := Stream(client := Socket(data))).end_login()
    with contextlib.suppress(InputError, ConnectionError):
        Protocol(stream, Session(TABLES, QueryLimits(1000, 10), Variables({}, "UTC", 1), lambda: False)).run()
    assert b"\0CXX000\0" not in client.sent, client.sent


def decode_value(data):
    with contextlib.suppress(InputError):
        kind = data[0] if data else 0
        parameters_of([parameter_value(OIDS[kind // 2 % len(OIDS)], data[1:], kind % 2 == 1, datetime.UTC)])


def parse_commands(data):
    with contextlib.suppress(InputError):
        for text in statements_in(data.decode(errors="ignore")):
            command = command_in(text)
            if command.kind == "SET":
                Variables({}, "UTC", 1).set(command.name, command.value)


TEXTS = [
    "SELECT to_char(ts, 'YYYY FMMon'), sum(n)::numeric, $1 FROM t "
    "WHERE shop = ANY('{a,\"b\"}') AND ts_hour > $2 GROUP BY 1",
    "SELECT c.oid::regclass, format_type(20, $1) FROM pg_catalog.pg_class c WHERE relname SIMILAR TO $2 LIMIT 1",
    "BEGIN READ ONLY; SET LOCAL TIME ZONE 'GMT+1'; SAVEPOINT a; DECLARE c CURSOR FOR SELECT 1; FETCH 2 c; END",
    "COPY (SELECT shop, count(*) FROM t GROUP BY 1) TO STDOUT (FORMAT binary); SET statement_timeout = '9s'; SHOW ALL",
]
_STEPS = (
    message(b"D", b"S", "s") + bind(b"1", b"2026-01-01", statement="s") + message(b"D", b"P", "") + execute() + SYNC
)
_FIRST = b"n,,n=,r=abc"
# Each target has valid inputs to start from.
SEEDS = {
    log_in: [
        startup()
        + message(b"p", "SCRAM-SHA-256", len(_FIRST).to_bytes(4), _FIRST)
        + message(b"p", b"c=biws,r=abc,p=AA")
    ],
    converse: [*(parse(text, "s", 20) + _STEPS for text in TEXTS[:2]), *(message(b"Q", text) for text in TEXTS[2:])],
    decode_value: [
        bytes([2 * OIDS.index(oid) + is_binary]) + data
        for oid, is_binary, data in [
            (0, 0, b"2026-01-31 14:00:00+00"),
            (1700, 0, b"-1.5e10"),
            (1700, 1, bytes.fromhex("0002 0000 4000 0002 0001 1388")),
            (1016, 0, b'{1, "2",NULL}'),
            (1185, 1, bytes.fromhex("00000001 00000000 000004a0 00000001 00000001 00000008") + bytes(8)),
        ]
    ],
    parse_commands: [text.encode() for text in TEXTS],
}

if __name__ == "__main__":
    import atheris

    targets = [*SEEDS]
    for number, target in enumerate(targets):
        for position, seed in enumerate(SEEDS[target]):
            Path(sys.argv[1], f"{target.__name__}-{position}").write_bytes(bytes([number]) + seed)
    atheris.instrument_all()
    atheris.Setup(sys.argv, lambda data: data and targets[data[0] % len(targets)](data[1:]))
    atheris.Fuzz()
