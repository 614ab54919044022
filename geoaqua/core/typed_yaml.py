"""YAML files that people write: values stay as they were typed, and keys know their lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel

from geoaqua.core.documents import MAX_BYTES, MAX_DEPTH, MAX_VALUES, read_content, validated
from geoaqua.core.errors import GeoaquaError, InputError

_TAGS = "tag:yaml.org,2002:"
_PLAIN = {"str", "int", "float", "bool", "timestamp", "null", "seq", "map", "merge", "value"}


@dataclass(frozen=True)
class Section:
    """A part of a file. Values are text, so +08:00, 1:30 and `no` mean what they do as options."""

    path: Path
    value: Any  # text, None, or a list or dictionary of sections
    line: int

    @classmethod
    def read(cls, path: Path) -> "Section":
        root = read_content(path, MAX_BYTES, lambda text: yaml.compose(text, yaml.SafeLoader))
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: expected keys with values at the top level.")
        count = 0

        def convert(node: yaml.Node, line: int, depth: int) -> "Section":
            nonlocal count
            count += 1
            if depth > MAX_DEPTH or count > MAX_VALUES:
                raise InputError(
                    f"{path}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES} values."
                )
            if (tag := node.tag.removeprefix(_TAGS)) not in _PLAIN:
                raise InputError(f"{path}, line {line}: the tag {tag} is not allowed. Remove it.")
            if isinstance(node, yaml.ScalarNode):
                return cls(path, None if tag == "null" else node.value, line)
            if isinstance(node, yaml.SequenceNode):
                return cls(path, [convert(one, _line(one), depth + 1) for one in node.value], line)
            own: dict[str, Section] = {}
            merged: dict[str, Section] = {}
            seen = set()
            for key, child in node.value:
                section = convert(child, _line(key), depth + 1)
                if key.tag == f"{_TAGS}merge":
                    for other in section.items():
                        merged = other.mapping() | merged
                elif not isinstance(key.value, str) or _plain(key.value) in seen:
                    raise section.error(f"the key {key.value} is given twice, or is not a name.")
                else:
                    own[key.value] = section
                    seen.add(_plain(key.value))
            return cls(path, {k: v for k, v in merged.items() if _plain(k) not in seen} | own, line)

        return convert(root, 1, 0)

    def plain(self) -> Any:
        """As dictionaries, lists and text. A key with no value counts as absent."""
        if isinstance(self.value, dict):
            return {key: one.plain() for key, one in self.value.items() if one.value is not None}
        return [one.plain() for one in self.value] if isinstance(self.value, list) else self.value

    def mapping(self) -> dict[str, Self]:
        if not isinstance(self.value, dict | None):
            raise self.error("expected keys with values here. Check the indentation.")
        return self.value or {}

    def items(self) -> list[Self]:
        """One value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [self] * (self.value is not None)

    def at(self, *keys: str | int) -> Self:
        """The section at these keys, however they are spelled, or the nearest one above it."""
        if keys and isinstance(self.value, dict):
            for key, child in self.value.items():
                if _plain(key).removesuffix("s") == _plain(keys[0]).removesuffix("s"):
                    return child.at(*keys[1:])
        return self

    def checked[Schema: BaseModel](
        self, schema: type[Schema], values: dict[str, Any] | None = None
    ) -> Schema:
        """Its keys, or `values` that were made from them, as a `schema`."""
        self.mapping()
        given = (self.plain() or {}) if values is None else values
        return validated(schema, given, lambda keys: self.at(*keys).place)

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.place}: {cause}")


@contextmanager
def blaming(*sections: Section) -> Iterator[None]:
    """Gives an error the line of the key that its message starts with, if there is one."""
    try:
        yield
    except GeoaquaError as error:
        key = str(error).split()[0].rstrip(":")
        found = [one.at(key) for one in sections if one.at(key) is not one]
        raise (found or sections)[0].error(error) from None


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _plain(key: object) -> str:
    return str(key).lower().lstrip("-").replace("-", "_")
