"""Search at every ragged size, and fail on a wrong answer. `test_targets` runs this per CPU."""

import sys
from contextlib import nullcontext

import numpy as np
import reference
from internals import COMPILED_ENGINES, always_compile, global_codes, never_compile, watching
from numpy.testing import assert_array_equal
from samples import SHAPES, assert_within_equal, awkward, falling, index_of
from scipy import sparse

from vicinal._jit.compiler import kernel
from vicinal._jit.simd import lane_sum, load


@kernel
def read_eight(values, offset):
    return lane_sum(load(values, offset, 8))


def check(rows, queries, metric, algorithm, seed):
    """`algorithm` may also be "product", "global" or "sparse", for those engines and codes."""
    table = reference.distances(rows, queries, metric)
    if algorithm == "sparse":
        rows, queries = sparse.csr_matrix(rows), sparse.csr_matrix(queries)
    algorithm = algorithm if algorithm.endswith("tree") else "brute"
    index, n_rows = index_of(rows, metric, algorithm, 1 + seed % 70), rows.shape[0]
    for k in {1, min(n_rows, 1 + seed % 40), min(n_rows, 600)}:
        expected = reference.nearest_in(table, k)
        assert_array_equal(index.nearest(queries, k, 1), expected)
    radii = expected[0][:, k // 2]
    assert_within_equal(index.within(queries, radii, 1), reference.within_in(table, radii))


def check_global_codes():
    """The paths that small sizes do not reach: a reduction, a self-search and probed cells."""
    rows, queries = np.split(falling(10_030, 131, 1), [10_011])
    with always_compile(), global_codes(), watching() as seen:
        check(rows, queries, "euclidean", "brute", 0)
        own = index_of(rows).nearest(rows, 7, 1)
        probed = index_of(rows).with_recall(0.9, 1).nearest(queries, 7, 1)
    assert {"global codes", "dimension reduction", "self-search", "probed scan"} <= seen
    assert_array_equal([part[::200] for part in own], reference.nearest(rows, rows[::200], 7))
    with never_compile():
        assert_array_equal(probed, index_of(rows).with_recall(0.9, 1).nearest(queries, 7, 1))


def main(engines):
    assert read_eight(np.ones(9), 1) == 8
    np.testing.assert_raises(IndexError, read_eight, np.ones(9), 2)

    sizes = [(n, 1 + n % 19) for n in range(1, 131)]
    sizes += [(70, d) for d in (*range(120, 137), 300)] + [(2500, 7), (20_000, 3), (2100, 257)]
    for seed, (n_rows, n_columns) in enumerate(sizes):
        data = awkward(SHAPES[seed % len(SHAPES)], n_rows + 9, n_columns, seed)
        rows, queries = data[:n_rows], data[-1 - seed % 11 :]
        for metric, algorithm in engines:
            codes = global_codes() if algorithm == "global" else nullcontext()
            with always_compile(index=algorithm != "product"), codes, watching() as seen:
                check(rows, queries, metric, algorithm, seed)
            assert seen & COMPILED_ENGINES
    if ["euclidean", "global"] in engines:
        check_global_codes()
    print("all equal")


if __name__ == "__main__":
    main([engine.split("/") for engine in sys.argv[1:]])
