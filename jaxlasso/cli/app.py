"""The table of commands, and how their help is laid out."""

from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

import jaxlasso
from jaxlasso.cli import study
from jaxlasso.cli.cv import cv
from jaxlasso.cli.fit import fit, predict
from jaxlasso.cli.options import with_groups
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


def _group(text: str, *commands: Any) -> typer.Typer:
    group = typer.Typer(
        help=text,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for command in commands:
        group.command(cls=SectionedHelp)(with_groups(command))
    return group


app = _group("Leak-free nested cross-validation for sparse regression.", cv, fit, predict, sweep)
app.add_typer(_group("Run a published experiment.", study.prostate, tuning, study.laxgb), name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jaxlasso {jaxlasso.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    memory: Annotated[
        float | None,
        typer.Option(metavar="GIB", min=0.001, max=1e6, help="The memory budget. Default: half of what is free."),
    ] = None,
    precision: Annotated[
        Literal["float64", "float32"], typer.Option(help="Of the iterations. Fits are always certified in float64.")
    ] = "float64",
    end_early: Annotated[bool, typer.Option(help="End an automatic grid once its CV loss has clearly turned.")] = True,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    context.with_resource(
        jaxlasso.settings(memory=memory and int(memory * 2**30), precision=precision, end_early=end_early)
    )
