"""Findings about the labels: class sizes, suspect rows and contradictions."""

from collections.abc import Iterator

import numpy as np

from svmith.analysis.checks.finding import MAX_LISTED, Finding, counted, finding, place
from svmith.analysis.checks.label_noise import estimate_label_noise
from svmith.analysis.feature_space import point_numbers
from svmith.analysis.inputs import Array, Labeled
from svmith.data.names import first_few

_TINY = 5  # the number of folds
_MIN_ROWS = 20  # for neighbors to say anything


def class_sizes(data: Labeled) -> Iterator[Finding]:
    labels, sizes = data.labels, np.bincount(data.codes)
    if tiny := np.flatnonzero(sizes < _TINY).tolist():
        named = first_few([f"{labels[c]!r} ({counted(sizes[c], 'row')})" for c in tiny])
        yield finding(
            "tiny_classes",
            True,
            f"Too few rows to learn from or to score, in {counted(len(tiny), 'class')}: {named}.",
            "Check these labels for typing slips. Otherwise add rows, or merge or drop the class.",
            classes=[{"label": labels[c], "rows": int(sizes[c])} for c in tiny],
        )
    largest, smallest = sizes.argmax(), sizes.argmin()
    ratio, share = sizes[largest] / sizes[smallest], sizes[largest] / sizes.sum()
    if ratio >= 5:
        yield finding(
            "imbalance",
            share >= 0.9,
            f"Class {labels[largest]!r} has {ratio:,.0f} times as many rows as class "
            f"{labels[smallest]!r}. Always predicting it is {share:.1%} accurate, so accuracy "
            "says little about the small classes.",
            "If the small classes matter, tune for balanced accuracy and weight the classes "
            '(class_weight="balanced").',
            ratio=float(ratio),
            majority_share=float(share),
            classes=[{"label": x, "rows": n} for x, n in zip(labels, sizes.tolist(), strict=True)],
        )


def mislabeled_rows(data: Labeled, lines: Array | None, n_jobs: int | None) -> Iterator[Finding]:
    X, codes, labels = data
    if len(codes) < _MIN_ROWS:
        return
    noise = estimate_label_noise(X, codes, n_jobs)
    # A row of a tiny class has too few peers to vouch for it.
    judged = np.flatnonzero(np.bincount(codes)[codes[noise.rows]] >= _TINY)
    if not len(judged):
        return
    rows = [
        {
            "row": int(row),
            "line": None if lines is None else int(lines[row]),
            "label": labels[codes[row]],
            "suggested": labels[noise.suggested[at]],
            "probability": round(float(noise.probability[at]), 4),
        }
        for at, row in zip(judged[:MAX_LISTED], noise.rows[judged], strict=False)
    ]
    named = [
        f"{place(row['row'], lines)} ({row['label']!r}, looks like {row['suggested']!r})"
        for row in rows
    ]
    opening = f"About {noise.rate:.0%} of the labels look wrong. " if noise.noisy else ""
    among = f" of {noise.n_checked:,} sampled" if noise.n_checked < len(codes) else ""
    yield finding(
        "mislabeled_rows",
        noise.noisy,
        f"{opening}The label disagrees with those of similar rows in "
        f"{counted(len(judged), 'row')}{among}: {first_few(named, len(judged))}.",
        "Check these rows against their source, most suspect first, and correct the wrong labels. "
        + (
            "If you cannot, PrunedSVC(denoise=True) drops such rows where that helps."
            if noise.noisy
            else "Where classes overlap, many such rows are only hard cases: keep those."
        ),
        count=len(judged),
        estimated_share=noise.rate,
        rows_checked=noise.n_checked,
        rows=rows,
    )


def conflicting_duplicates(data: Labeled, lines: Array | None) -> Iterator[Finding]:
    X, codes, labels = data
    # Equal rows have equal projections, so only rows that share one need comparing.
    weights = np.random.default_rng(0).random(X.shape[1])
    projections = np.einsum("ij,j->i", X, weights) if isinstance(X, np.ndarray) else X @ weights
    _, groups, sizes = np.unique(projections, return_inverse=True, return_counts=True)
    n_repeated = np.count_nonzero(sizes > 1)
    rows = np.flatnonzero(_is_mixed(groups, codes))
    if not len(rows):
        return
    groups = point_numbers(X[rows])
    mixed = _is_mixed(groups, codes[rows])
    if not mixed.any():
        return
    rows, groups = rows[mixed], np.unique(groups[mixed], return_inverse=True)[1]
    cells, counts = np.unique(groups * len(labels) + codes[rows], return_counts=True)
    majorities = np.zeros(groups.max() + 1, dtype=np.intp)
    np.maximum.at(majorities, cells // len(labels), counts)
    errors, n_groups = int(len(rows) - majorities.sum()), len(majorities)
    listed = [rows[groups == group][:20] for group in range(min(n_groups, 100))]
    first = rows[groups == 0]
    example = first[np.unique(codes[first], return_index=True)[1]]
    named = first_few([f"{place(row, lines)} ({labels[codes[row]]!r})" for row in sorted(example)])
    yield finding(
        "conflicting_duplicates",
        # Coarse columns make rows collide by chance, but then most of the collisions agree.
        2 * n_groups > n_repeated or errors >= 0.05 * len(codes),
        f"Rows with the same values have different labels, in {counted(n_groups, 'group')}, such "
        f"as {named}. Any model must get at least {counted(errors, 'row')} wrong "
        f"({errors / len(codes):.1%}).",
        "If they are one record entered twice, keep the right label. If they are different cases, "
        "add a column that tells them apart.",
        count=n_groups,
        unavoidable_errors=errors,
        groups=[
            {
                "rows": group.tolist(),
                "lines": None if lines is None else lines[group].tolist(),
                "labels": [labels[code] for code in codes[group]],
            }
            for group in listed
        ],
    )


def _is_mixed(groups: Array, codes: Array) -> Array:
    """For each row, whether its group holds more than one class."""
    some_code = np.empty(len(groups), dtype=codes.dtype)
    some_code[groups] = codes
    return np.bincount(groups, codes != some_code[groups])[groups] > 0
