"""A table as read from a file, and the options that say how to read one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.columns import sparse_frame
from svmith.data.names import find_column, locate_column, match_names
from svmith.data.targets import Target, read_target
from svmith.runtime.memory import require_memory

MAX_COLUMNS = 1_000_000
_CELL_BYTES = 17  # at the peak, DuckDB and the frame each hold a float64


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_table`, which documents them."""

    format: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    date_order: str | None = None
    text: Sequence[str | int] = ()
    missing: Any = None
    like: Mapping[str, Any] = field(default_factory=dict)
    every_row: bool = False

    def text_positions(self, names: Sequence[str]) -> set[int]:
        """Return the positions of the columns to keep as text, of those that the file has."""
        found = match_names([x for x in self.text if isinstance(x, str)], names)
        found += [locate_column(x, names) for x in self.text if str(x).lstrip("-").isdigit()]
        return {position for position in found if position is not None}


@dataclass(eq=False)
class Table:
    """The rows of a file, or one block of them.

    Attributes
    ----------
    frame : pandas.DataFrame
        The named columns. Of LIBSVM text, only ``label``.
    notes : list of str
        How the file was read, and every line that was skipped.
    dialect : dict
        What a later file should be assumed to share with this one, as values that JSON can
        hold. Keep it with a model, and pass it as ``like=`` when reading rows to predict.
    matrix : scipy.sparse.csr_matrix or None
        The features of LIBSVM text.
    first_row : int
        How many rows came before this block.
    units : dict
        The unit that was taken off the numbers of a column, by its name.
    roles : dict
        The role that the file declares for a column, by its name.
    special : dict
        The names of the columns that the file declares as the "target" and the "weight".
    weights : numpy.ndarray or None
        The weights that the file gives its rows.
    """

    frame: pd.DataFrame
    notes: list[str]
    dialect: dict[str, Any] = field(default_factory=dict)
    matrix: Any = None
    first_row: int = 0
    find_lines: Callable[[], Sequence[int] | NDArray[Any]] | None = None
    units: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    special: dict[str, str] = field(default_factory=dict)
    weights: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        """The names of the columns of `frame`."""
        return self.frame.columns.tolist()

    @property
    def description(self) -> str:
        """How the file was read, in one line."""
        return "; ".join(self.notes)

    def find(self, column: str | int) -> str:
        """Return the name of a column given in any letter case, or by number from 1 (-1: last)."""
        names = self.names
        return names[find_column(column, names)]

    def has(self, column: str | int) -> bool:
        """Tell whether `find` would succeed."""
        return locate_column(column, self.names) is not None

    def features(self, drop: Iterable[str | int] = ()) -> Any:
        """Return all but the given columns: a frame, or the sparse matrix of LIBSVM text."""
        if self.matrix is not None:
            return self.matrix
        frame = self.frame.drop(columns=[self.find(column) for column in drop])
        if self.units or "date_order" in self.dialect:
            frame.attrs["svmith"] = self.units, self.dialect.get("date_order")
        return frame

    def target(self, column: str | int = -1, task: str | None = None) -> Target:
        """Return a column as classes or numbers. Name it in ``text=`` to get labels as typed."""
        name = self.find(column)
        return read_target(self.frame[name], task, name, self.dialect.get("decimal"))

    def lines(self) -> NDArray[np.int64] | None:
        """Return each row's line in the file or row in the sheet, from 1; None if it has none."""
        return None if self.find_lines is None else np.asarray(self.find_lines(), dtype=np.int64)

    def to_frame(self) -> pd.DataFrame:
        """Return every column in one frame. LIBSVM features are sparse columns ``f1``, ``f2``..."""
        if self.matrix is None:
            return self.frame
        first = self.dialect["first_index"]
        width = self.matrix.shape[1]
        check_width(width, "The LIBSVM file")
        features = sparse_frame(self.matrix, [f"f{first + j}" for j in range(width)])
        return pd.concat([features, self.frame], axis=1)


def check_width(n_columns: int, what: str) -> None:
    """Refuse more named columns than a frame can sensibly hold."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{what} has {n_columns:,} columns, past the limit of {MAX_COLUMNS:,} for a data "
            "frame. Give wide data to the svmith command as LIBSVM text."
        )


def require_room(name: str, n_cells: float) -> None:
    """Refuse to read a table whole if it would not fit in memory."""
    require_memory(
        _CELL_BYTES * n_cells,
        f"Reading all of '{name}'",
        "Fit on a sample of its rows, or in Python with SparseSVC(max_centers=...).fit(PATH, "
        "TARGET), which reads Parquet files block by block and needs svmith[dask]. "
        "'svmith predict' and 'svmith evaluate' take files of any length.",
    )


def as_frame(names: Sequence[str], columns: Iterable[Any]) -> pd.DataFrame:
    """Put arrays in a frame without copying or converting them."""
    series = (pd.Series(x, dtype=object, copy=False) if x.dtype == object else x for x in columns)
    return pd.DataFrame(dict(zip(names, series, strict=True)), copy=False)
