"""The `jaxlasso` command: parsing and printing only.

Modules that define commands import nothing heavy at the top, so that help and usage errors answer at once.
"""

import io
import sys
import warnings
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    from jaxlasso.cli.app import app
    from jaxlasso.core.errors import InputError

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                errors="backslashreplace"
            )  # a column's name may not fit the terminal's encoding
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="jaxlasso")
        except (InputError, OSError) as error:
            sys.exit(f"Error: {error}")
        except MemoryError:
            sys.exit("Error: this machine ran out of memory.")
