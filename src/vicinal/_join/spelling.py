"""Comparing names by their spelling, so that "Acme Ltd" is near "ACME Limited".

A text becomes a TF-IDF vector over the character n-grams that table models count. The weights
differ from theirs: a model drops the n-grams that its training rows lack, which here would make
"Zenith Works" identical to "Works".
"""

from __future__ import annotations

import string

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import (
    TfidfTransformer,
    strip_accents_unicode,
)
from sklearn.preprocessing import normalize

from vicinal._tables.text import MAX_CHARACTERS, N_TERMS, count_terms

MAX_TEXT_DISTANCE = np.sqrt(1 - 0.6)
"""Texts whose cosine similarity is under 0.6 are no match. Most slips of one letter stay above."""

UNRELATED_DISTANCE = 1 - 1e-9
"""Texts with nothing in common are 1 apart, give or take rounding, and never match."""

_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " ") | dict.fromkeys(".'\u2019"))
_LEGAL_FORMS = (
    "ltd limited",
    "inc incorporated",
    "corp corporation",
    "co company",
    *("llc", "llp", "plc", "gmbh", "sarl", "pty"),
)
# Each legal form becomes one private-use character. Its spellings are then equal, and it is too
# short to make two unrelated companies look alike.
_SHORT_FORMS = {
    word: chr(0xE000 + place) for place, form in enumerate(_LEGAL_FORMS) for word in form.split()
}


class Spelling:
    """Turns texts into sparse points, whose squared distance is 1 less their cosine similarity."""

    def __init__(self, texts: list[str]) -> None:
        """Weigh each n-gram by how rare it is among ``texts``."""
        self._known = texts, _count_ngrams(texts)
        weights = TfidfTransformer().fit(self._known[1]).idf_
        # An n-gram that never occurs, as a typing error makes, counts as one that occurs once.
        self._weights = np.minimum(weights, np.log((1 + max(len(texts), 1)) / 2) + 1)

    def points(self, texts: list[str]) -> sparse.csr_matrix:
        """Return a point for each text."""
        is_known = texts == self._known[0]
        counts = self._known[1].copy() if is_known else _count_ngrams(texts)
        counts.data *= self._weights[counts.indices]
        return normalize(counts) / np.sqrt(2)


def _count_ngrams(texts: list[str]) -> sparse.csr_matrix:
    """Count only the n-grams: one wrong letter would spoil a whole word."""
    counts = count_terms(list(map(_simplified, texts or [""])))
    return sparse.csr_matrix(counts[:, N_TERMS // 2 :], dtype=np.float64)


def _simplified(text: str) -> str:
    """Drop accents and punctuation from text that is already in lower case."""
    words = strip_accents_unicode(text[:MAX_CHARACTERS]).translate(_PUNCTUATION).split()
    return " ".join(_SHORT_FORMS.get(word, word) for word in words) or text[:MAX_CHARACTERS]
