from pathlib import Path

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
