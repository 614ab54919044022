"""A QGIS project file, written without QGIS."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import pyproj

from geoaqua.core.blocks import token
from geoaqua.products.styles import qgis_time

Bounds = tuple[float, float, float, float]

# The parts of a style that a project's layer takes over.
_STYLE_PARTS = ("renderer-v2", "labeling", "layerOpacity", "blendMode", "temporal", "pipe")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ANIMATED = "1"  # in QGIS's list of navigation modes
_OPEN_LEGENDS = 3  # of a group


@dataclass(frozen=True)
class ProjectLayer:
    title: str
    source: str  # relative to the project
    crs: pyproj.CRS | None
    style: str
    geometry: str | None = None  # Polygon or Point; None for a raster
    is_visible: bool = True


@dataclass(frozen=True)
class Group:
    title: str
    members: list["ProjectLayer | Group"] = field(default_factory=list)
    is_visible: bool = True


@dataclass(frozen=True)
class Slider:
    """The time slider, in UTC."""

    start: datetime
    end: datetime
    step_seconds: float


def project_file(
    title: str,
    groups: Sequence[Group],
    crs: pyproj.CRS | None,
    view: Bounds | None,
    slider: Slider | None,
) -> bytes:
    """The content of a .qgz. Groups come from the top of the map down."""
    root = Element("qgis", version="3.22.0", projectname=title)
    SubElement(root, "title").text = title
    SubElement(root, "projectCrs").append(_crs_element(crs))
    tree, layers = SubElement(root, "layer-tree-group"), SubElement(root, "projectlayers")
    for group in groups:
        _add_node(tree, layers, group, is_expanded=True)
    if view:
        _add_view(root, crs, view)

    properties = SubElement(root, "properties")
    _add_properties(properties, "Paths", Absolute=("bool", "false"))
    _add_properties(properties, "SpatialRefSys", ProjectionsEnabled=("int", "1"))
    units = {"DistanceUnits": ("QString", "meters"), "AreaUnits": ("QString", "ha")}
    _add_properties(properties, "Measurement", **units)
    if crs and crs.geodetic_crs:
        _add_properties(properties, "Measure", Ellipsoid=("QString", "EPSG:7030"))
    if slider:
        _add_slider(root, properties, slider)

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
        # With no date in the archive, the same project is the same bytes.
        entry = zipfile.ZipInfo("project.qgs")
        entry.external_attr = 0o644 << 16
        archive.writestr(entry, text, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _add_node(
    parent: Element, layers: Element, node: ProjectLayer | Group, *, is_expanded: bool
) -> None:
    state = {
        "name": node.title,
        "checked": "Qt::Checked" if node.is_visible else "Qt::Unchecked",
        "expanded": str(int(is_expanded)),
    }
    if isinstance(node, Group):
        if node.members:
            group = SubElement(parent, "layer-tree-group", state)
            for position, member in enumerate(node.members):
                is_open = isinstance(member, ProjectLayer) and (position < _OPEN_LEGENDS)
                _add_node(group, layers, member, is_expanded=is_open)
        return
    identity, provider = (
        f"layer_{token(node.source, node.title)}",
        "ogr" if node.geometry else "gdal",
    )
    source = f"./{node.source}"
    SubElement(parent, "layer-tree-layer", state, id=identity, source=source, providerKey=provider)
    layer = SubElement(layers, "maplayer", type="vector" if node.geometry else "raster")
    if node.geometry:
        layer.set("geometry", node.geometry)
    for tag, text in (("id", identity), ("datasource", source), ("layername", node.title)):
        SubElement(layer, tag).text = text
    SubElement(layer, "srs").append(_crs_element(node.crs))
    SubElement(layer, "provider", encoding="UTF-8").text = provider
    style = fromstring(node.style)
    layer.set("labelsEnabled", style.get("labelsEnabled", "0"))
    unused = "pipe" if node.geometry else "renderer-v2"
    layer.extend(part for part in style if part.tag in _STYLE_PARTS and part.tag != unused)


def _add_view(root: Element, crs: pyproj.CRS | None, view: Bounds) -> None:
    corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(str, view), strict=True))
    canvas = SubElement(root, "mapcanvas", name="theMapCanvas")
    extent = SubElement(canvas, "extent")
    for tag, text in corners.items():
        SubElement(extent, tag).text = text
    SubElement(canvas, "destinationsrs").append(_crs_element(crs))
    settings = SubElement(root, "ProjectViewSettings")
    SubElement(settings, "DefaultViewExtent", corners).append(_crs_element(crs))


def _add_slider(root: Element, properties: Element, slider: Slider) -> None:
    start, end = qgis_time(slider.start), qgis_time(slider.end)
    settings = SubElement(
        root, "ProjectTimeSettings", timeStep=str(slider.step_seconds), timeStepUnit="s"
    )
    settings.set("frameRate", "2")
    span = SubElement(settings, "TemporalRange")
    SubElement(span, "start").text, SubElement(span, "end").text = start, end
    _add_properties(
        properties,
        "TemporalControllerWidget",
        NavigationMode=("int", _ANIMATED),
        StartDateTime=("QString", start),
        EndDateTime=("QString", end),
    )


def _add_properties(properties: Element, scope: str, **entries: tuple[str, str]) -> None:
    section = SubElement(properties, scope)
    for key, (kind, text) in entries.items():
        SubElement(section, key, type=kind).text = text


@lru_cache(maxsize=256)
def _crs_element(crs: pyproj.CRS | None) -> Element:
    element = Element("spatialrefsys")
    if crs:
        SubElement(element, "wkt").text = crs.to_wkt()
        if code := crs.to_json_dict().get("id"):
            SubElement(element, "authid").text = f"{code['authority']}:{code['code']}"
    return element
