"""The scikit-learn interface: everything that is worked out from (distances, rows).

A call flows through these modules in order, and none of them knows a search engine::

    validation   the caller's X and y -> arrays
    snapshot     all that a fitted model knows: a corpus of rows, and their `targets`
    electorate   who votes on each query: the k nearest, those tied with them, or a radius
    voting       what each vote weighs, and how the votes are counted

`base` joins them, and the public estimators are thin layers over `base`.
"""
