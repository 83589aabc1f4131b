"""Many labels are encoded from a sample of them, to what sorting them all gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal._neighborhoods.targets import Labels


@pytest.mark.parametrize("dtype", ["i8", "i2", "u2", "f4", "U6", "M8[D]"])
@pytest.mark.parametrize("pattern", ["few", "gaps", "negative", "rare", "distinct", "periodic"])
def test_labels_are_encoded_as_numpy_unique_does(pattern, dtype):
    rng, n = np.random.default_rng(0), 20_480
    y = {
        "few": rng.integers(4, size=n),
        "gaps": 7 * rng.integers(1, 4, size=n),
        "negative": rng.integers(-2, 2, size=n),
        "rare": rng.zipf(2, n).clip(max=9999),
        "distinct": rng.permutation(n),
        "periodic": np.arange(n) % 10,  # the sample sees one class
    }[pattern].astype(dtype)
    labels = Labels.of(y, threads=2)
    classes, codes = np.unique(y, return_inverse=True)
    assert_array_equal(labels.classes, classes, strict=True)
    assert_array_equal(labels.codes, codes, strict=True)


@pytest.mark.parametrize(("odd", "message"), [(np.nan, "NaN"), (0.5, "continuous")])
def test_one_bad_label_among_many_is_refused(odd, message):
    y = np.zeros(20_480)
    y[1] = odd
    with pytest.raises(ValueError, match=message):
        Labels.of(y)
