"""Arrays placed to suit the cache and the page table."""

import math

import numpy as np

_LINE, _HUGE_PAGE = 64, 1 << 21


def aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    return _from_boundary(
        np.zeros(size * np.dtype(dtype).itemsize + _LINE, np.uint8), _LINE, size, dtype
    )


def for_answers(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """An empty array that will be filled in no order.

    A large one lies on whole huge pages, which NumPy asks the system for. Faulting in small pages
    one by one can take a tenth of a search.
    """
    size = math.prod(shape)
    if 8 * size < _HUGE_PAGE // 2:
        return np.empty(shape, dtype)
    space = np.empty(8 * size + 2 * _HUGE_PAGE, np.uint8)
    return _from_boundary(space, _HUGE_PAGE, size, dtype).reshape(shape)


def _from_boundary(space: np.ndarray, boundary: int, size: int, dtype: type) -> np.ndarray:
    return np.ndarray(size, dtype, space, -space.__array_interface__["data"][0] % boundary)
