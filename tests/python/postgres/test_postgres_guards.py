"""Passwords, TLS and limits, and clients that break the protocol. None may harm the client beside it."""

import contextlib
import json
import signal
import socket
import ssl
import struct
import time
import urllib.error
import urllib.request

import psycopg
import pytest
import trustme

from processes import running, servers, serving_postgres
from wire import SYNC, TLS_REQUEST, Client, message, packet, parse, startup, summary

PASSWORD = "correct horse, 'battery'"
COUNT = "SELECT count(*) FROM sales"
LARGE = "SELECT repeat('x', 600) FROM range(90000)"
SLOW = "SELECT sum(hash(range)) FROM range(1000000000000)"


@pytest.fixture
def bystander(connection):
    """This client works before and after each test."""
    assert connection.execute(COUNT).fetchall() == [(3000,)]
    yield connection
    assert connection.execute(COUNT).fetchall() == [(3000,)]


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secrets"), trustme.CA()
    (folder / "password").write_text(f"\ufeff{PASSWORD}\r\nThis line is ignored.")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return folder


@pytest.fixture(scope="module")
def guarded(folders, secrets):
    files = {"--password-file": "password", "--tls-cert": "cert.pem", "--tls-key": "key.pem"}
    options = [part for option, name in files.items() for part in (option, secrets / name)]
    with servers(*folders, "--postgres", 0, *options) as (process, addresses):
        yield addresses
        process.terminate()
        assert process.communicate(timeout=30) == ("", "")


def fetch(url, context=None, body=None, **headers):
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(request, timeout=20) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def test_scram_without_tls(folders, secrets):
    with serving_postgres(folders[0], "--password-file", secrets / "password") as address:
        with psycopg.connect(address, password=PASSWORD, require_auth="scram-sha-256") as connection:
            for wrong in ("wrong", PASSWORD.upper(), PASSWORD[:-1]):
                with pytest.raises(psycopg.OperationalError, match="The password is wrong"):
                    psycopg.connect(address, password=wrong)
            assert connection.execute(COUNT).fetchall() == [(3000,)]
        for reply, sqlstate in [
            (message(b"Q", COUNT), "08P01"),
            (message(b"p", "PLAIN", bytes(4)), "28000"),
            (message(b"p", "SCRAM-SHA-256", struct.pack("!i", -1)), "08P01"),
            (message(b"p", "SCRAM-SHA-256", packet(b"n,,n=,r=abc")), "08P01"),
            (message(b"p", b"x" * 20_000), "54000"),
        ]:
            with Client(address, logs_in=False) as client:
                assert summary(client.ask(startup(), reply)) == f"R {sqlstate}"


@pytest.mark.parametrize("binding", ["require", "disable"])
def test_scram_within_tls(guarded, secrets, binding):
    options = {"sslmode": "verify-full", "sslrootcert": secrets / "ca.pem", "channel_binding": binding}
    with psycopg.connect(guarded["postgres"], password=PASSWORD, **options) as connection:
        assert len(connection.execute(LARGE).fetchall()) == 90_000
        connection.cancel_safe()
    with pytest.raises(psycopg.OperationalError, match="The password is wrong"):
        psycopg.connect(guarded["postgres"], password="wrong", **options)


def test_a_server_with_tls_takes_nothing_in_the_clear(guarded):
    with pytest.raises(psycopg.OperationalError, match="requires TLS"):
        psycopg.connect(guarded["postgres"], password=PASSWORD, sslmode="disable")
    with Client(guarded["postgres"], logs_in=False) as client:
        assert summary(client.ask(TLS_REQUEST + startup())) == "08P01"
    with pytest.raises(OSError):  # noqa: PT011
        fetch(guarded["url"].replace("https", "http"))


def test_http_takes_the_password_as_a_token_within_tls(guarded, secrets):
    url, context = guarded["url"], ssl.create_default_context(cafile=secrets / "ca.pem")
    with contextlib.ExitStack() as stack:
        for _ in range(10):  # These stall in their handshakes.
            stack.enter_context(Client(url, logs_in=False)).sendall(b"\x16\x03\x01\x02")
        assert [fetch(url + path, context)[0] for path in ("", "page/main.js", "api/info", "other")] == [
            200,
            200,
            401,
            401,
        ]
        for wrong in ("", "Bearer", "Bearer é", f"Basic {PASSWORD}", f"Bearer {PASSWORD}x"):
            assert fetch(url + "api/query", context, {"sql": "SELECT 1"}, Authorization=wrong)[0] == 401
        token = {"Authorization": f"Bearer {PASSWORD}"}
        status, body = fetch(url + "api/query", context, {"sql": LARGE + " " * 500_000}, **token)
        assert (status, json.loads(body)["rows"]) == (200, [["x" * 600]] * 90_000)
    info = json.loads(fetch(url + "api/info?cube=visits", context, **token)[1])
    assert (info["name"], info["cubes"], info["rows"]) == ("visits", ["sales.cube", "visits"], 500)
    answer = fetch(url + "api/query?cube=visits", context, {"sql": "SELECT count(*) FROM facts"}, **token)
    assert (json.loads(answer[1])["rows"], fetch(url + "api/info?cube=no", context, **token)[0]) == ([[500]], 404)


def test_beyond_loopback_postgres_needs_a_password_and_http_warns(folders, secrets, orefold):
    status, _, errors = orefold(f"cube serve {folders[0]} --host 0.0.0.0 --port 0 --postgres 0")
    assert (status, "--postgres needs --password-file" in errors) == (2, True)
    for options, warns in [([], True), (["--postgres", 0, "--password-file", secrets / "password"], False)]:
        with servers(folders[0], "--host", "0.0.0.0", *options) as (process, _):
            process.terminate()
            assert ("Warning: anyone who can reach" in process.communicate(timeout=30)[1]) == warns


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--password-file empty", "must be a password of 1 to 1,000"),
        ("--password-file accents", "printable ASCII"),
        ("--password-file missing", "missing"),
        ("--tls-key empty", "--tls-key needs --tls-cert"),
        ("--tls-cert empty", "a certificate and its unencrypted key"),
    ],
)
def test_unusable_secrets_are_refused(folders, orefold, tmp_path, options, words):
    (tmp_path / "empty").write_text("\nsecond line")
    (tmp_path / "accents").write_text("blåbær")
    status, _, errors = orefold(f"cube serve {folders[0]} --port 0 {options}")
    assert (status, words in errors, "blåbær" in errors) == (2, True, False)


@pytest.mark.parametrize(
    ("data", "replies"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "54000"),
        (packet(b""), "08P01"),
        (struct.pack("!I", 3), "08P01"),
        (startup(2 << 16), "0A000"),
        (startup()[:-1] + b"x", "08P01"),
        (startup(TimeZone="Nowhere"), "22023"),
    ],
)
def test_a_bad_start_is_refused(address, bystander, data, replies):
    with Client(address, logs_in=False) as client:
        assert summary(client.ask(data)) == replies


@pytest.mark.parametrize(
    ("data", "replies"),
    [
        (b"Q\x7f\xff\xff\xff", "54000"),
        (message(b"Q", " " * 3_000_000), "54000"),
        (b"Q\0\0\0\0", "08P01"),
        (message(b"?"), "08P01"),
        (message(b"Q", b"SELECT 1"), "08P01 Z"),
        (message(b"Q", b"SELECT '\xff'\0"), "22021 Z"),
        (message(b"P", "", "SELECT 1", b"\xff\xff") + SYNC, "08P01 Z"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_bad_message_is_refused(address, bystander, data, replies):
    with Client(address) as client:
        assert summary(client.ask(data)) == replies


def test_truncated_messages_and_vanishing_clients(address, bystander):
    whole = startup() + message(b"Q", COUNT)
    for length in range(len(whole)):
        with Client(address, logs_in=False) as client:
            client.sendall(whole[:length])
    with contextlib.ExitStack() as stack:
        for _ in range(10):  # More clients than may run at once stop reading in the middle of their results.
            client = stack.enter_context(Client(address))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(message(b"Q", LARGE.replace("90000", "30000")))
            assert [client.receive()[0] for _ in range(3)] == ["T", "D", "D"]
        assert bystander.execute(COUNT).fetchall() == [(3000,)]


def test_the_queries_of_vanished_clients_stop(folders):
    with serving_postgres(folders[0], "--timeout", 600) as address:
        for _ in range(12):
            with Client(address) as client:
                client.sendall(message(b"Q", SLOW))
        with psycopg.connect(address, options="-c statement_timeout=20s") as connection:
            assert connection.execute(COUNT).fetchall() == [(3000,)]


@pytest.mark.parametrize("logs_in", [False, True])
def test_a_flood_of_idle_connections_gives_way(address, bystander, logs_in):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(Client(address, logs_in=logs_in)) for _ in range(400)]
        assert summary(idle[0].ask()) == ("57P05" if logs_in else "")
        with psycopg.connect(address) as newcomer:
            assert newcomer.execute(COUNT).fetchall() == bystander.execute(COUNT).fetchall()


def test_a_session_cannot_hoard(address, bystander):
    with Client(address) as client:
        assert summary(client.ask(*(parse("SELECT 1", f"s{n}") for n in range(1001)), SYNC)) == "1 " * 1000 + "54000 Z"
        cursors = "".join(f"DECLARE c{n} CURSOR WITH HOLD FOR {LARGE};" for n in range(2))
        assert summary(client.ask(message(b"Q", cursors))) == "C 54000 Z"
        assert summary(client.ask(message(b"Q", "".join(f"SET a{n} = 1;" for n in range(100))))).endswith("C 54000 Z")
        assert summary(client.ask(message(b"Q", "BEGIN;" + "SAVEPOINT a;" * 1001))).endswith("C 54000 Z")


@pytest.mark.slow
def test_a_stalled_login_or_message_is_cut_off(address, bystander):
    with Client(address, logs_in=False) as first, Client(address) as second:
        started = time.monotonic()
        second.settimeout(60)
        assert (first.ask(startup()[:6]), round(time.monotonic() - started)) == ([], 10)
        assert (second.ask(b"Q\0\0"), round(time.monotonic() - started)) == ([], 40)


def test_a_signal_ends_it_with_queries_under_way(folders):
    with running("cube", "serve", folders[0], "--port", 0, "--postgres", 0, "--json", "--timeout", 600) as process:
        address = json.loads(process.stdout.readline())["postgres"]
        with Client(address) as busy, Client(address) as full, Client(address), Client(address, logs_in=False):
            busy.sendall(message(b"Q", SLOW))
            full.sendall(message(b"Q", LARGE))
            assert full.receive()[0] == "T"
            process.send_signal(signal.SIGINT)
            assert (*process.communicate(timeout=10), process.returncode) == ("", "", 0)
