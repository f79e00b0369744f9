"""Eight clients refresh a dashboard of twelve queries at the same moment, while the server follows a log."""

import contextlib
import datetime
import functools
import http.client
import itertools
import json
import math
import multiprocessing
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.jobs.files import generate

CLIENTS = 8
REFRESHES = 20  # There is one each second.
EARLIER_ROWS = 5_000_000
LINES_PER_SECOND = 10_000
DAYS = 7
DECLARATION = ["--dimensions", "ts:minute,country,customer,status", "--measures", "bytes,ms"]
COUNTRIES = ["US", "IN", "CN", "BR", "DE", "GB", "JP", "FR"]

# Each client leaves out a country of its own, and each refresh has other bounds, so no query is asked twice.
DAY = "ts >= {day} AND country <> {country}"
HOUR = "ts >= {hour} AND country <> {country}"
PLAIN = [
    f"SELECT count(*) AS n FROM {{table}} WHERE {DAY}",
    f"SELECT sum(bytes) AS bytes FROM {{table}} WHERE {DAY}",
    f"SELECT avg(ms) AS mean, max(ms) AS worst FROM {{table}} WHERE {DAY}",
    f"SELECT count(*) FILTER (WHERE status >= 500) / count(*) AS failed FROM {{table}} WHERE {DAY}",
    f"SELECT date_trunc('minute', ts) AS t, count(*) AS n FROM {{table}} WHERE {HOUR} GROUP BY 1 ORDER BY 1",
    f"SELECT date_trunc('hour', ts) AS t, status, count(*) AS n FROM {{table}} WHERE {DAY} GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT date_trunc('day', ts) AS t, sum(bytes) AS b FROM {table} WHERE country <> {country} AND ts >= {week} "
    "GROUP BY 1 ORDER BY 1",
    f"SELECT country, sum(bytes) AS b FROM {{table}} WHERE {DAY} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    f"SELECT customer, sum(bytes) AS b FROM {{table}} WHERE {HOUR} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    f"SELECT status, count(*) AS n FROM {{table}} WHERE {DAY} GROUP BY 1 ORDER BY 1",
    f"SELECT country, status, avg(ms) AS mean FROM {{table}} WHERE {DAY} GROUP BY 1, 2 ORDER BY 1, 2",
    f"SELECT count(DISTINCT customer) AS n FROM {{table}} WHERE {HOUR}",
]
WITH_DUCKDB = [
    *PLAIN[:10],
    f"SELECT status, count(*) / sum(count(*)) OVER () AS share FROM {{table}} WHERE {DAY} GROUP BY 1 ORDER BY 1",
    f"SELECT lower(country) AS c, count(*) AS n FROM {{table}} WHERE {DAY} GROUP BY 1 ORDER BY 1",
]

Ask = Callable[[str], list[Any]]


def _queries(dashboard: list[str], table: str, client: int, refresh: int) -> list[str]:
    end = datetime.datetime(2026, 1, 1 + DAYS) + datetime.timedelta(hours=-refresh // 2)
    ages = {"hour": 60 + refresh, "day": 60 * (24 + refresh), "week": 60 * (24 * 6 + refresh)}
    bounds = {name: f"'{end - datetime.timedelta(minutes=age)}'" for name, age in ages.items()}
    return [query.format(table=table, country=f"'{COUNTRIES[client]}'", **bounds) for query in dashboard]


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Ask]:
    if address.startswith("postgres"):
        import psycopg

        with psycopg.connect(address, autocommit=True) as connection:
            yield lambda query: connection.execute(query).fetchall()
        return
    with contextlib.closing(http.client.HTTPConnection(urllib.parse.urlsplit(address).netloc)) as web:

        def ask(query: str) -> list[Any]:
            web.request("POST", "/api/query", json.dumps({"sql": query}).encode(), {"Content-Type": "application/json"})
            return json.load(web.getresponse())["rows"]

        yield ask


def _refresh(ask: Ask, dashboards: list[list[str]], start: float) -> list[float]:
    """Gives the time from each refresh's moment to its last answer. The first one only warms up."""
    seconds = []
    for moment, queries in zip(itertools.count(start), dashboards, strict=False):
        time.sleep(max(moment - time.time(), 0))
        begun = min(time.time(), moment) if time.time() < moment + 0.5 else time.time()
        for query in queries:
            ask(query)
        seconds.append(time.time() - begun)
    return seconds[1:]


def _client(address: str, dashboard: list[str], start: float, client: int) -> list[float]:
    table = "log" if address.startswith("postgres") else "facts"
    with _connected(address) as ask:
        return _refresh(ask, [_queries(dashboard, table, client, each) for each in range(1 + REFRESHES)], start)


def _write(path: Path, lines: list[bytes], start: float) -> None:
    with path.open("ab", buffering=0) as file:
        for first in range(0, len(lines), LINES_PER_SECOND // 50):
            time.sleep(max(start + first / LINES_PER_SECOND - time.time(), 0))
            file.write(b"".join(lines[first : first + LINES_PER_SECOND // 50]))


def _agree(ours: list[Any], theirs: list[Any]) -> bool:
    pairs = zip(itertools.chain(*ours), itertools.chain(*theirs), strict=True)
    return all(math.isclose(one, other) if isinstance(other, float) else str(one) == str(other) for one, other in pairs)


def _in_words(seconds: list[list[float]]) -> str:
    median, late = 1000 * np.quantile(seconds, [0.5, 0.95])
    return f"{median:.0f} ms in the median, and {late:.0f} ms for the slowest twentieth"


def dashboards(run: Run, protocol: str, dashboard: list[str]) -> None:
    later_rows = LINES_PER_SECOND * (REFRESHES + 2)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        log, orefold = Path(name, "log.csv"), [sys.executable, "-m", "orefold", "cube"]
        generate(log, "cdn-log", "--rows", EARLIER_ROWS + later_rows, "--days", DAYS)
        lines = log.read_bytes().splitlines(keepends=True)
        log.write_bytes(b"".join(lines[:-later_rows]))
        subprocess.run(
            [*orefold, "build", "log.cube", log, "--quiet", *DECLARATION],
            cwd=name,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        options = ["--follow", log, "--port", "0", "--postgres", "0", "--json", "--quiet"]
        server = stack.enter_context(
            subprocess.Popen([*orefold, "serve", "log.cube", *options], cwd=name, stdout=subprocess.PIPE)
        )
        stack.callback(server.terminate)
        address = json.loads(server.stdout.readline())[protocol]
        with ProcessPoolExecutor(CLIENTS, multiprocessing.get_context("spawn")) as clients:
            list(clients.map(functools.partial(_client, address, [], -math.inf), range(CLIENTS)))
            seconds = clients.map(
                functools.partial(_client, address, dashboard, start := time.time() + 1), range(CLIENTS)
            )
            _write(log, lines[-later_rows:], start)
            seconds = list(seconds)
        show_target("Orefold", _in_words(seconds), "100 ms", np.median(seconds) <= 0.1)
        _beside_duckdb(run, log, address, dashboard)


def _beside_duckdb(run: Run, log: Path, address: str, dashboard: list[str]) -> None:
    """DuckDB has the rows in memory, follows no log, and needs no protocol."""
    peer = duckdb.connect(config={"threads": run.threads})
    peer.execute("CREATE TABLE facts AS FROM read_csv(?); ", [str(log)]).execute("CREATE VIEW log AS FROM facts")

    def client(start: float, number: int) -> list[float]:
        cursor, queries = peer.cursor(), [_queries(dashboard, "facts", number, each) for each in range(6)]
        return _refresh(lambda query: cursor.execute(query).fetchall(), queries, start)

    with ThreadPoolExecutor(CLIENTS) as clients:
        show("DuckDB", _in_words(list(clients.map(functools.partial(client, time.time() + 0.5), range(CLIENTS)))))
    queries = _queries(dashboard, "log" if address.startswith("postgres") else "facts", 0, 0)
    with _connected(address) as ask:
        run.check("the answers are DuckDB's", all(_agree(ask(each), peer.sql(each).fetchall()) for each in queries))


JOBS["dashboards"] = lambda run: dashboards(run, "postgres", PLAIN)
JOBS["dashboards-duckdb"] = lambda run: dashboards(run, "postgres", WITH_DUCKDB)
JOBS["dashboards-http"] = lambda run: dashboards(run, "url", PLAIN)
