"""No chart ever puts two rows farther apart than its bound allows."""

import numpy as np
import pytest
import samples
from samples import SHAPES, awkward

from vicinal._metrics import resolve_metric
from vicinal._metrics.metric import columns

CHARTED = [
    *["cosine", "correlation", "jaccard", "haversine", "hamming", "sqeuclidean", "seuclidean"],
    *["mahalanobis", "weighted:1", "weighted:2.5", "weighted:inf"],
]


def both_sides(label, rows):
    name, params = samples.settings(label, rows.shape[1])
    metric = resolve_metric(name, 2, params, rows)
    chart, queries = metric.chart(rows[:-5]), rows[-10:]
    points, (targets, slack) = chart.place(rows[:-5])[0], chart.place(queries)
    total = 0.0
    for values, target in zip(*columns(points.astype(float), targets.astype(float)), strict=True):
        total = metric.norm.fold(total, values - target)
    distances = metric.pairwise(rows[:-5], queries)
    return metric.norm.finish(total), chart.stretch * distances**chart.power + slack[:, None]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("label", CHARTED)
def test_the_bound_holds_rounding_included(label, dtype):
    for shape in SHAPES:
        for n_columns in (1, 3, 12):
            rows = awkward(shape, 24, n_columns, seed=n_columns, dtype=dtype)
            if label == "haversine":
                rows = samples.on_the_globe(rows).astype(dtype)
            rows[:8] = np.nextafter(rows[-8:], 0) * (np.abs(rows[-8:]) > 0)
            rows[8] = 0
            norms, bounds = both_sides(label, rows)
            assert (norms <= bounds).all(), (shape, n_columns)


@pytest.mark.parametrize("label", ["cosine", "correlation", "seuclidean", "mahalanobis", "hamming"])
def test_the_bound_is_tight_enough_to_prune_by(label):
    norms, bounds = both_sides(label, awkward("normal", 30, 5, seed=0))
    np.testing.assert_allclose(norms, bounds, atol=1e-5)
