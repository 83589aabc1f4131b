"""Draw choosing_k.png: the regions of a small, a good and a large k, and the score of every k."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from vicinal import KNeighborsClassifier, KNeighborsClassifierCV, plot

X, y = make_moons(300, noise=0.3, random_state=0)
tuner = KNeighborsClassifierCV(n_neighbors=range(1, 202, 2), weights=["uniform"]).fit(X, y)

figure, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
*panels, last = axes.flat
for k, ax in zip((1, tuner.best_params_["n_neighbors"], 201), panels, strict=True):
    plot.decision_regions(KNeighborsClassifier(k).fit(X, y), X, y, ax=ax).set_title(f"k={k}")
plot.k_curve(tuner, ax=last)
figure.savefig("choosing_k.png")
