"""The table of Guo (2012): python -m benchmarks.sparse_paper --data DIR

Each run is a stratified 50/50 split, with columns scaled to [-1, 1] by the training half. Both
methods are tuned by 5-fold cross-validation, and treat each class against the rest.

Figures are means of 10 runs. The SVM's support vectors are summed over the classes. It is tuned on
the same folds but a coarser grid: C = 1 to 2^8 and gamma = 2^-7 to 2^3, in steps of 4x.
"""

import argparse
import warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import MinMaxScaler

import svmith
from benchmarks.datasets import add_data_option, read
from benchmarks.tables import row, table

# The paper's name, then its error (%) and centers, and its SVM's error and support vectors.
PAPER = {
    "automobile-2class": ("automobile", 13.8, 43, 16.7, 50),
    "bupa": ("bupa", 30.9, 21, 30.1, 118),
    "heart-statlog": ("heart", 16.7, 25, 17.4, 65),
    "diabetes": ("pima", 23.1, 24, 24.2, 208),
    "iris": ("iris", 4.2, 23, 4.7, 77),
    "tae": ("tae", 49.0, 48, 49.9, 168),
    "thyroid": ("thyroid", 5.9, 39, 5.2, 45),
    "yeast": ("yeast", 41.6, 149, 40.8, 1601),
}
SVM_GRID = [(2.0**c, 2.0**g) for c in range(0, 9, 2) for g in range(-7, 4, 2)]


def against_rest(X, y, new, C, gamma):
    """Predictions for `new` by one exact SVM for each class, and all their support vectors."""
    classes = np.unique(y)
    if len(classes) == 2:
        model = svmith.SVC(C=C, gamma=gamma).fit(X, y)
        return model.predict(new), len(model.support_)
    models = [svmith.SVC(C=C, gamma=gamma).fit(X, y == label) for label in classes]
    winners = np.argmax([model.decision_function(new) for model in models], axis=0)
    return classes[winners], sum(len(model.support_) for model in models)


def one_run(X, y, seed):
    X, new, y, truth = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    scaler = MinMaxScaler((-1, 1)).fit(X)
    X, new = scaler.transform(X), scaler.transform(new)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y))
    sparse = svmith.SparseSVCCV(multi_class="rest", cv=folds).fit(X, y)

    def mistakes(setting):
        return sum((against_rest(X[a], y[a], X[b], *setting)[0] != y[b]).sum() for a, b in folds)

    labels, n_support = against_rest(X, y, new, *min(SVM_GRID, key=mistakes))
    errors = 100 * np.mean([sparse.predict(new) != truth, labels != truth], axis=1)
    return errors[0], sparse.n_centers_, errors[1], n_support


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--sets", nargs="+", choices=PAPER, default=PAPER)
    options = parser.parse_args()
    if options.data is None:
        parser.error("The paper's sets are read from files: pass --data DIR.")
    # The grids reach one-class models on purpose, and yeast has a class smaller than the folds.
    warnings.simplefilter("ignore", UserWarning)
    columns = ["Error (%)", "Centers", "SVM error (%)", "SVM support vectors"]
    print(table(["Set", *(name for column in columns for name in (column, "Paper"))]))
    for stem in options.sets:
        X, y = read(options.data, stem)
        runs = np.array([one_run(X, y, seed) for seed in range(options.runs)])
        mean, spread = runs.mean(axis=0), runs.std(axis=0)
        ours = [f"{mean[i]:.0f}" if i % 2 else f"{mean[i]:.1f} ± {spread[i]:.1f}" for i in range(4)]
        name, *theirs = PAPER[stem]
        cells = (cell for pair in zip(ours, theirs, strict=True) for cell in pair)
        print(row([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
