"""``vicinal explain``: one prediction beside the training rows that made it."""

from __future__ import annotations

import click
import pandas as pd

from vicinal._cli import files, terminal
from vicinal._cli.applying import SavedModel
from vicinal._io.block import Block
from vicinal._io.file import TableFile
from vicinal._io.names import printable

_LEADING = ["query", "row", "label", "distance", "vote"]
_MOST_NEIGHBOURS = 50  # Every row that ties with the k-th votes, and those may be thousands.
_MOST_COLUMNS = 20


def explain(path: str, new: TableFile, *, row: int, plot: str | None) -> None:
    """Print, and perhaps draw, the neighbours of one row."""
    files.refuse_overwriting([plot], [path, new.path])
    with files.picture_output(plot) as figure:
        saved = SavedModel(path)
        block = _find_row(saved, new, row)
        model, query = saved.model, saved.features(block)
        answer = model.assess(query).iloc[0]
        neighbours = model.explain(query)
        shares = neighbours.iloc[:, -len(model.columns_) :].set_axis(model.columns_, axis=1)
        title = f"Row {row}: {model.target_name_} = {terminal.spell(answer['prediction'])}"
        if figure is not None:
            from vicinal.plot._bars import draw_neighbours

            labelled = neighbours.assign(label=neighbours["label"].map(terminal.spell))
            draw_neighbours(figure, labelled, shares, title)

    figures = [f"{name} {terminal.spell(value)}" for name, value in answer.iloc[1:-1].items()]
    click.echo(f"{printable(title)} ({', '.join(figures)})")
    if answer["flags"]:
        click.echo(printable(f"Flags: {answer['flags']}"))
    click.echo("\nThe row, and its nearest training rows by number:")
    shown = neighbours[:_MOST_NEIGHBOURS]
    click.echo(terminal.tabulate(_side_by_side(block, shown, saved.summary.columns)))
    if rest := len(neighbours) - len(shown):
        click.echo(f"... and {rest:,} more, with {1 - shown['vote'].sum():.0%} of the vote")
    if (totals := shares.sum().sort_values(ascending=False)).any():
        means = totals / totals.sum()
        parts = [f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005]
        click.echo("\n" + printable(f"What sets it apart from them: {', '.join(parts)}"))


def _find_row(saved: SavedModel, file: TableFile, row: int) -> Block:
    n_rows = 0
    for block in saved.batches(file):
        n_rows += len(block)
        if row < n_rows:
            return block.part(row - block.start, 1)
    raise ValueError(f"{file}: there is no row {row}; the rows are numbered 0 to {n_rows - 1}")


def _side_by_side(block: Block, neighbours: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """Put the query's cells above the neighbours', in the columns that weigh most."""
    stored = columns[columns["note"].ne("ignored") & columns["note"].ne("the target")]
    cells = neighbours.iloc[:, len(_LEADING) : len(_LEADING) + len(stored)]
    heaviest = stored["weight"].rank(method="first", ascending=False) <= _MOST_COLUMNS
    used = stored.index[heaviest & (stored["weight"] > 0)]
    cells = cells.set_axis(stored.index, axis=1)[used]
    head = neighbours[_LEADING[2:]].round({"distance": 3, "vote": 3})
    own = [None] * head.shape[1] + [block.column(block.find(name))[0].as_py() for name in used]
    rows = pd.concat([head, cells], axis=1).astype(object).to_numpy().tolist()
    return pd.DataFrame(
        [own, *rows], ["this row", *neighbours["row"]], [*head.columns, *used], dtype=object
    )
