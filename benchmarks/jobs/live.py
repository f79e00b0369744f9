"""A cube that follows a busy log while it is queried, and is killed halfway."""

import contextlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.jobs.files import generate

LINES_PER_SECOND = 100_000
WRITES_PER_SECOND = 50
SECONDS = 60
POLL_SECONDS = 0.3  # As the page does.
DECLARATION = ["--dimensions", "ts:hour,country,customer,status", "--measures", "bytes,stddev(ms)"]
PIVOT = (
    "SELECT country, status, count(*), sum(bytes) FROM facts GROUP BY CUBE (country, status) ORDER BY country, status"
)


class Server:
    def __init__(self, folder: Path) -> None:
        command = ["orefold", "cube", "serve", "log.cube", "--follow", "log.csv", "--port", "0", "--json", "--quiet"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", *command, *DECLARATION], cwd=folder, stdout=subprocess.PIPE
        )
        self._url = json.loads(self.process.stdout.readline())["url"]

    def totals(self) -> list[int]:
        """Rows and bytes, by the two requests of a page's refresh."""
        urllib.request.urlopen(f"{self._url}api/info").close()
        body, headers = json.dumps({"sql": PIVOT}).encode(), {"Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(f"{self._url}api/query", body, headers)) as response:
            return json.load(response)["rows"][-1][2:]

    def resident_bytes(self) -> int:
        return 1024 * int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def _write(path: Path, pieces: list[bytes], started: float) -> list[float]:
    """Gives the time at which each piece was written. They end in the middle of a line."""
    times = []
    with path.open("ab", buffering=0) as file:
        for number, piece in enumerate(pieces):
            time.sleep(max(started + number / WRITES_PER_SECOND - time.monotonic(), 0))
            file.write(piece)
            times.append(time.monotonic())
    return times


def _watch(server: Server, until: float, rows: int) -> list[tuple[float, int, int]]:
    """When each answer came, its rows, and the server's memory."""
    seen: list[tuple[float, int, int]] = []
    while time.monotonic() < until and not (seen and seen[-1][1] == rows):
        count = server.totals()[0]
        seen.append((time.monotonic(), count, server.resident_bytes()))
        time.sleep(POLL_SECONDS)
    return seen


def _ages(seen: list[tuple[float, int, int]], written: list[float], lines_after: Any) -> list[float]:
    """When an answer comes, of the oldest row that the one before it lacked."""
    pairs = itertools.pairwise(seen)
    return [now - written[np.searchsorted(lines_after, count, "right")] for (_, count, _), (now, _, _) in pairs]


def follow(run: Run, seconds: int, is_killed: bool) -> None:
    rows = LINES_PER_SECOND * seconds
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as servers:
        folder = Path(name)
        generate(folder / "all.csv", "cdn-log", "--rows", rows, "--days", 1)
        text = (folder / "all.csv").read_bytes()
        cuts = np.linspace(0, len(text), seconds * WRITES_PER_SECOND + 1).astype(int)
        first, *pieces = (text[start:end] for start, end in itertools.pairwise(cuts))
        lines_after = first.count(b"\n") - 1 + np.cumsum([piece.count(b"\n") for piece in pieces])
        (folder / "log.csv").write_bytes(first)
        servers.callback((server := Server(folder)).kill)
        started = time.monotonic()
        writing = pool.submit(_write, folder / "log.csv", pieces, started)
        lives = []
        if is_killed:
            lives.append(_watch(server, started + seconds / 2, rows))
            server.kill()
            servers.callback((server := Server(folder)).kill)
        lives.append(_watch(server, started + 2 * seconds, rows))
        totals, written = server.totals(), writing.result()
        expected = [rows, pc.sum(pyarrow.csv.read_csv(folder / "all.csv")["bytes"]).as_py()]
    show("written", f"{rows:,} lines in {written[-1] - started:.1f} s")
    ages = _ages(lives[0], written, lines_after)
    show_target(
        "a row's wait", f"{np.median(ages):.2f} s in the median, {max(ages):.2f} s at most", "2 s", max(ages) <= 2
    )
    if is_killed:
        later = _ages(lives[1], written, lines_after)
        caught_up = next(now for (now, _, _), age in zip(lives[1][1:], later, strict=True) if age < 2)
        show("after the kill", f"current again after {caught_up - lives[0][-1][0]:.1f} s")
    memory = np.array_split([size / 1e6 for life in lives for _, _, size in life], 6)
    show("memory by sixths", ", ".join(f"{part.max():.0f}" for part in memory) + " MB")
    run.check("the totals are exact", totals == expected)


JOBS["live"] = lambda run: follow(run, SECONDS, is_killed=False)
JOBS["live-killed"] = lambda run: follow(run, SECONDS, is_killed=True)
