"""Reads label polygons from any vector format: which layers, which field, which shapes."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError

from geoaqua.core.errors import InputError, root_cause
from geoaqua.core.files import plain_path
from geoaqua.core.grid import Grid
from geoaqua.training.class_table import fold, some
from geoaqua.training.footprints import outline
from geoaqua.training.label_set import UNNAMED

CLASS_FIELDS = [
    *("class", "class_name", "label", "category", "farm_type", "type", "kind", "类别", "类型"),
    *("class_id", "class_code", "class_value", "code", "gridcode", "dn", "value"),
]
AREA_LAYERS = {fold(name) for name in ("aoi", "labelled_area", "labeled_area")}


@dataclass(frozen=True, eq=False)
class PolygonLayer:
    """Valid polygons, with the label of each and the scene that it names, or ""."""

    source: str
    path: Path
    name: str
    crs: Any
    shapes: NDArray[np.object_]
    labels: NDArray[np.str_]
    scenes: NDArray[np.str_]
    predicted: bool

    @property
    def is_area(self) -> bool:
        """Whether it outlines what is labelled, instead of farms."""
        return fold(self.name) in AREA_LAYERS

    @cached_property
    def scene_names(self) -> frozenset[str]:
        return frozenset(np.char.lower(np.unique(self.scenes)).tolist())

    def around(self, grid: Grid) -> NDArray[np.intp]:
        """The shapes that may lie on `grid`. Each of many scenes must not place them all."""
        if grid.is_on_earth and self.crs and self.crs.geodetic_crs:
            edge = outline(grid, Grid((1, 1), Affine.identity(), self.crs))
            west, _, east, _ = edge.bounds
            # Longitudes wrap, and some files count them from 0 to 360.
            if not self.crs.is_geographic or (east - west < 90 and self._reach <= 180):
                return np.sort(self._tree.query(edge.envelope.buffer(edge.length / 50, 1)))
        return np.arange(len(self.shapes))

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    @cached_property
    def _reach(self) -> float:
        return float(np.abs(shapely.bounds(self.shapes)).max(initial=0))


@dataclass(frozen=True)
class PolygonReader:
    """Reads the files of one label set."""

    is_class: Callable[[str], bool]
    note: Callable[[str], None]
    layer: str | None = None
    class_field: str | None = None

    def read(self, path: Path, *, outlines: bool = False) -> list[PolygonLayer]:
        """The layers that hold labels, or with `outlines` the shapes of every layer."""
        try:
            # GDAL warns of ring order and other things that are repaired below.
            with (
                warnings.catch_warnings(action="ignore", category=RuntimeWarning),
                plain_path(path) as plain,
            ):
                if path.suffix.lower() == ".parquet":
                    return [self._layer(path, path.stem, geopandas.read_parquet(plain), outlines)]
                names = [name for name, geometry in pyogrio.list_layers(plain) if geometry]
                if not names:
                    raise InputError(f"{path}: holds no layer with shapes. Give polygons or masks.")
                return [
                    self._layer(path, name, _read_layer(plain, name), outlines)
                    for name in (names if outlines else self._choose_layers(path, plain, names))
                ]
        except InputError:
            raise
        except (DataSourceError, DataLayerError, OSError, ValueError) as error:
            cause = root_cause(error).partition(";")[0]
            raise InputError(f"{path}: cannot be read as polygons ({cause}).") from error

    def _choose_layers(self, path: Path, plain: Path, names: list[str]) -> list[str]:
        areas = [name for name in names if fold(name) in AREA_LAYERS]
        others = [name for name in names if name not in areas]
        if self.layer:
            wanted = [name for name in others if name.casefold() == self.layer.casefold()]
            if not wanted:
                raise InputError(f"{path}: has no layer '{self.layer}', only {some(names)}.")
            return wanted + areas
        unclear = [name for name in others if not self.is_class(name)]
        if len(others) == 1 or not unclear:
            return names
        # Of two models' layers, only the user knows which was corrected.
        predicted = [
            name
            for name in unclear
            if _is_predicted(pyogrio.read_info(plain, layer=name)["fields"])
        ]
        if len(predicted) != 1:
            raise InputError(
                f"{path}: has the layers {some(others)}. Choose one with --layer, or give each "
                f"a class, as in --class '{unclear[0]}=raft'."
            )
        if unread := [name for name in unclear if name not in predicted]:
            self.note(f"{path.name}: {some(unread)} is not read; --layer chooses another layer.")
        return [name for name in names if name not in unread]

    def _layer(self, path: Path, name: str, table: Any, outlines: bool) -> PolygonLayer:
        source = path.name if name == path.stem else f"{path.name}, layer {name}"
        shapes = _polygons(table.geometry.to_numpy())
        usable = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
        if len(table) and not usable.any():
            raise InputError(
                f"{source}: holds no polygons. Outline the farms, or buffer points and lines."
            )
        if not usable.all():
            self.note(f"{source}: {(~usable).sum()} features have no area and are left out.")
        fields = {str(f).casefold(): table[f][usable] for f in table if f != table.geometry.name}
        predicted = _is_predicted(fields)

        blank = np.full(usable.sum(), UNNAMED)
        is_area = outlines or fold(name) in AREA_LAYERS
        labels = blank if is_area else self._labels(source, fields, [name, path.stem], blank)
        scenes = _texts(fields["scene"]) if "scene" in fields else blank
        return PolygonLayer(
            source, path, name, table.crs, shapes[usable], labels, scenes, predicted
        )

    def _labels(
        self, source: str, fields: dict[str, Any], names: list[str], blank: NDArray[np.str_]
    ) -> NDArray[np.str_]:
        if self.class_field:
            if self.class_field.casefold() not in fields:
                raise InputError(f"{source}: no field '{self.class_field}', only {some(fields)}.")
            return _texts(fields[self.class_field.casefold()])

        folded = {fold(field): column for field, column in fields.items()}
        likely = [_texts(folded[fold(field)]) for field in CLASS_FIELDS if fold(field) in folded]
        if "class" in fields and any(likely[0]) and fields["class"].dtype.kind not in "iuf":
            return likely[0]
        # A field of any name will do if it mostly holds class names.
        texts = [_texts(column) for column in fields.values() if column.dtype.kind == "O"]
        for labels in [*likely, *texts]:
            found, counts = np.unique(labels[labels != UNNAMED], return_counts=True)
            named = [self.is_class(label) and not label.isdigit() for label in found]
            if counts[np.array(named, bool)].sum() * 2 > len(labels):
                return labels
        for name in names:  # rafts.shp, or a layer called cages
            if self.is_class(name):
                return np.full(len(blank), name)
        return next((labels for labels in likely if any(labels)), blank)


def _is_predicted(fields: Iterable[str]) -> bool:
    """Whether a layer with these fields comes from `predict`."""
    return {"class", "confidence", "scene"} <= {field.casefold() for field in fields}


def _read_layer(path: Path, name: str) -> Any:
    return pyogrio.read_dataframe(path, layer=name, force_2d=True, on_invalid="fix")


def _polygons(shapes: NDArray[np.object_]) -> NDArray[np.object_]:
    """The part of each shape that has an area, repaired; None where there is none."""
    shapes = shapes.copy()
    for index in np.flatnonzero(
        shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    ):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        shapes[index] = shapely.MultiPolygon(
            [part for part in parts if part.geom_type == "Polygon"]
        )
    shapes[shapely.get_dimensions(shapes) != 2] = None
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def _texts(column: Any) -> NDArray[np.str_]:
    """A field as text, in which the number 1.0 is "1" and an empty value is ""."""

    def text(value: Any) -> str:
        if value is None or value is pd.NA or value != value:
            return UNNAMED
        return f"{value:.10g}" if isinstance(value, int | float) else str(value).strip()

    return np.array([text(value) for value in column.tolist()], str)
