"""A column of free text as TF-IDF weights of its word and character n-grams.

An n-gram is known only by the leading bits of its hash, its bucket (Weinberger et al., "Feature
hashing for large scale multitask learning", ICML 2009), so the encoder holds no text. A bucket
gets an output if at least two different texts use it. Its value is

    (1 + log(count)) * (1 + log((1 + texts) / (1 + texts that use it))),

and the words and the characters of a row each have unit length. Buckets without an output count in
that length, so that a text which is mostly unknown gets small values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from svmith.data.columns import Text
from svmith.preprocessing.inputs import Inputs, Positions
from svmith.preprocessing.invariants import require, require_positions, require_sorted_positions
from svmith.preprocessing.ngram_counts import HASH_BITS, count_ngrams, task_spans
from svmith.preprocessing.row_slices import RowSlices
from svmith.runtime import jit
from svmith.runtime.threads import fan_out

MOST_OUTPUTS = 2**18  # of one column; the most widely used buckets get them
_BITS = range(16, 24)
_TASK_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Ngrams:
    """The encoder of one column. Its outputs are sparse, and no scaling applies to them."""

    column: int
    bits: int
    buckets: NDArray[np.int32]  # of the outputs, in ascending order
    frequencies: NDArray[np.int32]  # how many texts use each of them
    n_texts: int

    @classmethod
    def fit_transform(
        cls, inputs: Inputs, column: int, n_jobs: int | None = None
    ) -> tuple[Ngrams, RowSlices]:
        """Learn the encoding without labels, from the distinct texts, and encode the rows."""
        text = inputs.text(column).present()
        counts = count_ngrams(text.values, n_jobs)
        n_entries = int((counts.ends - counts.starts).sum())
        bits = min(max(n_entries.bit_length() + 1, _BITS[0]), _BITS[-1])
        frequencies = np.zeros(2**bits, np.int32)
        _count_texts(counts, HASH_BITS - bits, frequencies)
        buckets = np.flatnonzero(frequencies > 1).astype(np.int32)
        if len(buckets) > MOST_OUTPUTS:
            buckets = np.sort(
                buckets[np.argsort(-frequencies[buckets], stable=True)[:MOST_OUTPUTS]]
            )
        encoder = cls(column, bits, buckets, frequencies[buckets], len(text.values))
        return encoder, _spread(encoder._weigh(counts, n_jobs), text)

    @property
    def sources(self) -> Positions:
        return np.full(len(self.buckets), self.column)

    def transform(self, inputs: Inputs) -> RowSlices:
        """Return the outputs. A missing text has none."""
        text = inputs.text(self.column).present()
        return _spread(self.encode(text.values), text)

    def encode(self, texts: Sequence[str]) -> RowSlices:
        return self._weigh(count_ngrams(texts), None)

    def check(self, n_inputs: int) -> None:
        whole = all(type(number) is int for number in (self.column, self.bits, self.n_texts))
        valid = whole and 0 <= self.column < n_inputs and self.bits in _BITS
        require(valid and 0 < self.n_texts < 2**62, "a text encoder is out of range")
        require_sorted_positions(self.buckets, 2**self.bits)
        require_positions(self.frequencies, self.n_texts + 1, "a count of texts")
        require(self.frequencies.shape == self.buckets.shape, "a text's n-grams are miscounted")

    @cached_property
    def _tables(self) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Each bucket's output, counted from 1, and their IDF, with 0 for a bucket without one."""
        outputs = np.zeros(2**self.bits, np.int32)
        outputs[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return outputs, 1 + np.log((1 + self.n_texts) / (1.0 + np.append(1, self.frequencies)))

    def _weigh(self, counts: RowSlices, n_jobs: int | None) -> RowSlices:
        """Turn the counts into outputs, in place."""
        tables = self._tables

        def weigh(span: slice) -> None:
            own = counts._replace(starts=counts.starts[span], ends=counts.ends[span])
            _weigh(own, HASH_BITS - self.bits, *tables)

        fan_out(weigh, task_spans(counts.ends - counts.starts, _TASK_ENTRIES), n_jobs)
        return counts._replace(width=len(self.buckets))


def _spread(rows: RowSlices, text: Text) -> RowSlices:
    return rows._replace(starts=text.spread(rows.starts, 0), ends=text.spread(rows.ends, 0))


@jit(allocates=False)
def _count_texts(counts: RowSlices, shift: int, frequencies: NDArray[np.int32]) -> None:
    for row in range(len(counts.starts)):
        previous = -1
        for value in counts.columns[counts.starts[row] : counts.ends[row]]:
            frequencies[np.uint32(value >> shift)] += value >> shift != previous
            previous = value >> shift


@jit(allocates=False)
def _weigh(
    rows: RowSlices, shift: int, outputs: NDArray[np.int32], idf: NDArray[np.float64]
) -> None:
    for row in range(len(rows.starts)):
        span = slice(rows.starts[row], rows.ends[row])
        columns, values = rows.columns[span], rows.values[span]
        at = kept = 0
        for family in range(2):
            first = kept
            square = 0.0
            while at < len(columns) and columns[at] >> (HASH_BITS - 1) == family:
                bucket = columns[at] >> shift
                count = values[at]
                at += 1
                while at < len(columns) and columns[at] >> shift == bucket:
                    count += values[at]
                    at += 1
                output = outputs[np.uint32(bucket)]
                weight = idf[np.uint32(output)] * (1.0 if count == 1 else 1 + np.log(count))
                square += weight * weight
                columns[kept] = output - 1
                values[kept] = weight
                kept += output > 0
            scale = 1 / np.sqrt(square)
            for place in range(first, kept):
                values[place] *= scale
        rows.ends[row] = rows.starts[row] + kept
