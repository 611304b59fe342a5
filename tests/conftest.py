import os
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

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
    os.environ["JAXLASSO_CACHE"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile kernels as a user's run does (slower)")


def pytest_configure(config):
    """Nearly all of the suite's time goes to compiling for tiny tables, which is five times as quick unoptimised."""
    if not config.getoption("--optimised") and "optimization_level" not in os.environ.get("XLA_FLAGS", ""):
        flags = [os.environ.get("XLA_FLAGS", ""), "--xla_backend_optimization_level=0"]
        flags += ["--xla_cpu_use_fusion_emitters=false"] * version("jaxlib").startswith("0.10.")
        os.environ["XLA_FLAGS"] = " ".join(flags).strip()
