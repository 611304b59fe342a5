"""All that `selection` knows about a model."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.fits import Fits
from jaxlasso.core.grid import Axes, Grid, Params
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import Metric
from jaxlasso.core.work import Work


@runtime_checkable
class Model(Protocol):
    """`models.base.Estimator` implements all of this but `solve`."""

    @property
    def has_classes(self) -> bool:
        """Whether y holds labels."""

    @property
    def accepts_nan(self) -> bool: ...

    @property
    def batched(self) -> tuple[str, ...]:
        """The parameters that `solve` reads from its grid. Any other axis takes one `solve` per value."""

    @property
    def crossed(self) -> tuple[str, ...]:
        """Those of `batched` that `solve` needs in a product with the rest, and the same in every lane."""

    @property
    def shares_automatic(self) -> tuple[str, ...]:
        """The parameters on which the values of an automatic axis do not depend."""

    @property
    def penalty_axes(self) -> dict[str, int]:
        """Axes that the 1se rule may move along, by preference, with +1 where a larger value is simpler."""

    @property
    def certified(self) -> bool:
        """Whether a fit is expected to reach its tolerance, so that missing it deserves a warning."""

    @property
    def has_criteria(self) -> bool:
        """Whether `solve` measures the `size` and `deviance` that information criteria need."""

    def make_loss(self, classes: int) -> Loss:
        """The loss for a response with this many classes, which is 0 unless the model `has_classes`."""

    def get_params(self, deep: bool = True) -> Params: ...

    def with_params(self, params: Params) -> Model:
        """An unfitted copy with these parameters changed."""

    def check(self, axes: Axes) -> None:
        """Refuse parameters, or values on the axes, that are out of range."""

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        """The product for each row set. An axis that the user left out comes last, from that row set's rows alone."""

    def refits_with_folds(self, data: Data) -> bool:
        """Whether to refit every point in the launch that scores the folds, rather than the chosen one later."""

    def work(self, data: Data, grid: Grid) -> Work:
        """About how much of one lane of `solve` a GPU could take over."""

    def solve(self, data: Data, lanes: Lanes, grid: Grid, metric: Metric | None, keep: bool) -> Fits:
        """Fit every lane at every point of its grid.

        With a `metric`, measure its `loss` on the lanes' test rows. With `keep`, return a store of the fitted
        parameters, which need only hold the lanes that have no test rows.
        """

    def fitted(self, data: Data, params: Params, state: dict[str, Any]) -> Any:
        """The estimator for one point, with a store's `state` as its fitted attributes."""


def reads_source(model: Model) -> bool:
    """Whether the model wraps another library's estimator, which sees X as the user gave it."""
    return hasattr(model, "estimator")
