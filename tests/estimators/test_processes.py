"""Cores, caches, threads and processes change how soon a model is ready, never the model."""

import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense
from samples import ESTIMATORS, make, outputs, sample
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
SHAPES = {
    "narrow": {"rows": 3000, "columns": 6},
    "wide": {"rows": 1200, "columns": 200},
    "classes": {"rows": 1500, "columns": 100, "classes": 4},
    "mostly zero": {"rows": 1200, "columns": 400, "zeros": 0.97},
}


def fitted_outputs(name, seed=0, **params):
    X, y = sample(name, 2000, 8, classes=3, seed=seed)
    return outputs(make(name, **params).fit(X, y), X)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("shape", SHAPES)
@each_estimator
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_same_model_for_any_cores_cache_or_container(name, shape, kernel):
    X, y = sample(name, **SHAPES[shape])
    params = {"kernel": kernel, "nu": 0.8, "C": 0.3}
    alone = make(name, n_jobs=1, **params).fit(X, y)
    for data, options in [
        (X, {"n_jobs": 3}),
        (X, {"cache_size": 0.5}),
        (sparse.csr_matrix(X), {"n_jobs": -1}),
    ]:
        model = make(name, **params, **options).fit(data, y)
        assert_array_equal(model.support_, alone.support_, err_msg=str(options))
        assert_allclose(dense(model.dual_coef_), alone.dual_coef_, atol=1e-9, err_msg=str(options))
        assert_allclose(outputs(model, data[:300]), outputs(alone, X[:300]), atol=1e-9)


def test_same_probabilities_for_any_cores():
    X, y = sample("SVC", 1500, classes=3)
    one, three = (make("SVC", probability=True, random_state=0, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.fit(X, y).predict_proba(X), three.fit(X, y).predict_proba(X))


def test_fits_in_concurrent_threads():
    jobs = [(name, kernel) for name in ESTIMATORS for kernel in ("rbf", "linear")]
    alone = [fitted_outputs(name, kernel=kernel) for name, kernel in jobs]
    blas = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: fitted_outputs(job[0], kernel=job[1]), jobs * 2))
    for found, expected in zip(together, alone * 2, strict=True):
        assert_array_equal(found, expected)
    assert [pool["num_threads"] for pool in threadpool_info()] == blas


def test_one_model_predicts_in_concurrent_threads():
    X, y = sample("SVC", 4000, classes=3)
    model = make("SVC").fit(X[:1000], y[:1000])
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.decision_function, np.split(X, 16)))
    assert_allclose(np.concatenate(parts), model.decision_function(X), atol=1e-6)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = [fitted_outputs(name, n_jobs=2) for name in ESTIMATORS]  # starts the threads
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(
        target=lambda: results.put([fitted_outputs(name, n_jobs=2) for name in ESTIMATORS])
    )
    child.start()
    try:
        found = results.get(timeout=300)
    finally:
        child.kill()
        child.join()
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_a_grid_search_in_worker_processes():
    X, y = sample("SVC", 1500, classes=3)
    scores = [
        GridSearchCV(make("SVC"), {"C": [0.1, 10]}, cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (None, -1)
    ]
    assert_array_equal(*scores)


def test_workers_that_fill_the_cores_start_no_threads():
    def threads_started(X, y):
        before = threading.active_count()
        make("SVC").fit(X, y).predict(X)
        names = [thread.name for thread in threading.enumerate() if "svmith" in thread.name]
        return threading.active_count() - before + len(names)

    rows = sample("SVC", 6000, classes=3)
    assert Parallel(n_jobs=-1)(delayed(threads_started)(*rows) for _ in range(2)) == [0, 0]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "shape", "params"),
    [
        *[(name, (70_000, 50, 2), {}) for name in ESTIMATORS],
        ("SVC", (70_000, 50, 4), {"probability": True}),
        ("SVR", (5000, 1200, 2), {"kernel": "linear"}),
    ],
    ids=str,
)
def test_ctrl_c_stops_a_fit(name, shape, params):
    X, y = sample(name, *shape[:2], classes=shape[2])
    model = make(name, C=100.0, n_jobs=2, **params)
    expected = outputs(model.fit(X[:2000, :50], y[:2000]), X[:50, :50])
    pressed = []

    def press():
        pressed.append(time.process_time())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def fit_until_stopped():
        timer.start()
        while True:
            model.fit(X, y)

    timer = threading.Timer(0.3, press)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit_until_stopped()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    # Processor time, unlike the clock, does not depend on what else the machine is doing.
    stopped = time.process_time()
    assert stopped - pressed[0] < 2 * 1.0
    time.sleep(0.3)
    assert time.process_time() - stopped < 0.25
    assert_array_equal(outputs(model.fit(X[:2000, :50], y[:2000]), X[:50, :50]), expected)
