"""Fits on a cluster of two worker processes on this machine."""

import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, KFold

import svmith
from svmith import SVC, SVCCV, NuSVC, SparseSVC, SparseSVCCV
from svmith.cli.app import main
from svmith.data.partitions.collection import Partitions
from svmith.runtime import cluster as runtime_cluster
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import choose_executor

X, y = make_blobs(3000, 3, centers=5, cluster_std=2.0, random_state=0)
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        Client(cluster) as own,
    ):
        yield own


@pytest.fixture
def table(tmp_path):
    pd.DataFrame(X[:200], columns=list("abc")).assign(kind=y[:200]).to_csv(
        tmp_path / "blobs.csv", index=False
    )
    return str(tmp_path / "blobs.csv")


def on_cluster(client, work):
    """The result of `work` under joblib's Dask backend, and the count of tasks by name."""
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = work()
    return result, Counter(str(task["key"]).rsplit("-", 5)[0] for task in stream.data)


@pytest.mark.parametrize("model", [SVC(probability=True), NuSVC(nu=0.8), SVC(kernel="linear")])
def test_class_pairs_fan_out(client, model):
    found, tasks = on_cluster(client, lambda: clone(model).fit(X, y))
    expected = clone(model).fit(X, y)
    assert tasks["svmith_fit_batch_remotely"] > 2
    for name in ("support_", "dual_coef_", "intercept_", "probA_"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-9)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_linear_problems_fan_out(client, penalty):
    model = svmith.LinearSVC(penalty, probability=True)
    found, tasks = on_cluster(client, lambda: clone(model).fit(X, y))
    assert tasks["svmith_solve_remotely"] > 2
    assert_array_equal(found.predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    ("search", "task"),
    [
        (SVCCV([0.1, 1, 10], [0.01, 0.1]), "svmith_evaluate_remotely"),
        (svmith.SVRCV([0.1, 1], [0.01, 0.1], scoring="neg_max_error"), "svmith_evaluate_remotely"),
        (SparseSVCCV(gammas=[0.05, 0.2], Ds=[1, 5]), "svmith_sparse_fold"),
    ],
)
def test_a_search_has_a_task_for_each_gamma_and_fold(client, search, task):
    def fit():
        return clone(search).set_params(cv=KFold(3).split(X[:300])).fit(X[:300], y[:300])

    found, tasks = on_cluster(client, fit)
    assert tasks[task] == 6
    scores = (model.cv_results_["mean_test_score"] for model in (found, fit()))
    assert_allclose(*scores, atol=1e-3)


def test_data_reaches_each_worker_once(client):
    def rounds():
        cluster = choose_executor(1)
        for _ in range(2):
            rows = cluster.share(np.arange(300_000.0))
            tasks = [(rows, at) for at in range(8)]
            found = cluster.map(lambda _, rows, at: (time.sleep(0.03), rows[at])[1], tasks)
            assert found == list(range(8))
        return rows.key

    key, tasks = on_cluster(client, rounds)
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    assert tasks["svmith"] == 1  # from the scheduler to one worker, and from that to the other
    assert sum(key in entry["keys"] for log in logs.values() for entry in log) <= 1


def test_tasks_get_the_deadline_and_their_errors_come_back(client):
    with joblib.parallel_config(backend="dask"):
        left = choose_executor(1).map(lambda deadline: deadline.remaining, [(), ()], Deadline(600))
        assert 0 < min(left) <= max(left) < 600
        with pytest.raises(ValueError, match="invalid literal"):
            choose_executor(1).map(lambda _, text: int(text), [("1",), ("x",)])


def test_nothing_fans_out_unasked_or_from_a_worker(client):
    with get_task_stream(client) as stream:
        SVC().fit(X, y)
    assert not stream.data
    search = GridSearchCV(SVC(), {"C": [1.0]}, cv=2, n_jobs=2, refit=False)
    _, tasks = on_cluster(client, lambda: search.fit(X, y))
    assert tasks
    assert "svmith_fit_batch_remotely" not in tasks


def test_the_commands_take_a_scheduler(client, table, tmp_path, capsys):
    def printed(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    fit = "fit", table, "--kernel", "rbf", "--scale", "standard", "-o"
    compare = "compare", table, "--protocol", "paper", "--C", "1", "--folds", "2"
    remote = "--scheduler", client.scheduler.address
    with get_task_stream(client) as stream:
        printed(*fit, str(tmp_path / "there"), *remote)
        results = printed(*compare, *remote)["results"]
    keys = " ".join(str(task["key"]) for task in stream.data)
    assert "svmith_try" in keys
    assert "svmith_study_split" in keys
    assert results == printed(*compare)["results"]
    printed(*fit, str(tmp_path / "here"))
    there, here = (svmith.load(tmp_path / name) for name in ("there", "here"))
    assert there.best_params_ == here.best_params_
    assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=0.01)


def test_an_unreachable_scheduler_is_one_clear_error(table, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(runtime_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    for given, message in [(address, "No Dask scheduler answers"), ("", "no scheduler's address")]:
        assert main(["fit", table, "-o", str(tmp_path / "m"), "--scheduler", given]) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "m").exists()


def test_dask_is_not_imported_unasked():
    fit = "svmith.SVCCV([1], [1], cv=2).fit([[0], [1]] * 2, [0, 1] * 2).predict([[0]])"
    code = f"import sys, svmith; {fit}; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def kill_once(marker):
    """A function that ends the first worker process to call it."""

    def die():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    return die


def test_a_worker_that_dies_in_a_search_changes_nothing(client, tmp_path):
    die = kill_once(tmp_path / "died")

    def scorer(model, rows, labels):
        die()
        return model.score(rows, labels)

    search = SparseSVCCV(gammas=[0.05, 0.2], Ds=[1, 5], cv=2, scoring=scorer)
    found, _ = on_cluster(client, lambda: clone(search).fit(X[:300], y[:300]))
    assert (tmp_path / "died").exists()
    expected = search.fit(X[:300], y[:300])
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize(("model", "room"), [(SVC(), 0.3), (SparseSVC(D=20, n_candidates=99), 0)])
def test_a_worker_that_dies_in_a_pass_changes_nothing(client, model, room, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "svmith.data.partitions.collection._MEMORY_SHARE", room
    )  # 0 reads the rows anew
    rows, labels = da.from_array(np.vstack([X, X + 0.1]), (1000, 3)), np.tile(y, 2)
    expected = clone(model).fit(rows, labels)
    die, calls, passes = kill_once(tmp_path / "died"), Partitions._calls, []

    def deadly(self, function, each):
        passes.append(function)
        if len(passes) < 3:  # by the third, the fit is under way
            return calls(self, function, each)
        return calls(self, lambda *arguments: die() or function(*arguments), each)

    monkeypatch.setattr(Partitions, "_calls", deadly)
    found = clone(model).fit(rows, labels)
    assert (tmp_path / "died").exists()
    assert_array_equal(
        found.decision_function(rows).compute(),
        expected.decision_function(X.tolist() + (X + 0.1).tolist()),
    )
