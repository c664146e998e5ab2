"""Run scikit-learn's installed SVM tests on svmith's estimators: python tests/sklearn_suite.py

Arguments go to pytest. Errors and warnings must have the same types, but may use other words.
"""

import sys

import pytest
import sklearn.svm

import svmith

MODULES = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
MOST_EXCEPTIONS = 15

# Test name, with or without its parameters: why svmith differs. Each of these must fail.
EXCEPTIONS = {
    "test_tweak_params": "It sets the private _dual_coef_.",
    "test_svc_raises_error_internal_representation": "It damages the private _n_support.",
    "test_probability_raises_futurewarning": "probability is not deprecated here.",
    "test_svc_nusvc_probA_probB_deprecated": "probA_ and probB_ are not deprecated here.",
    "test_bad_input": "It expects a model fitted on dense rows to refuse sparse ones.",
    "test_svr_errors": "A kernel function's wrong shape is refused in fit, not first in predict.",
    "test_linear_svm_convergence_warnings": "Its six rows are solved within its two iterations.",
    "test_svc_ovr_tie_breaking": (
        "It expects predict and decision_function to give a pair's value of exactly 0 to "
        "different classes; here they agree."
    ),
}
# These pass or fail with the rounding.
LAST_BIT = {
    "test_custom_kernel_not_array_input[SVR]": (
        "It expects the linear kernel, which is centered here, and its precomputed matrix to give "
        "scores that are equal to the last bit."
    ),
}


def ignoring_match(expectation):
    return lambda *args, match=None, **kwargs: expectation(*args, **kwargs)


class Swap:
    """A pytest plugin. It acts before collection, which is when the tests import the classes."""

    def pytest_configure(self):
        for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"):
            setattr(sklearn.svm, name, getattr(svmith, name))
        pytest.raises, pytest.warns = ignoring_match(pytest.raises), ignoring_match(pytest.warns)

    def pytest_collection_modifyitems(self, items):
        excepted = 0
        for item in items:
            certain = EXCEPTIONS.get(item.name) or EXCEPTIONS.get(item.originalname)
            if reason := certain or LAST_BIT.get(item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=bool(certain)))
                excepted += 1
        if excepted > MOST_EXCEPTIONS:
            raise pytest.UsageError(
                f"{excepted} cases are excepted; at most {MOST_EXCEPTIONS} may."
            )


if __name__ == "__main__":
    options = ["--import-mode=prepend", "-p", "no:cacheprovider", "--disable-warnings", "-rfx"]
    sys.exit(pytest.main([*options, "--pyargs", *MODULES, *sys.argv[1:]], plugins=[Swap()]))
