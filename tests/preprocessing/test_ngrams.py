"""The text encoder against scikit-learn's TF-IDF, whose columns come in another order."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from svmith.data.columns import as_columns
from svmith.data.roles import Role, column_roles
from svmith.preprocessing.encoders.ngrams import Ngrams
from svmith.preprocessing.inputs import Inputs
from svmith.preprocessing.ngram_counts import count_ngrams
from svmith.preprocessing.row_slices import side_by_side

WORDS = {"token_pattern": "[a-zéж0-9]+|[好差]", "ngram_range": (1, 2)}


def character_ngrams(text):
    padded = [f" {word} " for word in text.lower().split()]
    return [x[at : at + n] for x in padded for n in range(2, 6) for at in range(len(x) - n + 1)]


def inputs(texts):
    return Inputs(as_columns(pd.DataFrame({"t": texts}, dtype=object)), [Role("t", "text")])


@given(st.lists(st.text("abAéЖ7好差 \n!,", max_size=300), min_size=1, max_size=4))
def test_each_ngram_is_counted(texts):
    counts = count_ngrams(texts)
    for text, start, end in zip(texts, counts.starts, counts.ends, strict=True):
        hashes, values = counts.columns[start:end], counts.values[start:end]
        assert (np.diff(hashes) > 0).all()
        for family, analyze in enumerate(
            [CountVectorizer(**WORDS).build_analyzer(), character_ngrams]
        ):
            expected = pd.Series(analyze(text), dtype=object).value_counts()
            assert sorted(values[hashes >> 30 == family]) == sorted(expected)


def test_rows_have_the_inner_products_of_tf_idf():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcé"), size)) for size in random.integers(1, 6, 9)]
    texts = list({" ".join(random.choice(words, size)) for size in random.integers(1, 9, 25)})
    encoder, rows = Ngrams.fit_transform(inputs(texts), 0)
    expected = 0
    for options in WORDS, {"analyzer": character_ngrams}:
        T = TfidfVectorizer(sublinear_tf=True, **options).fit_transform(texts).toarray()
        shared = T[:, np.count_nonzero(T, axis=0) > 1]
        expected += shared @ shared.T
    X = side_by_side([rows])
    assert X.has_canonical_format
    assert_allclose((X @ X.T).toarray(), expected, atol=1e-5)
    assert_array_equal(side_by_side([encoder.transform(inputs(texts))]).toarray(), X.toarray())


def test_odd_texts_are_encoded_alike_in_any_batch():
    texts = ["ＦＲＥＥ prize", "free PRIZE", None, "", "\ud800 😀😀 \0", "a " * 200_000, "free 😀"]  # noqa: RUF001
    encoder, rows = Ngrams.fit_transform(inputs(texts), 0, n_jobs=2)
    X = side_by_side([rows]).toarray()
    assert X[0].any()
    assert_array_equal(X[0], X[1])
    assert not X[2:4].any()
    for text, expected in zip(texts, X, strict=True):
        assert_array_equal(side_by_side([encoder.transform(inputs([text]))]).toarray()[0], expected)


@pytest.mark.parametrize(
    "letters", ["房间很大床不错服务态度差", "あいうえおかきくけこ", "กขคงจฉชซญด"]
)
def test_sentences_without_spaces_are_text(letters):
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list(letters), 15)) for _ in range(40)]
    assert column_roles(pd.DataFrame({"a": texts}))[0].kind == "text"
