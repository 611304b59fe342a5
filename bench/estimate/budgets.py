"""The most that each count of a tiny job may be. Times have no budget, as they depend on the machine."""

import json
import math
from pathlib import Path

from bench.estimate.page import Figures

FILE = Path(__file__).with_name("budgets.json")
# Another processor rounds differently, which can move a loop's trips, and with them the size of a later batch.
_ROOM = 1.25
_LEAST_ROOM = {"programs": 2, "new_seed_programs": 1, "launches": 10, "kernels": 100, "host_reads": 20}
_COUNTS = (*_LEAST_ROOM, "bytes", "flops", "transfer_bytes")


def _read() -> dict[str, dict[str, int]]:
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def set_from(found: dict[str, Figures]) -> None:
    def allowed(count: str, value: float) -> int:
        return math.ceil(max(_ROOM * value, value + _LEAST_ROOM.get(count, 0))) if value else 0

    budgets = {name: {count: allowed(count, job[count]) for count in _COUNTS} for name, job in found.items()}
    FILE.write_text(json.dumps(_read() | budgets, indent=2) + "\n")


def overruns(found: dict[str, Figures]) -> list[str]:
    budgets = _read()
    return [
        f"{name} has {job[count]:,} {count.replace('_', ' ')}, and a budget of {budgets[name][count]:,}."
        for name, job in found.items()
        for count in _COUNTS
        if job[count] > budgets[name][count]
    ]
