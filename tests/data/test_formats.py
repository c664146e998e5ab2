import json
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from svmith import read_table
from svmith.data.reading import load_table, read_blocks

MATRICES = arrays(float, (6, 4), elements=st.sampled_from([0.0, 0.0, 1.0, -2.5, 1e-7]))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / "no_suffix"


@given(X=MATRICES, zero_based=st.booleans())
def test_libsvm_text_reads_back(path, X, zero_based):
    X[0] = 1.0
    dump_svmlight_file(X, np.arange(6), str(path), zero_based=zero_based, comment="a note")
    table = load_table(path)
    assert_array_equal(table.features().toarray(), X)
    assert_array_equal(read_table(path).to_numpy(), np.column_stack([X, np.arange(6)]))
    blocks = [block.matrix for block in read_blocks(path, 4, like=table.dialect)]
    assert_array_equal(sparse.vstack(blocks).toarray(), X)


def test_libsvm_text_stays_sparse_with_labels_as_typed(path):
    path.write_text("+1 1:1 50000000:2\n\n-1\n+1 qid:3 2:5 # note\n")
    table = load_table(path, text=[-1])
    assert (table.matrix.shape, table.matrix.nnz) == ((3, 50_000_000), 3)
    assert table.target().values.tolist() == ["+1", "-1", "+1"]
    assert table.lines().tolist() == [1, 3, 4]


def test_a_later_libsvm_file_takes_the_columns_of_the_first(path):
    path.write_text("1 0:1 2:3\n")
    dialect = load_table(path).dialect
    path.write_text("1:7\n2:8 9:9\n")
    table = load_table(path, like=dialect)
    assert table.matrix.toarray().tolist() == [[0, 7, 0], [0, 0, 8]]
    assert not table.target().known.any()


@pytest.mark.parametrize("pairs", [f"{2**40}:1", "100000001:1", "3:1 2:1", "2:x", "2", "-1:1"])
def test_a_bad_libsvm_line_is_named(path, pairs):
    path.write_text("1 1:1\n" * 20 + f"1 {pairs}\n" + "1 1:1\n" * 5)
    with pytest.raises(ValueError, match="Line 21 "):
        load_table(path)


@given(X=MATRICES, labels=st.lists(st.sampled_from(["007", "a b", "it's"]), min_size=6, max_size=6))
@pytest.mark.parametrize("is_sparse", [False, True])
def test_arff_reads_back(path, is_sparse, X, labels):
    rows = [[*row, label] for row, label in zip(X.tolist(), labels, strict=True)]
    head = "@relation r\n" + "".join(f"@attribute 'x {j}' INTEGER\n" for j in range(4))
    head += "@attribute class {'007', 'a b', \"it's\"}\n@data\n"
    pairs = [[f"{j} {x!r}" for j, x in enumerate(row) if x not in (0, "007")] for row in rows]
    lines = [f"{{{', '.join(x)}}}" for x in pairs] if is_sparse else [repr(x)[1:-1] for x in rows]
    path.write_text(head + "\n".join(lines))
    frame = read_table(path)
    assert list(frame) == ["x 0", "x 1", "x 2", "x 3", "class"]
    assert frame.to_numpy().tolist() == rows
    assert isinstance(frame["x 0"].dtype, pd.SparseDtype) == is_sparse


def test_arff_dates_gaps_and_faults(path):
    text = "% note\n@RELATION r\n@attribute d date 'yyyy-MM-dd'\n@attribute\tx\treal\n@data\n"
    path.write_text(text + "2024-01-31,?\n")
    assert read_table(path)["d"][0] == pd.Timestamp("2024-01-31")
    assert read_table(path)["x"].isna().all()
    path.write_text(text + "2024-01-31,1\n\n2024-01-31\n")
    with pytest.raises(ValueError, match="Line 8 "):
        read_table(path)


@given(
    rows=st.lists(
        st.fixed_dictionaries(
            {"y": st.sampled_from(["007", "é\u2028x"])},
            optional={"size": st.fixed_dictionaries({"x": st.floats(-9, 9)})},
        ),
        min_size=1,
    ),
    per_line=st.booleans(),
)
def test_json_reads_back(path, rows, per_line):
    lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    path.write_text(lines if per_line else json.dumps(rows, indent=1), encoding="utf-8")
    expected = pd.json_normalize(rows)
    for frame in (read_table(path), pd.concat(x.frame for x in read_blocks(path, 2))):
        assert frame.fillna(0).to_dict("list") == expected.fillna(0).to_dict("list")


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"a": }', "Line 2 "), ("[1]", "Line 2 "), ('{"a":' * 10**5, "nests")],
    ids=range(3),
)
def test_bad_json_is_named(path, line, message):
    path.write_text('{"a": 1}\n' + line)
    with pytest.raises(ValueError, match=message):
        read_table(path)


def test_a_workbook_with_a_cover_sheet(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    for name, value in (("Data", 1.234), ("More", 9)):
        sheet = workbook.create_sheet(name)
        for row in ([], [None, "Title"], [None, "x", "day", "y"]):
            sheet.append(row)
        sheet.append([None, value, date(2024, 1, 31), "007"])
        sheet.append([None, 950, date(2024, 2, 1), 1])
    workbook.save(path)
    table = load_table(path)
    assert table.frame.to_numpy().tolist() == [
        [1.234, "2024-01-31", "007"],
        [950, "2024-02-01", "1"],
    ]
    assert table.lines().tolist() == [4, 5]
    assert read_table(path, sheet="more")["x"][0] == read_table(path, sheet=3)["x"][0] == 9
    with pytest.raises(ValueError, match=r"--sheet.*'Data'"):
        read_table(path, sheet="Other")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="workbook"):
        read_table(path)


def test_a_stray_cell_in_the_far_corner_is_refused(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(path)
    with pytest.raises(ValueError, match="limit"):
        read_table(path)


def test_parquet_types(path):
    columns = {
        "n": pd.array([1, None], "Int64"),
        "price": [Decimal("1.5"), None],
        "day": [date(2024, 1, 31), None],
        "flag": [True, None],
        "list": [[1], [2]],
        "y": [1, 0],
    }
    pd.DataFrame(columns).to_parquet(path)
    for table in (load_table(path, text=[-1]), next(read_blocks(path, text=[-1]))):
        assert table.frame.iloc[0].tolist() == [
            1,
            1.5,
            pd.Timestamp("2024-01-31"),
            True,
            "[1]",
            "1",
        ]
        assert table.frame.iloc[1, :4].isna().all()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="Parquet"):
        read_table(path)


def test_a_folder_of_parquet_files_keeps_its_order(tmp_path):
    for part in range(12):
        pd.DataFrame({"x": [2 * part, 2 * part + 1]}).to_parquet(tmp_path / f"part.{part}.parquet")
    assert read_table(tmp_path)["x"].tolist() == list(range(24))
    assert [x for block in read_blocks(tmp_path, 5) for x in block.frame["x"]] == list(range(24))


def test_a_parquet_folder_beyond_memory_is_refused_but_streams(tmp_path, monkeypatch):
    pd.DataFrame({"x": [1.0, 2.0]}).to_parquet(tmp_path / "part.parquet")
    monkeypatch.setattr("svmith.data.table._CELL_BYTES", 2**50)
    with pytest.raises(MemoryError, match="block by block"):
        read_table(tmp_path)
    assert sum(map(len, read_blocks(tmp_path))) == 2


ARFF = "@relation r\n@attribute x numeric\n@attribute y {NA,'a, b%'} % the class\n@data\n"


@pytest.mark.parametrize(
    ("line", "row", "weight"),
    [
        ("1,NA,", [1, "NA"], 1),
        ("1\t\tNA", [1, "NA"], 1),
        ("1,,NA", [1, "NA"], 1),
        ("1,NA % checked, twice", [1, "NA"], 1),
        ("?, 'a, b%'%new", [None, "a, b%"], 1),
        ("1,?,{2.5}", [1, None], 2.5),
        (",NA", [None, "NA"], 1),
        ("1,NA,{1e+1}", [1, "NA"], 10),
        ("1,'?'", [1, "?"], 1),
        ("{0 3}, {4}", [3, "NA"], 4),
        ("{}", [0, "NA"], 1),
    ],
)
def test_arff_rows_as_weka_reads_them(path, line, row, weight):
    path.write_text(f"{ARFF}5,NA\n{line}\n")
    table = load_table(path)
    assert [None if pd.isna(x) else x for x in table.frame.iloc[1]] == row
    assert table.target().known.tolist() == [True, row[1] is not None]
    assert (1 if table.weights is None else table.weights[1]) == weight


@pytest.mark.parametrize(
    ("pattern", "cell"),
    [
        ("", "2021-02-03T00:00:00"),
        ("yy-MM-dd", "21-02-03"),
        ("MM/dd/yyyy", "02/03/2021"),
        ("yyyyMMdd", "20210203"),
        ("\"d MMM yyyy 'at' HH:mm\"", "'3 Feb 2021 at 00:00'"),
    ],
)
def test_arff_dates_follow_their_declared_format(path, pattern, cell):
    path.write_text(f"@relation r\n@attribute d date {pattern}\n@data\n{cell}\n")
    assert read_table(path)["d"][0] == pd.Timestamp("2021-02-03")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "lists"])
def test_json_as_pandas_writes_it(path, orient):
    frame = pd.DataFrame({"x": np.arange(12) / 2, "region": ["NA", "EU", None] * 4})
    lists = json.dumps(frame.to_dict("list"))
    path.write_text(lists if orient == "lists" else frame.to_json(orient=orient))
    assert read_table(path).fillna("none").to_dict("list") == frame.fillna("none").to_dict("list")


def test_a_gap_in_the_first_json_row_moves_no_column(path):
    path.write_text('{"a": 1, "y": 0}\n{"a": 2, "b": 3, "y": 1}\n')
    assert load_table(path).names == next(read_blocks(path, 1)).names == ["a", "b", "y"]


def test_a_level_that_arff_does_not_declare_is_named(path):
    path.write_text(f"{ARFF}5,NA\n6,EU\n")
    assert "'y' has undeclared values: 'EU'" in load_table(path).description


def test_a_workbook_says_which_columns_are_percentages(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Data")
    for row in ([None, "growth", "share", "points", "n"], *[[None, 1.5, 0.5, 0.5, 0.5]] * 9):
        sheet.append(row)
    for column, code in zip("BCD", ["0%", "0.0%", '0.0"%"'], strict=True):
        for cell in sheet[column][1:]:
            cell.number_format = code
    workbook.save(path)
    assert load_table(path).dialect["fractions"] == ["growth", "share"]


def test_a_duration_in_a_workbook_runs_past_a_day(path):
    workbook = openpyxl.Workbook()
    for row in (["worked", "pay"], [timedelta(hours=50, seconds=7), 1], [timedelta(minutes=5), 2]):
        workbook.active.append(row)
    workbook.save(path)
    assert read_table(path)["worked"].tolist() == ["50:00:07", "0:05:00"]


def test_percentages_of_a_workbook_and_of_text_come_on_one_scale(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["rate", "n"], [0.45, 1], [0.5, 2]):
        workbook.active.append(row)
    workbook.active["A2"].number_format = workbook.active["A3"].number_format = "0%"
    workbook.save(book := tmp_path / "rates.xlsx")
    (text := tmp_path / "rates.csv").write_text("Rate,n\n45%,1\n50%,2\n")
    assert read_table(text, like=load_table(book).dialect)["Rate"].tolist() == [0.45, 0.5]
    assert read_table(book, like=load_table(text).dialect)["rate"].tolist() == [45, 50]


def test_parquet_keeps_what_pandas_declares(path):
    frame = pd.DataFrame(
        {
            "at": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
            "line": pd.Categorical(["10", "20", "10"]),
            "y": ["NA", "EU", None],
        },
        index=[7, 3, 4],
    )
    frame.to_parquet(path)
    table = load_table(path)
    assert table.names == ["at", "line", "y"]
    assert table.frame["at"].dt.hour.tolist() == [0, 0, 0]
    assert table.frame["line"].dtype == "category"
    assert table.target().known.tolist() == [True, True, False]
    frame.rename_axis("key").to_parquet(path)
    table = load_table(path)
    assert (table.names, table.roles) == (["key", "at", "line", "y"], {"key": "index"})


def test_only_folders_below_the_given_one_hold_keys(tmp_path):
    folder = tmp_path / "run=7" / "y=old" / "table"
    folder.parent.mkdir(parents=True)
    frame = pd.DataFrame({"y": list("abc"), "site": ["a/b", "east", "east"], "year": [1, 2, 3]})
    frame.to_parquet(folder, partition_cols=["site", "year"], index=False)
    assert read_table(folder).to_dict("list") == frame.to_dict("list")


def test_a_list_of_libsvm_labels_is_a_class(path):
    path.write_text("".join(f"{label} 1:1\n" for label in ["1", "1,2", "2,1", "1,0"]))
    target = load_table(path).target()
    assert (target.task, target.values.tolist()) == ("classification", ["1", "1,2", "1,2", "1,0"])
