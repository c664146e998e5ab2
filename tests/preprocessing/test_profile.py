import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import svmith
from svmith.preprocessing.preprocessor import fit_preprocessor


def table(n_rows, start=0):
    random = np.random.default_rng(start)
    return pd.DataFrame(
        {
            "mass": random.normal(70, 9, n_rows).round(1),
            "dose": [f"{x:.1f} mg" for x in random.uniform(1, 9, n_rows)],
            "share": [f"{x:.0f}%" for x in random.uniform(0, 100, n_rows)],
            "sex": random.choice(["M", "F"], n_rows),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(start + random.permutation(n_rows), "D"),
            "year": 2018 + start // 100 + random.integers(0, 3, n_rows),
            "week": start + np.arange(n_rows),
        }
    )


TRAINING = table(100)
PLAN = fit_preprocessor(TRAINING).with_profile(TRAINING)
LATER = table(60, start=500)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("mass", LATER["mass"] * 2.2046),
        ("mass", LATER["mass"] / 1000),
        ("mass", "heavy"),
        ("mass", np.nan),
        ("dose", LATER["dose"].str.replace("mg", "g")),
        ("share", 0.45),
        ("sex", LATER["sex"].map({"M": "male", "F": "female"})),
        ("day", 5.5),
    ],
    ids=["pounds", "tons", "words", "empty", "unit", "fractions", "recoded", "no dates"],
)
def test_a_column_unlike_the_training_column_gives_a_warning(column, cells):
    with pytest.warns(UserWarning, match=f"^Column '{column}'"):
        assert len(PLAN.transform(LATER.assign(**{column: cells}))) == 60


def test_later_dates_a_few_odd_rows_and_a_short_table_are_normal():
    odd = LATER.copy()
    odd.loc[:4, ["mass", "sex"]] = 900, "X"
    with warnings.catch_warnings(action="error"):
        for rows in (LATER, odd, odd[:5], LATER.assign(dose=5.0, mass="70 kg")):
            assert len(PLAN.transform(rows)) == len(rows)


def test_blocks_add_up_to_the_whole():
    rows = LATER.assign(mass=LATER["mass"] * 3, sex=["X", "F", "F"] * 20)
    whole, in_blocks = PLAN.new_comparison(), PLAN.new_comparison()
    PLAN.transform(rows, whole)
    for start in range(0, 60, 7):
        PLAN.transform(rows[start : start + 7], in_blocks)
    assert in_blocks.differences() == whole.differences()
    assert [x.extent for x in whole.differences()] == ["column", "rows"]


def test_unscaled_sparse_rows_give_a_warning():
    X = sparse.csr_matrix(np.random.default_rng(0).uniform(-1, 1, (40, 3)))
    with pytest.warns(UserWarning, match="'column 1' ran from"):
        fit_preprocessor(X).with_profile(X).transform(abs(X) * 500)


def test_a_saved_model_warns_and_takes_dicts(tmp_path):
    model = svmith.AutoSVC(C=1, gamma=0.1).fit(TRAINING, TRAINING["mass"] > 70)
    svmith.save(model, tmp_path / "model.svmith")
    loaded = svmith.load(tmp_path / "model.svmith")
    with pytest.warns(UserWarning, match="'sex'"):
        loaded.predict(TRAINING.assign(sex="male"))
    rows = TRAINING.iloc[:5, ::-1]
    expected = model.predict_proba(rows)
    assert_array_equal(loaded.predict_proba(rows.to_dict("records")), expected)
    assert_array_equal(loaded.predict_proba(rows.to_dict("list")), expected)
    assert loaded.predict(rows.to_dict("records")[0]).tolist() == model.predict(rows[:1]).tolist()
