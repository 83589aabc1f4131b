"""``vicinal predict``, and what the other commands that use a model share with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa

from vicinal._cli import files, terminal
from vicinal._tables.base import TableModel
from vicinal._tables.model_file import load
from vicinal._tables.models import TableClassifier, TableRegressor
from vicinal._tables.reading import Block, TableFile
from vicinal._tables.writing import write_csv

Model = TableClassifier | TableRegressor

_VALUES_AT_ONCE = 1 << 22  # rows times neighbours or classes, which bounds the memory


def load_table_model(path: str) -> Model:
    """Load a model that can read tables."""
    model = load(path)
    if not isinstance(model, Model):
        raise ValueError(
            f"{path}: this holds a {type(model).__name__}, which takes arrays; the command line "
            "needs a model from 'vicinal fit', TableClassifier or TableRegressor"
        )
    return model


def features(model: TableModel, block: Block) -> pd.DataFrame:
    """Read the model's columns as it read them in training, whatever this block happens to hold."""
    kinds = model.summary().columns["read_as"]
    numbers, dates = (kinds.index[kinds == kind] for kind in ("number", "date"))
    return block.frame(model.columns_, text=model.columns_, numbers=numbers, dates=dates)


def batches(model: Model, file: TableFile) -> Iterator[Block]:
    """Yield a file's rows in blocks small enough for the model's search."""
    width = max(model.summary().n_neighbors, len(getattr(model, "classes_", ())))
    return terminal.tracked(file, max(1, _VALUES_AT_ONCE // width))


def predict(path: str, new: TableFile, *, output: str, keep: Sequence[str], proba: bool) -> None:
    """Stream a row of answers for each row of ``new``."""
    files.refuse_overwriting([output], [path, new.path])
    model = load_table_model(path)
    if proba and not isinstance(model, TableClassifier):
        raise ValueError(f"--proba is for classes, but {path} predicts a quantity")
    options = {"proba": True} if proba else {}
    with files.csv_output(output) as stream:
        for block in batches(model, new):
            kept = files.named_columns(block, keep)
            answers = model.assess(features(model, block), **options)
            columns = {
                files.unused_name(name, answers.columns, "input"): block.column(name)
                for name in kept
            }
            columns |= {str(name): pa.array(values) for name, values in answers.items()}
            write_csv(pa.table(columns), stream, header=block.start == 0)
