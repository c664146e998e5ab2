import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svmith.runtime import simd


@numba.njit
def operate(x, y, out, wide):
    a, b = simd.load(x, 1), simd.load(y, 0)
    width = simd.lanes(x)
    simd.store(out, 0, (1 - a) * b / 2.0 + simd.lane_numbers(x))
    simd.store(out, width, simd.fma(a, 3.0, b))
    simd.store(out, 2 * width, simd.where_greater(a, b, simd.splat(x, 7), simd.maximum(a, 0.0)))
    simd.store(out, 3 * width, simd.exp2(a * 20.0))
    simd.store(out, 4 * width, simd.rough_rsqrt(a * a))
    simd.store(out, 5 * width, simd.exp2(simd.load(y, width)))
    simd.accumulate(wide, 0, a)
    return simd.total(a), simd.largest(a), simd.tag_of(simd.largest(simd.tagged(a, 100)))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_vectors_compute_what_numpy_does(dtype, rtol):
    width = simd.lane_count(dtype)
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 2 * width)).astype(dtype)
    y[width : width + 4] = 0, -1e30, -np.inf, np.nan
    out, wide = np.empty((6, width), dtype), np.full(width, 1e9)
    total, largest, tag = operate(x, y, out, wide)
    a, b = x[1 : width + 1], y[:width]
    assert_allclose(out[0], (1 - a) * b / 2 + np.arange(width), rtol=rtol)
    assert_allclose(out[1], 3 * a + b, atol=rtol)
    assert_array_equal(out[2], np.where(a > b, 7, np.maximum(a, 0)))
    assert_allclose(out[3], np.exp2(a * 20), rtol=rtol)
    assert_allclose(out[4], 1 / abs(a), rtol=0.04)
    assert out[5, 0] == 1
    assert_allclose(out[5, 1:4], 0, atol=1e-20)
    assert_array_equal(wide, 1e9 + a.astype(float))
    assert total == pytest.approx(a.sum(), abs=30 * rtol)
    assert (largest, tag) == (a.max(), 100 + a.argmax())


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_aligned_arrays_start_on_a_cache_line(size):
    array = simd.aligned_empty(size, np.float32)
    assert (len(array), array.ctypes.data % 64) == (size, 0)
