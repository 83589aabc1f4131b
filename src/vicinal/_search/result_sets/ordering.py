"""Choosing and ordering the nearest of some candidates, by distance and then by row.

Comparison sorts spend their time on mispredicted branches. Short lists are ranked by counting,
and long ones are dealt into buckets that leave little to compare.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal._jit import int64, jittable, uint32, uint64
from vicinal._jit.arranging import store_chosen
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import (
    bits,
    count_bits,
    greater,
    lane_max,
    lane_min,
    leading_bits,
    lesser,
    like,
    load,
    lowest_bit,
    splat,
    store,
    where,
)

FEW = 16
RANKED = 63
RUN = 32  # lists are read this many entries at a time, so they need as many spare places


class Scratch(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    homes: np.ndarray  # each entry's bucket
    buckets: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "Scratch":
        homes, buckets = np.empty(capacity, np.int32), np.empty(2 * capacity, np.uint32)
        return cls(np.empty(capacity), np.empty(capacity, np.int32), homes, buckets)


@jittable
def keep_within(keys: np.ndarray, rows: np.ndarray, first: int, count: int, limit: float) -> int:
    """Drop the entries from `first` on whose keys exceed `limit`, and return the new count."""
    kept = first
    for at in range(first, count, RUN):
        some, theirs = load(keys, at, RUN), load(rows, at, RUN)
        within = bits(some <= limit) & ((1 << lesser(count - at, RUN)) - 1)
        store_chosen(keys, kept, some, within)
        store_chosen(rows, kept, theirs, within)
        kept += count_bits(within)
    return kept


@jittable
def extent(keys: np.ndarray, count: int) -> tuple[Any, Any]:
    """The least and the greatest of one or more keys."""
    store(keys, count, splat(keys[0], FEW))
    low = high = load(keys, 0, FEW)
    for at in range(FEW, count, FEW):
        low, high = np.minimum(low, load(keys, at, FEW)), np.maximum(high, load(keys, at, FEW))
    return lane_min(low), lane_max(high)


@jittable
def about_kth(values: np.ndarray, count: int, k: int) -> float:
    """A value that k of the `count` (k or more) reach, and few more. Uses RUN of padding."""
    low, high = extent(values, count)
    store(values, count, splat(np.inf, RUN))
    before = count
    for step in range(24):
        middle = low if k == 1 and step == 0 else low + (high - low) * np.float32(0.4)
        reached = 0
        for at in range(0, count, RUN):
            reached += count_bits(bits(load(values, at, RUN) <= middle))
        low, high = (middle, high) if reached < k else (low, middle)
        if k <= reached <= k + k // 8 + 2 or low == high:
            break
        if reached >= k:
            # The same too many again may be a tie, which no narrowing would part.
            if reached == before:
                high, below = _greatest_within(values, count, high)
                if below < k:
                    break
            before = reached
    return high


@jittable
def _greatest_within(values: np.ndarray, count: int, high: float) -> tuple[float, int]:
    """The greatest value up to `high`, and how many are less."""
    tops, below = splat(like(values, -np.inf), RUN), 0
    for at in range(0, count, RUN):
        some = load(values, at, RUN)
        tops = np.maximum(tops, where(some > high, -np.inf, some))
    top = lane_max(tops)
    for at in range(0, count, RUN):
        below += count_bits(bits(load(values, at, RUN) < top))
    return top, below


@jittable
def order_ties(keys: np.ndarray, rows: np.ndarray, count: int) -> bool:
    """If the keys already ascend, put the rows of equal ones in order, and return true."""
    for at in range(0, count - 1, FEW):
        these, next_ones = load(keys, at, FEW), load(keys, at + 1, FEW)
        used = (1 << lesser(count - 1 - at, FEW)) - 1
        if bits(next_ones < these) & used:
            return False
        tied = bits(next_ones == these) & used
        while tied:
            i, tied = uint64(at + 1) + lowest_bit(tied), tied & (tied - 1)
            key, row = keys[i], rows[i]
            while i and keys[i - uint64(1)] == key and rows[i - uint64(1)] > row:
                rows[i], i = rows[i - uint64(1)], i - uint64(1)
            rows[i] = row
    return True


@jittable
def rank(keys: np.ndarray, rows: np.ndarray, count: int, into: Scratch) -> None:
    """Order at most RANKED entries into the scratch arrays, by counting those before each."""
    store(keys, count, splat(np.inf, FEW))
    for at in range(0, count, FEW):
        store(into.homes, at, leading_bits(load(keys, at, FEW)))
    taken = 0
    for i in range(uint64(count)):
        place = count_bits(bits(load(into.homes, 0, FEW) < into.homes[i]))
        for at in range(FEW, count, FEW):
            place += count_bits(bits(load(into.homes, at, FEW) < into.homes[i]))
        into.keys[uint64(place)], into.rows[uint64(place)] = keys[i], rows[i]
        taken |= 1 << place
    if count_bits(taken) < count:  # some keys share their leading bits
        for i in range(uint64(count)):
            key, row, place = keys[i], rows[i], 0
            for at in range(0, count, FEW):
                others, tied = load(keys, at, FEW), load(rows, at, FEW) < row
                place += count_bits(bits((others < key) | (others == key) & tied))
            into.keys[uint64(place)], into.rows[uint64(place)] = key, row


@subroutine
def select(
    keys: np.ndarray, rows: np.ndarray, count: int, k: int, spare: int, scratch: Scratch
) -> int:
    """Move the k first entries to the front, with at most `spare` of those that follow them.

    Returns how many it kept. With no spare, they are in order. The keys are finite.
    """
    (least, most), ends, homes = extent(keys, count), scratch.buckets, scratch.homes
    n_buckets = count // 4 + 8 if spare else 2 * count
    scale = lesser((n_buckets - 1) / (most - least), 1e300)
    for at in range(0, count, FEW):
        run = load(keys, at, FEW)
        store(homes, at, (run - least) * scale)
        store(scratch.keys, at, run)
        store(scratch.rows, at, load(rows, at, FEW))
    for at in range(0, n_buckets + 1, FEW):
        store(ends, at, splat(uint32(0), FEW))
    for i in range(uint64(count)):
        ends[uint64(homes[i])] += 1
    kept = fullest = 0
    last = uint64(0)
    while kept < lesser(k, count):
        size = int64(ends[last])
        ends[last] = kept
        kept, fullest, last = kept + size, greater(fullest, size), last + uint64(1)
    for at in range(0, count, FEW):
        wanted = bits(load(homes, at, FEW) < last) & ((1 << lesser(count - at, FEW)) - 1)
        while wanted:
            i, wanted = uint64(at) + lowest_bit(wanted), wanted & (wanted - 1)
            home = uint64(homes[i])
            place = ends[home]
            keys[place], rows[place], ends[home] = scratch.keys[i], scratch.rows[i], place + 1
    if spare and kept <= k + spare:
        return kept

    # Shell's sort. No entry is further from its place than the size of its bucket.
    step = fullest
    while step > 1:
        step = (step // 3) | 1 if step > 12 else 1
        for i in range(step, kept):
            key, row, j = keys[uint64(i)], rows[uint64(i)], i
            while j >= step:
                before = uint64(j - step)
                if keys[before] < key or (keys[before] == key and rows[before] < row):
                    break
                keys[uint64(j)], rows[uint64(j)] = keys[before], rows[before]
                j -= step
            keys[uint64(j)], rows[uint64(j)] = key, row
    return lesser(k, kept)
