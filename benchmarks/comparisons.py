"""Orefold against its peers over many shapes, in search of one where a peer wins."""

import dataclasses
import functools
import statistics
import timeit
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks.harness import JOBS, Run

_LEAST_TIMED_SECONDS = 0.02  # A shorter call is repeated within each timing.
_PATIENCE_SECONDS = 1


@dataclasses.dataclass(frozen=True)
class Comparison:
    shape: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    agree: Callable[[Any, Any], bool]  # Our result, and the first peer's.


def _time(run: Run, call: Callable[[], Any]) -> tuple[float, Any]:
    """A call that takes longer than the patience has no use for a warm-up."""
    started = timeit.default_timer()
    result = call()
    first = timeit.default_timer() - started
    if first > 3 * _PATIENCE_SECONDS:
        return first, result
    times = [timeit.timeit(call, number=1)]
    number = 1 + int(_LEAST_TIMED_SECONDS / times[0])
    while len(times) < run.repeats and number * sum(times) < _PATIENCE_SECONDS:
        times.append(timeit.timeit(call, number=number) / number)
    return statistics.median(times), result


def _hold(run: Run, comparison: Comparison) -> float:
    """Returns how many times as long the best peer took."""
    seconds, result = _time(run, comparison.ours)
    peers = {}
    for name, call in comparison.peers.items():
        try:
            peers[name] = _time(run, call)
        except ImportError:
            continue
    best = min(peers, key=lambda name: peers[name][0])
    ratio = peers[best][0] / seconds
    is_right = comparison.agree(result, next(iter(peers.values()))[1])
    run.wrong_answers += not is_right
    remarks = " A PEER WINS" * (ratio < 1) + " WRONG" * (not is_right)
    times = f"{1000 * seconds:10.3f} ms {ratio:7.2f}x against {best} (of {len(peers)})"
    print(f"  {comparison.shape:<52}{times}{remarks}", flush=True)
    return ratio


def _hold_all(comparisons: Callable[[Run], Iterable[Comparison]], run: Run) -> None:
    with warnings.catch_warnings(action="ignore"):
        ratios = [_hold(run, comparison) for comparison in comparisons(run)]
    print(f"  {len(ratios)} shapes: median {statistics.median(ratios):.1f}x, worst {min(ratios):.2f}x")


def sweep(name: str) -> Callable[[Callable[[Run], Iterable[Comparison]]], None]:
    """Registers a generator of comparisons as a job."""

    def register(comparisons: Callable[[Run], Iterable[Comparison]]) -> None:
        JOBS[name] = functools.partial(_hold_all, comparisons)

    return register
