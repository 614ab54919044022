"""Turns settings into options, and names those that other commands borrow."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from typer import Argument, Option

from geoaqua.core.settings import Settings
from geoaqua.workflow.settings import PredictSettings


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of its `settings` parameter."""
    signature = inspect.signature(command)
    schema: type[Settings] = signature.parameters["settings"].annotation
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None if isinstance(field.default, list) else field.default,
            annotation=Annotated[_as_typed(field.annotation), _option(name, schema)],
        )
        for name, field in schema.model_fields.items()
    ]

    @wraps(command)
    def with_options(**given: Any) -> None:
        values = {name: given.pop(name) for name in schema.model_fields}
        chosen = {name: value for name, value in values.items() if value is not None}
        command(settings=schema.of(**chosen), **given)

    own = [parameter for name, parameter in signature.parameters.items() if name != "settings"]
    with_options.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in own + added}
    return with_options


def _as_typed(annotation: Any) -> Any:
    """The type that a field has on the command line, where anything mixed is text."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = set(get_args(annotation) if is_union else [annotation]) - {NoneType}
    if get_origin(annotation) is list:
        return list[str] | None
    return (kinds.pop() if kinds in ({bool}, {int}, {float}) else str) | None


def _option(name: str, schema: type[Settings] = PredictSettings) -> Any:
    option, field = schema.option(name), schema.model_fields[name]
    flag = name.replace("_", "-")
    # A switch that is off by default needs no --no- form.
    has_negation = field.default is not False and _as_typed(field.annotation) == bool | None
    return Option(
        *(option.flags or [f"--{flag}/--no-{flag}" if has_negation else f"--{flag}"]),
        help=option.help,
        metavar=option.metavar,
        rich_help_panel=option.panel,
        show_default=option.default or True,
    )


Scenes = Annotated[
    list[str] | None,
    Argument(
        metavar="[INPUT...]",
        help="Rasters, Sentinel-2 products, STAC items, folders or URLs. "
        "With none, --aoi and --dates are searched for.",
    ),
]
Output = Annotated[
    Path,
    Option(
        "--output", "-o", metavar="DIR", help="The folder to write to.", rich_help_panel="Output"
    ),
]
# Text, since a Path would drop a slash from s3://.
Destination = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="DIR",
        help="The folder to write to, or s3://BUCKET/PREFIX.",
        rich_help_panel="Output",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Bands = Annotated[str | None, _option("bands")]
Scale = Annotated[float | None, _option("scale")]
Offset = Annotated[float | None, _option("offset")]
PixelSize = Annotated[float | None, _option("pixel_size")]
Models = Annotated[list[str] | None, _option("model")]
Window = Annotated[int | None, _option("window")]
Stride = Annotated[int | None, _option("stride")]
Device = Annotated[str, _option("device")]
Overwrite = Annotated[bool, _option("overwrite")]
