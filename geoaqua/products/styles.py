"""QGIS styles, written without QGIS."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from geoaqua.core.classes import CLOUD, MapClass

CLOUD_COLOUR = (200, 200, 200)
GUIDE_COLOUR = (255, 140, 0)

Colour = tuple[int, int, int]


def qgis_style(classes: Sequence[MapClass]) -> str:
    """A style with a legend entry for each class but the first, which is the background.

    It serves polygons and rasters alike, since `NAME.qml` styles both `NAME.shp` and `NAME.tif`.
    """
    return _shared_style(tuple(classes[1:]))


def legend_style(
    shown: Sequence[MapClass], field: str = "class", *, has_cloud: bool = True, opacity: float = 1
) -> str:
    """Polygons by the names in `field`, or a raster by its values."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    _add_polygon_renderer(root, shown, field)
    _add_raster_renderer(root, shown, has_cloud, opacity)
    return tostring(root, encoding="unicode")


_shared_style = lru_cache(legend_style)  # Hundreds of scenes share a few.


def frame_style(classes: Sequence[MapClass] = (), symbol: str = "fill") -> str:
    """Polygons by class, or else plain outlines or markers, shown from `time` until `until`."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Temporal")
    if classes:
        _add_polygon_renderer(root, classes[1:], "class")
    else:
        _add_plain_renderer(root, GUIDE_COLOUR, symbol)
    SubElement(
        root, "temporal", enabled="1", mode="2", limitMode="1", startField="time", endField="until"
    )
    return tostring(root, encoding="unicode")


def outline_style(colour: Colour, label_field: str | None = None, symbol: str = "fill") -> str:
    """Bold outlines with nothing inside, or small dots."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Labeling")
    _add_plain_renderer(
        root, colour, symbol, outline_width="0.5" if symbol == "fill" else "0", size="1"
    )
    if label_field:
        root.set("labelsEnabled", "1")
        settings = SubElement(SubElement(root, "labeling", type="simple"), "settings")
        text = SubElement(
            settings, "text-style", fieldName=label_field, fontSize="12", textColor="20,30,40,255"
        )
        text.attrib |= {"textOpacity": "1", "fontWeight": "75", "namedStyle": "Bold"}
        halo = {"bufferDraw": "1", "bufferSize": "1", "bufferSizeUnits": "MM"}
        SubElement(text, "text-buffer", halo, bufferColor="255,255,255,255", bufferOpacity="0.9")
        SubElement(settings, "placement", placement="0", centroidInside="1")
        SubElement(settings, "rendering", drawLabels="1", obstacle="0")
    return tostring(root, encoding="unicode")


def colour_style(bands: Sequence[int] = (1, 2, 3), white: int = 255) -> str:
    """Imagery from the bands for red, green and blue, with 0 as black."""
    root = Element("qgis")
    pipe = SubElement(root, "pipe")
    renderer = SubElement(
        pipe, "rasterrenderer", type="multibandcolor", opacity="1", alphaBand="-1"
    )
    for colour, band in zip(("red", "green", "blue"), bands, strict=True):
        renderer.set(f"{colour}Band", str(band))
        stretch = SubElement(renderer, f"{colour}ContrastEnhancement")
        settings = {"minValue": 0, "maxValue": white, "algorithm": "StretchToMinimumMaximum"}
        for tag, value in settings.items():
            SubElement(stretch, tag).text = str(value)
    return tostring(root, encoding="unicode")


def during(style: str, span: tuple[datetime, datetime] | None) -> str:
    """A raster's style that the time slider shows only within `span`, in UTC."""
    if span is None:
        return style
    root = fromstring(style)
    temporal = SubElement(root, "temporal", enabled="1", mode="0", fetchMode="0")
    fixed = SubElement(temporal, "fixedRange")
    for tag, moment in zip(("start", "end"), span, strict=True):
        SubElement(fixed, tag).text = qgis_time(moment)
    return tostring(root, encoding="unicode")


def qgis_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds") + "Z"


def _add_polygon_renderer(root: Element, shown: Sequence[MapClass], field: str) -> None:
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=field)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for number, entry in enumerate(shown):
        SubElement(
            categories,
            "category",
            value=entry.name,
            label=entry.name,
            symbol=str(number),
            render="true",
        )
        # The imagery shows through the fill, and the outline keeps one-pixel farms visible.
        _add_symbol(symbols, str(number), entry.rgb, 140)
    SubElement(root, "layerGeometryType").text = "2"


def _add_plain_renderer(root: Element, rgb: Colour, kind: str, **settings: str) -> None:
    symbols = SubElement(SubElement(root, "renderer-v2", type="singleSymbol"), "symbols")
    _add_symbol(symbols, "0", rgb, 255 * (kind == "marker"), kind, **settings)


def _add_symbol(
    symbols: Element, name: str, rgb: Colour, alpha: int, kind: str = "fill", **others: str
) -> None:
    symbol = SubElement(symbols, "symbol", type=kind, name=name, alpha="1")
    layer = SubElement(symbol, "layer", {"class": f"Simple{kind.title()}", "enabled": "1"})
    options = SubElement(layer, "Option", type="Map")
    colour = ",".join(map(str, rgb))
    settings = {
        "color": f"{colour},{alpha}",
        "style": "solid",
        "outline_color": f"{colour},255",
        "outline_style": "solid",
        "outline_width": "0.15",
        "outline_width_unit": "MM",
    }
    for key, value in (settings | others).items():
        SubElement(options, "Option", type="QString", name=key, value=value)


def _add_raster_renderer(
    root: Element, shown: Sequence[MapClass], has_cloud: bool, opacity: float
) -> None:
    """Names the classes and hides the background, neither of which a TIFF's palette can do."""
    renderer = SubElement(
        SubElement(root, "pipe"), "rasterrenderer", type="paletted", band="1", opacity=str(opacity)
    )
    palette = SubElement(renderer, "colorPalette")
    entries = [(entry.value, entry.name, entry.rgb, 255) for entry in shown]
    for value, name, rgb, alpha in entries + [(CLOUD, "cloud", CLOUD_COLOUR, 160)] * has_cloud:
        colour = f"#{bytes(rgb).hex()}"
        SubElement(
            palette, "paletteEntry", value=str(value), label=name, color=colour, alpha=str(alpha)
        )
