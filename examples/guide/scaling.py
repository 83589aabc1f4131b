"""Draw scaling.png: grams drown out millimetres until the columns are standardised."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal import KNeighborsClassifier, plot

columns = ["bill_length_mm", "body_mass_g"]
penguins = pd.read_csv(Path(__file__).parents[1] / "penguins.csv").dropna(subset=columns)
X, y = penguins[columns], penguins["species"]
models = {
    "As measured": KNeighborsClassifier(),
    "Standardised": make_pipeline(StandardScaler(), KNeighborsClassifier()),
}

figure, axes = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
for (name, model), ax in zip(models.items(), axes, strict=True):
    accuracy = cross_val_score(model, X, y).mean()
    plot.decision_regions(model.fit(X, y), X, y, ax=ax).set_title(f"{name}: {accuracy:.0%} right")
figure.savefig("scaling.png")
