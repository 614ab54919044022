"""Which version of an input a result was made from, where the names of its arrays do not tell.

Those names cover a local raster's size and time. They cannot gain more, since results are known
by them.
"""

import os
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio.io import DatasetReader

from geoaqua.core.blocks import token
from geoaqua.sources import raster

# In a scene's attrs and so in its record, as "KIND: VALUE".
VERSION_ATTR = "source_version"
_ANSWER_SECONDS = 10

_opened: set[str] = set()


def has_changed(then: object, now: object) -> bool:
    """A record may have no version, and a server may not always give the same kind."""
    return bool(then and now) and then != now and _kind(then) == _kind(now)


def local_version(path: Path) -> str:
    """Of a file, or of all the files in a folder."""
    files = sorted(Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    states = [
        (file.relative_to(path).as_posix(), (state := file.stat()).st_size, state.st_mtime_ns)
        for file in files or [path]
        if not _is_clutter(file)
    ]
    return f"files: {token(states)}"


def remote_version(source: str, dataset: DatasetReader) -> str | None:
    """What the server says; failing that, as with s3://, where a TIFF's last block lies."""
    if stated := _stated_version(source.removeprefix("/vsicurl/")):
        return stated
    sizes = zip(dataset.shape, dataset.block_shapes[0], strict=True)
    row, column = ((size - 1) // block for size, block in sizes)
    place = [
        dataset.get_tag_item(f"BLOCK_{part}_{column}_{row}", "TIFF", bidx=dataset.count)
        for part in ("OFFSET", "SIZE")
    ]
    return f"last block: {place[1]} bytes at {place[0]}" if all(place) else None


def forget_earlier_reads(source: str) -> None:
    """GDAL keeps a remote file's bytes for as long as the process lives."""
    if source in _opened:
        with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"):
            raster.using(source, lambda _: None)
    _opened.add(source)


def _stated_version(url: str) -> str | None:
    if not url.lower().startswith("http"):
        return None
    import requests

    # A signed URL may be good for GET alone.
    asked = {"Range": "bytes=0-0", "Accept-Encoding": "identity"}
    with (
        suppress(requests.RequestException),
        requests.get(url, headers=asked, stream=True, timeout=_ANSWER_SECONDS) as response,
    ):
        said = response.headers if response.ok else {}
        size = said.get("Content-Range", "").partition("/")[2] or said.get("Content-Length")
        if "ETag" in said:
            return f"ETag: {said['ETag'].removeprefix('W/')}"
        if "Last-Modified" in said:
            return f"Last-Modified: {said['Last-Modified']}, {size} bytes"
    return None


def _kind(version: object) -> str:
    return str(version).partition(":")[0]


def _is_clutter(file: Path) -> bool:
    """What a file manager or GDAL leaves behind on looking."""
    return file.name in (".DS_Store", "Thumbs.db") or file.name.endswith(".aux.xml")
