"""The `jaxlasso` command: parsing and printing only.

Modules that define commands import nothing heavy at the top, so that help and usage errors answer at once.
"""

import gc
import io
import os
import sys
import warnings
from contextlib import suppress


def main() -> None:
    """The command as a process, which does not wait at its end for a program that it began to compile in vain."""
    try:
        run_command()
    except SystemExit as stop:
        from jaxlasso.engine import background

        if background.is_running():  # XLA cannot be interrupted, and Python's own shutdown around it would abort
            with suppress(OSError):  # a closed pipe
                sys.stdout.flush()
            os._exit(int(stop.code or 0))
        raise


def run_command() -> None:
    """Run the command in `sys.argv`, and raise `SystemExit` with its status."""
    gc.disable()  # until `start_engine`

    from jaxlasso.cli.app import app
    from jaxlasso.core.errors import InputError
    from jaxlasso.io.values import OptionError

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a column's name may not fit the terminal's encoding
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(prog_name="jaxlasso")
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, OptionError) else 1)
        except MemoryError:
            print("Error: this machine ran out of memory.", file=sys.stderr)
            sys.exit(1)
        finally:
            gc.enable()
