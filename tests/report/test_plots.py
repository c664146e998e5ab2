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
