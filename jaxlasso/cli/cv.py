"""`jaxlasso cv`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import jaxlasso
from jaxlasso.cli import output
from jaxlasso.cli.engine import start_engine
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
from jaxlasso.io.recipe import Recipe, model_name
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
    repeats: Annotated[int, option("Folds", "N", "Shuffle the outer folds this many times.", min=1, max=1000)] = 1,
    final: Annotated[
        Literal["tune", "vote"],
        option("Folds", None, "The final model: tune again on all rows, or refit the point chosen most often."),
    ] = "tune",
    compare: Annotated[
        str,
        option(
            "Further questions",
            "MODELS",
            "Test the model against these, as in ridge,boosted-trees.",
            show_default=False,
        ),
    ] = "",
    permutations: Annotated[
        int,
        option(
            "Further questions",
            "N",
            "Test against chance, by this many runs on a shuffled target.",
            min=0,
            show_default=False,
        ),
    ] = 0,
    stability: Annotated[
        bool,
        option("Further questions", None, "Count how often half of the rows chooses each feature.", "--stability"),
    ] = False,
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
    rivals = [model_name(name, "--compare") for name in compare.split(",") if name.strip()]
    if rivals and (columns.test_set or outer_scheme == ("mc", 1)):
        raise values.OptionError("--compare", "a test needs at least two splits, and there is only one.")
    check_folder(out, overwrite, file)

    from jaxlasso.io.dataset import read_dataset

    data = read_dataset(file, columns, reading)
    family, y = recipe.prepare(data)
    output.say(data.summary, as_json)

    from jaxlasso.cli.both_rules import both_rules
    from jaxlasso.io.schemes import splitter, whole_table

    start_engine(device)
    from jaxlasso.selection.stability import check_selects

    model = recipe.estimator(data, family, seed)
    problem, common = (model, data.X, y, recipe.axes(model, seed)), recipe.arguments(data, seed, device)
    folds = {
        "outer": whole_table(outer_scheme, repeats, data, seed),
        "inner": splitter(inner_scheme, seed),
    }
    questions: dict[str, Callable[[], Any]] = {}
    if rivals:
        models = recipe.contenders(data, family, seed, rivals, folds["inner"])
        questions["comparison"] = partial(
            jaxlasso.compare, models, data.X, y, folds["outer"], **_without(common, "rule")
        )
    if stability:
        check_selects(model)
        questions["stability"] = partial(jaxlasso.stability_selection, *problem, **_without(common, "rule", "scoring"))
    if permutations:
        questions["permutation"] = partial(jaxlasso.permutation_test, *problem, permutations, **folds, **common)
    result = jaxlasso.nested_cv(*problem, final=final, **folds, **common)
    extras: dict[str, Any] = {"data": data.summary} | both_rules(result.final_tuning)
    output.deliver(result, as_json, out, overwrite, [file], data.layout, questions, **extras)


def _without(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}
