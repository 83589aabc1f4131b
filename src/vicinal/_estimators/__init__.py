"""The scikit-learn interface: everything that is worked out from (distances, rows).

A call flows through these modules in order, and none of them knows a search engine::

    validation   the caller's X and y -> arrays
    snapshot     all that a fitted model knows: a corpus of rows, and their `targets`
    electorate   who votes on each query: the k nearest, those tied with them, or a radius
    voting       what each vote weighs
    counting     the votes -> a mean, a winning class or each class's share

`base` joins them. The public classes are thin layers over it: `neighbors`, `classification`,
`regression`, `outliers` and `graphs` (which shapes its results with `adjacency`). `trees` offers
the searches without the estimator interface. The rest add a feature each::

    tuning       chooses k, with `folds` and `ranking` to score every k from one search
    conformal    prediction sets, intervals and unusualness
    explaining   the neighbours and columns behind an answer
    prototypes   subsets of the rows that stand for the whole
"""
