"""This module has the cubes' read-only HTTP interface, and serves the pivot page."""

import contextlib
import dataclasses
import ipaddress
import json
import secrets
from collections.abc import Callable, Collection, Sequence
from typing import Any

import flask
import pyarrow as pa
from werkzeug.exceptions import BadRequest, HTTPException

from orefold._cube.text_results import with_plain_columns
from orefold._errors import Error, IncompleteDeclaration, InputError, LimitError
from orefold._json_values import in_whole_seconds, json_values
from orefold._live.limits import (
    MAX_REQUEST_BYTES,
    MAX_RESULT_BYTES,
    Cancelled,
    QueryLimits,
    TimedOut,
    require_few_bytes,
)
from orefold._live.served import ServedCube
from orefold._text.types import name_of

_VALUES_AT_ONCE = 1 << 15
_ARROW = "application/vnd.apache.arrow.stream"
_JSON = "application/json"
_STATUSES = {InputError: 400, LimitError: 422, Cancelled: 503, TimedOut: 504}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@dataclasses.dataclass(frozen=True)
class HttpGuards:
    """These say which hosts the server answers to, and which token it asks for."""

    host_names: Collection[str]  # Localhost and the loopback addresses are always allowed too.
    takes_addresses: bool  # Unlike a name, an address cannot be made to point here by a stranger.
    token: str | None = dataclasses.field(repr=False)


def _is_known(host: str, guards: HttpGuards) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(name).is_loopback or guards.takes_addresses:
            return True
    return name.lower() in ("localhost", *map(str.lower, guards.host_names))


def _asked_query() -> tuple[str, Any]:
    try:
        body = flask.request.get_json()
    except (BadRequest, RecursionError):
        body = None
    if not (isinstance(body, dict) and set(body) - {"params"} == {"sql"} and isinstance(body["sql"], str)):
        flask.abort(400, 'The body must be a JSON object such as {"sql": "SELECT count(*) FROM facts"}.')
    return body["sql"], body.get("params")


def _as_json(table: pa.Table, watch: Callable[[], None]) -> str:
    """Formats a result as JSON. Rows are lists, since two columns may have one name."""
    columns = [
        {"name": field.name, "type": name_of(field.type).replace("large_string", "text")} for field in table.schema
    ]
    parts, size = [], 0
    for batch in in_whole_seconds(table).to_batches(max_chunksize=1 + _VALUES_AT_ONCE // table.num_columns):
        watch()
        rows = zip(*map(json_values, batch.columns), strict=True)
        parts.append(", ".join(f"[{', '.join(row)}]" for row in rows))
        require_few_bytes(size := size + len(parts[-1]))
    return f'{{"columns": {json.dumps(columns)}, "rows": [{", ".join(filter(None, parts))}]}}'


def _as_arrow(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


class _Routes:
    """These are the handlers of the HTTP interface."""

    def __init__(self, cubes: Sequence[ServedCube], guards: HttpGuards, limits: QueryLimits) -> None:
        self._cubes, self._guards, self._limits = {each.name: each for each in cubes}, guards, limits

    def check_request(self) -> None:
        """The page's own files hold no data, and need no token."""
        request, token = flask.request, self._guards.token
        if not _is_known(host := request.headers.get("Host", ""), self._guards):
            flask.abort(403, f"This server does not answer to the host {host!r}. Start it with --allow-host NAME.")
        if token is not None and request.endpoint not in ("page", "static"):
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), token.encode()):
                flask.abort(401, "The password is missing or wrong. Send it as Authorization: Bearer PASSWORD.")

    def info(self) -> dict[str, Any]:
        served = self._asked_cube()
        with self._limits.enforced(flask.request.environ["waitress.client_disconnected"]):
            return {"name": served.name, "cubes": [*self._cubes], **served.cube.info(), "following": served.following()}

    def query(self) -> flask.Response:
        cube, (sql, params) = self._asked_cube().cube, _asked_query()
        with self._limits.enforced(flask.request.environ["waitress.client_disconnected"]) as watch:
            table = cube._sql(sql, MAX_RESULT_BYTES, params)
        watch()
        self._limits.require_small(table)
        if flask.request.accept_mimetypes.best_match([_JSON, _ARROW]) == _ARROW:
            return flask.Response(_as_arrow(table), mimetype=_ARROW)
        return flask.Response(_as_json(with_plain_columns(table), watch), mimetype=_JSON)

    def _asked_cube(self) -> ServedCube:
        name = flask.request.args.get("cube", next(iter(self._cubes)))
        if (served := self._cubes.get(name) or self._cubes.get(f"{name}.cube")) is None:
            flask.abort(404, f"There is no cube {name!r}. There are {', '.join(self._cubes)}.")
        return served


def _failure(error: Exception) -> tuple[dict[str, str], int, dict[str, str]]:
    if not isinstance(error, HTTPException):
        text = error.with_options if isinstance(error, IncompleteDeclaration) else str(error)
        return {"error": text}, next((_STATUSES[kind] for kind in _STATUSES if isinstance(error, kind)), 500), {}
    text = f"A request can have {MAX_REQUEST_BYTES:,} bytes at most." if error.code == 413 else str(error.description)
    return {"error": text}, error.code or 500, {"WWW-Authenticate": "Bearer"} if error.code == 401 else {}


def _guarded(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response


def application(cubes: Sequence[ServedCube], guards: HttpGuards, limits: QueryLimits) -> flask.Flask:
    app = flask.Flask(__name__, static_folder="page", static_url_path="/page")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    routes = _Routes(cubes, guards, limits)
    app.before_request(routes.check_request)
    app.after_request(_guarded)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/info", view_func=routes.info)
    app.add_url_rule("/api/query", view_func=routes.query, methods=["POST"])
    for kind in (HTTPException, Error):
        app.register_error_handler(kind, _failure)
    return app
