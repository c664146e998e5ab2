"""What the user fixed, and the settings among which the search chooses."""

from typing import Any, NamedTuple

from svmith.kernels import Kernel
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.target import is_long_tailed

LEARNED_KERNELS = ("laplacian", "matern")  # which get learned scales unless told otherwise
_WIDE = 1000  # sparse columns


class Request(NamedTuple):
    """An Auto estimator's parameters. A kernel function has become "precomputed"."""

    max_time: float | None
    max_centers: int | None
    scoring: Any
    cv: Any
    kernel: str
    scale: str
    C: float | None
    gamma: float | None
    loss: str
    denoise: bool | str
    independent: bool
    roles: Any
    missing: Any
    check: bool
    random_state: int
    n_jobs: int | None
    epsilon: float | None = None
    target_transform: str = "auto"
    class_weight: Any = None
    positive: Any = None
    threshold: float | None = None

    @property
    def allows_linear(self) -> bool:
        return self.kernel in ("auto", "linear") and self.gamma is None


class Candidate(NamedTuple):
    """One way to prepare the rows and the target for a kernel."""

    kernel: str
    scale: str
    target_transform: str = "none"
    denoise: bool = False
    one_vs_rest: bool = False  # a linear model of w itself, with a function for each class
    texts: tuple[int, ...] = ()  # the positions of the text columns that it uses


class Setting(NamedTuple):
    """One way to fit. C and gamma are relative to what the training rows' likelihood suggests."""

    candidate: Candidate
    n_rows: int  # the most rows to train on
    squared: bool  # whether the loss is
    C_factor: float = 1.0
    gamma_factor: float = 1.0
    balance: bool = False  # weight the classes equally, which repairs a null solution
    small: bool = False  # fit a reduced-set model


def first_settings(
    request: Request, examples: Examples, n_rows: int, denoise: bool
) -> list[Setting]:
    """Return a setting for each kernel and scaling to try, those that usually win first."""
    plain = ["none", "standard"] if examples.plan.sparse else ["standard"]
    kernels = [request.kernel]
    if request.kernel == "auto":
        may_learn = request.scale in ("auto", "learned") and request.gamma is None
        kernels = [*LEARNED_KERNELS] * may_learn + ["rbf"]
        kernels += ["linear"] * (request.gamma is None and not request.max_centers)
    pairs = []
    for kernel in kernels:
        if Kernel(kernel).is_precomputed:
            scales = ["none" if request.scale == "auto" else request.scale]
        elif request.scale != "auto":
            scales = [request.scale]
        elif kernel in LEARNED_KERNELS:
            scales = ["learned"]
        elif len(kernels) > 2:
            scales = plain[:1]
        else:  # nothing learns the scales, so the usual ones compete
            scales = [*dict.fromkeys([*plain, "symmetric", "none"])]
        pairs += [(kernel, scale) for scale in scales]
    # Without learned scales, or with a fixed C, the SVM is the usual one on the target as given.
    is_free = pairs[0][1] == "learned" and request.C is None
    squared = is_free if request.loss == "auto" else request.loss.startswith("squared")
    transform = request.target_transform
    if transform == "auto":
        is_skewed = not examples.n_classes and is_long_tailed(examples.y[~examples.is_wild])
        transform = "log" if is_free and is_skewed and request.epsilon is None else "none"
    settings = [Setting(Candidate(*pair, transform, denoise), n_rows, squared) for pair in pairs]

    plan = examples.plan
    scale = plain[0] if request.scale in ("auto", "learned") else request.scale
    candidate = Candidate("linear", scale, transform, denoise, one_vs_rest=True)
    linear = Setting(candidate, n_rows, squared or request.loss == "auto")
    # Text comes last, so that it is used only if it gains beyond noise.
    texts = [linear._replace(candidate=candidate._replace(texts=(at,))) for at in examples.texts]
    if not plan.encoders:
        return texts
    if request.max_centers or not request.allows_linear:
        return settings
    is_wide = plan.sparse and len(plan.numbers) >= _WIDE and request.scale != "learned"
    return [linear] * is_wide + settings + texts
