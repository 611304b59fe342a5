import os
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# A GPU machine's own Python may lack these, which only some features or tests use.
_OPTIONAL = ("dask", "distributed", "faraway", "locket", "openpyxl", "platformdirs", "polars", "python_calamine")
ABSENT = [name for name in _OPTIONAL if find_spec(name) is None]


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


@pytest.fixture(scope="session", autouse=True)
def chosen_device(pytestconfig):
    if pytestconfig.getoption("--device") == "cuda":
        from jaxlasso.engine import devices

        devices.resolve("cuda")  # or the tests would pass on the CPU
        devices._LEAST_FOR_A_CARD = devices.Work(0, 0)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipped_if_a_package_is_absent((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _skipped_if_a_package_is_absent((yield))


def _skipped_if_a_package_is_absent(report):
    """The error is looked for in the report's text, since it may have been raised in another process."""
    if report.failed:
        text = report.longreprtext + "".join(content for _, content in report.sections)
        for name in ABSENT:
            if re.search(rf"No module named \\?'{name}", text):
                report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{name} is not installed")
    return report


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile kernels as a user's run does (slower)")
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu", help="where even a tiny job on auto is solved")


def pytest_configure(config):
    """Nearly all of the suite's time goes to compiling for tiny tables, which is five times as quick unoptimised."""
    if not config.getoption("--optimised") and "optimization_level" not in os.environ.get("XLA_FLAGS", ""):
        flags = [os.environ.get("XLA_FLAGS", ""), "--xla_backend_optimization_level=0"]
        flags += ["--xla_cpu_use_fusion_emitters=false"] * version("jaxlib").startswith("0.10.")
        os.environ["XLA_FLAGS"] = " ".join(flags).strip()
