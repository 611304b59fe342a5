"""From the pieces to one table, a few thousand rows at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from jaxlasso.io.atomic import replacing
from jaxlasso.sweeps.folder import Folder, with_version

_GROUP_ROWS, _GROUP_PIECES = 2**16, 256


def gather(folder: Folder, pieces: int, versions: Sequence[str]) -> None:
    """Write the table in the order of the pieces' numbers, whatever the order they were computed in.

    Where there are several `versions`, each row names its own. A piece that names none is of the first.
    """
    schema = _common_schema(pq.read_schema(folder.piece(number)) for number in range(pieces))
    with replacing(folder.table) as file, pq.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        group, rows = [], 0
        for number in range(pieces):
            piece = folder.read(number)
            group.append(_conformed(with_version(piece, versions[0]) if len(versions) > 1 else piece, schema))
            rows += len(group[-1])
            if rows >= _GROUP_ROWS or len(group) == _GROUP_PIECES or number == pieces - 1:
                writer.write_table(pa.concat_tables(group))
                group, rows = [], 0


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


def _conformed(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    own = set(piece.column_names)
    columns = [piece[name] if name in own else pa.nulls(len(piece)) for name in schema.names]
    return pa.table(columns, schema.names).cast(schema)
