"""Many experiments into one table, in pieces that survive a crash, on one machine or a Dask cluster."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jaxlasso
from jaxlasso.core.errors import JaxlassoWarning

if TYPE_CHECKING:
    from jaxlasso.sweeps.resuming import OtherVersion
    from jaxlasso.sweeps.simulation_spec import SimulationSpec
    from jaxlasso.sweeps.spec import Spec


def sweep(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec | SimulationSpec,
    out: str | os.PathLike[str],
    *,
    client: Any = None,
    workers: int | None = None,
    device: str = "auto",
    other_version: OtherVersion = "stop",
) -> Any:
    """Run a nested CV for each combination of the spec's data, models, grids, split schemes and seeds.

    `spec` is a TOML file, or a dict with the same keys. Each finished piece is saved in the folder `out`, and
    the same call resumes from there; a larger spec computes only what is new. `client` is a Dask `Client` or a
    scheduler's address; `workers` starts that many on this machine instead. A piece that fails is recorded, and the
    rest go on.

    A spec that has `methods` is run by `simulate`, and gives its result.

    `other_version` applies where `out` holds pieces from another version of jaxlasso, whose results differ.
    "stop" opens a finished sweep as it is, and refuses any other. "recompute" moves those pieces into a folder
    inside `out` and starts again. "mix" adds the missing pieces, and gives the table a column `version`.
    """
    from jaxlasso.sweeps.nested import NestedPlan
    from jaxlasso.sweeps.run import run_plan
    from jaxlasso.sweeps.simulation_spec import SimulationSpec
    from jaxlasso.sweeps.sources import Observed, Unchecked
    from jaxlasso.sweeps.stored import read_spec_for

    parsed = read_spec_for(spec, out, other_version)
    running: dict[str, Any] = {"client": client, "workers": workers, "device": device, "other_version": other_version}
    if isinstance(parsed, SimulationSpec):
        return jaxlasso.simulate(**parsed.arguments, out=out, **running)
    result = run_plan(NestedPlan(parsed), out, **running)
    for source in parsed.sources:
        if isinstance(source, Observed):
            result.data[source.name] = source.decisions
        elif isinstance(source, Unchecked):
            message = f"The results for '{source.name}' are of the data as it was then. {source.reason}"
            warnings.warn(message, JaxlassoWarning, stacklevel=2)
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
