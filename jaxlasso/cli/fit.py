"""`jaxlasso fit` and `jaxlasso predict`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxlasso
from jaxlasso.cli import output
from jaxlasso.cli.engine import start_engine
from jaxlasso.cli.options import Columns, Device, File, Json, Modelling, Overwrite, Reading, Seed, option
from jaxlasso.io import values
from jaxlasso.io.recipe import Recipe


def fit(
    file: File,
    columns: Columns,
    modelling: Modelling,
    reading: Reading,
    out: Annotated[Path, option("Output", "FILE", "Where to save the model, such as model.jlm.")],
    cv: Annotated[str, option("Folds", "SCHEME", "Folds of the tuning: a number, loo, 3x2, 5x2 or mc:COUNT.")] = "5",
    repeats: Annotated[int, option("Folds", "N", "Shuffle and split this many times.", min=1, max=1000)] = 1,
    as_json: Json = False,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Tune a model on all rows and save it.

    The tuning's own loss is optimistic; `jaxlasso cv` estimates the error on new rows.
    """
    recipe, scheme = Recipe(modelling), values.whole_table_scheme(cv, "--cv", repeats, columns)
    output.check_out_file(out, overwrite, file)

    from jaxlasso.io.dataset import read_dataset

    data = read_dataset(file, columns, reading)
    family, y = recipe.prepare(data)
    output.say(data.summary, as_json)

    from jaxlasso.cli.both_rules import both_rules
    from jaxlasso.io.schemes import whole_table

    start_engine(device)
    model = recipe.estimator(data, family, seed)
    splits = whole_table(scheme, repeats, data, seed)
    tuning = jaxlasso.tune(model, data.X, y, recipe.axes(model, seed), splits, **recipe.arguments(data, seed, device))
    jaxlasso.save(tuning.model, out, table=data.layout)
    output.show(as_json, tuning, data=data.summary, **both_rules(tuning))
    for note in getattr(tuning.model, "notes_", ()):
        if as_json or note not in str(tuning):
            print(f"\n{note}", file=sys.stderr if as_json else sys.stdout)
    print(f"\nSaved the model to {out}", file=sys.stderr)


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by fit, cv --out or jl.save.")],
    file: File,
    reading: Reading,
    keep: Annotated[
        list[str] | None,
        option("Columns", "COLUMNS", "Copy these beside the predictions. Default: the identifiers."),
    ] = None,
    offset: Annotated[
        str | None, option("Columns", "COLUMN", "The offset, if it has another name than in training.")
    ] = None,
    out: Annotated[Path | None, option("Output", "FILE", "Write the CSV table here instead of printing it.")] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict new rows with a saved model.

    Columns are matched by name; others are ignored. Prints a CSV table with each row's number in the file.
    """
    output.check_out_file(out, overwrite, file, model_file)

    import pandas as pd

    from jaxlasso.io.atomic import replacing
    from jaxlasso.io.model_file import load_with_table
    from jaxlasso.io.new_rows import match_model
    from jaxlasso.io.table import read_table
    from jaxlasso.report.tables import csv_bytes, to_csv
    from jaxlasso.selection.display import plain

    start_engine("cpu")
    model, layout = load_with_table(model_file)
    trained_on = layout or {}
    # A code such as -999 means in new rows what it meant in training.
    table = read_table(file, replace(reading, missing=[*reading.missing, *trained_on.get("missing", ())]))
    rows = match_model(table, model, trained_on, offset, keep or ())
    said = [f"Read {len(rows.X):,} rows from {file}", *table.notes, *rows.notes, f"The family is {model.family_}."]
    print("\n  ".join(said), file=sys.stderr)

    extra = {} if rows.offset is None else {"offset": rows.offset}
    found: dict[str, Any] = {"family": model.family_, "rows": table.rows, "identifiers": rows.identifiers}
    found["predictions"] = model.predict(rows.X, **extra)
    parts = [{"row": table.rows}, rows.identifiers, {"prediction": found["predictions"]}]
    if hasattr(model, "classes_"):
        found |= {"classes": model.classes_, "probabilities": model.predict_proba(rows.X, **extra)}
        parts.append({f"p({label})": p for label, p in zip(model.classes_, found["probabilities"].T, strict=True)})
    frame = pd.concat(map(pd.DataFrame, parts), axis=1)
    if out is not None:
        with replacing(out) as written:
            written.write(csv_bytes(frame))
        print(f"Wrote the predictions to {out}", file=sys.stderr)
    if as_json:
        print(json.dumps(plain(found), allow_nan=False))
    elif out is None:
        print(to_csv(frame), end="")
