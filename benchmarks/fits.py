"""Time svmith's fits and predictions beside scikit-learn, scikit-learn-intelex and LIBSVM.

Each contender runs in a process of its own, with the same cores, rows and tol, after one untimed
warm-up; short runs are repeated and the best time is kept. A time counts only if the judge puts its
objective within 1e-4 (relative) of the best peer's, or below. A peer is stopped once it has run
longer than the fastest peer that counts so far, or at the timeout, which makes the ratio a lower
bound. The fit and the prediction are each compared with the peer that is fastest at it.

Dense columns are standardized, gamma is 1 / columns unless cases.py says otherwise, and a fifth of
the rows is held out for predicting. MB is the peak beyond the bare imports; its limit is three
times the data plus `cache_size`.
"""

import argparse
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy import sparse

from benchmarks import contenders, judge
from benchmarks.cases import CASES, GROUPS
from benchmarks.datasets import Split, add_data_option
from benchmarks.tables import figure, ratio, table
from benchmarks.timing import isolated, preload

SAME_OBJECTIVE = 1e-4
SHORTEST_LIMIT = 0.3  # seconds; a peer that loses a short fit may still predict fastest
CACHE_MEGABYTES = 200  # the default cache_size


@dataclass
class Run:
    """One contender's result on one case. `primal` is for linear kernels."""

    fit: float
    predict: float
    objective: float
    megabytes: float
    primal: float | None


@dataclass
class Race:
    """Everything measured on one case."""

    name: str
    shape: tuple[int, int]
    data_megabytes: float
    ours: Run | None = None
    peers: dict[str, Run] = field(default_factory=dict)
    stopped: dict[str, float] = field(default_factory=dict)  # the limit at which each was stopped
    liblinear: tuple[float, float] | None = None  # seconds and primal objective

    def excess(self, run: Run) -> float:
        """How far a run's objective lies above the best peer's, relative to it."""
        best = min((peer.objective for peer in self.peers.values()), default=np.inf)
        if np.isinf(run.objective) or np.isinf(best):
            return np.inf if np.isinf(run.objective) else 0.0
        return (run.objective - best) / abs(best)

    def fastest(self, step: str) -> tuple[str | None, float | None]:
        """The name and time of the fastest peer that counts, at "fit" or "predict"."""
        counted = {
            name: getattr(run, step)
            for name, run in self.peers.items()
            if self.excess(run) <= SAME_OBJECTIVE
        }
        if step == "fit":  # a stopped peer took at least its limit
            counted |= {f"> {name}": limit for name, limit in self.stopped.items()}
        return min(counted.items(), key=lambda item: item[1], default=(None, None))

    def speedup(self, step: str) -> float | None:
        """The fastest peer's time over svmith's, if both count."""
        seconds = self.fastest(step)[1]
        if seconds and self.ours and self.excess(self.ours) <= SAME_OBJECTIVE:
            return seconds / getattr(self.ours, step)
        return None


def race(name: str, data: Path | None, timeout: float, only: str | None = None) -> Race:
    """Run one case, for all contenders or `only` "svmith" or "peers"."""
    estimator = CASES[name].estimator
    split, params = CASES[name].prepare(data)
    result = Race(name, split.X.shape, _megabytes(split))
    one_function = split.y.dtype.kind == "f" or split.y.max() == 1
    linear = params["kernel"] == "linear" and one_function  # so that LIBLINEAR's w compares

    def run(contender: str, limit: float) -> Run | None:
        try:
            found = isolated(contenders.measure, contender, estimator, params, split, limit)
        except TimeoutError:
            _log(name, contender, f"stopped after {figure(limit)} s")
            if contender != "svmith":
                result.stopped[contender] = limit
            return None
        except RuntimeError as error:
            _log(name, contender, f"failed: {str(error).splitlines()[-1]}")
            return None
        objective, primal = judge.objective(estimator, params, split, found.solution), None
        if linear:
            primal = judge.primal_objective(params, split, *judge.hyperplane(split, found.solution))
        times = f"fit {found.fit:.4f} s, predict {found.predict:.5f} s"
        _log(name, contender, f"{times}, objective {objective:.8g}, {found.megabytes:.0f} MB")
        return Run(found.fit, found.predict, objective, found.megabytes, primal)

    if only != "peers":
        result.ours = run("svmith", timeout)
    if only == "svmith":
        return result
    for peer in contenders.peers_for(estimator, params):
        limit = min(timeout, max(SHORTEST_LIMIT, result.fastest("fit")[1] or timeout))
        if finished := run(peer, limit):
            result.peers[peer] = finished
    if linear:
        seconds, w, b = isolated(contenders.measure_liblinear, estimator, params, split, timeout)
        result.liblinear = seconds, judge.primal_objective(params, split, w, b)
    return result


def _log(case: str, contender: str, text: str) -> None:
    print(f"{case:21}{contender:13}{text}", file=sys.stderr, flush=True)


def _megabytes(split: Split) -> float:
    parts = [split.y]
    for X in (split.X, split.X_test):
        parts += [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
    return sum(part.nbytes for part in parts) / 2**20


def _speed_table(races: list[Race], bare: float) -> str:
    header = ["Case", "Rows x columns", "Fit (s)", "Fastest peer (s)", "Fit ratio"]
    header += ["Predict (s)", "Predict ratio", "Objective over best peer's", "MB (limit)"]
    rows = []
    for each in races:
        peer, seconds = each.fastest("fit")
        bound = bool(peer and peer.startswith(">"))
        ours, fit, predict = each.ours, each.speedup("fit"), each.speedup("predict")
        limit = 3 * each.data_megabytes + CACHE_MEGABYTES
        rows.append(
            [
                each.name,
                "{:,} x {:,}".format(*each.shape),
                figure(ours.fit) if ours else "-",
                f"> {figure(seconds)}" if bound else f"{figure(seconds)} {peer}" if peer else "-",
                ratio(fit, bound) if fit else "-",
                figure(ours.predict) if ours else "-",
                ratio(predict) if predict else "-",
                f"{each.excess(ours):.0e}" if ours and each.peers else "-",
                f"{ours.megabytes - bare:.0f} ({limit:.0f})" if ours else "-",
            ]
        )
    return table(header, rows)


def _summary(races: list[Race]) -> str:
    lines = []
    for step in ("fit", "predict"):
        if ratios := {each.name: r for each in races if (r := each.speedup(step))}:
            worst = min(ratios, key=ratios.get)
            lines.append(
                f"- {step.capitalize()}: geometric mean {ratio(geometric_mean(ratios.values()))}, "
                f"minimum {ratio(ratios[worst])} ({worst}); {len(ratios)} of {len(races)} cases."
            )
    if missing := [each.name for each in races if not each.speedup("fit")]:
        lines.append(f"- No time that counts: {', '.join(missing)}.")
    return "\n".join(lines)


def _linear_table(races: list[Race]) -> str:
    rows = []
    for each in races:
        runs = {"svmith": each.ours, **each.peers}
        results = {name: (run.fit, run.primal) for name, run in runs.items() if run}
        results[f"Linear{CASES[each.name].estimator}"] = each.liblinear
        rows += [[each.name, who, figure(s), figure(p, 7)] for who, (s, p) in results.items()]
    return table(["Case", "Solver", "Fit (s)", "Primal objective"], rows)


def _save(path: Path, result: Race) -> None:
    """Add the best of a case's peers to a JSON file, keeping the other cases in it."""
    saved = json.loads(path.read_text()) if path.exists() else {}
    peer, fit = result.fastest("fit")
    saved[result.name] = {
        "peer": peer,
        "fit": fit,
        "predict": result.fastest("predict")[1],
        "objective": min((run.objective for run in result.peers.values()), default=None),
    }
    path.write_text(json.dumps(saved, indent=1))


def main() -> None:
    """Run the chosen cases, with progress on standard error and tables on standard output."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"cases: {', '.join(CASES)}")
    add_data_option(parser)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="CASE",
        help=f"a case or a group ({', '.join(GROUPS)}); default: all, or synthetic without --data",
    )
    parser.add_argument("--only", choices=["svmith", "peers"], help="time one side alone")
    parser.add_argument("--timeout", type=float, default=20.0, help="seconds for one fit")
    parser.add_argument("--save", type=Path, metavar="JSON", help="record the best peers here")
    args = parser.parse_args()
    names = args.names or (list(GROUPS) if args.data else ["synthetic"])
    if unknown := [name for name in names if name not in CASES and name not in GROUPS]:
        parser.error(f"unknown case or group: {', '.join(unknown)}")
    chosen = {case for name in names for case in GROUPS.get(name, [name])}
    if not args.data and (from_files := sorted(chosen - set(GROUPS["synthetic"]))):
        parser.error(f"--data DIR is needed for {', '.join(from_files)}")

    peers = [] if args.only == "svmith" else contenders.PEERS.values()
    preload("benchmarks.contenders", "numba", *peers)
    bare = 0.0 if args.only == "peers" else isolated(contenders.import_megabytes)
    for group, cases in GROUPS.items():
        races = []
        for name in filter(chosen.__contains__, cases):
            races.append(race(name, args.data, args.timeout, args.only))
            if args.save and args.only != "svmith":
                _save(args.save, races[-1])
        if races:
            print(f"\n## {group}\n\n{_speed_table(races, bare)}", flush=True)
        if races and not args.only:
            print(f"\n{_summary(races)}", flush=True)
        if linear := [each for each in races if each.liblinear]:
            print(f"\n{_linear_table(linear)}", flush=True)


if __name__ == "__main__":
    main()
