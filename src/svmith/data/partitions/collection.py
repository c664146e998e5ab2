"""Training rows that stay in the partitions of a Dask collection, and passes over them."""

import sys
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.names import listing
from svmith.data.partitions.lazy import as_collection, is_frame

_MEMORY_SHARE = 0.3  # of the workers' limits, up to which checked rows are kept between passes
_FAN_IN = 8
_MARKED_ROWS = 64


class Part(NamedTuple):
    """One partition, checked. If there are `labels`, y holds each row's place among them."""

    X: Any  # finite float64, C-ordered or CSR
    y: NDArray[Any]
    weights: NDArray[np.float64]
    labels: NDArray[Any] | None
    first: int = 0  # the number of its first row among all rows


class Partitions:
    """Rows with their targets and weights. `targets` is "labels", "values" or None for neither.

    y and the weights may be Dask collections, arrays in memory, or names of a frame's columns.
    Passes run on Dask's current scheduler: the active client's cluster, or else local threads.
    """

    def __init__(self, X: Any, y: Any, sample_weight: Any, targets: str | None) -> None:
        X = as_collection(X)
        named = {}
        for role, given in (("y", y), ("sample_weight", sample_weight)):
            if isinstance(given, str):
                named[role] = _find_column(X, given, role)
        self.names = [c for c in X.columns if c not in named.values()] if is_frame(X) else None
        self.n_columns = X.shape[1] if self.names is None else len(self.names)
        _check_numeric(X, self.names)
        if y is None and targets:
            raise ValueError(
                "The target y is None. Pass one value for each row, or the name of a column of X."
            )
        columns = _aligned(X, {"y": y if targets else None, "sample_weight": sample_weight})
        check = dask.delayed(partial(_check_part, self.names, targets), name="svmith-check")
        self._parts = _kept([check(at, *row) for at, row in enumerate(zip(*columns, strict=True))])
        self._marks: list[tuple[int, int]] = []

    def survey[Result](self, function: Callable[[Part], Result]) -> list[Result]:
        """The first pass, which also counts the rows."""
        look = dask.delayed(partial(_survey, function), name="svmith-survey")
        marks, results = zip(*dask.compute(*map(look, self._parts)), strict=True)
        self._marks = list(marks)
        self.starts = np.cumsum([0, *(size for size, _ in marks)])
        self.shape = int(self.starts[-1]), self.n_columns
        if not min(self.shape):
            raise ValueError(f"X has the shape {self.shape}. Give at least one row and one column.")
        return list(results)

    def map[Result](self, function: Callable[..., Result], *each: Sequence[Any]) -> list[Result]:
        """`function(part, ...)` for the parts that have rows, with each one's entry of `each`."""
        return list(dask.compute(*self._calls(function, each)))

    def total(self, function: Callable[[Part], Sequence[Any]]) -> list[Any]:
        """The term-by-term sum of `function(part)`, added up on the workers in a fixed order."""
        terms = self._calls(function, ())
        add = dask.delayed(_add)
        while len(terms) > 1:
            terms = [add(*terms[at : at + _FAN_IN]) for at in range(0, len(terms), _FAN_IN)]
        return list(terms[0].compute())

    def _calls(self, function: Callable[..., Any], each: Sequence[Sequence[Any]]) -> list[Any]:
        # As one node of the graph, the function and all that it holds reach each worker once.
        shared = dask.delayed(partial(partial, function))()
        visit = dask.delayed(_visit)
        return [
            visit(shared, part, at, int(self.starts[at]), mark, *(values[at] for values in each))
            for at, (part, mark) in enumerate(zip(self._parts, self._marks, strict=True))
            if mark[0]
        ]


def stack(blocks: Sequence[Any]) -> Any:
    """Dense or sparse blocks of rows, one below the other."""
    if any(sparse.issparse(block) for block in blocks):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
    return np.concatenate(blocks)


def _find_column(X: Any, name: str, role: str) -> str:
    if not is_frame(X):
        raise ValueError(f"{role}={name!r} names a column, but X is an array. Pass the values.")
    if name not in X.columns:
        known = listing([str(column) for column in X.columns])
        raise ValueError(f"{role}={name!r} is no column of X. Choose one of: {known}.")
    return name


def _check_numeric(X: Any, names: list[Any] | None) -> None:
    kinds = X.dtypes if names else {}
    if text := [str(n) for n in names or () if not pd.api.types.is_numeric_dtype(kinds[n])]:
        raise ValueError(
            f"These columns of X are not numbers: {listing(text)}. Drop or encode them, or name "
            "the target's column as y."
        )


def _aligned(X: Any, others: dict[str, Any]) -> list[list[Any]]:
    """The delayed partitions of X, and for each of `others` what goes with each partition."""
    sizes = None if is_frame(X) or np.isnan(X.shape[0]) else X.chunks[0]
    paired = any(map(dask.is_dask_collection, others.values()))
    columns = [_delayed(X, keep_count=paired)]
    count = len(columns[0])
    for role, given in others.items():
        if isinstance(given, str) or np.isscalar(given) or given is None:
            columns.append([given] * count)
            continue
        if not dask.is_dask_collection(given):
            given = dask.array.from_array(np.asarray(given), -1, name=False)
        if given.ndim != 1:
            raise ValueError(f"{role} must be one column, but has {given.ndim} dimensions.")
        unknown = is_frame(given) or np.isnan(given.shape[0])
        if sizes is not None or not unknown or given.npartitions != count:
            sizes = sizes or dask.compute(*map(dask.delayed(_length), columns[0]))
            if unknown:
                given = given.to_dask_array() if is_frame(given) else given.copy()
                given.compute_chunk_sizes()
            if given.shape[0] != sum(sizes):
                raise ValueError(
                    f"X has {sum(sizes)} rows, but {role} has {given.shape[0]} values. Pass one "
                    "for each row."
                )
            given = given.rechunk((tuple(sizes),))
        columns.append(_delayed(given, keep_count=True))
    return columns


def _delayed(collection: Any, *, keep_count: bool) -> list[Any]:
    parts = collection.to_delayed()
    if not is_frame(collection):
        return list(parts.ravel())
    # Dask's optimizer merges Parquet files, and the more so the fewer columns are read.
    merged = keep_count and len(parts) != collection.npartitions
    return list(collection.to_delayed(optimize_graph=False) if merged else parts)


def _length(rows: Any) -> int:
    return int(rows.shape[0])


def _column(rows: Any, given: Any, role: str, at: int) -> NDArray[Any]:
    if isinstance(given, str):
        return np.asarray(rows[given])
    if np.ndim(given) and len(given) != rows.shape[0]:
        raise ValueError(
            f"Partition {at} has {rows.shape[0]} rows in X, but {len(given)} in {role}. Take both "
            "from one frame, or partition them alike."
        )
    indexed = isinstance(given, pd.Series) and isinstance(rows, pd.DataFrame)
    if indexed and not rows.index.equals(given.index):  # such as after two separate shuffles
        shuffled = rows.index.sort_values().equals(given.index.sort_values())
        if shuffled:
            raise ValueError(
                f"Partition {at} has its rows in another order in {role} than in X. Keep both in "
                f"one frame, and pass the column's name as {role}."
            )
    return np.asarray(given) if np.ndim(given) else np.full(rows.shape[0], given)


def _check_part(
    names: list[Any] | None, targets: str | None, at: int, rows: Any, y: Any, weights: Any
) -> Part:
    def finite(values: Any, role: str) -> Any:
        if not np.isfinite(values).all():
            raise ValueError(
                f"{role} holds NaN or infinity in partition {at}. Drop those rows, or fill them."
            )
        return values

    if sparse.issparse(rows):
        X = sparse.csr_array(rows, dtype=np.float64, copy=True)
        X.sum_duplicates()
    else:
        X = rows if names is None else rows[names].to_numpy(np.float64, na_value=np.nan)
        X = np.ascontiguousarray(X, np.float64)
    finite(X.data if sparse.issparse(X) else X, "X")
    weights = _column(rows, 1.0 if weights is None else weights, "sample_weight", at)
    weights = finite(weights.astype(np.float64), "sample_weight").clip(0)
    if not targets:
        return Part(X, np.empty(0), weights, None)
    y = _column(rows, y, "y", at)
    if targets == "values":
        return Part(X, finite(y.astype(np.float64), "y"), weights, None)
    codes, labels = pd.factorize(y, use_na_sentinel=False)
    finite(np.where(pd.isna(labels), np.nan, 0), "y")
    if labels.dtype.kind == "f" and (finite(labels, "y") != labels.round()).any():
        raise ValueError("y holds continuous values, not classes. For a quantity, use regression.")
    return Part(X, codes.astype(np.int32), weights, labels.astype(y.dtype))


def _kept(parts: list[Any]) -> list[Any]:
    """The parts, held on the cluster if it has the room. Otherwise each pass reads them anew."""
    distributed = sys.modules.get("distributed")
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if distributed is None or not isinstance(client, distributed.Client):
        return parts
    some = [parts[at] for at in {0, len(parts) // 2}]
    size = len(parts) * max(dask.compute(*map(dask.delayed(dask.sizeof.sizeof), some)))
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = sum(worker["memory_limit"] or distributed.system.MEMORY_LIMIT for worker in workers)
    return list(dask.persist(*parts)) if size <= _MEMORY_SHARE * room else parts


def _mark(part: Part) -> tuple[int, int]:
    """The number of rows, and a checksum of some of them."""
    some = part.X[:: len(part.weights) // _MARKED_ROWS + 1]
    return len(part.weights), zlib.crc32((some.data if sparse.issparse(some) else some).tobytes())


def _survey[Result](
    function: Callable[[Part], Result], part: Part
) -> tuple[tuple[int, int], Result]:
    return _mark(part), function(part)


def _visit[Result](
    function: Callable[..., Result], part: Part, at: int, first: int, mark: Any, *arguments: Any
) -> Result:
    if _mark(part) != tuple(mark):
        raise ValueError(
            f"Partition {at} of X changed between two passes: its files were rewritten, or it "
            "comes from a shuffle or a random draw. Write X to Parquet, and fit on that."
        )
    return function(part._replace(first=first), *arguments)


def _add(*sums: Sequence[Any]) -> list[Any]:
    return [sum(terms[1:], terms[0]) for terms in zip(*sums, strict=True)]
