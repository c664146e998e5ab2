"""LIBSVM's flags, which no command-line library reads: ``-w-1 5``, ``-h 0``, ``-y -1 1``."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Value(NamedTuple):
    """What a word after a flag may be."""

    read: Callable[[str], Any]
    test: Callable[[Any], bool]
    wanted: str


class Flag(NamedTuple):
    name: str
    words: str  # that follow it, as the help names them
    value: Value | None
    default: Any
    help: str
    needs: tuple[str, tuple[int, ...]] | None = None  # the option whose values put this one to use


def _number(word: str) -> float:
    if not math.isfinite(number := float(word)):
        raise ValueError(word)
    return number


def _whole(word: str) -> int:
    if not (number := _number(word)).is_integer():
        raise ValueError(word)
    return int(number)


def _exponents(word: str) -> list[float | None]:
    if word == "null":
        return [None]
    begin, end, step = map(_number, word.split(","))
    count = (end - begin) / step if begin != end else 0
    if not (0 <= count < 1000 and max(abs(begin), abs(end)) <= 500):
        raise ValueError(word)
    return [round(begin + number * step, 12) + 0.0 for number in range(int(count + 1e-9) + 1)]


_NUMBER = Value(_number, lambda x: True, "a number")
_POSITIVE = Value(_number, lambda x: x > 0, "a number above 0")
_NOT_NEGATIVE = Value(_number, lambda x: x >= 0, "a number of 0 or more")
_SHARE = Value(_number, lambda x: 0 < x <= 1, "a number above 0 and at most 1")
_DEGREE = Value(_whole, lambda x: 0 <= x < 2**31, "a whole number of 0 or more")
_FOLDS = Value(_whole, lambda x: x >= 2, "a whole number of 2 or more")
_TYPE = Value(_whole, lambda x: 0 <= x <= 4, "0, 1, 2, 3 or 4")
_SWITCH = Value(_whole, lambda x: x in (0, 1), "0 or 1")
_PATH = Value(str, bool, "a file name")
_AXIS = Value(_exponents, bool, "null, or begin,end,step with up to 1,000 steps within +-500")

_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_QUIET = Flag("quiet", "", None, False, "print no progress")
TRAIN = {
    "-s": Flag("kind", "TYPE", _TYPE, 0, "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"),
    "-t": Flag("kernel", "TYPE", _TYPE, 2, "0 linear, 1 poly, 2 RBF, 3 sigmoid, 4 precomputed"),
    "-d": Flag("degree", "DEGREE", _DEGREE, 3, "of the polynomial kernel", ("kernel", (1,))),
    "-g": Flag(
        "gamma",
        "GAMMA",
        _NOT_NEGATIVE,
        0,
        "of the kernel; 0 means 1 / the highest index",
        ("kernel", (1, 2, 3)),
    ),
    "-r": Flag("coef0", "COEF0", _NUMBER, 0, "the constant in the polynomial and sigmoid kernels"),
    "-c": Flag("C", "COST", _POSITIVE, 1, "C, for -s 0, 3 and 4", ("kind", (0, 3, 4))),
    "-n": Flag("nu", "NU", _SHARE, 0.5, "for -s 1, 2 and 4", ("kind", (1, 2, 4))),
    "-p": Flag(
        "epsilon", "EPSILON", _NOT_NEGATIVE, 0.1, "the error that is free, for -s 3", ("kind", (3,))
    ),
    "-m": Flag("cache_size", "MB", _POSITIVE, 100, "memory for cached kernel rows"),
    "-e": Flag("tol", "TOLERANCE", _POSITIVE, 0.001, "the largest KKT violation to accept"),
    "-h": Flag("shrinking", "0|1", _SWITCH, 1, "use the shrinking heuristic"),
    "-b": Flag("probability", "0|1", _SWITCH, 0, "fit probabilities too"),
    "-wLABEL": Flag(
        "class_weight", "WEIGHT", _NOT_NEGATIVE, None, "a factor on C for one class", ("kind", (0,))
    ),
    "-v": Flag("folds", "FOLDS", _FOLDS, None, "cross-validate, and write no model"),
    "-q": _QUIET,
}
PREDICT = {
    "-b": Flag("probability", "0|1", _SWITCH, 0, "write probabilities too"),
    "-q": _QUIET._replace(help="print no score"),
}
SCALE = {
    "-l": Flag("lower", "LOWER", _NUMBER, -1, "what a feature's minimum becomes"),
    "-u": Flag("upper", "UPPER", _NUMBER, 1, "what its maximum becomes"),
    "-y": Flag("labels", "LOWER UPPER", _NUMBER, None, "scale the labels too, to these limits"),
    "-s": Flag("save", "FILE", _PATH, None, "save the ranges"),
    "-r": Flag("restore", "FILE", _PATH, None, "use saved ranges and their limits"),
}
GRID = {
    "-log2c": Flag("log2c", "BEGIN,END,STEP", _AXIS, "-5,15,2", "exponents of C, or null"),
    "-log2g": Flag("log2g", "BEGIN,END,STEP", _AXIS, "3,-15,-2", "exponents of gamma, or null"),
    "-out": Flag("out", "FILE", _PATH, None, "for the rates, or null (default DATA.out)"),
    "-resume": Flag("resume", "[FILE]", _PATH, None, "keep the rates in FILE (default DATA.out)"),
    "-png": Flag("png", "FILE", _PATH, None, "draw the rates"),
    "-gnuplot": Flag("gnuplot", "PATH", _PATH, None, "null draws nothing; a path draws DATA.png"),
    "-svmtrain": Flag("svmtrain", "PATH", _PATH, None, "accepted, and not used"),
    **TRAIN,
    "-v": Flag("folds", "FOLDS", _FOLDS, 5, "for cross-validation"),
}


def describe(flags: Mapping[str, Flag]) -> str:
    """The flags' lines in a help text."""
    starts = [f"  {key} {flag.words}" for key, flag in flags.items()]
    width = max(map(len, starts), default=0) + 2
    return "\n".join(
        start.ljust(width)
        + flag.help
        + (f" (default {flag.default})" if flag.value and flag.default is not None else "")
        for start, flag in zip(starts, flags.values(), strict=True)
    )


def parse(arguments: Sequence[str], flags: Mapping[str, Flag]) -> tuple[dict[str, Any], list[str]]:
    """Return each flag's value by its name, and the other arguments.

    A flag whose word is optional and left out has the value "". Class weights are a dict. As in
    LIBSVM, a flag that the chosen SVM or kernel does not use may be any number.
    """
    options: dict[str, Any] = {
        flag.name: flag.value.read(str(flag.default))
        if flag.value and flag.default is not None
        else None
        for flag in flags.values()
    }
    weights: dict[int, float] = {}
    files = []
    out_of_range: list[tuple[tuple[str, tuple[int, ...]], ValueError]] = []
    words = list(reversed(arguments))
    while words:
        if not (key := words.pop()).startswith("-") or key == "-":
            files.append(key)
            continue
        label = re.fullmatch(r"-w([-+]?\d+)(\.0*)?", key)
        if (flag := flags.get("-wLABEL" if label else key)) is None or key == "-wLABEL":
            raise ValueError(f"The option {key} is unknown. Choose from {', '.join(flags)}.")
        if flag.value is None:
            options[flag.name] = True
        elif flag.words.startswith("[") and (len(words) + len(files) < 2 or _is_flag(words)):
            options[flag.name] = ""
        else:
            following = words[-1:]
            try:
                values = [_read(key, flag.value, words) for _ in flag.words.split()]
            except ValueError as error:
                if not flag.needs or not following or not _NUMERAL.fullmatch(following[0]):
                    raise
                out_of_range.append((flag.needs, error))
                continue
            if label:
                weights[int(label[1])] = weights.get(int(label[1]), 1.0) * values[0]
            else:
                options[flag.name] = values[0] if len(values) == 1 else tuple(values)
    for (name, users), fault in out_of_range:
        if options[name] in users:
            raise fault
    return options | {"class_weight": weights}, files


def _is_flag(words: list[str]) -> bool:
    return not words or words[-1].startswith("-")


def _read(key: str, value: Value, words: list[str]) -> Any:
    if not words:
        raise ValueError(f"The option {key} needs {value.wanted} after it.")
    word = words.pop()
    try:
        if value.test(result := value.read(word)):
            return result
    except ValueError, ArithmeticError:
        pass
    raise ValueError(f"The option {key} needs {value.wanted}, not '{word}'.")
