"""A sweep's folder: what it holds, who may write to it, and which pieces are done.

    sweep.json            the format's version, jaxlasso's, and the plan's description
    pieces/12/12345.parquet
    table.parquet         the plan's pieces, once each has been tried
    jaxlasso-0.2.0/       another version's folder, set aside when its pieces were computed again

A piece is known by its columns of labels, and not by its number, so a plan can grow and no file need move. Every file
appears whole or not at all, so there is no state to repair after a crash.
"""

from __future__ import annotations

import errno
import itertools
import os
import re
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import locket
import pyarrow as pa
import pyarrow.parquet as pq

from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing
from jaxlasso.sweeps.manifest import Manifest
from jaxlasso.sweeps.pieces import Outcome, as_parquet

_PER_FOLDER = 1000  # file systems slow down on far larger folders
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)  # as Lustre, NFS and FUSE say


class Folder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.path = Path(out).expanduser()
        self.table, self._pieces, self._manifest = (self.path / n for n in ("table.parquet", "pieces", "sweep.json"))

    def manifest(self) -> Manifest | None:
        return Manifest.read(self._manifest) if self._manifest.exists() else None

    def record(self, manifest: Manifest) -> None:
        manifest.write(self._manifest)

    def piece(self, number: int) -> Path:
        return self._pieces / str(number // _PER_FOLDER) / f"{number}.parquet"

    def read(self, number: int) -> pa.Table:
        with pq.ParquetFile(self.piece(number), page_checksum_verification=True) as file:
            return file.read(use_threads=False)

    def pieces(self) -> Iterator[tuple[int, pa.Table]]:
        """Each with its number, but for any that is damaged, say by an incomplete copy."""
        stems = (path.stem for path in self._pieces.glob("*/*.parquet"))
        for number in sorted(int(stem) for stem in stems if stem.isdecimal()):
            try:
                piece = self.read(number)
            except (OSError, pa.ArrowException):
                continue
            if "error" in piece.column_names:
                yield number, piece

    def has_sound_table(self) -> bool:
        try:
            with pq.ParquetFile(self.table, page_checksum_verification=True) as file:
                return bool(sum(map(len, file.iter_batches(use_threads=False))))
        except (OSError, pa.ArrowException):
            return False

    def has_results(self) -> bool:
        return self.table.exists() or any(self._pieces.glob("*/*.parquet"))

    def write(self, number: int, outcome: Outcome, version: str | None = None) -> None:
        """Save a piece, with a column for the `version` that computed it if that is given."""
        path, content = self.piece(number), outcome.content if version is None else with_version(outcome.table, version)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content if isinstance(content, bytes) else as_parquet(content))

    def delete_results(self) -> None:
        self.table.unlink(missing_ok=True)
        if self._pieces.exists():
            shutil.rmtree(self._pieces)

    def set_aside(self, version: str) -> Path:
        """Move the results into a new folder inside this one, which is a sweep's folder in its own right."""
        stem = "jaxlasso-" + re.sub(r"[^\w.]", "_", version)
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        aside = next(self.path / name for name in names if not (self.path / name).exists())
        aside.mkdir()
        shutil.copyfile(self._manifest, aside / self._manifest.name)
        for part in (self._pieces, self.table):
            if part.exists():
                part.rename(aside / part.name)
        return aside

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be. No other run can write to it until the block ends."""
        path = self.path
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; a sweep needs a folder.")
        path.mkdir(parents=True, exist_ok=True)
        if any(not entry.name.startswith(".") for entry in path.iterdir()) and not self._manifest.exists():
            raise InputError(f"{path} holds other files and no sweep. Choose a new or empty folder.")
        # The system releases this lock when the process ends, however it ends.
        lock = locket.lock_file(str(path.resolve() / ".lock"), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise InputError(f"Another sweep is running in {path}. Wait for it, or stop it.") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise InputError(f"Cannot write to {path}: {error.strerror}.") from error
            raise InputError(
                f"The disk of {path} cannot lock files ({error.strerror}), and a sweep locks its folder to keep a "
                "second run out. Choose a folder on a disk that has flock, such as a local one; a folder that was "
                "begun can be copied there."
            ) from error
        try:
            for partial in (*path.glob(".*.partial"), *self._pieces.glob("*/.*.partial")):
                partial.unlink()
            yield
        finally:
            lock.release()


def free_numbers(taken: Container[int]) -> Iterator[int]:
    """For new pieces. In a plain resumption, each gets the number that it would have had in one run."""
    return (number for number in itertools.count() if number not in taken)


def with_version(piece: pa.Table, version: str) -> pa.Table:
    """The piece with the column `version`, unless it has one."""
    return piece if "version" in piece.column_names else piece.append_column("version", pa.repeat(version, len(piece)))
