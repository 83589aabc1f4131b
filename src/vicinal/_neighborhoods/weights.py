"""What each neighbour weighs in its query's vote.

The functions take the flat arrays of a `Neighborhoods`: each query's number of neighbours, where
they start, and their distances, nearest first.
"""

from collections.abc import Callable

import numpy as np

from vicinal._metrics import Metric

Weights = str | Callable[[np.ndarray], np.ndarray] | None

# Each maps a distance, as a fraction of the query's bandwidth, to a positive weight.
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u * u,
    "gaussian": lambda u: np.exp(-2 * u * u),
    # An inverse square that stays finite at 0, and fades out at the bandwidth.
    "shepard": lambda u: (1 - u) / (1 + 20 * u * u),
}
WEIGHTS = frozenset({"uniform", "distance", *KERNELS})
# Under these, a neighbour's weight does not depend on the neighbours that are farther away.
WEIGHTS_FREE_OF_K = (None, "uniform", "distance")


def unequal_weights(
    weights: Weights, sizes: np.ndarray, starts: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """Return each neighbour's weight, at most 1, under any `weights` but "uniform"."""
    if callable(weights):
        return _from_function(weights, sizes, starts, distances)
    if weights == "distance":
        return inverse_distances(sizes, starts, distances)
    if weights in KERNELS:
        return _from_kernel(weights, sizes, starts, distances)
    raise ValueError(f"weights must be a callable or in {sorted(WEIGHTS)}: got {weights!r}.")


def inverse_distances(sizes: np.ndarray, starts: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return 1 / distance, scaled so that the nearest has 1. If that is at 0, only 0s count."""
    nearest = distances[starts]
    check_not_negative(nearest, "weighting by distance")
    return _fraction(nearest.repeat(sizes), distances)


def check_true_distance(metric: Metric, use: str) -> None:
    """Refuse the inner product for a `use` that needs a row to be at 0 from itself."""
    if metric.is_inner_product:
        raise ValueError(
            f"{use} needs a true distance, and metric='inner_product' gives none: it can be "
            "negative, and a row need not be nearest to itself. Use metric='cosine', which ranks "
            "rows of equal length alike."
        )


def check_weights(metric: Metric, weights: Weights) -> None:
    """Refuse a named weighting that has no meaning under `metric`."""
    if isinstance(weights, str) and weights != "uniform":
        check_true_distance(metric, f"weights={weights!r}")


def check_not_negative(distances: np.ndarray, use: str) -> None:
    """Refuse distances below 0 for a `use` that divides by them, or takes them as radii."""
    if len(distances) and distances[distances.argmin()] < 0:  # quicker than `min`, for a few
        raise ValueError(
            f"The metric gave a negative distance, {distances.min():.3g}, but {use} needs "
            "distances of 0 or more. Use a metric that is never negative."
        )


def _from_kernel(
    name: str, sizes: np.ndarray, starts: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """Apply a kernel whose bandwidth lies one average step beyond the farthest neighbour."""
    check_not_negative(distances[starts], f"weights={name!r}")
    farthest = distances[starts + sizes - 1]
    reach = (farthest > 0) * sizes / (sizes + 1)
    weights = KERNELS[name](_fraction(distances, farthest.repeat(sizes)) * reach.repeat(sizes))
    if np.isinf(farthest).any():
        weights[np.isinf(distances) & np.isfinite(distances[starts]).repeat(sizes)] = 0
    return weights


def _from_function(
    function: Callable[[np.ndarray], np.ndarray],
    sizes: np.ndarray,
    starts: np.ndarray,
    distances: np.ndarray,
) -> np.ndarray:
    """Call `function` on 2-D arrays: one for the queries with each number of neighbours."""
    weights = np.empty(len(distances))
    for size in np.unique(sizes):
        block = starts[sizes == size, None] + np.arange(size)
        answer = np.asarray(function(distances[block]), dtype=np.float64)
        if answer.shape != block.shape or np.isnan(answer).any():
            raise ValueError(
                f"The weights function must return a number (not NaN) for each distance: given "
                f"shape {block.shape}, it returned {answer!r}."
            )
        weights[block] = answer
    # Divide by each query's largest weight. If that is infinite, only infinite weights count.
    largest = np.maximum.reduceat(abs(weights), starts).repeat(sizes)
    weights = np.sign(weights) * _fraction(abs(weights), largest)
    if not (largest.all() and np.add.reduceat(weights, starts).all()):
        raise ValueError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    return weights


@np.errstate(invalid="ignore")
def _fraction(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Divide numbers by ones no smaller. Equal ones give 1, even if they are 0 or infinite."""
    fractions = parts / wholes
    return np.fmin(fractions, 1, out=fractions)
