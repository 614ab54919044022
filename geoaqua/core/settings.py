"""Settings that are defined once, and serve as Python arguments, workflow keys and options.

    class Mine(Settings):
        every: Annotated[str | float | None, Option("Time", "2s or 10frames.", "STEP")] = None

A module of settings imports nothing heavy, since `geoaqua --help` reads it.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from geoaqua.core.documents import validated

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


# One value or several; a repeatable option.
Several = Annotated[list[T], BeforeValidator(_listed)]


@dataclass(frozen=True)
class Option:
    """What the command line and workflow files need to know of a field, beyond its type."""

    panel: str
    help: str
    metavar: str | None = None
    _: KW_ONLY
    # Where they are not the field's name with hyphens. The first is a workflow key as well.
    flags: tuple[str, ...] = ()
    # The default in words.
    default: str | None = None
    # It may be a file: in a workflow, a path from that file's folder or a name in the catalog.
    file: bool = False


class Settings(BaseModel):
    """Every field has an `Option` and a default. Groups of fields combine by inheritance."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From Python arguments. A bad one raises an InputError that names it."""
        return validated(cls, values, source="settings")

    @classmethod
    def option(cls, name: str) -> Option:
        return next(part for part in cls.model_fields[name].metadata if isinstance(part, Option))

    @classmethod
    def field_name(cls, key: str) -> str:
        """The field that a key means, which may be spelled as its option is: `min-area`."""
        spelled = key.lower().lstrip("-").replace("_", "-")
        for name in cls.model_fields:
            if f"--{spelled}" in (f"--{name.replace('_', '-')}", *cls.option(name).flags[:1]):
                return name
        return key

    @model_validator(mode="before")
    @classmethod
    def _by_field_name(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {cls.field_name(str(key)): value for key, value in values.items()}

    def values(self, group: type["Settings"] | None = None) -> dict[str, Any]:
        """The fields as keyword arguments; with `group`, only those inherited from it."""
        return {name: getattr(self, name) for name in (group or type(self)).model_fields}
