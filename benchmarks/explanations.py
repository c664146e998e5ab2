"""`explain` against shap's KernelExplainer, on Auto estimators of tables of numbers.

python -m benchmarks.explanations --data DIR

Both explain the same function of the same model, against the same 32 training rows, on the first
test rows of `benchmarks.real_tables`. KernelExplainer takes its default number of samples, without
its selection of ten columns. The reference is KernelExplainer with 10,000 samples, which is exact
for up to 13 columns. An error is the norm of the differences from it, over the norm of its values.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from scipy.stats import gmean

from benchmarks import boosting, datasets, real_tables, tables, timing
from svmith import explain

NAMES = (
    "tables/concrete.parquet",
    "tables/boston.parquet",
    "bench/magic.parquet",
    "tables/cells.parquet",
    "tables/meats.parquet",
)
_ROWS, _TRAINING_ROWS = 4, 2500


def measure(data, name: str) -> tuple[list[str], float]:
    """For `timing.isolated`."""
    import shap

    train, test = real_tables.load(data, name)
    train = train.take(slice(_TRAINING_ROWS))
    X, rows = (x.X.select_dtypes("number").to_numpy(float) for x in (train, test))
    rows, background = rows[:_ROWS], X[:32]
    model = boosting.auto(train).fit(X, train.y)
    model.plan_ = replace(model.plan_, profile=None)  # spares shap's rows the check for drift
    function = model.decision_function if train.n_classes else model.predict
    signs = 2 * model.predict(rows)[:, None] - 1 if train.n_classes else 1

    def ours():
        return explain(model, rows, background=background).values

    def theirs(n_samples="auto"):
        explainer = shap.KernelExplainer(function, background)
        return explainer.shap_values(rows, nsamples=n_samples, l1_reg=0, silent=True)

    np.random.seed(0)  # noqa: NPY002  shap draws from the global generator
    with timing.time_limit(300):
        reference = signs * theirs(n_samples=10_000)
        ours()
        time.sleep(0.1)
        seconds, values = timing.best_time(ours, repeats=3)
        time.sleep(0.1)
        peer_seconds, peer_values = timing.best_time(theirs, repeats=3)
    errors = (x - reference for x in (values, signs * peer_values))
    return [
        name.rsplit(".", 1)[0],
        str(X.shape[1]),
        f"{model.best_params_['kernel']}, {model.n_centers_:,}",
        *(f"{np.linalg.norm(x) / np.linalg.norm(reference):.1%}" for x in errors),
        *(tables.figure(1000 * x / _ROWS, 2) for x in (seconds, peer_seconds)),
    ], peer_seconds / seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    datasets.add_data_option(parser)
    args = parser.parse_args()
    if args.data is None:
        parser.error("the tables are read from files: pass --data DIR")
    timing.preload("benchmarks.boosting", "shap")
    header = ["Table", "Columns", "Kernel, centers", "Error", "shap's error"]
    print(tables.table([*header, "ms a row", "shap, ms", "Speed"]))
    speeds = []
    for name in NAMES:
        cells, speed = timing.isolated(measure, args.data, name)
        speeds.append(speed)
        print(tables.row([*cells, tables.ratio(speed)]), flush=True)
    print(f"\nThe geometric mean of the speeds is {tables.ratio(gmean(speeds))}.")


if __name__ == "__main__":
    main()
