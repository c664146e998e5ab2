import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose

from svmith import SVC, ColumnScaler

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X[:, 0] > 0


@pytest.mark.parametrize("chunks", [None, 25])
def test_an_xarray_is_lazy_only_if_it_has_chunks(chunks):
    rows = xarray.DataArray(X) if chunks is None else xarray.DataArray(X).chunk(chunks)
    scaled = ColumnScaler().fit(rows).transform(rows)
    assert isinstance(scaled, np.ndarray) == (chunks is None)
    assert_allclose(scaled, (X - X.mean(axis=0)) / X.std(axis=0))


def test_a_classifier_takes_an_xarray_in_memory():
    rows = xarray.DataArray(X)
    values = SVC().fit(rows, xarray.DataArray(Y)).decision_function(rows)
    assert isinstance(values, np.ndarray)
    assert_allclose(values, SVC().fit(X, Y).decision_function(X))
