"""Draw the sparse SVM's centers beside an exact SVM's support vectors.

python examples/sparse_centers.py [FILE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from svmith import SVC, SparseSVC

X, y = make_moons(600, noise=0.25, random_state=0)
X_test, y_test = make_moons(5000, noise=0.25, random_state=1)
grid = np.stack(np.meshgrid(np.linspace(-1.8, 2.8, 150), np.linspace(-1.3, 1.8, 150)), axis=-1)

plot = Figure((11, 3.2), layout="constrained")
models = {"SVC": SVC(gamma=2), "D=4": SparseSVC(gamma=2, D=4)}
models["max_centers=4"] = SparseSVC(gamma=2, max_centers=4)
for axes, (name, model) in zip(plot.subplots(1, 3), models.items(), strict=True):
    points = model.fit(X, y).support_vectors_
    values = model.decision_function(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    axes.scatter(*X.T, c=np.where(y, "tab:orange", "tab:blue"), s=6, alpha=0.5)
    axes.scatter(*points.T, s=60, facecolors="none", edgecolors="black")
    axes.contour(grid[..., 0], grid[..., 1], values, [0], colors="black", linewidths=1)
    title = f"{name}: {len(points)} points, {model.score(X_test, y_test):.1%} correct"
    axes.set(title=title, xticks=[], yticks=[])
    print(title)
plot.savefig(sys.argv[1] if len(sys.argv) > 1 else "sparse-centers.png")
