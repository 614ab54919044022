"""Small generated files under the names that the manual's commands use."""

import shutil
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
from PIL import Image

import geoaqua
from geoaqua.workflow import samples
from tests.footage import LENS, PLACED, write_camera
from tests.products_on_disk import write_tile
from tests.ripples import write_textures

BAY = 256  # pixels a side
CHECKOUT = Path(__file__).parents[1]


class StandIns:
    """Makes each file once, when it is first asked for."""

    def __init__(self, folder):
        self._folder = folder

    def __getitem__(self, name):
        path = self._folder / name
        if not path.exists():
            MAKERS[name](path, self)
        return path

    def copy(self, name, folder):
        source = self[name]
        for part in self._folder.glob(f"{source.stem}.*") if source.suffix == ".shp" else [source]:
            (shutil.copytree if part.is_dir() else shutil.copy2)(part, folder / part.name)


def _bay(**settings):
    return lambda path, _: samples.write_bay(path, size=BAY, **settings)


def _same_as(name, part=""):
    return lambda path, files: shutil.copy(files[name] / part, path)


def _scenes(path, files):
    path.mkdir()
    shutil.copy(files["bay_2024.tif"], path)


def _run_of(scene):
    return lambda path, files: geoaqua.write(geoaqua.predict(files[scene]), path)


def _zones(path, files):
    geopandas.read_file(files["zones.geojson"]).to_file(path)


def _tiles(path, files):
    """Two dates of Sentinel-2 bands with their STAC items."""
    with rasterio.open(files["bay.tif"]) as bay:
        for day in (1, 11):
            place = {"crs": bay.crs, "transform": bay.transform}
            write_tile(path / f"day{day}", bay.read(), time=f"2021-02-{day:02}T02:40:00Z", **place)


def _zipped_product(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for band in (files["downloads"] / "day1").glob("*.tif"):
            archive.write(band, f"{path.stem}/{band.name}")


def _photos(path, files):
    """Photos from a drone, with the tags that DJI writes."""
    path.mkdir()
    sea = Image.open(files["frame.jpg"])
    for number in range(2):
        exif = Image.Exif()
        exif[0x010F], exif[0x0132] = "DJI", f"2024:02:14 01:00:0{number}"
        exif.get_ifd(0x8769)[0xA405] = 24
        exif.get_ifd(0x8825).update({1: "N", 2: (26, 9, number), 3: "E", 4: (147, 2, 0)})
        angles = {"GimbalPitchDegree": -90, "GimbalYawDegree": 0, "GimbalRollDegree": 0}
        tags = " ".join(
            f'drone-dji:{k}="{v}"' for k, v in (angles | {"RelativeAltitude": 50}).items()
        )
        xmp = f"<x:xmpmeta><rdf:Description {tags}/></x:xmpmeta>".encode()
        sea.resize((320, 180)).save(path / f"DJI_000{number}.JPG", exif=exif, xmp=xmp)


def _frame(path, files):
    with rasterio.open(files["orthomosaic.tif"]) as sea:
        Image.fromarray(sea.read().transpose(1, 2, 0)).resize((1920, 1080)).save(path)


def _labelled_frames(path, files):
    for kind in ("images", "masks"):
        (path / kind).mkdir(parents=True)
    with rasterio.open(files["orthomosaic.tif"]) as sea:
        colours = sea.read().transpose(1, 2, 0)
    for number, part in enumerate(np.split(colours[:, :256], 2)):
        Image.fromarray(part).save(path / f"images/{number}.png")
        Image.fromarray((part[..., 0] > 200).view(np.uint8)).save(path / f"masks/{number}.png")


def _points(path, _):
    camera = geoaqua.Camera(**PLACED | {"crs": "EPSG:28992", "position": [80_000, 455_000, 20]})
    pixels = np.array([[20, 30], [300, 40], [280, 220], [40, 200], [160, 120]], float)
    table = np.column_stack([pixels, camera.to_ground(pixels, 0)])
    pd.DataFrame(table, columns=list("uvxyz")).to_csv(path, index=False)


def _renamed(shipped):
    def make(path, _):
        shutil.copytree(CHECKOUT / "geoaqua/models/shipped" / shipped, path)
        card = path / "model.json"
        card.write_text(card.read_text().replace(f'name": "{shipped}"', f'name": "{path.name}"', 1))

    return make


def _recipe(path, files):
    images, labels = (files[name].as_posix() for name in ("scenes", "farms.gpkg"))
    path.write_text(f"data: [{{images: '{images}', labels: '{labels}'}}]")


def _from_checkout(path, _):
    source = CHECKOUT / path.name
    (shutil.copytree if source.is_dir() else shutil.copy)(source, path)


MAKERS = {
    "bay.tif": _bay(),
    "bay_2021.tif": _bay(acquired="2021-02-01", cleared=(0, 0.5, 1, 1)),
    **dict.fromkeys(["scene.tif", "new.tif", "bay_2024.tif"], _same_as("bay.tif")),
    "scenes": _scenes,
    "farms.gpkg": lambda path, _: samples.write_bay(path.with_name("x.tif"), size=BAY, labels=path),
    "zones.geojson": lambda path, _: samples.write_zones(path, size=BAY),
    **dict.fromkeys(["districts.gpkg", "bay.gpkg", "licences.shp"], _zones),
    "out": _run_of("bay.tif"),
    "2021": _run_of("bay_2021.tif"),
    "2024": _run_of("bay_2024.tif"),
    "downloads": _tiles,
    "S2A_MSIL2A_20240407T100551_N0510_R022_T30NZM_20240407T174137.zip": _zipped_product,
    "voyage": lambda path, _: samples.write_cruise(path, frames=3),
    **dict.fromkeys(["bow.mp4", "cruise.mp4"], _same_as("voyage", "simulated_cruise.mp4")),
    "bow.yaml": _same_as("voyage", "simulated_camera.yaml"),
    "nav.csv": _same_as("voyage", "simulated_track.csv"),
    "wind.csv": _same_as("voyage", "simulated_wind.csv"),
    "orthomosaic.tif": lambda path, _: samples.write_orthomosaic(path, size=512),
    "frame.jpg": _frame,
    "flight": _photos,
    "labels": _labelled_frames,
    "points.csv": _points,
    "lens.yaml": lambda path, _: write_camera(path, **LENS),
    "camera.yaml": lambda path, _: write_camera(path, **PLACED),
    "my-coast": _renamed("aquaculture"),
    "my-ship": _renamed("whitecap"),
    "my-sea": _renamed("seastate"),
    "forces": lambda path, _: write_textures(path, ["2", "4"], frames=1),
    "recipe.yaml": _recipe,
    **dict.fromkeys(["workflows", "data_catalog.yaml"], _from_checkout),
}
