"""Arrays placed to suit the cache and the page table."""

import math

import numpy as np

_LINE, _HUGE_PAGE = 64, 1 << 21


def aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    return _from_boundary(np.zeros(size + _LINE, dtype), _LINE)[:size]


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line."""
    size = math.prod(shape)
    return _from_boundary(np.empty(size + _LINE, dtype), _LINE)[:size].reshape(shape)


def for_output(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """An empty array that will be filled in no order.

    A large one lies on whole huge pages, which NumPy asks the system for. Faulting in small pages
    one by one can take a tenth of a search.
    """
    size = math.prod(shape)
    if 8 * size < _HUGE_PAGE // 2:
        return np.empty(shape, dtype)
    space: np.ndarray = np.empty(size + 2 * _HUGE_PAGE // 8, dtype)
    return _from_boundary(space, _HUGE_PAGE)[:size].reshape(shape)


def _from_boundary(space: np.ndarray, boundary: int) -> np.ndarray:
    """A slice, since SciPy copies a view whose base has many more items than it does."""
    return space[-space.__array_interface__["data"][0] % boundary // space.itemsize :]
