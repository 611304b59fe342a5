"""Reading a spec beside a folder from another version, whose reader may have had other rules.

A folder knows its data only by a digest of the values as they were read. Where this version refuses a table, or may
read it in another way, that digest cannot be checked, and a finished folder must still open. Nothing is computed from
such a spec: an unfinished folder stops the sweep, and the options that go on from there read the spec as usual.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import cast

from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.resuming import OtherVersion
from jaxlasso.sweeps.simulation_spec import SimulationSpec, is_simulation, read_simulation
from jaxlasso.sweeps.sources import Observed, Source, Unchecked
from jaxlasso.sweeps.spec import Spec, SpecLike, opened, read_spec


def read_spec_for(
    spec: SpecLike | Spec | SimulationSpec, out: str | os.PathLike[str], other_version: OtherVersion
) -> Spec | SimulationSpec:
    if isinstance(spec, Spec | SimulationSpec):
        return spec
    with opened(spec) as (content, _):
        if is_simulation(content):
            return read_simulation(content)
    folder = Folder(out)
    found = folder.manifest()
    if found is None or found.is_ours_to_resume or other_version != "stop" or not folder.has_results():
        return read_spec(spec)
    parsed = read_spec(spec, only_opens=True)
    recorded = cast("dict[str, dict[str, object]]", found.plan.get("data", {}))
    return parsed._replace(sources=[_as_recorded(source, recorded.get(source.name, {})) for source in parsed.sources])


def _as_recorded(source: Source, recorded: dict[str, object]) -> Source:
    if isinstance(source, Unchecked):
        return replace(source, description=recorded | source.description)
    if isinstance(source, Observed) and not source.is_plain and source.describe() != recorded:
        reason = "Its values have changed, or this version reads its labels, identifiers or groups in another way."
        return Unchecked(source.name, reason, recorded | ({"family": source.family} if source.is_family_given else {}))
    return source
