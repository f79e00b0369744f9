"""A log file, with a cube that follows it."""

import gzip
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import orefold as of
from orefold._live import follower, log_files, log_folder
from orefold._sources.expressions import Expressions
from orefold._text.options import TextOptions
from processes import wait_until

HEADER = "k,n\n"


def lines(first, last):
    return "".join(f"row {number},{number}\n" for number in range(first, last))


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


class Log:
    def __init__(self, folder):
        self.path, self.folder, self.bad = folder / "log.csv", folder / "log.cube", folder / "log.cube.bad.jsonl"
        self.cube = of.Cube.build({"k": ["x"], "n": [0]}, ["k"], ["n"], self.folder)
        self.cube.drop("k = 'x'")
        self.notes = []

    def add(self, text, path=None):
        with (path or self.path).open("ab") as file:
            file.write(text.encode() if isinstance(text, str) else text)

    def rotate(self, way, compresses=False):
        """As logrotate does."""
        for number in range(40, 0, -1):
            for suffix in ("", ".gz"):
                if (older := self.path.with_name(f"log.csv.{number}{suffix}")).exists():
                    older.rename(self.path.with_name(f"log.csv.{number + 1}{suffix}"))
        rotated = self.path.with_name("log.csv.1")
        if way == "rename":
            self.path.rename(rotated)
        else:
            shutil.copyfile(self.path, rotated)
            os.truncate(self.path, 0)
        if compresses:
            compress(rotated)

    def follower(self, **options):
        return follower.Follower(
            self.cube,
            self.folder,
            str(self.path),
            TextOptions(**options),
            Expressions(),
            self.bad,
            lambda text, _: self.notes.append(text),
        )

    @contextmanager
    def followed(self, **options):
        stop, running = threading.Event(), self.follower(**options)
        with ThreadPoolExecutor(1) as pool:
            self.run = pool.submit(running.run, stop)
            try:
                yield running
            finally:
                stop.set()
                self.run.result()

    def expect(self, count):
        """The first so many lines, each once."""
        wait_until(lambda: self.cube.info()["rows"] >= count or self.run.done())
        time.sleep(5 * follower.BATCH_SECONDS)
        found = self.cube.sql("SELECT k, count(*) AS c, sum(n) AS n FROM facts GROUP BY k ORDER BY n").to_pylist()
        assert found == [{"k": f"row {number}", "c": 1, "n": number} for number in range(count)]

    def set_aside(self):
        return [json.loads(line) for line in self.bad.read_text().splitlines()]


def impatient(monkeypatch):
    monkeypatch.setattr(follower, "BATCH_SECONDS", 0.01)
    monkeypatch.setattr(log_files, "GRACE_SECONDS", 0.05)
    monkeypatch.setattr(log_folder, "SHARE_FOR_LISTING", 1)
