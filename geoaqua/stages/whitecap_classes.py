"""The classes of whitecap models. Their colours are also those of exported masks."""

from geoaqua.core.classes import MapClass

_COLOURS = {
    "sea": "000000",
    "whitecap": "FF2D95",
    "sky": "4DE3FF",
    "obstacle": "B48CFF",
    "glint": "FFD21F",
    "droplet": "8CFF66",
}
CLASSES = tuple(
    MapClass(value=value, name=name, color_hint=colour)
    for value, (name, colour) in enumerate(_COLOURS.items())
)
NAMES = tuple(_COLOURS)
SEA, WHITECAP, SKY, OBSTACLE, GLINT, DROPLET = range(len(CLASSES))
