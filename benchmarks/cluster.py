"""One Dask worker against two: seconds, bytes moved, and agreement with a fit in memory.

    python -m benchmarks.cluster            # five jobs
    python -m benchmarks.cluster --beyond   # a Parquet folder larger than a worker's memory

The workers are processes on this machine, with one thread each. Bytes are counted on the loopback
interface, headers and heartbeats included, so nothing else should be using it. The data is
synthetic: 12 normal columns, and classes with a curved border in three of them.

Each figure is one run. The workers share the cores with the scheduler and the client, and the fit
in memory has one thread too. The last three jobs read Parquet within their time. Whatever passes
through the scheduler counts twice. The difference from the result in memory is in scores for the
search, in the mean label for `predict`, and otherwise in decision values.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

from benchmarks.timing import peak_megabytes
from svmith import SVC, SVCCV, ColumnScaler, SparseSVC

COLUMNS = [f"x{number}" for number in range(12)]


def rows(count, seed, classes=2):
    X = np.random.default_rng(seed).standard_normal((count, len(COLUMNS)), np.float32)
    score = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 / 2
    edges = np.linspace(-2, 3, classes + 1)[1:-1]
    return pd.DataFrame(X, columns=COLUMNS), np.digitize(score, edges)


def write(folder, files, rows_each):
    folder.mkdir()
    for number in range(files):
        X, y = rows(rows_each, number + 10)
        path = folder / f"part.{number}.parquet"
        X.assign(label=y).to_parquet(path, compression=None, use_dictionary=False)
    return folder


@contextmanager
def workers(count, memory="4GB"):
    with (
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(_warm_up)
        yield client


def _warm_up():
    import dask.dataframe  # noqa: F401

    import svmith.training.partitioned  # noqa: F401

    X, y = rows(2000, 0, 3)
    SVCCV([1], [0.1], cv=2).fit(X, y).predict(X)
    SparseSVC(max_centers=4).fit(X, y)


def _loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return (counters.get("lo") or counters["lo0"]).bytes_sent


def measure(call):
    """The seconds, the megabytes that crossed the loopback interface, and the result."""
    before, start = _loopback_bytes(), time.perf_counter()
    result = call()
    return time.perf_counter() - start, (_loopback_bytes() - before) / 1e6, result


def fanned(call):
    with joblib.parallel_config(backend="dask"):
        return call()


def compare(scratch):
    few, many = write(scratch / "few", 8, 25_000), write(scratch / "many", 16, 125_000)
    test, searched, paired = rows(2000, 1)[0], rows(6000, 2), rows(40_000, 3, 8)
    few_rows, many_rows = (pd.read_parquet(folder) for folder in (few, many))
    search = SVCCV([1, 10, 100], [0.01, 0.03, 0.1, 0.3], refit=False, n_jobs=1)
    exact, small = SVC(C=10, gamma=0.03, n_jobs=1), SparseSVC(max_centers=100, n_jobs=1)
    _warm_up()
    predictor = SVC(C=10, gamma=0.03, n_jobs=1).fit(*rows(20_000, 4))

    def scores():
        return search.fit(*searched).cv_results_["mean_test_score"]

    def pairs():
        return (
            SVC(C=10, decision_function_shape="ovo", n_jobs=1).fit(*paired).decision_function(test)
        )

    def fits(model, folder, frame):
        return (
            frame[COLUMNS].size,
            lambda: model.fit(frame[COLUMNS], frame.label).decision_function(test),
            lambda: model.fit(folder, "label").decision_function(test),
        )

    jobs = {
        "SVCCV, 6,000 rows": (searched[0].size, scores, lambda: fanned(scores)),
        "SVC, 8 classes, 40,000 rows": (paired[0].size, pairs, lambda: fanned(pairs)),
        "SVC, 200,000 rows": fits(exact, few, few_rows),
        "SparseSVC, 2,000,000 rows": fits(small, many, many_rows),
        "predict, 2,000,000 rows": (
            many_rows[COLUMNS].size,
            lambda: predictor.predict(many_rows[COLUMNS]).mean(),
            lambda: predictor.predict(many).mean().compute(),
        ),
    }
    alone = {name: measure(here) for name, (_, here, _) in jobs.items()}
    print(f"Support vectors: {len(exact.support_)} fitted, {len(predictor.support_)} predicting")
    for count in (1, 2):
        with workers(count):
            for name, (size, _, there) in jobs.items():
                seconds, moved, result = measure(there)
                print(
                    f"{name:28} data {size * 8 / 1e6:6.1f} MB  in memory {alone[name][0]:5.2f} s  "
                    f"{count} workers {seconds:5.2f} s  moved {moved:6.1f} MB  "
                    f"differs by {np.abs(result - alone[name][2]).max():.0e}",
                    flush=True,
                )


def beyond(scratch):
    folder, (X, y) = write(scratch / "rows", 80, 125_000), rows(20_000, 1)
    print(f"10,000,000 rows, {1e7 * len(COLUMNS) * 8 / 1e6:.0f} MB; two workers of 700 MB")
    with workers(2, "700MB") as client:
        for model in (ColumnScaler(), SparseSVC(max_centers=100)):
            seconds, moved, _ = measure(lambda model=model: model.fit(folder, "label"))
            print(f"{model}: {seconds:.1f} s, moved {moved:.1f} MB", flush=True)
        peaks = [round(peak * 2**20 / 1e6) for peak in client.run(peak_megabytes).values()]
        print(f"Accuracy {model.score(X, y):.4f}; the workers' peaks in MB: {peaks}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--beyond", action="store_true", help="exceed a worker's memory")
    with tempfile.TemporaryDirectory() as scratch:
        (beyond if parser.parse_args().beyond else compare)(Path(scratch))


if __name__ == "__main__":
    main()
