"""What a command was asked to look at: scenes one by one, or one composite."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from geoaqua.core.errors import GeoaquaError, InputError, redact
from geoaqua.core.files import check_name
from geoaqua.sources.aoi import Area
from geoaqua.sources.composite import TEN_METRE_BANDS, composite
from geoaqua.sources.inputs import expand_scenes, named_part
from geoaqua.sources.period import Period
from geoaqua.sources.raster import full_address
from geoaqua.sources.reading import Reading
from geoaqua.sources.remote import is_remote
from geoaqua.sources.scene import read_scene
from geoaqua.sources.sentinel2 import search
from geoaqua.workflow.names import Named, composite_name, stable_names
from geoaqua.workflow.settings import SceneSettings


class Choice(NamedTuple):
    """A scene that is not opened yet."""

    source: str  # its address, or for a composite a few words
    is_remote: bool
    open: Callable[[], xr.Dataset]


class Selection:
    def __init__(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        given: SceneSettings,
        name: str | None = None,
        attrs: dict[str, str] | None = None,
    ) -> None:
        """`name` is the only scene's, where the user has chosen it. All scenes get `attrs`."""
        self._inputs, self._name, self._attrs = inputs, name, attrs or {}
        self._is_composite = bool(given.composite or given.dates or not inputs)
        self._period = Period.of(given.dates) if given.dates else None
        area = None if given.aoi is None else Area.of(given.aoi)
        self._reading = Reading(
            given.bands, given.scale, given.offset, given.pixel_size, given.clouds, area=area
        )
        asked = {key: getattr(given, key) for key in ("catalog", "collection", "max_cloud")}
        self._search = {key: value for key, value in asked.items() if value is not None}
        if self._search and inputs:
            raise InputError(
                "--catalog, --collection and --max-cloud are for a search. Give no INPUT with them."
            )
        self._catalog = search.checked_url(
            given.catalog or search.DEFAULT_CATALOG, given.max_cloud or 0
        )
        if name:
            check_name(name)

    def scenes(self, wanted: Sequence[str], folder: Path | None = None) -> dict[str, Choice]:
        """The scenes by their NAME in `folder`. Of products, only the `wanted` bands open."""
        reading = replace(self._reading, wanted=wanted)
        if self._is_composite:
            remote = not self._inputs or any(is_remote(str(one)) for one in self._inputs)
            words = (
                "a median" if self._inputs else f"a search of {self._catalog} for {self._period}"
            )
            choice = Choice(redact(words), remote, partial(self._composite, reading, folder))
            return {self._name or "composite": choice}
        sources, refused = list_inputs(self._inputs, expand_scenes)
        if self._name and len(sources) + len(refused) > 1:
            raise InputError(f"name {self._name}: is for one scene. Drop it, or add --composite.")
        chosen = {typed: Choice("", False, partial(_refuse, refused[typed])) for typed in refused}
        for name, one in stable_names(sources, folder).items():
            opening = partial(self._open, one, self._name or name, reading)
            chosen[self._name or name] = Choice(redact(one.source), is_remote(one.source), opening)
        return chosen

    def _open(self, named: Named, name: str, reading: Reading) -> xr.Dataset:
        scene = read_scene(named.source, replace(reading, moved=named.moved))
        return scene.assign_attrs(self._attrs | named.marks(), name=name)

    def _composite(self, reading: Reading, folder: Path | None) -> xr.Dataset:
        scene = composite(
            self._inputs or None,
            aoi=reading.area,
            dates=self._period,
            bands=reading.bands,
            scale=reading.scale,
            offset=reading.offset,
            clouds=reading.clouds,
            wanted=reading.wanted or TEN_METRE_BANDS,
            **self._search,
        )
        name = self._name or (composite_name(scene, folder) if folder else scene.attrs["name"])
        return scene.assign_attrs(self._attrs, name=name)


def list_inputs(
    inputs: Sequence[str | os.PathLike[str]], expand: Callable[[list], Sequence[str | Path]]
) -> tuple[list[str], dict[str, GeoaquaError]]:
    """What each input expands to, once each; and why any that holds nothing does, as typed."""
    found: dict[str, str] = {}
    refused = {}
    for typed in inputs:
        try:
            found |= {named_part(full_address(one)): str(one) for one in expand([typed])}
        except GeoaquaError as error:
            refused[redact(typed)] = error
    return list(found.values()), refused


def _refuse(error: GeoaquaError) -> xr.Dataset:
    raise error
