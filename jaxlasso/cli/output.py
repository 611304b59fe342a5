"""Printing. Everything is plain text, so that a column's name is never taken for markup."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxlasso.core.errors import InputError
from jaxlasso.report.folder import write_folder


def say(text: object, as_json: bool) -> None:
    """Text for people. Under --json it goes to standard error, which leaves standard output to the object."""
    print(text, end="\n\n", file=sys.stderr if as_json else sys.stdout, flush=True)


def show(as_json: bool, main: Any, **extras: Any) -> None:
    """A result and what goes with it: as tables, or as one object with the extras under their names."""
    if as_json:
        print(
            json.dumps(
                main.to_dict() | {name: _plain(extra) for name, extra in extras.items()}, allow_nan=False
            )
        )
    else:
        print("\n\n".join(str(part) for part in (main, *(v for k, v in extras.items() if k != "data"))))


def _plain(extra: Any) -> Any:
    return extra.to_dict() if hasattr(extra, "to_dict") else extra


def write_report(
    out: Path | None, result: Any, overwrite: bool, inputs: Sequence[Path] = (), **extras: Any
) -> None:
    if out is not None:
        page = write_folder(
            out, result, overwrite=overwrite, inputs=inputs, command=_command_line(), **extras
        )
        print(f"\nWrote the report to {page}", file=sys.stderr)


def _command_line() -> str:
    return shlex.join(["jaxlasso", *sys.argv[1:]])


def check_out_file(path: Path | None, overwrite: bool, *inputs: Path) -> None:
    """Refuse an --out that cannot or must not be written, before the work rather than after it."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"--out {path} is a folder; give the name of a file.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"--out {path} is an input of this command; choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or give --overwrite.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"--out {path}: the folder {path.parent} is missing or cannot be written to.")
