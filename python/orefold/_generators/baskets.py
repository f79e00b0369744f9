"""This module makes baskets after Agrawal and Srikant, "Fast Algorithms for Mining Association Rules" (1994)."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_CORRELATION = 0.5
_MEAN_CORRUPTION = 0.5
_CORRUPTION_VARIANCE = 0.1


class BasketModel:
    """The model fills baskets with patterns: sets of items that tend to be bought together, but seldom whole."""

    def __init__(self, items: int, basket_size: float, patterns: int, pattern_size: float, seed: int) -> None:
        self._items = items
        self._basket_size = basket_size
        self._seed = seed
        random = np.random.default_rng(seed)
        self._sizes = np.minimum(1 + random.poisson(pattern_size - 1, patterns), items)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._members = np.concatenate(self._draw_patterns(random))
        self._shares = np.cumsum(random.exponential(size=patterns))
        corruption = random.normal(_MEAN_CORRUPTION, np.sqrt(_CORRUPTION_VARIANCE), patterns)
        self._corruption = corruption.clip(0, 0.95)

    def _draw_patterns(self, random: np.random.Generator) -> list[NDArray[np.int64]]:
        """Draws the patterns, each of which takes some of its items from the one before."""
        patterns = [np.empty(0, np.int64)]
        for size in self._sizes:
            shared = min(round(size * random.exponential(_CORRELATION)), size, len(patterns[-1]))
            kept = random.choice(patterns[-1], shared, replace=False)
            others = random.choice(self._items, size, replace=False)
            patterns.append(np.concatenate([kept, others[~np.isin(others, kept)]])[:size])
        return patterns

    def _draw_uses(self, random: np.random.Generator, entries: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Draws patterns with at least `entries` items in all, and returns them with how many each keeps."""
        patterns, kept = np.empty(0, np.int64), np.empty(0, np.int64)
        while (missing := entries - kept.sum()) > 0:
            count = int(1.5 * missing / self._sizes.mean()) + 16
            drawn = np.searchsorted(self._shares, random.random(count) * self._shares[-1])
            left = self._sizes[drawn] - (random.geometric(1 - self._corruption[drawn]) - 1)
            patterns, kept = np.concatenate([patterns, drawn[left > 0]]), np.concatenate([kept, left[left > 0]])
        return patterns, kept

    def baskets(self, first: int, count: int) -> pa.ListArray:
        """Draws `count` baskets. `first` picks the random numbers, so that threads can make different batches."""
        random = np.random.default_rng([self._seed, first])
        wanted_ends = np.cumsum(1 + random.poisson(self._basket_size - 1, count))
        patterns, kept = self._draw_uses(random, int(wanted_ends[-1] + max(self._sizes) * min(count, 64)))
        # The pattern that overflows a basket goes to the next one half of the time. No basket is left empty.
        ends = np.searchsorted(np.cumsum(kept), wanted_ends, "right") + random.integers(0, 2, count)
        least = np.arange(1, count + 1)
        ends = np.maximum.accumulate(np.maximum(ends - least, 0)) + least
        owners = np.repeat(np.arange(count), np.diff(ends, prepend=0))
        patterns, kept = np.resize(patterns, len(owners)), np.resize(kept, len(owners))

        places, left, chosen = self._starts[patterns], self._sizes[patterns], []
        while len(owners):  # Each round decides on the next item of every pattern that still needs some.
            is_taken = random.random(len(owners)) * left < kept
            chosen.append(owners[is_taken] * self._items + self._members[places[is_taken]])
            goes_on = np.flatnonzero(kept > is_taken)
            owners, places, left, kept = (
                owners[goes_on],
                places[goes_on] + 1,
                left[goes_on] - 1,
                (kept - is_taken)[goes_on],
            )
        entries = np.sort(np.concatenate(chosen))
        entries = entries[np.diff(entries, prepend=-1) != 0]
        offsets = np.searchsorted(entries, np.arange(count + 1) * self._items)
        return pa.ListArray.from_arrays(offsets.astype(np.int32), (entries % self._items).astype(np.int32))
