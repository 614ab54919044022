"""Models that installed packages add, through the entry point group `geoaqua.models`."""

import hashlib
import inspect
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from geoaqua.core.errors import InputError, root_cause

GROUP = "geoaqua.models"


def plugins() -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=GROUP)}


def call_plugin(entry: EntryPoint) -> tuple[Any, str]:
    """What the entry point returns, and a name that changes with its package and its code."""
    try:
        factory: Callable[[], Any] = entry.load()
        made = factory()
        code = Path(inspect.getfile(factory)).read_bytes()
    except Exception as error:  # Another package's code raises what it likes.
        raise InputError(
            f"model {entry.name}: its plug-in {entry.value} failed ({root_cause(error)}). "
            "Mend or reinstall that package."
        ) from error
    return (
        made,
        f"{entry.value} {entry.dist and entry.dist.version} {hashlib.sha256(code).hexdigest()}",
    )
