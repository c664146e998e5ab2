"""Text columns and wide sparse rows in the Auto estimators and the command."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from command import output
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score

import svmith
from svmith import AutoSVC, AutoSVR, LinearSVC

TOPICS = ["refund", "broken", "delivery", "password"]


def messages(n_rows=500, n_classes=2, seed=0):
    """Nine in ten messages name their topic, among made-up words, a rare name and a number."""
    random = np.random.default_rng(seed)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    common = ["".join(x) for x in np.random.default_rng(0).choice(letters, (300, 5))]
    y = random.integers(n_classes, size=n_rows)
    texts = []
    for code in y:
        words = [*random.choice(common, 8), "".join(random.choice(letters, 9)).title()]
        words += [f"0{random.integers(10**9, 10**10)}"] + [TOPICS[code]] * (random.random() < 0.9)
        texts.append(" ".join(random.permutation(words)))
    return pd.DataFrame({"body": texts}), y


def used_columns(model):
    return [model.feature_names_in_[at] for at in np.unique(model.plan_.sources)]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_text_alone_is_learned_scored_and_explained(n_classes):
    model = AutoSVC().fit(*messages(n_classes=n_classes))
    X, y = messages(1500, n_classes, seed=1)
    best = 0.9 + 0.1 / n_classes
    assert model.score(X, y) > best - 0.03
    assert model.cv_score_ == pytest.approx(model.score(X, y), abs=0.04)
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.04)
    assert [x["words"][0] for x in model.top_words_] == TOPICS[:n_classes]
    assert model.findings_ == []
    assert len(model.predict(pd.DataFrame({"body": [None, "", "名前", 7]}))) == 4


def test_text_and_numbers_add_up_in_a_regression():
    X, _ = messages(800)
    X["size"] = np.random.default_rng(0).normal(50, 10, len(X))
    y = 1e4 + 20 * X["body"].str.contains("refund") + X["size"]
    model = AutoSVR().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.9
    assert used_columns(model) == ["body", "size"]
    assert model.feature_importances_[0] == pytest.approx(0.5, abs=0.12)  # both vary by 10
    assert {x["label"]: x["words"][0] for x in model.top_words_}["higher"] == "refund"


def test_only_text_that_gains_is_required(tmp_path):
    X, y = messages()
    X["name"] = messages(seed=5)[0]["body"]
    assert used_columns(AutoSVC().fit(X, y)) == ["body"]
    X["size"] = y + np.random.default_rng(0).normal(0, 0.6, len(y))
    model = AutoSVC().fit(X[["name", "size"]], y)
    assert used_columns(model) == ["size"]
    assert model.top_words_ == []
    assert model.score(X[["size"]], y) > 0.7
    svmith.export(model, tmp_path / "model.onnx")


def test_a_second_text_is_added_if_it_gains():
    (first, a), (second, b) = messages(900), messages(900, seed=1)
    X = first.assign(title=second["body"])
    assert used_columns(AutoSVC().fit(X, 2 * a + b)) == ["body", "title"]


def test_row_order_threads_and_copies_change_nothing():
    X, y = messages(300, 4)
    counts = 1 + np.arange(len(y)) % 2
    expected = AutoSVC(n_jobs=1).fit(X, y, counts).predict_proba(X)
    rows = np.random.default_rng(0).permutation(np.arange(len(y)).repeat(counts))
    assert_array_equal(AutoSVC(n_jobs=2).fit(X.iloc[rows], y[rows]).predict_proba(X), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"max_time": 1e-3},
        {"cv": 2},
        {"loss": "hinge", "C": 2.0},
        {"class_weight": "balanced"},
        {"max_centers": 5},
        {"denoise": True},
        {"scale": "learned"},
    ],
    ids=str,
)
def test_the_options_apply_to_text(options):
    X, y = messages(300, 3)
    y[0] = 9  # a class that some folds lack
    model = AutoSVC(**options).fit(X, y)
    assert model.score(*messages(300, 3, seed=1)) > 0.8
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("rows", [np.arange(200).repeat(2), np.arange(600).clip(0, 199)])
def test_repeated_sentences_are_still_text(rows):
    X, y = messages(200)
    model = AutoSVC().fit(X.iloc[rows], y[rows])
    assert model.plan_.texts
    assert model.score(*messages(seed=1)) > 0.85


def test_a_fixed_kernel_says_why_text_is_not_enough():
    with pytest.raises(ValueError, match="may choose the linear kernel"):
        AutoSVC(kernel="rbf").fit(*messages(50))


def test_the_model_file_holds_no_rare_token_and_is_checked(tmp_path):
    X, y = messages()
    X.loc[:4, "body"] += " Zebediah"
    model = AutoSVC().fit(X, y)
    svmith.save(model, path := tmp_path / "model.svmith")
    assert_array_equal(svmith.load(path).predict_proba(X), model.predict_proba(X))
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"").lower()
    tokens = X["body"].str.lower().str.split().explode().value_counts()
    assert b"refund" in content
    assert not [x for x in tokens.index[tokens <= 5] if len(x) > 5 and x.encode() in content]

    (encoder,) = model.plan_.texts
    model.plan_ = replace(model.plan_, texts=[replace(encoder, buckets=encoder.buckets + 2**24)])
    svmith.save(model, path)
    with pytest.raises(ValueError, match="out of range"):
        svmith.load(path)


@pytest.mark.parametrize("name", ["model.onnx", "model.libsvm"])
def test_an_export_is_refused_with_the_cause(name, tmp_path):
    with pytest.raises(ValueError, match="n-grams of the text in 'body'"):
        svmith.export(AutoSVC().fit(*messages(100)), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_wide_sparse_rows_get_a_function_for_each_class():
    X, y = messages(600, 4)
    X = TfidfVectorizer().fit_transform(X["body"])
    model = AutoSVC().fit(X, y)
    assert isinstance(model.best_estimator_, LinearSVC)
    assert model.cv_score_ > cross_val_score(LinearSVC(), X, y).mean() - 0.02


@pytest.mark.slow
@pytest.mark.parametrize("has_numbers", [False, True])
def test_the_commands_take_text(has_numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = messages(300)
    X = X.assign(size=np.sin(y + np.arange(300))) if has_numbers else X
    X.assign(topic=np.array(TOPICS)[y]).to_csv("mail.csv", index=False)
    assert "No faults" in output("check", "mail.csv", "--report", "check.html")
    fitted = output("fit", "mail.csv", "--report", "fit.html")
    assert "refund in body: refund" in fitted
    assert "overrule" not in fitted
    assert "The words that count most" in (tmp_path / "fit.html").read_text()
    scored = output("evaluate", "mail.svmith", "mail.csv", "--json", "--report", "scores.html")
    assert json.loads(scored)["accuracy"] > 0.9
    (tmp_path / "new.csv").write_text("size,body\n0,my refund please\n0,it is broken\n")
    lines = output("predict", "mail.svmith", "new.csv").splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == TOPICS[:2]
