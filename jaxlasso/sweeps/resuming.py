"""Whether a folder's pieces may be joined by new ones: they must be of the same plan, and of the same version."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Literal, get_args

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.engine.settings import current
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.manifest import Manifest

OtherVersion = Literal["stop", "recompute", "mix"]
RECOMPUTE = '--other-version recompute (in Python, other_version="recompute")'
_MIX = '--other-version mix (other_version="mix")'


def check_choice(other_version: str) -> None:
    if other_version not in get_args(OtherVersion):
        raise InputError(f"other_version must be stop, recompute or mix, not {other_version!r}.")


def finished(folder: Folder, plan: Mapping[str, object], pieces: int, other_version: OtherVersion) -> Manifest | None:
    """The manifest, if the folder holds all that was asked for. It then needs no lock, and nothing is written."""
    found = folder.manifest()
    if found is None or found.change(plan) or (other_version == "recompute" and not found.is_ours):
        return None
    return found if folder.has_sound_table() and all(map(folder.is_done, range(pieces))) else None


def prepare(
    folder: Folder, plan: Mapping[str, object], pieces: int, other_version: OtherVersion, overwrite: bool
) -> Manifest:
    """Make a locked folder ready for the plan's missing pieces, or refuse it and change nothing.

    Results go before the manifest changes, so that a crash cannot leave old pieces under a new one.
    """
    found, fresh = folder.manifest(), Manifest(plan, [jaxlasso.__version__])
    if found is None:
        wanted = fresh
    elif other_version == "recompute" and not found.is_ours:
        _set_aside(folder, found)
        wanted = fresh
    elif change := found.change(plan):
        if not overwrite:
            raise _different(folder, found, change)
        folder.delete_results()
        wanted = fresh
    elif found.is_ours_to_resume:
        return found
    elif not folder.has_results():
        wanted = fresh
    elif (done := sum(map(folder.is_done, range(pieces)))) == pieces:
        return found
    elif other_version == "mix":
        wanted = Manifest(plan, [*found.versions, jaxlasso.__version__])
    else:
        raise InputError(
            f"{folder.path} holds {done:,} of {pieces:,} pieces from jaxlasso {found.versions[-1]}, whose results "
            f"differ from those of this version, {jaxlasso.__version__}. They are kept. To compute every piece with "
            f"this version, give {RECOMPUTE}. To add only the missing and failed ones, give {_MIX}."
        )
    folder.record(wanted)
    return wanted


def _set_aside(folder: Folder, found: Manifest) -> None:
    if folder.has_results():
        aside = folder.set_aside(found.versions[0])
        if current().progress and sys.stderr is not None:
            print(f"Moved the earlier results to {aside}.", file=sys.stderr)


def _different(folder: Folder, found: Manifest, change: str) -> InputError:
    advice = "Restore what changed to resume it, or choose another folder."
    if not found.is_ours_to_resume:
        advice += (
            f" It is from jaxlasso {found.versions[-1]}, which may have read the same data in another way. "
            f"To set it aside and start again, give {RECOMPUTE}."
        )
    return InputError(f"{folder.path} holds a different sweep: {change}. {advice}")
