import json
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from jaxlasso.cli import run_command


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """The command, in this process so that compiled programs are shared, and in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["jaxlasso", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            run_command()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def lab(tmp_path):
    """A small table, saved as lab.csv, with an identifier, a category and a missing value."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(48, 4)).round(3), columns=["a", "b", "[bold]c[/x]", "=1+1"])
    frame["site"] = ["Bern", "Zürich", "Genève"] * 16
    frame["y"] = (2 * frame["a"] + frame["[bold]c[/x]"] + (frame["site"] == "Bern") + rng.normal(size=48)).round(3)
    frame.loc[3, "b"] = np.nan
    frame.insert(0, "sample", [f"S{i:02}" for i in range(48)])
    frame.to_csv(tmp_path / "lab.csv", index=False)
    return frame
