"""YAML and JSON files, and keyword settings, checked against a schema with plain messages."""

import difflib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from geoaqua.core.errors import InputError, root_cause

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    content = read_content(path, MAX_BYTES)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected keys with values at the top level.")
    for count, depth in enumerate(_depths(content)):
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise InputError(
                f"{path}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES} values."
            )
    return content


def read_content(path: Path, max_bytes: int, parse: Callable[[bytes], Any] | None = None) -> Any:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MiB.")
        by_suffix = json.loads if path.suffix.lower().endswith("json") else yaml.safe_load
        return (parse or by_suffix)(path.read_bytes())
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        before, pasted, _ = path.read_bytes().partition(":\N{NO-BREAK SPACE}".encode())
        if pasted:  # YAML stumbles only on a later line.
            place = f"{path}, line {len((before + b':').splitlines())}"
            raise InputError(f"{place}: a no-break space follows the colon. Retype it.") from error
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}, line {line}: not valid YAML ({error.problem}).") from error
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read ({root_cause(error)}).") from error


def load_document[Schema: BaseModel](path: Path, schema: type[Schema]) -> Schema:
    return validated(schema, read_document(path), source=str(path))


def validated[Schema: BaseModel](
    schema: type[Schema], values: dict[str, Any], source: str | Callable[[tuple], str]
) -> Schema:
    """`values` as a `schema`, or an InputError naming the first bad key and its `source`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A mistyped key also shows as a missing one; the typing error is the better clue.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), [*_keys(schema)], 1)
            cause = f"unknown key '{key}'" + (f"; did you mean '{close[0]}'?" if close else ".")
        else:
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            cause = f"{key}: {message}." if key else f"{message}."
        place = source if isinstance(source, str) else source(problem["loc"])
        raise InputError(f"{place}: {cause}") from error


def _depths(value: Any, depth: int = 0) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _depths(child, depth + 1)


def _keys(schema: Any, seen: tuple[Any, ...] = ()) -> Iterator[str]:
    """The keys of a schema, and of the schemas inside it."""
    if schema in seen:
        return
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        for name, field in schema.model_fields.items():
            yield field.alias or name
            yield from _keys(field.annotation, (*seen, schema))
    for part in get_args(schema):
        if isinstance(part, type) or get_args(part):
            yield from _keys(part, seen)
