"""A sweep's folder: what it holds, who may write to it, and which pieces are done.

    sweep.json            the format's version and the plan's description
    pieces/12/12345.parquet
    table.parquet         all pieces, once each has been tried

Every file appears whole or not at all, so there is no state to repair after a crash.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import locket
import pyarrow as pa
import pyarrow.parquet as pq

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing
from jaxlasso.selection.display import plain
from jaxlasso.studies.sweep.pieces import Outcome

FORMAT = 1
_PER_FOLDER = 1000  # file systems slow down on far larger folders
_ELSEWHERE = "Restore what changed to resume it, or choose another folder."


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.table = path, path / "table.parquet"

    def piece(self, number: int) -> Path:
        return self.path / "pieces" / str(number // _PER_FOLDER) / f"{number}.parquet"

    def read(self, number: int) -> pa.Table:
        with pq.ParquetFile(self.piece(number), page_checksum_verification=True) as file:
            return file.read(use_threads=False)

    def is_done(self, number: int) -> bool:
        """A piece that failed is tried again, and so is one that was damaged, say by an incomplete copy."""
        try:
            return bool(self.read(number)["error"].null_count)
        except (OSError, KeyError, pa.ArrowException):
            return False

    def write(self, outcome: Outcome) -> None:
        path = self.piece(outcome.number)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(outcome.content)


@contextmanager
def opened(out: str | os.PathLike[str], description: dict[str, Any], overwrite: bool = False) -> Iterator[Folder]:
    """The folder for a plan, new or resumed, which no other run can open until the block ends.

    The pieces of another plan are refused or, with `overwrite`, deleted.
    """
    path = Path(out).expanduser()
    manifest = path / "sweep.json"
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; a sweep needs a folder.")
    path.mkdir(parents=True, exist_ok=True)
    if any(not entry.name.startswith(".") for entry in path.iterdir()) and not manifest.exists():
        raise InputError(f"{path} holds other files and no sweep. Choose a new or empty folder.")
    # The system releases this lock when the process ends, however it ends.
    lock = locket.lock_file(str(path.resolve() / ".lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise InputError(f"Another sweep is running in {path}. Wait for it, or stop it.") from None
    try:
        folder, description = Folder(path), plain(description)
        change = next(_changes(_recorded(manifest), description, ()), None) if manifest.exists() else None
        if change and not overwrite:
            raise InputError(f"{path} holds a different sweep: {change}. {_ELSEWHERE}")
        if change:  # before the manifest, so that a crash cannot leave old pieces under the new plan
            folder.table.unlink(missing_ok=True)
            if (path / "pieces").exists():
                shutil.rmtree(path / "pieces")
        if change or not manifest.exists():
            record = {"format": FORMAT, "started_by": f"jaxlasso {jaxlasso.__version__}", "plan": description}
            with replacing(manifest) as file:
                file.write(json.dumps(record, indent=1).encode())
        for partial in (*path.glob(".*.partial"), *path.glob("pieces/*/.*.partial")):
            partial.unlink()
        yield folder
    finally:
        lock.release()


def _recorded(manifest: Path) -> dict[str, Any]:
    try:
        record = json.loads(manifest.read_bytes())
        version = record["format"]
        recorded = dict(record["plan"]) if version == FORMAT else {}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{manifest} is damaged, or is not a sweep's. Choose another folder.") from None
    if version != FORMAT:
        raise InputError(
            f"{manifest.parent} has format {version}, and this version of jaxlasso reads format {FORMAT}. "
            "Resume it with the version that started it, or choose another folder."
        )
    return recorded


def _changes(old: Any, new: Any, place: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), (*place, key))
    elif old != new and place[-1] == "contents":
        yield f"the values in the data '{place[-2]}' have changed"
    elif old != new:
        yield f"{' > '.join(place)} was {_brief(old)} and is now {_brief(new)}"


def _brief(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"
