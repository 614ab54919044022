"""The steps of a workflow file, each checked and turned into batches."""

import difflib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any, get_type_hints

from pydantic import ConfigDict, create_model

from geoaqua.core.errors import GeoaquaError
from geoaqua.core.files import check_name
from geoaqua.core.settings import Settings
from geoaqua.core.typed_yaml import Section
from geoaqua.models.model import Model
from geoaqua.products.writer import Progress, Written
from geoaqua.stages.pixel import DEFAULT_MODEL
from geoaqua.workflow.batch import Jobs, Plan
from geoaqua.workflow.catalog import CREDIT_KEYS, Catalog, Entry
from geoaqua.workflow.frame_settings import FrameSettings
from geoaqua.workflow.scene_batch import composite_jobs, scene_jobs
from geoaqua.workflow.settings import CompositeSettings, PredictSettings

# Gives the local folder of a part of the workflow's output.
Results = Callable[[str], Path]

_BATCHES: dict[str, tuple[type[Settings], str]] = {
    "predict": (PredictSettings, "scenes"),
    "composite": (CompositeSettings, "scenes"),
    "frames": (FrameSettings, "footage"),
}
# Steps whose keys are the arguments of a function, by its module and name.
_ANALYSES = {
    "zones": ("workflow.zones", "zone_statistics"),
    "sites": ("workflow.zones", "sites"),
    "change": ("workflow.change", "change"),
    "evaluate": ("workflow.steps", "_evaluate"),
}
_RESULT_KEYS = ("run", "before", "after")


@dataclass(frozen=True)
class Step:
    """One batch. A step of the file gives one for each entry of the catalog that it names."""

    kind: str
    folder: str  # within the workflow's output
    jobs: Jobs
    entries: list[Entry]
    overwrite: bool = False
    device: str = "cpu"


def read_step(item: Section, catalog: Catalog, results: Results) -> list[Step]:
    if len(item.mapping()) != 1:
        raise item.error("a step is one command, with its keys indented under it: `- predict:`.")
    ((typed, section),) = item.mapping().items()
    kind, kinds = typed.lower(), [*_BATCHES, *_ANALYSES]
    if kind not in kinds:
        close = difflib.get_close_matches(kind, kinds, 1)
        advice = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(kinds)}."
        raise section.error(f"unknown step '{typed}'; {advice}")
    keys = {key.lower(): value for key, value in section.mapping().items()}
    for key in {"workers", "scheduler", "output"} & set(keys):
        advice = " A step takes `folder`, a folder within it." * (key == "output")
        raise keys[key].error(f"{key} belongs at the top of the file.{advice}")
    folder = _subfolder(keys["folder"]) if "folder" in keys else ""
    if kind in _ANALYSES:
        return [_analysis(kind, section, folder, catalog, results)]
    return list(_batches(kind, section, folder, catalog))


def _subfolder(given: Section) -> str:
    path = PurePosixPath(str(given.plain() or "").replace("\\", "/"))
    if (
        not isinstance(given.value, str)
        or path.is_absolute()
        or ".." in path.parts
        or ":" in str(path)
    ):
        raise given.error("folder: give a name within the workflow's output, such as 2021.")
    return "/".join(path.parts)


def _batches(kind: str, section: Section, folder: str, catalog: Catalog) -> Iterator[Step]:
    schema, wanted = _BATCHES[kind]
    for key, value in section.mapping().items():
        if key.lower() not in _STEP_KEYS and (
            close := difflib.get_close_matches(key.lower(), ["inputs", "folder"], 1, 0.75)
        ):
            raise value.error(f"unknown key '{key}'; did you mean '{close[0]}'?")
    own = catalog.values(section, schema, _STEP_KEYS)
    section.checked(schema, own)
    listed = given.items() if (given := section.at("inputs")) is not section else []
    named = [(catalog.entry(one, wanted), one) for one in listed]
    paths = [path for entry, one in named if not entry for path in catalog.inputs(one)]
    groups = [([entry], catalog.paths_of(entry)) for entry, _ in named if entry]
    groups += [([], paths)] if paths or not groups else []
    is_one = kind == "composite" or {"name", "composite", "dates"} & set(own)
    if is_one and all(paths for _, paths in groups):
        groups = [
            ([e for entries, _ in groups for e in entries], [p for _, ps in groups for p in ps])
        ]
    for entries, paths in groups:
        values = _shared_values(entries, schema, catalog, section) | own
        if not paths and (kind == "frames" or not {"aoi", "dates"} <= set(values)):
            raise section.error(
                f"{kind} needs inputs" + ", or aoi and dates" * (kind != "frames") + "."
            )
        if len(entries) == 1 and (kind == "composite" or {"composite", "dates"} & set(values)):
            values.setdefault("name", entries[0].name)
        settings: Any = section.checked(schema, values)
        with blaming(section, *(entry.section for entry in entries)):
            jobs = _jobs(kind, paths, settings, entries)
        device = getattr(settings, "device", "cpu")
        yield Step(kind, folder, jobs, entries, settings.overwrite, device)


_STEP_KEYS = {"inputs", "input", "folder"}


def _shared_values(
    entries: list[Entry], schema: type[Settings], catalog: Catalog, section: Section
) -> dict[str, Any]:
    stated = [catalog.values(entry.section, schema, CREDIT_KEYS) for entry in entries]
    if any(values != stated[0] for values in stated):
        names = " and ".join(entry.name for entry in entries)
        raise section.error(f"{names} are read in different ways, so they cannot be combined.")
    return {key: value for key, value in (stated or [{}])[0].items() if key in schema.model_fields}


def _jobs(kind: str, paths: list[str], settings: Any, entries: list[Entry]) -> Jobs:
    if kind == "frames":
        from geoaqua.workflow.frame_batch import recording_jobs

        return recording_jobs(paths, settings)
    credits = {
        "credit": "; ".join(entry.credit.source for entry in entries if entry.credit.source),
        "licence": "; ".join(entry.credit.licence for entry in entries if entry.credit.licence),
    }
    attrs = {key: text for key, text in credits.items() if text}
    return (scene_jobs if kind == "predict" else composite_jobs)(paths, settings, attrs=attrs)


@contextmanager
def blaming(*sections: Section) -> Iterator[None]:
    """Gives an error the line of the key that its message starts with, or else the step's."""
    try:
        yield
    except GeoaquaError as error:
        key = str(error).split()[0].rstrip(":")
        found = [one.at(key) for one in sections if one.at(key) is not one]
        raise (found or sections)[0].error(error) from None


def _analysis(kind: str, section: Section, folder: str, catalog: Catalog, results: Results) -> Step:
    module, name = _ANALYSES[kind]
    function = getattr(import_module(f"geoaqua.{module}"), name)
    hints, fields = get_type_hints(function), dict[str, Any]()
    for key, parameter in inspect.signature(function).parameters.items():
        default = folder if key == "run" else parameter.default
        hint = str if key in _RESULT_KEYS else hints[key]
        fields[key] = hint, ... if default is parameter.empty else default
    fields["folder"] = Any, None
    schema = create_model(kind, __config__=ConfigDict(extra="forbid"), **fields)
    values, entries = {}, []
    for typed, given in section.mapping().items():
        key = typed.lower().replace("-", "_")
        if kind == "evaluate" and key == "labels":
            if not (entry := catalog.entry(given, "labels")):
                raise given.error(f"labels {given.plain()}: give a name in the catalog's labels.")
            values[key] = catalog.label_set(entry)
            entries.append(entry)
        elif given.value is not None:
            is_file = key == "zones" or (kind, key) == ("evaluate", "model")
            values[key] = catalog.file(given, key) if is_file else given.plain()
    arguments = dict(section.checked(schema, values))
    with blaming(section):
        check_name(name := arguments.get("name") or kind)
        if kind == "evaluate":
            arguments["model"] = Model.load(arguments["model"])
    job = _Analysis(function, arguments, results)
    return Step(kind, folder, lambda _: {name: job}, entries)


def _evaluate(
    labels: Any, folder: Path, model: Any = DEFAULT_MODEL, overwrite: bool = False
) -> Written:
    """Scores the model on a label set of the catalog, into MODEL_scores.json."""
    from geoaqua.training.evaluation import evaluate

    evaluation = evaluate(model=model, **labels.model_dump(exclude_unset=True))
    return Written([evaluation.save(folder, overwrite=overwrite)])


@dataclass(frozen=True)
class _Analysis:
    """Tables made from earlier steps' maps. They follow those maps, so they are always replaced."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    results: Results
    runs_alone = True

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        runs = {
            key: self._local(self.arguments[key]) for key in _RESULT_KEYS if key in self.arguments
        }
        findings = self.function(**self.arguments | runs | {"folder": folder, "overwrite": True})
        written: Written = getattr(findings, "written", findings)
        written.files = [path for path in written.files if path.suffix not in (".html", ".qgz")]
        return written

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        runs = [
            self.arguments[key] or "the output" for key in _RESULT_KEYS if key in self.arguments
        ]
        return Plan(f"tables from {' and '.join(runs) or 'the labels'}")

    def _local(self, part: str) -> Path:
        path = PurePosixPath(part.replace("\\", "/"))
        if path.suffix.lower() == ".gpkg":
            return self.results(str(path.parent)) / path.name
        return self.results(str(path))
