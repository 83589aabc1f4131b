"""What is worked out from each query's neighbours. The estimators, tuners and Dask share it.

Nothing here knows an estimator's interface or a search engine. A prediction passes through::

    state           all that a fitted model knows: an index of rows, and their `targets`
    voting          a model's settings as one value, which joins the next four
    batches         finds the k nearest rows, those tied with them, or those within a radius
    neighborhoods   holds them as flat arrays
    weights         says what each neighbour weighs
    aggregation     gives a mean, a winning class or each class's probability

The rest add a feature each::

    progress        the same searches, with a progress bar
    ranking         the neighbours at every smaller k, from one search
    conformal       prediction sets, intervals and unusualness
    explanations    the neighbours and features behind a prediction
    imputing        the values that the nearest rows give to missing ones
"""

from vicinal._neighborhoods.neighborhoods import Neighborhoods
from vicinal._neighborhoods.state import FittedState
from vicinal._neighborhoods.voting import Voting

__all__ = ["FittedState", "Neighborhoods", "Voting"]
