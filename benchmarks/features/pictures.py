"""What each picture costs, saved as SVG, beyond its searches and Matplotlib's own empty figure."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness import Result, Run, case, describe, race
from vicinal import KNeighborsClassifier, KNeighborsClassifierCV, plot, textbook


def as_svg(draw: Callable[..., Axes]) -> None:
    draw(ax=Figure().subplots()).figure.savefig(io.BytesIO(), format="svg")


@case(once=True)
def drawing(run: Run) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 2)), rng.integers(3, size=100_000)
    model = KNeighborsClassifier(n_jobs=run.threads).fit(X, y)
    tuner = KNeighborsClassifierCV(n_jobs=run.threads).fit(X[:2000], y[:2000])
    tree, query = textbook.KDTree(X[:1000]), (0.5, 0.5)
    pictures = {
        "decision_regions": ((model, X, y), partial(model.predict, rng.random((250**2, 2)))),
        "neighbors": ((model, X, y, query), partial(model.predict, [query])),
        "k_curve": ((tuner,), lambda: None),
        "tree_search": ((tree, query), partial(tree.nearest, query)),
    }
    empty = partial(as_svg, lambda ax: ax)
    for name, (arguments, searches) in pictures.items():
        draw = partial(as_svg, partial(getattr(plot, name), *arguments))
        draw()
        times = race({"picture": draw, "searches": searches, "axes": empty})
        extra = times["picture"] - times["searches"] - times["axes"]
        yield Result(
            f"plot.{name} as SVG, beyond its searches", 1e3 * extra, describe(times), unit="ms"
        )
