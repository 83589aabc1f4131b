"""Whatever small table it is given, a model answers sensibly or refuses with a clear error."""

import pickle

import numpy as np
import pandas as pd
import pytest

from vicinal import TableClassifier, TableRegressor

REFUSALS = ("No column is left", "At least", "at least two")


def draw(seed):
    """Return a model and a table with few rows, groups, times or classes, and missing values."""
    random = np.random.default_rng(seed)
    n = random.choice([2, 3, 6, 24, 25, 40, 90])

    def few():
        size = random.choice([1, 2, 3, 8, 100])
        return random.choice(size, n, p=random.dirichlet(np.full(size, 0.5)))

    table = pd.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + few(),
            "shop": [f"S{number}" for number in few()],
            "count": few(),
            "size": random.normal(size=n),
            "y": few(),
        }
    )
    table = table.mask(random.random(table.shape) < random.choice([0, 0, 0.2]))
    table = pd.concat([table] * random.choice([1, 1, 3]))
    options = {
        "n_neighbors": random.choice([None, None, 1, 20]),
        "time": random.choice([None, "day"]),
        "group": random.choice([None, None, "shop"]),
    }
    if seed % 2:
        return TableRegressor(**options), table
    return TableClassifier(class_weight=random.choice([None, "balanced"]), **options), table


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_a_small_table_is_fitted_or_refused(seed):
    model, table = draw(seed)
    try:
        model.fit(table, "y")
    except ValueError as error:
        assert any(words in str(error) for words in REFUSALS), error
        return
    answers, report = model.assess(table), str(model.summary())
    assert not answers.isna().any(axis=None)
    assert " nan" not in report and " inf" not in report
    assert len(model.explain(table[:1])) >= 1
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).assess(table), answers)
