"""Whatever happens to a log and to its readers, each line that still exists is in the cube exactly once."""

import gzip
import multiprocessing
import os
import random
import shutil
import signal
import threading
import time
import warnings
from collections import Counter

import pytest

import orefold as of
from logs import HEADER, Log, compress, impatient, lines
from orefold._live.follower import Follower
from orefold._sources.expressions import Expressions
from orefold._text.options import TextOptions
from processes import wait_until

# Readers are processes, so that they can be killed. They start quickly from one that has imported the package.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["logs", "orefold._cube.cube"])


def follow(folder, path, is_ready):
    impatient(pytest.MonkeyPatch())
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    is_ready.set()
    bad = folder.with_name("bad.jsonl")
    Follower(of.Cube.open(folder), folder, str(path), TextOptions(), Expressions(), bad, lambda *_: None).run(stop)


def append(folder, paths):
    """It may meet a file that is empty or has only half a line. Then it must add nothing."""
    with warnings.catch_warnings(action="ignore"):
        try:
            of.Cube.open(folder).append(paths)
        except ValueError as error:
            if not any(words in str(error) for words in ("is empty", "has no column", "changed while", "No such file")):
                raise


class Life(Log):
    def __init__(self, folder, seed):
        super().__init__(folder)
        self.chance, self.header = random.Random(seed), HEADER if seed % 3 else ""
        self.written, self.half, self.process = 0, "", None
        (folder / "elsewhere").mkdir()
        self.link = folder / "elsewhere" / "current.csv"
        self.link.symlink_to(self.path)
        self.add(HEADER)
        self.write()
        self.write_half_a_line()
        shutil.rmtree(self.folder)
        with warnings.catch_warnings(action="ignore"):
            self.cube = of.Cube.build(self.path, ["k"], ["n"], self.folder)

    def rotated(self):
        """The oldest comes last."""
        return sorted(self.path.parent.glob("log.csv.[0-9]*"), key=lambda path: int(path.name.split(".")[2]))

    def new_lines(self, count):
        self.written += count
        return lines(self.written - count, self.written)

    def write(self):
        self.add(self.half + self.new_lines(self.chance.choice([1, 2, 5, 40, 700])))
        self.half = ""

    def write_half_a_line(self):
        line = self.new_lines(1)
        cut = self.chance.choice([2, len(line) - 2, len(line) - 2, len(line) - 1])
        self.add(self.half + line[:cut])
        self.half = line[cut:]

    def rename(self):
        """The writer finishes its line in the renamed file."""
        self.rotate("rename")
        time.sleep(self.chance.choice([0, 0.02]))
        self.add(self.half, self.path.with_name("log.csv.1"))
        self.half = ""
        self.add(self.header)

    def copy_and_truncate(self):
        self.write()
        self.rotate("copy")
        self.add(self.header)

    def compress(self):
        if plain := [path for path in self.rotated() if path.suffix != ".gz"]:
            path = self.chance.choice(plain)
            path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes())[:25])
            time.sleep(self.chance.choice([0, 0.02]))
            compress(path)

    def replace_by_a_longer_copy(self):
        text = self.path.read_text() + self.half + self.new_lines(3)
        self.half = ""
        if self.chance.random() < 0.5:
            self.path.with_name(".partial").write_text(text)
            self.path.with_name(".partial").rename(self.path)
            return
        self.path.write_text(text[: len(text) // 2])
        time.sleep(self.chance.choice([0, 0.02]))
        self.add(text[len(text) // 2 :])

    def copy_without_times(self):
        for path in self.rotated():
            shutil.copyfile(path, path.with_name(".partial"))
            path.with_name(".partial").rename(path)

    def remove_the_oldest(self):
        for path in self.rotated()[-1:]:
            path.unlink()

    def start(self):
        if self.process is None:
            is_ready, path = PROCESSES.Event(), self.chance.choice([self.path, self.link])
            self.process = PROCESSES.Process(target=follow, args=(self.folder, path, is_ready))
            self.process.start()
            assert is_ready.wait(60)

    def stop(self, number=signal.SIGTERM):
        if self.process is not None:
            process, self.process = self.process, None
            assert process.is_alive()
            os.kill(process.pid, number)
            process.join()
            assert process.exitcode == (0 if number == signal.SIGTERM else -number)

    def kill(self):
        self.stop(signal.SIGKILL)

    def append(self):
        hard_link = self.link.with_name("hard.csv")
        hard_link.unlink(missing_ok=True)
        hard_link.hardlink_to(self.path)
        choices = [[self.path], [self.link], [self.path, self.link, hard_link], [*self.rotated(), self.path]]
        append(self.folder, self.chance.choice(choices))

    def kill_an_append(self):
        process = PROCESSES.Process(target=append, args=(self.folder, [self.path]))
        process.start()
        time.sleep(self.chance.uniform(0.01, 0.08))
        process.kill()
        process.join()

    def wait(self):
        time.sleep(self.chance.choice([0.02, 0.1]))

    def existing(self):
        texts = [
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in self.rotated()
        ]
        rows = b"".join([*texts, self.path.read_bytes()]).decode().replace(HEADER, "").splitlines()
        return {(row.split(",")[0], int(row.split(",")[1])) for row in rows}

    def found(self):
        table = self.cube.sql("SELECT k, max(n) AS n, count(*) AS times FROM facts GROUP BY k")
        return Counter({(row["k"], row["n"]): row["times"] for row in table.to_pylist()})


EVENTS = {
    "write": 5,
    "write_half_a_line": 3,
    "rename": 2,
    "copy_and_truncate": 2,
    "compress": 2,
    "replace_by_a_longer_copy": 2,
    "copy_without_times": 1,
    "remove_the_oldest": 1,
    "start": 4,
    "stop": 1,
    "kill": 1,
    "append": 2,
    "kill_an_append": 1,
    "wait": 3,
}


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 200))])
def test_every_line_is_in_the_cube_exactly_once(tmp_path, seed):
    life = Life(tmp_path, seed)
    try:
        for event in life.chance.choices(list(EVENTS), list(EVENTS.values()), k=50):
            print(event, life.written)
            getattr(life, event)()
        life.write()
        life.start()
        existing = life.existing()
        wait_until(lambda: existing <= life.found().keys() or not life.process.is_alive(), 20)
        everything = {(f"row {number}", number) for number in range(life.written)}
        wait_until(lambda: everything <= life.found().keys() or life.cube.info()["losses"], 20)
        life.stop()
    finally:
        life.kill()
    found = life.found()
    assert {row: times for row, times in found.items() if times != 1} == {}
    assert existing <= found.keys()
    assert {key for key, _ in found} <= {key for key, _ in everything}
    assert found.keys() == everything or life.cube.info()["losses"]
