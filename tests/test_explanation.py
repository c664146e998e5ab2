import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from command import plants
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import svmith
from svmith import explain
from svmith.analysis.shapley import shapley_values

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 5)) * (RANDOM.random((150, 5)) < 0.8)
VALUES = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3]
TWO, THREE = np.where(VALUES > 0, "yes", "no"), np.digitize(VALUES, [-0.7, 0.7])
QUICK = {"kernel": "rbf", "scale": "standard", "C": 4.0, "gamma": 0.1, "check": False}


def by_definition(function, row, background, sources):
    """Shapley's formula over all subsets."""
    players = sorted(set(sources))

    def worth(subset):
        return function(np.where(np.isin(sources, subset), row, background)).mean()

    return [
        sum(
            (worth([*subset, player]) - worth(subset)) / math.comb(len(players) - 1, size)
            for size in range(len(players))
            for subset in combinations(set(players) - {player}, size)
        )
        / len(players)
        for player in players
    ]


def predicted_score(model, rows):
    if isinstance(model, svmith.PNNClassifier):
        return model.predict_log_proba(rows).max(axis=1)
    if not hasattr(model, "decision_function"):
        return model.predict(rows)
    scores = model.decision_function(rows)
    if not hasattr(model, "classes_"):
        return scores
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return scores[model.predict(rows)[:, None] == model.classes_]


@given(seed=st.integers(0, 999), width=st.integers(1, 6), is_sparse=st.booleans())
def test_walks_are_exact_where_columns_interact_in_pairs(seed, width, is_sparse):
    random = np.random.default_rng(seed)
    rows = random.integers(-1, 2, (1 + random.integers(1, 5), width)).astype(float)
    sources = random.integers(0, 4, width)
    Q = random.normal(size=(width, width))

    def function(rows):
        rows = sparse.csr_array(rows).toarray()
        return np.vecdot(rows @ Q, rows) + np.exp(rows).sum(axis=1)

    form = sparse.csr_array(rows) if is_sparse else rows
    ends = function(rows[1:]), function(rows[:1])[0]
    found = np.bincount(*shapley_values(function, form[:1], form[1:], ends, sources), 4)
    expected = by_definition(function, rows[0], rows[1:], sources.tolist())
    assert_allclose(found[np.unique(sources)], expected, atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern", "poly", "tanimoto"])
def test_kernel_models_converge_to_the_definition(kernel):
    model = svmith.SVR(kernel=kernel, C=10).fit(X, VALUES)
    expected = [by_definition(model.predict, row, X[50:82], range(5)) for row in X[:4]]
    # Each background row gets an order of its own. A cubic is all interactions of three columns.
    for n_copies, error in ((1, 0.2 if kernel == "poly" else 0.08), (100, 0.03)):
        found = explain(model, X[:4], background=X[50:82].repeat(n_copies, axis=0)).values
        assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


MODELS = [
    (svmith.SVC(), TWO),
    (svmith.SVC(probability=True, class_weight={0: 5}), THREE),
    (svmith.SVC(kernel="linear"), THREE),
    (svmith.NuSVR(), VALUES),
    (svmith.OneClassSVM(), None),
    (svmith.LinearSVC(), TWO),
    (svmith.LinearSVC(), THREE),
    (svmith.LinearSVR(), VALUES),
    (svmith.SparseSVC(max_centers=6), THREE),
    (svmith.SVCCV([1], [0.2], cv=2), TWO),
    (svmith.PNNClassifier(), THREE),
    (make_pipeline(StandardScaler(), svmith.SVC()), TWO),
    (svmith.AutoSVC(threshold=0.1, **QUICK), TWO),
    (svmith.AutoSVC(**QUICK), THREE),
    (svmith.AutoSVR(target_transform="log", **QUICK), np.exp(VALUES)),
    (svmith.AutoOneClassSVM(), None),
]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=[type(x).__name__ for x, _ in MODELS])
def test_shares_add_up_and_survive_saving(model, y, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcde"))
    values, base, names = explain(model.fit(frame, y), frame[:8])
    assert names == list("abcde")
    assert_allclose(values.sum(axis=1) + base, predicted_score(model, frame[:8]), atol=1e-6)
    svmith.save(model, tmp_path / "model")
    alone = explain(svmith.load(tmp_path / "model"), frame[5:6])
    assert_allclose(alone.values[0], values[5], atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_linear_model_gives_coefficient_times_deviation(form):
    model = svmith.LinearSVC().fit(form(X), THREE)
    coef = model.coef_[model.predict(X[:9])]
    assert_allclose(explain(model, form(X[:9])).values, coef * X[:9], atol=1e-12)
    found = explain(model, form(X[:9]), background=X).values
    assert_allclose(found, coef * (X[:9] - X.mean(axis=0)), atol=1e-12)


def test_a_linear_auto_classifier_is_exact_in_the_users_units():
    model = svmith.AutoSVC(kernel="linear", scale="standard", C=0.1).fit(100 * X, TWO)
    rows, background = 100 * X[:6], 100 * X[40:]
    slopes = model.decision_function(np.eye(5)) - model.decision_function(np.zeros((1, 5)))
    signs = np.where(model.predict(rows) == "yes", 1, -1)[:, None]
    expected = signs * slopes * (rows - background.mean(axis=0))
    assert_allclose(explain(model, rows, background=background).values, expected, atol=1e-7)


def test_sparse_rows_give_the_shares_of_dense_ones():
    model = svmith.SVR().fit(sparse.csr_matrix(X), VALUES)
    assert_allclose(explain(model, sparse.csr_matrix(X[:5])).values, explain(model, X[:5]).values)


def test_a_category_has_one_share_and_an_unused_column_none():
    frame = plants().drop(columns="kind")
    y = frame["height"] + 5 * (frame["soil"] == "clay")
    model = svmith.AutoSVR(**QUICK | {"C": 100}).fit(frame, y)
    values, base, names = explain(model, frame.iloc[:20, ::-1])
    shares = pd.DataFrame(values, columns=names)
    assert not shares["plant_id"].any()
    assert shares["noise"].abs().max() < 0.3
    is_clay = frame["soil"] == "clay"
    assert_allclose(shares["soil"], 5 * (is_clay - is_clay.mean())[:20], atol=0.7)
    assert_allclose(base, y.mean(), atol=0.1)


def test_a_text_has_one_share():
    random = np.random.default_rng(0)
    words = ["the", "parcel", "came", "today", "and", "was", "quite", "a", "big", "one", "again"]
    is_good = np.arange(200) % 2 == 0
    texts = [" ".join([*random.choice(words, 9), "lovely" if x else "broken"]) for x in is_good]
    frame = pd.DataFrame({"size": random.normal(size=200), "review": texts})
    model = svmith.AutoSVC(check=False).fit(frame, is_good)
    values, base, _ = explain(model, frame[:6])
    assert_allclose(values.sum(axis=1) + base, predicted_score(model, frame[:6]), atol=1e-6)
    assert (values[:, 1] > 5 * abs(values[:, 0])).all()


def test_a_kernel_function_is_explained_like_the_kernel_that_it_computes():
    model = svmith.AutoSVR(kernel=lambda A, B: A @ B.T, C=1, check=False).fit(X, VALUES)
    slopes = model.predict(np.eye(5)) - model.predict(np.zeros((1, 5)))
    expected = slopes * (X[:3] - model.background_.mean(axis=0))
    assert_allclose(explain(model, X[:3]).values, expected, atol=1e-9)


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        explain(svmith.AutoSVC(), X)
    with pytest.raises(ValueError, match="knows only kernel values"):
        explain(svmith.SVR(kernel="precomputed").fit(X @ X.T, VALUES), X @ X.T)
    with pytest.raises(ValueError, match="DecisionTreeRegressor cannot be explained"):
        explain(DecisionTreeRegressor().fit(X, VALUES), X)
    with pytest.raises(ValueError, match="has 4 features"):
        explain(svmith.SVR().fit(X, VALUES), X[:, :4])


def test_the_plot_steps_from_the_base_to_the_prediction():
    values = np.array([np.zeros(20), (-1.0) ** np.arange(20) * np.arange(20)])
    names = [f"${j}$" for j in range(20)]
    ax = svmith.plot_explanation((values, np.array([0, 7.0]), names), 1, Figure().subplots())
    bars = ax.patches
    assert [bar.get_width() for bar in bars] == [*values[1, :5:-1], values[1, :6].sum()]
    assert bars[0].get_x() == 7
    assert bars[-1].get_x() + bars[-1].get_width() == 7 + values[1].sum()
    assert [x.get_text() for x in ax.get_yticklabels()][::14] == [r"\$19\$", "6 others"]
