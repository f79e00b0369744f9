"""This module keeps a session's transaction. Nothing can be written, so it holds only settings and snapshots."""

from typing import NamedTuple

from orefold import _core
from orefold._errors import QueryError
from orefold._live.postgres.errors import LIMIT_EXCEEDED
from orefold._live.postgres.variables import Variables

MAX_SAVEPOINTS = 1000


class _Savepoint(NamedTuple):
    """A savepoint holds the variables as they were, with and without the changes of SET LOCAL."""

    name: str | None  # The start of the transaction has none.
    values: dict[str, str]
    lasting: dict[str, str]


class Transaction:
    """This is the state between BEGIN and its end. It is open while it has a savepoint."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._savepoints: list[_Savepoint] = []
        self._lasting: dict[str, str] = {}  # COMMIT leaves the variables so.
        self.has_failed = False
        self.snapshots: dict[str, _core.Snapshot] | None = None  # With repeatable reads, these are the first read.

    @property
    def is_open(self) -> bool:
        return bool(self._savepoints)

    @property
    def status(self) -> bytes:
        return b"E" if self.has_failed else b"T" if self._savepoints else b"I"

    @property
    def repeats_reads(self) -> bool:
        return self.is_open and self._variables.get("transaction_isolation") in ("repeatable read", "serializable")

    def begin(self) -> None:
        if not self.is_open:
            self._lasting = self._variables.values
            self._savepoints = [_Savepoint(None, self._lasting, self._lasting)]
            self.set("transaction_isolation", self._variables.get("default_transaction_isolation"), is_local=True)

    def end(self, *, commits: bool) -> None:
        if self.is_open:
            self._variables.values = self._lasting if commits else self._savepoints[0].values
        self._savepoints, self.has_failed, self.snapshots = [], False, None

    def fail(self) -> None:
        if self.is_open:
            _, self._variables.values, self._lasting = self._savepoints[-1]
            self.has_failed = True

    def set(self, name: str, value: str | None, *, is_local: bool) -> None:
        if self.is_open or not is_local:
            self._variables.set(name, value)
        if not is_local:
            self._lasting = self._lasting | {name.lower(): self._variables.values[name.lower()]}

    def reset_all(self) -> None:
        self._variables.reset_all()
        self._lasting = self._variables.values

    def save(self, name: str) -> None:
        self._require_open()
        if len(self._savepoints) > MAX_SAVEPOINTS:
            raise QueryError(f"A transaction can have {MAX_SAVEPOINTS:,} savepoints at most.", LIMIT_EXCEEDED)
        self._savepoints.append(_Savepoint(name, self._variables.values, self._lasting))

    def release(self, name: str) -> None:
        del self._savepoints[self._position_of(name) :]

    def roll_back_to(self, name: str) -> None:
        del self._savepoints[self._position_of(name) + 1 :]
        _, self._variables.values, self._lasting = self._savepoints[-1]
        self.has_failed = False

    def _position_of(self, name: str) -> int:
        self._require_open()
        positions = [position for position, each in enumerate(self._savepoints) if each.name == name]
        if not positions:
            raise QueryError(f"There is no savepoint {name!r}.", "3B001")
        return positions[-1]

    def _require_open(self) -> None:
        if not self.is_open:
            raise QueryError("Savepoints need a transaction. Start one with BEGIN.", "25P01")
