"""Many inputs as one run: they overlap, a bad one stops no other, and the run ends in a report."""

import contextvars
import logging
import os
import shutil
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from geoaqua.core.blocks import token
from geoaqua.core.errors import (
    BusyError,
    GeoaquaError,
    InputError,
    OutputError,
    UnreachableError,
    root_cause,
)
from geoaqua.core.files import locked, scratch_prefix, writing_to
from geoaqua.core.pace import BATCH_PACE, Pace
from geoaqua.core.streaming import blocks_ahead
from geoaqua.products.destination import Destination, open_destination
from geoaqua.products.digests import SceneDigest, digests_of
from geoaqua.products.early_merge import EarlyMerge, merging_early
from geoaqua.products.merged import MERGED, write_merged
from geoaqua.products.writer import Progress, Written

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 64
_BUSY_SECONDS = 1.0
_POLL_SECONDS = 0.2
_STOP_SECONDS = 1.0


@dataclass
class Plan:
    """What a job would do."""

    # Its size in words: pixels or frames.
    extent: str
    windows: int | None = None
    files: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    # The images of a composite.
    sources: list[str] = field(default_factory=list)


class Job(Protocol):
    """The work on one input."""

    @property
    def runs_alone(self) -> bool:
        """Whether it must not overlap another."""
        ...

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written: ...

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan: ...


# The jobs by NAME, which depends on what the output folder holds.
Jobs = Callable[[Path], Mapping[str, Job]]


@dataclass(frozen=True)
class Refused:
    """An input that failed while the batch was being listed."""

    error: GeoaquaError
    runs_alone = False

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        raise self.error

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        raise self.error


@dataclass
class Outcome:
    """What a run did. Both dictionaries are by NAME."""

    written: dict[str, Written] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    # What covers the whole run: the merged layer, the report and the QGIS project.
    summary: Written = field(default_factory=Written)


class Listener:
    """Hears of a run as it goes. This one logs failures and notes."""

    def started(self, names: list[str]) -> None: ...

    def progress(self, name: str, done: int, total: int) -> None: ...

    def finished(self, name: str, written: Written) -> None: ...

    def failed(self, name: str, message: str) -> None:
        log.error("%s", message)

    def note(self, text: str) -> None:
        log.warning("%s", text)


@contextmanager
def open_run(output: str | os.PathLike[str], listener: Listener) -> Iterator["Run"]:
    """Yields a run to give batches to. When they are done, it writes what covers them all."""
    with open_destination(output) as destination, ExitStack() as closing:
        run = Run(destination, listener, closing)
        yield run
        run.end()


class Run:
    def __init__(self, destination: Destination, listener: Listener, closing: ExitStack) -> None:
        self.outcome = Outcome()
        self.folder = destination.folder
        self._destination = destination
        self._listener = listener
        self._replaced: list[_Replacing] = []
        self._digests: dict[str, SceneDigest] = {}
        self._closing = closing
        self._merge: EarlyMerge | None = None

    def batch(self, listing: Jobs, *, overwrite: bool) -> None:
        jobs = listing(self.folder)
        self._listener.started(list(jobs))
        replacing = _Replacing(self.folder, list(jobs)) if overwrite else None
        alone = len(jobs) == 1 or any(job.runs_alone for job in jobs.values())
        may_resume, merge = False, None
        if not alone and not self._merge:
            merge = self._merge = self._closing.enter_context(merging_early(self.folder, jobs))

        def work(name: str) -> Written:
            progress = partial(self._listener.progress, name)
            write = partial(jobs[name].run, self.folder, progress=progress)
            written = replacing.run(name, write) if replacing else write(False)
            if written.files and not alone:  # Here it overlaps other inputs, unlike at the end.
                self._digests.update(digests := digests_of(self.folder / f"{name}.json"))
                if merge:
                    merge.ended(name, has_new_scene=bool(digests))
            files = [path.name for path in (*written.files, *written.kept)]
            self._destination.send(os.path.commonprefix([name, *files]), overwrite)  # noqa: RUF071
            return self._destination.located(written)

        for name, result in (_in_turn if alone else _overlapped)(list(jobs), work, self._listener):
            if merge:
                merge.ended(name, has_new_scene=False)
            if isinstance(result, Written):
                self.outcome.written[name] = result
                self._listener.finished(name, result)
                continue
            if not isinstance(result, GeoaquaError):
                if len(jobs) == 1:
                    raise result
                result = GeoaquaError(
                    f"{name}: failed unexpectedly ({type(result).__name__}: {root_cause(result)}). "
                    "Run this input alone to see where."
                )
            may_resume |= isinstance(result, UnreachableError) or not isinstance(result, InputError)
            self._fail(
                name, str(result) if len(jobs) == 1 or name in str(result) else f"{name}: {result}"
            )
        if replacing and not may_resume:
            self._replaced.append(replacing)

    def end(self) -> None:
        self._summarize()
        for replacing in self._replaced:
            replacing.end()

    def _summarize(self) -> None:
        from geoaqua.workflow.handover import hand_over

        outcome, folder = self.outcome, self.folder
        if not outcome.written and len(outcome.failed) < 2:
            return  # One bad input leaves nothing behind.
        # Runs that end together take turns, so the last has the results of both.
        with self._noting_failure("report"), writing_to(folder), locked(folder, "end", wait=True):
            with self._noting_failure("merged"):
                ready = self._merge.result() if self._merge else None
                outcome.summary, left_out = write_merged(folder, ready)
                for name, cause in left_out.items():
                    self._fail(name, f"{name} is not in the merged layer: {cause}")
            report, project, *backups = hand_over(folder, outcome.failed, digests=self._digests)
            for path in (report, project):
                for left in folder.glob(f"{scratch_prefix(path)}*"):
                    shutil.rmtree(left, ignore_errors=True)
            outcome.summary.files += [report, project]
            outcome.summary.backups += backups
            for name in (MERGED, project.stem, report.stem):
                self._destination.send(f"{name}.", overwrite=False)
        outcome.summary = self._destination.located(outcome.summary)

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except GeoaquaError as error:
            self._fail(name, str(error))

    def _fail(self, name: str, message: str) -> None:
        self.outcome.failed[name] = message
        self._listener.failed(name, message)


class _Replacing:
    """Remembers what an unfinished --overwrite has replaced, so that it resumes like any run."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._marks = folder / f".overwrite-{token(sorted(names))[:12]}"

    def run(self, name: str, write: Callable[[bool], Written]) -> Written:
        mark = self._marks / token(name)
        try:
            written = write(not mark.exists())
        except OutputError:
            if not mark.exists():
                raise
            written = write(True)  # The input or a setting has changed since.
        with writing_to(self._marks.parent):
            self._marks.mkdir(exist_ok=True)
            mark.touch()
        return written

    def end(self) -> None:
        shutil.rmtree(self._marks, ignore_errors=True)


Results = Iterator[tuple[str, Written | Exception]]


def _in_turn(names: list[str], work: Callable[[str], Written], _: Listener) -> Results:
    for name in names:
        try:
            yield name, work(name)
        except Exception as error:
            yield name, error


def _overlapped(names: list[str], work: Callable[[str], Written], listener: Listener) -> Results:
    """A few at a time, in threads. What another run is writing waits, at the back of the line."""
    waiting, pace = deque((name, 0.0) for name in names), Pace()
    running: dict[Future[Written], str] = {}
    busy: set[str] = set()
    # Its threads are used again: GDAL and PROJ take a while to set each one up.
    pool = ThreadPoolExecutor(_MOST_AT_ONCE, thread_name_prefix="geoaqua-input")

    def attempt(name: str) -> Written:
        BATCH_PACE.set(pace)
        return work(name)

    # Threads that each change the warning filters may leave them changed.
    with warnings.catch_warnings():
        try:
            while waiting or running:
                room = min(blocks_ahead() + 1, _MOST_AT_ONCE)
                while waiting and len(running) < room and waiting[0][1] <= time.monotonic():
                    name, _ = waiting.popleft()
                    running[pool.submit(contextvars.copy_context().run, attempt, name)] = name
                if not running:
                    time.sleep(_POLL_SECONDS)
                # On Windows, only a wait with a time limit hears Ctrl-C.
                for ended in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                    name, error = running.pop(ended), ended.exception()
                    if isinstance(error, BusyError):
                        if name not in busy:
                            listener.note(f"another run is writing {name}; it will be tried again")
                        busy.add(name)
                        waiting.append((name, time.monotonic() + _BUSY_SECONDS))
                    else:
                        yield name, error if isinstance(error, Exception) else ended.result()
        finally:
            pace.stop()
            wait(running, _STOP_SECONDS)
            pool.shutdown(wait=False)
