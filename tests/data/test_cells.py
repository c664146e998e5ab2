from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmith.data.cells import category_key, decimal_mark, is_number, match_categories, parse_numbers
from svmith.data.columns import as_text_column
from svmith.data.dates import date_order, is_date, parse_dates
from svmith.data.names import find_column, match_names, unique_names

EPOCH = datetime(1970, 1, 1)


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_any_float_reads_back_exactly(values, mark):
    numbers, bad, *_ = parse_numbers([repr(x).replace(".", mark) for x in values], mark)
    assert numbers.tolist() == values
    assert not bad.any()


@settings(max_examples=200)
@given(
    cents=st.integers(-(10**12), 10**12),
    marks=st.sampled_from([",.", ".,", "\xa0,", "'.", "\u202f,"]),
    minus=st.sampled_from(["-{}", "\u2212{}", "({})", "{}-"]),
    unit=st.sampled_from(["{}", "${}", "{} \u20ac", "{}%", "{} kg"]),
)
def test_dressed_numbers_keep_their_value(cents, marks, minus, unit):
    text = unit.format(f"{abs(cents) / 100:,.2f}".translate(str.maketrans(",.", marks)))
    text = minus.format(text) if cents < 0 else text
    assert decimal_mark([text]) == marks[1]
    assert parse_numbers([text], marks[1])[0][0] == cents / 100


@pytest.mark.parametrize("text", ["2020_01", "1.2.3", "1,2,3", "5more", "10-20", "3A", "(5", "NA"])
def test_codes_are_not_numbers(text):
    assert not is_number(text)


def test_units_that_differ_are_not_dropped():
    assert parse_numbers(["5 kg", "300 g", "7", "-"], ".")[1].tolist() == [True, True, False, False]


@settings(max_examples=300)
@given(st.text("0123456789.,-+/:eE() %$T\u0663\u00b2\u2212jan", max_size=14))
def test_any_cell_is_judged_the_same_alone_and_in_a_column(text):
    known = [~np.isnan(parse_numbers([text, "word"], mark)[0][0]) for mark in ".,"]
    assert is_number(text) == any(known)
    dates = [~np.isnan(parse_dates([text], order)[0][0]) for order in ("dmy", "mdy")]
    assert is_date(text) == any(dates)


@settings(max_examples=200)
@given(
    st.datetimes(datetime(1969, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
            *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y"),
        ]
    ),
    st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p", "T%H:%M:%SZ"]),
)
def test_dates_agree_with_strptime(moment, day, time):
    text = moment.strftime(day + time)
    expected = (datetime.strptime(text, day + time) - EPOCH).total_seconds() / 86400
    order = "mdy" if day.startswith("%m") else "dmy"
    assert parse_dates([text], order)[0][0] == pytest.approx(expected, abs=1e-9)


def test_time_zones_name_the_same_instant():
    texts = ["2024-03-01T12:00:00Z", "2024-03-01 17:30:00+05:30", "01 Mar 2024 07:00 -0500"]
    assert len(set(parse_dates(texts, None, utc=True)[0])) == 1


def test_day_and_month_are_never_guessed():
    assert date_order(["01/02/2024", "13/02/2024"], "day") == "dmy"
    assert date_order(["01/02/2024", "02/13/2024"], "day") == "mdy"
    with pytest.raises(ValueError, match=r"'day'.*01/02/2024.*--date-order"):
        date_order(["01/02/2024"], "day")
    with pytest.raises(ValueError, match="day first"):
        date_order(["13/02/2024", "02/13/2024"], "day")


def test_spellings_of_a_category():
    assert len({category_key(x) for x in ["Yes", " yes", "YES", "yes."]}) == 1
    assert len({category_key(x) for x in ["AA", "Aa", "aa", "1.1", "1.10", "7", "007"]}) == 7
    found = match_categories(["7", "1", "MALE", "A", "new"], ["007", "+1", "male", "a", "A"])
    assert found.tolist() == [0, 1, 2, 4, -1]


@given(st.lists(st.text("aA (2)", max_size=5), max_size=12))
def test_names_become_unique_and_are_found_again(typed):
    names = unique_names(typed)
    assert len(set(names)) == len(typed)
    assert match_names(names[::-1], names) == list(range(len(names)))[::-1]


def test_a_column_by_name_or_number():
    names = ["Body Mass", "3", "x", "X", "Species"]
    wanted = ["body_mass", "3", 3, "X", "5", -1]
    assert [find_column(column, names) for column in wanted] == [0, 1, 2, 3, 4, 4]
    with pytest.raises(ValueError, match="Did you mean 'Species'"):
        find_column("Specis", names)
    with pytest.raises(ValueError, match="from 1 to 5"):
        find_column(0, names)


@pytest.mark.parametrize(
    ("texts", "values", "unit"),
    [
        (["950", "1.2 K", "3M"], [950, 1200, 3e6], ""),
        (["$950", "$1.2K"], [950, 1200], "$"),
        (["293 K", "295.5 K"], [293, 295.5], "K"),
        (["CHF 1'200.50", "7"], [1200.5, 7], "CHF"),
        (["5 kg", "7"], [5, 7], "kg"),
        (["1.2 kg", "950"], [np.nan, 950], "?"),
        (["45%", "0.5"], [np.nan, 0.5], "?"),
    ],
)
def test_a_column_is_read_in_one_unit(texts, values, unit):
    parsed = parse_numbers(texts, ".")
    np.testing.assert_array_equal(parsed.values, values)
    assert parsed.unit == unit


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("Mon Jan  3 12:00:05 2022", datetime(2022, 1, 3, 12, 0, 5)),
        ("Mon Jan 03 12:00:05 -0800 2022", datetime(2022, 1, 3, 12, 0, 5)),
        ("03/Jan/2022:12:00:05 +0100", datetime(2022, 1, 3, 12, 0, 5)),
        ("Mon, 03 Jan 2022 12:00:05 GMT", datetime(2022, 1, 3, 12, 0, 5)),
        ("2022-01-03T12:00:05.5+05:30", datetime(2022, 1, 3, 12, 0, 5, 500000)),
        ("Sept. 3rd, 2020", datetime(2020, 9, 3)),
        ("August 2020", datetime(2020, 8, 1)),
        ("08/2020", datetime(2020, 8, 1)),
        ("2020-08", datetime(2020, 8, 1)),
        ("6:30 pm", datetime(1970, 1, 1, 18, 30)),
        ("50:00:07", datetime(1970, 1, 3, 2, 0, 7)),
    ],
)
def test_other_spellings_of_a_time(text, moment):
    expected = (moment - EPOCH).total_seconds() / 86400
    assert parse_dates([text], None).days[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("text", ["1.2.10", "4711-03", "10-20", "1:2", "May", "2020", "31/02/2020"])
def test_codes_are_not_dates(text):
    assert not is_date(text)


def test_letter_case_sets_codes_apart():
    def levels(*values):
        return len(as_text_column(list(values)).merged().values)

    assert levels("AaBb", "AABB", "aabb") == levels("CM7", "Cm7", "G7") == 3
    assert levels("Yes", "yes", "YES", "McLean") == 2
    assert match_categories(["AaBb", "MCLEAN"], ["AABB", "McLean"]).tolist() == [-1, 1]
