"""data_catalog.yaml: names for inputs, with their source and licence."""

import difflib
import glob
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from geoaqua.core.files import atomic_path
from geoaqua.core.settings import Settings, Several
from geoaqua.core.typed_yaml import Section
from geoaqua.models.locate import model_names
from geoaqua.training.label_set import LabelSet
from geoaqua.training.paths import data_folder, relative_to
from geoaqua.workflow.examples import EXAMPLES
from geoaqua.workflow.frame_settings import FrameSettings
from geoaqua.workflow.settings import SceneSettings

CATALOG_FILE = "data_catalog.yaml"
VERSION = 1
# URLs, GDAL's connection strings such as NETCDF:file:band, and device:0 or HOST:PORT.
_ADDRESS = re.compile(r"/vsi|\w\w+://|[A-Z][A-Z0-9_]+:|device:|[\w.-]+:\d+$")
# The further keys that the entries of a section take.
_SETTINGS: dict[str, type[Settings]] = {"scenes": SceneSettings, "footage": FrameSettings}
_SECTION_OF = {"model": "models", "camera": "cameras"}  # Other settings name `files`.


class _Catalog(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(default=VERSION, ge=1, le=VERSION)
    generated: dict[str, str] = {}
    scenes: Any = None
    footage: Any = None
    cameras: Any = None
    files: Any = None
    labels: Any = None
    models: Any = None


class Credit(BaseModel):
    """The keys that every entry has."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: Several[str] = []
    description: str = ""
    source: str = ""
    licence: str = Field(default="", validation_alias=AliasChoices("licence", "license"))


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str  # its section
    credit: Credit
    section: Section


@dataclass
class Catalog:
    """Its entries by name. Without a file it has none, and still resolves paths."""

    entries: dict[str, Entry] = field(default_factory=dict)
    # The example to make in each of these folders when one of its files is wanted.
    generated: dict[Path, str] = field(default_factory=dict)
    note: Callable[[str], None] = print

    @classmethod
    def find(cls, start: Path, note: Callable[[str], None]) -> Self:
        """The nearest one in `start` or above it."""
        files = (folder / CATALOG_FILE for folder in (start, *start.parents))
        path = next(filter(Path.is_file, files), None)
        return cls.read(path, note) if path else cls(note=note)

    @classmethod
    def read(cls, path: Path, note: Callable[[str], None]) -> Self:
        root, catalog = Section.read(path), cls(note=note)
        for folder, example in root.checked(_Catalog).generated.items():
            if example not in EXAMPLES:
                cause = f"no example is called {example}. Choose from {', '.join(EXAMPLES)}."
                raise root.at("generated", folder).error(cause)
            catalog.generated[Path(anchored(folder, path))] = example
        for kind, entries in root.mapping().items():
            for name, section in entries.mapping().items() if kind not in _HEADER else ():
                if name in catalog.entries:
                    raise section.error(
                        f"{name} is in {catalog.entries[name].kind} too. Rename one."
                    )
                catalog.entries[name] = _entry(name, kind, section)
        return catalog

    def entry(self, given: Section, kind: str) -> Entry | None:
        """The entry that `given` names, which must be of this kind; None if it names none."""
        entry = self.entries.get(given.value) if isinstance(given.value, str) else None
        if entry and entry.kind != kind:
            raise given.error(
                f"{entry.name} is one of the catalog's {entry.kind}, and here {kind} are needed."
            )
        return entry

    def inputs(self, given: Section) -> list[str]:
        """Files, folders, patterns and URLs, which must be there."""
        found = []
        for one in given.items():
            if not isinstance(one.value, str):
                raise one.error("expected a path, or a name in the catalog.")
            path = self._made(anchored(one.value, one.path))
            if not (_ADDRESS.match(path) or Path(path).exists() or _matches(path)):
                raise one.error(f"{one.value}: {self._absence(one.value, path)}")
            found.append(path)
        return found

    def paths_of(self, entry: Entry) -> list[str]:
        return self.inputs(entry.section.at("path")) if entry.credit.path else []

    def values(self, section: Section, schema: type[Settings], own: set[str]) -> dict[str, Any]:
        """The section's settings, apart from its `own` keys, with files and names resolved."""
        values = {}
        for key, given in section.mapping().items():
            name = schema.field_name(key)
            if key.lower() not in own and given.value is not None:
                is_file = name in schema.model_fields and schema.option(name).file
                values[name] = self.file(given, name) if is_file else given.plain()
        return values

    def file(self, given: Section, key: str) -> Any:
        """The value of a setting that may name a file, but may also be a number or a box."""
        if isinstance(given.value, list) and key in (*_SECTION_OF, "aoi"):  # or a box's numbers
            return [self.file(one, key) for one in given.value]
        if not isinstance(given.value, str):
            raise given.error(f"{key}: give one file, or one name in the catalog.")
        if entry := self.entry(given, _SECTION_OF.get(key, "files")):
            return self._file(entry.section.at("path").items()[0], key)
        return self._file(given, key)

    def label_set(self, entry: Entry) -> LabelSet:
        labels = _label_set(entry.section)
        for key in ("images", "labels"):
            self.inputs(entry.section.at(key))
        return labels

    def _file(self, given: Section, key: str) -> str:
        typed: str = given.value
        file, bar, layer = typed.partition("|")
        path = self._made(anchored(file, given.path))
        if _ADDRESS.match(path) or (key == "model" and file.lower() in [*model_names(), "none"]):
            return typed
        if Path(path).exists():
            return path + bar + layer
        # It must not be found in the folder that the command was started in.
        is_number = not any(letter.isalpha() for letter in file)
        is_hub_id = key == "model" and file.count("/") == 1 and file[0].isalnum()
        if Path(file).exists() or not (is_number or is_hub_id):
            raise given.error(f"{key} {typed}: {self._absence(file, path)}")
        return typed

    def _absence(self, typed: str, path: str) -> str:
        names = {_folded(name): name for name in [*model_names(), *self.entries]}
        advice = "Paths start from this file's folder."
        if close := difflib.get_close_matches(_folded(typed), names, 1):
            advice = f"Did you mean '{names[close[0]]}'?"
        return f"not a name in the catalog, and nothing is at {path}. {advice}"

    def _made(self, path: str) -> str:
        for folder, example in self.generated.items():
            if Path(path).is_relative_to(folder) and not folder.exists():
                self.note(f"generating simulated inputs in {folder}")
                with atomic_path(folder) as draft:
                    draft.mkdir()
                    EXAMPLES[example](draft)
        return path


_HEADER = ("version", "generated")
CREDIT_KEYS = {*Credit.model_fields, "license"}


def _entry(name: str, kind: str, section: Section) -> Entry:
    """Checks its keys. Its files are looked for only when it is used."""
    if isinstance(section.value, str | list):  # the path alone
        section = Section(section.path, {"path": section}, section.line)
    values = {key: one.plain() for key, one in section.mapping().items() if one.value is not None}
    others = {key: value for key, value in values.items() if key.lower() not in CREDIT_KEYS}
    # A key that is nearly one of the entry's own is reported as that.
    takes_others = kind in _SETTINGS or kind == "labels"
    own = {
        key.lower(): value
        for key, value in values.items()
        if not takes_others or difflib.get_close_matches(key.lower(), CREDIT_KEYS, 1, 0.8)
    }
    credit = section.checked(Credit, own)
    if kind == "labels":
        _label_set(section)
    elif kind in _SETTINGS:
        section.checked(_SETTINGS[kind], others)
    is_search = kind == "scenes" and {"aoi", "dates"} <= set(map(str.lower, others))
    if not (credit.path or is_search or kind == "labels"):
        needs = "a path, or aoi and dates for a search" if kind == "scenes" else "a path"
        raise section.error(f"{name} needs {needs}.")
    if len(credit.path) > 1 and not takes_others:
        raise section.at("path").error(f"{name} is one file. Give one path.")
    return Entry(name, kind, credit, section)


def _label_set(section: Section) -> LabelSet:
    values = {
        key: value for key, value in section.plain().items() if key.lower() not in CREDIT_KEYS
    }
    with relative_to(section.path.parent):
        return section.checked(LabelSet, values)


def anchored(typed: str, file: Path) -> str:
    """A path from the folder of `file`, where ${GEOAQUA_DATA} is the folder of real imagery."""
    text = Template(typed).safe_substitute(GEOAQUA_DATA=data_folder())
    if _ADDRESS.match(text):
        return text
    path, folder = Path(text.replace("\\", "/")).expanduser(), file.absolute().parent
    if set(text) & set("*?[") and not (folder / path).exists():
        folder = Path(glob.escape(str(folder)))
    return os.path.normpath(folder / path)


def _folded(name: str) -> str:
    """Without capitals, or the wide letters of a Chinese keyboard."""
    return unicodedata.normalize("NFKC", name).casefold()


def _matches(pattern: str) -> bool:
    return any(glob.iglob(pattern, recursive=True))  # noqa: PTH207  (may be absolute)
