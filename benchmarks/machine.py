"""The machine's limits, measured."""

import dataclasses
import functools
import platform
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import orefold as of
from benchmarks.harness import show, show_target


@dataclasses.dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    multiply_adds_per_second: float  # In float32.

    def least_seconds(self, size: int, multiply_adds: int) -> float:
        return max(size / self.bytes_per_second, multiply_adds / self.multiply_adds_per_second)


def description(threads: int) -> str:
    info = of.info()
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    cpu = f"{model[1] if model else platform.machine()}, {threads} threads, {info['instruction_set']}"
    return "; ".join([f"Orefold {info['version']}", cpu, *(gpu["name"] for gpu in info["gpus"])])


def release_gpu_memory() -> None:
    """PyTorch keeps what it has freed, which would leave the next job less of the GPU than it has alone."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _fastest(call: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def arithmetic_rate(threads: int) -> float:
    """Multiply-adds a second, with each thread multiplying its own matrices within its cache."""
    size, products = 256, 1000

    def multiply(_thread: int) -> None:
        matrix = np.random.default_rng(0).random((size, size), np.float32)
        # One call makes all the products, into the same memory, so the threads never meet at Python's lock.
        out = np.lib.stride_tricks.as_strided(np.empty_like(matrix), (products, size, size), (0, *matrix.strides))
        np.matmul(np.broadcast_to(matrix, out.shape), matrix, out=out)

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        return threads * products * size**3 / _fastest(lambda: list(pool.map(multiply, range(threads))))


def show_scaling(name: str, alone: float, together: float, threads: int, target: float | None = None) -> None:
    """The seconds are on one thread and on all. The target is a share of what pure arithmetic gains."""
    speedup = alone / together
    show(name, f"{alone:.3f} s on 1 thread, {together:.3f} s on {threads}: {speedup:.1f}x")
    if target is not None:
        ideal = arithmetic_rate(threads) / arithmetic_rate(1)
        show("pure arithmetic", f"{ideal:.1f}x")
        show_target("share of that", f"{speedup / ideal:.0%}", f"{target:.0%}", speedup / ideal >= target)


@functools.cache
def cpu_limits(threads: int) -> Limits:
    parts = np.ones((threads, (1 << 29) // threads), np.float32)
    with ThreadPoolExecutor(threads) as pool:
        seconds = _fastest(lambda: list(pool.map(np.max, parts)))
    return Limits(parts.nbytes / seconds, arithmetic_rate(threads))


@functools.cache
def gpu_limits() -> Limits:
    import torch

    values = torch.rand(1 << 30, device="cuda")
    matrix = values[: 8192**2].view(8192, 8192)
    return Limits(
        values.nbytes / _fastest(lambda: values.sum().item()),
        len(matrix) ** 3 / _fastest(lambda: (matrix @ matrix)[0, 0].item()),
    )
