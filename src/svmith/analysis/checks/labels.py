"""Findings about the labels: class sizes, suspect rows and contradictions."""

from collections.abc import Iterator

import numpy as np

from svmith.analysis.checks.columns import MIN_ROWS
from svmith.analysis.checks.finding import MAX_LISTED, Finding, counted, finding, place
from svmith.analysis.checks.label_noise import estimate_label_noise
from svmith.analysis.inputs import Array, Labeled
from svmith.data.names import first_few
from svmith.data.sampling import first_equal_rows

_TINY = 5  # the number of folds


def class_sizes(data: Labeled) -> Iterator[Finding]:
    """Classes that are too small to learn, and classes of very unequal size."""
    labels = data.labels
    sizes = np.bincount(data.codes)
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
    ratio = sizes[largest] / sizes[smallest]
    share = sizes[largest] / sizes.sum()
    if ratio >= 5:
        yield finding(
            "imbalance",
            False,
            f"Class {labels[largest]!r} has {ratio:,.0f} times as many rows as class "
            f"{labels[smallest]!r}. Always predicting it is {share:.1%} accurate, so accuracy "
            "says little about the small classes.",
            "If the small classes matter as much as the large ones, use a score that says so, "
            'such as scoring="balanced_accuracy".',
            ratio=float(ratio),
            majority_share=float(share),
            classes=[{"label": x, "rows": n} for x, n in zip(labels, sizes.tolist(), strict=True)],
        )


def mislabeled_rows(data: Labeled, lines: Array | None, n_jobs: int | None) -> Iterator[Finding]:
    """Rows that lie deep inside another class."""
    X, codes, labels = data
    if len(codes) < MIN_ROWS:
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
    among = f" of {noise.n_checked:,} sampled" if noise.n_checked < len(codes) else ""
    message = (
        f"Similar rows clearly belong to another class for {counted(len(judged), 'row')}{among}: "
        f"{first_few(named, len(judged))}."
    )
    if noise.noisy:
        message = (
            f"About {noise.rate:.0%} of the labels look wrong, or depend on something that the "
            f"table does not hold: they disagree even far from any border. {message}"
        )
        advice = "Check these rows against their source, most suspect first, and correct them."
    else:
        advice = "They may be wrong labels or only unusual cases. Check a few against their source."
    yield finding(
        "mislabeled_rows",
        noise.noisy,
        message,
        advice,
        count=len(judged),
        estimated_share=noise.rate,
        rows_checked=noise.n_checked,
        rows=rows,
    )


def conflicting_duplicates(data: Labeled, lines: Array | None) -> Iterator[Finding]:
    """Rows with equal values and different labels."""
    X, codes, labels = data
    firsts = first_equal_rows(X)
    is_mixed = np.bincount(firsts, codes != codes[firsts]) > 0
    rows = np.flatnonzero(is_mixed[firsts])
    if not len(rows):
        return
    groups = np.unique(firsts[rows], return_inverse=True)[1]
    n_groups = int(is_mixed.sum())
    cells, counts = np.unique(groups * len(labels) + codes[rows], return_counts=True)
    majorities = np.zeros(n_groups, dtype=np.intp)
    np.maximum.at(majorities, cells // len(labels), counts)
    errors = int(len(rows) - majorities.sum())
    listed = [rows[groups == group][:20] for group in range(min(n_groups, 100))]
    first = rows[groups == 0]
    example = first[np.unique(codes[first], return_index=True)[1]]
    named = first_few([f"{place(row, lines)} ({labels[codes[row]]!r})" for row in sorted(example)])
    # Records that were entered twice come in pairs. Coarse columns make rows collide by chance, but
    # then some groups are larger, and many agree.
    sizes = np.bincount(firsts)
    entered_twice = 2 * n_groups > np.count_nonzero(sizes > 1) and len(rows) < 2.1 * n_groups
    yield finding(
        "conflicting_duplicates",
        entered_twice,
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
