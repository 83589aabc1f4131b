"""Fitting a few two-feature terms to what the curves leave, by gradient boosting.

A term is a lookup table over the bins of two features. Each step adds a tree of depth two to the
table of the pair that promises most. Candidates are ranked by the gain that they last showed, and
only the leader's is worked out again, so a step costs a few passes over the rows.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from vicinal._tables.adjusted.curves import Curves
from vicinal._tables.adjusted.features import Feature
from vicinal._tables.adjusted.links import Link, Logit
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows

Pair = tuple[int, int]

MAX_PAIRS = 32
_MAX_CATEGORY_BINS = 48
_LEARNING_RATE = 0.3
_MAX_LEAF = 4.0
_LEAF_PENALTY, _LEAF_PENALTY_OF_LOGITS = 15.0, 1.5  # In units of curvature, which is 1 or less.
_MIN_GAIN = 5.0  # In units of the dispersion. A pair that shows less at first is never used.
_PREFERENCE_FOR_USED = 1.5  # A factor on the gain of pairs in use, which keeps the terms few.
_GAIN_LEFT = 0.7  # About how much of a pair's gain a step leaves.
_NEARLY_BEST = 0.8
_MAX_TRIES = 3


def bins_of(feature: Feature, curve: Floats, positions: Floats) -> Rows:
    """Return the bin of each grid point. Labels are ordered by their effect, so cuts suit them."""
    if feature.knots is not None:
        return np.arange(feature.size)
    order = curve[:, curve.std(axis=0).argmax()].argsort(kind="stable")
    if feature.size <= _MAX_CATEGORY_BINS:
        return order.argsort()
    counts = np.bincount(positions.astype(np.intp), minlength=feature.size)[order]
    shares = (counts.cumsum() - counts / 2) / len(positions)
    bins = np.minimum(shares * _MAX_CATEGORY_BINS, _MAX_CATEGORY_BINS - 1).astype(np.intp)
    return bins[order.argsort()]


class PairBooster:
    """Grows `tables`, each of bins x bins x outputs. A step never changes an earlier array."""

    def __init__(
        self,
        features: list[Feature],
        positions: Floats,
        targets: Floats,
        link: Link,
        curves: Curves,
        candidates: Iterable[Pair],
    ) -> None:
        self.bins = list(map(bins_of, features, curves.values, positions))
        self.tables: dict[Pair, Floats] = {}
        self._sizes = [int(bins.max()) + 1 for bins in self.bins]
        self._binned = self.binned(positions)
        self._link = link
        # In column-major order, each output's values lie together, as `bincount` needs.
        self._targets, self._scores = (
            np.array(targets, order="F"),
            np.array(curves.scores, order="F"),
        )
        self._penalty = _LEAF_PENALTY_OF_LOGITS if isinstance(link, Logit) else _LEAF_PENALTY
        self._differentiate()
        least = _MIN_GAIN * link.dispersion(self._residuals, self._curvatures)
        gains = {pair: self._best_tree(pair)[0] for pair in candidates}
        self._gains = {pair: gain for pair, gain in gains.items() if gain > least}

    def binned(self, positions: Floats) -> list[Rows]:
        """Return each feature's bin for some rows."""
        return [
            bins[where.astype(np.intp)] for bins, where in zip(self.bins, positions, strict=True)
        ]

    def step(self) -> tuple[Pair, Floats] | None:
        """Add one tree. Return its pair and its table, or None if no pair shows any promise."""
        gains = self._gains
        if not gains:
            return None
        for _ in range(_MAX_TRIES):
            pair = max(gains, key=gains.__getitem__)
            gain, tree, cells = self._best_tree(pair)
            gains[pair] = gain * (_PREFERENCE_FOR_USED if pair in self.tables else 1)
            if gains[pair] >= _NEARLY_BEST * max(gains.values()):
                break
        gains[pair] *= _GAIN_LEFT
        tree = tree.clip(-_MAX_LEAF, _MAX_LEAF) * _LEARNING_RATE
        self._scores += tree.reshape(len(tree), -1).take(cells, axis=1).T
        self._differentiate()
        table = tree.transpose(1, 2, 0)
        self.tables[pair] = self.tables.get(pair, 0) + table
        if len(self.tables) == MAX_PAIRS:
            self._gains = {pair: gains[pair] for pair in self.tables}
        return pair, table

    def _differentiate(self) -> None:
        means = self._link.mean(self._scores)
        self._residuals = self._targets - means
        self._curvatures = self._link.curvature(means, self._targets)

    def _best_tree(self, pair: Pair) -> tuple[float, Floats, Rows]:
        """Return the gain, the tree as outputs x bins x bins, and each row's cell in it."""
        height, width = self._sizes[pair[0]], self._sizes[pair[1]]
        cells = self._binned[pair[0]] * width + self._binned[pair[1]]
        columns = [*self._residuals.T, *self._curvatures.T]
        sums = np.array([np.bincount(cells, column, height * width) for column in columns])
        sums = sums.reshape(2, -1, height, width).cumsum(axis=2).cumsum(axis=3)
        gain, tree = _split_twice(sums, self._penalty)
        other_gain, other_tree = _split_twice(sums.swapaxes(2, 3), self._penalty)
        if other_gain > gain:
            return other_gain, other_tree.swapaxes(1, 2), cells
        return gain, tree, cells


def _split_twice(sums: Floats, penalty: float) -> tuple[float, Floats]:
    """Return the gain and the table of the best cut between rows with a cut in each of its sides.

    `sums` is (residuals, curvatures) x outputs x rows x columns, summed from the first corner.
    """
    left = np.stack([sums, sums[:, :, -1:] - sums], axis=1)  # Above the cut, then below it.
    right = left[..., -1:] - left
    left_values, right_values = left[0] / (left[1] + penalty), right[0] / (right[1] + penalty)
    gains = (left[0] * left_values + right[0] * right_values).sum(axis=1)
    by_row = gains.max(axis=2).sum(axis=0)
    row = int(by_row.argmax())
    tree = np.empty(sums.shape[1:])
    for side, rows in enumerate((tree[:, : row + 1], tree[:, row + 1 :])):
        column = gains[side, row].argmax()
        rows[:, :, : column + 1] = left_values[side, :, row, column, None, None]
        rows[:, :, column + 1 :] = right_values[side, :, row, column, None, None]
    return float(by_row[row]), tree
