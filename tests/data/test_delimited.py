import bz2
import csv
import gzip
import io
import lzma
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from svmith import read_table
from svmith.data.readers import grid_columns, source
from svmith.data.reading import load_table, read_blocks

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "city": RANDOM.choice(["Orléans", "Genève", "Málaga"], 30),
        "mass": RANDOM.normal(70, 9, 30).round(2),
        "visits": RANDOM.integers(0, 9, 30),
        "label": RANDOM.choice(["yes", "no"], 30),
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = TEXT.splitlines(keepends=True)
BODY = "".join(ROWS)
FRENCH = "La crème brûlée a été servie très tôt à côté de la fenêtre"
POLISH = "Przesyłka z Łodzi dotarła później niż się spodziewałem a część zamówienia zaginęła"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("delimited") / "table [1].csv"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


MESSY = {
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "aligned": CLEAN.to_string(index=False),
    "runs of tabs": TEXT.replace(",", "\t").replace("\tyes", "\t\tyes", 2),
    "spaces": TEXT.replace(",", " , "),
    "quoted": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "old mac": TEXT.replace("\n", "\r"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 7),
    "title": "Survey, 2024\n\n" + TEXT,
    "padded title": "Survey,,,\nYear,2024,,\n,,,\n" + TEXT,
    "comments": "# made by hand\n# a,b,c,d\n" + TEXT + "# end\n",
    "separator hint": "sep=;\n" + TEXT.replace(",", ";"),
    "groups": "Where,Measured,,\n" + TEXT,
    "units": HEADER + ",kg,-,\n" + BODY,
    "blank rows": HEADER + "\n  \n".join(ROWS) + ",,,\n,,,\n",
    "empty edges": "".join(f",{line.strip()},\n" for line in TEXT.splitlines()),
    "repeated header": HEADER + "".join(ROWS[:9]) + HEADER + "".join(ROWS[9:]),
    "footnotes": TEXT + "\nSource: a survey\nAll rights reserved\n",
    "padded footnote": TEXT + ",,,\nSource: a survey,,,\n",
    "second part": HEADER + "".join(ROWS[:9]) + ",,,\nSouth,,,\n" + HEADER + "".join(ROWS[9:]),
    "types": HEADER + "string,float,int,nominal\n" + BODY,
    "totals": TEXT + "Total,2100,120,\n",
}


@pytest.fixture(params=["python", "duckdb"])
def parser(request, monkeypatch):
    """Short files too take the way of long ones."""
    if request.param == "duckdb":
        monkeypatch.setattr(grid_columns, "_FEW_ROWS", 0)


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("form", MESSY)
def test_messy_forms_read_as_the_clean_file(saved, form):
    assert_frame_equal(read_table(saved(MESSY[form])), CLEAN, check_dtype=False)


@pytest.mark.parametrize(("page", "text"), [("cp1252", FRENCH), ("cp1250", POLISH)])
def test_a_code_page_is_guessed_and_named(saved, page, text):
    table = load_table(saved(f"n;text\n1;{text}\n".encode(page)))
    assert table.frame["text"][0] == text
    assert f"{page} (a guess)" in table.description


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize(
    "line",
    [
        *("2020_01;1.5;x", "7;1_5;x", "007;1.5;x", f"{10**17 + 1};1.5;x", '7;1.5;  "x"', "7;-;NA"),
        *(' 7 ;1.5;"x;y"', "7;1.5 kg;x", "7;1.2 K;x", "7;>9;x", '7;1.5;5" disk', "7;1e400;?"),
        *('"7";"";"two\nlines"', "0x10;1.5;x", "\u0663;\u22121.5;x", ";;", "7.25;1.5;x"),
    ],
)
def test_a_cell_means_the_same_early_and_late(saved, line, decimal):
    def read(place):
        rows = [f"{n % 9};{n % 7}.5;{'xy'[n % 2]}" for n in range(2300)]
        rows[place] = line
        text = "\n".join(["n;amount;kind", *rows, ""]).replace(".", decimal)
        frame = read_table(saved(text), encoding="utf-8", every_row=True)
        return len(frame), cells(frame.iloc[[place, 100]])

    assert read(5) == read(2200)


@pytest.mark.usefixtures("parser")
def test_declared_missing_values(saved):
    path = saved("region,level,age\nNA,-200,0\nEU,0,NA\n?,unknown,31\n")
    assert cells(read_table(path, missing=[-200], text=["level"]))[0] == [None, None, 0]
    expected = [["NA", -200, 0], ["EU", 0, None], ["?", None, 31]]
    assert cells(read_table(path, missing=["unknown"])) == expected
    by_column = read_table(path, missing={"Age": 0, "level": ["unknown", "-200.0"]})
    assert cells(by_column) == [[None, None, None], ["EU", 0, None], [None, None, 31]]


def test_a_name_with_a_tilde_is_a_file_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~x.csv").write_text(TEXT, encoding="utf-8")
    assert len(read_table("~x.csv")) == 30


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        (BODY, ["column 1", "column 2", "column 3", "column 4"], 30),
        ("1,2\n", ["column 1", "column 2"], 1),
        ("a,b\n1,2\n", ["a", "b"], 1),
        ("Title\na,b\n1,2\n", ["a", "b"], 1),
        ("x\n1\n2\n", ["x"], 2),
        ("# a b\n1 2\n3 4\n", ["a", "b"], 2),
        (",x\n0,1.5\n1,2.5\n", ["unnamed 1", "x"], 2),
        ("x,y\nr1,1,2\nr2,3,4\n", ["unnamed 1", "x", "y"], 2),
        ("#,x\n1,5\n2,6\n", ["#", "x"], 2),
        ("x,x\n1,2\n", ["x", "x (2)"], 1),
        ("0,1,y\n" + "4,5,1\n" * 3, ["0", "1", "y"], 3),
        ("0,1,2\n" + "0.5,1.5,1\n0.1,2.5,0\n" * 4, ["0", "1", "2"], 8),
        ("land,2019,2020\n" + "a,5,6\nb,7,1\n" * 4, ["land", "2019", "2020"], 8),
        ("a,b\nx,u\ny,u\nx,v\n", ["a", "b"], 3),
        ("x,u\ny,u\nx,v\n", ["column 1", "column 2"], 3),
        ("?,?,x\n1,2,x\n3,4,y\n", ["column 1", "column 2", "column 3"], 3),
        (",,,1\n1,2,3,0\n3,4,5,1\n", ["column 1", "column 2", "column 3", "column 4"], 3),
        ("a,b,c\nNA,NA,x\n1,2,x\n3,4,y\n", ["a", "b", "c"], 3),
        ("a,b,c\nNA,NA,NA\n1,2,3\n3,4,5\n", ["a", "b", "c"], 3),
        ("a,b,c\n-,-,-\n1,2,3\n3,-,5\n", ["a", "b", "c"], 3),
        ("#f00,1\n#0f0,2\n#00f,3\n", ["column 1", "column 2"], 3),
        ("#f00,1\nred,2\nblue,3\n", ["column 1", "column 2"], 3),
        ("% fat,y\n1,a\n2,b\n", ["% fat", "y"], 2),
        ("% fat,y\nlow,a\nhigh,b\nlow,a\n", ["% fat", "y"], 3),
        ("kind,n\ntotal,1\npart,2\ntotal,3\n", ["kind", "n"], 3),
        ("# of rooms,y\n1,a\n2,b\n", ["# of rooms", "y"], 2),
        ("# x,y\n1,a\n2,b\n", ["x", "y"], 2),
        ("a,more\n" + "a,2\nb,4\nb,more\n" * 3, ["column 1", "column 2"], 10),
        ("n,at\n1,2024-01-31 12:30\n2,2024-01-31 12:45\n", ["n", "at"], 2),
        ("a,b\n>10,<5\n1,6\n2,7\n3,8\n", ["a", "b"], 4),
        ("a b,c\nx y,1\nz w,2\n", ["a b", "c"], 2),
        ("t v\n12:30 1\n12:45 2\n", ["t", "v"], 2),
        ("1,12:30,a\n2,12:45,b\n", ["column 1", "column 2", "column 3"], 2),
    ],
)
@pytest.mark.usefixtures("parser")
def test_the_header_is_found_and_no_row_is_lost(saved, text, names, n_rows):
    frame = read_table(saved(text))
    assert (list(frame), len(frame)) == (names, n_rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "Bern,1\n" + BODY, "Line 32 .* 2 cells"),
        (TEXT + "Bern,1,2,no,5\n", "Line 32 .* 5 cells"),
        (HEADER + "Bern,1\n" + BODY, "Line 2 "),
        (HEADER + "Bern,1,2,no,5\n" + BODY, "Line 2 "),
        ("Bern,1\n" + BODY, "Line 1 "),
        (TEXT + '"Bern,1,2,no\n' + BODY + '"Rome",1,2,no\n', "Line 32 .* quote"),
        ("a;b\n1,234;x\n5,678;y\n", "'1,234' on line 2.*--decimal"),
        ("a;b\n950;x\n5.678;y\n", "'5.678' on line 3.*--decimal"),
        ("a;b\n950;0.5\n5.678;2.25\n", "'5.678' on line 3.*--decimal"),
        ("a,b\n950,0.5\n5.678,2.25\n", "'5.678' on line 3.*--decimal"),
        (HEADER, "no rows.*--no-header"),
        ("\n \n", "empty"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be unpacked"),
        (bytes(range(256)) * 9, "not a table|--encoding"),
    ],
    ids=range(14),
)
@pytest.mark.usefixtures("parser")
def test_faults_are_named(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(text))


def test_options_settle_doubt(saved):
    assert read_table(saved("a;b\n1,234;x\n"), decimal=",")["a"][0] == 1.234
    assert read_table(saved("a;b\n1,234;x\n"), decimal=".")["a"][0] == 1234
    assert cells(read_table(saved("a,b\nc,d\n"), header=False)) == [["a", "b"], ["c", "d"]]
    assert list(read_table(saved("1,2\n3,4\n"), header=True)) == ["1", "2"]
    assert list(read_table(saved("a:b\n3:4\n"), delimiter=":")) == ["a", "b"]
    assert list(read_table(saved("ř,b\n3,4\n".encode("cp1250")), encoding="cp1250")) == ["ř", "b"]
    day = read_table(saved("d,b\n01/02/2024,4\n"), date_order="mdy")["d"][0]
    assert day == pd.Timestamp("2024-01-02")
    for option in ("format", "encoding", "delimiter", "decimal"):
        with pytest.raises(ValueError, match=f"--{option}"):
            read_table(saved(TEXT), **{option: "other"})


def test_thousands_points_beside_decimal_points(saved):
    path = saved("a;b\n950;0.5\n5.678;2.25\n")
    table = load_table(path, decimal=",", text=["b"])
    assert table.frame["a"].tolist() == [950, 5678]
    assert table.target("b", "regression").values.tolist() == [0.5, 2.25]
    assert cells(read_table(path, decimal=".")) == [[950, 0.5], [5.678, 2.25]]
    assert cells(read_table(path, like=table.dialect)) == [[950, 0.5], [5678, 2.25]]
    assert read_table(saved("a;b\n1.000.025;0.5\n5.678;1\n"))["a"].tolist() == [1000025, 5678]
    assert read_table(saved("a,b\n192.168.100.200,1.234\n"))["b"][0] == 1.234
    assert read_table(saved("a,b\n100,0.5\n33.333,1\n"))["a"].tolist() == [100, 33.333]


@pytest.mark.parametrize(
    ("text", "values", "lines"),
    [
        ("x\n1\n\n3\n4\n\n\n", [1, None, 3, 4], [2, 3, 4, 5]),
        ("\nx\r\n\r\n2\r\n3\r\n", [None, 2, 3], [3, 4, 5]),
        ("1\n \n3\n", [1, None, 3], [1, 2, 3]),
        ('x\n"a\nb"\nc\n\nc\n', ["a\nb", "c", None, "c"], [2, 4, 5, 6]),
        ("x\r\r\n1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3], [3, 5, 7]),
    ],
)
def test_a_blank_line_in_one_column_is_a_gap(saved, text, values, lines):
    table = load_table(saved(text))
    assert [row[0] for row in cells(table.frame)] == values
    assert table.lines().tolist() == lines


def test_one_known_column_is_not_split_at_its_spaces(saved):
    dialect = load_table(saved("at,y\n2024-01-30 08:00,1\n")).dialect
    frame = read_table(saved("at\n2024-01-31 12:30\n2024-01-31 12:45\n"), like=dialect)
    assert cells(frame) == [["2024-01-31 12:30"], ["2024-01-31 12:45"]]


def test_dialect_settle_a_small_later_file(saved):
    dialect = load_table(saved("a;b\n1,5;x\n2,25;y\n")).dialect
    assert read_table(saved("A;B\n1,234;x\n"), like=dialect)["A"][0] == 1.234
    dialect = load_table(saved("x,u\ny,u\nx,v\n")).dialect
    assert cells(read_table(saved("y,v\n"), like=dialect)) == [["y", "v"]]


@pytest.mark.parametrize("word", ["\u22125", "Baë Dïvö", "\u2705 \U0001f527", "да", "東京"])
def test_utf8_is_never_taken_for_a_code_page(saved, word):
    assert read_table(saved("a,b\n" + f"1.5,x{word}\n" * 60))["b"][0] == f"x{word}"


@pytest.mark.parametrize(
    ("page", "word"),
    [("cp1251", "я"), ("cp1250", "Łódź"), ("cp932", "男"), ("latin-1", "é"), ("mac-roman", "é")],
)
def test_a_later_file_is_taken_to_have_the_same_code_page(saved, page, word):
    text = f"a,b\n1,{word}\n"
    dialect = load_table(saved(text.encode(page)), encoding=page).dialect
    for encoding in (page, "utf-8", "utf-16"):
        assert read_table(saved(text.encode(encoding)), like=dialect)["b"][0] == word


@pytest.mark.parametrize("rows", [None, 2048])
@pytest.mark.parametrize(
    ("late", "expected"),
    [
        (["1,5"], [1.5]),
        (["1.234", *["7"] * 2500, "1,5"], [1234, 1.5]),
        (["1,234", *["7"] * 2500, "1,5"], [1.234, 1.5]),
        (["1.234", *["7"] * 2500, "1.5"], [1.234, 1.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234"], None),
        (["1,234"], None),
    ],
)
def test_a_decimal_mark_far_down_is_judged_as_one_at_the_top(saved, rows, late, expected):
    path = saved("a;b\n" + "".join(f"{cell};x\n" for cell in ["950"] * 2500 + late))
    if expected is None:
        with pytest.raises(ValueError, match=f"'{late[0]}' on line 2,502.*--decimal"):
            list(read_blocks(path, rows))
    else:
        values = [x for block in read_blocks(path, rows) for x in block.frame["a"]]
        assert len(values) == 2500 + len(late)
        assert [x for x in values if x not in (950, 7)] == expected


def test_a_late_accent_decides_the_encoding(saved):
    table = load_table(
        saved(("a,b\n" + "1,plain\n" * 40_000 + f"2,{FRENCH}\n" * 900).encode("cp1252"))
    )
    assert table.frame["b"].iloc[-1] == FRENCH
    assert "cp1252 (a guess)" in table.description


def test_a_late_decimal_comma_speaks_for_other_columns(saved):
    frame = read_table(saved("a;b\n" + "7;1\n" * 1500 + "1.234;1,5\n"))
    assert cells(frame)[-1] == [1234, 1.5]


def test_labels_stay_as_typed_and_rows_know_their_lines(saved):
    path = saved('Title\n\ncode,note,y\n007,"two\nlines",+1\n\n010,true,-1\n011,NA,?\n')
    table = load_table(path, text=["Y"])
    expected = [["007", "two\nlines", "+1"], ["010", "true", "-1"], ["011", None, None]]
    assert cells(table.frame) == expected
    assert table.lines().tolist() == [4, 7, 8]
    assert table.target().known.tolist() == [True, True, False]


@pytest.mark.parametrize("late", ["-,x", '"1,200.5",x', "lots,x", ",", "a,b", "NA,NA", "1, y "])
def test_late_surprises_give_the_same_rows_whole_and_in_blocks(saved, late):
    path = saved("a,b\n" + "1.5,x\n" * 2500 + late + "\n2.5,z\n")
    whole, blocks = load_table(path), list(read_blocks(path, 2048))
    assert len(whole) == 2502 - (late in (",", "a,b"))
    assert (whole.frame["a"].dtype == object) == (late == "lots,x")
    assert [row[1] for x in blocks for row in cells(x.frame)] == [x[1] for x in cells(whole.frame)]
    assert np.concatenate([x.lines() for x in blocks]).tolist() == whole.lines().tolist()
    assert blocks[-1].first_row + len(blocks[-1]) == len(whole)


def test_odd_cells_keep_their_columns_in_a_long_file(saved):
    rows = [[n % 9, n % 7 + 0.5, "xy"[n % 2], n, n / 4 + 0.1] for n in range(2300)]
    rows[3][1] = rows[2100][0] = rows[2200][4] = None
    rows[2100][2] = rows[2250][2] = "z"
    lines = [",".join(map(str, row)) for row in rows]
    for place, word in ((3, "NA"), (2100, "null"), (2200, "-")):
        lines[place] = lines[place].replace("None", word)
    assert cells(read_table(saved("\n".join(["a,b,c,d,e", *lines])))) == rows


def test_a_regular_file_is_read_without_a_copy(saved, monkeypatch):
    monkeypatch.setattr(grid_columns, "_copy", None)
    frame = read_table(saved("Title\n\n" + HEADER + BODY * 80 + "Bern,-,,maybe\n"))
    assert cells(frame)[-2:] == [cells(CLEAN)[-1], ["Bern", None, None, "maybe"]]


WORDS = st.text('ab ,;"\n\t|é', max_size=6).map(lambda text: f"w{text}z")
VALUES = st.none() | st.floats(-1e9, 1e9)


@given(
    rows=st.lists(st.tuples(WORDS, VALUES, st.integers(-99, 99)), min_size=1, max_size=20),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    title=st.booleans(),
)
def test_what_the_csv_module_writes_reads_back(saved, rows, delimiter, ending, title):
    stream = io.StringIO(newline="")
    writer = csv.writer(stream, delimiter=delimiter, lineterminator=ending)
    writer.writerows([["Report"]] * title + [["word", "x", "n"], *rows])
    for few_rows in (0, 100):
        with mock.patch.object(grid_columns, "_FEW_ROWS", few_rows):
            assert cells(read_table(saved(stream.getvalue()))) == [list(row) for row in rows]


@settings(max_examples=150)
@given(st.text('a1.,;:" \t\n\r#?{}[@', max_size=40))
def test_any_text_gives_a_table_or_a_message(saved, text):
    """DuckDB and Python agree on it too, and the rows lie on distinct lines of the file."""

    def outcome(few_rows):
        with mock.patch.object(grid_columns, "_FEW_ROWS", few_rows):
            try:
                table = load_table(saved(text))
            except ValueError as error:
                return str(error), None
        return cells(table.frame), None if table.find_lines is None else table.lines().tolist()

    rows, lines = outcome(100)
    assert outcome(0) == (rows, lines)
    if isinstance(rows, str):
        assert "table [1].csv" in rows
    elif lines is None:
        assert text.strip()[0] in "[{"  # only a JSON document has no lines
    else:
        assert len(rows) == len(lines) > 0
        assert lines == sorted(set(lines) & set(range(1, len(text.splitlines()) + 1)))


def test_standard_input_may_be_gzipped(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MESSY["gzip"])))
    table = load_table("-")
    assert cells(table.frame) == cells(CLEAN)
    assert table.lines()[-1] == 31


@pytest.mark.parametrize("text", [TEXT, '{"a": 1}\n', "1 1:2\n"])
def test_a_table_beyond_memory_is_refused(saved, monkeypatch, text):
    monkeypatch.setattr("svmith.data.table._CELL_BYTES", 2**50)
    with pytest.raises(MemoryError, match=r"Reading all of .*table.* needs about .*Parquet"):
        read_table(saved(text))


def test_limits_and_missing_files(saved, monkeypatch, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.csv"):
        read_table(tmp_path / "nowhere.csv")
    monkeypatch.setattr(source, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to over"):
        read_table(saved(gzip.compress(b"0" * 10**6)))
    monkeypatch.setattr(source, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="line past the limit"):
        read_table(saved("1," * 1000))


def test_a_line_longer_than_the_longest_cell_is_split(saved):
    assert read_table(saved((",".join(["0." + "25" * 400] * 200) + "\n") * 3)).shape == (3, 200)
