import numpy as np
import pandas as pd
import pytest

from svmith.data.columns import as_columns
from svmith.data.measures import read_measure
from svmith.data.missing import mask_missing
from svmith.data.roles import column_roles
from svmith.data.targets import match_labels, read_target

N = 200
RANDOM = np.random.default_rng(0)
ROW = np.arange(N)
MEASURED = RANDOM.normal(50, 9, N).round(2)
DAYS = pd.date_range("2020-01-01", periods=N)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("PassengerId", ROW + 1, "id"),
        ("customer_id", RANDOM.integers(10**5, 10**6, N), "id"),
        ("column 1", ROW + 1001, "id"),
        ("column 1", RANDOM.integers(10**5, 10**7, N), "id"),
        ("No", ROW + 1, "id"),
        ("Unnamed: 0", RANDOM.permutation(N) * 3, "index"),
        ("sequence", [f"A{i}_YEAST" for i in ROW], "id"),
        ("name", [f"Ann Lee {i}" for i in ROW], "text"),
        ("weight", [f"{x} {'kg' if x < 50 else 'lb'}" for x in MEASURED], "text"),
        ("region", ["north"] * N, "constant"),
        ("empty", [None] * N, "constant"),
        # Measurements that resemble ids.
        ("day", ROW + 1, "number"),
        ("income", np.sort(RANDOM.choice(10**6, N, replace=False)), "number"),
        ("column 1", RANDOM.choice(10**4, N, replace=False) * 100, "number"),
        ("column 1", ROW + 1820, "number"),
        ("column 2", RANDOM.integers(10**5, 10**7, N), "number"),
        ("NO", RANDOM.choice(500, N, replace=False), "number"),
        ("ID", MEASURED, "number"),
        ("paid", RANDOM.permutation(N), "number"),
        ("lead", [str(x) if x > 48 else "<48" for x in MEASURED], "number"),
        ("price", [f"${x * 100:,.2f}" for x in MEASURED], "number"),
        ("store_id", ROW % 7, "category"),
        ("zip", 10000 + ROW % 40, "category"),
        ("doors", ["2", "3", "4", "5more"] * (N // 4), "category"),
        ("city", [f"town {i % 60}" for i in ROW], "category"),
        ("grade", pd.Categorical(ROW % 3), "category"),
        ("ticked", [1.0, None] * (N // 2), "category"),
        ("lap", [f"1:{i // 60:02}:{i % 60:02}" for i in ROW], "date"),
        ("flag", ROW % 2 == 0, "category"),
        ("when", DAYS.tz_localize("Asia/Tokyo"), "date"),
        ("when", DAYS.strftime("%d/%m/%Y"), "date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_roles(name, values, kind):
    role = column_roles(pd.DataFrame({name: values, "x": MEASURED}))[0]
    assert role.kind == kind
    assert role.used or role.reason


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b", None], "classification"),
        (["+1", "-1"] * 5, "classification"),
        (["007", "012"] * 5, "classification"),
        (3 + ROW % 6, "classification"),
        (ROW % 26, "classification"),
        ([0.5, 1.5] * 5, "classification"),
        (RANDOM.poisson(10, 2000), "regression"),
        (MEASURED, "regression"),
        ([f"{x}".replace(".", ",") for x in MEASURED], "regression"),
        ([120, 340, 90, 560], "regression"),
    ],
)
def test_tasks(values, task):
    assert read_target(values).task == task


def test_spellings_of_a_label_are_joined_and_matched():
    assert read_target(["Yes", "yes", "Yes", "no"]).values.tolist() == ["Yes", "Yes", "Yes", "no"]
    assert match_labels([1.0, -1.0, 5.0, np.nan], ["-1", "+1"]).tolist() == [1, 0, -1, -1]


def test_unusable_targets_are_refused():
    with pytest.raises(ValueError, match="200 different values in 200 rows"):
        read_target([f"n{i}" for i in ROW])
    for cell in ("about 5", "inf"):
        with pytest.raises(ValueError, match=f"'{cell}' in row 201"):
            read_target([*map(str, MEASURED), cell])


def measured(values, roles=None, missing=None, later=None):
    """A column's role, and its own or some `later` cells as that role reads them."""
    (role,) = column_roles({"x": values}, roles, missing)
    return role, read_measure(as_columns({"x": values if later is None else later}), 0, role).values


def test_a_bound_is_read_as_its_number_and_named():
    role, values = measured([*map(str, MEASURED), ">90", "\u2264 1.5"])
    assert values[-2:].tolist() == [90, 1.5]
    assert "'>90' in 2" in role.reason


def test_a_magnitude_means_the_same_in_any_company():
    role, values = measured(["950", "1.2 K", "700"], later=["2 K"])
    assert (values.tolist(), role.instead) == ([2000], "category")
    assert measured(["293 K", "280 K"], later=["2 K"])[1].tolist() == [2]


@pytest.mark.parametrize(
    ("values", "words"),
    [(["70", "81", "65", "154 lb"], "'lb' after only a few"), (["007", "012", "3"], "digits")],
)
def test_a_number_in_doubt_is_named(values, words):
    role, _ = measured(values)
    assert (role.kind, words in role.reason, role.instead) == ("number", True, "category")


def test_dates_in_the_other_order_are_all_unreadable():
    _, values = measured(DAYS.strftime("%d/%m/%Y"), later=["01/02/2020", "01/13/2020"])
    assert np.isnan(values).all()


@pytest.mark.parametrize(
    ("rows", "shape"),
    [
        ({"a": 1, "b": 2, "tags": ["x", "y"]}, (1, 3)),
        ({"a": [1, 2], "b": "x"}, (2, 2)),
        ({"a": {0: 1, 1: 2, 2: 3}}, (3, 1)),
    ],
)
def test_a_dict_is_one_row_or_its_columns(rows, shape):
    assert as_columns(rows).shape == shape


@pytest.mark.parametrize(("first", "last"), [(1940, 1999), (1955, 2012), (2018, 2024)])
def test_short_years_lie_together_and_begin_in_the_past(first, last):
    dates = pd.date_range(f"{first}-01-13", f"{last}-12-13", periods=N).normalize()
    days = (dates - pd.Timestamp(0)).days
    role, values = measured(dates.strftime("%m/%d/%y"))
    assert values.tolist() == days.tolist()
    assert f"{first} to {last}" in role.reason
    later = dates[:1].strftime("%m/%d/%y")
    assert measured(dates.strftime("%m/%d/%Y"), later=later)[1].tolist() == [days[0]]


def test_declared_roles_overrule_the_guesses():
    frame = pd.DataFrame({"user_id": ROW, "doors": ROW % 3, "x": MEASURED})
    roles = column_roles(frame, {"User ID": "number", 2: "category", "x": "ignore"})
    assert [role.kind for role in roles] == ["number", "category", "ignored"]
    assert measured([19700102, 19700103], {"x": "date"})[1].tolist() == [1, 2]
    assert measured(["19700102", "19700103"], {"x": "date"})[1].tolist() == [1, 2]
    assert measured(["70-02-01", "70-03-01"], {"x": "date:%y-%d-%m"})[1].tolist() == [1, 2]
    assert measured(["1", "2", "more"], {"x": "number"})[0].strays
    for role, message in (("numbr", "is unknown"), ("date", "cells such as 'a'")):
        with pytest.raises(ValueError, match=message):
            measured(["a", "b"], {"x": role})


@pytest.mark.parametrize("values", [[1, -200, 3], ["1", "-200.0", "3"], ["1", "n/k", "3"]])
def test_declared_values_are_missing_in_inputs_and_targets(values):
    assert np.isnan(measured(values, missing=[-200, "n/k"])[1]).tolist() == [False, True, False]
    masked = mask_missing(values, [-200, "n/k"])
    assert masked.tolist() == [values[0], None, values[2]]


def test_a_doubtful_task_or_label_names_its_flag():
    assert read_target(101 + ROW % 12, name="class").task == "classification"
    assert "--task classification" in read_target(101 + ROW % 12).doubts[0]
    assert "K, M or B" in read_target(["950", "1.25 K", "700.5"]).doubts[0]
    assert "--as y=category" in read_target(["Polish", "polish"] * 10).doubts[0]
