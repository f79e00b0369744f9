"""This module accepts PostgreSQL's clients, gives each a thread, and limits their number."""

import contextlib
import itertools
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Sequence

from orefold._errors import Error
from orefold._live.access import Access
from orefold._live.limits import QueryLimits
from orefold._live.listening import Listener
from orefold._live.postgres.errors import Fatal, error_fields
from orefold._live.postgres.login import CancelRequest, Login
from orefold._live.postgres.messages import authentication, error_response, message
from orefold._live.postgres.protocol import Protocol
from orefold._live.postgres.session import Session
from orefold._live.postgres.stream import Stream
from orefold._live.postgres.tables import Tables
from orefold._live.postgres.variables import Variables
from orefold._live.served import ServedCube

MAX_LOGINS = 100
MAX_SESSIONS = 100

_RETRY_SECONDS = 0.1


class _Server:
    """Past each limit, a newcomer takes the place of an idle connection. Only a login can displace a session."""

    def __init__(self, tables: Tables, login: Login, limits: QueryLimits) -> None:
        self._tables, self._login, self._limits = tables, login, limits
        self._lock = threading.Lock()
        self._threads: dict[Stream, threading.Thread] = {}
        self._logins: list[Stream] = []  # These have no session, and the oldest comes first.
        self._sessions: dict[bytes, Protocol] = {}  # They are found by their keys.
        self._numbers = itertools.count(1)
        self.is_stopping = False

    def accept_from(self, listening: socket.socket) -> None:
        while not self.is_stopping:
            try:
                connected, _ = listening.accept()
            except OSError:
                time.sleep(_RETRY_SECONDS)  # The process may be short of file descriptors for a while.
                continue
            stream = Stream(connected)
            with self._lock:
                self._add_login(stream)
                self._threads[stream] = thread = threading.Thread(target=self._serve, args=[stream], daemon=True)
            thread.start()

    def close_all(self) -> None:
        with self._lock:
            threads = dict(self._threads)
        for stream in threads:
            stream.interrupt()
        for thread in threads.values():
            thread.join()  # Python aborts if it exits with a thread in the engine.

    def _add_login(self, stream: Stream) -> None:
        if len(self._logins) >= MAX_LOGINS:
            self._logins.pop(0).interrupt()
        self._logins.append(stream)

    def _serve(self, stream: Stream) -> None:
        try:
            with contextlib.suppress(OSError):
                try:
                    self._converse(stream)
                except Error as error:
                    stream.send_last(error_response(error_fields(error) | {"S": "FATAL", "V": "FATAL"}))
        finally:
            stream.close()
            with self._lock:
                self._logins = [other for other in self._logins if other is not stream]
                del self._threads[stream]

    def _converse(self, stream: Stream) -> None:
        admitted = self._login.admit(stream)
        if isinstance(admitted, CancelRequest):
            if protocol := self._sessions.get(admitted.key):
                protocol.session.cancel()
            return
        number = next(self._numbers) % 2**31
        variables = Variables(admitted, self._tables.zone(), number)
        protocol = Protocol(stream, Session(self._tables, self._limits, variables, stream.has_ended))
        key = number.to_bytes(4) + secrets.token_bytes(4)
        with self._holding(key, protocol):
            stream.end_login()
            stream.write(authentication(0) + message(b"K", key))
            protocol.run()

    @contextlib.contextmanager
    def _holding(self, key: bytes, protocol: Protocol) -> Iterator[None]:
        with self._lock:
            if len(self._sessions) >= MAX_SESSIONS:
                self._end_idle_session()
            self._sessions[key] = protocol
            self._logins = [other for other in self._logins if other is not protocol.stream]
        try:
            yield
        finally:
            with self._lock:
                self._sessions.pop(key, None)
                self._add_login(protocol.stream)  # It may yet linger over an error.

    def _end_idle_session(self) -> None:
        """Of the idle sessions, those that have never asked anything go first, and then the longest idle."""
        idle = [(each.has_asked, since, key) for key, each in self._sessions.items() if (since := each.idle_since)]
        if not idle:
            raise Fatal(f"The server has {MAX_SESSIONS} busy connections, which is the limit.", "53300")
        reason = Fatal(f"This idle connection gave way to a new one, as the limit is {MAX_SESSIONS}.", "57P05")
        self._sessions.pop(min(idle)[2]).stream.interrupt(reason)


@contextlib.contextmanager
def serving_postgres(
    listener: Listener, cubes: Sequence[ServedCube], access: Access, limits: QueryLimits
) -> Iterator[None]:
    """Serves in the background. At the end it closes all connections, which cancels their queries."""
    for level, option in ((socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE)):
        listener.socket.setsockopt(level, option, 1)  # Each connection inherits these.
    server = _Server(Tables(cubes), Login(access), limits)
    thread = threading.Thread(target=server.accept_from, args=[listener.socket], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.is_stopping = True
        listener.socket.shutdown(socket.SHUT_RDWR)
        thread.join()
        server.close_all()
        listener.socket.close()
