import numpy as np
import pytest

from svmith import SVC

X, Y = np.arange(8.0)[:, None], ["+1", "007"] * 4


def test_labels_that_look_like_numbers_stay_text():
    assert SVC(C=100, class_weight={"007": 1.5}).fit(X, Y).class_weight_.tolist() == [1, 1.5]


def test_a_weight_for_an_unknown_label_is_refused():
    with pytest.raises(ValueError, match=r"names \[7\], but the classes are \['\+1', '007'\]"):
        SVC(class_weight={7: 3}).fit(X, Y)
