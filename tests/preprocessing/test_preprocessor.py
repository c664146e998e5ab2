import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, scale

from svmith import AutoSVC
from svmith.formats.model_file.values import Packer, unpack
from svmith.preprocessing import preprocessor
from svmith.preprocessing.encoders.one_hot import MAX_LEVELS
from svmith.preprocessing.preprocessor import fit_preprocessor
from svmith.preprocessing.scaling import Scaling

N = 41
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "row_id": np.arange(N),
        "mass": np.where(np.arange(N) < 4, np.nan, RANDOM.normal(70, 9, N)),
        "color": RANDOM.choice(["red", "green", "blue"], N),
        "day": pd.date_range("2024-01-01", periods=N),
        "site": "north",
    }
)


def fit_plan(X, weights=None, scaling="standard", roles=None):
    plan = fit_preprocessor(X, weights, roles)
    return plan.scaled(plan.encode(X), scaling, weights)


PLAN = fit_plan(FRAME)


def test_the_outputs_match_an_independent_encoding():
    days = (FRAME["day"] - pd.Timestamp(0)).dt.days
    expected = np.column_stack(
        [
            scale(FRAME["mass"].fillna(FRAME["mass"].median())),
            scale(days),
            FRAME["mass"].isna(),
            np.sin(2 * np.pi * days / 7),
            np.cos(2 * np.pi * days / 7),
            OneHotEncoder().fit_transform(FRAME[["color"]]).toarray(),
        ]
    )
    assert_allclose(PLAN.transform(FRAME), expected, atol=1e-9)
    assert PLAN.sources.tolist() == [1, 3, 1, 3, 3, 2, 2, 2]


@pytest.mark.parametrize(
    "other",
    [
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).to_arrow(),
        FRAME.to_numpy(),
        FRAME.convert_dtypes(),
        FRAME.astype(str),
        FRAME.assign(day=FRAME["day"].dt.strftime("%d/%m/%Y"), color=FRAME["color"].str.upper()),
        FRAME[["day", "color", "mass"]].rename(columns=str.upper).assign(extra=1),
        FRAME.set_axis([f"column {j}" for j in range(1, 6)], axis=1),
    ],
    ids=["polars", "arrow", "array", "nullable", "text", "respelled", "reordered", "no header"],
)
def test_the_same_rows_in_another_form(other):
    assert_allclose(PLAN.transform(other), PLAN.transform(FRAME), atol=1e-9)


def test_a_row_does_not_depend_on_its_batch():
    text = FRAME.assign(day=FRAME["day"].dt.strftime("%m/%d/%Y"))
    plan = fit_plan(text)
    assert_array_equal(
        np.vstack([plan.transform(text[i : i + 1]) for i in range(N)]), plan.transform(text)
    )


def test_the_state_survives_json():
    holder, packer = AutoSVC(), Packer()
    holder.plan_, holder.n_features_in_ = PLAN, PLAN.n_inputs
    packer.pack(holder)
    restored = unpack(json.loads(json.dumps(packer.objects)), packer.arrays).plan_
    assert_array_equal(restored.transform(FRAME), PLAN.transform(FRAME))


def test_another_scaling_needs_no_new_encoding():
    encoded = PLAN.encode(FRAME)
    scaled = PLAN.scaled(encoded, "unit").apply_steps(encoded)
    assert_array_equal(scaled, fit_plan(FRAME, scaling="unit").transform(FRAME))
    assert_array_equal(encoded, PLAN.encode(FRAME))


def test_a_weight_counts_as_copies():
    weights = RANDOM.integers(0, 4, N) * (FRAME["color"] != "red").to_numpy()
    copies = fit_plan(FRAME.loc[FRAME.index.repeat(weights)], roles=PLAN.roles)
    assert_allclose(fit_plan(FRAME, weights).transform(FRAME), copies.transform(FRAME), atol=1e-9)


def test_an_unseen_category_is_none_of_the_known():
    assert not PLAN.transform(FRAME.assign(color="pink"))[:, -3:].any()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FRAME.drop(columns="mass"), "needs the column 'mass'"),
        (FRAME.assign(mass=np.where(np.arange(N) == 6, np.inf, 1)), "'mass'.*infinite.*row 7"),
        (FRAME.assign(mass="heavy"), "'mass' holds 'heavy' in row 1"),
        (FRAME.assign(day="01/02/2024"), "--date-order"),
        (FRAME.assign(day=5.5), "expects a date"),
        (np.ones((2, 3)), "3 features"),
        (pd.DataFrame({"column 1": [1]}), "no header"),
        (pd.concat([FRAME, FRAME["mass"]], axis=1), "More than one column"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        PLAN.transform(rows)


def test_a_table_of_ids_and_constants_is_refused():
    with pytest.raises(ValueError, match=r"No column is left.*'site' has only one value"):
        fit_plan(FRAME[["row_id", "site"]])


def test_sparse_rows_stay_sparse_and_untouched():
    X = sparse.csr_matrix(([2.0, np.nan, 4.0, 6.0], ([0, 1, 1, 2], [5, 5, 10**8, 10**8])))
    before = X.data.copy()
    scaled = fit_plan(X, scaling="unit").transform(X)
    assert_allclose(scaled.toarray(), [[1, 0, 0], [0, 2 / 3, 1], [0, 1, 0]])
    assert_array_equal(X.data, before)


def test_sparse_columns_of_a_frame_stay_sparse():
    X = sparse.random(30, 5, density=0.4, format="csr", random_state=0)
    frame = pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0.0))
    assert_allclose(fit_plan(frame).transform(frame).toarray(), fit_plan(X).transform(X).toarray())


def test_very_many_categories_are_capped_and_sparse(monkeypatch):
    monkeypatch.setattr(preprocessor, "_DENSE_CELLS", 1000)
    frame = pd.DataFrame({"town": [f"t{i % 1200}" for i in range(7000)], "x": np.arange(7000.0)})
    encoded = fit_plan(frame).transform(frame)
    assert encoded.shape == (7000, 1 + MAX_LEVELS)
    assert encoded[:, 1:].sum() == 6000


@pytest.mark.parametrize("form", ["text", "pandas", "polars", "arrow"])
def test_the_hour_is_that_of_the_local_clock(form):
    clock = pd.date_range("2024-03-25", periods=200, freq="7h")
    zoned = pd.DataFrame({"at": clock.tz_localize("Asia/Tokyo")})
    offsets = np.resize(["-08:00", "+01:00", "+0530", "Z"], 200)
    given = {
        "text": pd.DataFrame({"at": clock.strftime("%Y-%m-%dT%H:%M:%S") + offsets}),
        "pandas": zoned,
        "polars": pl.from_pandas(zoned),
        "arrow": zoned.convert_dtypes(dtype_backend="pyarrow"),
    }[form]
    encoded = fit_preprocessor(given).encode(given)
    assert_allclose(encoded[:, -2], np.sin(2 * np.pi * clock.hour / 24), atol=1e-9)


def test_steps_apply_in_order_and_leave_the_encoded_rows_alone():
    encoded = PLAN.encode(FRAME)
    ones = np.ones(encoded.shape[1])
    steps = (
        Scaling("none", ones, ones),
        Scaling("unit", ones, ones),
        Scaling("unit", ones, 3 * ones),
    )
    plan = PLAN.with_steps(*steps)
    assert_allclose(plan.apply_steps(encoded), 3 * (PLAN.encode(FRAME) - 2))
    assert_array_equal(encoded, PLAN.encode(FRAME))


def test_a_row_without_weight_is_not_read_and_others_keep_their_numbers():
    frame = pd.DataFrame({"x": [np.inf, 1.0, 2.0, np.inf]})
    assert fit_preprocessor(frame, [0, 1, 1, 0]).numbers.tolist() == [0]
    with pytest.raises(ValueError, match="row 4"):
        fit_preprocessor(frame, [0, 1, 1, 1])


@pytest.mark.parametrize(
    ("index", "field", "value"),
    [
        (0, "columns", np.array([3, 1])),
        (0, "fill", np.array([0.0, np.nan])),
        (1, "columns", np.array([5])),
        (2, "periods", np.array([0.0])),
        (3, "levels", [["red"]]),
        (3, "levels", [[1, 2, 3]]),
        (3, "has_missing", [2]),
    ],
)
def test_parts_that_disagree_are_refused(index, field, value):
    PLAN.check()
    encoders = list(PLAN.encoders)
    encoders[index] = encoders[index]._replace(**{field: value})
    with pytest.raises(ValueError, match=r"column|imputed|period|scaling|category"):
        replace(PLAN, encoders=encoders).check()
