import math

import numpy as np
import pytest

from vicinal.textbook import KDTree

POINTS = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]


def moves(search, *actions):
    return [step for step in search.steps if step.action in actions]


def test_prints_as_a_tree():
    assert str(KDTree(POINTS)).splitlines() == [
        "(7, 2) cuts x=7",
        "├── left: (5, 4) cuts y=4",
        "│   ├── left: (2, 3)",
        "│   └── right: (4, 7)",
        "└── right: (9, 6) cuts y=6",
        "    └── left: (8, 1)",
    ]


def test_a_query_beside_a_point_skips_both_far_sides():
    search = KDTree(POINTS).nearest((2.1, 3.1))
    assert search.path == [(7, 2), (5, 4), (2, 3)]
    assert (search.point, round(search.distance, 3)) == ((2, 3), 0.141)
    assert [step.node.cut for step in moves(search, "skip")] == ["y=4", "x=7"]
    assert not moves(search, "cross")


def test_a_query_near_a_cut_crosses_it():
    search = KDTree(POINTS).nearest((2, 4.5))
    assert search.path == [(7, 2), (5, 4), (4, 7)]
    improvements = [(step.node.point, round(step.radius, 3)) for step in moves(search, "improve")]
    assert improvements == [((4, 7), 3.202), ((5, 4), 3.041), ((2, 3), 1.5)]
    assert [str(step) for step in moves(search, "cross", "skip")] == [
        "Cross to the left of y=4: the cut is 0.500 away, within 3.041.",
        "Skip the right of x=7: the cut is 5.000 away, beyond 1.500.",
    ]
    assert str(search).endswith("The nearest point is (2, 3), at 1.500.")


@pytest.mark.parametrize("n_columns", [1, 2, 5])
@pytest.mark.parametrize("n_rows", [1, 2, 60])
def test_agrees_with_a_scan_ties_included(n_rows, n_columns):
    rng = np.random.default_rng(0)
    points = rng.integers(0, 5, (n_rows, n_columns))
    tree = KDTree(points)
    for query in rng.integers(-2, 12, (50, n_columns)) / 2:
        distances = [math.dist(query, point) for point in points]
        search = tree.nearest(query)
        assert search.point == tuple(points[np.argmin(distances)])
        assert search.distance == min(distances)


@pytest.mark.parametrize(
    ("points", "query", "cause"),
    [
        ([], (0,), "one or more points"),
        ([(1, 2), (3,)], (0, 0), "same length"),
        ([(1, math.nan)], (0, 0), "finite"),
        ([(1e200,), (0,)], (0,), "below 1e150"),
        (POINTS, (0, math.inf), "finite"),
        (POINTS, (0, 0, 0), "3 coordinates"),
    ],
)
def test_bad_input_is_refused(points, query, cause):
    with pytest.raises(ValueError, match=cause):
        KDTree(points).nearest(query)
