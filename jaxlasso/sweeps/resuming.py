"""Whether a folder's pieces may be joined by new ones: their labels must mean the same, in the same version."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Protocol, TypeVar, get_args

import pyarrow as pa

import jaxlasso
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.engine.settings import current
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.manifest import Description, Manifest
from jaxlasso.sweeps.pieces import Plan

OtherVersion = Literal["stop", "recompute", "mix"]
RECOMPUTE = '--other-version recompute (in Python, other_version="recompute")'
_MIX = '--other-version mix (other_version="mix")'


class Stock(Protocol):
    """What a folder holds of what is asked for, and the plan that computes the rest."""

    @property
    def plan(self) -> Plan: ...

    missing: bytes  # for each of the plan's pieces, whether it must be computed
    numbers: Sequence[int]  # and the number of its file
    done: int  # pieces in the folder that are of use
    has_others: bool  # whether it also holds results that are not asked for

    def gather(self, folder: Folder, versions: Sequence[str]) -> None:
        """Write the table, once every piece has been tried."""


S = TypeVar("S", bound=Stock)
TakeStock = Callable[[Iterable[tuple[int, pa.Table]], Manifest], S]


def check_choice(other_version: str) -> None:
    if other_version not in get_args(OtherVersion):
        raise InputError(f"other_version must be stop, recompute or mix, not {other_version!r}.")


def finished(
    folder: Folder, plan: Description, take_stock: TakeStock[S], other_version: OtherVersion
) -> tuple[Manifest, S] | None:
    """If the folder holds all that was asked for. It then needs no lock, and nothing is written."""
    found = folder.manifest()
    if found is None or found.change(plan) or (other_version == "recompute" and not found.is_ours):
        return None
    if not folder.has_sound_table():
        return None
    stock = take_stock(folder.pieces(), found)
    return None if any(stock.missing) else (found, stock)


def prepare(
    folder: Folder, plan: Description, take_stock: TakeStock[S], other_version: OtherVersion, overwrite: bool
) -> tuple[Manifest, S]:
    """Make a locked folder ready for the plan's missing pieces, or refuse it and change nothing.

    Results go before the manifest changes, so that a crash cannot leave old pieces or an old table under a new one.
    """
    found = folder.manifest()
    if found is not None and folder.has_results():
        if other_version == "recompute" and not found.is_ours:
            _set_aside(folder, found)
        elif (conflict := found.conflict(plan)) is None:
            return _joined(folder, found, plan, take_stock, other_version)
        elif overwrite:
            folder.delete_results()
        else:
            raise _different(folder, found, conflict)
    folder.record(fresh := Manifest.of(plan, [jaxlasso.__version__]))
    return fresh, take_stock([], fresh)


def _joined(
    folder: Folder, found: Manifest, plan: Description, take_stock: TakeStock[S], other_version: OtherVersion
) -> tuple[Manifest, S]:
    wanted, change = found.grown(plan), found.change(plan)
    stock = take_stock(folder.pieces(), wanted)
    lacking = sum(stock.missing)
    if not (lacking or change):
        return found, stock
    if not found.is_ours_to_resume:
        if other_version != "mix":
            raise _other_version(folder, found, stock) if lacking else _different(folder, found, str(change))
        if lacking:
            wanted = wanted._replace(versions=[*found.versions, jaxlasso.__version__])
    if change and stock.has_others:
        warnings.warn(
            f"{folder.path} also holds results that this run does not ask for. They are kept, but its table will "
            "leave them out until they are asked for again.",
            JaxlassoWarning,
            stacklevel=5,
        )
    folder.table.unlink(missing_ok=True)  # a table always agrees with the manifest and the pieces beside it
    folder.record(wanted)
    return wanted, stock


def _other_version(folder: Folder, found: Manifest, stock: Stock) -> InputError:
    return InputError(
        f"{folder.path} holds {stock.done:,} of {stock.done + sum(stock.missing):,} pieces from jaxlasso "
        f"{found.versions[-1]}, whose results differ from those of this version, {jaxlasso.__version__}. They are "
        f"kept. To compute every piece with this version, give {RECOMPUTE}. To add only the missing and failed ones, "
        f"give {_MIX}."
    )


def _set_aside(folder: Folder, found: Manifest) -> None:
    aside = folder.set_aside(found.versions[0])
    if current().progress and sys.stderr is not None:
        print(f"Moved the earlier results to {aside}.", file=sys.stderr)


def _different(folder: Folder, found: Manifest, change: str) -> InputError:
    advice = "Restore what changed, give changed data or models a new name, or choose another folder."
    if not found.is_ours_to_resume:
        advice += (
            f" It is from jaxlasso {found.versions[-1]}, which may have read the same data in another way. "
            f"To set it aside and start again, give {RECOMPUTE}."
        )
    return InputError(f"{folder.path} holds a different sweep: {change}. {advice}")
