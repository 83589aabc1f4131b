"""``vicinal explain``: one prediction beside the training rows that made it."""

from __future__ import annotations

import click
import pandas as pd

from vicinal._cli import files, terminal
from vicinal._cli.applying import SavedModel
from vicinal._io.block import Block
from vicinal._io.file import TableFile
from vicinal._io.names import printable
from vicinal._tables.explanation import Explanation
from vicinal._tables.summary import Summary

_MOST_NEIGHBOURS = 50  # Every row that ties with the k-th votes, and those may be thousands.
_MOST_ADJUSTED_NEIGHBOURS = 10  # These are listed twice.
_MOST_COLUMNS = 20
_MOST_ADJUSTMENTS = 3


def explain(path: str, new: TableFile, *, row: int, plot: str | None) -> None:
    """Print, and perhaps draw, the neighbours of one row."""
    files.refuse_overwriting([plot], [path, new.path])
    with files.picture_output(plot) as figure:
        saved = SavedModel(path)
        block = _find_row(saved, new, row)
        model, query = saved.model, saved.features(block)
        answer = model.assess(query).iloc[0]
        parts = Explanation.of(model, query)
        title = f"Row {row}: {model.target_name_} = {terminal.spell(answer['prediction'])}"
        if figure is not None:
            from vicinal.plot._explanation import draw_explanation

            draw_explanation(figure, parts, title)

    figures = [f"{name} {terminal.spell(value)}" for name, value in answer.iloc[1:-1].items()]
    click.echo(f"{printable(title)} ({', '.join(figures)})")
    if answer["flags"]:
        click.echo(printable(f"Flags: {answer['flags']}"))
    click.echo("\nThe row, and its nearest training rows by number:")
    n_shown = _MOST_NEIGHBOURS if parts.adjustments is None else _MOST_ADJUSTED_NEIGHBOURS
    click.echo(terminal.tabulate(_side_by_side(block, parts, saved.summary, n_shown)))
    if len(rest := parts.neighbors["vote"][n_shown:]):
        click.echo(f"... and {len(rest):,} more, with {rest.sum():.0%} of the vote")
    if (totals := parts.shares.sum().sort_values(ascending=False)).any():
        means = totals / totals.sum()
        shares = [f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005]
        click.echo("\n" + printable(f"What sets it apart from them: {', '.join(shares)}"))
    if parts.adjustments is not None:
        click.echo("\n" + printable(f"How they give the {parts.quantity}, adjusted to this row:"))
        click.echo(terminal.tabulate(_adjustments(parts, parts.adjustments, n_shown)))


def _find_row(saved: SavedModel, file: TableFile, row: int) -> Block:
    n_rows = 0
    for block in saved.batches(file):
        n_rows += len(block)
        if row < n_rows:
            return block.part(row - block.start, 1)
    raise ValueError(f"{file}: there is no row {row}; the rows are numbered 0 to {n_rows - 1}")


def _side_by_side(block: Block, parts: Explanation, summary: Summary, size: int) -> pd.DataFrame:
    """Put the query's cells above the neighbours': any identifier, then what weighs most."""
    weights = summary.columns["weight"]
    heaviest = weights.rank(method="first", ascending=False) <= _MOST_COLUMNS
    names = [name for name in weights.index[heaviest & (weights > 0)] if name != summary.identifier]
    own = [block.column(block.find(name))[0].as_py() for name in names]
    head = parts.neighbors[["label", "distance", "vote"]].round({"distance": 3, "vote": 3})
    own = [None] * head.shape[1] + own
    if summary.identifier is not None:
        head = pd.concat([parts.cells[[summary.identifier]], head], axis=1)
        own.insert(0, _cell_if_any(block, summary.identifier))
    table = pd.concat([head, parts.cells[names]], axis=1)[:size]
    rows = [own, *table.astype(object).to_numpy().tolist()]
    return pd.DataFrame(rows, ["this row", *parts.neighbors["row"][:size]], table.columns, object)


def _cell_if_any(block: Block, name: str) -> object:
    try:
        return block.column(block.find(name))[0].as_py()
    except ValueError:  # New rows need not have the identifier.
        return None


def _adjustments(parts: Explanation, by_column: pd.DataFrame, size: int) -> pd.DataFrame:
    """Lay out the sum behind the prediction: each adjusted value, times its vote."""
    votes, figures = parts.neighbors["vote"], parts.values
    effects = by_column.abs().mul(votes, axis=0).sum()
    named = by_column[effects[effects > 0].nlargest(_MOST_ADJUSTMENTS).index]
    other = by_column.drop(columns=named.columns).sum(axis=1)
    values = pd.concat([figures["target"].rename("own"), named.add_prefix("+ ")], axis=1)
    if other.any():
        values["+ other columns"] = other
    values["adjusted"] = figures["adjusted"]

    table = values[:size].assign(vote=votes).set_axis(list(parts.neighbors["row"][:size]))
    if rest := votes[size:].sum():
        means = values[size:].mul(votes[size:], axis=0).sum() / rest
        table.loc[f"{len(votes) - size:,} more"] = [*means, rest]
    first = figures.iloc[0]
    if first["trend_share"]:
        table.loc["trend", ["adjusted", "vote"]] = first["trend"], first["trend_share"]
    table.loc["total", ["adjusted", "vote"]] = first["prediction"], 1.0
    return terminal.rounded_alike(table.iloc[:, :-1]).assign(vote=table["vote"].round(3))
