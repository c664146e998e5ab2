import inspect
import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import KFold

import svmith
from svmith.estimators.base import model_of
from svmith.estimators.stored.schema import ESTIMATORS, RECORDS, stored_class
from svmith.formats.model_file import archive as model_file

X, y = load_iris(return_X_y=True)
METHODS = ("predict", "decision_function", "predict_proba", "transform")


def round_trip(model, tmp_path):
    svmith.save(model, tmp_path / "m.svmith")
    return svmith.load(tmp_path / "m.svmith")


def assert_same_answers(a, b, rows):
    assert type(a) is type(b)
    methods = [name for name in METHODS if hasattr(a, name)]
    assert methods
    for name in methods:
        assert_array_equal(getattr(a, name)(rows), getattr(b, name)(rows))


def public_estimators():
    return [name for name in svmith.__all__ if hasattr(getattr(svmith, name), "get_params")]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.svmith"
    svmith.save(svmith.SVC(probability=True).fit(sparse.csr_array(X), y), path)
    return path


def rewritten(saved, tmp_path, change):
    """A sound archive whose header and members `change` has edited."""
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members.pop("header.json"))
    change(header, members)
    with zipfile.ZipFile(tmp_path / "edited", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in ({"header.json": json.dumps(header)} | members).items():
            archive.writestr(name, content)
    return tmp_path / "edited"


def change_array(kind, field, function):
    def change(header, members):
        entry = next(x for x in header["objects"] if x["type"] == kind)
        name, stream = f"{entry['fields'][field]['array']}.npy", io.BytesIO()
        np.save(stream, function(np.load(io.BytesIO(members[name]))))
        members[name] = stream.getvalue()

    return change


def test_every_public_estimator_is_listed():
    assert set(ESTIMATORS) == {*public_estimators(), "FittedPipeline"}


@pytest.mark.parametrize("name", public_estimators())
def test_every_estimator_answers_the_same_after_loading(name, tmp_path):
    model = getattr(svmith, name)().fit(X[::2], y[::2])
    loaded = round_trip(model, tmp_path)
    assert_same_answers(model, loaded, X)
    assert repr(clone(loaded)) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    pickled = pickle.dumps(model)
    assert_same_answers(model, pickle.loads(pickled), X)
    assert not [home for home in (b"svmith.kernels", b"svmith.training") if home in pickled]


@pytest.mark.parametrize("name", RECORDS)
def test_the_schema_lists_every_field_of_a_record(name):
    parameters = set(inspect.signature(stored_class(name)).parameters) - {"report"}
    assert parameters == set(RECORDS[name].attributes.values())


class Subclass(svmith.SVC):
    pass


def test_a_subclass_is_pickled_with_its_own_attributes():
    model = Subclass().fit(X, y)
    model._note = "kept"
    loaded = pickle.loads(pickle.dumps(model))
    assert_same_answers(model, loaded, X)
    assert loaded._note == "kept"


def test_a_pickle_of_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade svmith"):
        svmith.SVC().__setstate__(svmith.SVC().__getstate__() | {"svmith format": 99})


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csr_array])
def test_kernels_and_containers(kernel, container, tmp_path):
    rows = container(X - X.mean(axis=0))
    model = svmith.SVC(kernel=kernel, probability=True, class_weight={0: 2.0}).fit(rows, y)
    loaded = round_trip(model, tmp_path)
    assert_same_answers(model, loaded, rows)
    assert type(loaded.support_vectors_) is type(model.support_vectors_)
    assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize("n_rows", [100, 150])
@pytest.mark.parametrize("settings", [{"max_centers": 6}, {"D": 1.0}])
def test_small_models_of_two_or_more_classes(n_rows, settings, tmp_path):
    model = svmith.SparseSVC(**settings).fit(X[:n_rows], y[:n_rows])
    assert_same_answers(model, round_trip(model, tmp_path), X)


def test_a_splitter_is_kept_and_a_scorer_is_described(tmp_path):
    folds = KFold(3, shuffle=True, random_state=1)
    model = svmith.SVCCV(Cs=[1, 4], gammas=[0.5], cv=folds, scoring=make_scorer(accuracy_score))
    loaded = round_trip(model.fit(X, y), tmp_path)
    assert repr(loaded.cv) == repr(folds)
    assert loaded.scoring.startswith("<not saved: make_scorer(accuracy_score")
    assert pd.DataFrame(loaded.cv_results_).equals(pd.DataFrame(model.cv_results_))


def test_precomputed_kernel(tmp_path):
    model = svmith.SVC(kernel="precomputed").fit(X @ X.T, y)
    assert_same_answers(model, round_trip(model, tmp_path), X @ X.T)


@pytest.mark.parametrize(
    "labels",
    [["007", "é", "猫"], [1.0, 2.0, 5.0], [False, True, True], np.arange(3).astype("M8[D]")],
)
def test_labels_and_names_keep_their_types(labels, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcé"))
    model = svmith.SVC().fit(frame, pd.Series(labels)[y])
    loaded = round_trip(model, tmp_path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert_same_answers(model, loaded, frame)


def test_shared_arrays_are_stored_once_and_numpy_opens_the_file(saved):
    loaded = svmith.load(saved)
    assert loaded.support_vectors_ is model_of(loaded).expansion.centers
    with np.load(saved, allow_pickle=False) as archive:
        shapes = [archive[name].shape for name in archive.files if name != "header.json"]
    assert shapes.count(loaded.support_vectors_.data.shape) == 2  # the values and their columns


def test_equal_models_give_equal_bytes(saved, tmp_path):
    svmith.save(svmith.load(saved), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_random_state_goes_on_where_it_was(tmp_path):
    model = svmith.SVC(probability=True, random_state=np.random.RandomState(3)).fit(X, y)
    assert round_trip(model, tmp_path).random_state.rand() == model.random_state.rand()


def test_refusals_leave_an_earlier_file_alone(tmp_path):
    path = tmp_path / "m"
    path.write_text("earlier")
    for model, words in [
        (svmith.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), "kernel holds a callable"),
        (svmith.SVC(), "not fitted"),
        (type("SVC", (svmith.SVC,), {})().fit(X, y), "one of svmith's estimators"),
    ]:
        with pytest.raises(ValueError, match=words):
            svmith.save(model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1])])
def test_other_files_are_named_as_such(content, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match="is not a svmith model"):
        svmith.load(tmp_path / "m")


@given(share=st.floats(0, 0.999), flip=st.integers(0, 255))
def test_a_cut_or_flipped_file_is_refused_or_unchanged(saved, share, flip):
    content, path = bytearray(saved.read_bytes()), saved.with_name("damaged")
    at = int(share * len(content))
    content[at] ^= flip
    path.write_bytes(content if flip else content[:at])
    try:
        loaded = svmith.load(path)
    except ValueError as error:
        assert "damaged" in str(error)  # noqa: PT017
    else:
        assert_same_answers(svmith.load(saved), loaded, X)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda h, m: h.update(version=99), "Upgrade svmith"),
        (lambda h, m: h["objects"][-1].update(type="Path"), "unknown type"),
        (lambda h, m: h["objects"][-1]["fields"].update(predict=1), "cannot hold 'predict'"),
        (lambda h, m: h["objects"][-1]["fields"].update(n_features_in_=9), "wrong width"),
        (lambda h, m: h["objects"][-1]["fields"].pop("model"), "damaged"),
        (lambda h, m: m.update({"0.npy": m["0.npy"] + bytes(800)}), "declares the shape"),
        (lambda h, m: m.pop("1.npy"), "damaged"),
        (change_array("SVC", "classes_", lambda a: np.arange(9)), "does not fit"),
        (change_array("SVC", "classes_", lambda a: a.astype(object)), "neither numbers nor text"),
        (change_array("Calibration", "slope", lambda a: a[:1]), "does not fit"),
        (change_array("KernelExpansion", "intercept", lambda a: a[:2]), "does not fit"),
        (change_array("KernelExpansion", "intercept", lambda a: a * np.nan), "NaN"),
        (change_array("KernelExpansion", "intercept", lambda a: a.astype("f4")), "float64"),
        (change_array("csr_array", "indices", lambda a: a + 10**6), "out of range"),
        (change_array("csr_array", "indices", lambda a: a * 0), "repeated"),
        (change_array("csr_array", "indptr", lambda a: a[::-1]), "pointers"),
    ],
)
def test_parts_that_disagree_are_refused(saved, tmp_path, change, words):
    with pytest.raises(ValueError, match=words):
        svmith.load(rewritten(saved, tmp_path, change))


def test_the_limit_on_unpacking_never_refuses_what_save_wrote(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_PACKED_ARRAYS", 100)
    padded = rewritten(saved, tmp_path, lambda h, m: m.update({"0.npy": bytes(10**6)}))
    with pytest.raises(ValueError, match="past the limit"):
        svmith.load(padded)
    model = svmith.SVC().fit(np.pad(X, [(0, 0), (0, 500)]), y)
    assert_array_equal(round_trip(model, tmp_path).support_vectors_, model.support_vectors_)
