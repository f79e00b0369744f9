"""Timing, checking and printing, for every job."""

import dataclasses
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

Result = TypeVar("Result")

_PATIENCE_SECONDS = 10  # A contender that has been timed for this long gets no further repeats.


@dataclasses.dataclass(frozen=True)
class Timing(Generic[Result]):
    seconds: float
    result: Result


@dataclasses.dataclass
class Run:
    threads: int
    repeats: int
    data: Path
    wrong_answers: int = 0

    def time(self, call: Callable[[], Result]) -> Timing[Result]:
        """The median, after one call to warm up. A call that uses a GPU must wait for it."""
        result = call()
        times: list[float] = []
        while len(times) < self.repeats and sum(times) < _PATIENCE_SECONDS:
            del result
            started = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - started)
        return Timing(statistics.median(times), result)

    def time_in_turns(self, calls: dict[str, Callable[[], Result]]) -> dict[str, Timing[Result]]:
        """For close contenders, which a change in the machine's speed must hit alike."""
        results = {name: call() for name, call in calls.items()}
        rounds = [{name: timeit.timeit(call, number=1) for name, call in calls.items()} for _ in range(self.repeats)]
        return {name: Timing(statistics.median(times[name] for times in rounds), results[name]) for name in calls}

    def time_peers(self, peers: dict[str, Callable[[], Result]]) -> dict[str, Timing[Result]]:
        timings = {}
        for name, call in peers.items():
            try:
                timings[name] = self.time(call)
            except ImportError as error:
                show(name, f"not run: {error}")
        return timings

    def check(self, claim: str, holds: bool) -> None:
        self.wrong_answers += not holds
        show("check", f"{claim}: {'yes' if holds else 'NO'}")


JOBS: dict[str, Callable[[Run], None]] = {}


def show(label: str, text: str) -> None:
    print(f"  {label:<22}{text}", flush=True)


def show_target(label: str, measured: str, target: str, met: bool) -> None:
    show(label, f"{measured} (target {target}: {'met' if met else 'MISSED'})")
