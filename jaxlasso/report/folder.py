"""A result as a folder: tidy CSV tables, the JSON, the final model and the page.

`check_folder` imports nothing heavy, so that a command can call it before it reads or computes anything.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxlasso.core.errors import InputError
from jaxlasso.io.atomic import replacing

PAGE, RESULT, RUN, MODEL = "report.html", "result.json", "run.json", "model.jlm"
_TABLES = (
    "scores folds predictions tuning coefficients importances selection path fits "
    "comparison differences permutations stability methods subsets curves selectors summary replicates table"
)
# Every name that a report may use is known beforehand, so the refusal needs no result.
FILES = (PAGE, RESULT, RUN, MODEL, *(f"{name}.csv" for name in _TABLES.split()))

PathLike = str | os.PathLike[str]


def check_folder(folder: PathLike | None, overwrite: bool, *inputs: PathLike) -> None:
    """Refuse a folder that cannot be written, or that holds earlier output or an input in its place."""
    if folder is None:
        return
    folder = Path(folder)
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write the report to {folder}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write the report to {folder}: no permission to write in {nearest}.")
    taken = [folder / name for name in FILES if os.path.lexists(folder / name)]
    for path in taken:
        if path.is_dir():
            raise InputError(f"{path} is a folder, and the report needs that name. Choose another folder.")
        if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):
            raise InputError(f"{path} is an input, and the report may need that name. Choose another folder.")
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {taken[0].name}. Choose another folder, or give --overwrite "
            "(in Python, overwrite=True)."
        )


def write_folder(
    folder: PathLike,
    result: Any,
    *,
    overwrite: bool = False,
    inputs: Sequence[PathLike] = (),
    command: str | None = None,
    table: dict[str, Any] | None = None,
    **extras: Any,
) -> Path:
    """Write the report of `result` into `folder`, and return the path of its page.

    inputs, command: the files that were read and the command line, recorded so that the run can be repeated.
    table: kept in the model file, as by `save`.
    extras: further results, such as `permutation=...`. Each gets a section, and a key in the JSON.
    """
    check_folder(folder, overwrite, *inputs)
    if not hasattr(result, "to_dict"):
        raise InputError(f"write_folder takes a result, such as that of nested_cv, not a {type(result).__name__}.")

    from jaxlasso.io.model_file import save
    from jaxlasso.report.page import render
    from jaxlasso.report.provenance import describe_run
    from jaxlasso.report.tables import csv_bytes
    from jaxlasso.report.views import view_of
    from jaxlasso.selection.display import plain

    extras = {name: extra for name, extra in extras.items() if extra is not None}
    views = [view_of(result), *(view_of(extra, name) for name, extra in extras.items())]
    # Where two results have a table of one name, the earlier one's is written.
    frames = {f"{name}.csv": make for view in reversed(views) for name, make in view.tables.items()}
    files = {name: csv_bytes(frames[name]()) for name in sorted(frames, key=FILES.index)}
    model = views[0].model if _can_be_saved(views[0].model) else None
    run = describe_run(views[0], command, inputs)
    run["files"] = [PAGE, RESULT, RUN, *[MODEL] * (model is not None), *files]
    more = {name: extra.to_dict() if hasattr(extra, "to_dict") else extra for name, extra in extras.items()}
    files[RESULT] = json.dumps(result.to_dict() | plain(more), allow_nan=False).encode()
    files[RUN] = json.dumps(run, indent=2).encode()
    files[PAGE] = render(views, run).encode("utf-8", "backslashreplace")

    folder = Path(folder)
    stale = _written_before(folder) - set(run["files"])
    folder.mkdir(parents=True, exist_ok=True)
    if model is not None:
        save(model, folder / MODEL, table=table)
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    for name in stale:  # they would pass for this run's
        (folder / name).unlink(missing_ok=True)
    return folder / PAGE


def _can_be_saved(model: object) -> bool:
    """Only our own models can: not another library's, nor a user's subclass."""
    from jaxlasso.io.model_state import ForeignObjectError, encode

    try:
        encode(model, [])
    except ForeignObjectError:
        return False
    return hasattr(getattr(model, "model_", model), "make_grid")


def _written_before(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(json.loads((folder / RUN).read_bytes())["files"]) & set(FILES)
    return set()
