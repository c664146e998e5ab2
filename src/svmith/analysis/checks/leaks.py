"""Findings about leaks: columns from which the target can be read off."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.analysis.checks.columns import MIN_ROWS, EncodedColumns
from svmith.analysis.checks.finding import Finding, finding
from svmith.analysis.inputs import Array, even_sample
from svmith.data.columns import dense
from svmith.data.names import first_few

# A column's error, as a share of chance's, up to which it gives the target away.
_CLASS_LEAK = 0.02
_NUMBER_LEAK = 0.001
_NEARLY_LEAK = 0.24
_SCREEN_ROWS = 300
_MOST_FINDINGS = 20
_MOST_SPARSE_COLUMNS = 200

# A column that is filled for one class only.
# Of the class's rows. A large class needs more, as real columns often rule out a rare class.
_LEAST_COVERAGE = (0.25, 0.5)
_STRAY_SHARE = 0.005  # of the filled rows may belong to other classes
_CHANCE = 1e-9

# A target that is a linear combination of columns.
_MOST_TERMS = 8
_SUM_ROWS = 1000
_SUM_ERROR = 1e-4  # the share of the target's variance that it may leave
_EXACT_SHARE = 0.8  # of the rows must obey it; missing or wrong values may break it


class _Candidates(NamedTuple):
    """The columns that could leak, on a sample. The outputs of a category become one code."""

    values: Array  # candidates x rows
    sources: Array
    is_category: Array


def label_leaks(columns: EncodedColumns, codes: Array, labels: list[Any]) -> Iterator[Finding]:
    """Columns that determine the label, or that are filled for one class only."""
    # Shuffled, so that ties fall in no telling order.
    rows = np.random.default_rng(0).permutation(even_sample(codes, columns.sample_size))
    if len(rows) < MIN_ROWS or len(np.unique(columns.sources)) < 2:
        return
    codes = codes[rows]
    values, sources, is_category = _candidates(columns, rows, codes)
    errors = _relative_errors(values, codes, classes=True)
    found = np.flatnonzero(errors <= _CLASS_LEAK)
    # Where several measurements do nearly as well, the problem is just an easy one. A code, which
    # has about as few values as the label, is suspect even then.
    n_levels = np.array([len(np.unique(values[at])) for at in found])
    is_code = is_category[found] | (n_levels <= 2 * len(labels))
    measurements = np.setdiff1d(sources[errors <= _NEARLY_LEAK], sources[found[is_code]])
    if len(measurements) > 1:
        found = found[is_code]

    by_source = {
        sources[at]: _one_column_leak(columns.name(sources[at]), "label", errors[at])
        for at in found
    }
    for at, code, coverage in _filled_for_one_class(values, codes):
        name = columns.name(sources[at])
        message = (
            f"Column '{name}' is filled in for class {labels[code]!r} only ({coverage:.0%} of its "
            "rows). In the other classes it is empty, or always the same."
        )
        leak = _leak([name], "label", message, errors[at], only_class=labels[code])
        by_source.setdefault(sources[at], leak)
    yield from list(by_source.values())[:_MOST_FINDINGS]


def target_leaks(columns: EncodedColumns, y: Array) -> Iterator[Finding]:
    """Columns that determine a numeric target, alone or as a sum."""
    rows = columns.sample()
    if len(rows) < MIN_ROWS or len(np.unique(columns.sources)) < 2:
        return
    y = y[rows]
    ranks = np.searchsorted(np.sort(y), y) / len(rows)
    values, sources, is_category = _candidates(columns, rows, ranks)
    errors = _relative_errors(values, ranks, classes=False)
    leaking = {sources[at]: errors[at] for at in np.flatnonzero(errors <= _NUMBER_LEAK)}
    for source in list(leaking)[:_MOST_FINDINGS]:
        yield _one_column_leak(columns.name(source), "target", leaking[source])

    numbers = np.flatnonzero(~is_category & ~np.isin(sources, list(leaking)))
    terms, error = _linear_identity(values[numbers, :_SUM_ROWS], y[:_SUM_ROWS])
    names = [columns.name(source) for source in np.unique(sources[numbers[terms]])]
    if len(names) == 1:
        yield _one_column_leak(names[0], "target", error)
    elif names:
        message = f"The target is a weighted sum of the columns {_quoted(names)}."
        yield _leak(names, "target", message, error)


def _one_column_leak(name: str, what: str, error: float) -> Finding:
    return _leak([name], what, f"Column '{name}' alone gives the {what} away.", error)


def _leak(names: list[str], what: str, message: str, error: float, **details: Any) -> Finding:
    subject = "it is" if len(names) == 1 else "they are"
    return finding(
        "leak",
        True,
        f"{message} If {subject} only known once the {what} is, the model will score well here "
        "and fail in use.",
        f"Leave {_quoted(names)} out, unless {subject} really known at the time of prediction.",
        column=names[0],
        columns=names,
        relative_error=float(error),
        **details,
    )


def _quoted(names: list[str]) -> str:
    return first_few([f"'{name}'" for name in names], shown=_MOST_TERMS)


def _candidates(columns: EncodedColumns, rows: Array, y: Array) -> _Candidates:
    X = columns.X[rows]
    one_hot = columns.outputs("category")
    plain = np.setdiff1d(np.arange(X.shape[1]), one_hot, assume_unique=True)
    if sparse.issparse(X):  # a column's zeros can stand for only one value of the target
        n_stored = np.bincount(X.indices, minlength=X.shape[1])[plain]
        needed = 0.9 * (len(y) - np.unique(y, return_counts=True)[1].max())
        count = min(_MOST_SPARSE_COLUMNS, np.count_nonzero(n_stored >= needed))
        plain = plain[np.argsort(-n_stored, kind="stable")[:count]]
    categories, numbers = np.unique(columns.sources[one_hot], return_inverse=True)
    shape = X.shape[1], len(categories)
    coding = sparse.csr_array((one_hot + 1.0, (one_hot, numbers)), shape=shape)
    values = dense(X[:, plain]).T
    if len(categories):
        values = np.r_[values, dense(X @ coding).T]
    sources = np.r_[columns.sources[plain], categories]
    return _Candidates(values, sources, np.arange(len(values)) >= len(plain))


def _relative_errors(values: Array, y: Array, *, classes: bool) -> Array:
    """`_neighbor_errors` of each candidate. One that fails on a small sample keeps that error."""
    size = max(_SCREEN_ROWS, len(y) // 8)
    screen = even_sample(y, size) if classes else np.arange(min(size, len(y)))
    errors = _neighbor_errors(values[:, screen], y[screen], classes)
    passed = errors < 0.5
    errors[passed] = _neighbor_errors(values[passed], y, classes)
    return errors


def _neighbor_errors(values: Array, y: Array, classes: bool) -> Array:
    """How much the target differs between rows adjacent in each column, as a share of chance."""
    n_rows = len(y)
    shares = np.bincount(y) / n_rows if classes else np.empty(0)
    chance = 1 - shares @ shares if classes else 2 * y.var()
    if chance * n_rows < (8 if classes else 1e-9):
        return np.ones(len(values))
    order = np.argsort(values, axis=1, kind="stable")
    steps = np.diff(y[order], axis=1)
    changes = steps != 0 if classes else steps**2
    n_borders = np.count_nonzero(shares) - 1 if classes else 0
    errors = (changes.sum(axis=1) - n_borders) / (n_rows - 1 - n_borders or 1)
    # A code need not be ordered like the target: it is enough that equal values agree.
    tied = np.diff(np.take_along_axis(values, order, axis=1), axis=1) == 0
    n_tied = tied.sum(axis=1)
    errors_within = (changes * tied).sum(axis=1) / np.maximum(n_tied, 1)
    is_code = n_rows - n_tied <= min(max(3 * len(shares), 0.02 * n_rows), n_rows / 2)
    return np.where(is_code, np.minimum(errors, errors_within), errors) / chance


def _filled_for_one_class(values: Array, codes: Array) -> Iterator[tuple[int, int, float]]:
    """Each candidate that varies within one class only, that class, and the share of it filled.

    A column's missing values were encoded as one number. Whichever class is filled, that is the
    usual one in the largest class or in the second largest.
    """
    sizes = np.bincount(codes)
    for reference in np.argsort(-sizes, kind="stable")[:2]:
        some = np.sort(values[:, np.flatnonzero(codes == reference)[:9]], axis=1)
        empty = some[:, some.shape[1] // 2]
        # A quick test, since most columns vary in any class.
        for at in np.flatnonzero((some != empty[:, None]).sum(axis=1) <= 1):
            n_filled = np.bincount(codes[values[at] != empty[at]], minlength=len(sizes))
            code = int(n_filled.argmax())
            coverage = n_filled[code] / sizes[code]
            share = sizes[code] / len(codes)
            is_pure = n_filled[code] >= (1 - _STRAY_SHARE) * n_filled.sum()
            # Either power bounds the chance that no other class is hit.
            chance = min(
                share ** n_filled[code], (1 - coverage * share) ** (len(codes) - sizes[code])
            )
            if is_pure and coverage >= np.clip(share, *_LEAST_COVERAGE) and chance < _CHANCE:
                yield int(at), code, coverage


def _linear_identity(values: Array, y: Array) -> tuple[list[int], float]:
    """The few candidates of which `y` is a linear function on most rows, if any; and its error.

    This is least trimmed squares, by concentration steps (Rousseeuw and Van Driessen, 2006): fit,
    keep the rows that fit best, and fit again.
    """
    table = np.r_[values, y[None]]
    # Far cells are pulled in, or they would hide their columns from the first fit.
    low, high = np.sort(table, axis=1)[:, [len(y) // 50, -1 - len(y) // 50]].T[:, :, None]
    span = np.where(high > low, high - low, np.inf)
    table = ((table - low) / span).clip(-1, 2)
    kept = np.arange(len(y))
    n_terms = min(_MOST_TERMS, len(values), len(y) // 10)
    for _ in range(4):
        terms = _forward_selection(table[:-1, kept], table[-1, kept], n_terms)
        residuals, error = _fit_terms(table, terms, kept)
        if error <= _SUM_ERROR:
            for term in terms[::-1]:  # forward selection may have taken a detour
                fewer = [other for other in terms if other != term]
                if _fit_terms(table, fewer, kept)[1] <= _SUM_ERROR:
                    terms = fewer
            return terms, _fit_terms(table, terms, kept)[1]
        kept = np.argsort(np.abs(residuals))[: int(_EXACT_SHARE * len(y))]
    return [], 1.0


def _fit_terms(table: Array, terms: list[int], kept: Array) -> tuple[Array, float]:
    """All rows' residuals in the last line of `table`, and the variance share left in the kept."""
    design = np.c_[np.ones(table.shape[1]), table[terms].T]
    y = table[-1]
    residuals = y - design @ np.linalg.lstsq(design[kept], y[kept])[0]
    # A target that is nearly constant on the kept rows is fitted by anything.
    is_varied = np.count_nonzero(y[kept] != np.median(y[kept])) >= MIN_ROWS / 2
    return residuals, float(residuals[kept].var() / y[kept].var()) if is_varied else 1.0


def _forward_selection(values: Array, y: Array, n_terms: int) -> list[int]:
    """Up to `n_terms` candidates, each of which most reduces the squared error that is left."""
    values = values - values.mean(axis=1, keepdims=True)
    squares = np.vecdot(values, values)
    negligible = 1e-9 * squares + 1e-300
    products = values @ y
    basis = np.empty((0, len(y)))
    terms: list[int] = []
    for _ in range(n_terms):
        gains = products**2 / np.where(squares > negligible, squares, np.inf)
        if not gains.any():
            break
        terms.append(int(gains.argmax()))
        axis = values[terms[-1]] - basis @ values[terms[-1]] @ basis
        axis /= np.linalg.norm(axis)
        basis = np.r_[basis, axis[None]]
        along = values @ axis
        squares = squares - along**2
        products = products - along * (axis @ y)
    return terms
