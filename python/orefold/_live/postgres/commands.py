"""This module tells a statement's kind, and takes apart those that are not queries."""

import re
from typing import NamedTuple

from orefold._errors import QueryError

_NAME = r'(?P<name>"(?:[^"]|"")++"|[\w$.]++)'
_LEVEL = "serializable|repeatable read|read (?:un)?committed"
_MODES = f"(?P<modes>(?: ?,? ?(?:isolation level (?:{_LEVEL})|read (?:only|write)|(?:not )?deferrable))*+)"
_WORK = "(?: (?:work|transaction))?"
_FORWARD = r"(?:(?:next|forward) )?(?:(?P<count>all|\d{1,18}) )?(?:(?:from|in) )?"
_FORMS = {
    "BEGIN": f"begin{_WORK}{_MODES}",
    "START TRANSACTION": f"start transaction{_MODES}",
    "COMMIT": f"(?:commit|end){_WORK}",
    "ROLLBACK": f"(?:rollback|abort){_WORK}",
    "ROLLBACK TO": f"rollback{_WORK} to (?:savepoint )?{_NAME}",
    "SAVEPOINT": f"savepoint {_NAME}",
    "RELEASE": f"release (?:savepoint )?{_NAME}",
    "SET TRANSACTION": f"set (?P<session>session characteristics as )?(?:local )?transaction{_MODES}",
    "SET": f"set (?:session |(?P<local>local ))?(?:(?P<words>time zone|names|schema)\\b|{_NAME} ?(?:to\\b|=))"
    "(?P<value>.+)",
    "RESET": f"reset (?:(?P<words>time zone)|{_NAME})",
    "SHOW": f"show (?:(?P<words>time zone|transaction isolation level|session authorization)|{_NAME})",
    "DISCARD": "discard (?P<name>all|plans|sequences|temp|temporary)",
    "UNLISTEN": r"unlisten ?\*",
    "DEALLOCATE": f"deallocate (?:prepare )?{_NAME}",
    "DECLARE": f"declare {_NAME} (?P<binary>binary )?(?:(?:a|in)sensitive )?(?:no scroll )?cursor "
    "(?:without hold |(?P<hold>with hold ))?for\\b(?P<query>.+)",
    "FETCH": f"fetch {_FORWARD}{_NAME}",
    "MOVE": f"move {_FORWARD}{_NAME}",
    "CLOSE": f"close {_NAME}",
    "COPY": r"copy ?\((?P<query>.+)\) ?to stdout (?:with ?)?(?:binary|\( ?format '?binary'? ?\))",
}
_PATTERNS = {
    kind: re.compile(form.replace(" ?", r"\s*+").replace(" ", r"\s++"), re.IGNORECASE | re.DOTALL)
    for kind, form in _FORMS.items()
}
_START = re.compile(r"(?:\s++|--[^\n]*+|/\*.*?\*/)*+(?P<word>[a-z]*)", re.IGNORECASE | re.DOTALL)
_COMMENTS = re.compile(r"""('[^']*+'|"[^"]*+")|--[^\n]*+|/\*.*?(?:\*/|$)""", re.DOTALL)
_VARIABLES = {"time zone": "timezone", "names": "client_encoding", "schema": "search_path"}
_VARIABLES |= {"transaction isolation level": "transaction_isolation", "session authorization": "session_authorization"}

_COMMAND_WORDS = {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "set", "reset"}
_COMMAND_WORDS |= {"show", "discard", "unlisten", "deallocate", "declare", "fetch", "move", "close", "copy"}
_COMMAND_WORDS |= {"call", "do", "execute", "explain", "listen", "lock", "notify", "prepare"}
_WRITING_WORDS = {"alter", "analyze", "comment", "create", "delete", "drop", "grant", "insert", "merge", "refresh"}
_WRITING_WORDS |= {"reindex", "revoke", "truncate", "update", "vacuum"}
_SUPPORTED_FORMS = {
    "copy": "COPY takes only the form COPY (query) TO STDOUT (FORMAT binary). For a file, use psql --csv.",
    **dict.fromkeys(["declare", "fetch", "move"], "A cursor can only go forward."),
}


class Command(NamedTuple):
    """A command is a statement of some kind, with the parts that its pattern names."""

    kind: str
    parts: dict[str, str]

    @property
    def gives_rows(self) -> bool:
        return self.kind in ("SELECT", "SHOW", "FETCH")

    @property
    def name(self) -> str:
        """Returns the variable, savepoint, statement or cursor that is meant."""
        if words := self.parts.get("words"):
            return _VARIABLES[" ".join(words.lower().split())]
        name = self.parts["name"]
        return name[1:-1].replace('""', '"') if name.startswith('"') else name.lower()

    @property
    def value(self) -> str | None:
        """Returns the value of a SET, or `None` for the default."""
        text = self.parts["value"].strip()
        if text.lower() in ("default", "local"):
            return None
        return re.sub(r"'((?:[^']|'')*+)'", lambda quoted: quoted[1].replace("''", "'"), text)

    @property
    def isolation_level(self) -> str | None:
        modes = " ".join(self.parts["modes"].lower().split())
        level = re.search(_LEVEL, modes)
        return level[0] if level else None


def command_in(text: str) -> Command:
    """Returns a command of the kind `SELECT` for whatever the cube should parse, and `EMPTY` for only comments."""
    start = _START.match(text)
    assert start is not None
    word, rest = start["word"].lower(), text[start.start("word") :]
    if word in _WRITING_WORDS:
        raise QueryError(f"This server is read-only, so it cannot run {word.upper()}.", "25006")
    if word not in _COMMAND_WORDS:
        return Command("SELECT", {"query": text}) if rest else Command("EMPTY", {})
    if word not in ("declare", "copy"):
        rest = _COMMENTS.sub(lambda found: found[1] or " ", rest).rstrip()
    for kind, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(rest):
            return Command(kind, found.groupdict(""))
    raise QueryError(_SUPPORTED_FORMS.get(word, f"This server does not support this {word.upper()} statement."))
