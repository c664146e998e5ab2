"""Counting the n-grams of texts by their hashes. Saved models depend on every detail here.

The n-grams are single words and pairs of words, and runs of 2 to 5 characters between spaces, with
the spaces at either end. In scripts that use no spaces, each character counts as a word.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.preprocessing.inputs import Positions
from svmith.preprocessing.row_slices import RowSlices
from svmith.runtime import inner, jit
from svmith.runtime.memory import require_memory
from svmith.runtime.threads import fan_out

HASH_BITS = 31  # the highest is set for characters, and clear for words

_SPACE, _LETTER, _PUNCTUATION, _WORD = range(4)
_PER_CHARACTER = 6  # n-grams at most: four of characters, and two of words
_TASK_CHARACTERS = 2**17
_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_SEED = np.uint64(0xBF58476D1CE4E5B9)


def folded(text: str) -> str:
    """Return the text without the differences of letter case and of Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold()


@cache
def _kinds() -> NDArray[np.uint8]:
    """The kind of each 16-bit code point. The last entry stands for all later ones, as emoji."""
    by_category = {"Z": _SPACE, "C": _SPACE, "P": _PUNCTUATION, "S": _WORD}
    categories = map(unicodedata.category, map(chr, range(0x3040)))
    kinds = np.full(2**16, _WORD, np.uint8)  # kana and ideographs follow these
    kinds[:0x3040] = [by_category.get(category[0], _LETTER) for category in categories]
    kinds[0xA4D0:0xD7B0] = _LETTER  # further alphabets, and Hangul
    return kinds


@inner
def _extend(state: np.uint64, item: Any) -> np.uint64:
    state = (state ^ np.uint64(item)) * _FACTOR
    return state ^ (state >> np.uint64(29))


@inner
def _finish(state: np.uint64, family: int) -> np.int64:
    return np.int64((state * _FACTOR) >> np.uint64(65 - HASH_BITS)) | family << (HASH_BITS - 1)


@inner
def _hash_words(text: NDArray[np.uint32], kinds: NDArray[np.uint8], out: NDArray[np.int32]) -> int:
    count = 0
    word = previous = _SEED
    for at in range(len(text)):
        kind = kinds[min(text[at], 0xFFFF)]
        if kind in (_SPACE, _PUNCTUATION):
            continue
        word = _extend(word, text[at])
        if kind == _LETTER and at + 1 < len(text) and kinds[min(text[at + 1], 0xFFFF)] == _LETTER:
            continue
        out[count] = _finish(word, 0)
        count += 1
        if previous != _SEED:
            out[count] = _finish(_extend(previous * _FACTOR, word), 0)
            count += 1
        previous = word
        word = _SEED
    return count


@inner
def _hash_characters(
    text: NDArray[np.uint32], kinds: NDArray[np.uint8], out: NDArray[np.int32]
) -> int:
    count = 0
    one = two = three = four = _extend(_SEED, 32)  # the runs that end at the last character
    length = 1
    for at in range(len(text) + 1):
        is_space = at == len(text) or kinds[min(text[at], 0xFFFF)] == _SPACE
        if is_space and length == 1:
            continue
        character = np.uint32(32) if is_space else text[at]
        five = _extend(four, character)
        four = _extend(three, character)
        three = _extend(two, character)
        two = _extend(one, character)
        one = _extend(_SEED, character)
        out[count] = _finish(two, 1)
        out[count + 1] = _finish(three, 1)
        out[count + 2] = _finish(four, 1)
        out[count + 3] = _finish(five, 1)
        count += min(length, 4)
        length = 1 if is_space else length + 1
    return count


@inner
def _sort(hashes: NDArray[np.int32], bins: NDArray[np.int32], out: NDArray[np.int32]) -> None:
    """Hashes are spread evenly, so after a sort by their leading bits few are out of order."""
    shift = HASH_BITS
    while 1 << (HASH_BITS - shift) < 2 * len(hashes):
        shift -= 1
    n_bins = 1 << (HASH_BITS - shift)
    for at in range(n_bins + 1):
        bins[at] = 0
    for value in hashes:
        bins[np.uint32((value >> shift) + 1)] += 1
    total = 0
    for at in range(n_bins):
        total += bins[at]
        bins[at] = total
    for value in hashes:
        own = np.uint32(value >> shift)
        out[np.uint32(bins[own])] = value
        bins[own] += 1
    for at in range(1, len(hashes)):
        value = out[at]
        if out[at - 1] > value:
            place = at
            while place > 0 and out[place - 1] > value:
                out[place] = out[place - 1]
                place -= 1
            out[place] = value


@jit(allocates=False)
def _count(
    characters: NDArray[np.uint32],
    edges: Positions,
    kinds: NDArray[np.uint8],
    scratch: NDArray[np.int32],
    end: int,
    counts: RowSlices,
) -> None:
    """Write each text's distinct hashes and their counts, from `end` on."""
    size = len(scratch) // 6
    hashes, ordered, bins = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for row in range(len(edges) - 1):
        text = characters[edges[row] : edges[row + 1]]
        found = _hash_words(text, kinds, hashes)
        found += _hash_characters(text, kinds, hashes[found:])
        _sort(hashes[:found], bins, ordered)
        counts.starts[row] = end
        previous = -1
        repeats = 0
        for value in ordered[:found]:
            is_new = value != previous
            end += is_new
            repeats = 1 if is_new else repeats + 1
            counts.columns[np.uintp(end - 1)] = value
            counts.values[np.uintp(end - 1)] = repeats
            previous = value
        counts.ends[row] = end


def task_spans(sizes: Positions, per_task: int) -> list[slice]:
    """Cut rows of these sizes into runs of about `per_task` in all."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // per_task)) + 1
    return [slice(*pair) for pair in pairwise([0, *cuts.tolist(), len(sizes)])]


def count_ngrams(texts: Sequence[str], n_jobs: int | None = None) -> RowSlices:
    """Return a row for each text, whose columns are hashes and whose values are their counts."""
    texts = [folded(text) for text in texts]
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    edges = np.append(0, lengths.cumsum())
    require_memory(
        60 * edges[-1],  # about three n-grams for each, here and in the matrix of a fit
        f"Encoding {edges[-1]:,} characters of text",
        "Use a sample of the rows, or shorten the texts.",
    )
    # Each task has room for the most that it could need. Unused pages take no memory.
    room = _PER_CHARACTER * int(edges[-1])
    entries = np.empty(room, np.float32), np.empty(room, np.int32)
    counts = RowSlices(*entries, np.empty_like(lengths), np.empty_like(lengths), 2**HASH_BITS)
    kinds = _kinds()

    def count(span: slice) -> None:
        encoded = "".join(texts[span]).encode("utf-32-le", "surrogatepass")
        first = int(edges[span.start])
        own_edges = edges[span.start : span.stop + 1] - first
        scratch = np.empty(6 * (_PER_CHARACTER * lengths[span].max(initial=0) + 4), np.int32)
        own = counts._replace(starts=counts.starts[span], ends=counts.ends[span])
        _count(
            np.frombuffer(encoded, "<u4"), own_edges, kinds, scratch, _PER_CHARACTER * first, own
        )

    fan_out(count, task_spans(lengths, max(_TASK_CHARACTERS, int(edges[-1]) // 32)), n_jobs)
    return counts
