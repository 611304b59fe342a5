"""Which of a simulation's rows some pieces hold, and from them its table."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing
from jaxlasso.simulations.batch import Place
from jaxlasso.simulations.fit import Kept
from jaxlasso.simulations.plan import SimulationPlan
from jaxlasso.simulations.study import Study
from jaxlasso.simulations.truth import Truth
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.folder import Folder, free_numbers
from jaxlasso.sweeps.gather import conformed
from jaxlasso.sweeps.manifest import Manifest
from jaxlasso.sweeps.pieces import cause
from jaxlasso.sweeps.run import Running

_BOOKKEEPING = ["data", "was_fitted", "checksum", "signatures"]
_SAME_TABLE = 1e-7  # checksums this close differ only by rounding


class RowStock:
    """A `Stock` that counts rows. One is done if it has no error, and has every measure as it is now defined."""

    def __init__(
        self, study: Study, running: Running, pieces: Iterable[tuple[int, pa.Table]], manifest: Manifest | None
    ) -> None:
        self.study, self._versions = study, manifest.versions if manifest else []
        self._renamed = manifest.data_names() if manifest else {}
        self._parts: list[pa.Table] = []
        self.has_others, self.done, self.fitted = False, 0, 0
        lacking, taken, unmeasured, checked = np.ones(study.shape, bool), set(), [], set[tuple[int, int]]()
        for number, piece in pieces:
            if "method" not in piece.column_names:  # it failed as a whole
                continue
            place, rows = self._places(piece), self._conformed(piece)
            is_sound, has_slopes = _marks(rows["error"].is_null()), _marks(rows["fit_intercept"].is_valid())
            if not (is_useful := is_sound | has_slopes).any():
                continue
            taken.add(number)
            self.has_others |= bool((place[is_useful] < 0).any())
            is_useful &= place >= 0
            signatures = [own for own in rows["signatures"].unique().to_pylist() if study.is_measured_in(own)]
            is_done = is_useful & is_sound & _marks(pc.is_in(rows["signatures"], pa.array(signatures, pa.string())))
            lacking.flat[place[is_done]] = False
            self.done += bool(is_done.any())
            self._parts.append(self._placed(rows, place).filter(is_done))
            if manifest is None or manifest.is_ours:  # a row names one version, for its fit and its measures
                unmeasured.append(self._placed(rows, place).filter(is_useful & has_slopes & ~is_done))
            if manifest is not None:
                self._check_tables(rows.filter(is_useful), place[is_useful], checked)
        self.plan = SimulationPlan(study, lacking, dict(self._kept(unmeasured, lacking)), running)
        self.missing = b"\1" * len(self.plan.pieces)
        self.numbers: Sequence[int] = list(itertools.islice(free_numbers(taken), len(self.missing)))

    def add(self, pieces: Mapping[int, pa.Table]) -> None:
        """The plan's pieces by their numbers in it, once they are computed."""
        if not pieces:
            return
        each = [own if "method" in own.column_names else self._failed(number, own) for number, own in pieces.items()]
        rows = self._conformed(pa.concat_tables(each, promote_options="default").combine_chunks())
        self.fitted = pc.sum(rows["was_fitted"]).as_py() or 0
        self._parts.append(self._placed(rows, self._places(rows)))

    def rows(self) -> pa.Table:
        """All of them, by condition, then method, then replicate."""
        rows = pa.concat_tables(self._parts)
        place, first = np.unique(rows["place"].to_numpy(), return_index=True)
        rows, version = rows.take(first).drop_columns(["place", "version"]), rows["version"].take(first)
        if len(self._versions) > 1:  # a piece that names none is of the first
            rows = rows.append_column("version", version.fill_null(self._versions[0]))
        names = pa.array([condition.name for condition in self.study.conditions])
        return rows.set_column(0, "data", names.take(np.unravel_index(place, self.study.shape)[0]))

    def gather(self, folder: Folder, versions: Sequence[str]) -> None:
        self._versions = list(versions)
        self.add({at: folder.read(number) for at, number in enumerate(self.numbers)})
        with replacing(folder.table) as file:
            pq.write_table(with_factors(self.study, self.rows()), file, write_page_checksum=True)

    def _conformed(self, piece: pa.Table) -> pa.Table:
        """With just the measures that are asked for, and a column for the version."""
        return conformed(piece, self.study.schema.append(pa.field("version", pa.string())))

    def _places(self, piece: pa.Table) -> np.ndarray:
        """Each row's position in the flattened (conditions, methods, replicates), or -1 if it is not asked for."""
        numbers = {condition.name: at for at, condition in enumerate(self.study.conditions)}
        numbers |= {old: numbers[new] for old, new in self._renamed.items() if new in numbers}
        condition = _numbered(piece["data"], numbers)
        method = _numbered(piece["method"], {method.name: at for at, method in enumerate(self.study.methods)})
        replicate = piece["replicate"].to_numpy()
        is_asked = (condition >= 0) & (method >= 0) & (replicate < self.study.replicates)
        return np.where(is_asked, np.ravel_multi_index((condition, method, replicate), self.study.shape, "clip"), -1)

    @staticmethod
    def _placed(rows: pa.Table, place: np.ndarray) -> pa.Table:
        return rows.append_column("place", pa.array(place))

    def _kept(self, unmeasured: list[pa.Table], lacking: np.ndarray) -> Iterable[tuple[Place, Kept]]:
        for rows in unmeasured:
            for row in rows.filter(lacking.flat[rows["place"].to_numpy()]).to_pylist():
                condition, method, replicate = map(int, np.unravel_index(row["place"], lacking.shape))
                columns, coef, *rest = (row[name] for name in Kept._fields)
                yield (condition, method, replicate), Kept(np.array(columns, int), np.array(coef, float), *rest)

    def _check_tables(self, rows: pa.Table, place: np.ndarray, checked: set[tuple[int, int]]) -> None:
        """Draw a function's stored replicates again, as its code says little of what it draws; of a `Design`, one."""
        conditions, _, replicates = (part.tolist() for part in np.unravel_index(place, self.study.shape))
        for at, (number, replicate) in enumerate(zip(conditions, replicates, strict=True)):
            condition = self.study.conditions[number]
            key = number, 0 if isinstance(condition.source.design, Design) else replicate
            if key in checked or (stored := rows["checksum"][at].as_py()) is None:
                continue
            checked.add(key)
            try:
                now = Truth(condition, replicate).checksum
            except Exception as error:
                why = f"It now fails. {cause(error)}"
            else:
                if len(now) == len(stored) and np.allclose(now, stored, _SAME_TABLE, 0, equal_nan=True):
                    continue
                why = (
                    "Either its rows, slopes, covariance, noise, family or more have changed, or it draws from "
                    "another generator than the one that it is given."
                )
            raise InputError(
                f"The design no longer gives the stored replicate {replicate} of '{condition.name}'. {why} "
                "Restore it, or choose another folder."
            )

    def _failed(self, number: int, piece: pa.Table) -> pa.Table:
        """A row for each that the piece should have had, with its error."""
        (wanted, replicates), study = self.plan.pieces[number], self.study
        rows = [
            {"data": study.conditions[condition].name, "method": study.methods[method].name, "replicate": replicate}
            | piece.to_pylist()[0]
            for condition, methods in wanted.items()
            for method, replicate in itertools.product(methods, replicates)
        ]
        return pa.Table.from_pylist(rows)


def with_factors(study: Study, rows: pa.Table) -> pa.Table:
    """The table as users see it: a column for each factor, in place of the bookkeeping."""
    condition = np.arange(len(rows)) // (len(rows) // len(study.conditions))
    rows = rows.drop_columns(_BOOKKEEPING)
    for at, name in enumerate(study.factors):
        labels = [own.labels[name] for own in study.conditions]
        is_uniform = len({type(label) if isinstance(label, str | bool) else float for label in labels}) == 1
        rows = rows.add_column(at, name, pa.array(labels if is_uniform else list(map(str, labels))).take(condition))
    return rows


def _marks(values: pa.ChunkedArray) -> np.ndarray:
    return np.array(values.to_numpy(), bool)


def _numbered(names: pa.ChunkedArray, numbers: Mapping[str, int]) -> np.ndarray:
    at = pc.index_in(names, pa.array(list(numbers))).fill_null(len(numbers)).to_numpy()
    return np.asarray(np.array([*numbers.values(), -1])[at])
