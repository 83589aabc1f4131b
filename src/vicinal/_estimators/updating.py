"""Adding and removing rows without a refit."""

from typing import Any, Self

from numpy.typing import ArrayLike

from vicinal._estimators.base import NeighborsBase
from vicinal._estimators.parameters import same_value
from vicinal._estimators.validation import check_groups, check_row_numbers, check_targets
from vicinal._metrics import is_precomputed
from vicinal._neighborhoods import FittedState


class UpdateMixin(NeighborsBase):
    """Gives an estimator `partial_fit` and `remove`."""

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add rows after those already held, or fit the model if it has none.

        The model then answers exactly as a fresh fit on all the rows would. Other threads may
        query it meanwhile, but only one at a time may update it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The new rows.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their targets, which may be of new classes. `NearestNeighbors` ignores them.
        classes : array-like, default=None
            Classes that get a place in `classes_` even before they have rows; with several
            outputs, a list for each. Only classifiers use it.
        groups : array-like of shape (n_rows,), default=None
            The new rows' groups, if the model has groups: see `KNeighborsClassifier.fit`.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, classes, groups)
        state, rows = self._state_to_update(), self._validate_rows(X)
        targets = check_targets(y, rows.shape[0], self) if state.outputs else None
        keys = None if groups is None else check_groups(groups, rows.shape[0])
        self._adopt(self._with_classes(state.extended(rows, targets, keys), classes))
        return self

    def remove(self, rows: ArrayLike | slice) -> Self:
        """Forget some rows, and renumber the rest as `numpy.delete` does.

        The model then answers exactly as a fresh fit on the remaining rows would. A class that
        loses its last row leaves `classes_`.

        Parameters
        ----------
        rows : int, array-like of int or bool, or slice
            The training rows to forget. At least one must remain.

        Returns
        -------
        self
        """
        state = self._state_to_update()
        self._adopt(state.without(check_row_numbers(rows, len(state.index))))
        return self

    def _state_to_update(self) -> FittedState:
        """Return the fitted state, indexed again if `set_params` has changed how to search."""
        state = self._fitted()
        if not same_value(self._fitted_with, self._index_parameters()):
            self._check_can_reindex(state)
            state = state.replaced(index=self._new_index(state.index.rows))
        elif state.index.recall != self.recall:
            self._validate_params()
        return self._with_recall(state)

    def _check_can_reindex(self, state: FittedState) -> None:
        """Refuse changed parameters that an update cannot take up. A tuner overrides this hook."""
        self._validate_params()
        if is_precomputed(self.metric) or state.index.metric.is_precomputed:
            raise ValueError("Rows of precomputed distances cannot be added or removed; fit again.")
