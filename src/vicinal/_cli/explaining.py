"""``vicinal explain``: one prediction beside the training rows that made it."""

from __future__ import annotations

from typing import NamedTuple

import click
import pandas as pd

from vicinal._cli import files, terminal
from vicinal._cli.applying import SavedModel
from vicinal._io.block import Block
from vicinal._io.file import TableFile
from vicinal._io.names import printable
from vicinal._tables.summary import Summary

_LEADING = ["query", "row", "label", "distance", "vote"]
_MOST_NEIGHBOURS = 50  # Every row that ties with the k-th votes, and those may be thousands.
_MOST_ADJUSTED_NEIGHBOURS = 10  # These are listed twice.
_MOST_COLUMNS = 20
_MOST_ADJUSTMENTS = 3


class _Explanation(NamedTuple):
    """The parts of what a model's `explain` gives, with a row for each neighbour in each."""

    leading: pd.DataFrame
    cells: pd.DataFrame  # as they were in the training table
    figures: pd.DataFrame  # the shares of the distance, and any adjustments

    @classmethod
    def of(cls, neighbours: pd.DataFrame, summary: Summary) -> _Explanation:
        """Split by position, since a training column may have the name of one of the figures."""
        stored = summary.columns.index[~summary.columns["note"].isin(["ignored", "the target"])]
        start, end = len(_LEADING), len(_LEADING) + len(stored)
        cells = neighbours.iloc[:, start:end].set_axis(stored, axis="columns")
        return cls(neighbours.iloc[:, :start], cells, neighbours.iloc[:, end:])

    @property
    def is_adjusted(self) -> bool:
        return "adjusted" in self.figures

    def by_column(self, prefix: str) -> pd.DataFrame:
        """Return the figures that are named as ``prefix`` and a column, under that column."""
        chosen = self.figures.loc[:, self.figures.columns.str.startswith(prefix)]
        return chosen.rename(columns=lambda name: name.removeprefix(prefix))


def explain(path: str, new: TableFile, *, row: int, plot: str | None) -> None:
    """Print, and perhaps draw, the neighbours of one row."""
    files.refuse_overwriting([plot], [path, new.path])
    with files.picture_output(plot) as figure:
        saved = SavedModel(path)
        block = _find_row(saved, new, row)
        model, query = saved.model, saved.features(block)
        answer = model.assess(query).iloc[0]
        neighbours = model.explain(query)
        parts = _Explanation.of(neighbours, saved.summary)
        title = f"Row {row}: {model.target_name_} = {terminal.spell(answer['prediction'])}"
        if figure is not None:
            from vicinal.plot._bars import draw_neighbours

            labelled = neighbours.assign(label=neighbours["label"].map(terminal.spell))
            draw_neighbours(figure, labelled, parts.by_column("share_"), title)

    figures = [f"{name} {terminal.spell(value)}" for name, value in answer.iloc[1:-1].items()]
    click.echo(f"{printable(title)} ({', '.join(figures)})")
    if answer["flags"]:
        click.echo(printable(f"Flags: {answer['flags']}"))
    click.echo("\nThe row, and its nearest training rows by number:")
    n_shown = _MOST_ADJUSTED_NEIGHBOURS if parts.is_adjusted else _MOST_NEIGHBOURS
    click.echo(terminal.tabulate(_side_by_side(block, parts, saved.summary, n_shown)))
    if len(rest := parts.leading["vote"][n_shown:]):
        click.echo(f"... and {len(rest):,} more, with {rest.sum():.0%} of the vote")
    if (totals := parts.by_column("share_").sum().sort_values(ascending=False)).any():
        means = totals / totals.sum()
        shares = [f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005]
        click.echo("\n" + printable(f"What sets it apart from them: {', '.join(shares)}"))
    if parts.is_adjusted:
        what = model.target_name_
        if "confidence" in answer:
            what = f"1 or 0 for {terminal.spell(answer['prediction'])}"
        click.echo("\n" + printable(f"Each neighbour's {what}, adjusted for how this row differs:"))
        click.echo(terminal.tabulate(_adjustments(parts, n_shown)))


def _find_row(saved: SavedModel, file: TableFile, row: int) -> Block:
    n_rows = 0
    for block in saved.batches(file):
        n_rows += len(block)
        if row < n_rows:
            return block.part(row - block.start, 1)
    raise ValueError(f"{file}: there is no row {row}; the rows are numbered 0 to {n_rows - 1}")


def _side_by_side(block: Block, parts: _Explanation, summary: Summary, size: int) -> pd.DataFrame:
    """Put the query's cells above the neighbours': any identifier, then what weighs most."""
    weights = summary.columns["weight"]
    heaviest = weights.rank(method="first", ascending=False) <= _MOST_COLUMNS
    names = [name for name in weights.index[heaviest & (weights > 0)] if name != summary.identifier]
    own = [block.column(block.find(name))[0].as_py() for name in names]
    head = parts.leading[_LEADING[2:]].round({"distance": 3, "vote": 3})
    own = [None] * head.shape[1] + own
    if summary.identifier is not None:
        head = pd.concat([parts.cells[[summary.identifier]], head], axis=1)
        own.insert(0, _cell_if_any(block, summary.identifier))
    table = pd.concat([head, parts.cells[names]], axis=1)[:size]
    rows = [own, *table.astype(object).to_numpy().tolist()]
    return pd.DataFrame(rows, ["this row", *parts.leading["row"][:size]], table.columns, object)


def _cell_if_any(block: Block, name: str) -> object:
    try:
        return block.column(block.find(name))[0].as_py()
    except ValueError:  # New rows need not have the identifier.
        return None


def _adjustments(parts: _Explanation, size: int) -> pd.DataFrame:
    """Lay out the sum behind the prediction: each adjusted value, times its vote."""
    votes, figures = parts.leading["vote"], parts.figures
    by_column = parts.by_column("adjustment_")
    effects = by_column.abs().mul(votes, axis=0).sum()
    named = by_column[effects[effects > 0].nlargest(_MOST_ADJUSTMENTS).index]
    other = by_column.drop(columns=named.columns).sum(axis=1) + figures["correction"]
    columns = [figures["target"].rename("own"), named.add_prefix("+ ")]
    columns += [other.rename("+ other")] * bool(other.any())
    values = pd.concat([*columns, figures["adjusted"]], axis=1)

    table = values[:size].assign(vote=votes).set_axis(list(parts.leading["row"][:size]))
    if rest := votes[size:].sum():
        means = values[size:].mul(votes[size:], axis=0).sum() / rest
        table.loc[f"{len(votes) - size:,} more"] = [*means, rest]
    first = figures.iloc[0]
    if first["trend_share"]:
        table.loc["trend", ["adjusted", "vote"]] = first["trend"], first["trend_share"]
    table.loc["total", ["adjusted", "vote"]] = first["prediction"], 1.0
    return terminal.rounded_alike(table.iloc[:, :-1]).assign(vote=table["vote"].round(3))
