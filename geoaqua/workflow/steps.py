"""The steps of a workflow file, each checked and turned into batches."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from geoaqua.core.errors import redact
from geoaqua.core.settings import Settings
from geoaqua.core.typed_yaml import Section, blaming
from geoaqua.workflow.analysis_steps import ANALYSES, Analysis, Results
from geoaqua.workflow.batch import Jobs
from geoaqua.workflow.catalog import CREDIT_KEYS, Catalog, Entry
from geoaqua.workflow.frame_settings import FrameSettings
from geoaqua.workflow.scene_batch import composite_jobs, scene_jobs
from geoaqua.workflow.settings import CompositeSettings, PredictSettings

_BATCHES: dict[str, tuple[type[Settings], str]] = {
    "predict": (PredictSettings, "scenes"),
    "composite": (CompositeSettings, "scenes"),
    "frames": (FrameSettings, "footage"),
}
_STEP_KEYS = {"inputs", "input", "folder"}


@dataclass(frozen=True)
class Step:
    """One batch. A step of the file gives one for each entry of the catalog that it names."""

    kind: str
    folder: str  # within the workflow's output
    jobs: Jobs
    entries: list[Entry]
    overwrite: bool = False
    device: str = "cpu"
    # The parts of the output whose maps it reads, and where the file names each.
    reads: dict[str, Section] = field(default_factory=dict)


def read_step(item: Section, catalog: Catalog, results: Results) -> list[Step]:
    if len(item.mapping()) != 1:
        raise item.error("a step is one command, with its keys indented under it: `- predict:`.")
    ((typed, section),) = item.mapping().items()
    kind, kinds = typed.lower(), [*_BATCHES, *ANALYSES]
    if kind not in kinds:
        close = difflib.get_close_matches(kind, kinds, 1)
        advice = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(kinds)}."
        raise section.error(f"unknown step '{typed}'; {advice}")
    keys = {key.lower(): value for key, value in section.mapping().items()}
    for key in {"workers", "scheduler", "output"} & set(keys):
        advice = " A step takes `folder`, a folder within it." * (key == "output")
        raise keys[key].error(f"{key} belongs at the top of the file.{advice}")
    folder = _subfolder(keys["folder"]) if "folder" in keys else ""
    if kind in ANALYSES:
        job = Analysis.read(kind, section, folder, catalog, results)
        reads = {part: section.at(key) for key, (part, _) in job.runs.items()}
        return [Step(kind, folder, lambda _: {job.name: job}, [], reads=reads)]
    if {"input", "inputs"} <= set(keys):
        raise keys["input"].error("input and inputs are the same key. Give one list.")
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
    stated = section.checked(schema, own)
    listed = given.items() if (given := section.at("inputs")) is not section else []
    named = [(catalog.entry(one, wanted), one) for one in listed]
    paths = [path for entry, one in named if not entry for path in catalog.inputs(one)]
    groups = [([entry], catalog.paths_of(entry)) for entry, _ in named if entry]
    groups += [([], paths)] if paths or not groups else []
    is_one = _is_composite(stated) or getattr(stated, "name", None)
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
        settings: Any = section.checked(schema, values)
        if len(entries) == 1 and _is_composite(settings) and not settings.name:
            settings = settings.model_copy(update={"name": entries[0].name})
        with blaming(section, *(entry.section for entry in entries)):
            jobs = _jobs(kind, paths, settings, entries)
        device = getattr(settings, "device", "cpu")
        yield Step(kind, folder, jobs, entries, settings.overwrite, device)


def _is_composite(settings: Settings) -> bool:
    asked = getattr(settings, "composite", False) or getattr(settings, "dates", None)
    return bool(asked) or isinstance(settings, CompositeSettings)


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
    attrs = {key: redact(text) for key, text in credits.items() if text}
    return (scene_jobs if kind == "predict" else composite_jobs)(paths, settings, attrs=attrs)
