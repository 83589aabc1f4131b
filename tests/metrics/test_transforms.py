"""No transform ever puts two rows farther apart than its bound allows."""

import numpy as np
import pytest
import samples
from samples import SHAPES, awkward

from vicinal._metrics import resolve_metric
from vicinal._metrics.norms import Manhattan

TRANSFORMED = [
    *["cosine", "correlation", "jaccard", "haversine", "hamming", "sqeuclidean", "seuclidean"],
    *["mahalanobis", "weighted:1", "weighted:2.5", "weighted:inf"],
    *["sqeuclidean:w", "correlation:w", "braycurtis", "canberra"],
]


def both_sides(label, rows):
    name, params = samples.settings(label, rows.shape[1])
    metric = resolve_metric(name, 2, params, rows)
    transform, queries = metric.transform(rows[:-5]), rows[-10:]
    points, (targets, slack) = transform.apply(rows[:-5])[0], transform.apply(queries)
    total, norm = 0.0, Manhattan() if transform.relative else metric.norm
    for values, target in zip(points.T.astype(float), targets.T[:, :, None], strict=True):
        total = norm.fold(total, values - target)
    distances = metric.pairwise(rows[:-5], queries)
    return norm.finish(total), transform.reach(distances, slack[:, None])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("label", TRANSFORMED)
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


@pytest.mark.parametrize("wild", [1e9, 1e30])
@pytest.mark.parametrize("singular", [False, True])
def test_one_wild_row_leaves_the_slack_of_other_queries_small(wild, singular):
    rows = awkward("normal", 200, 3, seed=0)
    rows[7] = wild
    matrix = np.diag([1.0, 2, 0 if singular else 3])
    metric = resolve_metric("mahalanobis", 2, {"VI": matrix}, rows)
    transform = metric.transform(rows)
    points, slack = transform.apply(rows)
    assert np.delete(slack, 7).max() < 1e-7
    norms = np.linalg.norm(points - points[:, None], axis=2)
    assert (norms <= transform.reach(metric.pairwise(rows, rows), slack[:, None])).all()


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-40), ("f4", 1e30), ("f8", 1e-310), ("f8", 1e140), ("f4", 1)]
)
def test_directions_have_length_one_at_any_magnitude(dtype, scale):
    rows = (awkward("normal", 9, 300, seed=0) * scale).astype(dtype)
    points, slack = resolve_metric("cosine", 2, None, rows).transform(rows).apply(rows)
    assert (abs(np.linalg.norm(points.astype(float), axis=1) - 1) < slack / 2).all()
