"""The scikit-learn interface: the public estimators, trees and graph functions.

Every estimator is a `NeighborsBase` (in `base`) with some of these mixins, none of which inherits
from another::

    neighbors        KNeighborsMixin, RadiusNeighborsMixin: the searches; UnusualnessMixin
    updating         UpdateMixin: partial_fit and remove
    prediction       VotingMixin: fit with targets, and explain
    classification   ClassificationMixin: predict and predict_proba
    regression       RegressionMixin: predict
    tuning           TuningMixin: chooses k, scoring each of the `folds` from one search

They check their `parameters` and their input (`validation`, `restrictions`), and leave the
arithmetic to `_neighborhoods`. `outliers`, `graphs`, `trees`, `prototypes` and `imputer` hold the
other public names, and `adjacency` shapes search results as graphs and ragged arrays.

Other packages reach inside an estimator only through `base.index_of`, and its stored state.
"""
