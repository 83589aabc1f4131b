"""Classify three points from four, and look at the neighbours behind the first answer."""

from vicinal import KNeighborsClassifier

rows = [[0, 0, 0], [0, 0.5, 0], [1, 2, -2.5], [1, 2, -2]]
labels = ["a", "a", "b", "b"]
queries = [[1, 1, 0], [2, 2, -1], [1, 1, -3]]

model = KNeighborsClassifier(n_neighbors=2).fit(rows, labels)
print("Classes:", *model.predict(queries))

distances, neighbours = model.kneighbors(queries)
print(f"The first query's neighbours are rows {neighbours[0]}, at {distances[0]}")
