"""Frequent itemsets, timed as the whole public call."""

import functools
import gzip
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

import orefold as of
from benchmarks import machine
from benchmarks.harness import JOBS, Run, show, show_target
from orefold._generators.baskets import BasketModel

FILES = {"chess": 1500, "mushroom": 600, "retail": 9, "T10I4D100K": 10}
MANY_BASKETS = 10_000_000
SUPPORT = 0.001
TECHNIQUES = ("replication", "optimized_locking", "cache_sensitive_locking", "atomic", "auto")


@functools.lru_cache(maxsize=1)
def generated(count: int, items: int, size: int) -> pa.ChunkedArray:
    """What `orefold generate baskets` draws from, with its 2000 patterns of 4 items."""
    step = 50_000
    model = BasketModel(items, size, 2000, 4, 0)
    with ThreadPoolExecutor(of.info()["threads"]) as pool:
        return pa.chunked_array(pool.map(lambda first: model.baskets(first, step), range(0, count, step)))


def read_lists(run: Run, name: str) -> list[list[int]]:
    with gzip.open(run.data / "itemsets" / f"{name}.dat.gz", "rt") as lines:
        return [list(map(int, line.split())) for line in lines]


def pyfim(algorithm: str, lists: list[list[int]], min_count: int, kind: str) -> list[tuple[tuple[int, ...], int]]:
    import fim

    return getattr(fim, algorithm)(lists, target=kind[0].replace("a", "s"), supp=-min_count)


def against_pyfim(kind: str, run: Run) -> None:
    """Both sides start from Python's lists. pyfim has one thread, so Orefold is also timed with one."""
    ratios, single_ratios = [], []
    for name, min_count in FILES.items():
        lists = read_lists(run, name)
        mine = functools.partial(of.frequent_itemsets, lists, min_count=min_count, kind=kind, device="cpu")
        ours = run.time(mine)
        with of.config(threads=1):
            alone = run.time(mine).seconds
        peers = run.time_peers(
            {one: functools.partial(pyfim, one, lists, min_count, kind) for one in ("eclat", "fpgrowth")}
        )
        times = "".join(f"; pyfim's {one} {peer.seconds:.3f} s" for one, peer in peers.items())
        show(name, f"{len(ours.result):,} itemsets in {ours.seconds:.3f} s, or {alone:.3f} s on one thread{times}")
        if peers:
            best = min(peers.values(), key=lambda peer: peer.seconds)
            ratios.append(best.seconds / ours.seconds)
            single_ratios.append(best.seconds / alone)
            counts = dict(
                zip(map(tuple, ours.result["items"].to_pylist()), ours.result["count"].to_pylist(), strict=True)
            )
            # pyfim leaves out the itemset of the items that every basket has.
            theirs = {tuple(sorted(items)): count for items, count in best.result if count < len(lists)}
            run.check(
                "the counts are pyfim's", theirs == {key: count for key, count in counts.items() if count < len(lists)}
            )
    for label, each in (("against the best peer", ratios), ("on one thread", single_ratios)) if ratios else ():
        mean, worst = statistics.geometric_mean(each), min(each)
        measured = f"geometric mean {mean:.1f}x, worst {worst:.1f}x"
        if kind == "all":
            show_target(label, measured, "3x, none slower", mean >= 3 and worst >= 1)
        else:
            show(label, measured)


def mlxtend(lists: list[list[int]], min_count: int) -> Any:
    import pandas as pd
    from mlxtend.frequent_patterns import fpgrowth
    from mlxtend.preprocessing import TransactionEncoder

    matrix = TransactionEncoder().fit_transform(lists)
    return fpgrowth(pd.DataFrame(matrix), (min_count - 0.5) / len(lists))


def against_mlxtend(run: Run) -> None:
    for name, min_count in FILES.items():
        lists = read_lists(run, name)
        ours = run.time(functools.partial(of.frequent_itemsets, lists, min_count=min_count, device="cpu"))
        for peer in run.time_peers({"mlxtend": functools.partial(mlxtend, lists, min_count)}).values():
            show(
                name,
                f"{ours.seconds:.3f} s; mlxtend {peer.seconds:.1f} s, {peer.seconds / ours.seconds:.0f}x ours",
            )
            run.check("mlxtend finds as many", len(peer.result) == len(ours.result))


def many_baskets(run: Run) -> Any:
    lists = generated(MANY_BASKETS, 1000, 15)
    reading = run.time(lambda: of.baskets(lists))
    show("shape", f"{reading.result}, read from Arrow lists in {reading.seconds:.2f} s; support {SUPPORT:.1%}")
    return reading.result


def on_gpu(run: Run) -> None:
    """The baskets are on the host, so the GPU's time includes sending them."""
    mine = functools.partial(of.frequent_itemsets, many_baskets(run), SUPPORT)
    ours = run.time(lambda: mine(device="cuda"))
    show("GPU", f"{len(ours.result):,} itemsets in {1000 * ours.seconds:.1f} ms")
    peers = run.time_peers({one: functools.partial(mine, algorithm=one, device="cpu") for one in ("eclat", "apriori")})
    for name, peer in peers.items():
        show(f"CPU, {name}", f"{1000 * peer.seconds:.1f} ms")
        run.check("the table is the same", peer.result == ours.result)
    ratio = min(peer.seconds for peer in peers.values()) / ours.seconds
    show_target("against the best peer", f"{ratio:.1f}x", "3x", ratio >= 3)


def scaling(run: Run) -> None:
    baskets = many_baskets(run)
    for algorithm, target in (("apriori", 0.85), ("eclat", None)):
        mine = functools.partial(of.frequent_itemsets, baskets, SUPPORT, algorithm=algorithm, device="cpu")
        with of.config(threads=1):
            alone = run.time(mine)
        together = run.time(mine)
        machine.show_scaling(algorithm, alone.seconds, together.seconds, run.threads, target)
        run.check("the table is the same", alone.result == together.result)


def techniques(run: Run) -> None:
    """FREERIDE's experiment: 2000 items, 20 a basket, and ever more candidates in the same memory."""
    limit = "256MB"
    with of.config(memory_limit=limit):
        baskets = of.baskets(generated(500_000, 2000, 20))
    show("shape", f"{baskets}, within {limit}")

    def mine(support: float, technique: str) -> pa.Table:
        with of.config(memory_limit=limit, technique=technique):
            return of.frequent_itemsets(baskets, support, algorithm="apriori", device="cpu")

    for support in (0.001, 0.0005, 0.0003, 0.0002, 0.00015):
        timings = run.time_in_turns({name: functools.partial(mine, support, name) for name in TECHNIQUES})
        show(f"support {support:.3%}", ", ".join(f"{name} {timing.seconds:.3f} s" for name, timing in timings.items()))
        auto = timings.pop("auto")
        best = min(timings, key=lambda name: timings[name].seconds)
        ratio = auto.seconds / timings[best].seconds
        run.check(f"all find the same {len(auto.result):,}", all(one.result == auto.result for one in timings.values()))
        show_target("auto", f"{ratio:.2f}x the time of {best}", "1.1x", ratio <= 1.1)


JOBS["itemsets-cpu"] = functools.partial(against_pyfim, "all")
JOBS["itemsets-cpu-closed"] = functools.partial(against_pyfim, "closed")
JOBS["itemsets-cpu-maximal"] = functools.partial(against_pyfim, "maximal")
JOBS["itemsets-mlxtend"] = against_mlxtend
JOBS["itemsets-gpu"] = on_gpu
JOBS["itemsets-scaling"] = scaling
JOBS["itemsets-techniques"] = techniques
