"""Any supported file as one `Table`: named columns of numbers and words."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import Cells, cells_from_rows, check_size, read_text, read_workbook, spell
from jaxlasso.io.layout import find_layout, given_rows
from jaxlasso.io.numbers import parse, readings
from jaxlasso.io.options import FileOptions
from jaxlasso.io.sheet_xml import row_of
from jaxlasso.selection.labels import tidy

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass
class Table:
    """A file's data rows. A cell that is neither a number nor a word is missing."""

    path: Path
    names: list[str]  # unique
    unnamed: NDArray[np.bool_]  # columns whose header cell is blank, in a file that has a header
    positions: NDArray[np.int64]  # each column's number in the file, from 1
    rows: NDArray[np.int64]  # each row's number in the file, from 1
    numbers: NDArray[np.float64]  # (rows, columns); NaN where the cell is no number
    word: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]
    text: Callable[[int], NDArray[np.object_]]  # a column's cells as they were typed
    source: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    declared: frozenset[int] = frozenset()  # columns that the file itself calls categories

    def cell(self, row: int, column: int) -> str:
        """Where a cell is and what it holds, for messages."""
        text = tidy(self.text(column)[row])
        holds = f"holds '{text[:40]}{'...' * (len(text) > 40)}'" if text else "is empty"
        return f"{self.path.name}, row {self.rows[row]}, column '{self.names[column]}' {holds}"

    def take(self, keep: NDArray[np.bool_]) -> "Table":
        rows = {name: getattr(self, name)[keep] for name in ("rows", "numbers", "word", "ambiguous")}
        text = self.text  # and not `self`, whose numbers can then be freed
        return replace(self, text=lambda j: text(j)[keep], **rows)


def read_table(path: str | os.PathLike[str], options: FileOptions | None = None) -> Table:
    """Read delimited text, a workbook, Parquet or a NumPy file. The extension gives the kind."""
    path, options = Path(path), options or FileOptions()
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"--sheet is for workbooks, and {path.name} is not one.")
    try:
        check_size(path, size=path.stat().st_size)
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path.name} is empty.")
        if suffix in (".parquet", ".pq"):
            return _from_frame(path, _read_parquet(path), options)
        if suffix in (".npy", ".npz"):
            table = _from_frame(path, _read_numpy(path), options)
            return replace(table, has_header=table.names[0] not in ("column", "column_1"))
        cells = read_workbook(path, options) if suffix in WORKBOOKS else read_text(path, options)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    return _from_cells(path, cells, options)


def _from_cells(path: Path, cells: Cells, options: FileOptions) -> Table:
    semicolons = cells.source.get("separator") == "semicolon"
    parsed = parse(cells.blocks, cells.stored_as_number, options.decimal, options.missing, semicolons)
    try:
        layout = find_layout(cells, parsed, options)
    except InputError as error:
        _refuse_formulas(path, cells.uncomputed)
        raise InputError(f"{path.name}: {error}") from None
    # Only titles and footers may go without values. A row of nothing but formulas looks empty, and may be a sample.
    skipped = set(np.flatnonzero(~parsed.empty.all(axis=1)).tolist()) - set(layout.rows.tolist())
    _refuse_formulas(path, [address for address in cells.uncomputed if row_of(address) not in skipped])
    named = np.array([bool(name) for name in layout.names])
    columns = np.flatnonzero(named | ~parsed.empty[layout.rows].all(axis=0))

    first, last = layout.rows[[0, -1]]
    own = slice(first, last + 1) if last + 1 - first == len(layout.rows) else layout.rows  # a slice copies nothing

    def body(values: NDArray[Any]) -> NDArray[Any]:
        values = values[own]
        return values if len(columns) == len(named) else values.take(columns, axis=1)

    return Table(
        path=path,
        names=_unique([layout.names[j] or f"column_{j + 1}" for j in columns]),
        unnamed=~named[columns] & layout.has_header,
        positions=columns + 1,
        rows=layout.rows + 1,
        numbers=body(parsed.numbers),
        word=body(parsed.word),
        ambiguous=body(parsed.ambiguous),
        text=lambda j: cells.take(layout.rows, columns[j]),
        source=cells.source | ({"decimal": "comma"} if parsed.decimal_comma else {}),
        notes=layout.notes,
        has_header=layout.has_header,
    )


def _refuse_formulas(path: Path, addresses: list[str]) -> None:
    if addresses:
        more = f", as do {len(addresses) - 1:,} more" if len(addresses) > 1 else ""
        raise InputError(
            f"{path.name}: cell {addresses[0]} holds a formula with no stored value{more}. Open the workbook in a "
            "spreadsheet, let it calculate, and save it."
        ) from None


def _from_frame(path: Path, frame: Any, options: FileOptions) -> Table:
    """Typed columns keep their numbers; the others are read as text is."""
    if frame.empty:
        raise InputError(f"{path.name}: there are no rows of data.")

    def text(j: int) -> NDArray[np.object_]:
        column = frame.iloc[:, j]
        spelt = ["" if gone else spell(value) for value, gone in zip(column, column.isna(), strict=True)]
        return np.array(spelt, object)

    typed = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    numbers = np.empty(frame.shape)
    word, ambiguous = np.zeros(frame.shape, bool), np.zeros(frame.shape, bool)
    numbers[:, typed] = frame.iloc[:, typed].to_numpy(float, na_value=np.nan)
    for code in options.missing:
        numbers[np.isin(numbers, readings(code)[0])] = np.nan
    if not typed.all():
        cells = cells_from_rows(path, np.column_stack([text(j) for j, t in enumerate(typed) if not t]).tolist())
        parsed = parse(cells.blocks, cells.stored_as_number, options.decimal, options.missing)
        numbers[:, ~typed], word[:, ~typed], ambiguous[:, ~typed] = (
            parsed.numbers,
            parsed.word,
            parsed.ambiguous,
        )
    n, p = frame.shape
    names = _unique([tidy(str(name).strip()) or f"column_{j + 1}" for j, name in enumerate(frame.columns)])
    table = Table(
        path=path,
        names=names,
        unnamed=np.zeros(p, bool),
        positions=np.arange(1, p + 1),
        rows=np.arange(1, n + 1),
        numbers=numbers,
        word=word,
        ambiguous=ambiguous,
        text=text,
        declared=frozenset(j for j, dtype in enumerate(frame.dtypes) if dtype.name == "category"),
    )
    if options.rows is None:
        return table
    return table.take(np.isin(np.arange(n), given_rows(options.rows, np.arange(n))))


def _read_parquet(path: Path) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            check_size(path, cells=file.metadata.num_rows * file.metadata.num_columns)
            for column in file.schema_arrow:
                if pa.types.is_nested(column.type):
                    raise InputError(f"{path.name}: column '{column.name}' holds lists or records.")
            frame = file.read().to_pandas()
            described = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
    except pa.ArrowException as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None
    # Arrow restores a category of text, but not one of numbers.
    for name in [column["name"] for column in described if column["pandas_type"] == "categorical"]:
        if name in frame.columns:
            frame[name] = frame[name].astype("category")
    return frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)


def _read_numpy(path: Path) -> Any:
    """A matrix, a structured array, or an archive whose arrays (X and y, say) stand side by side."""
    import zipfile

    import pandas as pd

    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"column": loaded}
        else:
            with loaded:
                check_size(path, size=sum(member.file_size for member in loaded.zip.infolist()))
                arrays = dict(loaded)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path.name} is not a NumPy file of plain arrays: it is damaged, or holds Python objects."
        ) from None
    check_size(path, cells=sum(array.size for array in arrays.values()))
    if len({array.shape[:1] for array in arrays.values()}) != 1 or any(
        array.ndim not in (1, 2) or array.dtype.kind == "c" for array in arrays.values()
    ):
        shapes = ", ".join(f"{name} {array.dtype}{list(array.shape)}" for name, array in arrays.items())
        raise InputError(f"{path.name} must hold real vectors or matrices of equal length; it has {shapes}.")
    frames = []
    for name, array in arrays.items():
        frame = pd.DataFrame(np.asarray(array))
        if not array.dtype.names:
            frame.columns = [name] if array.ndim == 1 else [f"{name}_{j + 1}" for j in range(array.shape[1])]
        frames.append(frame)
    return pd.concat(frames, axis=1)


def _unique(names: list[str]) -> list[str]:
    """Number the repeats of a name: a, a becomes a (1), a (2)."""
    while len(set(names)) < len(names):
        total, seen = Counter(names), Counter[str]()
        for j, name in enumerate(names):
            seen[name] += 1
            if total[name] > 1:
                names[j] = f"{name} ({seen[name]})"
    return names
