from tests.cli.conftest import run
from tests.parameters.r import r

__all__ = ["r", "run"]
