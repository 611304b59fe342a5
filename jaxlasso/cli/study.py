"""`jaxlasso study`: the published experiments. The tuning study runs as a sweep, and is defined there."""

from typing import Annotated

import jaxlasso
from jaxlasso.cli import output
from jaxlasso.cli.engine import start_engine
from jaxlasso.cli.options import Device, Features, File, Json, OutFolder, Overwrite, Reading, Seed, option
from jaxlasso.core.errors import InputError
from jaxlasso.report.folder import check_folder


def prostate(
    as_json: Json = False,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Subgradient lasso on the prostate data, in 8 × 4 nested folds.

    Seed 0 reproduces the published table.
    """
    check_folder(out, overwrite)
    start_engine(device)
    result = jaxlasso.prostate_study(seed, device)
    output.deliver(result, as_json, out, overwrite)


def laxgb(
    file: File,
    columns: Features,
    reading: Reading,
    splits: Annotated[int, option("Folds", "N", "How many random 6:4 splits.", min=2, max=1000)] = 10,
    as_json: Json = False,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Boosted trees on lasso subsets, against four other methods, on your table."""
    check_folder(out, overwrite, file)

    from jaxlasso.io.dataset import read_dataset

    data = read_dataset(file, columns, reading)
    if data.y.dtype == object:
        raise InputError(f"The study predicts a number, but the target '{data.layout['target']}' holds labels.")
    output.say(data.summary, as_json)
    start_engine(device)
    result = jaxlasso.laxgb_study(data.X, data.y, splits=splits, groups=data.groups, seed=seed, device=device)
    output.deliver(result, as_json, out, overwrite, [file], data=data.summary)
