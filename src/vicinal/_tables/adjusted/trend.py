"""A fitted trend: one curve for each feature and a few two-feature terms, all as lookup tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vicinal._tables.adjusted.features import Feature, positions_of
from vicinal._tables.adjusted.links import Identity, Link, Log, Logit
from vicinal._tables.adjusted.pairs import Pair
from vicinal._tables.columns import CategoryEncoder, ColumnEncoder, NumericEncoder
from vicinal._tables.encoder import ParsedTable
from vicinal._tables.parsing import Floats
from vicinal._tables.validation import Rows

_CELLS_AT_ONCE = 1 << 16  # Terms x rows x outputs: few enough to stay in the processor's cache.


class _Packed(NamedTuple):
    """All the tables end to end, so that one row costs few NumPy calls."""

    curve_starts: Rows
    values: Floats
    rises: Floats  # To the next grid point.
    bins: Rows
    firsts: Rows
    seconds: Rows
    widths: Rows
    table_starts: Rows
    cells: Floats


@dataclass(frozen=True, eq=False)
class Trend:
    """A generalised additive model with pairwise terms. With no features, it is a constant."""

    link: Link
    intercept: Floats
    features: list[Feature]
    curves: list[Floats]  # For each feature, grid points x outputs.
    bins: list[Rows]  # For each feature, the bin of each grid point in `tables`.
    tables: dict[Pair, Floats]  # Bins x bins x outputs.
    n_steps: int  # The boosting steps that built the tables.
    design_effect: float = 1.0  # How many rows counted as one observation in the fit.
    sizes: dict[str, float] = field(default_factory=dict)  # How much each column's effect varies.

    def predict(self, parsed_table: ParsedTable) -> Floats:
        """Return one column of numbers, or the probability of every class."""
        return self.predict_at(positions_of(self.features, parsed_table))

    def predict_at(self, positions: Floats) -> Floats:
        """Return `predict` for rows at these positions of the features."""
        scores = np.tile(self.intercept, (positions.shape[1], 1))
        if self.features:
            n_terms = len(self.features) + len(self.tables)
            step = max(1, _CELLS_AT_ONCE // (n_terms * len(self.intercept)))
            for start in range(0, len(scores), step):
                terms = self._terms(positions[:, start : start + step])
                # Unlike `sum`, this adds in one order whatever the number of rows.
                scores[start : start + step] += terms.cumsum(axis=0)[-1]
        return self.link.predictions(scores)

    def effects(self, positions: Floats) -> dict[str, Floats]:
        """Return each column's part of the scores. A two-column term gives half to each."""
        effects: dict[str, Any] = dict.fromkeys(self.columns, 0)
        owners = [(place,) for place in range(len(self.features))] + list(self.tables)
        for places, term in zip(owners, self._terms(positions) if owners else [], strict=True):
            for place in places:
                effects[self.features[place].column.name] += term / len(places)
        return effects

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns that the trend reads."""
        return list(dict.fromkeys(feature.column.name for feature in self.features))

    def _terms(self, positions: Floats) -> Floats:
        """Return the value of each curve and then each table: terms x rows x outputs."""
        packed, lower = self._packed, positions.astype(np.intp)
        points, fractions = lower + packed.curve_starts, (positions - lower)[:, :, None]
        curves = packed.values.take(points, axis=0) + packed.rises.take(points, axis=0) * fractions
        bins = packed.bins.take(points)
        cells = packed.table_starts + bins[packed.firsts] * packed.widths + bins[packed.seconds]
        return np.concatenate([curves, packed.cells.take(cells, axis=0)])

    @cached_property
    def _packed(self) -> _Packed:
        def starts(parts: list[Floats]) -> Rows:
            return np.cumsum([0, *map(len, parts)])[:-1, None]

        values, n_outputs = np.concatenate(self.curves), len(self.intercept)
        tables = [table.reshape(-1, n_outputs) for table in self.tables.values()]
        firsts, seconds = np.array(list(self.tables), np.intp).reshape(-1, 2).T
        return _Packed(
            curve_starts=starts(self.curves),
            values=values,
            rises=np.diff(values, axis=0, append=values[-1:]),
            bins=np.concatenate(self.bins),
            firsts=firsts,
            seconds=seconds,
            widths=np.array([table.shape[1] for table in self.tables.values()], np.intp)[:, None],
            table_starts=starts(tables),
            cells=np.concatenate([np.empty((0, n_outputs)), *tables]),
        )

    def to_state(self) -> dict[str, Any]:
        """Return plain values and arrays. Columns are stored by name."""
        parts = zip(self.features, self.curves, self.bins, strict=True)
        return {
            "link": self.link.name,
            "max_score": self.link.max_score if isinstance(self.link, Log) else None,
            "intercept": self.intercept,
            "features": [
                {
                    "column": column.name,
                    "cycle": cycle,
                    "knots": knots,
                    "curve": curve,
                    "bins": bins,
                }
                for (column, cycle, knots), curve, bins in parts
            ],
            "pairs": [list(pair) for pair in self.tables],
            "tables": list(self.tables.values()),
            "n_steps": self.n_steps,
            "design_effect": self.design_effect,
            "sizes": self.sizes,
        }

    @classmethod
    def from_state(
        cls, state: dict[str, Any], columns: list[ColumnEncoder], n_classes: int
    ) -> Trend:
        """Undo `to_state`, for a regression if `n_classes` is 0."""
        links: list[Link] = [Logit()] if n_classes > 1 else [Identity(), Log(state["max_score"])]
        by_name, parts = {column.name: column for column in columns}, state["features"]
        trend = cls(
            link={link.name: link for link in links}[state["link"]],
            intercept=state["intercept"],
            features=[Feature(by_name[p["column"]], p["cycle"], p["knots"]) for p in parts],
            curves=[part["curve"] for part in parts],
            bins=[part["bins"] for part in parts],
            tables=dict(zip(map(tuple, state["pairs"]), state["tables"], strict=True)),
            n_steps=state["n_steps"],
            design_effect=state["design_effect"],
            sizes=state["sizes"],
        )
        if not trend._is_whole(n_outputs_for(n_classes)):
            raise ValueError("its trend does not suit its columns")
        return trend

    def _is_whole(self, n_outputs: int) -> bool:
        """Tell whether every lookup stays within its table, and finds a number there."""
        for feature, curve, bins in zip(self.features, self.curves, self.bins, strict=True):
            if not isinstance(
                feature.column, CategoryEncoder if feature.knots is None else NumericEncoder
            ):
                return False
            if curve.shape != (feature.size, n_outputs) or bins.shape != (feature.size,):
                return False
            if bins.dtype.kind != "i" or bins.min() < 0:
                return False
        for pair, table in self.tables.items():
            if not all(0 <= place < len(self.features) for place in pair):
                return False
            if table.shape != (*(self.bins[place].max() + 1 for place in pair), n_outputs):
                return False
        arrays = [self.intercept, *self.curves, *self.tables.values()]
        return self.intercept.shape == (n_outputs,) and all(np.isfinite(a).all() for a in arrays)


def n_outputs_for(n_classes: int) -> int:
    """Return the number of scores for each row: one for a regression or for two classes."""
    return n_classes if n_classes > 2 else 1
