"""What the two kinds of part of a `Preprocessor` must provide.

Each part is an immutable record. Its fields are what a model file stores, and `check` is called
on loading, because a file cannot be trusted.
"""

from typing import Any, Protocol, Self

from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs


class GraphInputs(Protocol):
    """The user's columns as values of an ONNX graph, which are known by their names."""

    def numbers(self, positions: Positions) -> str:
        """Return a float64 matrix of these columns, with NaN for missing values."""

    def text(self, position: int) -> str:
        """Return one column of strings."""

    def is_verbatim(self, position: int) -> bool:
        """Tell whether a column's categories match only letter for letter."""

    def missing(self, position: int) -> tuple[str, ...]:
        """Return the values that the user declared as missing in a column."""


class Encoder(Protocol):
    """Turns the user's columns of one kind, however many they are, into finite numbers."""

    @classmethod
    def fit(cls, inputs: TrainingInputs) -> Self:
        """Learn the encoding, without labels. An encoder that finds no column has no outputs."""

    @property
    def sources(self) -> Positions:
        """For each output, the position of the column that it comes from."""

    def transform(self, inputs: Inputs) -> Any:
        """Return the outputs as a new array or CSR matrix."""

    def check(self, n_inputs: int) -> None:
        """Raise ValueError unless the fields agree with each other and with so many columns."""

    def to_onnx(self, graph: Any, inputs: GraphInputs) -> str:
        """Add `transform` to a `svmith.formats.onnx.graph.Graph`, and return its result."""


class Step(Protocol):
    """Maps the encoded matrix to another with the same columns."""

    def apply(self, X: Any, copy: bool = True) -> Any:
        """Return the mapped rows, dense or CSR as given. Without `copy`, X may be overwritten."""

    def check(self, n_outputs: int) -> None:
        """Raise ValueError unless the fields agree with each other and with so many columns."""

    def to_onnx(self, graph: Any, rows: str) -> str:
        """Add `apply` to a `svmith.formats.onnx.graph.Graph`, and return its result."""
