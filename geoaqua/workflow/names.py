"""The NAME of each input's files: apart from its namesakes', and the same in every run."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geoaqua.core.blocks import token
from geoaqua.core.errors import redact
from geoaqua.core.grid import Grid
from geoaqua.products.holdings import Holding, find_holdings
from geoaqua.products.merged import MERGED
from geoaqua.sources.inputs import PHOTOS, hashed_name, named_part, plain_name
from geoaqua.sources.raster import full_address, is_local
from geoaqua.sources.remote import unsigned

_HASH = re.compile(r"_[0-9a-f]{6}$")
_SAMPLE_BYTES = 2**16
_SAMPLED_FILES = 200


class Named(NamedTuple):
    source: str
    # Where it lay when its results were begun, if it has moved since.
    first_address: str | None = None

    @property
    def moved(self) -> tuple[str, str]:
        """The folder that it lay in then, and the one that it is in now."""
        if not self.first_address:
            return "", ""
        now = named_part(full_address(self.source))
        return str(Path(self.first_address).parent), str(Path(now).parent)

    def marks(self) -> dict[str, str]:
        """What its record needs for a later run to know it."""
        first = {"first_source": self.first_address} if self.first_address else {}
        return {"fingerprint": fingerprint(self.source)} | first


class _Owner(NamedTuple):
    """The input that a NAME in the folder was given to."""

    name: str
    addresses: list[str]  # the first comes first
    fingerprint: str | None
    created: str
    is_gone: bool

    def like(self, is_folder: bool) -> list[str]:
        """A product's folder is recorded by the STAC item in it, and is given either way."""
        return [_folder_of(one) for one in self.addresses] if is_folder else self.addresses


def stable_names(sources: Sequence[str], folder: Path | None) -> dict[str, Named]:
    """An input keeps the NAME that it has in `folder`, also after a move.

    A new one takes its file's name, with a hash of its path if another input has that name too.
    """
    addresses = [named_part(full_address(source)) for source in sources]
    plain = [plain_name(address).casefold() for address in addresses]
    owners = _owners(find_holdings(folder)[0] if folder else [])
    found: dict[int, tuple[str, str | None]] = {}
    # Inputs that have stayed in place choose first.
    for finds in (_own, _moved):
        for position, address in enumerate(addresses):
            left = owners[plain[position]]
            if position not in found and (owner := finds(address, left)):
                left.remove(owner)
                first = owner.like(Path(address).is_dir())[0]
                found[position] = owner.name, None if first == redact(address) else first
    uses = Counter([*plain, *(name for name, left in owners.items() if left), MERGED])
    named = {}
    for position, source in enumerate(sources):
        new = plain_name(source) if uses[plain[position]] == 1 else hashed_name(source)
        name, first_address = found.get(position, (new, None))
        named[name] = Named(source, first_address)
    return named


def composite_name(scene: xr.Dataset, folder: Path) -> str:
    """Composites of the same dates are told apart by the ground that they cover."""
    name, grid = scene.attrs["name"], Grid.of(scene)
    place = grid.shape, grid.transform[:6]
    hashed = f"{name}_{token(place, str(grid.crs))[:6]}"
    holdings = [one for one in find_holdings(folder)[0] if one.kind in ("scene", "imagery")]
    is_taken = any(
        one.name == hashed or (one.name == name and not _covers(one.grid, grid)) for one in holdings
    )
    return hashed if is_taken else name


def _covers(grid: Grid, other: Grid) -> bool:
    """Whether they have the same corners. A model may have changed the size of the pixels."""
    own, others = (one.to_map(*np.array([(0, 0), one.shape[::-1]]).T) for one in (grid, other))
    return grid.crs == other.crs and np.allclose(own, others, rtol=1e-9)


def fingerprint(source: str) -> str:
    """Knows an input again after a move, from its size and a few samples of its bytes."""
    if not is_local(source):
        return token(unsigned(source))
    path = Path(named_part(full_address(source)).removesuffix(PHOTOS))
    digest = hashlib.sha256()
    with suppress(OSError, ValueError):  # Reading it will say what is wrong.
        if path.is_dir():
            files = islice(_files(path), _SAMPLED_FILES)
            path = max(files, key=lambda file: file.stat().st_size)
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as content:
            for start in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
                content.seek(start)
                digest.update(content.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders.sort()
        yield from (Path(parent, file) for file in sorted(files))


def _own(address: str, owners: list[_Owner]) -> _Owner | None:
    recorded, is_folder = redact(address), Path(address).is_dir()
    # A record holds no query, which may be all that tells two URLs apart.
    mark = None if is_local(address) else fingerprint(address)
    for owner in owners:
        if recorded in owner.like(is_folder) and (not mark or owner.fingerprint in (None, mark)):
            return owner
    return None


def _moved(address: str, owners: list[_Owner]) -> _Owner | None:
    path = Path(address.removesuffix(PHOTOS))
    if not any(owner.is_gone for owner in owners) or not path.exists():
        return None
    mark, changed = fingerprint(address), datetime.fromtimestamp(path.stat().st_mtime, UTC)

    def may_be(owner: _Owner) -> bool:
        if owner.fingerprint:
            return owner.fingerprint == mark
        # Older records have none. An input that is newer than a result did not make it.
        return f"{changed:%Y-%m-%dT%H:%M:%SZ}" <= owner.created

    gone = [owner for owner in owners if owner.is_gone and may_be(owner)]

    def shared_ending(owner: _Owner) -> int:
        pairs = zip(reversed(address), reversed(owner.addresses[0]), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    return max(gone, key=shared_ending, default=None)


def _folder_of(address: str) -> str:
    return str(Path(address).parent) if address.lower().endswith(".json") else address


def _is_gone(address: str) -> bool:
    return is_local(address) and not Path(address.removesuffix(PHOTOS)).exists()


def _owners(holdings: list[Holding]) -> dict[str, list[_Owner]]:
    """The inputs that these are results of, by their plain names in lower case."""
    owners = defaultdict(list)
    for name, results in groupby(holdings, key=lambda holding: holding.name):
        records = [result.record for result in results]
        inputs = [record.get("input", {}) for record in records]
        if not (addresses := [address for given in inputs for address in _addresses(given)]):
            continue
        # A NAME that the user chose is taken, though by no input that has it as its own.
        own = {plain_name(one).casefold() for one in (addresses[0], _folder_of(addresses[0]))}
        unhashed = _HASH.sub("", name.casefold())
        key = unhashed if unhashed in own and name.casefold() not in own else name.casefold()
        fingerprints = [given["fingerprint"] for given in inputs if "fingerprint" in given]
        created = str(records[0].get("created", ""))
        mark, is_gone = next(iter(fingerprints), None), all(map(_is_gone, addresses))
        owners[key].append(_Owner(name, addresses, mark, created, is_gone))
    return owners


def _addresses(given: dict[str, Any]) -> list[str]:
    addresses = [str(given[key]) for key in ("first_source", "source") if key in given]
    if given.get("files"):
        from geoaqua.sources.footage import recording_label  # which loads the video decoder

        addresses.append(full_address(recording_label(Path(given["files"][0]))))
    return addresses
