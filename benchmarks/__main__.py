"""Run the benchmarks, and write the results of each to benchmarks/results/NAME.md.

This takes hours. It needs the extras `bench` and `dask`, and LIBSVM's programs on PATH.
"""

import argparse
import os
import platform
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks.tables import RESULTS

PACKAGES = {"numba", "numpy", "scikit-learn", "scikit-learn-intelex", "libsvm-official", "cleanlab"}
PACKAGES |= {"catboost", "lightgbm", "liblinear-multicore"}

# DIR and OUT stand for the two folders.
RUNS = (
    "fits rbf family range synthetic --data DIR",
    "fits large --data DIR --timeout 1200",
    "latency --data DIR",
    "linear fresh --data DIR",
    "text accuracy --data DIR",
    "text memory --data DIR",
    "tiles",
    "startup",
    "growth",
    "tuning --data DIR",
    "warm_start --data DIR",
    *(f"boosting accuracy {group} --data DIR" for group in ("tables", "uci", "fresh")),
    *(f"boosting {part} tables --data DIR" for part in ("honesty", "shrinking")),
    *(f"auto {part} --data DIR" for part in ("speed", "probabilities", "noise", "million")),
    *(f"sparse {part} --data DIR" for part in ("accuracy", "speed", "regression", "gamma")),
    "sparse rows",
    "sparse sizes --data DIR --output OUT/sparse-sizes.png",
    "sparse_paper --data DIR",
    "normalization --data DIR --figure OUT/best_gamma.png",
    "normalization --race --data DIR",
    *(f"null_solutions {part} --data DIR" for part in ("counts", "repairs", "speed")),
    *(f"pruning {part} --data DIR" for part in ("paper", "denoise", "speed", "neighbors")),
    *(f"label_noise {part} --data DIR" for part in ("detection", "speed")),
    *(f"intervals {group} --data DIR" for group in ("tables", "fresh")),
    "explanations --data DIR",
    "outliers accuracy --data DIR",
    "outliers million",
    "reading",
    "streaming",
    "libsvm_tools --data DIR",
    "cluster",
    "cluster --beyond",
)


def _heading(name: str) -> str:
    """What a reader needs to repeat the measurement."""
    git = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    commit = subprocess.run(git, cwd=RESULTS.parent, capture_output=True, text=True).stdout
    versions = sorted({f"{x.name} {x.version}" for x in distributions() if x.name in PACKAGES})
    return (
        f"# {name}\n\n"
        f"- Command: `python -m benchmarks {name} --data DIR`\n"
        f"- Date: {datetime.now(UTC):%Y-%m-%d}\n"
        f"- Commit: {commit.strip() or 'unknown'}\n"
        f"- Machine: {os.cpu_count()} cores of {get_host_cpu_name()}, {platform.platform()}\n"
        f"- Versions: Python {platform.python_version()}, {', '.join(versions)}\n"
    )


def _section(run: str, data: Path, output: Path) -> str:
    """Run one entry of RUNS, and return what it printed under its command."""
    words = [str(data) if x == "DIR" else x.replace("OUT", str(output)) for x in run.split()]
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-m", f"benchmarks.{words[0]}", *words[1:]], encoding="utf-8"
    )
    return f"\n## `python -m benchmarks.{run.replace('OUT/', '')}`\n\n{printed.strip()}\n"


def main() -> int:
    """Return 1 if any benchmark failed. Its earlier results stay, and the others still run."""
    names = list(dict.fromkeys(run.split()[0] for run in RUNS))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only some of {', '.join(names)}")
    parser.add_argument("--data", type=Path, required=True, help="holds the folders of data sets")
    parser.add_argument("--output", type=Path, default=RESULTS, metavar="DIR")
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"there is no benchmark {min(unknown)}")
    args.output.mkdir(parents=True, exist_ok=True)
    # The headings come first, because new results would mark the commit as modified.
    headings = {name: _heading(name) for name in args.names or names}
    failed = False
    for name, heading in headings.items():
        runs = [run for run in RUNS if run.split()[0] == name]
        try:
            sections = [_section(run, args.data, args.output) for run in runs]
        except subprocess.CalledProcessError as error:
            print(error.output, error, sep="\n", file=sys.stderr)
            failed = True
            continue
        path = args.output / f"{name}.md"
        path.write_text(heading + "".join(sections), encoding="utf-8")
        print(path, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
