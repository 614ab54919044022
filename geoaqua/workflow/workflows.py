"""Workflow files: checked whole, then planned or run."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from geoaqua.core.errors import GeoaquaError, InputError
from geoaqua.core.settings import Option
from geoaqua.core.typed_yaml import Section, blaming
from geoaqua.products.destination import bucket_url, open_destination
from geoaqua.workflow.batch import Listener, Outcome, Plan, Run, open_run
from geoaqua.workflow.catalog import Catalog, anchored
from geoaqua.workflow.cluster import cluster_for, worker_count
from geoaqua.workflow.settings import BatchSettings
from geoaqua.workflow.steps import Step, read_step

VERSION = 1
_RECIPE_KEYS = {"extends", "schedule", "data", "model", "start", "loss", "augmentation"}
_OPENING_THREADS = 4  # Opening a remote or untagged scene is mostly waiting or decoding.
_KEY = Option("Workflow", "")


class _File(BatchSettings):
    version: Annotated[int, _KEY] = VERSION
    description: Annotated[str, _KEY] = ""
    data_catalog: Annotated[str | None, _KEY] = None
    output: Annotated[str | None, _KEY] = None
    steps: Annotated[Any, _KEY] = None


class Planned(NamedTuple):
    """What a step would do with one input, or why it would fail."""

    step: Step
    output: str
    name: str
    plan: Plan | GeoaquaError


def run_workflow(
    path: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, **settings: Any
) -> Outcome:
    """Does what `geoaqua run` does. A bad input is logged and listed in the outcome's `failed`.

    `output`, `workers`, `scheduler` and `overwrite` replace those of the file.
    """
    return Workflow.read(Path(path), output, BatchSettings.of(**settings), Listener()).run()


@dataclass
class Workflow:
    output: str
    settings: BatchSettings
    listener: Listener
    steps: list[Step] = field(default_factory=list)
    _runs: dict[str, Run] = field(default_factory=dict)
    _closing: ExitStack = field(default_factory=ExitStack)

    @classmethod
    def read(
        cls,
        path: Path,
        output: str | os.PathLike[str] | None,
        given: BatchSettings,
        listener: Listener,
    ) -> "Workflow":
        """Checks every key, loads the models and cameras, and looks for the inputs."""
        root = Section.read(path := path.expanduser())
        keys = set(map(str.lower, root.mapping()))
        if "steps" not in keys and keys & _RECIPE_KEYS:
            raise InputError(f"{path}: this is a training recipe. Use: geoaqua train {path} -o DIR")
        file = root.checked(_File)
        if file.version != VERSION:
            raise root.at("version").error(f"version {file.version} is unknown; upgrade geoaqua.")
        if not file.steps:
            raise root.error(
                "a workflow needs `steps`, a list such as `- predict: {inputs: scenes}`."
            )
        if not (output or file.output):
            raise root.error(
                "a workflow needs `output`, the folder to write to. Add it, or give -o."
            )
        if file.data_catalog:
            catalog = Catalog.read(Path(anchored(file.data_catalog, path)), listener.note)
        else:
            catalog = Catalog.find(path.resolve().parent, listener.note)

        values = file.values(BatchSettings)
        if given.workers is not None or given.scheduler:
            values |= {"workers": given.workers, "scheduler": given.scheduler}
        elif file.scheduler:
            values["scheduler"] = catalog.file(root.at("scheduler"), "scheduler")
        values["overwrite"] |= given.overwrite
        with blaming(root):
            worker_count(file.workers)
            place = os.fspath(output) if output else anchored(str(file.output), path)
            workflow = cls(bucket_url(place) or place, BatchSettings.of(**values), listener)
        for item in root.at("steps").items():
            for step in read_step(item, catalog, lambda part: workflow._run(part).folder):
                workflow._add(step)
        return workflow

    def _add(self, step: Step) -> None:
        for part, section in step.reads.items():
            place = self._place(part)
            is_made = any(earlier.folder == part for earlier in self.steps)
            if not (is_made or bucket_url(place) or Path(place).is_dir()):
                raise section.error(f"no earlier step writes to {place}, and it does not exist.")
        self.steps.append(step)

    def run(self, *, is_command: bool = False) -> Outcome:
        """A step goes ahead when inputs of an earlier one have failed."""
        device = next((step.device for step in self.steps if step.device != "cpu"), "cpu")
        note = self.listener.note
        with cluster_for(self.settings, device, note, is_command=is_command), self._closing:
            for step in self.steps:
                overwrite = self.settings.overwrite or step.overwrite
                self._run(step.folder).batch(step.jobs, overwrite=overwrite)
        outcome = Outcome()
        for part, run in self._runs.items():
            prefix = f"{part}/" * bool(part)
            outcome.written |= {prefix + name: one for name, one in run.outcome.written.items()}
            outcome.failed |= {prefix + name: one for name, one in run.outcome.failed.items()}
            outcome.summary.files += run.outcome.summary.files
            outcome.summary.backups += run.outcome.summary.backups
        return outcome

    def plan(self, *, online: bool = False) -> Iterator[Planned]:
        """Opens each input, and writes nothing. Unless `online`, what is remote is only named."""
        for step in self.steps:
            place = self._place(step.folder)
            with ExitStack() as closing:
                if bucket_url(place) and not online:
                    folder = Path(closing.enter_context(tempfile.TemporaryDirectory()))
                else:
                    folder = closing.enter_context(open_destination(place, read_only=True)).folder
                jobs, overwrite = step.jobs(folder), self.settings.overwrite or step.overwrite
                alone = any(job.runs_alone for job in jobs.values())
                pool = ThreadPoolExecutor(1 if alone else _OPENING_THREADS)
                closing.callback(pool.shutdown, cancel_futures=True)
                plans = [pool.submit(job.plan, folder, overwrite, online) for job in jobs.values()]
                for name, plan in zip(jobs, plans, strict=True):
                    error = plan.exception()
                    found = error if isinstance(error, GeoaquaError) else plan.result()
                    yield Planned(step, place, name, found)

    def _run(self, part: str) -> Run:
        if part not in self._runs:
            run = open_run(self._place(part), self.listener)
            self._runs[part] = self._closing.enter_context(run)
        return self._runs[part]

    def _place(self, part: str) -> str:
        if Path(part).is_absolute() or not part:
            return part or self.output
        return f"{self.output}/{part}" if bucket_url(self.output) else str(Path(self.output, part))
