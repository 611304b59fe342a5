"""The tidy tables of a nested result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from jaxlasso.core.metrics import likeliest


def scores(result: Any) -> dict[str, list[Any]]:
    return {
        "score": list(result.pooled),
        "pooled": list(result.pooled.values()),
        "fold_mean": [entry["mean"] for entry in result.summary.values()],
        "fold_sd": [entry["sd"] for entry in result.summary.values()],
        "predict_the_mean": list(result.baseline.values()),
    }


def predictions(result: Any) -> Any:
    """One line for each test row of each outer fold."""
    tests = [test for _, test in result.splits]
    rows, predicted = np.concatenate(tests), np.concatenate(result.fold_predictions)
    fold = np.repeat(np.arange(1, len(tests) + 1), list(map(len, tests)))
    columns = {
        "row": result.row_labels[rows],
        "fold": fold,
        "observed": result.y[rows],
        "predicted": predicted,
    }
    if result.classes is not None:
        probabilities = np.c_[1 - predicted, predicted] if predicted.ndim == 1 else predicted
        columns["observed"] = result.classes[result.y[rows].astype(int)]
        columns["predicted"] = result.classes[likeliest(probabilities)]
        columns |= {f"p({name})": p for name, p in zip(result.classes, probabilities.T, strict=True)}
    if (result.sample_weight != 1).any():
        columns["weight"] = result.sample_weight[rows]
    return pd.DataFrame(columns).iloc[np.argsort(rows, kind="stable")]


def tunings(result: Any) -> Any:
    each = {str(k): one for k, one in enumerate(result.tunings, 1)} | {"final": result.final_tuning}
    frames = {name: one.to_frame() for name, one in each.items() if one is not None}
    return pd.concat(frames, names=["fold"]).reset_index(0, allow_duplicates=True)
