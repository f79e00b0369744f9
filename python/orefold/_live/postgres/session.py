"""This module runs one client's statements."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from orefold import _core
from orefold._cube.parameters import Parameters
from orefold._errors import QueryError
from orefold._live.limits import QueryLimits
from orefold._live.postgres.commands import Command, command_in
from orefold._live.postgres.portals import Outcome, Portal, Prepared, Registry
from orefold._live.postgres.results import Rows
from orefold._live.postgres.tables import Tables
from orefold._live.postgres.transaction import Transaction
from orefold._live.postgres.types import ColumnType
from orefold._live.postgres.variables import Variables

MAX_RUNNING_QUERIES = 8

_WATCH_SECONDS = 0.05
_running = threading.Semaphore(MAX_RUNNING_QUERIES)


class Session:
    """A session has a client's settings, transaction, prepared statements and portals."""

    def __init__(self, tables: Tables, limits: QueryLimits, variables: Variables, has_gone: Callable[[], bool]) -> None:
        self._tables, self._limits, self._has_gone = tables, limits, has_gone
        self.variables, self.transaction = variables, Transaction(variables)
        self.statements = Registry[Prepared]("prepared statement", "26000", "42P05")
        self.portals = Registry[Portal]("cursor", "34000", "42P03")
        self.is_cancelled = False

    def cancel(self) -> None:
        """Any thread may call this."""
        self.is_cancelled = True

    def execute(self, command: Command, parameters: Parameters, types: Sequence[ColumnType] | None = None) -> Outcome:
        if self.transaction.has_failed and command.kind not in ("COMMIT", "ROLLBACK", "ROLLBACK TO", "EMPTY"):
            raise QueryError("The transaction has failed, so statements are refused until ROLLBACK.", "25P02")
        match command.kind:
            case "SELECT" | "COPY":
                return Outcome(command.kind, self._query(command.parts["query"], parameters, types))
            case "DECLARE":
                return self._declare(command, parameters)
            case "FETCH" | "MOVE":
                return self._fetch(command)
            case "SHOW":
                return Outcome("SHOW", self._show(command.name))
            case "SET" | "SET TRANSACTION" | "RESET":
                self._set(command)
                return Outcome(command.kind.split()[0])
            case "DEALLOCATE" | "CLOSE" | "DISCARD" | "UNLISTEN" | "EMPTY":
                return Outcome(self._discard(command))
        return Outcome(self._control_transaction(command))

    def describe(self, statement: Prepared) -> Rows | None:
        """Settles the types of a statement's parameters, and returns its columns if it has any."""
        command = command_in(statement.text)
        if "query" not in command.parts:
            if not command.gives_rows:
                return None
            return self._show(command.name) if command.kind == "SHOW" else self._cursor_rows(command.name)
        with self._watched():
            statement.parameter_oids, table = self._tables.describe(
                command.parts["query"], statement.parameter_oids, self._snapshots(), self.variables
            )
        return Rows(table) if command.gives_rows else None

    def _query(self, query: str, parameters: Parameters, types: Sequence[ColumnType] | None) -> Rows:
        with self._watched() as watch:
            table = self._tables.answer(query, parameters, self._snapshots(), self.variables)
            watch()
        self._limits.require_small(table)
        return Rows(table, types)

    @contextlib.contextmanager
    def _watched(self) -> Iterator[Callable[[], None]]:
        """Waits for a query's turn, and stops it when it is cancelled, late or abandoned."""
        next_look = time.monotonic() + _WATCH_SECONDS

        def is_cancelled() -> bool:
            nonlocal next_look
            if time.monotonic() > next_look:
                next_look = time.monotonic() + _WATCH_SECONDS
                self.is_cancelled |= self._has_gone()
            return self.is_cancelled

        with self._limits.enforced(is_cancelled, self.variables.statement_timeout) as watch:
            while not _running.acquire(timeout=_WATCH_SECONDS):
                watch()
            try:
                yield watch
            finally:
                _running.release()

    def _snapshots(self) -> dict[str, _core.Snapshot]:
        """A query adds the cubes that it reads. With repeatable reads, the first query adds all for the others."""
        if not self.transaction.repeats_reads:
            return {}
        self.transaction.snapshots = self.transaction.snapshots or self._tables.snapshots()
        return self.transaction.snapshots

    def _declare(self, command: Command, parameters: Parameters) -> Outcome:
        query, is_held = command.parts["query"], bool(command.parts["hold"])
        if not (is_held or self.transaction.is_open):
            raise QueryError("A cursor needs a transaction, or WITH HOLD.", "25P01")
        rows = self._query(query, parameters, None)
        formats = [1] if command.parts["binary"] else []
        portal = Portal(Prepared(query, []), {}, formats, Outcome("SELECT", rows), is_held)
        self.portals.add(command.name, portal, len(query) + rows.table.get_total_buffer_size())
        return Outcome("DECLARE CURSOR")

    def _fetch(self, command: Command) -> Outcome:
        rows, count = self._cursor_rows(command.name), command.parts["count"].lower()
        part = rows.take(None if count == "all" else int(count or 1))
        if command.kind == "MOVE":
            return Outcome(f"MOVE {len(part)}")
        return Outcome("FETCH", Rows(part), self.portals[command.name].formats)

    def _cursor_rows(self, name: str) -> Rows:
        outcome = self.portals[name].outcome
        if outcome is None or outcome.rows is None:
            raise QueryError(f"The cursor {name!r} has no rows.", "24000")
        return outcome.rows

    def _show(self, name: str) -> Rows:
        if name != "all":
            return Rows(pa.table({name: [self.variables.get(name)]}))
        names = sorted(self.variables.values)
        return Rows(pa.table({"name": names, "setting": [*map(self.variables.get, names)]}))

    def _set(self, command: Command) -> None:
        if command.kind == "SET TRANSACTION":
            is_local = not command.parts["session"]
            if level := command.isolation_level:
                self.transaction.set(f"{'' if is_local else 'default_'}transaction_isolation", level, is_local=is_local)
        elif command.kind == "SET":
            self.transaction.set(command.name, command.value, is_local=bool(command.parts["local"]))
        elif command.name == "all":
            self.transaction.reset_all()
        else:
            self.transaction.set(command.name, None, is_local=False)

    def _discard(self, command: Command) -> str:
        if command.kind in ("UNLISTEN", "EMPTY"):
            return command.kind
        is_all = command.parts["name"].lower() == "all"
        if command.kind == "DISCARD":
            if is_all:
                self.statements.clear()
                self.portals.clear()
                self.transaction.reset_all()
            return f"DISCARD {command.name.upper()}"
        registry, tag = (self.portals, "CLOSE CURSOR") if command.kind == "CLOSE" else (self.statements, "DEALLOCATE")
        if is_all:
            registry.clear()
            return f"{tag} ALL"
        registry.remove(command.name, must_exist=True)
        return tag

    def _control_transaction(self, command: Command) -> str:
        transaction = self.transaction
        match command.kind:
            case "BEGIN" | "START TRANSACTION":
                transaction.begin()
                if level := command.isolation_level:
                    transaction.set("transaction_isolation", level, is_local=True)
            case "SAVEPOINT":
                transaction.save(command.name)
            case "RELEASE":
                transaction.release(command.name)
            case "ROLLBACK TO":
                transaction.roll_back_to(command.name)
                return "ROLLBACK"
            case _:
                commits = command.kind == "COMMIT" and not transaction.has_failed
                transaction.end(commits=commits)
                self.close_portals()
                return "COMMIT" if commits else "ROLLBACK"
        return command.kind

    def close_portals(self) -> None:
        self.portals.clear(keeps=lambda portal: portal.is_held)
