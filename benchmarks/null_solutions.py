"""Null solutions: the counts on public sets, their repairs, and the verdict's speed.

counts: at equal penalties.

repairs: each set's first null one-against-rest split, on up to 4,000 standardized rows. The scores
are balanced accuracies on those rows.

speed: all pairs of 80% of each set, with dense columns standardized. The linear fits of scikit-
learn and scikit-learn-intelex (float32 and float64) are stopped at five times the verdict's time.
"""

import argparse
import warnings
from importlib import import_module

from benchmarks import contenders
from benchmarks.datasets import SYNTHETIC, add_data_option, load, read
from benchmarks.timing import best_time, isolated, preload, time_limit
from svmith import SVC, null_solution, repair_null_solution

# Null splits of one class against the rest, from a direct solve of the linear program.
EXPECTED = {
    "yeast": 4,
    "abalone-sex": 2,
    "letter": 11,
    "shuttle": 4,
    "heart-cleveland": 4,
    "glass": 1,
    "iris": 0,
    "wine": 0,
    "vehicle": 0,
}
BENCH = (
    "a9a-train adult cod-rna-train covtype-93k ijcnn1-train letter madelon magic optdigits "
    "pendigits reuters-train shuttle spambase svmguide1-train svmguide3-train usps-train w8a"
)
_CUT_OFF = 5  # a peer is stopped at this many times the verdict's time


def _listed(result):
    return result if isinstance(result, list) else [result]


def counts(data):
    print("| Set | Null against the rest | Expected | Null pairs |\n| --- | --- | --- | --- |")
    for name, expected in EXPECTED.items():
        X, y = read(data, name)
        rest, pairs = ([r.is_null for r in null_solution(X, y, splits=s)] for s in ("ovr", "ovo"))
        print(
            f"| {name} | {sum(rest)} of {len(rest)} | {expected} | {sum(pairs)} of {len(pairs)} |"
        )
        if sum(rest) != expected:
            raise SystemExit(f"{name}: the count differs from the expected one.")


def repairs(data):
    """Each set's first null split, standardized: balanced accuracy on all rows after a repair."""
    print(
        "| Set | Ratio | Reweighted | Rows dropped | After dropping |" + "\n" + "| --- " * 5 + "|"
    )
    for name in [name for name, count in EXPECTED.items() if count]:
        X, y, _, _ = load(data, name, rows=5000)
        split = next(split for split in null_solution(X, y, splits="ovr") if split.is_null)
        y, cells = y == split.classes[1], []
        for method in ("reweight", "drop"):
            weights, keep, _ = repair_null_solution(X, y, method)
            guess = SVC(kernel="linear", class_weight=weights).fit(X[keep], y[keep]).predict(X)
            cells.append(f"{(guess[y].mean() + 1 - guess[~y].mean()) / 2:.1%}")
        print(f"| {name} | {split.ratio:.2f} | {cells[0]} | {1 - keep.mean():.1%} | {cells[1]} |")


def _peer_seconds(peer, split, limit):
    warnings.simplefilter("ignore")
    X = split.X.astype("f4") if peer == "intelex32" else split.X
    model = import_module(contenders.PEERS[peer]).SVC(kernel="linear")
    with time_limit(10):
        model.fit(X[:100], split.y[:100])
    times = []
    while len(times) < 3 and sum(times) < 0.1:
        with time_limit(limit):
            times.append(best_time(lambda: model.fit(X, split.y), repeats=1)[0])
    return min(times)


def speed(data, names):
    """The peers are scikit-learn, which runs LIBSVM's solver, and intelex at both precisions."""
    peers = [p for p in contenders.peers_for("SVC", {"kernel": "linear"}) if p != "LIBSVM"]
    print(
        "| Set | Splits | Null | Verdict (ms) | Fastest peer (ms) | Ratio |\n" + "| --- " * 6 + "|"
    )
    for name in names:
        split = load(data, name)
        ours, results = best_time(lambda s=split: _listed(null_solution(s.X, s.y)), budget=0.3)
        limit = best = _CUT_OFF * ours
        for peer in peers:
            try:
                best = min(best, isolated(_peer_seconds, peer, split, best + 0.02))
            except TimeoutError:
                continue
        over = "over " * (best == limit)
        print(
            f"| {name} | {len(results)} | {sum(r.is_null for r in results)} | {ours * 1e3:.1f} "
            f"| {over}{best * 1e3:.0f} | {over}{best / ours:.1f}x |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_data_option(parser)
    parser.add_argument("part", choices=["counts", "repairs", "speed"], nargs="?", default="speed")
    parser.add_argument("names", nargs="*", metavar="SET", help="sets to time")
    args = parser.parse_args()
    if args.part == "speed":
        preload("benchmarks.contenders", "svmith.estimators.classifiers", "sklearnex.svm")
        seeded = [name for name in SYNTHETIC if "regression" not in name]
        speed(args.data, args.names or (BENCH.split() if args.data else seeded))
    elif args.data:
        {"counts": counts, "repairs": repairs}[args.part](args.data)
    else:
        parser.error(f"{args.part} needs --data DIR")


if __name__ == "__main__":
    main()
