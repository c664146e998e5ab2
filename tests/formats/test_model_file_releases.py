"""Files that earlier releases wrote must keep their answers. `saved/make.py` adds to them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import svmith
from svmith.formats.model_file.archive import VERSION
from svmith.formats.model_file.values import ESTIMATORS

FILES = sorted(Path(__file__).with_name("saved").glob("*.svmith"))


def test_every_estimator_has_a_file_of_this_version():
    assert {f"v{VERSION}-{name}" for name in ESTIMATORS} <= {path.stem for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_model_keeps_its_answers(path):
    model, answers = svmith.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = answers.pop("rows")
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows)
    assert answers
    for method, expected in answers.items():
        found = getattr(model, method)(rows)
        if found.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
        else:
            assert found.tolist() == expected
