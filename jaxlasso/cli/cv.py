"""`jaxlasso cv`."""

from typing import Annotated, Any, Literal

import jaxlasso
from jaxlasso.cli import output
from jaxlasso.cli.options import (
    Columns,
    Device,
    File,
    Json,
    Modelling,
    OutFolder,
    Overwrite,
    Reading,
    Seed,
    option,
)
from jaxlasso.io import values
from jaxlasso.io.recipe import Recipe
from jaxlasso.report.folder import check_folder


def cv(
    file: File,
    columns: Columns,
    modelling: Modelling,
    reading: Reading,
    outer: Annotated[
        str,
        option(
            "Folds",
            "SCHEME",
            "Folds that score: a number, loo, 3x2, 5x2, or mc:COUNT for random 80:20 splits.",
        ),
    ] = "8",
    inner: Annotated[str, option("Folds", "SCHEME", "Folds that tune: a number, loo, 3x2 or 5x2.")] = "4",
    repeats: Annotated[
        int, option("Folds", "N", "Shuffle the outer folds this many times.", min=1, max=1000)
    ] = 1,
    final: Annotated[
        Literal["tune", "vote"],
        option(
            "Folds", None, "The final model: tune again on all rows, or refit the point chosen most often."
        ),
    ] = "tune",
    as_json: Json = False,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Estimate a model's error on new rows by nested cross-validation.

    Example: jaxlasso cv data.csv --target y --out results
    """
    recipe = Recipe(modelling)
    outer_scheme = values.whole_table_scheme(outer, "--outer", repeats, columns)
    if (inner_scheme := values.scheme(inner, "--inner"))[0] == "mc":
        raise values.OptionError("--inner", "mc is for the outer folds.")
    check_folder(out, overwrite, file)

    from jaxlasso.io.dataset import read_dataset

    data = read_dataset(file, columns, reading)
    family, y = recipe.prepare(data)
    output.say(data.summary, as_json)

    from jaxlasso.cli.both_rules import both_rules
    from jaxlasso.io.schemes import splitter, whole_table

    jaxlasso.enable_cache()
    model = recipe.estimator(data, family, seed)
    shared = recipe.arguments(data, seed, device) | {
        "outer": whole_table(outer_scheme, repeats, model, data, y, seed),
        "inner": splitter(inner_scheme, seed),
    }
    result = jaxlasso.nested_cv(model, data.X, y, recipe.axes(model), final=final, **shared)
    extras: dict[str, Any] = both_rules(result.final_tuning)
    output.show(as_json, result, data=data.summary, **extras)
    output.write_report(out, result, overwrite, [file], table=data.layout, data=data.summary, **extras)
