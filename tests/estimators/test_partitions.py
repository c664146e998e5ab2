"""Fits and predictions on Dask collections, with Dask's local scheduler and so no cluster."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing, svm
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import svmith
from svmith import SVC, ColumnScaler, SparseSVC, SparseSVR
from svmith.data.blocks import RowBlocks
from svmith.estimators.dask.rows import PartitionedRows
from svmith.training import partitioned

X, y = make_blobs(1500, 3, centers=4, cluster_std=2.5, random_state=0)
NAMES = np.array(["ash", "elm", "fir", "oak"], object)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(tree=NAMES[y])
METHODS = "predict predict_proba predict_log_proba decision_function score_samples log_scores"


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    """Few rows then take the add-back loop through all of its stages."""
    monkeypatch.setattr(partitioned, "_FIRST_ROWS", 40)
    monkeypatch.setattr(partitioned, "_FIRST_CLASS_ROWS", 20)
    with dask.config.set(scheduler="synchronous"):
        yield


def chunked(values, rows=400):
    return da.from_array(values, (rows, 2)[: values.ndim])


def test_the_exact_fit_satisfies_kkt_on_every_row():
    signs, C, gamma = np.where(y == 1, 1, -1), 3.0, 0.05
    model = SVC(C=C, gamma=gamma).fit(chunked(X), chunked(signs, 700))
    coef = np.zeros(len(X))
    coef[model.support_] = model.dual_coef_[0]
    gradient, alpha = signs - rbf_kernel(X, gamma=gamma) @ coef, signs * coef
    can_rise = np.where(signs > 0, alpha < C, alpha > 0)
    can_fall = np.where(signs > 0, alpha > 0, alpha < C)
    assert gradient[can_rise].max() - gradient[can_fall].min() <= model.tol
    assert 0 <= alpha.min() <= alpha.max() <= C
    assert coef.sum() == pytest.approx(0, abs=1e-9)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert model.shape_fit_ == X.shape


@settings(max_examples=6)
@given(
    kernel=st.sampled_from(["rbf", "linear", "poly"]),
    class_weight=st.sampled_from([None, "balanced", {0: 3.0}]),
    rows=st.integers(100, 700),
    k=st.integers(2, 4),
)
def test_the_exact_fit_equals_scikit_learns_on_rows_sorted_by_class(kernel, class_weight, rows, k):
    order = np.argsort(y[:700] % k)
    A, b = X[order] / 5, y[order] % k
    options = {"kernel": kernel, "class_weight": class_weight, "decision_function_shape": "ovo"}
    model = SVC(tol=1e-6, **options).fit(chunked(A, rows), b)
    expected = svm.SVC(tol=1e-6, **options).fit(A, b)
    assert_allclose(model.decision_function(A), expected.decision_function(A), atol=2e-3)


def test_a_frame_with_names_weights_gaps_in_its_partitions_and_a_rare_class():
    frame = FRAME.assign(w=np.random.default_rng(0).integers(0, 3, len(X)))
    frame.loc[[7, 1400], ["tree", "w"]] = "yew", 1
    frame.loc[300:599, "w"] = -1
    lazy = dd.from_pandas(frame, 5)
    lazy, frame = (rows[rows.w >= 0] for rows in (lazy, frame))
    model = SVC(decision_function_shape="ovo", class_weight={"elm": 0}, tol=1e-5)
    expected = clone(model).fit(frame[list("abc")], frame.tree, frame.w)
    for arguments in [(lazy, "tree", "w"), (lazy[list("abc")], lazy.tree, frame.w.to_numpy())]:
        model.fit(*arguments)
        assert_array_equal(model.classes_, ["ash", "fir", "oak", "yew"])
        assert_array_equal(model.feature_names_in_, list("abc"))
        rows = FRAME[list("abc")]
        assert_allclose(model.decision_function(rows), expected.decision_function(rows), atol=1e-3)


@pytest.mark.parametrize("model", [SVC(tol=1e-5), SparseSVC(D=20.0, n_candidates=60)])
def test_sparse_chunks(model):
    rows = sparse.csr_matrix(X.clip(0))
    lazy = da.from_array(rows, (400, -1), asarray=False)
    found, expected = clone(model).fit(lazy, y % 2), clone(model).fit(rows, y % 2)
    assert_allclose(found.decision_function(lazy), expected.decision_function(rows), atol=1e-3)


def test_probabilities_are_calibrated_for_all_rows_not_for_the_working_set(monkeypatch):
    monkeypatch.setattr(partitioned, "_FIRST_ROWS", 500)
    found = SVC(probability=True).fit(chunked(X), y).predict_proba(X)
    expected = SVC(probability=True).fit(X, y).predict_proba(X)
    assert log_loss(y, found) == pytest.approx(log_loss(y, expected), rel=0.06)


def test_a_fit_that_runs_out_of_time_says_so():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=1e-6).fit(chunked(X), y)
    assert model.fit_status_ == 1


def test_support_vectors_beyond_this_machine_are_refused(monkeypatch):
    monkeypatch.setattr(partitioned, "_COPIES", 1e15)
    with pytest.raises(MemoryError, match="Use SparseSVC"):
        SVC().fit(chunked(X), y)


@settings(max_examples=10)
@given(size=st.integers(8, 400), copies=st.integers(1, 30), rows=st.integers(200, 1500))
def test_a_sample_does_not_depend_on_the_partitions(size, copies, rows):
    picks = np.arange(len(X)) % (len(X) // copies)
    A, b = X[picks], np.where(picks % 50, y[picks], 4)
    expected, complete = RowBlocks(A, b, np.ones(len(b)), 5).sample(size, 3)
    found = PartitionedRows(SparseSVC(), chunked(A, rows), b, None, labels=True).sample(size, 3)
    assert found[1] == complete
    for name in ("X", "targets", "weights", "numbers"):
        assert_array_equal(getattr(found[0], name), getattr(expected, name))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (SparseSVC(max_centers=8, class_weight="balanced"), y),
        (SparseSVC(D=30.0, n_candidates=80), y),
        (SparseSVR(max_centers=8), np.sin(X[:, 0] / 3)),
    ],
)
def test_small_models_equal_those_from_memory(model, target, monkeypatch):
    monkeypatch.setattr("svmith.training.reduced_set.fit._LEAST_SAMPLE", 512)
    found, expected = clone(model).fit(chunked(X), chunked(target)), clone(model).fit(X, target)
    assert_array_equal(found.support_, expected.support_)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-5)
    method = "decision_function" if hasattr(model, "D") else "predict"
    assert_allclose(getattr(found, method)(X), getattr(expected, method)(X), atol=1e-3)


@pytest.mark.parametrize(
    ("method", "oracle"),
    [
        ("standard", preprocessing.StandardScaler()),
        ("unit", preprocessing.MinMaxScaler()),
        ("symmetric", preprocessing.MinMaxScaler((-1, 1))),
        ("meanabs", svmith.MeanAbsScaler()),
    ],
)
def test_scalers_count_a_weight_as_copies(method, oracle):
    weights = np.random.default_rng(0).integers(0, 3, len(X)) * (np.arange(len(X)) >= 400)
    scaler = ColumnScaler(method).fit(chunked(X + 1e6), sample_weight=weights)
    expected = oracle.fit(X.repeat(weights, axis=0)).transform(X)
    scaled = scaler.transform(chunked(X + 1e6))
    assert_allclose(scaled.compute(), expected, atol=1e-8)
    assert_allclose(scaler.inverse_transform(scaled).compute(), X + 1e6)


def test_a_parquet_folder_and_a_pipeline(tmp_path):
    dd.from_pandas(FRAME, 4).to_parquet(tmp_path / "trees")
    rows, model = FRAME[list("abc")], SparseSVC(max_centers=8)
    expected = clone(model).fit(rows, FRAME.tree).predict(rows)
    svmith.save(model.fit(tmp_path / "trees", "tree"), tmp_path / "m.svmith")
    found = svmith.load(tmp_path / "m.svmith").predict(tmp_path / "trees")
    assert_array_equal(found.compute(), expected)
    assert_allclose(svmith.MeanAbsScaler().fit(tmp_path / "trees", "tree").mean_, X.mean(axis=0))
    lazy = dd.read_parquet(tmp_path / "trees")
    pipeline = make_pipeline(ColumnScaler(), SVC(tol=1e-5)).fit(lazy[list("abc")], lazy.tree)
    expected = clone(pipeline).fit(rows, FRAME.tree).score(rows, FRAME.tree)
    assert pipeline.score(lazy[list("abc")], lazy.tree) == expected


def refuse(*_, **__):
    raise AssertionError("Something was computed.")


def small(name):
    quick = {"probability": True, "max_centers": 6, "gammas": [0.05], "Cs": [1.0], "cv": 2}
    if name.startswith("Auto"):
        quick = {"kernel": "rbf", "scale": "standard", "C": 1.0, "gamma": 0.3, "cv": 2}
    model = getattr(svmith, name)()
    return model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params().keys()})


@pytest.mark.parametrize(
    "name", [n for n in svmith.__all__ if hasattr(getattr(svmith, n), "predict")]
)
def test_every_model_predicts_lazily(name):
    rows = FRAME[list("abc")][:120].set_index(np.arange(120) * 2)
    target = X[:120, 0] if "SVR" in name else NAMES[y[:120]]
    frame = dd.from_pandas(rows, 3)
    array = da.from_array(rows.to_numpy(), ((50, 0, 70), (2, 1)))
    for plain, lazy in [(rows, frame), (rows.to_numpy(), array)]:
        model = small(name).fit(plain, target)
        for method in [getattr(model, m) for m in METHODS.split() if hasattr(model, m)]:
            with dask.config.set(scheduler=refuse):
                answer = method(lazy)
            found, expected = answer.compute(), method(plain)
            assert answer.shape[1:] == expected.shape[1:]
            assert found.shape == expected.shape
            (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(found, expected)
            if lazy is frame:
                assert found.index.equals(rows.index)


def test_other_estimators_gather_the_rows_and_text_labels_can_be_written(tmp_path):
    lazy = dd.from_pandas(FRAME[:200], 2)
    rows = lazy[list("abc")]
    model = svmith.PNNClassifier().fit(rows, lazy.tree)
    lazy.assign(guess=model.predict(rows)).to_parquet(tmp_path)
    expected = svmith.PNNClassifier().fit(X[:200], FRAME.tree[:200]).predict(X[:200])
    assert_array_equal(pd.read_parquet(tmp_path).guess, expected)


def test_the_column_scaler_follows_scikit_learns_rules():
    assert all(r["status"] != "failed" for r in check_estimator(ColumnScaler(), on_skip=None))


def test_a_lazy_answer_outlives_a_later_fit():
    model = SVC(decision_function_shape="ovo").fit(X, y)
    lazy, expected = model.decision_function(chunked(X)), model.decision_function(X)
    model.fit(X, y % 2)
    assert lazy.shape == expected.shape
    assert_allclose(lazy.compute(), expected)


def test_bad_input_is_named(tmp_path):
    lazy, gaps = dd.from_pandas(FRAME, 3), X.copy()
    gaps[900, 1] = np.nan
    turned = lazy.tree.map_partitions(lambda part: part[::-1])
    drawn = chunked(X).map_blocks(np.random.default_rng(0).permutation, dtype=float)
    for message, arguments in {
        "NaN or infinity in partition 2": (chunked(gaps), y),
        "1500 rows, but y has 1499": (chunked(X), y[1:]),
        "not numbers: 'tree'": (lazy, y),
        "'kind' is no column of X": (lazy, "kind"),
        "continuous": (chunked(X), X[:, 0]),
        "only 1 class": (chunked(X), y * 0),
        "y holds NaN": (chunked(X), np.where(y, NAMES[y], None)),
        "y is None": (chunked(X), None),
        "Every sample weight": (chunked(X), y, 0),
        "another order": (lazy[list("abc")], turned),
        "changed between two passes": (drawn, y),
        "1 dimensions": (chunked(X[:, 0]), y),
        r"shape \(0, 3\)": (lazy[lazy.a > 1e9], "tree"),
        "Parquet": (tmp_path, "tree"),
    }.items():
        with pytest.raises(ValueError, match=message):
            SVC().fit(*arguments)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        SparseSVC().fit(tmp_path / "nothing", "tree")
    with pytest.raises(ValueError, match="needs all rows on one machine"):
        SVC(kernel="precomputed").fit(chunked(X), y)
    with pytest.raises(NotFittedError):
        SVC().predict(lazy)
    with pytest.raises(ValueError, match="X has 2 features"):
        SVC().fit(X, y).predict(chunked(X[:, :2]))
