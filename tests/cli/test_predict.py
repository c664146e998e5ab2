import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from command import FIXED, output, plants, refusal, run, written
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_iris

import svmith
from svmith.cli.jobs import predictor

NEW = plants(90, seed=1)


def fit(folder, frame, *flags, **options):
    output(
        "fit", written(frame, folder / "train.csv", **options), "-o", folder / "m", *FIXED, *flags
    )
    return folder / "m"


def predicted(*arguments):
    return pd.read_csv(io.StringIO(output("predict", *arguments)), dtype=str)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("fit"), plants())


@pytest.fixture
def new(tmp_path):
    return written(NEW, tmp_path / "new.csv")


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(predictor, "BLOCK_ROWS", 32)


def test_labels_and_ids_come_back_as_typed_and_in_order(model, new):
    table, loaded = predicted(model, new, "--keep", "Plant_ID", "--proba"), svmith.load(model)
    assert table.columns.tolist()[:3] == ["plant_id", "prediction", "probability_+1"]
    assert table["plant_id"].tolist() == NEW["plant_id"].tolist()
    assert table["prediction"].tolist() == loaded.predict(NEW).tolist()
    assert set(table["prediction"]) == {"007", "+1", "érable"}
    assert_allclose(table.iloc[:, 2:].astype(float), loaded.predict_proba(NEW), atol=1e-9)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (NEW[["soil", "noise", "height"]].rename(columns=str.upper), {}),
        (NEW.assign(extra="x"), {"sep": ";", "decimal": ",", "encoding": "utf-16"}),
        (NEW, {"header": False}),
        (NEW.drop(columns="kind"), {"header": False}),
    ],
)
def test_other_layouts_give_the_same_predictions(model, new, frame, options):
    expected = output("predict", model, new)
    assert output("predict", model, written(frame, new, **options)) == expected


def test_columns_do_not_shift_when_a_headerless_file_lacks_its_target(tmp_path, new):
    order = ["kind", "height", "noise", "soil"]
    model = fit(tmp_path, plants()[order], "--target", 1, "--ignore", 4, header=False)
    whole = predicted(model, written(NEW[order], new, header=False))
    assert (whole["prediction"] == NEW["kind"]).mean() > 0.8
    assert whole.equals(predicted(model, written(NEW[order[1:]], new, header=False)))
    assert "expects the 4" in refusal("predict", model, written(NEW[order[1:2]], new, header=False))


def test_standard_input(model, new, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(new.read_bytes())))
    assert output("predict", model, "-") == output("predict", model, new)


def test_a_failure_in_a_late_block_leaves_the_old_output(model, new, tmp_path):
    written(NEW.assign(height=[*NEW["height"][:-1], np.inf]), new)
    (out := tmp_path / "out.csv").write_text("old")
    assert "infinite value in row 90" in refusal("predict", model, new, "-o", out)
    assert out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [new, out]


def test_refusals(model, new):
    assert "an input" in refusal("predict", model, new, "-o", new)
    assert "an input" in refusal("predict", model, new, "-o", model)
    assert "model comes before the data" in refusal("predict", new, model)
    assert "'height'" in refusal("predict", model, written(NEW.drop(columns="height"), new))
    assert "no column 'kind'" in refusal("evaluate", model, written(NEW.iloc[:, :-1], new))
    assert "knows only" in refusal("evaluate", model, written(NEW.assign(kind="oak"), new))


def test_class_scores_agree_with_scikit_learn(model, new):
    scores, loaded = json.loads(output("evaluate", model, new, "--json")), svmith.load(model)
    y, guesses, shares = NEW["kind"].tolist(), loaded.predict(NEW), loaded.predict_proba(NEW)
    expected = {
        "rows": 90,
        "accuracy": metrics.accuracy_score(y, guesses),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses),
        "log_loss": metrics.log_loss(y, shares),
        "roc_auc": metrics.roc_auc_score(y, shares, multi_class="ovr"),
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores["confusion"] == metrics.confusion_matrix(y, guesses).tolist()
    assert_allclose(
        [x["f1"] for x in scores["classes"]], metrics.f1_score(y, guesses, average=None)
    )


def test_unknown_labels_count_as_wrong_and_gaps_are_left_out(model, new):
    hits = (svmith.load(model).predict(NEW) == NEW["kind"])[5:].sum()
    written(NEW.assign(kind=[None] * 2 + ["oak"] * 3 + NEW["kind"].tolist()[5:]), new)
    scores = json.loads(output("evaluate", model, new, "--json"))
    assert (scores["rows"], scores["rows_without_target"]) == (88, 2)
    assert (scores["accuracy"], scores["unknown_classes"]) == (hits / 88, ["oak"])


def test_regression_scores_agree_with_scikit_learn(tmp_path, new):
    model = fit(tmp_path, plants(), "--target", "height")
    scores = json.loads(output("evaluate", model, new, "--json"))
    values = predicted(model, new)["prediction"].astype(float)
    assert scores["r2"] == pytest.approx(metrics.r2_score(NEW["height"], values))
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(NEW["height"], values))
    assert "does not classify" in refusal("predict", model, new, "--proba")


@pytest.mark.parametrize("kind", ["SVC", "AutoSVC"])
@pytest.mark.parametrize("named", [False, True])
def test_models_saved_from_python(kind, named, tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = getattr(svmith, kind)(C=1, gamma=0.5).fit(X if named else X.to_numpy(), y)
    svmith.save(model, path := tmp_path / "m")
    expected = model.predict(X if named else X.to_numpy())
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"), zero_based=False)
    table = X.assign(species=y)
    for data in (
        written(table.iloc[:, ::-1] if named else table, tmp_path / "a.csv"),
        written(table, tmp_path / "b.csv", header=False),
        tmp_path / "a.svm",
    ):
        assert predicted(path, data)["prediction"].astype(int).tolist() == expected.tolist()
        scores = json.loads(output("evaluate", path, data, "--json"))
        assert scores["accuracy"] == np.mean(expected == y)


def test_a_blank_line_in_one_column_gets_its_prediction(tmp_path):
    model, rows = tmp_path / "model.svmith", tmp_path / "rows.csv"
    output("fit", written(plants()[["height", "kind"]], tmp_path / "t.csv"), "-o", model, *FIXED)
    rows.write_text("height\n0\n\n4\n")
    assert output("predict", model, rows).split() == ["prediction", "007", "+1", "érable"]


@pytest.fixture(scope="module")
def damage_model(tmp_path_factory):
    kinds = np.resize(["total", "minor", "minor", "NA"], 150)
    frame = plants().assign(soil=kinds, height=plants()["height"].map("{} m".format))
    return fit(tmp_path_factory.mktemp("damage"), frame[["soil", "height", "noise", "kind"]])


@pytest.mark.parametrize("header", ["soil,height,noise\n", ""])
@pytest.mark.parametrize("odd", [",-,-", ",,", "NA,NA,NA", "total,2,1", "minor,,", ",,0.5"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_every_row_gets_its_answer(damage_model, new, header, odd, place):
    rows = ["minor,0,0.5", "minor,4,0.5"] * 2
    rows.insert(place, odd)
    new.write_text(header + "\n".join(rows) + "\n")
    answers = output("predict", damage_model, new).split()[1:]
    del answers[place]
    assert answers == ["007", "érable"] * 2


def test_a_first_row_of_words_is_no_row_of_units(damage_model, new):
    new.write_text("soil,height,noise\n,unknown,tbd\nminor,0,1\nminor,4,1\n")
    assert output("predict", damage_model, new).split()[2:] == ["007", "érable"]


def test_a_short_file_is_not_judged(damage_model, new):
    new.write_text("soil,height,noise\npeat,unknown,900\n")
    status, out, err = run("predict", damage_model, new)
    assert (status, len(out.split())) == (0, 2)
    assert all(words in err for words in ("'peat'", "'unknown'", "far outside"))


def test_skipped_lines_are_named(damage_model, new):
    new.write_text("Claims\nsoil,height,noise\nminor,0,1\n# checked\nminor,4,1\n")
    _, out, err = run("predict", damage_model, new)
    assert out.split()[1:] == ["007", "érable"]
    assert "skipped line 1 " in err
    assert "on line 4" in err


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize(
    ("column", "cells", "evidence"),
    [
        ("height", NEW["height"].map("{} ft".format), "ft' in row 1, where the model expects"),
        ("height", NEW["height"].map("about {}".format), "'about "),
        ("height", 100 + NEW["height"], "far outside"),
        ("soil", "big", "'big'"),
    ],
    ids=["unit", "unreadable", "range", "categories"],
)
def test_a_column_unlike_the_training_column_is_refused(
    damage_model, new, command, column, cells, evidence
):
    written(NEW.assign(soil="minor").assign(**{column: cells}), new)
    message = refusal(command, damage_model, new)
    assert all(words in message for words in (f"'{column}'", evidence, "--force"))
    status, out, err = run(command, damage_model, new, "--force")
    assert (status, bool(out), evidence in err) == (0, True, True)


def test_a_few_odd_cells_are_counted(model, new):
    odd = NEW.astype(object)
    odd.loc[[3, 80], "height"] = "tall"
    odd.loc[5, "soil"] = "peat"
    status, out, err = run("predict", model, written(odd, new))
    assert (status, len(out.split())) == (0, 91)
    assert all(x in err for x in ("'tall' in row 4", "2 of 90 rows", "'peat': 1 of 90"))


def test_no_output_lands_in_an_input_folder(model, tmp_path):
    NEW.to_parquet(tmp_path / "0.parquet")
    for name in ("0.parquet", "answers.csv"):
        assert "inside the input folder" in refusal(
            "predict", model, tmp_path, "-o", tmp_path / name
        )
