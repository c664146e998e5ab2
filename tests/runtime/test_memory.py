import numpy as np
import pytest

from svmith import SVC, SVR


def test_a_table_beyond_memory_is_refused_before_any_copy():
    X = np.broadcast_to(np.zeros(1), (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"1,000,000 rows of 1,000,000 columns needs.*fewer rows"):
        SVR().fit(X, np.zeros(10**6))


def test_a_kernel_function_is_not_asked_for_a_matrix_beyond_memory():
    def kernel(A, B):
        raise AssertionError

    with pytest.raises(MemoryError, match="built-in kernel"):
        SVC(kernel=kernel).fit(np.zeros((2 * 10**6, 1)), np.arange(2 * 10**6) % 2)
