"""Run every benchmark that the docs cite, each into a Markdown file of one folder.

This takes hours. It needs the extras `bench` and `dask`, and LIBSVM's programs on PATH.
"""

import argparse
import os
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from platform import platform, python_version

# DATA and OUT stand for the two folders.
RUNS = (
    "fits rbf family range synthetic --data DATA",
    "fits large --data DATA --timeout 1200",
    "latency --data DATA",
    "tiles",
    "startup",
    "growth",
    "tuning --data DATA",
    *(
        f"auto {part} --data DATA"
        for part in ("accuracy", "speed", "probabilities", "noise", "million")
    ),
    *(f"sparse {part} --data DATA" for part in ("accuracy", "speed", "regression", "gamma")),
    "sparse rows",
    "sparse sizes --data DATA --output OUT/sparse-sizes.png",
    "sparse_paper --data DATA",
    "normalization --data DATA --figure OUT/best_gamma.png",
    "normalization --race --data DATA",
    *(f"null_solutions {part} --data DATA" for part in ("counts", "repairs", "speed")),
    *(f"pruning {part} --data DATA" for part in ("paper", "denoise", "speed", "neighbors")),
    *(f"label_noise {part} --data DATA" for part in ("detection", "speed")),
    "reading",
    "streaming",
    "libsvm_tools --data DATA",
    "cluster",
    "cluster --beyond",
)


def _machine() -> str:
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    return f"{platform()}, {os.cpu_count()} cores, Python {python_version()}\n\n" + "\n".join(
        packages
    )


def main() -> int:
    """Go on past a run that fails, and return 1 if any did."""
    names = list(dict.fromkeys(run.split()[0] for run in RUNS))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only some of {', '.join(names)}")
    parser.add_argument("--data", type=Path, required=True, help="holds bench/ and uci/")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), metavar="DIR")
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"there is no benchmark {min(unknown)}")
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / "machine.txt").write_text(_machine(), encoding="utf-8")
    failed = False
    for run in RUNS:
        name, *words = run.split()
        if args.names and name not in args.names:
            continue
        parts = [name, *(word.lstrip("-") for word in words[:1] if word != "--data")]
        path = args.output / f"{'-'.join(parts)}.md"
        words = [
            str(args.data) if x == "DATA" else x.replace("OUT", str(args.output)) for x in words
        ]
        with path.open("wb") as stream:
            status = subprocess.call(
                [sys.executable, "-m", f"benchmarks.{name}", *words], stdout=stream
            )
        print(path, f"ended with status {status}" if status else "", flush=True)
        failed |= bool(status)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
