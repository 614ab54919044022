"""Steps that make tables from maps. Their keys are the arguments of the functions that do so."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from geoaqua.core.files import check_name
from geoaqua.core.typed_yaml import Section, blaming
from geoaqua.models.model import Model
from geoaqua.products.writer import Progress, Written
from geoaqua.stages.pixel import DEFAULT_MODEL
from geoaqua.workflow.batch import Plan
from geoaqua.workflow.catalog import Catalog

# Gives the local folder of a part of the workflow's output.
Results = Callable[[str], Path]

# By module and name, since they are slow to import.
ANALYSES = {
    "zones": ("zones", "zone_statistics"),
    "sites": ("zones", "sites"),
    "change": ("change", "change"),
    "evaluate": ("analysis_steps", "evaluate"),
}
_RESULT_KEYS = ("run", "before", "after")


@dataclass(frozen=True)
class Analysis:
    """Its tables follow the maps, so they are always replaced."""

    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]
    results: Results
    runs_alone = True

    @classmethod
    def read(
        cls, kind: str, section: Section, folder: str, catalog: Catalog, results: Results
    ) -> Self:
        module, name = ANALYSES[kind]
        function = getattr(import_module(f"geoaqua.workflow.{module}"), name)
        values: dict[str, Any] = {}
        for typed, given in section.mapping().items():
            key = typed.lower().replace("-", "_")
            if (kind, key) == ("evaluate", "labels"):
                if not (entry := catalog.entry(given, "labels")):
                    raise given.error(f"labels {given.plain()}: is not in the catalog's labels.")
                values[key] = catalog.label_set(entry)
            elif given.value is not None:
                is_file = key == "zones" or (kind, key) == ("evaluate", "model")
                values[key] = catalog.file(given, key) if is_file else given.plain()
        arguments = dict(section.checked(_schema(function, folder), values))
        with blaming(section):
            check_name(name := arguments.get("name") or kind)
            _check(arguments)
            if kind == "evaluate":
                arguments["model"] = Model.load(arguments["model"])
        return cls(name, function, arguments, results)

    @property
    def runs(self) -> dict[str, tuple[str, str]]:
        """By key: the part of the output that it reads, and the scene's file there if only that."""
        runs = {}
        for key in filter(self.arguments.__contains__, _RESULT_KEYS):
            path = PurePosixPath(self.arguments[key].replace("\\", "/"))
            folder, file = (
                (path.parent, path.name) if path.suffix.lower() == ".gpkg" else (path, "")
            )
            runs[key] = str(folder) if folder.parts else "", file
        return runs

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        runs = {key: self.results(part) / file for key, (part, file) in self.runs.items()}
        findings = self.function(**self.arguments | runs | {"folder": folder, "overwrite": True})
        written: Written = getattr(findings, "written", findings)
        # The run lists its report and project at its end.
        written.files = [path for path in written.files if path.suffix not in (".html", ".qgz")]
        return written

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        runs = [self.arguments[key] or "the output" for key in self.runs]
        return Plan(f"tables from {' and '.join(runs) or 'the labels'}")


def evaluate(
    labels: Any, folder: Path, model: Any = DEFAULT_MODEL, overwrite: bool = False
) -> Written:
    """Scores the model on a label set of the catalog, into MODEL_scores.json."""
    from geoaqua.training import evaluation

    scores = evaluation.evaluate(model=model, **labels.model_dump(exclude_unset=True))
    return Written([scores.save(folder, overwrite=overwrite)])


def _schema(function: Callable[..., Any], folder: str) -> type[BaseModel]:
    hints, fields = get_type_hints(function), dict[str, Any]()
    for key, parameter in inspect.signature(function).parameters.items():
        default = folder if key == "run" else parameter.default
        hint = str if key in _RESULT_KEYS else hints[key]
        fields[key] = hint, ... if default is parameter.empty else default
    fields["folder"] = Any, None
    return create_model("step", __config__=ConfigDict(extra="forbid"), **fields)


def _check(arguments: dict[str, Any]) -> None:
    """What the functions would otherwise refuse only after a night's mapping."""
    from geoaqua.products.analysis.sites import check_gap
    from geoaqua.products.analysis.zone_files import Zones
    from geoaqua.workflow.change import check_drift

    for key, check in {"gap": check_gap, "site_gap": check_gap, "drift": check_drift}.items():
        if arguments.get(key) is not None:
            check(arguments[key])
    if arguments.get("zones"):
        Zones.of(arguments["zones"], arguments["field"], arguments["encoding"])
