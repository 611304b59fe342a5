"""Many experiments into one table, in pieces that survive a crash, on one machine or a Dask cluster."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jaxlasso.core.errors import JaxlassoWarning

if TYPE_CHECKING:
    from jaxlasso.studies.sweep.result import Sweep
    from jaxlasso.studies.sweep.spec import Spec


def sweep(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    out: str | os.PathLike[str],
    *,
    client: Any = None,
    workers: int | None = None,
    device: str = "auto",
) -> Sweep:
    """Run a nested CV for each combination of the spec's data, models, grids, split schemes and seeds.

    `spec` is a TOML file, or a dict with the same keys. Each finished piece is saved in the folder `out`, and
    the same call resumes from there. `client` is a Dask `Client` or a scheduler's address; `workers` starts
    that many on this machine instead. A piece that fails is recorded, and the rest go on.
    """
    from jaxlasso.studies.sweep.nested import NestedPlan
    from jaxlasso.studies.sweep.run import run_plan
    from jaxlasso.studies.sweep.spec import read_spec

    result = run_plan(NestedPlan(read_spec(spec)), out, client=client, workers=workers, device=device)
    if result.failed:
        warnings.warn(result.describe_failures(), JaxlassoWarning, stacklevel=2)
    if result.unconverged:
        warnings.warn(
            f"{result.unconverged:,} of {result.fits:,} fits did not converge to their tolerance; the "
            "table's column 'unconverged' says where. A larger max_iter may help.",
            JaxlassoWarning,
            stacklevel=2,
        )
    return result
