"""Categories as 0/1 columns."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.data.cells import MISSING, match_categories
from svmith.data.columns import Text
from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs
from svmith.preprocessing.interfaces import GraphInputs
from svmith.preprocessing.invariants import require, require_positions, require_sorted_positions
from svmith.preprocessing.scaling import Vector

MAX_LEVELS = 1000  # of one column; rarer categories count as unseen
REFUSED = -2  # in place of an output: such a value is an error
_FEW_LEVELS = 20


class OneHot(NamedTuple):
    """One output for each level of each column. An unseen category is 0 in all of them."""

    columns: Positions
    levels: list[list[str]]
    has_missing: list[bool]  # whether a missing value has an output too, after the levels
    routes: list[Positions] | None = None  # a converted pipeline's own `outputs_of` each column

    @classmethod
    def fit(cls, inputs: TrainingInputs) -> OneHot:
        columns = inputs.positions("category")
        levels, has_missing = [], []
        for position in columns.tolist():
            text = inputs.text(position)
            is_exact = text.declared or inputs.roles[position].spelling == "exact"
            text = text._replace(declared=is_exact).merged()
            levels.append(_frequent_levels(text, inputs.weights))
            has_missing.append(bool((text.codes < 0).any()))
        return cls(columns, levels, has_missing)

    @property
    def widths(self) -> list[int]:
        """The number of outputs of each column."""
        if self.routes:
            return [int(routes.max()) + 1 for routes in self.routes]
        return [len(x) + missing for x, missing in zip(self.levels, self.has_missing, strict=True)]

    def outputs_of(self, index: int) -> Positions:
        """Return the output of each level, of a missing value and of an unseen one; -1 is none."""
        if self.routes:
            return self.routes[index]
        count = len(self.levels[index])
        return np.append(np.arange(count), [count if self.has_missing[index] else -1, -1])

    @property
    def sources(self) -> Positions:
        return self.columns.repeat(np.array(self.widths, dtype=np.intp))

    def transform(self, inputs: Inputs) -> Any:
        # For each row and column, the output that is 1, or -1 if none is.
        outputs = np.empty((inputs.n_rows, len(self.columns)), dtype=np.intp)
        start = 0
        for index, width in enumerate(self.widths):
            position = int(self.columns[index])
            text, places = inputs.categories(position, self.levels[index])
            routes = self.outputs_of(index)
            routes = np.where(routes < 0, routes, start + routes)
            outputs[:, index] = text.spread(routes[places], routes[-2])
            if self.routes and len(refused := np.flatnonzero(outputs[:, index] == REFUSED)):
                raise ValueError(
                    f"Column '{inputs.columns.name(position)}' holds the unknown category "
                    f"'{text.strings()[refused[0]] or ''}' in row "
                    f"{inputs.columns.row_number(refused[0]):,}. Correct it, or fit the pipeline "
                    "with OneHotEncoder(handle_unknown='ignore')."
                )
            start += width
        if not inputs.as_sparse:
            hot = np.zeros((inputs.n_rows, start + 1), dtype=bool)  # the last takes the -1s
            np.put_along_axis(hot, outputs, True, axis=1)
            return hot[:, :start]
        seen = outputs >= 0
        pointers = np.append(0, seen.sum(axis=1).cumsum())
        entries = (np.ones(pointers[-1]), outputs[seen], pointers)
        return sparse.csr_matrix(entries, shape=(inputs.n_rows, start))

    def check(self, n_inputs: int) -> None:
        require_sorted_positions(self.columns, n_inputs)
        counted = len(self.columns) == len(self.levels) == len(self.has_missing)
        flagged = all(isinstance(flag, bool) for flag in self.has_missing)
        require(counted and flagged, "a column's categories are miscounted")
        spelled = all(isinstance(level, str) for levels in self.levels for level in levels)
        require(spelled, "a category is not text")
        for routes, levels in zip(self.routes, self.levels, strict=True) if self.routes else ():
            require(len(routes) == len(levels) + 2, "a column's categories are miscounted")
            require_positions(routes - REFUSED, len(routes) - REFUSED, "a category's output")

    def to_onnx(self, graph: Any, inputs: GraphInputs) -> str:
        parts = []
        for index, width in enumerate(self.widths):
            if width == 0:
                continue
            position = int(self.columns[index])
            levels = self.levels[index]
            if inputs.is_verbatim(position):
                places = {"": -2} | {level: place for place, level in enumerate(levels)}
            else:
                markers = sorted(MISSING.union(inputs.missing(position)))
                places = dict.fromkeys(markers, -2) | _spellings(levels)
            routes = self.outputs_of(index)
            code = graph.LabelEncoder(
                inputs.text(position),
                domain="ai.onnx.ml",
                keys_strings=list(places),
                values_int64s=routes[list(places.values())].tolist(),
                default_int64=int(routes[-1]),
            )
            parts.append(graph.Where(graph.Equal(code, np.arange(width)), 1.0, 0.0))
        return str(graph.Concat(*parts, axis=1))


def _frequent_levels(text: Text, weights: Vector | None) -> list[str]:
    totals = text.counts(weights)
    chosen = np.arange(len(text.values))
    if len(chosen) > _FEW_LEVELS:  # among many, a value seen once teaches nothing about new rows
        chosen = chosen[(text.counts() > 1) | (totals >= 2)]
    ranked = sorted(chosen.tolist(), key=lambda index: (-totals[index], text.values[index]))
    return sorted(text.values[index] for index in ranked[:MAX_LEVELS])


def _spellings(levels: list[str]) -> dict[str, int]:
    """Map the levels and their usual other spellings to outputs, as ONNX matches text exactly."""
    others = {
        spelling
        for level in levels
        for spelling in (level.lower(), level.upper(), level.title(), level.capitalize())
    }
    others |= {f"{level}.0" for level in levels if level.lstrip("-").isdigit()}
    spellings = sorted((others - MISSING) | set(levels))
    return dict(zip(spellings, match_categories(spellings, levels).tolist(), strict=True))
