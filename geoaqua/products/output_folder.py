"""One scene's files in an output folder: what is there already, and publishing what is new."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from geoaqua.core.errors import InputError, OutputError, UnreachableError
from geoaqua.core.files import atomic_path, locked

PROVENANCE_VERSION = 1
_READY = "ready"
_MOST_REMEMBERED = 20_000
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
# Indexes and statistics that other programs keep beside a file, and that a new file makes wrong.
_STALE_ENDINGS = {".tif": (".tif.aux.xml", ".tif.ovr"), ".shp": (".prj", ".qix", ".sbn", ".sbx")}

_digests: dict[tuple[Any, ...], str] = {}


class OutputFolder:
    """Keeps `NAME.json`, and a hidden work folder in which files are drafted."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.provenance_path = folder / f"{name}.json"
        self.work = folder / f".{name}.partial"
        self.drafts = self.work / "drafts"
        self.provenance = _read_provenance(self.provenance_path)

    @classmethod
    @contextmanager
    def claim(cls, folder: Path, name: str) -> Iterator["OutputFolder"]:
        """Locks the scene's files. Saved blocks outlive a failure, unless the input was bad."""
        work = folder / f".{name}.partial"
        with locked(folder, name):
            try:
                _hand_out(work / _READY, folder, is_late=True)
                output = cls(folder, name)
                shutil.rmtree(output.drafts, ignore_errors=True)
                output.drafts.mkdir(parents=True)
                yield output
                shutil.rmtree(work)
            except InputError as error:
                if not isinstance(error, UnreachableError):
                    shutil.rmtree(work, ignore_errors=True)
                raise
            finally:
                shutil.rmtree(work / "drafts", ignore_errors=True)
                for emptied in (*work.glob("*"), work):
                    with suppress(OSError):
                        emptied.rmdir()

    def recorded_key(self, model: str, file: str) -> str | None:
        """What the model's part of a file was made from, if we made it."""
        key: str | None = self.provenance["results"].get(model, {}).get("products", {}).get(file)
        return key

    def is_as_written(self, file: str) -> bool:
        return digest_of(self.folder / file) == self.provenance["sha256"].get(file)

    def publish(self, records: dict[str, dict[str, Any]], replaced: set[str]) -> list[Path]:
        """Gives the drafts their final names and records them. Returns any backups made.

        `replaced` names the files that lose content; one that is not as we wrote it is kept.
        """
        digests = self.provenance["sha256"]
        products = {file for record in records.values() for file in record["products"]}
        backups = []
        for file in sorted(products):
            path = self.folder / file
            is_edited = path.exists() and digest_of(path) != digests.get(file)
            if is_edited and file in replaced:
                backups.append(back_up(path))
            # An edited GeoPackage that only gains a layer stays marked as edited.
            digests[file] = (
                None
                if is_edited and file not in replaced
                else remembered_digest(self.drafts / file)
            )
        for model, record in records.items():
            earlier = self.provenance["results"].get(model, {}).get("products", {})
            self.provenance["results"][model] = record | {"products": earlier | record["products"]}
        text = json.dumps(self.provenance, indent=2, ensure_ascii=False, default=str)
        (self.drafts / self.provenance_path.name).write_text(text + "\n", "utf-8")

        for part in _parts(self.drafts):
            with part.open("r+b") as content:
                os.fsync(content.fileno())
        for file in replaced:
            path = self.folder / file
            # What takes several steps to replace first loses its name.
            if path.is_dir():
                shutil.rmtree(self.work / "replaced", ignore_errors=True)
                path.rename(self.work / "replaced")
            elif path.suffix == ".shp":
                path.unlink(missing_ok=True)
            for ending in _STALE_ENDINGS.get(path.suffix, ()):
                path.with_name(path.stem + ending).unlink(missing_ok=True)
        # From this rename on the result is finished: after a crash, the next claim hands it out.
        _hand_out(self.drafts.rename(self.work / _READY), self.folder)
        self.drafts.mkdir()
        return backups

    def set_aside(self, files: list[str]) -> list[Path]:
        """Gives products the names of backups, and returns these."""
        backups = []
        for path in filter(Path.exists, (self.folder / Path(file).name for file in files)):
            backups.append(back_up(path))
            for part in _parts(path):
                part.unlink()
        return backups


def _hand_out(ready: Path, folder: Path, *, is_late: bool = False) -> None:
    """Gives finished files their names: a .shp after its other parts, and the provenance last."""
    if not ready.exists():
        return
    for draft in sorted(ready.iterdir(), key=lambda p: (p.suffix == ".json", p.suffix == ".shp")):
        target = folder / draft.name
        if draft.suffix == ".qml" and _is_restyled(target):
            continue
        if is_late and target.exists() and target.stat().st_mtime > draft.stat().st_mtime:
            back_up(target)  # It was edited after the crash.
        draft.replace(target)
    shutil.rmtree(ready)


def _is_restyled(style: Path) -> bool:
    """QGIS starts the styles that it saves with a doctype; ours have none."""
    return style.exists() and style.read_bytes().startswith(b"<!DOCTYPE")


def _read_provenance(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"format": "geoaqua", "version": PROVENANCE_VERSION, "results": {}, "sha256": {}}
    content = None
    with suppress(ValueError):
        content = json.loads(path.read_bytes())
    if (
        not isinstance(content, dict)
        or content.get("format") != "geoaqua"
        or not {"version", "results", "sha256"} <= set(content)
    ):
        raise OutputError(
            f"{path}: is in the way, and is not geoaqua's record of a result. "
            "Choose another output folder with -o."
        )
    if content["version"] > PROVENANCE_VERSION:
        raise OutputError(f"{path}: written by a newer geoaqua; upgrade, or choose another folder.")
    return content


def _parts(path: Path) -> list[Path]:
    """A product is a file, a shapefile's files, or a folder of files."""
    if path.is_dir():
        return sorted(part for part in path.rglob("*") if part.is_file())
    endings = _SHAPEFILE_PARTS if path.suffix == ".shp" else [path.suffix]
    return [part for part in map(path.with_suffix, endings) if part.exists()]


def digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    for part in _parts(path):
        with part.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    return digest.hexdigest()


def remembered_digest(path: Path) -> str:
    """Hashes a file once in a process, whatever it is renamed to, until it is written to.

    What might replace a user's edit never relies on this.
    """
    stats = map(Path.stat, _parts(path))
    state = tuple((one.st_dev, one.st_ino or path, one.st_size, one.st_mtime_ns) for one in stats)
    if len(_digests) > _MOST_REMEMBERED:
        _digests.clear()
    return _digests.get(state) or _digests.setdefault(state, digest_of(path))


def backup_path(path: Path) -> Path:
    return path.with_stem(f"{path.stem}.backup-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")


def back_up(path: Path) -> Path:
    backup = backup_path(path)
    if path.is_dir():
        return path.rename(backup)
    for part in _parts(path):
        with atomic_path(part.with_stem(backup.stem)) as draft:
            shutil.copy2(part, draft)
    return backup
