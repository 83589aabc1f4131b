"""``vicinal fit`` and ``vicinal info``."""

from __future__ import annotations

from collections.abc import Sequence

import click
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from vicinal._cli import files, terminal
from vicinal._io.atomic import replacing
from vicinal._io.block import Block
from vicinal._io.errors import naming
from vicinal._io.file import TableFile
from vicinal._io.names import printable
from vicinal._persistence.model_file import load, write_model
from vicinal._tables.base import TableModel
from vicinal._tables.models import TableClassifier, TableRegressor

_MOST_CLASSES = 20  # A target with more whole numbers than this is taken for a quantity.


def fit(
    train: TableFile,
    *,
    target: str,
    output: str,
    ignore: Sequence[str],
    text: Sequence[str],
    k: int | None,
    no_adjust: bool,
    balanced: bool,
    task: str | None,
    time: str | None,
    group: str | None,
    plot: str | None,
) -> None:
    """Fit a table model, save it and print its summary."""
    if output == "-":
        raise ValueError("a model cannot go to standard output; give -o the name of a file")
    files.refuse_overwriting([output, plot], [train.path])
    # The outputs are opened first, so that a wrong path does not cost the wait for the fit.
    with (
        replacing(output) as stream,
        files.picture_output(plot) as figure,
        terminal.working("Fitting"),
    ):
        block = train.whole()
        target = block.find(target)
        ignored, categories = (files.named_columns(block, names) for names in (ignore, text))
        if target in ignored:
            raise ValueError(f"{target!r} is the target, so it cannot be ignored")
        if target in categories:
            task = task or "classification"
        y = _read_target(block, target, task)
        model = _model_for(y, balanced).set_params(
            adjust=not no_adjust,
            n_neighbors=k,
            ignore=ignored or None,
            time=None if time is None else block.find(time),
            group=None if group is None else block.find(group),
            missing=list(train.options.missing) or None,
        )
        if target in (model.time, model.group):
            raise ValueError(f"{target!r} is the target, so it cannot be the time or the group")
        X = block.frame([name for name in block.names if name != target], text=ignored + categories)
        X = X.astype({name: "category" for name in categories if name != target})
        with naming(train):
            model.fit(X, y)
        write_model(model, stream)
        if figure is not None:
            from vicinal.plot._importance import draw_importance

            draw_importance(figure, model.summary())
    _describe(model)


def info(path: str) -> None:
    """Print what a model file holds."""
    model = load(path)
    if isinstance(model, TableModel):
        _describe(model)
        return
    if isinstance(model, BaseEstimator):
        settings = " ".join(repr(model).split())
        shape = f"{model.n_samples_fit_:,} rows of {model.n_features_in_:,} columns"
        click.echo(printable(f"{settings}, fitted on {shape}"))
    else:
        n_rows, n_columns = model.data.shape
        click.echo(f"{type(model).__name__} of {n_rows:,} rows of {n_columns:,} columns")
    click.echo("The model file holds the training rows: share it with care.")


def _read_target(block: Block, name: str, task: str | None) -> pd.Series:
    """Return numbers for a regression, or else labels as the file spells them."""
    if task == "regression":
        return block.frame([name], numbers=[name])[name].astype(np.float64)
    if task is None:
        values = block.frame([name])[name]
        if values.dtype.kind in "iuf":
            distinct = values.dropna().unique()
            if len(distinct) > _MOST_CLASSES or np.any(distinct % 1):
                return values
    return block.labels(name)


def _model_for(y: pd.Series, balanced: bool) -> TableModel:
    if y.dtype.kind not in "iuf":
        return TableClassifier(class_weight="balanced" if balanced else None)
    if balanced:
        raise ValueError(
            f"--balanced is for classes, but {y.name!r} is read as a quantity; "
            "add --task classification if it is not one"
        )
    return TableRegressor()


def _describe(model: TableModel) -> None:
    click.echo(terminal.with_options(str(model.summary())))
    if isinstance(model, TableClassifier):
        shown = ", ".join(map(terminal.spell, model.classes_[:_MOST_CLASSES]))
        more = ", ..." if len(model.classes_) > _MOST_CLASSES else ""
        click.echo("\n" + printable(f"Classes ({len(model.classes_):,}): {shown}{more}"))
    click.echo(
        "\nThe model file holds the training rows, but not ignored columns: share it with care."
    )
