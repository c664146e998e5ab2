"""The words that count most in a model of text. They are saved with it, so only common ones may."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from svmith.preprocessing.inputs import Inputs
from svmith.preprocessing.ngram_counts import folded
from svmith.preprocessing.row_slices import side_by_side
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.fitting import Fit
from svmith.tuning.auto.table import Table

_SHOWN = 10
_FEWEST_TEXTS = 10  # different ones must hold a word
_MOST_CHARACTERS = 400_000  # are read of each column
_UNSPACED = "\u3040-\u9fff"
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
# Letters with their marks and apostrophes. Nothing that touches a digit or an @ is a word.
_WORD = re.compile(
    f"[\\W_]*([^\\W\\d_{_UNSPACED}](?:[^\\W\\d_{_UNSPACED}]|['\u0300-\u1fff])*)[\\W_]*"
)


def top_words(
    fit: Fit, table: Table, examples: Examples, labels: list[Any]
) -> list[dict[str, Any]]:
    """For each text column and class, the common words that alone score highest for it."""
    coef: Any = fit.model.expansion.coef
    inputs = Inputs(table.columns, table.plan.roles)
    found = []
    for encoder in fit.plan.texts:
        text = inputs.text(encoder.column)
        codes = dict.fromkeys(text.codes[examples.rows].tolist())
        words = _common_words(text.values[code] for code in codes if code >= 0)
        weights = coef.T[fit.plan.sources == encoder.column]
        scores = (side_by_side([encoder.encode(words)]) @ weights).T
        scores = scores if len(labels) > 2 else np.vstack([-scores, scores])
        for label, own in zip(labels or ["lower", "higher"], scores, strict=True):
            best = [words[at] for at in np.argsort(-own, stable=True)[:_SHOWN] if own[at] > 0]
            name = fit.plan.roles[encoder.column].name
            found += [{"column": name, "label": label, "words": best}] if best else []
    return found


def _common_words(texts: Iterable[str]) -> list[str]:
    tokens: Counter[str] = Counter()
    pairs: Counter[str] = Counter()
    n_characters = 0
    for text in map(folded, texts):
        tokens.update(set(text.split()))
        pairs.update(() if text.isascii() else set(_PAIR.findall(text)))
        if (n_characters := n_characters + len(text)) > _MOST_CHARACTERS:
            break
    matches = (_WORD.fullmatch(token) for token, count in tokens.items() if count >= _FEWEST_TEXTS)
    words = {match[1] for match in matches if match}
    return sorted(words.union(pair for pair, count in pairs.items() if count >= _FEWEST_TEXTS))
