"""Draw vote.png: a vote that flips between k=3 and k=5."""

import matplotlib.pyplot as plt

from vicinal import KNeighborsClassifier, plot

X = [(4.4, 4.5), (3.3, 3.5), (7.0, 6.5), (6.8, 1.5), (4.6, 3.2), (2.6, 5.0), (3.6, 5.9), (1.0, 2.0)]
y = ["apple"] * 4 + ["pear"] * 4

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for k, ax in zip((3, 5), axes, strict=True):
    plot.neighbors(KNeighborsClassifier(k).fit(X, y), X, y, query=(4, 4), ax=ax)
figure.savefig("vote.png")
