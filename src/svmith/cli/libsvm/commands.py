"""The train, predict and scale programs of `svmith libsvm`."""

import os
import shlex
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from svmith.cli.libsvm import flags as libsvm_flags
from svmith.cli.libsvm.grid import grid
from svmith.cli.messages import announce_compiling, say
from svmith.data.output import check_outputs, whole_file

_SHIM_MARK = "Written by 'svmith libsvm shims'."


def _train(options: dict[str, Any], data: str, model: str | None = None) -> None:
    if model is None and data == "-" and not options["folds"]:
        raise ValueError("The data comes from standard input, so name the model file after it.")
    model = model or f"{os.path.basename(data)}.model"
    check_outputs([] if options["folds"] else [model], [data])
    announce_compiling()
    from svmith.cli.libsvm.training import held_out, pose, train
    from svmith.formats.libsvm.model import write_model
    from svmith.formats.libsvm.predicting import regression_scores
    from svmith.formats.libsvm.text import read_examples

    problem = pose(read_examples(data), options)
    tell = None if options["quiet"] else print
    if not options["folds"]:
        content = train(problem, options["probability"], tell)
        with whole_file(model) as stream:
            write_model(content, stream)
        return
    predicted = held_out(problem, options["folds"], tell)
    if problem.regresses:
        for name, score in regression_scores(problem.y, predicted).items():
            print(f"Cross Validation {name} = {score:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * (predicted == problem.y).mean():g}%")


def _predict(options: dict[str, Any], data: str, model: str, output: str) -> None:
    check_outputs([output], [data, model])
    announce_compiling()
    from svmith.formats.libsvm import predicting
    from svmith.formats.libsvm.model import read_model
    from svmith.formats.libsvm.text import read_examples

    content = read_model(model)
    probability = options["probability"]
    lines = []
    regresses = content.model.kind == "regression"
    has_probabilities = predicting.has_probabilities(content)
    if probability and not has_probabilities and len(content.model.classes) != 1:
        raise ValueError(f"'{model}' has no probabilities. Train it with -b 1, or leave out -b 1.")
    if probability and regresses:
        lines.append(predicting.laplace_note(f"{content.noise[0]:g}"))
    elif has_probabilities and not probability:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    examples = read_examples(data)
    table = predicting.predict(content, examples, probability)
    with whole_file(output) as stream:
        predicting.write_predictions(content, table, stream)
    if regresses:
        scores = predicting.regression_scores(examples.y, table[:, 0])
        lines += [f"{name} = {score:g} (regression)" for name, score in scores.items()]
    else:
        right, total = (table[:, 0] == examples.y).sum(), len(table)
        lines.append(f"Accuracy = {100 * right / total:g}% ({right}/{total}) (classification)")
    if not options["quiet"]:
        print("\n".join(lines))


def _scale(options: dict[str, Any], data: str) -> None:
    limits = (options["lower"], options["upper"])
    save = options["save"]
    restore = options["restore"]
    if save and restore:
        raise ValueError("-s and -r exclude each other: save the ranges, or use saved ones.")
    for flags, pair in (("-l and -u", limits), ("-y", options["labels"])):
        if pair and pair[0] >= pair[1]:
            raise ValueError(f"The limits {pair[0]:g} and {pair[1]:g} of {flags} must rise.")
    check_outputs([save], [data])
    from svmith.formats.libsvm.ranges import measure_ranges, read_ranges, scaled_text, write_ranges
    from svmith.formats.libsvm.text import read_examples

    examples = read_examples(data)
    ranges = measure_ranges(examples, limits)
    if restore:
        own, ranges = ranges, read_ranges(restore)
        varying = set(own.indices.tolist())
        if 0 in varying and 0 not in ranges.indices:  # svm-scale never saves that range
            warnings.warn(
                f"'{restore}' has no range for index 0, so that feature is scaled by its range in "
                f"'{data}', as svm-scale does. To keep it, save the ranges with svmith.",
                stacklevel=2,
            )
            ranges = ranges.with_first_of(own)
        if unknown := sorted(varying - set(ranges.indices.tolist())):
            warnings.warn(
                f"'{restore}' has no range for {len(unknown):,} of the features in '{data}', "
                f"such as index {unknown[0]}. They become 0.",
                stacklevel=2,
            )
    if options["labels"] and not ranges.labels:
        ranges = ranges._replace(labels=(options["labels"], (examples.y.min(), examples.y.max())))
    if save:
        with whole_file(save) as stream:
            write_ranges(ranges, stream)
    sys.stdout.writelines(scaled_text(examples, ranges))


def _shims(_: dict[str, Any], folder: str) -> None:
    suffix = ".cmd" * (os.name == "nt")
    directory = Path(folder).expanduser()
    paths = {name: directory / f"svm-{name}{suffix}" for name in ("train", "predict", "scale")}
    for path in paths.values():
        if os.path.lexists(path) and not (path.is_file() and _is_shim(path)):
            raise FileExistsError(
                f"'{path}' exists and is not one of svmith's shims. Choose another folder, and "
                "put it earlier in PATH."
            )
    directory.mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        # -P keeps Python from importing modules that lie among the user's data.
        command = f"-P -m svmith libsvm {name}"
        batch = f'@rem {_SHIM_MARK}\r\n@"{sys.executable}" {command} %*\r\n'
        shell = f'#!/bin/sh\n# {_SHIM_MARK}\nexec {shlex.quote(sys.executable)} {command} "$@"\n'
        with whole_file(path) as stream:
            stream.write(batch if suffix else shell)
        path.chmod(path.stat().st_mode | 0o111)
        print(path)
    say(f"Put '{directory.absolute()}' first in PATH to use them.")


def _is_shim(path: Path) -> bool:
    with path.open("rb") as stream:
        return _SHIM_MARK.encode() in stream.read(100)


class _Program(NamedTuple):
    run: Callable[..., None]
    flags: Mapping[str, libsvm_flags.Flag]
    files: str
    summary: str


_PROGRAMS = {
    "train": _Program(
        _train, libsvm_flags.TRAIN, "DATA [MODEL]", "Fit a model (DATA.model), as svm-train does."
    ),
    "predict": _Program(
        _predict, libsvm_flags.PREDICT, "DATA MODEL OUTPUT", "Predict, as svm-predict does."
    ),
    "scale": _Program(_scale, libsvm_flags.SCALE, "DATA", "Print scaled rows, as svm-scale does."),
    "grid": _Program(grid, libsvm_flags.GRID, "DATA", "Search for C and gamma, as grid.py does."),
    "shims": _Program(
        _shims, {}, "FOLDER", "Write svm-train, svm-predict and svm-scale that run svmith."
    ),
}


def libsvm(arguments: list[str]) -> int:
    """Run one of LIBSVM's programs: train, predict, scale or grid; or write shims for them.

    Parameters
    ----------
    arguments
        The program's name, then its own flags and files.
    """
    name, *words = arguments or ["--help"]
    if name in ("--help", "-h"):
        print("Usage: svmith libsvm PROGRAM [options] FILES\n")
        print("\n".join(f"  {name:9}{program.summary}" for name, program in _PROGRAMS.items()))
        return 0 if arguments else 2
    if name not in _PROGRAMS:
        raise ValueError(f"'{name}' is not a LIBSVM program. Choose from {', '.join(_PROGRAMS)}.")
    run, flags, files, summary = _PROGRAMS[name]
    usage = f"svmith libsvm {name} {'[options] ' * bool(flags)}{files}"
    if "--help" in words or words in ([], ["-h"]):
        print(f"Usage: {usage}\n\n{summary}\n\n{libsvm_flags.describe(flags)}".rstrip())
        return 0 if words else 2
    options, given = libsvm_flags.parse(words, flags)
    if not len(files.split()) - files.count("[") <= len(given) <= len(files.split()):
        raise ValueError(f"The files given are {given}, but the usage is '{usage}'.")
    run(options, *given)
    return 0
