"""`sweep.json`: which plan a folder's pieces belong to, and which versions of jaxlasso computed them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing

# In format 1 a piece's number told its place in the plan. Its labels do too, so only this file is ever migrated.
FORMAT = 2
_PRODUCT = "jaxlasso "
_NAMED = ("data", "models")  # tables of definitions by name, which may gain and lose entries
_LISTED = ("data names", "model names", "splits", "seeds", "replicates", "measures")  # which the pieces spell out

Description = Mapping[str, Any]


class Manifest(NamedTuple):
    plan: Description  # the latest, which the table answers
    versions: list[str]  # the one that started the sweep, then any that were allowed to mix their pieces in
    known: Mapping[str, Description]  # what each name of data or of a model has meant in any plan so far

    @classmethod
    def of(cls, plan: Description, versions: list[str]) -> Manifest:
        return cls(plan, versions, {key: plan.get(key, {}) for key in _NAMED})

    @classmethod
    def read(cls, file: Path) -> Manifest:
        try:
            record = json.loads(file.read_bytes())
            if (found := record["format"]) in (1, FORMAT):
                plan = {key: value for key, value in record["plan"].items() if key != "version"}
                names = [record["started_by"], *record.get("continued_by", [])]
                manifest = cls.of(plan, [name.removeprefix(_PRODUCT) for name in names])
                known = record["known"] if found > 1 else manifest.known
                return manifest._replace(known={key: {**known[key]} for key in _NAMED})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{file} is damaged, or is not a sweep's. Choose another folder.") from None
        raise InputError(
            f"{file.parent} has format {found}, and this version of jaxlasso reads formats up to {FORMAT}. "
            "Resume it with the version that started it, or choose another folder."
        )

    def write(self, file: Path) -> None:
        first, *later = (_PRODUCT + version for version in self.versions)
        record = {"format": FORMAT, "started_by": first, "continued_by": later, "plan": self.plan, "known": self.known}
        with replacing(file) as opened:
            opened.write(json.dumps(record, indent=1).encode())

    @property
    def is_ours(self) -> bool:
        """Whether this version computed every piece. Each release so far has changed some results."""
        return self.versions == [jaxlasso.__version__]

    @property
    def is_ours_to_resume(self) -> bool:
        return self.versions[-1] == jaxlasso.__version__

    def change(self, plan: Description) -> str | None:
        """The first way in which `plan` differs from the recorded one."""
        return next(_changes(self.plan, plan, ()), None)

    def conflict(self, plan: Description) -> str | None:
        """The first way in which a piece's labels would mean something else under `plan`."""
        before, now = ({key: each[key] for key in each if key not in _NAMED + _LISTED} for each in (self.plan, plan))
        for key in _NAMED:
            shared = [name for name in plan.get(key, {}) if name in self.known[key]]
            before[key], now[key] = ({name: each[key][name] for name in shared} for each in (self.known, plan))
        return next(_changes(before, now, ()), None)

    def grown(self, plan: Description) -> Manifest:
        return Manifest(plan, self.versions, {key: {**self.known[key], **plan.get(key, {})} for key in _NAMED})

    def data_names(self) -> dict[str, str]:
        """For each name that data has had, its name in the plan. A design's changes when a factor gains levels."""
        current = self.plan.get("data", {})
        return {
            name: name if name in current else next((new for new in current if current[new] == definition), name)
            for name, definition in self.known["data"].items()
        }


def _changes(old: object, new: object, place: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), (*place, key))
    elif old != new and place[-1] == "contents":
        yield f"the values in the data '{place[-2]}' have changed"
    elif old != new:
        yield f"{' > '.join(place)} was {_brief(old)} and is now {_brief(new)}"


def _brief(value: object) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"
