"""scikit-learn's common checks, which define what an estimator is."""

import pytest
from samples import ESTIMATORS, make
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def expected_failures(estimator):
    """A subset of what scikit-learn expects of its own class of the same name."""
    reason = "It compares two solves to 1e-7, far below tol. test_faults_weights covers this."
    failures = {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }
    if type(estimator).__name__ == "NuSVC":
        failures["check_class_weight_classifiers"] = "nu fixes each class's total weight."
        failures["check_classifiers_one_label_sample_weights"] = "nu is infeasible there."
    return failures


@parametrize_with_checks(
    [make(name) for name in ESTIMATORS]
    + [make("SVC", kernel="precomputed"), make("SVC", kernel="linear")]
    + [make("SVC", probability=True, random_state=0)],
    expected_failed_checks=expected_failures,
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_column_names_are_checked(name):
    check_dataframe_column_names_consistency(name, make(name))
