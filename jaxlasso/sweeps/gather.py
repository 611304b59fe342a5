"""Which of a plan's pieces a folder holds, and from them one table, a few thousand rows at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from jaxlasso.io.atomic import replacing
from jaxlasso.sweeps.folder import Folder, free_numbers, with_version
from jaxlasso.sweeps.manifest import Manifest
from jaxlasso.sweeps.pieces import Plan

_GROUP_ROWS, _GROUP_PIECES = 2**16, 256


class PieceStock:
    """The `Stock` of a plan in which a piece has one set of labels. A piece that failed is tried again."""

    def __init__(self, plan: Plan, pieces: Iterable[tuple[int, pa.Table]], manifest: Manifest) -> None:
        self.plan, names, renamed = plan, list(plan.labels(0, 0)), manifest.data_names()
        held: dict[tuple[object, ...], int] = {}
        taken = set()
        for number, piece in pieces:
            if piece["error"].null_count:
                labels = {name: piece[name][0].as_py() for name in names}
                if "data" in labels:
                    labels["data"] = renamed.get(labels["data"])
                held.setdefault(tuple(labels.values()), number)
                taken.add(number)
        places = itertools.product(*map(range, plan.shape))
        found, free = [held.get(tuple(plan.labels(*place).values())) for place in places], free_numbers(taken)
        self.missing = bytes(number is None for number in found)
        self.numbers: Sequence[int] = [next(free) if number is None else number for number in found]
        self.done, self.has_others = len(found) - sum(self.missing), not set(found).issuperset(held.values())

    def gather(self, folder: Folder, versions: Sequence[str]) -> None:
        """In the plan's order, whatever the order in which the pieces were computed.

        Where there are several `versions`, each row names its own. A piece that names none is of the first.
        """
        schema = _common_schema(pq.read_schema(folder.piece(number)) for number in self.numbers)
        if len(versions) > 1 and "version" not in schema.names:
            schema = schema.append(pa.field("version", pa.string()))
        with replacing(folder.table) as file, pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
            group, rows = [], 0
            for place, number in enumerate(self.numbers):
                piece = self._renamed(folder.read(number), place)
                group.append(conformed(with_version(piece, versions[0]) if len(versions) > 1 else piece, schema))
                rows += len(group[-1])
                if rows >= _GROUP_ROWS or len(group) == _GROUP_PIECES or place == len(self.numbers) - 1:
                    writer.write_table(pa.concat_tables(group))
                    group, rows = [], 0

    def _renamed(self, piece: pa.Table, place: int) -> pa.Table:
        if (name := self.plan.labels(*divmod(place, self.plan.shape[1])).get("data")) is None:
            return piece
        return piece.set_column(piece.schema.get_field_index("data"), "data", pa.repeat(name, len(piece)))


def _common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column of any piece. A new one goes before the next known one, so parameters stay together."""
    names: list[str] = []
    types: dict[str, pa.DataType] = {}
    for schema in dict.fromkeys(schemas):
        position = len(names)
        for field in reversed(schema):
            if field.name in types:
                position = names.index(field.name)
            else:
                names.insert(position, field.name)
            types[field.name] = _common_type(types.get(field.name, pa.null()), field.type)
    return pa.schema([(name, types[name]) for name in names])


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    kinds = {first, second} - {pa.null()}
    if len(kinds) < 2:
        return kinds.pop() if kinds else first
    numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds)
    return pa.float64() if numeric else pa.string()


def conformed(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    own = set(piece.column_names)
    columns = [piece[name] if name in own else pa.nulls(len(piece)) for name in schema.names]
    return pa.table(columns, schema.names).cast(schema)
