"""The null-solution test of one two-class problem, on arrays."""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.feature_space import explicit_features, kernel_sums
from svmith.analysis.inputs import LINEAR, Array, as_rows, take
from svmith.analysis.null.balance import ExplicitBalance, PointwiseBalance
from svmith.analysis.null.program import require_time
from svmith.data.sampling import first_equal_rows
from svmith.kernels import Kernel, Matrix
from svmith.runtime.deadline import Deadline


class Certificate(NamedTuple):
    """Proof of a verdict. Fields that do not apply are None; arrays by row cover all of X.

    Attributes
    ----------
    alpha : ndarray or None
        If null: dual variables within their penalties, with `sum(alpha * y * x) = 0`,
        `sum(alpha * y) = 0` and `sum(alpha)` equal to the objective of `w = 0`.
    w : ndarray or None
        If not null: `f = X @ w + b` has a lower objective than `w = 0`. With a kernel, `w` has
        one value for each row and `f = K @ w + b`.
    b : float or None
        The intercept of that model, or of the null solution.
    row : int or None
        If not null with a strictly positive definite kernel, such as RBF: a row of the light
        class at whose point that class has more penalty than the heavy class.
    """

    alpha: Array | None = None
    w: Array | None = None
    b: float | None = None
    row: int | None = None


class NullSolution:
    """Whether the SVM of one two-class split is the constant classifier, `w = 0`.

    `null_solution` makes these. Everything but the verdict is computed on first use.
    The *light* class has the smaller total penalty; the other is *heavy*.

    Attributes
    ----------
    classes : tuple
        The labels of the negative and the positive class. None stands for "the rest".
    is_null : bool
    ratio : float
        The heavy penalty that can balance on the light centroid, over the light class's total
        penalty. The problem is null if and only if it is at least 1 (less 1e-7).
    certificate : Certificate
    corollary : str
        The result of the paper that covers this case.
    explanation : str
        That result in plain words.
    interval : tuple of float
        Multiplying the positive class's penalties by any factor strictly inside it gives a
        problem that is not null. It is empty (`low >= high`) if no factor does.
    factors : tuple of float or None
        Multipliers of the negative and the positive class's penalties with which the SVM
        predicts both classes; None if there are none.
    """

    def __init__(
        self,
        X: Matrix,
        negative: Array,
        positive: Array,
        penalties: Array,
        kernel: Kernel = LINEAR,
        classes: tuple[Any, Any] = (-1, 1),
    ) -> None:
        """`negative` and `positive` are numbers of rows of X whose penalty is above 0."""
        self.classes = classes
        self._X = X
        self._members = negative, positive
        self._kernel = kernel
        self._all_penalties = penalties
        self.totals = float(penalties[negative].sum()), float(penalties[positive].sum())
        self._light = int(self.totals[1] <= self.totals[0])
        self.n_rows = len(negative) + len(positive)
        self.known_verdict: bool | None = False if self._hard_margin else None
        self._sides: dict[int, ExplicitBalance | PointwiseBalance] = {}
        self._features: tuple[Matrix, Array | None] | None = None

    def __repr__(self) -> str:
        return f"NullSolution(classes={self.classes}, is_null={self.is_null})"

    def __getstate__(self) -> dict[str, Any]:
        self.release()  # a running solver cannot be pickled
        return vars(self)

    def release(self) -> None:
        """Free the working copies of the rows. Results that are already known stay known."""
        self._sides.clear()
        self._features = None
        for name in ("_rows", "_places"):
            vars(self).pop(name, None)

    @property
    def light(self) -> Any:
        """The label of the class that a null solution never predicts."""
        return self.classes[self._light]

    @property
    def heavy(self) -> Any:
        """The label of the class that a null solution always predicts."""
        return self.classes[1 - self._light]

    def verdict(
        self, max_steps: int | None = None, deadline: Deadline | None = None
    ) -> bool | None:
        """`is_null`, or None if it is still open after `max_steps` steps or at the `deadline`."""
        if self.known_verdict is None and not (deadline and deadline.expired):
            with suppress(TimeoutError):
                self.known_verdict = self._side(self._light, deadline).is_null(max_steps, deadline)
        return self.known_verdict

    @property
    def is_null(self) -> bool:
        return bool(self.verdict())

    @cached_property
    def ratio(self) -> float:
        return self._balance(self._light)

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, inverse = self._balance(1), self._balance(0)
        return low, 1 / inverse if inverse else np.inf

    @cached_property
    def certificate(self) -> Certificate:
        if self._hard_margin:
            return Certificate()
        side = self._side(self._light)
        sign = 2.0 * self._light - 1
        heavy, light = self._members[1 - self._light], self._members[self._light]
        if side.is_null():
            alpha = np.zeros(self._X.shape[0])
            weights = side.weights()
            reached = weights.sum() / side.total
            alpha[heavy] = weights / max(reached, 1.0)
            alpha[light] = self._all_penalties[light] * min(reached, 1.0)
            return Certificate(alpha=alpha, b=0.0 if self._tied else -sign)
        if isinstance(side, PointwiseBalance):
            return Certificate(row=int(self._rows[side.row]))
        features, pivots = self._explicit_features()
        w, b = side.better_model(features[self._places[self._light]])
        if pivots is not None:
            at_pivots = np.linalg.solve(np.tril(features[pivots]).T, w)
            w = np.zeros(self._X.shape[0])
            w[self._rows[pivots]] = at_pivots
        return Certificate(w=sign * w, b=sign * b)

    @cached_property
    def factors(self) -> tuple[float, float] | None:
        return self.find_factors()

    def find_factors(self, deadline: Deadline | None = None) -> tuple[float, float] | None:
        """Return `factors`, or raise TimeoutError at the deadline."""
        if max(self.totals) == np.inf:
            return None
        factors = max(self.totals) / np.array(self.totals)
        penalties = self._all_penalties.copy()
        for members, factor in zip(self._members, factors, strict=True):
            penalties[members] *= factor
        if NullSolution(self._X, *self._members, penalties, self._kernel).verdict(None, deadline):
            return None
        require_time(deadline)
        # At equal totals, either every multiplier is at its bound, which gives these scores, or
        # both classes have a row on or beyond their margin. A span over 1 reaches across 0 from
        # either margin, so both classes are predicted whichever optimal intercept is chosen.
        count = len(self._members[0])
        X = take(self._kernel, self._X, self._rows)
        signed = penalties[self._rows]
        signed[:count] *= -1
        if self._kernel.is_linear:
            X = X - X[0] if isinstance(X, np.ndarray) else X
            scores = X @ (signed @ X)
        else:
            scores = kernel_sums(self._kernel, X, signed[:, None], deadline)[:, 0]
        span = scores[count:].max() - scores[:count].min()
        if not span > 0:
            return None
        factors *= np.ceil(2 / span) if span < 1.5 else 1.0
        return float(factors[0]), float(factors[1])

    @property
    def corollary(self) -> str:
        return self._reason[0]

    @property
    def explanation(self) -> str:
        return self._reason[1]

    def name(self, label: Any) -> str:
        """A class as messages call it."""
        return "the rest" if label is None else f"class {label!r}"

    @cached_property
    def _reason(self) -> tuple[str, str]:
        light, heavy = self.name(self.light), self.name(self.heavy)
        where = "inside" if self.is_null else "outside"
        hull = f"the centroid of {light} lies {where} the convex hull of {heavy}."
        if self._hard_margin:
            return "Hard margin", "Neither class may be misclassified, which rules out w = 0."
        if np.isinf(self._all_penalties[self._members[1 - self._light]]).all():
            return "Corollary 5", f"No row of {heavy} may be misclassified, and {hull}"
        if self._tied:
            verb = "coincide" if self.is_null else "differ"
            return "Corollaries 2 and 4", f"The classes weigh the same and their centroids {verb}."
        if not self.is_null and self.ratio < 1e-9:
            return "Corollaries 1 and 3", hull[0].upper() + hull[1:]
        return "Theorem 3", (
            f"The centroid of {light} is surrounded by rows of {heavy} that balance "
            f"{self.ratio:.4g} times its penalty; 1 or more makes the SVM constant."
        )

    @property
    def _hard_margin(self) -> bool:
        return min(self.totals) == np.inf

    @property
    def _tied(self) -> bool:
        return min(self.totals) >= (1 - 1e-12) * max(self.totals)

    @cached_property
    def _rows(self) -> Array:
        return np.concatenate(self._members)

    @cached_property
    def _places(self) -> list[Array]:
        """Each class's positions in `_rows`."""
        return np.split(np.arange(len(self._rows)), [len(self._members[0])])

    def _explicit_features(self, deadline: Deadline | None = None) -> tuple[Matrix, Array | None]:
        """The features of `_rows`, and their pivot rows unless the kernel is linear."""
        if self._features is None:
            X = take(self._kernel, self._X, self._rows)
            is_linear = self._kernel.is_linear
            self._features = (
                (X, None) if is_linear else explicit_features(self._kernel, X, deadline)
            )
        return self._features

    def _side(
        self, light: int, deadline: Deadline | None = None
    ) -> ExplicitBalance | PointwiseBalance:
        """The computation of T, with class number `light` in the role of the light class."""
        if light not in self._sides:
            places = self._places[1 - light], self._places[light], self._all_penalties[self._rows]
            if self._kernel.is_strictly_definite:
                points = first_equal_rows(self._X[self._rows])
                self._sides[light] = PointwiseBalance(points, *places)
            elif self._kernel.is_linear:
                members = self._members[1 - light], self._members[light]
                self._sides[light] = ExplicitBalance(self._X, *members, self._all_penalties)
            else:
                self._sides[light] = ExplicitBalance(self._explicit_features(deadline)[0], *places)
        return self._sides[light]

    def _balance(self, light: int) -> float:
        total = self.totals[light]
        return float(self._side(light).value() / total) if total < np.inf else 0.0


def null_verdict(
    kernel: Kernel, X: Matrix, signs: Array, penalties: Array, classes: tuple[Any, Any] = (-1, 1)
) -> NullSolution:
    """The test for a solver's two-class problem. Rows with a penalty of 0 take no part.

    `certificate.alpha` and `certificate.b` of a null result are an optimal dual solution.
    """
    used = penalties > 0
    members = np.flatnonzero(used & (signs < 0)), np.flatnonzero(used & (signs > 0))
    return NullSolution(as_rows(X), *members, np.asarray(penalties, dtype=float), kernel, classes)
