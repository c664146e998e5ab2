import csv
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmith.data.output import whole_file, write_csv


def written(blocks, path):
    write_csv(blocks, path)
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    def blocks():
        yield {"x": [1]}
        assert os.name == "nt" or list(tmp_path.iterdir()) == [path]  # what a kill would leave
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv(blocks(), path)
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with whole_file(link, "wb") as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_bad_place_is_named(tmp_path):
    with pytest.raises(OSError, match="folder does not exist"):
        write_csv([], tmp_path / "no" / "out.csv")
    with pytest.raises(OSError, match="is a folder"):
        write_csv([], tmp_path)


def test_formulas_stay_text_and_signed_labels_stay_as_typed(tmp_path):
    formulas, plain = ["=1+1", "@x", "+A1", "-2+3", " =x"], ["+1", "-1", "-", "-1e-3", "007", "é"]
    rows = written([{"=name": formulas}, {"=name": [*plain, None]}], tmp_path / "out.csv")
    assert [x for (x,) in rows] == ["'=name", *("'" + x for x in formulas), *plain, ""]


@given(st.lists(st.tuples(st.text('a,;"\n\r é').map("w{}".format), st.floats(allow_nan=False))))
def test_the_csv_module_reads_back_what_was_written(tmp_path_factory, rows):
    block = {"text": [text for text, _ in rows], "x": np.array([x for _, x in rows])}
    _, *read = written([block, block], tmp_path_factory.getbasetemp() / "out.csv")
    assert [(text, float(x)) for text, x in read] == rows * 2
