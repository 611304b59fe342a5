"""The `jaxlasso` command: parsing and printing only.

Modules that define commands import nothing heavy at the top, so that help and usage errors answer at once.
"""

import gc
import io
import sys
import warnings


def main() -> None:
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
            sys.exit("Error: this machine ran out of memory.")
        finally:
            gc.enable()
