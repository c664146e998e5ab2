"""An ONNX graph that is written like arithmetic: ``graph.Add(graph.Exp(x), 1.0)``."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse

DOUBLE = TensorProto.DOUBLE
FLOAT = TensorProto.FLOAT
INT64 = TensorProto.INT64
STRING = TensorProto.STRING
_MOST_BYTES = 2_000_000_000  # a protocol buffer holds 2 GiB

Output = tuple[str, int, Sequence[int]]  # a value, its element type, and its shape after the rows


class Graph:
    """Operators are methods. A string names a value, and anything else is a constant."""

    def __init__(self, reserved: Iterable[str], prefix: str = "") -> None:
        self.prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._taken = set(reserved)
        self._numbers = itertools.count()
        self._bytes = 0

    def __getattr__(self, operator: str) -> Callable[..., str]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self._apply, operator)

    def name(self, wanted: str | None = None) -> str:
        """A name that no column and no other value has."""
        name = wanted or f"{self.prefix}_{next(self._numbers)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def make_room(self, shape: Sequence[int]) -> int:
        """Return the bytes of the constants with one more of this shape, or refuse it."""
        if (total := self._bytes + 8 * math.prod(shape)) > _MOST_BYTES:
            raise ValueError(
                f"The model needs {total / 1e9:.1f} GB as dense matrices, and an ONNX file holds "
                "2 GB. Export to LIBSVM, which is sparse, or fit with fewer centers."
            )
        return total

    def constant(self, value: Any) -> str:
        matrix: Any = value if sparse.issparse(value) else np.asarray(value)
        self._bytes = self.make_room(matrix.shape)
        array = matrix.toarray() if sparse.issparse(matrix) else matrix
        array = array.astype(np.int64) if array.dtype.kind in "iu" else array
        self.constants.append(numpy_helper.from_array(array, self.name()))
        return self.constants[-1].name

    def _apply(self, operator: str, *inputs: Any, name: str | None = None, **options: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = self.name(name)
        self.nodes.append(helper.make_node(operator, names, [output], **options))
        return output

    def part(self, value: str, start: int, stop: int, axis: int = 1) -> str:
        return self.Slice(value, [start], [stop], [axis])

    def count(self, rows: str) -> str:
        """The number of rows, as a vector of one entry."""
        return self.part(self.Shape(rows), 0, 1, axis=0)

    def largest(self, rows: str) -> str:
        """Each row's maximum, as a column. Unlike ReduceMax, this reads alike in all opsets."""
        return self.GatherElements(rows, self.ArgMax(rows, axis=1), axis=1)

    def in_blocks(
        self, rows: str, width: int, size: int, compute: Callable[[str], Mapping[str, Output]]
    ) -> dict[str, Output]:
        """Apply `compute` to at most `size` rows at a time, which bounds the runtime's memory."""
        count = self.count(rows)
        some = self.Max(count, [1])
        n_blocks = self.Div(self.Add(some, [size - 1]), [size])
        length = self.Div(self.Add(some, self.Sub(n_blocks, [1])), n_blocks)
        pads = self.Concat([0, 0], self.Sub(self.Mul(n_blocks, length), count), [0], axis=0)
        blocks = self.Reshape(self.Pad(rows, pads), self.Concat(n_blocks, length, [width], axis=0))
        outer = self.nodes
        self.nodes = []
        block = self.name()
        results = compute(block)
        ends = [declare(self.Identity(name), kind, tail) for name, kind, tail in results.values()]
        body = helper.make_graph(self.nodes, "block", [declare(block, DOUBLE, [width])], ends)
        stacks = [self.name() for _ in results]
        self.nodes = outer
        self.nodes.append(helper.make_node("Scan", [blocks], stacks, body=body, num_scan_inputs=1))
        return {
            key: (self.Slice(self.Reshape(stack, [-1, *tail]), [0], count, [0]), kind, tail)
            for stack, (key, (_, kind, tail)) in zip(stacks, results.items(), strict=True)
        }


def declare(name: str, kind: int, tail: Sequence[int], rows: str | None = None) -> Any:
    return helper.make_tensor_value_info(name, kind, [rows, *map(int, tail)])
