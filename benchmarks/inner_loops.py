"""Count the instructions in the inner loops over 8-bit codes: `python benchmarks/inner_loops.py`.

This is for a CPU that can only be emulated, where times mean nothing.
"""

import os
import re
import tempfile
from collections import Counter

import numpy as np


def inner_loop(assembly: str) -> list[str]:
    """The mnemonics of the longest run of instructions that branches back to its own start."""
    loops = []
    for label, block in re.findall(r"^(\.?LBB\w+):(.*?)(?=^\.?LBB|\Z)", assembly, re.M | re.S):
        body, branch, _ = block.partition(f"{label}\n")
        if branch:
            loops.append(re.findall(r"^\t([a-z][\w.]*)", body, re.M))
    return max(loops, key=len)


def report(name: str, tile_sums, tile: int, axes_in_word: int) -> None:
    from vicinal._jit.bytewise import QUERIES, lanes_from
    from vicinal._jit.compiler import kernel
    from vicinal._jit.simd import store

    @kernel
    def sums(codes, words, queries, into):
        a, b, c, d = tile_sums(codes, 0, words, queries, lanes_from(0))
        store(into, 0, a * b + c * d)

    sums(np.zeros(16 * tile, np.uint8), 1, np.zeros((QUERIES, 8), np.uint8), np.zeros(tile, "i4"))
    loop = inner_loop(sums.inspect_asm(sums.signatures[0]))
    terms = QUERIES * tile * axes_in_word
    mix = ", ".join(f"{count} {mnemonic}" for mnemonic, count in Counter(loop).most_common())
    print(
        f"{name}: {len(loop)} instructions for {terms} terms, {len(loop) / terms:.3f} each: {mix}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty  # a cached kernel has no assembly to show
        from vicinal._jit import bytewise

        report("Multiply-adds", bytewise.dot_products, bytewise.DOT_TILE, 4)
        report("Absolute differences", bytewise.absolute_gaps, bytewise.GAP_TILE, 8)
