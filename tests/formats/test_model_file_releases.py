"""Files that earlier releases wrote must keep their answers. The scripts in saved/ add to them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import svmith
from svmith.estimators.stored.schema import ESTIMATORS

SAVED = Path(__file__).with_name("saved")
FILES = sorted(SAVED.glob("*.svmith"))
PICKLES = sorted(SAVED.glob("*.pickle"))


def assert_keeps_its_answers(model, path):
    answers = json.loads(path.with_suffix(".json").read_text())
    rows = answers.pop("rows")
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows)
    assert answers
    for name, expected in answers.items():
        found = getattr(model, name) if name.endswith("_") else getattr(model, name)(rows)
        if found.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
        else:
            assert found.tolist() == expected


def test_every_estimator_has_a_saved_file():
    assert set(ESTIMATORS) <= {path.stem.partition("-")[2] for path in FILES}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_model_keeps_its_answers(path, tmp_path):
    model = svmith.load(path)
    assert_keeps_its_answers(model, path)
    svmith.save(model, tmp_path / "again")
    assert_keeps_its_answers(svmith.load(tmp_path / "again"), path)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_pickled_model_keeps_its_answers(path):
    model = pickle.loads(path.read_bytes())
    assert_keeps_its_answers(model, path)
    assert_keeps_its_answers(pickle.loads(pickle.dumps(model)), path)
    assert clone(model).get_params() == model.get_params()
