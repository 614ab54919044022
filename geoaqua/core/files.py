"""Files and folders that appear under their final name only when whole."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from geoaqua.core.errors import BusyError, GeoaquaError, InputError, OutputError, root_cause


@contextmanager
def writing_to(place: Path, *failures: type[Exception]) -> Iterator[None]:
    """Reports an OSError, or one of a library's `failures`, as an OutputError naming `place`."""
    caught: tuple[type[Exception], ...] = (OSError, *failures)
    try:
        yield
    except GeoaquaError:
        raise
    except caught as error:
        raise OutputError(
            f"{place}: cannot write there ({root_cause(error)}). "
            "Check the free space and permissions, or choose another folder with -o."
        ) from error


def check_name(name: str) -> None:
    if not name or Path(name).name != name or "\\" in name:
        raise InputError(f"name {name}: it becomes a file name, so it cannot hold a path.")


def cache_folder() -> Path:
    return Path(os.environ.get("GEOAQUA_CACHE") or platformdirs.user_cache_dir("geoaqua"))


def check_space(folder: Path, needed: int) -> None:
    """Refuses before the work, rather than after it."""
    if shutil.disk_usage(folder).free < needed:
        raise OSError(errno.ENOSPC, f"no space left for {needed / 2**20:,.1f} MiB")


@contextmanager
def locked(folder: Path, name: str, *, wait: bool = False) -> Iterator[None]:
    """Keeps other runs from the files of `name`. The system frees the lock of a killed run."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f".{name}.lock", blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(f"{folder}: another run is writing {name} there. Let it end.") from None
    try:
        yield
    finally:
        # Removed after its release, it might by then be another run's lock.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write a file or a folder at, and renames it to `path` on success."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=scratch_prefix(path), dir=path.parent))
        try:
            draft = scratch / path.name
            yield draft
            if draft.is_dir() and path.is_dir():
                # File by file, so that whatever else the user keeps in the folder stays.
                for part in draft.iterdir():
                    part.replace(path / part.name)
            else:
                draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def scratch_prefix(path: Path) -> str:
    """How the hidden folder starts that `atomic_path` leaves beside `path` when it is killed."""
    return f".partial-{path.name[:40]}-"


@contextmanager
def plain_path(path: Path, *, write_back: bool = False) -> Iterator[Path]:
    """A path that pyogrio takes literally. It reads `a!b.gpkg` as `b.gpkg`, and stops at ; or ?.

    Where `path` is not one, its files are copied to a temporary one.
    """
    if not set(str(path)) & set("!;?#"):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        for part in path.parent.iterdir():
            if part.stem == path.stem:
                copy = shutil.copytree if part.is_dir() else shutil.copyfile
                copy(part, Path(scratch, f"layer{part.suffix}"))
        yield Path(scratch, f"layer{path.suffix}")
        for part in Path(scratch).iterdir() if write_back else ():
            shutil.copyfile(part, path.with_suffix(part.suffix))
