"""What a command was asked to look at: scenes one by one, or one composite."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from geoaqua.core.errors import GeoaquaError, InputError, redact
from geoaqua.sources.aoi import Area
from geoaqua.sources.composite import TEN_METRE_BANDS, composite
from geoaqua.sources.inputs import expand_scenes, named_part
from geoaqua.sources.raster import full_address
from geoaqua.sources.reading import Reading
from geoaqua.sources.scene import read_scene
from geoaqua.workflow.names import Named, composite_name, fingerprint, stable_names
from geoaqua.workflow.settings import SceneSettings

COMPOSITE = "composite"


class Choice(NamedTuple):
    """A scene that is not opened yet."""

    source: str
    open: Callable[[], xr.Dataset]


@dataclass(frozen=True)
class Selection:
    inputs: Sequence[str | os.PathLike[str]]
    settings: SceneSettings
    # The NAME of the only scene, where the user has chosen it.
    name: str | None = None

    @property
    def is_composite(self) -> bool:
        return bool(self.settings.composite or self.settings.dates or not self.inputs)

    def scenes(self, wanted: Sequence[str], folder: Path | None = None) -> dict[str, Choice]:
        """The scenes by their NAME in `folder`. Of products, only the `wanted` bands open."""
        given = self.settings
        area = None if given.aoi is None else Area.of(given.aoi)
        reading = Reading(
            given.bands, given.scale, given.offset, given.pixel_size, given.clouds, wanted, area
        )
        if self._search and self.inputs:
            raise InputError(
                "--catalog, --collection and --max-cloud are for a search. Give no INPUT with them."
            )
        if self.is_composite:
            return {
                self.name or COMPOSITE: Choice(COMPOSITE, partial(self._composite, reading, folder))
            }
        sources, refused = list_inputs(self.inputs, expand_scenes)
        named = stable_names(sources, folder)
        if self.name and len(named) + len(refused) > 1:
            raise InputError(f"name {self.name}: is for one scene. Drop it, or add --composite.")
        chosen = {}
        for name, one in named.items():
            name = self.name or name
            chosen[name] = Choice(one.source, partial(_open, one, name, reading))
        return chosen | {name: Choice("", partial(_refuse, refused[name])) for name in refused}

    @property
    def _search(self) -> dict:
        values = {
            key: getattr(self.settings, key) for key in ("catalog", "collection", "max_cloud")
        }
        return {key: value for key, value in values.items() if value is not None}

    def _composite(self, reading: Reading, folder: Path | None) -> xr.Dataset:
        scene = composite(
            self.inputs or None,
            aoi=reading.area,
            dates=self.settings.dates,
            bands=reading.bands,
            scale=reading.scale,
            offset=reading.offset,
            clouds=reading.clouds,
            wanted=reading.wanted or TEN_METRE_BANDS,
            **self._search,
        )
        name = scene.attrs["name"]
        if folder and not self.name:
            name = composite_name(scene, folder)
        return scene.assign_attrs(name=self.name or name)


def list_inputs(
    inputs: Sequence[str | os.PathLike[str]], expand: Callable[[list], Sequence[str | Path]]
) -> tuple[list[str], dict[str, GeoaquaError]]:
    """What each input expands to, once each; and why any that holds nothing does, as typed."""
    found, refused = {}, {}
    for typed in inputs:
        try:
            found |= {named_part(full_address(one)): str(one) for one in expand([typed])}
        except GeoaquaError as error:
            refused[redact(typed)] = error
    return list(found.values()), refused


def _open(named: Named, name: str, reading: Reading) -> xr.Dataset:
    attrs = {"name": name, "fingerprint": fingerprint(named.source)}
    if first := named.first_address:
        now = named_part(full_address(named.source))
        reading = replace(reading, moved=(str(Path(first).parent), str(Path(now).parent)))
        attrs["first_source"] = first
    return read_scene(named.source, reading).assign_attrs(attrs)


def _refuse(error: GeoaquaError) -> xr.Dataset:
    raise error
