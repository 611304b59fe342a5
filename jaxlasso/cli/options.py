"""The groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxlasso.io.options import FileOptions, ModelOptions, Roles


def option(section: str, metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=section, **settings)


_file, _column, _model, _output = (
    functools.partial(option, section) for section in ("Reading the file", "Columns", "Model", "Output")
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Excel, Parquet or NumPy file.")]
Json = Annotated[bool, _output(None, "Print one JSON object instead of tables.", "--json")]
Overwrite = Annotated[bool, _output(None, "Let --out replace earlier output.", "--overwrite")]
Seed = Annotated[int, option("Running", "N", "Seed of every random draw.", min=0, max=2**32 - 1)]
Device = Annotated[Literal["auto", "cpu", "cuda"], option("Running", None, "Where to compute; auto goes by size.")]
OutFolder = Annotated[Path | None, _output("DIR", "Write CSV tables, JSON and an HTML report to this folder.")]


@dataclass(frozen=True)
class Reading(FileOptions):
    sheet: Annotated[str | None, _file("NAME", "A workbook's sheet, by name or number.")] = None
    header: Annotated[str | None, _file("ROWS", "The row of column names, two rows such as 1,2, or none.")] = None
    separator: Annotated[str | None, _file("CHAR", "comma, semicolon, tab, bar, space or any one character.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, _file(None, "The decimal mark.")] = None
    encoding: Annotated[str | None, _file("NAME", "Needed unless the text is UTF-8, UTF-16 or Windows-1252.")] = None
    missing: Annotated[
        Sequence[str], _file("TEXT", "A value that means missing, besides empty, NA and ?. Repeatable.")
    ] = ()
    rows: Annotated[str | None, _file("ROWS", "The rows that hold samples, as in 2-49,52-.")] = None


def _columns(text: str) -> Any:
    return _column("COLUMNS", text)


@dataclass(frozen=True)
class Features(Roles):
    target: Annotated[str, _column("COLUMN", "The column to predict, by name or number.")]
    features: Annotated[
        Sequence[str],
        _columns("Use only these: names, numbers, ranges or patterns, as in age,5-107,probe_*."),
    ] = ()
    drop: Annotated[Sequence[str], _columns("Leave these out.")] = ()
    keep: Annotated[Sequence[str], _columns("Use these although they look like row numbers or identifiers.")] = ()
    categorical: Annotated[Sequence[str], _columns("Read these as categories, with their labels as typed.")] = ()
    groups: Annotated[
        str | None,
        _column(
            "COLUMN",
            "Keep rows with one value in the same fold. Default: a column such as patient_id, if it repeats; "
            "none turns that off. only:COLUMN lets the groups part such subjects.",
        ),
    ] = None


@dataclass(frozen=True)
class Columns(Features):
    unpenalized: Annotated[Sequence[str], _columns("Always keep these in the model, with no penalty.")] = ()
    weights: Annotated[str | None, _column("COLUMN", "Row weights; 2 counts as a repeated row.")] = None
    offset: Annotated[
        str | None, _column("COLUMN", "Added to the linear predictor, such as the log of an exposure.")
    ] = None
    fold_column: Annotated[str | None, _column("COLUMN", "Fixed folds: one for each value.")] = None
    test_set: Annotated[
        str | None, _column("COLUMN=VALUE", "One fixed test set: the rows with this value, as in train=F.")
    ] = None


@dataclass(frozen=True)
class Modelling(ModelOptions):
    model: Annotated[
        str,
        _model(
            "NAME",
            "lasso, elastic-net, ridge, adaptive, scad, mcp, subgradient, boosted-trees or lasso-boost.",
        ),
    ] = "lasso"
    family: Annotated[
        Literal["auto", "gaussian", "binomial", "multinomial", "poisson"],
        _model(
            None,
            "auto takes text or two values as classes, asks about 3 to 10 whole numbers, and is otherwise gaussian.",
        ),
    ] = "auto"
    grid: Annotated[
        Sequence[str],
        _model(
            "NAME=VALUES",
            "A parameter to tune: l1_ratio=0.2,0.5,1, or alpha=1:0.001:30 for 30 log-spaced values. "
            "Repeatable. Without it, the model's own grid is used.",
        ),
    ] = ()
    draws: Annotated[
        int | None, _model("N", "Try only N of the points of --grid, drawn at random by --seed.", min=1)
    ] = None
    fixed: Annotated[
        Sequence[str], _model("NAME=VALUE", "Fix a parameter, as in max_depth=3. Repeatable.", "--set")
    ] = ()
    screen: Annotated[
        str | None,
        _model("METHOD", "Screen the columns inside each fold: sis[:SIZE], isis[:SIZE] or anova[:P]."),
    ] = None
    rule: Annotated[str, _model("RULE", "How to choose: min, 1se, aic, bic, mbic, ebic[:GAMMA] or hbic[:GAMMA].")] = (
        "min"
    )
    scoring: Annotated[
        str | None,
        _model(
            "SCORE",
            "What to tune by: mse (default), rmse, mae or r2; for classes and counts deviance (default); "
            "for classes also auc, accuracy, balanced_accuracy or brier.",
        ),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter, while Typer sees each of its fields."""
    groups, flat = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(group := parameter.annotation):
            own = [field for field in dataclasses.fields(group) if hasattr(field.type, "__metadata__")]
            groups[name] = parameter.annotation, [field.name for field in own]
            flat += map(_as_parameter, own)
        else:
            flat.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            values = {field: given.pop(field) for field in fields}
            given[name] = group(**{field: value for field, value in values.items() if value is not None})
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _as_parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    annotation: Any = field.type
    default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
    if default == ():  # Typer knows repeatable options as lists
        annotation, default = Annotated[list[str] | None, *annotation.__metadata__], None
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
