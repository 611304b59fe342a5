import os
from pathlib import Path

import numpy as np
import pytest

import jaxlasso

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data_file():
    """The path of a public data file. Skips the test where the data folder is missing."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in ../shared/data")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def data_xy(data_file):
    """X and y of a public CSV file whose first column is the response."""

    def load(name):
        values = np.loadtxt(data_file(name), delimiter=",", skiprows=1)
        return values[:, 1:], values[:, 0]

    return load


@pytest.fixture(scope="session", autouse=True)
def private_cache_folder(tmp_path_factory):
    """Workers and subprocesses share compiled programs for one run, and stay out of the user's own cache."""
    own = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")
    jaxlasso.enable_cache()
