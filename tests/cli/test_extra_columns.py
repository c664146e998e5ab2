import io
import json

import numpy as np
import pandas as pd
import pytest
from command import FIXED, output, plants, refusal, written
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

import svmith
from svmith.cli.jobs import predictor

PLANTS = plants()
ODD = PLANTS.drop(columns="kind").assign(height=PLANTS["height"].mask(PLANTS.index < 4, 30))
IS_ODD = (PLANTS.index < 4) | (PLANTS.index == 50)


@pytest.fixture(autouse=True)
def _in_small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(predictor, "BLOCK_ROWS", 64)
    monkeypatch.chdir(tmp_path)


def predicted(*flags):
    return pd.read_csv(io.StringIO(output("predict", "rows.svmith", "rows.csv", *flags)))


def test_intervals_and_reasons_are_those_of_python():
    output("fit", written(PLANTS, "rows.csv"), "--target", "height", *FIXED)
    table, model = predicted("--interval", 0.8, "--explain"), svmith.load("rows.svmith")
    assert_allclose(table[["lower", "upper"]], model.predict_interval(PLANTS, 0.8))
    values, _, names = svmith.explain(model, PLANTS)
    order = np.argsort(-abs(values), axis=1)[:, :3]
    assert (table.filter(like="reason_") == np.array(names)[order]).all(axis=None)
    assert_allclose(table.filter(like="share_"), np.take_along_axis(values, order, axis=1))


def test_a_classifier_has_reasons_but_no_intervals():
    output("fit", written(PLANTS, "rows.csv"), "--ignore", "noise", *FIXED)
    table = predicted("--explain")
    assert (table["reason_1"] == "height").mean() > 0.9
    assert table["reason_3"].isna().all()  # the id has no share
    assert "no prediction intervals" in refusal(
        "predict", "rows.svmith", "rows.csv", "--interval", 0.9
    )


def test_outliers_are_ranked_flagged_and_explained_without_a_target():
    said = output("fit", written(ODD, "rows.csv"), "--task", "outliers", "--contamination", 0.04)
    assert "Target" not in said
    assert "the most unusual 4% of these rows" in said
    table = predicted("--explain")
    expected = svmith.AutoOneClassSVM(contamination=0.04).fit(ODD).decision_function(ODD)
    assert_allclose(table["outlier_score"], -expected, atol=1e-6)
    assert (table["prediction"] == np.sign(expected)).all()
    assert set(table["outlier_score"].nlargest(4).index) == {0, 1, 2, 3}
    assert (table["reason_1"][:4] == "height").all()
    assert (table["share_1"][:4] > 0).all()


@pytest.mark.parametrize("labels", [(0, 1), (1, -1), ("fine", "fraud"), (False, True)])
@pytest.mark.parametrize("is_named", [False, True])
def test_evaluate_gives_the_auc(labels, is_named):
    labeled = ODD.assign(label=np.array(labels)[IS_ODD.astype(int)])
    flags = ["--target", "label"] * is_named
    output("fit", written(labeled if is_named else ODD, "rows.csv"), "--task", "outliers", *flags)
    record = json.loads(output("evaluate", "rows.svmith", written(labeled, "new.csv"), "--json"))
    model = svmith.load("rows.svmith")
    assert "label" not in model.feature_names_in_
    assert record["roc_auc"] == pytest.approx(roc_auc_score(IS_ODD, -model.decision_function(ODD)))
    flagged = model.predict(ODD) < 0
    counts = [IS_ODD.sum(), flagged.sum(), (flagged & IS_ODD).sum()]
    assert [record[key] for key in ("outliers", "flagged", "found")] == counts
    assert "ROC AUC on 150 rows" in output("evaluate", "rows.svmith", "new.csv")


def test_the_labels_of_libsvm_text_are_set_aside():
    dump_svmlight_file(ODD[["height", "noise"]].fillna(0), PLANTS.index < 4, "rows.svm")
    assert json.loads(output("fit", "rows.svm", "--task", "outliers", "--json"))["features"] == 2
    assert json.loads(output("evaluate", "rows.svmith", "rows.svm", "--json"))["roc_auc"] == 1


def test_what_does_not_suit_outliers_is_refused():
    written(ODD, "rows.csv")
    for flags in (["--C", 1], ["--folds", 3], ["--group", "soil"], ["--report", "r.html"]):
        message = refusal("fit", "rows.csv", "--task", "outliers", *flags)
        assert f"{flags[0]} does not apply" in message
    assert "--contamination does not apply" in refusal("fit", "rows.csv", "--contamination", 0.1)
    output("fit", "rows.csv", "--task", "outliers")
    assert "with --target" in refusal("evaluate", "rows.svmith", "rows.csv")
    assert "need one label each" in refusal("evaluate", "rows.svmith", written(PLANTS, "new.csv"))
