"""`svmith libsvm grid`."""

import os
from itertools import product
from typing import Any

from svmith.cli.libsvm.flags import TRAIN
from svmith.cli.messages import announce_compiling
from svmith.data.output import check_outputs


def grid(options: dict[str, Any], data: str) -> None:
    """Print a line for each point, and last the best C, gamma and rate."""
    _check_axes(options)
    stem = "stdin" if data == "-" else os.path.basename(data)
    out = options["out"] or f"{stem}.out"
    png = options["png"]
    if options["gnuplot"]:
        png = None if options["gnuplot"] == "null" else png or f"{stem}.png"
    check_outputs([None if out == "null" else out, png], [data])
    announce_compiling()
    from svmith.cli.libsvm.grid_search import draw_rates, read_rates, search, write_rates
    from svmith.cli.libsvm.training import pose
    from svmith.formats.libsvm.text import read_examples

    problem = pose(read_examples(data), options)
    known = {} if options["resume"] is None else read_rates(options["resume"] or f"{stem}.out")
    points = [(c, g) for g, c in product(options["log2g"], options["log2c"])]
    if any([x is None for x in point] != [x is None for x in points[0]] for point in known):
        raise ValueError("The search to resume had another parameter set to null. Start anew.")
    rates: dict[Any, float] = {}
    sign = 1 if problem.regresses else -1
    best = None

    def report(worker: str, found: dict[Any, float]) -> None:
        nonlocal best
        for point, rate in found.items():
            rates[point] = rate
            # Among equals, the smaller C and then the smaller gamma give the simpler model.
            best = min(point, best or point, key=lambda at: (sign * rates[at], at))
            powers = [f"{x}={2**at}, " for x, at in zip("cg", best, strict=True) if at is not None]
            where = " ".join(str(at) for at in point if at is not None)
            print(
                f"[{worker}] {where} {rate} (best {''.join(powers)}rate={rates[best]})", flush=True
            )
        if found and out != "null":
            write_rates(rates, out)

    report("resumed", known)
    for found in search(problem, [x for x in points if x not in known], options["folds"]):
        report("local", found)
    assert best is not None
    if png:
        draw_rates(problem, rates, best, png)
    print(*(2**at for at in best if at is not None), rates[best])


def _check_axes(options: dict[str, Any]) -> None:
    if options["log2c"] == options["log2g"] == [None]:
        raise ValueError("-log2c and -log2g are both null. For one point, use 'libsvm train -v'.")
    for flag in ("-c", "-g"):
        axis = f"log2{flag[1]}"
        if options[TRAIN[flag].name] != TRAIN[flag].default and options[axis] != [None]:
            raise ValueError(f"The search sets {flag}. To keep it fixed, add -{axis} null.")
