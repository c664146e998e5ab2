import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score, root_mean_squared_error

from svmith.report.streaming_metrics import Sample, ValueMetrics


@given(n_blocks=st.integers(1, 20), offset=st.sampled_from([0.0, 1e9]))
def test_regression_scores_do_not_depend_on_blocks_or_offset(n_blocks, offset):
    true, noise = np.random.default_rng(n_blocks).normal(size=(2, 200))
    true = np.sort(true) + offset
    metrics = ValueMetrics()
    for rows in np.array_split(np.arange(200), n_blocks):
        metrics.add(true[rows], (true + noise)[rows])
    assert metrics.scores()["r2"] == pytest.approx(r2_score(true, true + noise), abs=1e-6)
    assert metrics.scores()["rmse"] == pytest.approx(root_mean_squared_error(true, true + noise))


def test_a_sample_is_bounded_ordered_and_even():
    sample = Sample(1000)
    for block in np.array_split(np.arange(100_000), 37):
        sample.add(block, -block)
    rows, negated = sample.parts
    assert len(rows) == 1000
    assert (np.diff(rows) > 0).all()
    assert (rows == -negated).all()
    assert np.abs(np.bincount(rows // 25_000) - 250).max() < 50
