"""The two searches that a compiled engine offers, over the one routine that it writes."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vicinal._search.found import Answers


class Searcher(ABC):
    """An index over one segment of rows."""

    def nearest(
        self, queries: Any, k: int, radii: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest rows within each query's radius, with (inf, -1) where there are fewer."""
        answers = Answers.of(queries.shape[0], k, k, radii)
        self.answer(queries, answers, threads)
        return answers.distances, answers.rows

    def within(
        self, queries: Any, radii: np.ndarray, width: int, threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many rows lie within each radius, and those rows where they fit in `width`."""
        answers = Answers.of(queries.shape[0], 0, width, radii)
        self.answer(queries, answers, threads)
        return answers.counts, answers.distances, answers.rows

    @abstractmethod
    def answer(self, queries: Any, answers: Answers, threads: int) -> None:
        """Fill in `answers`."""
