import json

import numpy as np
import pandas as pd
import pytest
from command import FIXED, output, plants, refusal, run, written

import svmith


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return written(plants(), tmp_path / "plants.csv")


def fitted(*arguments):
    return json.loads(output("fit", *arguments, *FIXED, "--json"))


def test_fit_says_how_it_read_the_file_and_repeats_exactly(data):
    text = output("fit", data)
    for words in ("150 rows", "kind (the last column", "classification", "'plant_id'", "soil"):
        assert words in text
    first = data.with_suffix(".svmith").read_bytes()
    assert output("fit", data) == text
    assert data.with_suffix(".svmith").read_bytes() == first
    model = svmith.load("plants.svmith")
    assert f"{model.cv_score_:.1%}" in text
    assert model.cv_score_ > 0.8
    assert model.classes_.tolist() == ["+1", "007", "érable"]


def test_the_record_names_the_role_of_each_column(data):
    frame = plants().assign(w=np.arange(150) % 5, site=np.arange(150) // 10, day=np.arange(150))
    frame.loc[[1, 2], "kind"] = None
    flags = "--target KIND --ignore 3,Soil --weight w --group site --time day"
    record = fitted(written(frame, data), *flags.split())
    roles = ["id", "number", "ignored", "ignored", "target", "weight", "group", "time"]
    assert [column["role"] for column in record["columns"]] == roles
    assert [record[f"rows{x}"] for x in ("", "_without_target", "_without_weight")] == [118, 2, 30]
    assert "groups" in record["validation"]
    assert "later" in record["validation"]


def test_settings_reach_the_model(data):
    written(plants(labels=("+1", "-1")), data)
    flags = "--scoring f1_macro --class-weight -1=3 --seed 5 --folds 3 --jobs 1 -o m"
    record, model = fitted(data, *flags.split()), svmith.load("m")
    assert (record["best_params"]["C"], record["best_params"]["gamma"]) == (4, 0.25)
    assert record["best_params"]["class_weight"] == {"-1": 3, "+1": 1}
    assert (record["scoring"], model.random_state, model.cv) == ("f1_macro", 5, 3)


def test_a_small_model_states_its_cost(data):
    record = fitted(data, "--max-centers", 6)
    assert record["centers"] <= 6 < record["exact"]["centers"]


def test_numbers_with_fractions_mean_regression(data):
    record = fitted(data, "--target", 2)
    assert (record["task"], record["scoring"]) == ("regression", "r2")
    assert record["cv_score"] > 0.7


def test_whole_numbers_stay_numbers_in_python(data):
    frame = plants(labels=(2, 10, -1))
    fitted(written(frame, data))
    assert svmith.load("plants.svmith").classes_.tolist() == [-1, 2, 10]


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        ({}, "--target knid", "Did you mean 'kind'"),
        ({}, "--as soil", "COL=ROLE"),
        ({}, "--as soil=number", "declared as number"),
        ({}, "--as kind=id", "cannot have the role"),
        ({}, "--missing soyl=peat", "Did you mean 'soil'"),
        ({}, "--ignore kind", "both the target"),
        ({}, "--ignore 1,2,3,4", "no column to learn from"),
        ({}, "--weight soil", "weight 'soil' holds"),
        ({}, "--weight noise", "weight 'noise' is empty"),
        ({}, "--epsilon 1", "does not apply to classification"),
        ({}, "--class-weight oak=2", "'oak=2'"),
        ({}, "--scoring acuracy", "accuracy"),
        ({}, "-o plants.csv", "an input"),
        ({}, "--report ./plants.csv", "an input"),
        ({}, "-o a --report a", "another output"),
        ({}, "-o missing/m", "folder does not exist"),
        ({"kind": "oak"}, "", "only one class"),
        ({"height": [np.inf, *np.linspace(0, 1, 149)]}, "", "infinite"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(data, change, flags, words):
    before = written(plants().assign(**change), data).read_bytes()
    assert words in refusal("fit", data, *flags.split())
    assert [file.read_bytes() for file in data.parent.iterdir()] == [before]


def test_check_names_a_leak_and_a_wrong_label_by_its_line(data):
    frame = plants(300)
    assert "No faults found" in output("check", written(frame, data))
    frame.insert(1, "code", np.arange(300) % 3)
    assert "'code' alone gives the label away" in output("check", written(frame, data))
    frame.loc[0, "kind"], frame.loc[30, "kind"] = None, "érable"
    record = json.loads(output("check", written(frame, data), "--ignore", "code", "--json"))
    (suspects,) = (x["details"]["rows"] for x in record["findings"] if "mislabeled" in x["kind"])
    assert (32, "007") in [(row["line"], row["suggested"]) for row in suspects]


def test_the_date_that_orders_the_folds_stays_an_input(data):
    days = pd.date_range("2024-01-01", periods=280)
    sales = 50 + 30 * (days.day_of_week >= 5) + np.random.default_rng(0).random(280)
    record = fitted(written(pd.DataFrame({"day": days, "sales": sales}), data), "--time", "day")
    assert record["columns"][0]["role"] == "date"
    assert "later" in record["validation"]
    assert record["cv_score"] > 0


def test_roles_can_be_overruled_by_the_flag_that_is_named(data):
    written(plants().assign(plant_id=np.arange(150)), data)
    assert "--as plant_id=" in fitted(data)["columns"][0]["flag"]
    record = fitted(data, "--as", "plant_id=number", "--as", "SOIL=ignore")
    assert [x["role"] for x in record["columns"][:4]] == ["number", "number", "number", "ignored"]


def test_a_code_for_missing_values_is_named_and_can_be_declared(data):
    frame = plants().drop(columns="kind")[["noise", "soil", "height"]]
    frame.loc[:9, "noise"] = frame.loc[20:24, "height"] = -200
    warning = output("check", written(frame, data))
    assert all(x in warning for x in ("-200 recurs in the target, 'noise'", "--missing -200"))
    record = fitted(data, "--missing", "-200")
    assert record["rows_without_target"] == 5
    assert "missing_code" not in [item["kind"] for item in record["findings"]]
    plan = svmith.load("plants.svmith").plan_
    assert (plan.transform(frame[:9]) == plan.transform(frame[:9].assign(noise=np.nan))).all()


def test_na_can_be_a_class(data):
    written(plants(labels=("NA", "EU", "AS")), data)
    assert fitted(data)["rows"] == 100
    assert fitted(data, "--missing", "")["rows"] == 150
    assert json.loads(output("evaluate", "plants.svmith", data, "--json"))["rows"] == 150


def test_rows_that_are_not_used_cannot_stop_a_fit(data):
    frame = plants().astype(object).assign(w=1.0)
    frame.loc[7, ["height", "kind", "w"]] = "14.6 9", None, None
    frame.loc[9, ["noise", "w"]] = np.inf, 0
    assert fitted(written(frame, data), "--target", "kind", "--weight", "w")["rows"] == 148


def test_cells_that_are_not_used_cannot_stop_a_fit(data):
    days = pd.date_range("2024-01-01", periods=150).strftime("%d/%m/%Y")
    frame = plants().astype(object).assign(w=1.0, day=days, code=["1.234", "950"] * 75)
    frame.loc[9, ["height", "day", "w"]] = "tall", "12/31/2024", 0
    flags = "--target height --weight w --time day --ignore code"
    record = fitted(written(frame, data), *flags.split())
    assert [record[f"rows{x}"] for x in ("", "_without_target", "_without_weight")] == [149, 0, 1]


@pytest.mark.parametrize("code", [-999.25, 9999.9])
def test_a_code_with_a_fraction_is_named(data, code):
    frame = plants()
    frame.loc[:9, "height"] = code
    assert f"--missing {code}" in output("check", written(frame, data))


def test_a_declared_target_keeps_its_type_and_spelling(data):
    rows = "".join(f"{n % 12:+}\t{n % 12 + n / 999}\n" for n in range(48))
    data.write_text("kind\tx\nd\tc\nclass\t\n" + rows)
    assert fitted(data)["classes"][0] == {"label": "+0", "rows": 4}


def test_what_the_file_declares_is_used(data):
    rows = plants(labels=(1, 2, 3))[["kind", "height", "noise"]].assign(batch=np.arange(150) % 4)
    head = "kind\theight\tnoise\tbatch\nd\tc\tc\td\nclass\t\tmeta\t\n"
    data.write_text(head + rows.to_csv(sep="\t", header=False, index=False))
    assert [x["role"] for x in fitted(data)["columns"]] == [
        "target",
        "number",
        "ignored",
        "category",
    ]
    lines = (
        f"{x % 2},{'ab'[x % 2]},{{9}}\n{x % 2},{'ba'[x % 2]}\n" * 2 + f"{x % 2},{'ba'[x % 2]}\n"
        for x in range(20)
    )
    data.write_text("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n" + "".join(lines))
    fitted(data)
    assert svmith.load("plants.svmith").predict({"x": [0, 1]}).tolist() == ["a", "b"]


def test_a_doubt_is_told_with_its_flag(data):
    status, _, err = run("check", written(plants(labels=("Polish", "polish", "wax")), data))
    assert (status, "--as kind=category" in err) == (0, True)
    assert len(fitted(data, "--as", "kind=category")["classes"]) == 3
