"""This command serves cubes over HTTP and over PostgreSQL's protocol."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._cli.live import FollowOptions, in_words, stopping
from orefold._errors import InputError

if TYPE_CHECKING:
    from orefold._live.served import ServedCube

# Python handles a signal only when the main thread runs, and one that reaches another thread does not wake it.
_SIGNAL_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class ServerOptions:
    """These options say where the servers listen, who may use them, and how much."""

    host: Annotated[str, typer.Option(metavar="ADDRESS", help="To listen on.")] = "127.0.0.1"
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="For HTTP. 0 takes a free one.")] = 8000
    postgres: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Answer PostgreSQL's clients there too.")
    ] = None
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its first line is the password that every client needs.")
    ] = None
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate in PEM. Every client must then use TLS.")
    ] = None
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key, if that is in another file.")] = None
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A further name for HTTP.")] = None
    max_rows: Annotated[int, typer.Option(min=1, metavar="N", help="The most rows in a result.")] = 100_000
    timeout: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="The most time for a query.")] = 10


class _Servers:
    """The servers have their ports and their password before a cube is opened or made."""

    def __init__(self, given: ServerOptions) -> None:
        from orefold._live.access import read_access
        from orefold._live.listening import Listener

        self._options = given
        self._access = read_access(given.password_file, given.tls_cert, given.tls_key)
        self._http = Listener(given.host, given.port, "--port")
        is_open_to_all = not self._http.is_local and self._access.password is None
        if is_open_to_all and given.postgres is not None:
            raise InputError(f"--host {given.host} is beyond loopback, so --postgres needs --password-file.")
        if is_open_to_all:
            print(
                f"Warning: anyone who can reach {self._http.address} can query. Add --password-file.", file=sys.stderr
            )
        self._postgres = None if given.postgres is None else Listener(given.host, given.postgres, "--postgres")

    @contextlib.contextmanager
    def running(self, cubes: Sequence["ServedCube"]) -> Iterator[dict[str, str]]:
        """Yields the addresses."""
        from orefold._live.http_routes import HttpGuards, application
        from orefold._live.http_server import serving_http
        from orefold._live.limits import QueryLimits

        given, access = self._options, self._access
        limits = QueryLimits(given.max_rows, given.timeout)
        guards = HttpGuards([given.host, *(given.allow_host or [])], not self._http.is_local, access.password)
        addresses = {"url": f"{'https' if access.tls else 'http'}://{self._http.address}/"}
        with contextlib.ExitStack() as stack:
            stack.enter_context(serving_http(self._http, application(cubes, guards, limits), access.tls))
            if self._postgres:
                from orefold._live.postgres.server import serving_postgres

                stack.enter_context(serving_postgres(self._postgres, cubes, access, limits))
                addresses["postgres"] = f"postgresql://{self._postgres.address}/orefold"
            yield addresses


@with_groups
def serve(
    folders: Annotated[list[Path], typer.Argument(metavar="CUBE...", help="The cubes' folders.")],
    follow: Annotated[
        str | None, typer.Option(metavar="FILE", help="Add its lines to the first cube, as append --follow does.")
    ] = None,
    *,
    server: ServerOptions,
    following: FollowOptions,
    parsing: options.ParseOptions,
    running: options.RunOptions,
) -> None:
    """Serve a pivot page, HTTP and PostgreSQL's protocol, read-only. It runs until Ctrl-C."""
    from orefold._live.served import ServedCube, names_of

    if follow is None:
        following.require_unused()
        if parsing != options.ParseOptions():
            raise InputError("The options for reading a file are for --follow.")
    names, servers = names_of(folders), _Servers(server)
    with running.config(), stopping() as stop:
        cubes = [
            ServedCube(name, orefold.Cube.open(folder, following.device))
            for name, folder in [*zip(names, folders, strict=True)][1 if follow else 0 :]
        ]
        follower = None
        if follow:
            cube, follower = following.start(folders[0], follow, parsing, running, stop)
            cubes.insert(0, ServedCube(names[0], cube, follower.status))
        with servers.running(cubes) as addresses:
            in_a_line = f"Serving {', '.join(map(str, folders))} at {' and '.join(addresses.values())}"
            print(json.dumps(addresses) if running.as_json else in_a_line, flush=True)
            if follower:
                follower.run(stop)
                running.note(in_words(follower.counts()))
            while not stop.wait(_SIGNAL_SECONDS):
                pass
