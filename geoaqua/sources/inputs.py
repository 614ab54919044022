"""From what the user typed to a list of scenes with names of their own."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from geoaqua.core.blocks import token
from geoaqua.core.errors import InputError, redact
from geoaqua.sources.metadata import scene_name
from geoaqua.sources.raster import RESULT_TAG, full_address, is_local, using
from geoaqua.sources.remote import unsigned

RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".vrt", ".img", ".png", ".jpg", ".jpeg", ".bmp"}
# Added to a folder of photos, to make it an input with a name.
PHOTOS = ".photos"
# The pictures and tables that `frames` writes beside NAME.json, and their backups.
_FRAME_RESULT = re.compile(r"(.+?)(_sheet|_wind|_overlay)?(\.backup-\w+)?\.(jpg|png|mp4|nc)")


def expand_inputs(
    inputs: Iterable[str | os.PathLike[str]],
    suffixes: Collection[str] = RASTER_SUFFIXES,
    in_folder: Callable[[Path], list[Path]] | None = None,
) -> list[str]:
    """Files as they are, the rasters in folders, and patterns (which Windows leaves unexpanded)."""
    found: list[str] = []
    for typed in [os.fspath(one) for one in inputs]:
        path = Path(typed).expanduser()
        if path.is_dir():
            matches = list(map(str, in_folder(path) if in_folder else _files(path, suffixes)))
        elif (
            (is_local(typed) or _is_rooted(typed)) and not path.exists() and set(typed) & set("*?[")
        ):
            matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  (may be absolute)
        else:
            matches = [typed]
        if not matches:
            raise InputError(
                f"{typed}: nothing to read there. Check the path; for subfolders use */*."
            )
        found += matches
    return list({full_address(source): source for source in found}.values())


def _is_rooted(pattern: str) -> bool:
    """Then a colon in it, as in a time of day, is no sign of an address."""
    return pattern.startswith(("/", "./", "../")) and not pattern.startswith("/vsi")


def expand_scenes(inputs: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Like `expand_inputs`, but a product's folder is one input, and a folder may hold products."""
    return expand_inputs(inputs, in_folder=_scenes)


def _files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in suffixes and not file.name.startswith(".")
    ]


def band_descriptions(file: Path) -> list[str]:
    """The named bands of a GeoTIFF; none for anything else."""
    with suppress(InputError):
        if file.suffix.lower() in (".tif", ".tiff"):
            return using(str(file), lambda raster: list(filter(None, raster.descriptions)))
    return []


def is_frame_result(file: Path) -> bool:
    found = _FRAME_RESULT.fullmatch(file.name)
    if not found or not (found[2] or found[4] == "nc"):
        return False
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(file.with_name(f"{found[1]}.json").read_bytes())
        return f"{found[1]}{found[2] or ''}.{found[4]}" in record["results"]["frames"]["products"]
    return False


def _is_result(file: Path) -> bool:
    """Whether geoaqua made it, as when the output folder is the input folder."""
    if is_frame_result(file):
        return True
    with suppress(InputError):
        return file.suffix == ".tif" and using(
            str(file), lambda raster: RESULT_TAG in raster.tags()
        )
    return False


def _scenes(folder: Path) -> list[Path]:
    from geoaqua.sources.discovery import is_product, item_files

    files = _files(folder, RASTER_SUFFIXES | {".nc"})
    if is_product(folder):  # Previews and masks lie beside band files, but so may other scenes.
        return [
            folder,
            *(file for file in files if len(band_descriptions(file)) > 2 and not _is_result(file)),
        ]
    products = [path for path in sorted(folder.iterdir()) if path.is_dir() and is_product(path)]
    unzipped = {scene_name(str(path)) for path in products}
    files = [file for file in files if not _is_result(file)]
    zips = [file for file in _files(folder, {".zip"}) if scene_name(str(file)) not in unzipped]
    return [*products, *files, *zips, *item_files(folder)]


def distinct_names(sources: Sequence[str]) -> list[str]:
    """Each input's NAME: its file's, extended by a hash of its path where inputs share one."""
    uses = Counter(plain_name(source).casefold() for source in sources)
    return [
        plain_name(source) if uses[plain_name(source).casefold()] == 1 else hashed_name(source)
        for source in sources
    ]


def plain_name(source: str) -> str:
    return scene_name(named_part(full_address(source)))


def hashed_name(source: str) -> str:
    address = full_address(source)
    # A query may be all that tells two URLs apart, but its signature changes.
    identity = redact(address) if unsigned(address).endswith(" []") else unsigned(address)
    return f"{plain_name(source)}_{token(identity)[:6]}"


def named_part(source: str) -> str:
    """A product that is given by its metadata file takes the name of its folder."""
    is_generic = re.fullmatch(r"MTD_MSIL\w\w\.xml|manifest\.safe", Path(source).name)
    return str(Path(source).parent) if is_generic else source
