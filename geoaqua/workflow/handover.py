"""What a user hands in: report.html and project.qgz, made from whatever a folder holds."""

import hashlib
import io
import os
import zipfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from geoaqua.core.errors import BusyError, GeoaquaError, InputError, redact
from geoaqua.core.files import atomic_path, locked, writing_to
from geoaqua.products.contents import FolderContents
from geoaqua.products.merged import MERGED, write_merged
from geoaqua.products.output_folder import back_up
from geoaqua.products.project_layers import qgis_project
from geoaqua.products.report.page import report_page, state_in

REPORT, PROJECT = "report.html", "project.qgz"


def hand_over(
    folder: str | os.PathLike[str],
    failed: Mapping[str, str] | None = None,
    *,
    forget_failures: bool = False,
    digests: Mapping[str, Any] | None = None,
) -> list[Path]:
    """Makes the folder's report and QGIS project anew. Returns them, and then any backups.

    Args:
        folder: An output folder. A report or project that someone has edited is backed up.
        failed: The message of each input that this run could not map, by its NAME.
        forget_failures: Leave out earlier runs' failures, which otherwise stay until mapped.
        digests: What a batch has worked out about its scenes as they ended.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir() and not failed:
        raise InputError(f"{folder}: no such folder. Give the folder that a run wrote with -o.")
    report, project = folder / REPORT, folder / PROJECT
    # Runs that end together take turns, so the last report has the results of both.
    with writing_to(folder), locked(folder, REPORT, wait=True):
        earlier = {path: path.read_bytes() for path in (report, project) if path.exists()}
        edited = [path for path, content in earlier.items() if not _is_sealed(content)]
        state = state_in(b"" if report in edited else earlier.get(report, b""))
        backups, stale = _update_merged(folder)
        contents = FolderContents.read(folder, {**state["digests"], **(digests or {})})
        contents.unreadable |= stale

        mapped = {holding.name for holding in contents.holdings}
        failures = {
            name: failure
            for name, failure in state["failures"].items()
            if name not in mapped and not forget_failures
        }
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        for name, message in (failed or {}).items():
            failures[redact(name)] = {"message": redact(message), "time": now}

        title = folder.resolve().name
        made = {project: _sealed_project(qgis_project(contents, title))}
        made[report] = _sealed_page(report_page(contents, title, failures))
        backups += [back_up(path) for path in edited]
        for path, content in made.items():
            # QGIS warns of a project that has been written since it was opened.
            if content != earlier.get(path):
                with atomic_path(path) as draft:
                    draft.write_bytes(content)
    return [report, project, *backups]


def _update_merged(folder: Path) -> tuple[list[Path], dict[str, str]]:
    """merged.gpkg follows edits too. Returns any backups, and why it could not."""
    try:
        return write_merged(folder)[0].backups if (folder / f"{MERGED}.gpkg").exists() else [], {}
    except BusyError:  # The run that is writing it hands over afterwards.
        return [], {}
    except GeoaquaError as error:
        return [], {MERGED: str(error)}


# Both files end in the hash of what comes before it, which no other program keeps right.
_SEAL_LENGTH = len("<!--geoaqua -->") + 64


def _seal(content: bytes) -> bytes:
    return f"<!--geoaqua {hashlib.sha256(content).hexdigest()}-->".encode()


def _is_sealed(content: bytes) -> bool:
    return content[-_SEAL_LENGTH:] == _seal(content[:-_SEAL_LENGTH])


def _sealed_page(page: bytes) -> bytes:
    return page + _seal(page)


def _sealed_project(project: bytes) -> bytes:
    """The seal is the archive's comment."""
    packed = io.BytesIO(project)
    with zipfile.ZipFile(packed, "a") as archive:
        archive.comment = bytes(_SEAL_LENGTH)
    return _sealed_page(packed.getvalue()[:-_SEAL_LENGTH])
