"""`sweep.json`: which plan a folder's pieces belong to, and which versions of jaxlasso computed them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing

FORMAT = 1
_PRODUCT = "jaxlasso "


class Manifest(NamedTuple):
    plan: Mapping[str, object]
    versions: list[str]  # the one that started the sweep, then any that were allowed to mix their pieces in

    @classmethod
    def read(cls, file: Path) -> Manifest:
        try:
            record = json.loads(file.read_bytes())
            if (found := record["format"]) == FORMAT:
                plan = {key: value for key, value in record["plan"].items() if key != "version"}
                names = [record["started_by"], *record.get("continued_by", [])]
                return cls(plan, [name.removeprefix(_PRODUCT) for name in names])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{file} is damaged, or is not a sweep's. Choose another folder.") from None
        raise InputError(
            f"{file.parent} has format {found}, and this version of jaxlasso reads format {FORMAT}. "
            "Resume it with the version that started it, or choose another folder."
        )

    def write(self, file: Path) -> None:
        first, *later = (_PRODUCT + version for version in self.versions)
        # Versions before 0.3.0 compare only plans, so this key stops them from adding their pieces.
        plan = {"version": self.versions[-1], **self.plan}
        record = {"format": FORMAT, "started_by": first, "continued_by": later, "plan": plan}
        with replacing(file) as opened:
            opened.write(json.dumps(record, indent=1).encode())

    @property
    def is_ours(self) -> bool:
        """Whether this version computed every piece. Each release so far has changed some results."""
        return self.versions == [jaxlasso.__version__]

    @property
    def is_ours_to_resume(self) -> bool:
        return self.versions[-1] == jaxlasso.__version__

    def change(self, plan: Mapping[str, object]) -> str | None:
        """The first way in which `plan` differs from the recorded one."""
        return next(_changes(self.plan, plan, ()), None)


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
