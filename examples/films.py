"""Tell a film's genre from its numbers of fights and kisses."""

import pandas as pd

from vicinal import KNeighborsClassifier

films = pd.DataFrame(
    {
        "fights": [3, 2, 1, 101, 99, 98],
        "kisses": [104, 100, 81, 10, 5, 2],
        "genre": ["Romance", "Romance", "Romance", "Action", "Action", "Action"],
    }
)
model = KNeighborsClassifier().fit(films[["fights", "kisses"]], films["genre"])

[genre] = model.predict(pd.DataFrame({"fights": [18], "kisses": [90]}))
print(f"A film with 18 fights and 90 kisses is: {genre}")
