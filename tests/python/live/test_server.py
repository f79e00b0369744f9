import contextlib
import http.client
import json
import os
import re
import signal
import socket
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import orefold as of
from processes import running, serving, wait_until

ARROW = "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "sales.cube"
    rows = {"shop": ["a", "<b>", None, "a"], "day": [1, 2, 3, 4], "n": [2**62, 1, 2, 2**62], "x": [0.5, np.nan, 1, 1]}
    of.Cube.build(rows, ["shop", "day"], ["n", "x"], path)
    return path


def asker(url):
    address = urllib.parse.urlsplit(url)

    def ask(method, path, body=None, **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port, timeout=20)
        body = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        with connection.getresponse() as response:
            content = response.read()
        connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        return response.status, json.loads(content) if is_json else content, response.headers

    ask.address = address
    return ask


@pytest.fixture(scope="module")
def ask(folder):
    with serving(folder, "--max-rows", 3, "--allow-host", "Cubes.test") as url:
        yield asker(url)


def test_it_listens_on_loopback_and_describes_the_cube(ask, folder):
    assert ask.address.hostname == "127.0.0.1"
    assert ask("GET", "/api/info")[:2] == (
        200,
        {"name": "sales.cube", "cubes": ["sales.cube"], "following": None, **of.Cube.open(folder).info()},
    )


def test_a_query_as_json_and_as_arrow(ask, folder):
    sql = "SELECT shop, sum(n) AS s, sum(x) AS s FROM facts GROUP BY shop ORDER BY shop"
    status, answer, _ = ask("POST", "/api/query", {"sql": sql})
    assert (status, answer["rows"]) == (200, [["<b>", 1, "NaN"], ["a", 2**63, 1.5], [None, 2, 1]])
    assert answer["columns"] == [
        {"name": "shop", "type": "text"},
        {"name": "s", "type": "decimal(0)"},
        {"name": "s", "type": "float"},
    ]
    sql = "SELECT shop, count(*) FROM facts GROUP BY shop"
    assert pa.ipc.open_stream(ask("POST", "/api/query", {"sql": sql}, Accept=ARROW)[1]).read_all() == of.Cube.open(
        folder
    ).sql(sql)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/api/query", {"sql": "SELECT shoop FROM facts"}, 400, "shop"),
        ("POST", "/api/query", {"sql": "DELETE FROM facts"}, 400, "SELECT"),
        ("POST", "/api/query", {"sql": "\ud800"}, 400, "Unicode"),
        ("POST", "/api/query", {"query": "SELECT 1"}, 400, "must be a JSON object"),
        ("POST", "/api/query", "{", 400, "must be a JSON object"),
        ("POST", "/api/query", "[" * 100_000, 400, "must be a JSON object"),
        ("POST", "/api/query", {"sql": "SELECT day FROM facts GROUP BY day"}, 422, "4 rows, and the limit is 3"),
        ("POST", "/api/query", {"sql": " " * (1 << 20)}, 413, "1,048,576 bytes at most"),
        ("GET", "/api/query", None, 405, "not allowed"),
        ("PUT", "/api/info", {}, 405, "not allowed"),
        ("GET", "/page/../http_server.py", None, 404, "not found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(ask, method, path, body, status, words):
    found, answer, _ = ask(method, path, body)
    assert found == status
    assert words in answer["error"]


def test_a_form_of_another_site_cannot_post(ask):
    assert ask("POST", "/api/query", {"sql": "SELECT count(*) FROM facts"}, **{"Content-Type": "text/plain"})[0] == 415


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "127.0.0.1", "[::1]:80", "cubes.TEST")),
        *((host, 403) for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "192.0.2.1", "")),
    ],
)
def test_the_host_header_is_checked(ask, host, status):
    assert [ask("GET", path, Host=host)[0] for path in ("/", "/api/info", "/page/main.js")] == [status] * 3


def test_the_page_may_load_only_from_its_server(ask):
    assert "default-src 'self'" in ask("GET", "/")[2]["Content-Security-Policy"]


def test_a_slow_query_is_cut_off(tmp_path):
    columns = {f"d{number}": np.random.default_rng(number).integers(4, size=300_000) for number in range(12)}
    of.Cube.build(columns, list(columns), [], tmp_path / "wide", rollups=None)
    with serving(tmp_path / "wide", "--timeout", 0.2) as url:
        slow = f"SELECT count(*) FROM facts GROUP BY CUBE ({', '.join(columns)})"
        assert asker(url)("POST", "/api/query", {"sql": slow})[:2] == (
            504,
            {"error": "The query took over 0.2 s, which is the limit (--timeout)."},
        )
        wide = f"SELECT {', '.join(['d0 / 7'] * 60)} FROM facts GROUP BY {', '.join(list(columns)[:8])}"
        assert asker(url)("POST", "/api/query", {"sql": wide})[0] == 504  # Writing the JSON counts too.
        assert asker(url)("GET", "/api/info")[0] == 200


@pytest.mark.parametrize("choose_thread", [min, max])
def test_ctrl_c_ends_it_quietly(folder, choose_thread):
    with running("cube", "serve", folder, "--port", 0, "--json") as process:
        assert asker(json.loads(process.stdout.readline())["url"])("GET", "/api/info")[0] == 200
        threads = [int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()]
        os.kill(choose_thread(threads), signal.SIGINT)  # The system may hand a signal to any thread.
        assert (*process.communicate(timeout=30), process.returncode) == ("", "", 0)


@pytest.fixture(scope="module")
def slow_folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("slow") / "slow.cube"
    columns = {f"d{number}": np.random.default_rng(number).integers(4, size=100_000) for number in range(12)}
    of.Cube.build(columns | {"text": ["x" * 500_000, *[""] * 99_999]}, [*columns, "text"], [], path, rollups=None)
    return path


SLOW_QUERIES = {
    "like": f"SELECT count(*) FROM facts WHERE text LIKE '%{'x' * 200_000}y'",
    "sets": f"SELECT count(*) FROM facts GROUP BY CUBE ({', '.join(f'd{n}' for n in range(12))}) ORDER BY 1 LIMIT 1",
}


def cpu_seconds(process):
    """It works until the process has been waited for."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_a_huge_like_is_cut_off(slow_folder):
    with serving(slow_folder, "--timeout", 0.2) as url:
        assert asker(url)("POST", "/api/query", {"sql": SLOW_QUERIES["like"]})[0] == 504


@pytest.mark.parametrize(("number", "query"), [(signal.SIGINT, "like"), (signal.SIGTERM, "sets")])
def test_a_signal_cancels_slow_queries(slow_folder, number, query):
    with (
        running("cube", "serve", slow_folder, "--port", 0, "--json", "--timeout", 600) as process,
        contextlib.ExitStack() as stack,
    ):
        address = urllib.parse.urlsplit(json.loads(process.stdout.readline())["url"])
        idle = cpu_seconds(process)
        for _ in range(6):  # Two of them wait for a thread.
            connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(address.netloc)))
            body = json.dumps({"sql": SLOW_QUERIES[query]})
            connection.request("POST", "/api/query", body, {"Content-Type": "application/json"})
        wait_until(lambda: cpu_seconds(process) > idle + 0.3)
        process.send_signal(number)
        started = time.monotonic()
        assert (*process.communicate(timeout=30), process.returncode) == ("", "", 0)
        assert time.monotonic() - started < 4  # This allows for busy cores.


def peak_memory(process):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def test_a_huge_result_is_refused_before_it_takes_the_memory(tmp_path):
    of.Cube.build({"k": range(90_000)}, ["k"], [], tmp_path)
    text = f"SELECT k, '{'w' * 10_000}' AS wide FROM facts GROUP BY k"
    numbers = f"SELECT {', '.join(['k'] * 1000)} FROM facts GROUP BY k"
    distinct = text.replace("SELECT k", "SELECT DISTINCT k + count(*)")
    with running("cube", "serve", tmp_path, "--port", 0, "--json") as process:
        ask = asker(json.loads(process.stdout.readline())["url"])
        for ending in ("ORDER BY k DESC LIMIT 1", "ORDER BY k OFFSET 89999", "OFFSET 89999"):
            assert ask("POST", "/api/query", {"sql": f"{text} {ending}"})[1]["rows"] == [[89_999, "w" * 10_000]]
        before = peak_memory(process)
        for sql in (text, f"{text} ORDER BY k DESC LIMIT 80000", numbers, f"{numbers} ORDER BY k", distinct):
            assert ask("POST", "/api/query", {"sql": sql})[:2] == (
                422,
                {"error": "The result is over 64 MiB, which is the limit. Add LIMIT."},
            )
        assert peak_memory(process) - before < 400e6  # Each result would have 700 MB or more.


def test_idle_connections_give_way(ask):
    address = (ask.address.hostname, ask.address.port)
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address, timeout=20)) for _ in range(700)]
        for connection in idle[-300::2]:
            connection.sendall(b"GET /api/info HTTP/1.1\r\nHost: localhost\r\n")
        assert ask("POST", "/api/query", {"sql": "SELECT count(*) FROM facts"})[1]["rows"] == [[4]]
        assert idle[0].recv(1) == b""
        idle[-2].sendall(b"\r\n")
        assert idle[-2].recv(12) == b"HTTP/1.1 200"


def test_a_port_in_use_and_options_without_a_file(ask, folder, orefold):
    status, _, errors = orefold(f"cube serve {folder} --port {ask.address.port}")
    assert (status, "Choose another --host or --port" in errors) == (2, True)
    assert "are for --follow" in orefold(f"cube serve {folder} --decimal ,")[2]


def test_a_query_that_needs_duckdb_takes_parameters_and_gives_lists_as_text(ask):
    sql = "SELECT upper(shop), [count(*), 0], rank() OVER (ORDER BY shop) FROM facts WHERE day <= ?"
    sql += " GROUP BY shop ORDER BY 3"
    assert ask("POST", "/api/query", {"sql": sql, "params": [2]})[1]["rows"] == [
        ["<B>", "[1, 0]", 1],
        ["A", "[1, 0]", 2],
    ]
    assert ask("POST", "/api/query", {"sql": sql, "params": 2})[0] == 400
    assert ask("POST", "/api/query", {"sql": sql, "params": [{"a": 1}]})[0] == 400


def test_the_limits_cover_duckdbs_part(folder):
    with serving(folder, "--timeout", 2, "--max-rows", 1000, "--memory-limit", "200MB") as url:
        for sql, status in [
            ("SELECT sum(hash(range)) FROM range(1000000000000)", 504),
            ("SELECT levenshtein(repeat('a', 500000), repeat('b', 500000 + count(*))) FROM facts", 504),
            ("SELECT * FROM range(1000000000000)", 422),
            ("SELECT repeat('w', 100000) FROM range(1000)", 422),
            ("SELECT length(repeat('w', 4000000000))", 422),
            ("SELECT count(*), rank() OVER () FROM facts", 200),
        ]:
            started = time.monotonic()
            assert asker(url)("POST", "/api/query", {"sql": sql})[0] == status, sql
            assert time.monotonic() - started < 6
