"""Runs a batch for a command, and prints how it goes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from geoaqua.cli.display import exit_with_failures, print_error, print_written, progress_bars
from geoaqua.products.writer import Written
from geoaqua.workflow.batch import Jobs, Listener, Outcome, open_run
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.settings import BatchSettings

_MOST_BARS = 6


def run_batch(jobs: Jobs, output: str, settings: BatchSettings, device: str) -> None:
    printer = Printer()
    with (
        cluster_for(settings, device, printer.note, is_command=True),
        open_run(output, printer) as run,
        printer.drawing(),
    ):
        run.batch(jobs, overwrite=settings.overwrite)
    print_outcome(run.outcome)


def print_outcome(outcome: Outcome) -> None:
    print_written("", outcome.summary)
    exit_with_failures(outcome.failed, len(outcome.written | outcome.failed))


class Printer(Listener):
    """A bar for the batch and for each input under way, and lines for each that has ended."""

    def __init__(self) -> None:
        self._bars = progress_bars()
        self._tasks: dict[str | None, Any] = {}
        self._changing = threading.Lock()

    @contextmanager
    def drawing(self) -> Iterator[None]:
        with self._bars:
            yield

    def started(self, names: list[str]) -> None:
        self._remove(None)
        if len(names) > 1:
            self._tasks[None] = self._bars.add_task(f"{len(names):,} inputs", total=len(names))
        elif names:
            self._tasks[names[0]] = self._bars.add_task(names[0], total=None)

    def progress(self, name: str, done: int, total: int) -> None:
        with self._changing:
            if name not in self._tasks and len(self._tasks) < _MOST_BARS:
                self._tasks[name] = self._bars.add_task(name)
            if name in self._tasks:
                self._bars.update(self._tasks[name], completed=done, total=total)

    def finished(self, name: str, written: Written) -> None:
        with self._ending(name):
            if hasattr(written, "frames"):
                from geoaqua.cli.frames import print_frames

                print_frames(name, written)  # type: ignore[arg-type]
            print_written(name, written)

    def failed(self, name: str, message: str) -> None:
        with self._ending(name):
            print_error(message)

    def note(self, text: str) -> None:
        with self._above_bars():
            typer.echo(f"Note: {text}.", err=True)

    @contextmanager
    def _ending(self, name: str) -> Iterator[None]:
        self._remove(name)
        if None in self._tasks:
            self._bars.advance(self._tasks[None])
        with self._above_bars():
            yield

    @contextmanager
    def _above_bars(self) -> Iterator[None]:
        """Rich would send what is printed meanwhile to its own stream, which is not stdout."""
        with self._changing:
            is_drawing = self._bars.live.is_started
            if is_drawing:
                self._bars.stop()
            yield
            if is_drawing:
                self._bars.start()

    def _remove(self, name: str | None) -> None:
        with self._changing:
            if name in self._tasks:
                self._bars.remove_task(self._tasks.pop(name))
