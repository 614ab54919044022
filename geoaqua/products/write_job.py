"""Which of a result's files are there already, and which are still to be made."""

from collections.abc import Sequence
from pathlib import Path

from geoaqua.core.blocks import token
from geoaqua.core.errors import InputError, OutputError
from geoaqua.products.assembly import RASTERS
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.preview import PREVIEW_ENDING, Preview
from geoaqua.products.result import Result
from geoaqua.products.saved_blocks import Contents
from geoaqua.products.vector_files import WRITERS, geopackage_layers
from geoaqua.sources.versions import VERSION_ATTR, has_changed

_OUTDATED = "from an earlier version of the input"


def check_model_names(names: Sequence[str]) -> None:
    models = [name.lower() for name in names]
    if len(set(models)) < len(models):
        raise InputError("two models have the same name, which their files need. Rename one.")
    if reserved := [
        name for name in models if name.startswith(("gpkg", "sqlite_", "rtree_", "layer_styles"))
    ]:
        raise InputError(
            f"model {reserved[0]}: GeoPackage reserves that name. Change its mlm:name."
        )


def check_results(parts: list[Result], kinds: list[str]) -> None:
    check_model_names([part.legend.model for part in parts])
    for part in parts:
        if "geojson" in kinds and not part.legend.grid.is_on_earth:
            raise InputError(
                f"{part.legend.scene}: GeoJSON holds longitude and latitude, and this image has "
                "no CRS. Choose another --format."
            )
        if "probability" in kinds and part.probability is None:
            raise InputError(f"{part.legend.scene}: this result has no probabilities to write.")


class WriteJob:
    """The files of one result that are still to be made."""

    def __init__(
        self,
        result: Result,
        kinds: list[str],
        min_area: float,
        output: OutputFolder,
        overwrite: bool,
    ) -> None:
        self.result, self.min_area = result, min_area
        legend = result.legend
        # Dask's name for an array covers the input, the model and every setting on the way.
        self._identity = result.classes.name, legend.grid.transform[:6], str(legend.grid.crs)
        self.version = result.attrs.get(VERSION_ATTR)
        earlier = output.provenance["results"].get(legend.model, {}).get("input", {})
        self._is_new_input = has_changed(earlier.get(VERSION_ATTR), self.version)
        self.wanted: dict[str, str] = {}
        self.kept: list[Path] = []
        self.replaced: set[str] = set()
        self.preview: Preview | None = None
        if overwrite:  # The model's other files would otherwise be left showing the old result.
            others = [*RASTERS, *WRITERS] if "classes" in kinds else list(WRITERS)
            names = {kind: self._file_name(kind) for kind in others if kind not in kinds}
            kinds = kinds + [
                kind
                for kind, name in names.items()
                if output.recorded_key(legend.model, name) and (output.folder / name).exists()
            ]
            check_results([result], kinds)
        for kind in kinds:
            path = output.folder / self._file_name(kind)
            exists = (
                legend.model.lower() in geopackage_layers(path) if kind == "gpkg" else path.exists()
            )
            if exists and overwrite:
                self.replaced.add(path.name)
            elif exists and self._recorded_key(output, path.name) == self.key(kind):
                self.kept.append(path)
                continue
            elif exists:
                raise OutputError(
                    f"{path}: exists, and this input, model and settings did not make it. "
                    "Replace it with --overwrite, or choose another folder with -o."
                )
            self.wanted[kind] = path.name

    def add_preview(self, preview: Preview, output: OutputFolder, overwrite: bool) -> None:
        """A scene's models share one, which stays as long as its imagery does."""
        file = self.result.legend.scene + PREVIEW_ENDING
        recorded = self._recorded_key(output, file)
        if (output.folder / file).exists():
            if not overwrite and not (self.wanted and recorded not in (None, preview.key)):
                return
            self.replaced.add(file)
        self.preview, self.wanted["preview"] = preview, file

    def _recorded_key(self, output: OutputFolder, file: str) -> str | None:
        key = output.recorded_key(self.result.legend.model, file)
        return key and (_OUTDATED if self._is_new_input else key)

    def mark_outdated(self, output: OutputFolder) -> None:
        """Files that stay from an earlier version of the input must not pass for this one's."""
        if self._is_new_input:
            products = output.provenance["results"][self.result.legend.model]["products"]
            products.update(dict.fromkeys(products, _OUTDATED))

    def key(self, kind: str) -> str:
        if self.preview and kind == "preview":
            return self.preview.key
        return token(self._identity, None if kind in RASTERS else self.min_area)

    @property
    def contents(self) -> Contents:
        classes, probability = (kind in self.wanted for kind in RASTERS)
        return Contents(classes, probability, bool(self.wanted.keys() & WRITERS), self.min_area)

    def _file_name(self, kind: str) -> str:
        return file_name(self.result.legend.scene, self.result.legend.model, kind)


def file_name(scene: str, model: str, kind: str) -> str:
    ending = {"classes": ".tif", "probability": "_probability.tif"}.get(kind, f".{kind}")
    return f"{scene}.gpkg" if kind == "gpkg" else f"{scene}_{model}{ending}"
