"""A local folder that stands in for an S3 prefix, since GeoPackages and COGs need a disk."""

import json
import os
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from geoaqua.core.blocks import token
from geoaqua.core.errors import BusyError, OutputError
from geoaqua.core.files import atomic_path, cache_folder, locked, writing_to
from geoaqua.products.bucket import Bucket, Stored
from geoaqua.products.destination import Destination

_VERSION = 1
_RUN_FILES = ("report.html", "project.qgz")
_COMPANIONS = (".qml", ".shx", ".dbf", ".prj", ".cpg")
_LARGEST_RECORD = 16 * 2**20
_TRANSFERS = 8


@contextmanager
def open_mirror(url: str, read_only: bool) -> Iterator["Mirror"]:
    """A run that does not finish leaves its mirror, from which the next one resumes."""
    bucket = Bucket(url)
    if read_only:
        with tempfile.TemporaryDirectory() as scratch:
            mirror = Mirror(bucket, Path(scratch))
            mirror.fetch(names_only=True)
            yield mirror
        return
    home = cache_folder() / "s3" / token(url, os.environ.get("AWS_ENDPOINT_URL"))
    with writing_to(home), _alone(home, url):
        mirror = Mirror(bucket, home)
        with bucket.lease(mirror.holder):
            mirror.fetch()
            yield mirror
        if not mirror.has_unfinished_work():
            shutil.rmtree(home)


@contextmanager
def _alone(home: Path, url: str) -> Iterator[None]:
    is_ours = False
    try:
        with locked(home.parent, home.name):
            is_ours = True
            yield
    except BusyError:
        if is_ours:
            raise
        raise BusyError(f"{url}: another run is writing there. Let it end.") from None


class Mirror(Destination):
    def __init__(self, bucket: Bucket, home: Path) -> None:
        # The report takes its title from the folder.
        super().__init__(home / (PurePosixPath(bucket.url).name.lstrip(".") or "results"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self._bucket, self._state = bucket, home / ".state.json"
        self._sending = threading.Lock()
        state = json.loads(self._state.read_bytes()) if self._state.exists() else {}
        state = state if state.get("version") == _VERSION else {}
        self.holder: str = state.get("holder", uuid.uuid4().hex)
        # Of each file, when it was last the same in both places: its ETag, and its local stamp.
        self._synced: dict[str, list[str]] = state.get("synced", {})
        self._save()

    def address(self, path: Path) -> str:
        return f"{self._bucket.url}/{path.relative_to(self.folder).as_posix()}"

    def fetch(self, *, names_only: bool = False) -> None:
        """Brings in the records and the files that they list; other objects are left alone.

        With `names_only`, an empty file stands for each but the records and GeoPackages.
        """
        objects = {name: one for name, one in self._bucket.objects().items() if _is_plain(name)}
        # What has gone from a mirror between two runs was cleaned up, not replaced.
        self._synced = {name: known for name, known in self._synced.items() if self._stamp(name)}
        for name in self._synced.keys() - objects.keys():
            if self._stamp(name) == self._synced.pop(name)[1]:
                (self.folder / name).unlink(missing_ok=True)
        records = [
            name
            for name, stored in objects.items()
            if name.endswith(".json") and "/" not in name and stored.size <= _LARGEST_RECORD
        ]
        self._download(records, objects)
        files = set(_RUN_FILES)
        for name in records:
            with suppress(OSError, ValueError, KeyError, TypeError):  # Other tools' files.
                for file in json.loads((self.folder / name).read_bytes())["sha256"]:
                    files |= {file, *(f"{PurePosixPath(file).stem}{end}" for end in _COMPANIONS)}
        products = {name for name in objects if name.partition("/")[0] in files}
        for name in [name for name in products if names_only and not name.endswith(".gpkg")]:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).touch()
            products.remove(name)
        self._download(products, objects)

    def send(self, start: str, overwrite: bool) -> None:
        # A record goes last, and is listed first: whatever it names is then listed too.
        records = [name for name in self._changed(start) if name.endswith(".json")]
        others = [name for name in self._changed(start) if not name.endswith(".json")]
        with self._sending, ThreadPoolExecutor(_TRANSFERS) as pool:
            try:
                for late in (False, True):
                    names = [name for name in others if name.endswith(".shp") == late]
                    list(pool.map(lambda name: self._upload(name, overwrite), names))
                list(pool.map(lambda name: self._upload(name, overwrite), records))
                for name in [name for name in self._synced if name.startswith(start)]:
                    if not self._stamp(name):
                        self._bucket.delete(name)
                        del self._synced[name]
            finally:
                pool.shutdown(cancel_futures=True)
                self._save()

    def has_unfinished_work(self) -> bool:
        return any(self._changed("")) or any(self.folder.glob(".*"))

    def _download(self, names: Iterable[str], objects: dict[str, Stored]) -> None:
        def download(name: str) -> None:
            with atomic_path(self.folder / name) as draft:
                self._bucket.download(name, draft)
            self._synced[name] = [objects[name].etag, self._stamp(name)]

        stale = [name for name in names if self._synced.get(name, [""])[0] != objects[name].etag]
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(download, stale))
        self._save()

    def _upload(self, name: str, overwrite: bool) -> None:
        known, stamp = self._synced.get(name, ["", ""]), self._stamp(name)
        if stamp in (known[1], ""):
            return
        etag, is_ours = self._bucket.describe(name)
        # One of ours that no record lists is from a run that was killed as it sent its files.
        if etag and etag != known[0] and not is_ours:
            if known[0] or not overwrite:
                raise OutputError(
                    f"{self._bucket.url}/{name}: exists, and someone else wrote it. Run this again "
                    "with --overwrite, or choose another prefix with -o."
                )
            self._bucket.back_up(name)
        self._synced[name] = [self._bucket.upload(self.folder / name, name), stamp]

    def _changed(self, start: str) -> Iterator[str]:
        for top in os.listdir(self.folder):  # noqa: PTH208  (a batch lists it for every scene)
            if top.startswith(start) and not top.startswith("."):
                path = self.folder / top
                for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
                    name = file.relative_to(self.folder).as_posix()
                    if self._synced.get(name, ["", ""])[1] != self._stamp(name):
                        yield name

    def _stamp(self, name: str) -> str:
        with suppress(FileNotFoundError):
            state = (self.folder / name).stat()
            return f"{state.st_size} {state.st_mtime_ns}"
        return ""

    def _save(self) -> None:
        state = {"version": _VERSION, "holder": self.holder, "synced": self._synced}
        with atomic_path(self._state) as draft:
            draft.write_text(json.dumps(state), "utf-8")


def _is_plain(name: str) -> bool:
    """Whether an object's name is safe as a path inside the mirror."""
    parts = name.split("/")
    return all(part and part[0] != "." and not set(part) & set("\\:") for part in parts)
