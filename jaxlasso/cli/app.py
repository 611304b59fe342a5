"""The table of commands, and how their help is laid out."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

import jaxlasso
from jaxlasso.cli import study
from jaxlasso.cli.cv import cv
from jaxlasso.cli.fit import fit, predict
from jaxlasso.cli.options import option, with_groups
from jaxlasso.cli.sweep import sweep, tuning


class SectionedHelp(TyperCommand):
    """Options under their section's title, without the tenth of a second that importing Rich takes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Other options"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or plain, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _set_limits(
    context: typer.Context,
    memory: Annotated[
        float | None,
        option("Running", "GIB", "The memory budget. Default: half of what is free.", min=0.001, max=1e6),
    ] = None,
    precision: Annotated[
        Literal["float64", "float32"] | None,
        option("Running", None, "Of the iterations; float64 by default. Fits are always certified in float64."),
    ] = None,
    end_early: Annotated[
        bool | None,
        option("Running", None, "Whether an automatic grid ends once its CV loss has clearly turned; by default, yes."),
    ] = None,
) -> None:
    given = {"memory": memory and int(memory * 2**30), "precision": precision, "end_early": end_early}
    context.with_resource(jaxlasso.settings(**{name: value for name, value in given.items() if value is not None}))


def _with_limits(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the options of `_set_limits` too, so that they may stand before or after its name."""
    limits = inspect.signature(_set_limits).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        _set_limits(**{name: given.pop(name) for name in limits})
        command(**given)

    both = [*inspect.signature(command).parameters.values(), *limits.values()]
    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in both])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in both}
    return run


def _group(text: str, *commands: Any) -> typer.Typer:
    group = typer.Typer(
        help=text,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    group.callback()(_with_limits(lambda: None))
    for command in commands:
        group.command(cls=SectionedHelp)(_with_limits(with_groups(command)))
    return group


app = _group("Leak-free nested cross-validation for sparse regression.", cv, fit, predict, sweep)
app.add_typer(_group("Run a published experiment.", study.prostate, tuning, study.laxgb), name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxlasso {jaxlasso.__version__}")
        raise typer.Exit


@app.callback()
@_with_limits
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass
