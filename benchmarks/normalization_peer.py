"""The paper's protocol in scikit-learn, on all cores. Its PNN is SciPy on shared distances."""

import time
import warnings
from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC


def _score_fold(X, y, test, classifier, method, grids):
    """For each class against the rest (once for two classes), the accuracy at the best gamma."""
    A, B = X[~test], X[test]
    if method == "symmetric":
        scaler = MinMaxScaler((-1, 1)).fit(A)
        A, B = scaler.transform(A), scaler.transform(B)
    classes = np.unique(y)
    sides = y[~test] == classes[:, None]
    wanted = range(len(classes) if len(classes) > 2 else 1)
    if classifier == "knn":
        answers = [[KNeighborsClassifier(3).fit(A, sides[c]).predict(B)] for c in wanted]
    elif classifier == "svm":
        models = [SVC(C=1e4, gamma=gamma) for gamma in grids["standard"]]
        answers = [[model.fit(A, sides[c]).predict(B) for model in models] for c in wanted]
    else:
        parts = [cdist(B, A[side], "sqeuclidean") for side in sides]
        sums = np.array([[logsumexp(-g * d, axis=1) for g in grids["wide"]] for d in parts])
        rests = [logsumexp(np.delete(sums, c, axis=0), axis=0) for c in wanted]
        odds = np.log(sides.sum(axis=1) / (~sides).sum(axis=1))
        answers = [sums[c] - rests[c] > odds[c] for c in wanted]
    return [(np.array(answers[c]) == (y[test] == classes[c])).mean(axis=1).max() for c in wanted]


def _labeled(key, *arguments):
    return key, _score_fold(*arguments)


def peer_scores(problems, grids, limit):
    """The seconds taken, and the Q of each cell that was finished within `limit` seconds.

    `problems` maps names to rows, labels and the fold of each row.
    """
    tasks = [
        delayed(_labeled)((name, kind, method), X, y, folds == fold, kind, method, grids)
        for name, (rows, labels, folds) in problems.items()
        for X, y in [(rows.to_numpy(float), np.unique(labels, return_inverse=True)[1])]
        for kind in ("svm", "pnn", "knn")
        for method in ("none", "symmetric")
        for fold in range(5)
    ]
    found = defaultdict(list)
    with Parallel(-1, return_as="generator_unordered", batch_size=1) as pool:
        list(pool(tasks[-8:]))  # starts the workers, untimed
        start, results = time.perf_counter(), pool(tasks)
        for key, scores in results:
            found[key].append(scores)
            if (seconds := time.perf_counter() - start) > limit:
                break
        with warnings.catch_warnings(action="ignore"):  # that tasks were cancelled
            results.close()
    return seconds, {key: np.mean(scores) for key, scores in found.items() if len(scores) == 5}
