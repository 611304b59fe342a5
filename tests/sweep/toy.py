"""A plan that compiles nothing, keeps a record of its calls, and misbehaves on request."""

import os
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from jaxlasso.engine import memory, threads


@dataclass
class Toy:
    notes: Path
    shape: tuple = (3, 4)
    seconds: float = 0
    raises: tuple = ()  # pieces that raise an error
    kills_once: tuple = ()  # pieces that kill their process the first time
    kills: tuple = ()  # and every time

    @property
    def description(self):
        return {"kind": "toy", "shape": self.shape}

    def labels(self, case, repeat):
        return {"case": case, "repeat": repeat}

    def compute(self, case, repeat, device):
        number = case * self.shape[1] + repeat
        self._note("calls", number)
        if number in self.kills or (number in self.kills_once and self.noted("calls")[number] == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        if number in self.raises:
            raise ZeroDivisionError("by request")
        time.sleep(self.seconds)
        return pd.DataFrame({"value": draws(case, repeat)})

    def __setstate__(self, state):
        vars(self).update(state)
        self._note("arrivals", os.getpid())

    def _note(self, kind, number):
        with (self.notes / f"{kind}.txt").open("a") as file:
            file.write(f"{number}\n")

    def noted(self, kind):
        file = self.notes / f"{kind}.txt"
        return Counter(map(int, file.read_text().split())) if file.exists() else Counter()

    def values(self):
        """The uninterrupted table's column, by a plain loop."""
        return [value for piece in np.ndindex(self.shape) for value in draws(*piece)]


class Limits(Toy):
    """Each piece reports what it may use."""

    def compute(self, case, repeat, device):
        return pd.DataFrame({"budget": [memory.budget()], "threads": [threads.thread_count()]})


def draws(case, repeat):
    return np.random.default_rng([case, repeat]).random(2)
