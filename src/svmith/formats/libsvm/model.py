"""LIBSVM's model file."""

import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.data.readers.libsvm_rows import MAX_INDEX, parse_pairs
from svmith.data.readers.source import Source
from svmith.formats.libsvm.text import format_numbers, format_rows
from svmith.kernels import Kernel, KernelExpansion, Vector
from svmith.training.model import Calibration, KernelModel, Kind
from svmith.training.pairs import from_dual_coef, group_by_class

LARGEST_INT = 2**31 - 1
_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
_KINDS: tuple[Kind, ...] = ("pairs", "pairs", "one_class", "regression", "regression")
ESTIMATOR_NAMES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")  # by LIBSVM's option -s
_KERNELS = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")  # by the option -t


class LibsvmModel(NamedTuple):
    """What a model file holds. The classes are in the file's order, which settles a tied vote."""

    svm_type: int  # as in LIBSVM's option -s
    model: KernelModel
    noise: Vector = np.empty(0)  # the scale of a regressor's Laplace noise
    marks: Vector = np.empty(0)  # a one-class model's decision values between tenths of probability


def svm_type_of(model: KernelModel, *, by_nu: bool) -> int:
    return _KINDS.index(model.kind) + (by_nu and model.kind != "one_class")


def file_sign(n_classes: int) -> int:
    """LIBSVM's functions favor a pair's first class, even where there are only two."""
    return -1 if n_classes == 2 else 1


def write_model(content: LibsvmModel, stream: IO[str]) -> None:
    """Write a model whose labels are integers, and whose centers are in LIBSVM's indices."""
    model = content.model
    expansion = model.expansion
    kernel = expansion.kernel
    k = len(model.classes)
    sign = file_sign(k)
    centers, counts, coef = group_by_class(expansion.weights, k)
    prob_a, prob_b = model.calibration.to_platt() if model.calibration else (content.noise, ())
    header: dict[str, Any] = {
        **{name: [getattr(kernel, name)] for name in kernel.parameters},
        "nr_class": [k or 2],
        "total_sv": [len(centers)],
        "rho": -sign * expansion.intercept,
        "label": model.classes,
        "probA": prob_a,
        "probB": prob_b,
        "prob_density_marks": content.marks,
        "nr_sv": counts[:k],
    }
    stream.write(f"svm_type {_TYPES[content.svm_type]}\n")
    stream.write(f"kernel_type {_KERNELS[kernel.libsvm_number]}\n")
    stream.writelines(format_numbers(x, key) for key, x in header.items() if len(x) or key == "rho")
    stream.write("SV\n")
    vectors = expansion.centers[centers]
    is_precomputed = kernel.is_precomputed
    vectors = sparse.csr_matrix(vectors[:, None] if is_precomputed else vectors)
    stream.writelines(format_rows(sign * coef.T + 0.0, vectors, "%d" if is_precomputed else "%r"))


def read_model(path: str | os.PathLike[str]) -> LibsvmModel:
    source = Source(path)
    if not source.start(64).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"svm_type"):
        raise ValueError(
            f"'{source.name}' is not a LIBSVM model, which starts with svm_type. Give a file that "
            "svm-train, 'svmith libsvm train' or 'svmith export --format libsvm' wrote."
        )
    try:
        return _parse(line for line in source.lines() if not line.isspace())
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"The LIBSVM model '{source.name}' is damaged: {str(error)[:200].rstrip('.')}. "
            "Copy it again, or train it anew."
        ) from None


class _Header(dict[str, list[str]]):
    def choice(self, key: str, names: tuple[str, ...]) -> int:
        if (name := " ".join(self.get(key, []))) not in names:
            raise ValueError(f"its {key} '{name}' is none of {', '.join(names)}")
        return names.index(name)

    def numbers(self, key: str, count: int, *, optional: bool = False) -> Vector:
        numbers = np.array(self.get(key, []), np.float64)
        if len(numbers) != count and (len(numbers) or not optional):
            raise ValueError(f"its line {key} has {len(numbers):,} numbers instead of {count:,}")
        if not np.isfinite(numbers).all():
            raise ValueError(f"its line {key} holds NaN or infinity")
        return numbers

    def integers(self, key: str, count: int, low: int = 0) -> Any:
        numbers = self.numbers(key, count)
        if not np.array_equal(numbers, numbers.round().clip(low, LARGEST_INT)):
            raise ValueError(f"its line {key} needs whole numbers from {low:,} to {LARGEST_INT:,}")
        return numbers.astype(np.int64)

    def kernel(self) -> Kernel:
        name = Kernel.from_libsvm(self.choice("kernel_type", _KERNELS)).name
        fields: dict[str, Any] = {
            key: (self.integers if key == "degree" else self.numbers)(key, 1).item()
            for key in Kernel(name).parameters
        }
        if fields.get("gamma", 0) < 0:
            raise ValueError("its gamma is negative")
        return Kernel(name, 0.0)._replace(**fields)


def _parse(lines: Iterator[str]) -> LibsvmModel:
    header = _Header()
    for key, *words in map(str.split, lines):
        if key == "SV":
            break
        header[key] = words
    else:
        raise ValueError("it ends before the line SV")
    number = header.choice("svm_type", _TYPES)
    kernel = header.kernel()
    k = header.integers("nr_class", 1, 1).item() if number < 2 else 0
    n_functions = k * (k - 1) // 2 if k else 1
    sign = file_sign(k)
    classes = header.integers("label", k, -LARGEST_INT - 1)
    counts = header.integers("nr_sv", k)
    total = header.integers("total_sv", 1).item()
    if len(set(classes)) < k or (k and counts.sum() != total):
        raise ValueError("its lines label, nr_sv and total_sv do not agree")
    coef, centers = _vectors(lines, max(k - 1, 1), total)
    if kernel.is_precomputed:
        centers = centers[:, 0].toarray().ravel()
        if not np.array_equal(centers, centers.round().clip(1, MAX_INDEX)):
            raise ValueError("a support vector lacks its row's number, such as 0:1")
        centers = centers.astype(np.intp)
    intercept = -sign * header.numbers("rho", n_functions)
    expansion = KernelExpansion(kernel, centers, from_dual_coef(sign * coef.T, counts), intercept)
    prob_a = header.numbers("probA", n_functions, optional=True)
    prob_b = header.numbers("probB", len(prob_a) if k else 0)
    calibration = Calibration.of_platt(prob_a, prob_b) if len(prob_b) else None
    return LibsvmModel(
        number,
        KernelModel(_KINDS[number], expansion, classes, calibration),
        noise=prob_a[:0] if k else prob_a,
        marks=header.numbers("prob_density_marks", 10, optional=True),
    )


def _vectors(lines: Iterator[str], n_coefs: int, total: int) -> tuple[Vector, sparse.csr_matrix]:
    rows = [line.split(None, n_coefs) for line in lines]
    if len(rows) != total:
        raise ValueError(f"it has {len(rows):,} support vectors instead of {total:,}")
    if any(len(row) < n_coefs for row in rows):
        raise ValueError(f"a support vector has fewer than {n_coefs} coefficients")
    coef = np.array([row[:n_coefs] for row in rows], np.float64).reshape(total, n_coefs)
    try:
        centers = parse_pairs(["".join(row[n_coefs:]) for row in rows])
    except ValueError as error:
        raise ValueError(f"a support vector has {error}") from None
    if not (np.isfinite(coef).all() and np.isfinite(centers.data).all()):
        raise ValueError("a support vector holds NaN or infinity")
    return coef, centers
