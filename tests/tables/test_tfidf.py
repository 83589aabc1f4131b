"""TF-IDF vectors of texts."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from vicinal._tables.text import MAX_CHARACTERS, TfIdf

KNOWN = ["the cat sat on the mat", "a dog, a dog!", "cats and dogs", "我喜欢这家餐厅", "mat"]


def similarities(queries, known):
    tfidf = TfIdf.of(known)
    return (tfidf.transform(queries) @ tfidf.transform(known).T).toarray()


def test_similarities_are_those_of_scikit_learns_vectorisers():
    queries = ["the dog sat", "这家餐厅很好", "matter", "zzz", ""]
    vectorisers = [
        TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit(KNOWN),
        TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 4)).fit(KNOWN),
    ]
    asked, known = (
        normalize(sparse.hstack([each.transform(texts) for each in vectorisers]))
        for texts in (queries, KNOWN)
    )
    assert_allclose(similarities(queries, KNOWN), (asked @ known.T).toarray(), atol=1e-6)


def test_a_name_finds_its_other_spelling():
    known = ["Apex Ltd", "ACME Limited", "Zenith Ltd", "Brown Limited"]
    assert similarities(["Acme Ltd", "ａｃｍｅ"], known).argmax(axis=1).tolist() == [1, 1]  # noqa: RUF001


def test_texts_with_no_terms_are_zero_rows():
    assert TfIdf.of(["", " "]).transform(["a", ""]).nnz == 0
    assert TfIdf.of(KNOWN).transform(["", "\ud800"]).nnz == 0


def test_only_the_start_of_a_long_text_is_read():
    start = "dog " * (MAX_CHARACTERS // 4)
    found = similarities([start, start + "cat " * 100_000], KNOWN)
    assert np.array_equal(found[0], found[1])
