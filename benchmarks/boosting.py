"""The Auto estimators against CatBoost and LightGBM, all at their defaults, on real tables.

python -m benchmarks.boosting accuracy tables|uci|fresh --data DIR
python -m benchmarks.boosting honesty tables --data DIR [--seeds N]
python -m benchmarks.boosting shrinking tables --data DIR

accuracy: each figure is a loss over CatBoost's, with 0.005 added to both sides, and means are
geometric. Brier is the root of the Brier score, and RMSE is over the test targets' spread. A table
counts as ahead if its Brier or RMSE is lower. Times are of one fit after a warm-up and a pause, and
svmith's includes its checks, search, calibration and held-out score. `benchmarks.real_tables` says
how the tables are split, and on which the rules were tuned.

honesty: how often `cv_score_` lies within two standard errors of the test score. The test score
has an error of its own, so the two are combined; the share by `cv_error_` alone stands beside it.
Where a model kept relatives apart, the test rows are split off in that way too. The calibration
error is the mean gap between the stated probability of the likeliest class and how often it is
right, in ten bins of equal size, on the first seed's random split.

shrinking: the test accuracy, or R squared, with `max_centers` at a tenth of the support vectors.
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks import datasets, real_tables, tables, timing
from benchmarks.real_tables import Table
from svmith import AutoSVC, AutoSVR

PEERS = ("CatBoost", "LightGBM")
LOSSES = ("Errors", "Brier", "RMSE")
_FLOOR = 0.005
_PEER_SECONDS = 600
_FIRST_SEED = 3  # for honesty; the earlier seeds served to choose the rules


class Run(NamedTuple):
    outputs: np.ndarray  # on the test rows: the probabilities of all classes, or values
    seconds: float


def auto(table: Table, **options):
    return (AutoSVC if table.n_classes else AutoSVR)(**options)


def peer(name: str, train: Table, test: Table):
    """A booster at its defaults, and both tables with their categories declared."""
    both = pd.concat([train.X, test.X]).set_axis(range(train.X.shape[1]), axis=1)
    texts = [j for j in both if not pd.api.types.is_numeric_dtype(both[j])]
    for j in texts:
        both[j] = both[j].astype(object).fillna("missing").astype(str).astype("category")
    if name == "CatBoost":
        import catboost

        kind = catboost.CatBoostClassifier if train.n_classes else catboost.CatBoostRegressor
        model = kind(verbose=0, allow_writing_files=False, cat_features=texts)
    else:
        import lightgbm

        model = (lightgbm.LGBMClassifier if train.n_classes else lightgbm.LGBMRegressor)(verbose=-1)
    return model, both.iloc[: len(train.y)], both.iloc[len(train.y) :]


def run(model, X, y, X_test, n_classes: int) -> Run:
    time.sleep(0.1)
    seconds, _ = timing.best_time(lambda: model.fit(X, y), repeats=1)
    with warnings.catch_warnings(action="ignore"):  # about test rows unlike the training rows
        if not n_classes:
            return Run(model.predict(X_test), seconds)
        outputs = np.zeros((len(X_test), n_classes))
        outputs[:, model.classes_] = model.predict_proba(X_test)
    return Run(outputs, seconds)


def run_peer(name: str, train: Table, test: Table) -> Run:
    """For `timing.isolated`."""
    model, X, X_test = peer(name, train, test)
    with timing.time_limit(_PEER_SECONDS):
        peer(name, train, test)[0].set_params(n_estimators=2).fit(X, train.y)
        return run(model, X, train.y, X_test, train.n_classes)


def losses(outputs: np.ndarray, test: Table) -> dict[str, float]:
    if not test.n_classes:
        return {"RMSE": np.sqrt(np.mean((outputs - test.y) ** 2)) / test.y.std()}
    squares = ((outputs - np.eye(test.n_classes)[test.y]) ** 2).sum(axis=1)
    return {"Errors": np.mean(outputs.argmax(axis=1) != test.y), "Brier": np.sqrt(squares.mean())}


def ratios(ours: dict[str, float], theirs: dict[str, float]) -> dict[str, float]:
    return {name: (ours[name] + _FLOOR) / (theirs[name] + _FLOOR) for name in ours}


def summary(label: str, results: list[dict[str, float]]) -> list[str]:
    """One row of means, given each table's ratios and its "Speed"."""
    columns = [[x[name] for x in results if name in x] for name in LOSSES]
    main = np.array([x.get("Brier", x.get("RMSE")) for x in results])
    return [
        label,
        *(f"{gmean(column):.3f}" if column else "" for column in columns),
        f"{(main < 1).sum()} of {len(main)}",
        f"{main.max():.2f}",
        tables.ratio(np.median([x["Speed"] for x in results])),
    ]


def accuracy(data, group: str, names: list[str]) -> None:
    for name in names[:2]:  # loads the compiled code
        train = real_tables.load(data, name)[0]
        auto(train).fit(train.X, train.y)
    header = [
        "Table",
        "Rows",
        *LOSSES,
        "Kernel",
        "svmith, s",
        "CatBoost, s",
        "LightGBM: Brier or RMSE",
    ]
    print(tables.table(header))
    results = {"svmith": [], "LightGBM": []}
    for name in names:
        train, test = real_tables.load(data, name)
        model = auto(train)
        runs = {x: timing.isolated(run_peer, x, train, test) for x in PEERS}
        runs["svmith"] = run(model, train.X, train.y, test.X, train.n_classes)
        base = runs["CatBoost"]
        for contender, found in results.items():
            shares = ratios(losses(runs[contender].outputs, test), losses(base.outputs, test))
            found.append(shares | {"Speed": base.seconds / runs[contender].seconds})
        ours, light = results["svmith"][-1], results["LightGBM"][-1]
        cells = [name.rsplit(".", 1)[0], f"{len(train.y):,}"]
        cells += [f"{ours[x]:.2f}" if x in ours else "" for x in LOSSES]
        cells += [
            model.best_params_["kernel"],
            *(tables.figure(runs[x].seconds, 2) for x in ("svmith", "CatBoost")),
        ]
        print(tables.row([*cells, f"{light.get('Brier', light.get('RMSE')):.2f}"]), flush=True)
    rows = [summary("svmith", results["svmith"])]
    if group != "fresh":
        rows.append(summary("svmith, tuned half", results["svmith"][::2]))
        rows.append(summary("svmith, other half", results["svmith"][1::2]))
    rows.append(summary("LightGBM", results["LightGBM"]))
    header = ["Over CatBoost", *LOSSES, "Ahead on", "Worst Brier or RMSE", "Median speed"]
    print("\n" + tables.table(header, rows))


def calibration_error(outputs: np.ndarray, y: np.ndarray) -> float:
    gaps = outputs.max(axis=1) - (outputs.argmax(axis=1) == y)
    bins = np.array_split(gaps[np.argsort(outputs.max(axis=1))], 10)
    return float(np.mean([abs(part.mean()) for part in bins]))


def test_score(predicted: np.ndarray, test: Table, units: np.ndarray) -> tuple[float, float]:
    """The accuracy or R squared, and its standard error by a bootstrap over the units."""
    units = pd.factorize(units)[0]

    def score(weights: np.ndarray) -> float:
        if test.n_classes:
            return np.average(predicted == test.y, weights=weights)
        spread = test.y - np.average(test.y, weights=weights)
        return 1 - weights @ (predicted - test.y) ** 2 / (weights @ spread**2)

    draws = np.random.default_rng(0).poisson(1.0, (200, units.max() + 1))
    return score(np.ones(len(units))), np.std([score(x[units]) for x in draws if x.any()])


def split_like(model, name: str, table: Table) -> tuple[Table, Table, np.ndarray] | None:
    """Training rows, test rows and their units, with the relatives apart that the model found."""
    kind, column = (model.relatives_ or {}).get("kind"), (model.relatives_ or {}).get("column")
    cut = real_tables.training_rows(name, table)
    if kind is None:
        return None
    if kind == "time":
        rows = np.argsort(table.X[column][: cut + 5000].to_numpy(), kind="stable")
        return (
            table.take(rows[:cut]),
            table.take(rows[cut:]),
            np.arange(len(rows) - cut) * 20 // (len(rows) - cut),
        )
    keys = table.X[column] if column else pd.util.hash_pandas_object(table.X, index=False)
    units = pd.factorize(keys)[0]
    rows = np.argsort(units, kind="stable")
    rest = rows[cut:][units[rows[cut:]] != units[rows[cut - 1]]][:5000]
    return table.take(rows[:cut]), table.take(rest), units[rest]


def honesty(data, names: list[str], n_seeds: int) -> None:
    print(
        tables.table(
            ["Table", "Stated", "Test", "Within 2 errors", "Calibration error", "CatBoost's"]
        )
    )
    covered, alone, gaps, errors = [], [], [], []
    for name in names:
        scores, own_errors = [], []
        for seed in range(_FIRST_SEED, _FIRST_SEED + n_seeds):
            train, test = real_tables.load(data, name, seed)
            model, units = auto(train), np.arange(len(test.y))
            outputs = run(model, train.X, train.y, test.X, train.n_classes).outputs
            if train.n_classes and seed == _FIRST_SEED:
                theirs = timing.isolated(run_peer, "CatBoost", train, test).outputs
                own_errors.append([calibration_error(x, test.y) for x in (outputs, theirs)])
            if apart := split_like(model, name, real_tables.read(data, name, seed)):
                train, test, units = apart
                outputs = run(model, train.X, train.y, test.X, train.n_classes).outputs
            score, error = test_score(
                outputs.argmax(axis=1) if test.n_classes else outputs, test, units
            )
            gaps.append(model.cv_score_ - score)
            covered.append(abs(gaps[-1]) <= 2 * np.hypot(model.cv_error_, error))
            alone.append(abs(gaps[-1]) <= 2 * model.cv_error_)
            scores.append([model.cv_score_, score])
        errors += own_errors
        cells = [name.rsplit(".", 1)[0], *(f"{x:.3f}" for x in np.mean(scores, axis=0))]
        cells.append(f"{sum(covered[-n_seeds:])} of {n_seeds}")
        cells += [f"{x:.3f}" for x in np.mean(own_errors, axis=0)] if own_errors else ["", ""]
        print(tables.row(cells), flush=True)
    ours, theirs = np.mean(errors, axis=0)
    print(
        f"\nOf {len(covered)} stated scores, {np.mean(covered):.0%} lie within two standard errors "
        f"of the test score, and {np.mean(alone):.0%} within two `cv_error_` alone. The median of "
        f"stated less test is {np.median(gaps):+.3f}. The mean calibration error is {ours:.4f}, "
        f"and CatBoost's is {theirs:.4f}."
    )


def shrinking(data, names: list[str]) -> None:
    print(tables.table(["Table", "Support vectors", "Exact", "A tenth", "Points"]))
    changes = {True: [], False: []}
    for name in names:
        train, test = real_tables.load(data, name)
        exact = auto(train).fit(train.X, train.y)
        small = auto(train, max_centers=max(2, exact.n_centers_ // 10)).fit(train.X, train.y)
        with warnings.catch_warnings(action="ignore"):
            before, after = (100 * model.score(test.X, test.y) for model in (exact, small))
        changes[bool(train.n_classes)].append(after - before)
        cells = [f"{exact.n_centers_:,}", f"{before:.1f}", f"{after:.1f}", f"{after - before:+.1f}"]
        print(tables.row([name.rsplit(".", 1)[0], *cells]), flush=True)
    print(f"\nMean change in accuracy: {np.mean(changes[True]):+.2f} points.", end=" ")
    print(f"In R squared: {np.mean(changes[False]):+.2f} points.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["accuracy", "honesty", "shrinking"])
    parser.add_argument("group", choices=real_tables.GROUPS)
    datasets.add_data_option(parser)
    parser.add_argument("--seeds", type=int, default=3, help="for honesty")
    args = parser.parse_args()
    if args.data is None and args.group != "fresh":
        parser.error(f"{args.group} is read from files: pass --data DIR")
    timing.preload("svmith.tuning.auto.estimators", "catboost", "lightgbm")
    names = real_tables.names(args.data, args.group)
    if args.part == "accuracy":
        accuracy(args.data, args.group, names)
    elif args.part == "honesty":
        honesty(args.data, names, args.seeds)
    else:
        shrinking(args.data, names)


if __name__ == "__main__":
    main()
