import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.datasets import load_wine, make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from svmith import compare

GAMMAS = [0.003, 0.1, 2.0]
SCALERS = {
    "none": FunctionTransformer(),
    "symmetric": MinMaxScaler((-1, 1)),
    "standard": StandardScaler(),
}


def sample(n_classes=3, n_rows=75):
    X, y = make_classification(
        n_rows, 4, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=1
    )
    return X * [1, 5, 0.3, 1], y


def hits(result, X, y, train, test, gamma):
    """How many test rows scikit-learn, or the PNN's formula, gets right."""
    scaler = SCALERS[result.normalization].fit(X[train])
    A, B = scaler.transform(X[train]), scaler.transform(X[test])
    if result.classifier == "pnn":
        classes = np.unique(y[train])
        parts = [cdist(B, A[y[train] == label], "sqeuclidean") for label in classes]
        scores = [logsumexp(-gamma * d, axis=1) - np.log(d.shape[1]) for d in parts]
        return (classes[np.argmax(scores, axis=0)] == y[test]).sum()
    model = KNeighborsClassifier(3) if result.classifier == "knn" else SVC(C=30, gamma=gamma)
    return (model.fit(A, y[train]).predict(B) == y[test]).sum()


@pytest.mark.parametrize(
    ("protocol", "score", "n_classes"),
    [("paper", "q", 2), ("paper", "q", 3), ("nested", "accuracy", 3), ("nested", "q", 3)],
)
def test_every_fold_matches_a_plain_loop(protocol, score, n_classes):
    X, y = sample(n_classes)
    options = {"normalizations": list(SCALERS), "gammas": GAMMAS, "C": 30, "folds": 3}
    study = compare(X, y, protocol=protocol, score=score, **options)
    folds = np.array(study.tables[0].folds)
    problems = [y == label for label in range(3)] if score == "q" and n_classes > 2 else [y]
    assert len(study.results) == 9
    for result in study.results:
        accuracies, chosen = [], []
        for labels in problems:
            for fold in range(3):
                test = folds == fold
                checks = [test] if protocol == "paper" else [folds == k for k in {0, 1, 2} - {fold}]
                best = max(
                    GAMMAS if result.grid else [None],
                    key=lambda g: sum(hits(result, X, labels, ~test & ~c, c, g) for c in checks),
                )
                accuracies.append(hits(result, X, labels, ~test, test, best) / test.sum())
                chosen += [best] if result.grid else []
        assert_allclose(result.fold_accuracies, accuracies)
        assert result.accuracy == pytest.approx(np.mean(accuracies))
        assert result.best_gammas == chosen


def test_the_paper_protocol_reproduces_wine():
    study = compare(*load_wine(return_X_y=True), protocol="paper")
    published = [80.1, 97.4, 85.0, 98.5, 91.9, 99.2]
    assert_allclose([100 * result.accuracy for result in study.results], published, atol=3)
    assert [result.grid for result in study.results[::2]] == [None, "wide", "standard"]
    assert {name: (len(x), x[0], x[-1]) for name, x in study.grids.items()} == {
        "standard": (37, 1e-4, 1),
        "wide": (55, 1e-5, 10),
    }


def test_on_noise_only_the_paper_protocol_beats_chance():
    rng = np.random.default_rng(0)
    tables = {at: (rng.normal(size=(60, 3)), rng.permutation(60) % 2) for at in range(12)}
    nested, paper = (
        compare(tables, protocol=protocol, classifiers="pnn", normalizations="standard").to_frame()
        for protocol in ("nested", "paper")
    )
    assert nested.accuracy.mean() == pytest.approx(0.5, abs=0.05)
    assert paper.accuracy.mean() > nested.accuracy.mean() + 0.08


def test_two_grids_together_equal_each_alone():
    options = {"classifiers": "pnn", "normalizations": "none"}
    both = compare(*sample(), grid=["standard", "wide"], **options)
    assert both.select(grid="standard") == compare(*sample(), grid="standard", **options).results
    for entry, result in zip(both.gamma_distribution(), both.results, strict=True):
        assert np.repeat(entry["gammas"], entry["counts"]).tolist() == sorted(result.best_gammas)
        ends = np.isin(result.best_gammas, [entry["gammas"][0], entry["gammas"][-1]])
        assert entry["at_ends"] == pytest.approx(ends.mean())


def test_threads_and_containers_change_nothing():
    X, y = sample()
    X[np.abs(X) < 0.2] = 0
    done, options = [], {"gammas": GAMMAS, "normalizations": ["none", "meanabs"]}
    expected = compare(X, y, n_jobs=1, progress=done.append, **options).results
    assert done == sorted(done)
    assert done[-1] == 1
    for rows in (pd.DataFrame(X), sparse.coo_matrix(X), X.tolist()):
        assert compare(rows, y, **options).results == expected


def test_raw_tables_are_sampled_and_stratified():
    rng = np.random.default_rng(0)
    color = rng.choice(["red", "blue"], 400, p=[0.8, 0.2])
    size = np.where(rng.random(400) < 0.1, np.nan, rng.random(400))
    X = pd.DataFrame({"id": np.arange(400), "color": color, "size": size})
    y = np.where(np.arange(400) < 7, None, color)
    study = compare(X, y, max_rows=100, gammas=[1.0], normalizations="unit")
    table, folds = study.tables[0], np.array(study.tables[0].folds)
    assert (table.rows, table.unlabeled, table.used, table.set_aside) == (400, 7, 100, ["id"])
    assert (folds[:7] == -1).all()
    assert np.ptp(np.bincount(folds[(y == "blue") & (folds >= 0)])) <= 1
    assert table.baseline == pytest.approx((color[7:] == "red").mean(), abs=0.01)
    assert [result.accuracy for result in study.results] == [1, 1, 1]


@pytest.mark.parametrize("score", ["accuracy", "q"])
@pytest.mark.parametrize("sizes", [(19, 1), (10, 9, 1), (1, 18, 1)])
def test_a_class_missing_from_training_costs_only_its_rows(sizes, score):
    y = np.repeat(range(len(sizes)), sizes)
    X = (y + np.linspace(0, 0.01, 20))[:, None]
    study = compare(X, y, score=score, gammas=[5.0], normalizations="none")
    lost = sizes.count(1) / 20 * (2 / 3 if score == "q" and len(sizes) > 2 else 1)
    assert_allclose([result.accuracy for result in study.results], 1 - lost)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protocol": "flat"}, "protocol 'flat' is unknown"),
        ({"normalizations": ["log"]}, "none, symmetric, unit"),
        ({"classifiers": []}, "No classifier"),
        ({"gammas": [0]}, "above 0"),
        ({"gammas": [1], "grid": "wide"}, "only one"),
        ({"folds": 2}, "from 3 to 100"),
        ({"folds": 40}, "75 labeled rows"),
        ({"C": -1}, "C must be"),
        ({"y": None}, "X and y"),
        ({"y": np.zeros(75)}, "'data'.* 1 class,"),
        ({"y": np.linspace(0, 1, 75)}, "quantity"),
        ({"y": [0, 1]}, "75 rows but 2 labels"),
        ({"X": np.ones((75, 2))}, "constant"),
    ],
)
def test_bad_input_is_explained(change, message):
    X, y = sample()
    with pytest.raises(ValueError, match=message):
        compare(**{"X": X, "y": y} | change)


def test_the_default_grid_does_not_favor_one_unit_of_length():
    X, y = load_wine(return_X_y=True)
    unit, symmetric = compare(X, y, classifiers="pnn", normalizations=["unit", "symmetric"]).results
    assert unit.accuracy == pytest.approx(symmetric.accuracy, abs=0.02)
    assert 10 < max(unit.best_gammas) < 1000
