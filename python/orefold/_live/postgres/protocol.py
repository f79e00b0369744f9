"""This module answers a session's messages, in the simple and in the extended query protocol."""

import itertools
import ssl
import struct
import time
from collections.abc import Callable, Sequence

from orefold._cube.parameters import parameters_of
from orefold._cube.scripts import statements_in
from orefold._errors import QueryError
from orefold._live.limits import Cancelled
from orefold._live.postgres.commands import command_in
from orefold._live.postgres.errors import PROTOCOL_VIOLATION, Fatal, error_fields
from orefold._live.postgres.messages import (
    Body,
    error_response,
    message,
    parameter_description,
    parameter_status,
    terminated,
)
from orefold._live.postgres.portals import Outcome, Portal, Prepared
from orefold._live.postgres.results import Rows, format_of_each
from orefold._live.postgres.session import Session
from orefold._live.postgres.stream import Stream
from orefold._live.postgres.types import ColumnType
from orefold._live.postgres.values import parameter_value

_PARSE_COMPLETE, _BIND_COMPLETE, _CLOSE_COMPLETE = message(b"1"), message(b"2"), message(b"3")
_NO_DATA, _EMPTY_QUERY, _PORTAL_SUSPENDED = message(b"n"), message(b"I"), message(b"s")
_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


class Protocol:
    """This reads messages until the client leaves. After an error it skips those before the next Sync."""

    def __init__(self, stream: Stream, session: Session) -> None:
        self.stream, self.session = stream, session
        self.idle_since: float | None = None  # It is set while the server waits for a message.
        self.has_asked = False
        self._is_skipping = False
        self._place = "", 0  # This is the statement at hand, and where it starts in what the client sent.
        self._handlers: dict[bytes, Callable[[Body], None]] = {
            b"Q": self._simple_query,
            b"P": self._parse,
            b"B": self._bind,
            b"D": self._describe,
            b"E": self._execute,
            b"C": self._close,
            b"H": lambda _body: self.stream.flush(),
            b"S": Body.finish,
        }

    def run(self) -> None:
        self._ready()
        while True:
            self.idle_since = time.monotonic()
            tag, body = self.stream.read()
            self.idle_since, self.has_asked = None, True
            if tag == b"X":
                return
            if tag not in self._handlers:
                raise Fatal(f"The server takes no message with the tag {tag.decode('latin-1')!r}.", PROTOCOL_VIOLATION)
            if not self._is_skipping or tag == b"S":
                self._handle(tag, body)

    def _handle(self, tag: bytes, body: Body) -> None:
        self._place, self.session.is_cancelled = ("", 0), False
        try:
            self._handlers[tag](body)
        except (ConnectionError, TimeoutError, ssl.SSLError):
            raise
        except Exception as error:
            self.stream.send(error_response(error_fields(error, *self._place)))
            self.session.transaction.fail()
            self._is_skipping = True
        if tag in (b"Q", b"S"):
            self._ready()

    def _ready(self) -> None:
        self._is_skipping = False
        if not self.session.transaction.is_open:
            self.session.close_portals()
        for name, value in self.session.variables.unreported().items():
            self.stream.write(parameter_status(name, value))
        self.stream.send(message(b"Z", self.session.transaction.status))

    def _simple_query(self, body: Body) -> None:
        script, start = body.text(), 0
        body.finish()
        for text in statements_in(script) or [""]:
            self._place = text, (start := script.find(text, start))
            outcome = self.session.execute(command_in(text), {})
            if outcome.rows and outcome.tag != "COPY":
                self.stream.write(outcome.rows.description(outcome.formats))
            self._send(outcome, outcome.formats, None)

    def _parse(self, body: Body) -> None:
        name, script, oids = body.text(), body.text(), body.numbers(4)
        body.finish()
        text, *others = statements_in(script) or [""]
        if others:
            raise QueryError("A prepared statement cannot have several commands.", "42601")
        self.session.statements.add(name, Prepared(text, oids), len(body))
        self.stream.write(_PARSE_COMPLETE)

    def _bind(self, body: Body) -> None:
        name, statement, formats = body.text(), self.session.statements[body.text()], body.numbers(2)
        values, result_formats = [body.value() for _ in range(body.unsigned(2))], body.numbers(2)
        body.finish()
        if len(values) < len(statement.parameter_oids):
            raise QueryError(f"The statement has {len(statement.parameter_oids)} parameters.", PROTOCOL_VIOLATION)
        oids = statement.parameter_oids + [0] * (len(values) - len(statement.parameter_oids))
        given = zip(oids, values, format_of_each(formats, len(values)), strict=True)
        parameters = parameters_of([parameter_value(*each, self.session.variables.clock) for each in given])
        self.session.portals.add(name, Portal(statement, parameters, result_formats), len(body))
        self.stream.write(_BIND_COMPLETE)

    def _describe(self, body: Body) -> None:
        kind, name = _kind_and_name(body)
        formats: Sequence[int] = ()
        if kind == b"S":
            statement = self.session.statements[name]
            self._place = statement.text, 0
            rows = self.session.describe(statement)
            self.stream.write(parameter_description(statement.parameter_oids))
        else:
            portal = self.session.portals[name]
            statement, formats = portal.statement, portal.formats
            gives_rows = portal.outcome or command_in(statement.text).gives_rows
            rows = self._outcome_of(name, None).rows if gives_rows else None
        statement.types = rows.types if rows else None
        self.stream.write(rows.description(formats) if rows else _NO_DATA)

    def _execute(self, body: Body) -> None:
        name, count = body.text(), body.signed(4)
        body.finish()
        portal = self.session.portals[name]
        self._send(self._outcome_of(name, portal.statement.types), portal.formats, count if count > 0 else None)

    def _close(self, body: Body) -> None:
        kind, name = _kind_and_name(body)
        (self.session.statements if kind == b"S" else self.session.portals).remove(name)
        self.stream.write(_CLOSE_COMPLETE)

    def _outcome_of(self, name: str, types: Sequence[ColumnType] | None) -> Outcome:
        portal = self.session.portals[name]
        if portal.outcome is None:
            self._place = portal.statement.text, 0
            outcome = self.session.execute(command_in(portal.statement.text), portal.parameters, types)
            if outcome.rows:
                self.session.portals.count_bytes(name, outcome.rows.table.get_total_buffer_size())
            portal.outcome = outcome
        return portal.outcome

    def _send(self, outcome: Outcome, formats: Sequence[int], count: int | None) -> None:
        """Sends this many rows at most, and then says whether the statement is complete."""
        tag, rows = outcome.tag, outcome.rows
        if rows is not None:
            sent = self._send_copy(rows) if tag == "COPY" else self._send_rows(rows, formats, count)
            if sent == count and tag != "COPY":
                self.stream.write(_PORTAL_SUSPENDED)
                return
            tag = tag if tag == "SHOW" else f"{tag} {sent}"
        self.stream.write(_EMPTY_QUERY if tag == "EMPTY" else message(b"C", terminated(tag)))

    def _send_rows(self, rows: Rows, formats: Sequence[int], count: int | None) -> int:
        part = rows.take(count)
        for messages in rows.encoded(part, formats, self.session.variables.zone):
            if self.session.is_cancelled:
                raise Cancelled("The query was cancelled.")
            self.stream.write(messages)
        return len(part)

    def _send_copy(self, rows: Rows) -> int:
        """As in PostgreSQL, the header shares its message with what follows it, which ADBC relies on."""
        part, columns, header = rows.take(None), len(rows.types), _COPY_HEADER
        self.stream.write(message(b"H", struct.pack(f"!bH{columns}H", 1, columns, *[1] * columns)))
        for messages in itertools.chain(rows.encoded(part, [1], "UTC", "d"), [message(b"d", _COPY_TRAILER)]):
            first_end = 1 + int.from_bytes(messages[1:5])
            self.stream.write(message(b"d", header + messages[5:first_end]) + messages[first_end:])
            header = b""
        self.stream.write(message(b"c"))
        return len(part)


def _kind_and_name(body: Body) -> tuple[bytes, str]:
    kind, name = body.take(1), body.text()
    body.finish()
    if kind not in (b"S", b"P"):
        raise QueryError("This message is for a statement or a portal.", PROTOCOL_VIOLATION)
    return kind, name
