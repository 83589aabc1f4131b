"""Exact, fast k-nearest neighbours: classification, regression and search.

Every search returns what a full scan would, ordered by distance and then by row number, whatever
the algorithm or thread count, unless you ask for a lower ``recall``. Indexes only rule rows out, by
bounds that are proved. The estimators and trees keep the names and meanings that they have in
``sklearn.neighbors``.

Each name is imported when first used, so ``import vicinal`` itself loads no dependency.

Examples
--------
>>> from vicinal import KNeighborsClassifier
>>> model = KNeighborsClassifier(n_neighbors=1).fit([[0.0], [10.0]], ["low", "high"])
>>> model.predict([[2.0]]).tolist()
['low']
"""

from importlib import resources as _resources

import lazy_loader

from vicinal._persistence import migrations as _migrations

__version__ = "0.4.0"

# __init__.pyi lists the public names, once, for this loader and for type checkers.
with _resources.as_file(_resources.files(__name__) / "__init__.pyi") as _stub:  # zipped, too
    __getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, str(_stub))

_migrations.install()
