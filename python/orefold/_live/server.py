"""This module has a cube's read-only HTTP interface, and serves its pivot page."""

import contextlib
import dataclasses
import ipaddress
import json
import time
from collections.abc import Callable, Collection
from typing import Any

import flask
import pyarrow as pa
from werkzeug.exceptions import BadRequest, HTTPException

from orefold._config import changed_settings, current_settings
from orefold._cube.cube import Cube
from orefold._cube.text_results import with_plain_columns
from orefold._errors import Error, InputError, LimitError
from orefold._json_values import in_whole_seconds, json_values
from orefold._text.types import name_of

MAX_REQUEST_BYTES = 1 << 20
MAX_RESULT_BYTES = 64 << 20

_VALUES_AT_ONCE = 1 << 15
_ARROW = "application/vnd.apache.arrow.stream"
_JSON = "application/json"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@dataclasses.dataclass(frozen=True)
class ServerSettings:
    """These settings say which hosts the server answers to, and limit its queries."""

    host_names: Collection[str]  # Localhost and the loopback addresses are always allowed too.
    takes_addresses: bool  # Unlike a name, an address cannot be made to point here by a stranger.
    max_rows: int
    timeout: float  # It is in seconds.


def _is_known(host: str, settings: ServerSettings) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(name).is_loopback or settings.takes_addresses:
            return True
    return name.lower() in ("localhost", *map(str.lower, settings.host_names))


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
        _require_small(size := size + len(parts[-1]))
    return f'{{"columns": {json.dumps(columns)}, "rows": [{", ".join(filter(None, parts))}]}}'


def _require_small(size: int) -> None:
    if size > MAX_RESULT_BYTES:
        flask.abort(422, f"The result is over {MAX_RESULT_BYTES >> 20} MiB, which is the limit. Add LIMIT.")


def _as_arrow(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


class _Routes:
    """These are the handlers of the HTTP interface."""

    def __init__(
        self, cube: Cube, name: str, settings: ServerSettings, following: Callable[[], dict[str, Any] | None]
    ) -> None:
        self._cube, self._name, self._server_settings, self._following = cube, name, settings, following
        self._settings = vars(current_settings()) | {"progress": False}  # The server's threads start with no settings.

    def check_host(self) -> None:
        host = flask.request.headers.get("Host", "")
        if not _is_known(host, self._server_settings):
            flask.abort(403, f"This server does not answer to the host {host!r}. Start it with --allow-host NAME.")

    def info(self) -> dict[str, Any]:
        with changed_settings(**self._settings):
            return {"name": self._name, **self._cube.info(), "following": self._following()}

    def query(self) -> flask.Response:
        (sql, params), deadline = _asked_query(), time.monotonic() + self._server_settings.timeout
        is_disconnected = flask.request.environ["waitress.client_disconnected"]

        def watch(*_progress: Any) -> None:
            if is_disconnected():
                flask.abort(503, "The connection was closed.")
            if time.monotonic() > deadline:
                flask.abort(
                    504, f"The query took over {self._server_settings.timeout:g} s, which is the limit (--timeout)."
                )

        with changed_settings(**self._settings | {"watch": watch}):
            table = self._cube._sql(sql, MAX_RESULT_BYTES, params)
        watch()
        if len(table) > self._server_settings.max_rows:
            flask.abort(
                422,
                f"The result has {len(table):,} rows, and the limit is {self._server_settings.max_rows:,} "
                "(--max-rows). Add LIMIT.",
            )
        _require_small(table.nbytes)
        if flask.request.accept_mimetypes.best_match([_JSON, _ARROW]) == _ARROW:
            return flask.Response(_as_arrow(table), mimetype=_ARROW)
        return flask.Response(_as_json(with_plain_columns(table), watch), mimetype=_JSON)


def _failure(error: Exception) -> tuple[dict[str, str], int]:
    if isinstance(error, HTTPException):
        too_long = f"A request can have {MAX_REQUEST_BYTES:,} bytes at most."
        return {"error": too_long if error.code == 413 else str(error.description)}, error.code or 500
    return {"error": str(error)}, 400 if isinstance(error, InputError) else 422 if isinstance(
        error, LimitError
    ) else 500


def _guarded(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response


def application(
    cube: Cube, name: str, settings: ServerSettings, following: Callable[[], dict[str, Any] | None]
) -> flask.Flask:
    app = flask.Flask(__name__, static_folder="page", static_url_path="/page")
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    routes = _Routes(cube, name, settings, following)
    app.before_request(routes.check_host)
    app.after_request(_guarded)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/info", view_func=routes.info)
    app.add_url_rule("/api/query", view_func=routes.query, methods=["POST"])
    for kind in (HTTPException, Error):
        app.register_error_handler(kind, _failure)
    return app
