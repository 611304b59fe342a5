"""The prostate experiment: subgradient lasso on 28 grid points, in 8 outer and 4 inner folds.

The data are those of Stamey et al. (1989), as shipped by the `faraway` package.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from jaxlasso.core.data import Lanes
from jaxlasso.core.grid import Grid
from jaxlasso.models.subgradient import SubgradientLasso
from jaxlasso.selection import display
from jaxlasso.selection.nested import nested_cv
from jaxlasso.selection.nested_result import NestedResult
from jaxlasso.selection.splits import check_seed

GRID = {"step": [1e-5, 1e-4, 1e-3, 1e-2], "lam": [1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0]}
ROWS, OUTER, INNER = 96, 8, 4


def load_prostate() -> tuple[Any, Any]:
    """All 97 rows: eight clinical measures as a data frame, and the log PSA."""
    from faraway.datasets import prostate

    table = prostate.load()
    table.loc[31, "lweight"] = 3.804438  # the package has a known misprint here, 6.1076
    return table.drop(columns="lpsa"), table["lpsa"]


class _AsPublished(SubgradientLasso):
    """The published run's random starts and stopping rule. Lanes come as each outer fold's inner folds and refit."""

    def _starts(self, lanes: Lanes, grid: Grid, features: int) -> np.ndarray:
        random = check_random_state(self.random_state)
        random.permutation(ROWS)
        starts = []
        for _ in range(OUTER):
            starts += list(random.randn(grid.size, INNER, 1 + features).swapaxes(0, 1))
            starts += [np.tile(random.randn(1 + features), (grid.size, 1))]
        return np.array([*starts, np.tile(random.randn(1 + features), (grid.size, 1))])

    def _shortest(self, lanes: Lanes, grid: Grid) -> np.ndarray:
        """Inner fits stop on a step's own length, however far the optimum is, and refits take every step."""
        assert lanes.test is not None
        return grid.column("tol", self.tol) * lanes.test.any(axis=1, keepdims=True)

    def with_params(self, params: dict[str, Any]) -> Any:
        return SubgradientLasso(**self.get_params()).with_params(params)


@dataclass(frozen=True, repr=False)
class ProstateStudy(display.Printable):
    """`summary` has each score's mean and sd over the folds, the latter with divisor 8 as published."""

    seed: int
    result: NestedResult

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "result":
            raise AttributeError(name)
        return getattr(self.result, name)

    @property
    def summary(self) -> dict[str, dict[str, float]]:
        return {name: {"mean": float(s.mean()), "sd": float(s.std())} for name, s in self.result.scores.items()}

    def _table(self) -> dict[str, Any]:
        return {
            "fold": np.arange(1, OUTER + 1),
            **display.by_column(self.result.best_params),
            "inner_mse": self.result.inner_loss.mean(axis=1)[np.arange(OUTER), self.result.best_index],
            "mse": self.result.scores["mse"],
            "r2": self.result.scores["r2"],
        }

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self._table())

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | self._export("seed summary")

    def __str__(self) -> str:
        mse, r2 = self.summary["mse"], self.summary["r2"]
        parts = [
            f"Prostate study: {ROWS} rows, {len(self.result.params[0])} grid points, {INNER} inner and {OUTER} outer "
            f"folds, seed {self.seed}, on {self.result.device}",
            display.table(self._table()),
            f"Mean MSE {mse['mean']:.3f} (sd {mse['sd']:.3f}), mean R² {r2['mean']:.3f} (sd {r2['sd']:.3f})\n"
            f"Pooled out-of-fold RMSE {self.result.pooled['rmse']:.3f}, R² {self.result.pooled['r2']:.3f}",
            f"Final model (the point chosen most often): {display.settings(self.result.final_params or {})}",
            display.effects_table(self.result.final_model),
            "\n".join(f"Note: {note}" for note in self.result.notes),
        ]
        return "\n\n".join(filter(None, parts))


def prostate_study(seed: int = 0, device: str = "auto") -> ProstateStudy:
    """Run the experiment. Seed 0 reproduces the published table."""
    X, y = load_prostate()
    return ProstateStudy(seed, run_published(X[:ROWS], y[:ROWS], GRID, check_seed(seed), device))


def run_published(X: Any, y: Any, grid: Any, seed: int, device: str) -> Any:
    """Nested CV of 96 rows with the published splits, starts and stopping rule."""
    outer = _blocks(np.random.RandomState(seed).permutation(ROWS), OUTER)
    inner = _blocks(np.arange(ROWS - ROWS // OUTER), INNER)
    model = _AsPublished(init="normal", random_state=seed)
    return nested_cv(model, X, y, grid, outer, inner, final="vote", device=device)


def _blocks(order: np.ndarray, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    blocks = order.reshape(folds, -1)
    return [(np.delete(blocks, k, axis=0).ravel(), blocks[k]) for k in range(folds)]
