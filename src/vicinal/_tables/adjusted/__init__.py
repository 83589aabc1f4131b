"""Adjusted neighbours: each neighbour's target is corrected for how its row differs from the query.

An appraiser does the same with comparable sales. The correction comes from a *trend* g, which adds
up one curve for each column and a few two-column terms. For a query q::

    adjusted   = y + strength * (g(q) - g(x))              for each neighbour (x, y)
    prediction = (1 - share) * weighted mean of adjusted + share * g(q)

For classes, y is an indicator of each class and g is its probability. The trend catches what is
smooth and holds across the table, and the neighbours what is local.

`predictor` answers and explains, and `tuning` chooses its settings. `trend` is the fitted trend,
which `trend_fitting` builds from `features`, `links`, `curves` and `pairs`.
"""

from vicinal._tables.adjusted.predictor import AdjustedVote

__all__ = ["AdjustedVote"]
