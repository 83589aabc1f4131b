"""Choosing and ordering the nearest of some candidates, by distance and then by row.

Comparison sorts spend their time on mispredicted branches. Short lists are ranked by counting,
and long ones are dealt into buckets that leave little to compare.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from vicinal._jit import jittable
from vicinal._jit.compiler import subroutine
from vicinal._jit.simd import bits, count_bits, lane_max, lane_min, load, splat, store

FEW = 16


class Scratch(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    buckets: np.ndarray

    @classmethod
    def of(cls, capacity: int) -> "Scratch":
        buckets = np.empty(2 * capacity + 2, np.uint32)
        return cls(np.empty(capacity), np.empty(capacity, np.int32), buckets)


@jittable
def keep_within(keys: np.ndarray, rows: np.ndarray, count: int, limit: float) -> int:
    """Move the entries with keys up to `limit` to the front, and return their number."""
    kept = uint64(0)
    for i in range(uint64(count)):
        key = keys[i]
        keys[kept], rows[kept] = key, rows[i]
        kept += uint64(key <= limit)
    return np.int64(kept)


@jittable
def rank_few(keys: np.ndarray, rows: np.ndarray, count: int, into: Scratch) -> None:
    """Order at most FEW entries, into the scratch arrays."""
    all_keys, all_rows, used = load(keys, 0, FEW), load(rows, 0, FEW), (1 << count) - 1
    for i in range(uint64(count)):
        key, row = keys[i], rows[i]
        rank = count_bits(bits(all_keys < key) & used)
        tied = bits(all_keys == key) & used
        if tied & (tied - 1):
            rank += count_bits(tied & bits(all_rows < row))
        into.keys[uint64(rank)], into.rows[uint64(rank)] = key, row


@subroutine
def select(
    keys: np.ndarray, rows: np.ndarray, count: int, k: int, spare: int, scratch: Scratch
) -> int:
    """Move the k first entries to the front, with at most `spare` of those that follow them.

    Returns how many it kept. With no spare, they are in order. The arrays have room for FEW
    entries beyond `count`, and the keys are finite.
    """
    store(keys, count, splat(keys[0], FEW))
    low = high = load(keys, 0, FEW)
    for at in range(FEW, count, FEW):
        low, high = np.minimum(low, load(keys, at, FEW)), np.maximum(high, load(keys, at, FEW))
    least, ends = lane_min(low), scratch.buckets
    n_buckets = count if spare else 2 * count
    scale = min((n_buckets - 1) / (lane_max(high) - least), 1e300)

    for bucket in range(uint64(n_buckets + 1)):
        ends[bucket] = 0
    for i in range(uint64(count)):
        key = keys[i]
        scratch.keys[i], scratch.rows[i] = key, rows[i]
        ends[np.uint32((key - least) * scale)] += 1
    kept = fullest = 0
    last = uint64(0)
    while kept < min(k, count):
        size = np.int64(ends[last])
        ends[last] = kept
        kept, fullest, last = kept + size, max(fullest, size), last + uint64(1)
    ends[last] = kept  # all later buckets pile up here, beyond the entries kept
    for i in range(uint64(count)):
        key = scratch.keys[i]
        bucket = uint64(np.uint32((key - least) * scale))
        place = ends[min(bucket, last)]
        ends[min(bucket, last)] = place + (bucket < last)
        keys[place], rows[place] = key, scratch.rows[i]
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
    return min(k, kept)
