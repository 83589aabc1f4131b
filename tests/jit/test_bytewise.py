"""Sums over 8-bit codes, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal._jit import bytewise
from vicinal._jit.bytewise import (
    QUERIES,
    QUERY_TOP,
    QUERY_ZERO,
    absolute_gaps,
    add_products,
    dot_products,
    lanes_from,
    seven_bit_dot_products,
)
from vicinal._jit.compiler import kernel
from vicinal._jit.simd import load, store


def kernel_of(tile_sums):
    @kernel
    def sums(codes, words, queries, into):
        a, b, c, d = tile_sums(codes, 0, words, queries, lanes_from(0))
        store(into[0], 0, a)
        store(into[1], 0, b)
        store(into[2], 0, c)
        store(into[3], 0, d)

    return sums


DOTS, SEVEN_BIT_DOTS, GAPS = map(kernel_of, (dot_products, seven_bit_dot_products, absolute_gaps))


def as_tile(rows, word):
    return np.ascontiguousarray(rows.view(word).T).view(np.uint8).ravel()


def codes_within(top, shape, extreme):
    rng = np.random.default_rng([top, *shape])
    return rng.choice([-top, top] if extreme else range(-top, top + 1), shape)


@pytest.mark.parametrize("axes", [8, 40, 128, 4096])
@pytest.mark.parametrize("extreme", [False, True])
def test_absolute_gaps(axes, extreme):
    values = np.array([0, 255] if extreme else range(256), np.uint8)
    rng = np.random.default_rng(axes)
    rows, queries = (rng.choice(values, (count, axes)) for count in (bytewise.GAP_TILE, QUERIES))
    found = np.empty((QUERIES, len(rows)), np.int32)
    GAPS(as_tile(rows, np.int64), axes // 8, queries, found)
    assert_array_equal(found, np.abs(queries[:, None].astype(int) - rows).sum(axis=2))


@pytest.mark.parametrize("axes", [4, 40, 128])
@pytest.mark.parametrize("extreme", [False, True])
def test_dot_products(axes, extreme):
    top = 127 if axes == 4 or not bytewise.SHORT_SUMS else 4  # so that 16-bit sums fit
    rows = codes_within(top, (bytewise.DOT_TILE, axes), extreme)
    queries = codes_within(QUERY_TOP, (QUERIES, axes), extreme) + QUERY_ZERO
    seeded = np.pad(rows, [(0, 0), (4, 0)]).astype(np.int8)
    found = np.empty((QUERIES, len(rows)), np.int32)
    DOTS(as_tile(seeded, np.int32), axes // 4, queries.astype(np.uint8), found)
    assert_array_equal(found, queries @ rows.T)


@pytest.mark.parametrize("axes", [8, 40, 4096])
@pytest.mark.parametrize("extreme", [False, True])
def test_seven_bit_dot_products_take_codes_of_any_length(axes, extreme):
    rows = codes_within(63, (bytewise.DOT_TILE, axes), extreme)
    queries = codes_within(63, (QUERIES, axes), extreme) + QUERY_ZERO
    rows[:2], queries[0] = [[63], [-63]], QUERY_ZERO + 63
    tile, found = as_tile(rows.astype(np.int8), np.int32), np.empty((QUERIES, len(rows)), np.int32)
    SEVEN_BIT_DOTS(tile, axes // 4, queries.astype(np.uint8), found)
    assert_array_equal(found, queries @ rows.T)


@kernel
def add_to(totals, query, row):
    store(totals, 0, add_products(load(totals, 0, 16), load(query, 0, 64), load(row, 0, 64)))


@pytest.mark.parametrize("extreme", [False, True])
def test_products_of_one_row_are_added_four_to_a_lane(extreme):
    row = codes_within(127, (1, 64), extreme)[0]
    query = codes_within(QUERY_TOP, (2, 64), extreme)[0] + QUERY_ZERO
    totals = np.arange(16, dtype=np.int32)
    add_to(totals, query.astype(np.uint8), row.astype(np.int8))
    assert_array_equal(totals, np.arange(16) + (query * row).reshape(16, 4).sum(axis=1))
