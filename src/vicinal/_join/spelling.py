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
    CountVectorizer,
    TfidfTransformer,
    strip_accents_unicode,
)
from sklearn.preprocessing import normalize

from vicinal._tables.text import MAX_CHARACTERS, N_TERMS, count_terms

MAX_TEXT_DISTANCE = np.sqrt(1 - 0.6)
"""Texts whose cosine similarity is under 0.6 are no match. Most slips of one letter stay above."""

UNRELATED_DISTANCE = 1 - 1e-9
"""Texts with nothing in common are 1 apart, give or take rounding, and never match."""

_SHORTEST_FULL_WORD = 4  # characters; initials, and words such as "of", count for less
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
    """Count the n-grams so that each word weighs the same, unless it is very short.

    Otherwise one long word in common would make two names alike. The terms for whole words are
    left out, since one wrong letter spoils them.
    """
    splitter = CountVectorizer(analyzer=_words, dtype=np.float64)
    by_word = splitter.fit_transform([*texts, "a"])[: max(len(texts), 1)]  # never with no word
    words = splitter.get_feature_names_out().tolist()
    ngrams = normalize(count_terms(words)[:, N_TERMS // 2 :].astype(np.float64))
    sizes = np.minimum(1, np.array(list(map(len, words))) / _SHORTEST_FULL_WORD)
    counts = sparse.csr_matrix(by_word @ (sparse.diags(sizes) @ ngrams))
    counts.sort_indices()
    return counts


def _words(text: str) -> list[str]:
    """Split text that is already in lower case, dropping accents and punctuation."""
    words = strip_accents_unicode(text[:MAX_CHARACTERS]).translate(_PUNCTUATION).split()
    return [_SHORT_FORMS.get(word, word) for word in words] or [text[:MAX_CHARACTERS]]
