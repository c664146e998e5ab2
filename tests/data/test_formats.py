import json
from datetime import date
from decimal import Decimal

import arff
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
    blocks = [block.matrix for block in read_blocks(path, 4, like=table.habits)]
    assert_array_equal(sparse.vstack(blocks).toarray(), X)


def test_libsvm_text_stays_sparse_with_labels_as_typed(path):
    path.write_text("+1 1:1 50000000:2\n\n-1\n+1 qid:3 2:5 # note\n")
    table = load_table(path, text=[-1])
    assert (table.matrix.shape, table.matrix.nnz) == ((3, 50_000_000), 3)
    assert table.target().values.tolist() == ["+1", "-1", "+1"]
    assert table.lines().tolist() == [1, 3, 4]


def test_a_later_libsvm_file_takes_the_columns_of_the_first(path):
    path.write_text("1 0:1 2:3\n")
    habits = load_table(path).habits
    path.write_text("1:7\n2:8 9:9\n")
    table = load_table(path, like=habits)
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
    attributes = [(f"x {j}", "INTEGER") for j in range(4)] + [("class", ["007", "a b", "it's"])]
    data = [{j: x for j, x in enumerate(row) if x not in (0, "007")} for row in rows]
    content = {"relation": "r", "attributes": attributes, "data": data if is_sparse else rows}
    path.write_text(arff.dumps(content))
    frame = read_table(path)
    assert list(frame) == [name for name, _ in attributes]
    assert frame.to_numpy().tolist() == rows
    assert isinstance(frame["x 0"].dtype, pd.SparseDtype) == is_sparse


def test_arff_dates_gaps_and_faults(path):
    text = "% note\n@RELATION r\n@attribute d date 'yyyy-MM-dd'\n@attribute\tx\treal\n@data\n"
    path.write_text(text + "2024-01-31,?\n")
    assert read_table(path)["d"][0] == "2024-01-31"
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
