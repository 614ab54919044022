"""The options for reading any kind of input."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from geoaqua.core.bands import band_name
from geoaqua.core.blocks import Span
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.sources.aoi import Area
from geoaqua.sources.naming import split_names


@dataclass(frozen=True)
class Reading:
    """See `open_scene`."""

    bands: str | Sequence[str] | None = None
    scale: float | None = None
    offset: float | None = None
    pixel_size: float | None = None
    clouds: bool = True
    # Of a product's many files only these are opened, if it has them and `bands` does not choose.
    wanted: Collection[str] = ()
    area: Area | None = None
    # The folder that the input lay in when its results were begun, and the one that it is in now.
    moved: tuple[str, str] = ("", "")

    def first_address(self, file: str) -> str:
        """What identifies one of the input's files, wherever it has gone."""
        return file.replace(self.moved[1], self.moved[0], 1)

    def focus(self, grid: Grid, source: str) -> tuple[Span, Span] | None:
        return self.area.window(grid, source) if self.area else None

    def choose(self, available: Iterable[str], source: str) -> list[str]:
        """The bands to open of an input that names its own."""
        names = list(available)
        if self.bands is None:
            chosen = [name for name in dict.fromkeys(self.wanted) if name in names]
            # Short of a wanted band, another may have to stand in for it.
            return chosen if chosen and len(chosen) == len(set(self.wanted)) else names
        chosen = [band_name(name) for name in split_names(self.bands) if name != "-"]
        if not chosen or not set(chosen) <= set(names):
            raise InputError(
                f"{source}: its bands are named, so --bands chooses among {','.join(names)}."
            )
        return chosen
