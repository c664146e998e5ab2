"""Numbers such as -200 or 9999, which a logger or a survey writes in place of a missing value."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from svmith.analysis.checks.columns import EncodedColumns
from svmith.analysis.checks.finding import MAX_LISTED, Finding, finding
from svmith.analysis.inputs import Array
from svmith.data.names import first_few

_MAX_FINDINGS = 5
_NINES = 10.0 ** np.arange(2, 16) - 1


def missing_codes(columns: EncodedColumns, target: Array | None) -> Iterator[Finding]:
    """One warning for each code that is found in the columns of numbers or in a numeric target."""
    rows = columns.sample()
    holders = defaultdict(list)
    if not sparse.issparse(columns.X):
        outputs = columns.numbers()
        values = columns.X[rows][:, outputs]
        low, high = values.min(axis=0), values.max(axis=0)
        may_hold = ((low < 0) & (low % 1 == 0)) | _is_nines(-low) | _is_nines(high)
        for index in np.flatnonzero(may_hold):
            for code in _codes(values[:, index]):
                holders[code].append(columns.name(columns.sources[outputs[index]]))
    in_target = [] if target is None else _codes(target[rows])
    for code in list(dict.fromkeys([*in_target, *holders]))[:_MAX_FINDINGS]:
        places = ["the target"] * (code in in_target) + [f"'{name}'" for name in holders[code]]
        yield finding(
            "missing_code",
            True,
            f"{code} recurs in {first_few(places)}, apart from the other values. It may stand for "
            "a missing value, but the model takes it for a measurement.",
            f"If it does, give missing=[{code}].",
            code=code,
            columns=holders[code][:MAX_LISTED],
            in_target=code in in_target,
        )


def _codes(column: Array) -> list[float]:
    """Return the extremes that recur, are written like codes, and stand apart."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 4:
        return []
    codes = []
    low, high = values[0], values[-1]
    if low < 0 and (low % 1 == 0 or _is_nines(-low)) and counts[0] > 2:
        gap = values[1] - low
        # The only negative value, and not merely the next step of a scale that crosses zero.
        alone = (
            values[1] >= 0 and len(values) > 10 and (gap >= 9 or counts[0] > 5 * counts[1:4].max())
        )
        if alone or (gap > (high - values[1]) / 2 and (low % 100 == 0 or _is_nines(-low))):
            codes.append(low)
    if _is_nines(high) and counts[-1] > 2 and high - values[-2] > (values[-2] - values[1]) / 2:
        codes.append(high)
    return [int(code) if code % 1 == 0 else float(str(code)) for code in codes]


def _is_nines(values: Any) -> Any:
    """Whether the whole part is 99, 999 and so on, as in 9999.9 or the 999.25 of well logs."""
    return np.isin(np.floor(values), _NINES)
