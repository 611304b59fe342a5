"""The model file: a ZIP archive of `model.json` and NumPy arrays."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import jaxlasso
from jaxlasso.core.errors import InputError, TooLargeError
from jaxlasso.io.atomic import replacing
from jaxlasso.io.model_state import decode, encode

FORMAT = "jaxlasso model"
VERSION = 1
MAX_BYTES = 2**31


def save(model: Any, path: str | os.PathLike[str], *, table: dict[str, Any] | None = None) -> None:
    """Write a fitted model to `path`. A file already there is replaced only once the new one is complete.

    `table` describes the file that the model was fitted on, for `jaxlasso predict`.
    """
    if not hasattr(model, "get_params"):
        raise InputError(
            f"save takes a fitted model, not a {type(model).__name__}. The model of a result is "
            "`result.final_model`, and that of a tuning is `tuning.model`."
        )
    arrays: list[NDArray[Any]] = []
    state = encode(model, arrays)
    if not any(name.endswith("_") for name in vars(model)):
        raise InputError(f"This {type(model).__name__} has not been fitted, so there is nothing to save.")
    content = {"format": FORMAT, "version": VERSION, "written_by": f"jaxlasso {jaxlasso.__version__}"}
    content |= {"table": table, "arrays": len(arrays), "model": state}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("model.json", json.dumps(content, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`, `jaxlasso fit` or `jaxlasso cv --out`."""
    return load_with_table(path)[0]


def load_with_table(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any] | None]:
    path = Path(path)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_BYTES:
                raise TooLargeError(f"{path} unpacks to {size >> 20:,} MiB; the limit is {MAX_BYTES >> 20:,}.")
            content = json.loads(archive.read("model.json"))
            if content["format"] != FORMAT:
                raise ValueError("it has another format")
            if content["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {content['version']}, written by {content['written_by']}. "
                    f"This jaxlasso reads up to version {VERSION}; upgrade it."
                )
            # Reading a member whole verifies its checksum.
            members = (archive.read(f"arrays/{number}.npy") for number in range(content["arrays"]))
            arrays = [np.load(io.BytesIO(member), allow_pickle=False) for member in members]
        model = decode(content["model"], arrays)
        if not hasattr(model, "predict"):
            raise ValueError("it holds no model")
        return model, content["table"]
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
        *(ValueError, LookupError, TypeError, AttributeError),
    ) as error:
        raise InputError(f"{path} is damaged or is not a jaxlasso model file ({error}).") from None
