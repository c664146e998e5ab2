import numpy as np
import pandas as pd
import pytest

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
