"""Classify Fisher's irises from four measurements of each flower."""

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal import KNeighborsClassifier

X, y = load_iris(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=22)

# Standardising gives each measurement an equal say in the distance.
model = make_pipeline(StandardScaler(), KNeighborsClassifier(n_neighbors=9))
predictions = model.fit(X_train, y_train).predict(X_test)

print(f"{(predictions == y_test).sum()} of {len(y_test)} held-out flowers are classified right")
