import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import svmith


def axes():
    return Figure().subplots()


def test_roc_draws_on_the_given_axes_and_states_the_area():
    shares = np.random.default_rng(0).random(200)
    y = np.where(np.random.default_rng(1).random(200) < shares, "_yes", "no")
    ax = axes()
    assert svmith.plot_roc(y, np.c_[1 - shares, shares], ["no", "_yes"], ax=ax) is ax
    (entry,) = ax.get_legend().get_texts()
    assert entry.get_text().endswith(f"_yes: {roc_auc_score(y == '_yes', shares):.3f}")


def test_true_probabilities_lie_on_the_diagonal():
    shares, draws = np.random.default_rng(0).random((2, 20_000))
    ax = svmith.plot_calibration(draws < shares, np.c_[1 - shares, shares], [False, True], axes())
    assert_allclose(*ax.lines[-1].get_data(), atol=0.04)


def test_confusion_keeps_the_most_confused_of_many_classes():
    counts = np.eye(50, dtype=int) * 9
    counts[48, 49] = 4
    ax = svmith.plot_confusion(counts, list(range(50)), ax=axes())
    assert [label.get_text() for label in ax.get_yticklabels()][-3:] == ["27", "48", "49"]
    assert [text.get_position() for text in ax.texts if text.get_text() == "4"] == [(29, 28)]


def test_search_marks_the_best_setting():
    ax = svmith.plot_search([1, 1, 10, 10], [0.1, 1, 0.1, 1], [0.5, 0.6, 0.9, np.nan], ax=axes())
    assert ax.lines[0].get_xydata().tolist() == [[0.1, 10]]


def row_names(ax):
    return {label.get_position()[1]: label.get_text() for label in ax.get_yticklabels()}


def bars(ax):
    return {row_names(ax)[round(bar.get_center()[1])]: bar.get_width() for bar in ax.patches}


def points_by_label(ax):
    return {line.get_label(): line.get_xydata().tolist() for line in ax.lines}


def test_predictions_stand_against_the_truth_and_the_diagonal():
    ax = svmith.plot_predictions([1, 2, 6], [1.5, 2, 4], ax=axes())
    cloud, diagonal = ax.lines
    assert cloud.get_xydata().tolist() == [[1, 1.5], [2, 2], [6, 4]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("true value", "predicted value")
    assert (diagonal.get_xy1(), diagonal.get_slope()) == ((3, 3), 1)


def test_residuals_are_true_minus_predicted():
    cloud, zero = svmith.plot_residuals([1, 2, 6], [1.5, 2, 4], ax=axes()).lines
    assert cloud.get_xydata().tolist() == [[1.5, -0.5], [2, 0], [4, 2]]
    assert list(zero.get_ydata()) == [0, 0]


def test_scores_are_named_bars_and_the_chosen_one_stands_out():
    scores = {"none": 0.5, "standard": 0.875, "unit": 0.75}
    ax = svmith.plot_scores(scores, chosen="standard", ax=axes())
    assert bars(ax) == scores
    assert [text.get_text() for text in ax.texts] == ["50.0%", "87.5%", "75.0%"]
    first, chosen, last = (bar.get_facecolor() for bar in ax.patches)
    assert first == last != chosen


def test_importance_keeps_the_15_largest_in_order():
    drops = {f"x{n}": n / 100 for n in np.random.default_rng(0).permutation(20)}
    ax = svmith.plot_importance(drops, ax=axes())
    assert list(bars(ax).items()) == [(f"x{n}", n / 100) for n in range(19, 4, -1)]


def test_sizes_rise_from_left_to_right_beside_the_exact_model():
    ax = svmith.plot_sizes({30: 0.9, 3: 0.7, 10: 0.8}, exact=(400, 0.95), ax=axes())
    assert points_by_label(ax)["small models"] == [[3, 0.7], [10, 0.8], [30, 0.9]]
    assert points_by_label(ax)["exact SVM"] == [[400, 0.95]]
    assert ax.get_xscale() == "log"


def test_rows_are_drawn_by_class_with_support_vectors_and_suspects_marked():
    points = [[0, 1], [2, 3], [4, 5]]
    ax = svmith.plot_rows(points, ["a", "b", "a"], support=[0, 1], suspects=[2], ax=axes())
    assert points_by_label(ax) == {
        "a": [[0, 1], [4, 5]],
        "b": [[2, 3]],
        "support vector": [[0, 1], [2, 3]],
        "suspect row": [[4, 5]],
    }


def test_rows_of_a_regression_are_colored_by_the_target():
    (cloud,) = svmith.plot_rows([[0, 1], [2, 3]], [0.5, 7], classes=False, ax=axes()).collections
    assert cloud.get_offsets().tolist() == [[0, 1], [2, 3]]
    assert cloud.get_array().tolist() == [0.5, 7]


def test_comparison_averages_over_the_tables():
    keys = ("classifier", "grid", "normalization", "accuracy", "standard_error")
    results = [
        ("svm", "broad", "none", 0.6, 0.03),
        ("svm", "broad", "none", 0.8, 0.04),
        ("svm", "broad", "unit", 0.9, 0.0),
        ("svm", "broad", "unit", 1.0, 0.02),
    ]
    ax = svmith.plot_comparison([dict(zip(keys, x, strict=True)) for x in results], ax=axes())
    ((means, _, (errors,)),) = ax.containers
    assert row_names(ax) == {0: "none", 1: "unit"}
    assert_allclose(means.get_xydata(), [[0.7, 0], [0.95, 1]])
    assert_allclose(np.array(errors.get_segments())[..., 0], [[0.675, 0.725], [0.94, 0.96]])


def test_gammas_have_areas_in_proportion_to_their_wins():
    entry = {"normalization": "unit", "gammas": [0.1, 1, 10], "counts": [1, 0, 3]}
    ax = svmith.plot_gammas([entry], ax=axes())
    (dots,) = ax.collections
    assert row_names(ax) == {0: "unit"}
    assert dots.get_offsets().tolist() == [[0.1, 0], [10, 0]]
    assert_allclose(dots.get_sizes() / dots.get_sizes().sum(), [0.25, 0.75])
