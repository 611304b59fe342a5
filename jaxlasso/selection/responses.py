"""The results of one call on a matrix of responses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from jaxlasso.selection import display

R = TypeVar("R", bound=Any)


class PerResponse(display.Printable, Sequence[R]):
    """One result for each column of y, by position or by name.

    An attribute of the results, read here, is gathered over the responses: arrays gain a first axis, and anything
    else becomes a list.
    """

    def __init__(self, results: list[R], names: list[str]) -> None:
        self.results, self.names = results, names

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, key: Any) -> Any:
        return dict(zip(self.names, self.results, strict=True))[key] if isinstance(key, str) else self.results[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "results":
            raise AttributeError(name)
        return _gather([getattr(result, name) for result in self.results], name)

    def to_frame(self) -> Any:
        import pandas as pd

        frames = [result.to_frame() for result in self]
        return pd.concat(frames, keys=self.names, names=["response"]).reset_index(0).reset_index(drop=True)

    def to_dict(self) -> dict[str, Any]:
        return {"names": self.names, "results": [result.to_dict() for result in self]}

    def __str__(self) -> str:
        devices = " and ".join(dict.fromkeys(result.device for result in self))
        columns = {"response": self.names, **display.by_column([result.headline() for result in self])}
        return f"{len(self)} responses, on {devices}\n\n{display.table(columns)}"


def per_response(results: list[R], y: Any) -> Any:
    """The lone result where y is one column, and all of them otherwise."""
    if len(results) == 1:
        return results[0]
    return PerResponse(results, [str(name) for name in getattr(y, "columns", range(len(results)))])


def _gather(values: list[Any], name: str) -> Any:
    if name in ("scores", "pooled", "baseline"):
        return {key: np.array([value[key] for value in values]) for key in values[0]}
    if name == "predict":
        return lambda *args, **kwargs: np.stack([method(*args, **kwargs) for method in values])
    if isinstance(values[0], np.ndarray) and len({value.shape for value in values}) == 1:
        return np.stack(values)
    return values
