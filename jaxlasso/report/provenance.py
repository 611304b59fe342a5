"""What is needed to repeat a run."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import jaxlasso
from jaxlasso.report.view import View
from jaxlasso.selection.display import plain

_LIBRARIES = ("jax", "jaxlib", "numpy", "scikit-learn", "pandas")


def describe_run(view: View, command: str | None, inputs: Sequence[str | os.PathLike[str]]) -> dict[str, Any]:
    return {
        "command": command,
        "inputs": {str(path): _sha256(path) for path in inputs if os.path.isfile(path)},
        "settings": plain(view.settings),
        "versions": {
            "jaxlasso": jaxlasso.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "platform": f"{platform.system()} {platform.machine()}",
    }


def _sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
