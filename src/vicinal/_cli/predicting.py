"""``vicinal predict``: a row of answers for each row of a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from vicinal._cli import files
from vicinal._cli.applying import DEFAULT_CONFIDENCE, FlagCount, SavedModel, read_threshold
from vicinal._io.file import TableFile
from vicinal._io.names import set_apart
from vicinal._tables.models import TableClassifier


def predict(
    path: str,
    new: TableFile,
    *,
    output: str,
    keep: Sequence[str],
    proba: bool,
    threshold: str | None,
    confidence: float | None,
    sets: bool,
) -> None:
    """Stream the answers as CSV."""
    files.refuse_overwriting([output], [path, new.path])
    saved, flagged = SavedModel(path), FlagCount()
    options: dict[str, Any] = {"confidence": confidence or DEFAULT_CONFIDENCE}
    width = 1
    if isinstance(saved.model, TableClassifier):
        options |= {"proba": proba, "threshold": read_threshold(threshold)}
        if not (sets or confidence):
            options["confidence"] = None
        width = len(saved.model.classes_) if proba else 1
    else:
        for name, is_given in (("proba", proba), ("threshold", threshold), ("sets", sets)):
            if is_given:
                raise ValueError(f"--{name} is for classes, but {path} predicts a quantity")
    with files.table_output(output, only_csv=True) as write:
        for block in saved.batches(new, width):
            kept = files.named_columns(block, keep)
            answers = saved.model.assess(saved.features(block), **options)
            names = [*set_apart(kept, answers.columns, "_input"), *answers.columns]
            columns = [*map(block.column, kept), *(pa.array(x) for _, x in answers.items())]
            write(pa.table(columns, names))
            flagged.add(answers["flags"].to_numpy())
    flagged.warn(new)
