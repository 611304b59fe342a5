"""Printing. Everything is plain text, so that a column's name is never taken for markup."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
        whole = main.to_dict() | {name: extra.to_dict() for name, extra in extras.items()}
        text = json.dumps(whole, allow_nan=False)
    else:
        text = _as_text(main, extras)
    print(text, flush=True)


def _as_text(main: Any, extras: dict[str, Any]) -> str:
    """What was read has been said already."""
    return "\n\n".join(map(str, [main, *(extra for name, extra in extras.items() if name != "data")]))


def deliver(
    result: Any,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
    inputs: Sequence[Path] = (),
    table: dict[str, Any] | None = None,
    questions: Mapping[str, Callable[[], Any]] | None = None,
    **extras: Any,
) -> None:
    """Print a result and write its report. Then answer each of the further `questions`, and add it to both.

    So an interruption loses only the question in hand, and a closed pipe or a full disk only one of the two outputs.
    """
    failures: list[OSError] = []

    @contextmanager
    def or_later() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if out is None:
                raise
            failures.append(error)

    def save(may_replace: bool, verb: str) -> None:
        if out is not None:
            command = shlex.join(["jaxlasso", *sys.argv[1:]])
            page = write_folder(
                out, result, overwrite=may_replace, inputs=inputs, command=command, table=table, **extras
            )
            print(f"\n{verb} {page}", file=sys.stderr, flush=True)

    is_held_back = as_json and bool(questions)  # standard output takes only one object
    with or_later():
        if is_held_back:
            say(_as_text(result, extras), as_json)
        else:
            show(as_json, result, **extras)
    try:
        with or_later():
            save(overwrite, "Wrote the report to")
            overwrite = True
        for name, answer in (questions or {}).items():
            extras[name] = answer()
            with or_later():
                if not as_json:
                    print(f"\n{extras[name]}", flush=True)
            with or_later():
                save(overwrite, f"Added the {name} result to")
    finally:
        if is_held_back:
            show(as_json, result, **extras)
    if failures:
        raise failures[0]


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
