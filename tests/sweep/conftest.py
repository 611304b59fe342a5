import numpy as np
import pytest

SPEC = """
seeds = {seeds}
data = [{{file = "table.csv", target = "y"}}]
models = [{{model = "ridge", grid = {{alpha = [1, 0.1, 0.01]}}}}]
splits = [{{outer = 3, inner = 2}}]
"""


@pytest.fixture
def spec_file(tmp_path):
    """Writes table.csv, and returns a function that writes a spec for it. The model compiles quickly."""
    row, column = np.indices((48, 7))
    X = (row + 3) ** 2 * (5 * column + 1) ** 3 % 101 / 8 + 0.0625  # the same bits on every machine
    y = X[:, :3] @ [1.5, -1, 0.5] + row[:, 0] ** 3 % 7
    np.savetxt(tmp_path / "table.csv", np.c_[y, X], "%.8g", ",", header="y,a,b,c,d,e,f,g", comments="")

    def write(seeds=2):
        (tmp_path / "spec.toml").write_text(SPEC.format(seeds=seeds))
        return tmp_path / "spec.toml"

    return write
