import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_iris,
    load_wine,
    make_blobs,
    make_classification,
)
from sklearn.preprocessing import normalize

from svmith.analysis.checks import label_noise, null_solutions
from svmith.analysis.findings import check_data
from svmith.preprocessing.preprocessor import fit_preprocessor
from svmith.runtime.deadline import Deadline


def check(X, y, **options):
    plan = fit_preprocessor(X)
    plan = plan.scaled(plan.encode(X), "standard")
    found = check_data(
        plan.encode(X), plan.transform(X), y, roles=plan.roles, sources=plan.sources, **options
    )
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    assert all(item["message"] and item["advice"] for item in found)
    return found


def of_kind(found, kind):
    return [item for item in found if item["kind"] == kind]


def alarms(found):
    return [item["kind"] for item in found if item["importance"] == "warning"]


@pytest.fixture
def wine():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    order = np.random.default_rng(0).permutation(len(y))
    return frame.iloc[order].reset_index(drop=True), np.array(list("abc"))[y[order]]


@pytest.mark.parametrize(
    "data",
    [
        load_iris(return_X_y=True),
        load_wine(return_X_y=True),
        load_breast_cancer(return_X_y=True),
        [part[:100] for part in load_iris(return_X_y=True)],
        make_blobs(300, 4, centers=3, random_state=0),
        make_classification(800, 8, flip_y=0, class_sep=0.7, random_state=0),
        (np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) % 2),
    ],
)
def test_clean_data_gets_no_alarm(data):
    assert alarms(check(*data)) == []


def test_flipped_labels_are_listed_by_line(wine):
    frame, y = wine
    flipped, noisy = np.arange(0, 170, 12), y.copy()
    noisy[flipped] = np.where(y[flipped] == "a", "c", "a")
    (item,) = of_kind(check(frame, noisy, lines=np.arange(178) + 3), "mislabeled_rows")
    rows = item["details"]["rows"]
    right = [row for row in rows if row["line"] - 3 in flipped]
    assert item["importance"] == "warning"
    assert len(right) >= 0.8 * max(len(rows), len(flipped))
    assert all(row["suggested"] == y[row["row"]] for row in right)
    assert f"line {rows[0]['line']} " in item["message"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_rows_outside_the_sample_are_checked_too(monkeypatch, container):
    monkeypatch.setattr(label_noise, "_SAMPLE_ROWS", 300)
    X, y = make_blobs(3000, 12, centers=4, random_state=0)
    y[::50] = (y[::50] + 1) % 4
    (item,) = of_kind(check(container(X), y), "mislabeled_rows")
    assert {row["row"] for row in item["details"]["rows"]} == set(range(0, 3000, 50))


def test_a_rare_class_without_signal_is_not_called_mislabeled():
    found = check(np.random.default_rng(0).normal(size=(900, 4)), np.arange(900) < 12)
    assert not of_kind(found, "mislabeled_rows")
    assert {"imbalance", "null_solution"} == {item["kind"] for item in found}


@pytest.mark.parametrize("n_classes", [2, 6])
def test_overlap_is_not_called_wrong_labels_but_real_noise_is(n_classes):
    """Short texts whose true labels are only partly predictable, then longer ones with noise."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(300, 2.0), n_classes)
    y = rng.integers(n_classes, size=2000)

    def texts(length):
        return normalize(sparse.csr_array(rng.multinomial(length, topics[y]), dtype=float))

    for length in (15, 30, 50):
        noise = label_noise.estimate_label_noise(texts(length), y)
        assert not noise.noisy
        assert noise.rate < 0.01
    wrong = np.arange(2000) % 10 == 0
    shifts = wrong * rng.integers(1, n_classes, size=2000)
    noise = label_noise.estimate_label_noise(texts(150), (y + shifts) % n_classes)
    assert noise.noisy
    assert noise.rate == pytest.approx(0.1, abs=0.025)
    assert wrong[noise.rows].sum() > 0.9 * max(wrong.sum(), len(noise.rows))


def test_collisions_of_coarse_columns_are_no_alarm():
    rng = np.random.default_rng(0)
    found = check(rng.integers(4, size=(600, 3)), rng.integers(3, size=600))
    assert of_kind(found, "conflicting_duplicates")
    assert alarms(found) == []


def test_conflicting_duplicates(wine):
    frame, y = wine
    other = np.where(y[[4, 9]] == "a", "b", "a")
    found = check(pd.concat([frame, frame.iloc[[4, 9, 20]]]), np.r_[y, other, y[[20]]])
    (item,) = of_kind(found, "conflicting_duplicates")
    assert [group["rows"] for group in item["details"]["groups"]] == [[4, 178], [9, 179]]
    assert item["details"]["unavoidable_errors"] == 2
    assert item["importance"] == "warning"


@pytest.mark.parametrize("form", ["code", "category", "noisy", "gaps"])
def test_a_column_that_gives_the_label_away(wine, form):
    frame, y = wine
    rng, codes = np.random.default_rng(0), np.unique(y, return_inverse=True)[1]
    frame["extra"] = {
        "code": (codes + 1) % 3,
        "category": np.char.add(rng.choice(["x", "y"], len(y)), y),
        "noisy": codes + rng.normal(scale=0.05, size=len(y)),
        "gaps": np.where(y == "b", np.nan, rng.normal(size=len(y))),
    }[form]
    found = of_kind(check(frame, y == "b" if form == "gaps" else y), "leak")
    assert [item["details"]["column"] for item in found] == ["extra"]


@pytest.mark.parametrize("form", ["date", "number", "zeros", "category"])
@pytest.mark.parametrize(("share", "coverage"), [(0.4, 1.0), (0.1, 0.4), (0.8, 0.6)])
def test_a_column_that_is_filled_for_one_class_only(form, share, coverage):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(800) < share, "left", "stayed")
    filled = (y == "left") & (rng.random(800) < coverage)
    days = rng.integers(1, 900, 800)
    values = {
        "date": (pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d"),
        "category": rng.choice(["moved", "price", "service"], 800),
    }.get(form, days)
    frame = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("abc"))
    frame["extra"] = pd.Series(values).where(filled, 0 if form == "zeros" else None)
    (item,) = of_kind(check(frame, y), "leak")
    assert item["details"]["column"] == "extra"
    frame["extra"] = rng.permutation(frame["extra"])
    assert not of_kind(check(frame, y), "leak")


@pytest.mark.parametrize("dirty", [False, True])
@pytest.mark.parametrize("weights", [{"a": 1, "c": 1}, {"a": 1, "b": -1, "d": 0.2, "e": 30}])
def test_a_target_that_is_a_sum_of_columns(weights, dirty):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(3, size=(500, 12)), columns=list("abcdefghijkl"))
    frame["b"] = frame["a"] + rng.normal(scale=20, size=500)
    frame["e"] /= 30
    y = sum(weight * frame[name] for name, weight in weights.items()).round(2)
    if dirty:
        frame.loc[::25, "a"] = np.nan
        frame.loc[[3, 4], "a"] = -999999
    (item,) = of_kind(check(frame, y, task="regression"), "leak")
    assert item["details"]["columns"] == list(weights)
    assert not of_kind(check(frame, y + rng.normal(scale=2, size=500), task="regression"), "leak")


def test_a_target_that_is_mostly_zero_is_no_sum():
    rng = np.random.default_rng(0)
    y = rng.exponential(size=500) * (rng.random(500) < 0.1)
    assert check(rng.normal(size=(500, 4)), y, task="regression") == []


def test_leak_in_wide_sparse_rows():
    y = np.arange(400) % 4 == 0
    X = sparse.random_array((400, 5000), density=0.01, rng=0)
    (item,) = of_kind(check(sparse.hstack([X, y[:, None] * 1.0], "csr"), y), "leak")
    assert item["details"]["column"] == "column 5001"


def test_regression_target():
    frame, y = load_diabetes(return_X_y=True, as_frame=True)
    assert check(frame, y, task="regression") == []
    assert alarms(check(frame.assign(log=np.log(y)), y, task="regression")) == ["leak"]


def test_ids_and_scales(wine):
    frame, y = wine
    (item,) = of_kind(check(frame, y), "dominant_scale")
    assert item["details"]["columns"] == ["proline"]
    assert not of_kind(check(frame, y, plain_svm=False), "dominant_scale")
    found = check(frame.assign(sample_id=np.arange(178) * 7, q=np.arange(178) + 500, k=1), y)
    named = {item["kind"]: item["details"].get("columns") for item in found}
    assert named["id_columns"] == ["sample_id"]
    assert named["id_in_use"] == ["q"]
    assert named["unused_columns"] == ["k"]


@pytest.mark.parametrize("limit", [100_000, 500])
def test_null_splits_and_their_repair(monkeypatch, limit):
    monkeypatch.setattr(null_solutions, "_MAX_ROWS", limit)
    y = np.repeat(["wide", "inner", "far"], [900, 90, 300])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 6 * (y == "far")[:, None]
    found = check(X, y)
    details = of_kind(found, "null_solution")[0]["details"]
    assert details["splits"] == [
        {"never_predicted": "inner", "always_predicted": "wide", "weight": pytest.approx(10)}
    ]
    assert details["sampled"] == (limit == 500)
    assert of_kind(found, "null_one_against_rest")[0]["details"]["splits"][0]["weight"] > 13
    assert not of_kind(check(X, y, class_weight="balanced"), "null_solution")
    assert not of_kind(check(X, y, plain_svm=False), "null_solution")
    assert not of_kind(check(X, y, deadline=Deadline(0)), "null_solution")


@pytest.mark.parametrize("rows", [2, 3, 19, 21])
def test_tiny_tables(rows):
    X = np.random.default_rng(0).integers(0, 2, (rows, 2)) + np.eye(rows, 2)
    assert "tiny_classes" in alarms(check(X, np.arange(rows) == 0))
    assert of_kind(check(X, np.zeros(rows)), "null_solution") == []
