"""Drafts the merged layer while a batch runs, so that one core does not do it all at the end."""

import os
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

from geoaqua.core.errors import GeoaquaError
from geoaqua.products.holdings import Holding, recorded_in
from geoaqua.products.merged import MERGED, DraftLayer, draft_layer, is_merged
from geoaqua.products.output_folder import OutputFolder

_FLUSH_BYTES = 64 * 2**20


class EarlyMerge:
    """A guess that the scenes share a CRS and will stay as they are. `write_merged` checks it."""

    def __init__(self, folder: Path, names: Collection[str], path: Path) -> None:
        self._folder, self._path = folder, path
        self._records = {folder / f"{name}.json" for name in names}
        self._unfinished = set(names)
        self._changed = threading.Condition()
        self._is_needed = self._is_cancelled = False
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="geoaqua-merge")
        self._drafting = self._pool.submit(self._draft)

    def ended(self, name: str, *, has_new_scene: bool) -> None:
        with self._changed:
            self._unfinished.discard(name)
            self._is_needed |= has_new_scene
            self._changed.notify_all()

    def result(self) -> DraftLayer | None:
        """Once all have ended. Whatever went wrong, `write_merged` will meet and report."""
        if self._is_needed and not self._unfinished and not self._drafting.exception():
            return self._drafting.result()
        return None

    def cancel(self) -> None:
        with self._changed:
            self._is_cancelled = True
            self._changed.notify_all()
        self._pool.shutdown()

    def _draft(self) -> DraftLayer | None:
        self._wait_for(None)
        scenes, stamps, ready = self._scenes(), [], None
        try:
            first = next(scenes)

            def alike() -> Iterator[Holding]:
                flushed = 0
                for scene in (one for one in chain([first], scenes) if one.key == first.key):
                    if scene.grid.crs != first.grid.crs:
                        raise CancelledError
                    stamps.append(scene.stamp)
                    yield scene
                    flushed = self._flush(flushed)

            if not draft_layer(self._path, first, alike(), first.grid.crs):
                ready = DraftLayer(self._path, stamps)
        finally:
            if not ready:
                self._path.unlink(missing_ok=True)
        return ready

    def _scenes(self) -> Iterator[Holding]:
        for record in sorted(self._records.union(self._folder.glob("*.json"))):
            self._wait_for(record.stem)
            if record.is_file():
                yield from filter(is_merged, recorded_in(record))

    def _wait_for(self, name: str | None) -> None:
        """Until the layer needs making again, and that input has ended."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_cancelled or (self._is_needed and name not in self._unfinished)
            )
            if self._is_cancelled:
                raise CancelledError

    def _flush(self, flushed: int) -> int:
        """Now and then, so that publishing has little to wait for. Returns the bytes flushed."""
        if (size := self._path.stat().st_size) < flushed + _FLUSH_BYTES:
            return flushed
        with self._path.open("r+b") as draft:
            os.fsync(draft.fileno())
        return size


@contextmanager
def merging_early(folder: Path, names: Collection[str]) -> Iterator[EarlyMerge | None]:
    """None where another run is doing so, or the folder cannot be written to."""
    with ExitStack() as closing:
        merge = None
        with suppress(GeoaquaError, OSError):
            output = closing.enter_context(OutputFolder.claim(folder, f".{MERGED}"))
            merge = EarlyMerge(folder, names, output.drafts / f"{MERGED}.gpkg")
            closing.callback(merge.cancel)
        yield merge
