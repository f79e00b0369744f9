"""Itemsets and rules from their definitions, in Python's integers and fractions."""

import itertools
import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

TECHNIQUES = ["replication", "full_locking", "optimized_locking", "fixed_locking", "cache_sensitive_locking", "atomic"]


def random_baskets(seed, count, items, density):
    """Items differ in frequency, and some always come with another, or always."""
    random = np.random.default_rng(seed)
    has = random.random((count, items)) < 2 * density * random.random(items)
    for _ in range(random.integers(4)):
        follower, leader = random.integers(items, size=2)
        has[:, follower] |= has[:, leader] if follower != leader else True
    return [random.permutation(np.flatnonzero(row)).tolist() for row in has]


def counts_of(baskets, min_count):
    """Every frequent itemset, by extending each in every way."""
    flags = defaultdict(lambda: bytearray(len(baskets) // 8 + 1))
    for number, basket in enumerate(baskets):
        for item in basket:
            flags[item][number // 8] |= 1 << number % 8
    rows = {item: int.from_bytes(bits, "little") for item, bits in flags.items()}
    items = sorted(item for item in rows if rows[item].bit_count() >= min_count)
    counts = {}

    def extend(itemset, common, first):
        for position in range(first, len(items)):
            if (both := common & rows[items[position]]).bit_count() >= min_count:
                counts[*itemset, items[position]] = both.bit_count()
                extend((*itemset, items[position]), both, position + 1)

    extend((), -1, 0)
    return counts


def itemsets(baskets, min_count, kind="all", max_len=None):
    counts = counts_of(baskets, min_count)
    covered = {
        subset
        for itemset, count in counts.items()
        for subset in itertools.combinations(itemset, len(itemset) - 1)
        if kind == "maximal" or (kind == "closed" and counts.get(subset) == count)
    }
    kept = [itemset for itemset in counts if itemset not in covered and len(itemset) <= (max_len or math.inf)]
    return [
        {"items": list(itemset), "count": counts[itemset], "support": counts[itemset] / len(baskets)}
        for itemset in sorted(kept, key=lambda itemset: (len(itemset), itemset))
    ]


def rule(antecedent, consequent, both, first, second, total):
    confidence = Fraction(both, first)
    return {
        "antecedent": list(antecedent),
        "consequent": list(consequent),
        "count": both,
        "support": both / total,
        "confidence": float(confidence),
        "lift": float(confidence / Fraction(second, total)),
        "leverage": float(Fraction(both, total) - Fraction(first * second, total**2)),
        "conviction": math.inf if both == first else float((1 - Fraction(second, total)) / (1 - confidence)),
    }


def rules(baskets, min_count, min_confidence):
    """With consequents of any length."""
    counts = counts_of(baskets, min_count)
    found = []
    for itemset, count in counts.items():
        for size in range(1, len(itemset)):
            for consequent in itertools.combinations(itemset, size):
                antecedent = tuple(item for item in itemset if item not in consequent)
                if Fraction(count, counts[antecedent]) >= Fraction(str(min_confidence)):
                    found.append(
                        rule(antecedent, consequent, count, counts[antecedent], counts[consequent], len(baskets))
                    )

    def order(row):
        return -row["lift"], -row["count"], *((len(row[side]), row[side]) for side in ("antecedent", "consequent"))

    return sorted(found, key=order)
