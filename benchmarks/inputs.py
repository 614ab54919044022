"""Generated scenes and untrained models for timing. Nothing here says anything about accuracy."""

import math
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.shutil
import segmentation_models_pytorch as smp
import torch
from affine import Affine

import geoaqua
from geoaqua.training.simulation.scene import demo_scene

WORK = Path(__file__).parent / "work"
BANDS = ["red", "green", "blue", "nir"]
CLASSES = ["background", "cage", "raft"]
PLACE = {"crs": "EPSG:32650", "transform": Affine(10, 0, 400_000, 0, -10, 3_000_000)}


def scene(height: int, width: int, *, striped: bool = False, watery: bool = False) -> Path:
    """Simulated bays side by side, as a compressed Sentinel-2 stack; `watery` has little land."""
    path = WORK / f"bays_{width}x{height}{'_striped' * striped}{'_watery' * watery}.tif"
    if path.exists():
        return path
    WORK.mkdir(exist_ok=True)
    bays = [demo_scene(1400 if watery else 1024, seed)[0][:, -1024:, -1024:] for seed in range(5)]
    bays = [(bay * 1e4).clip(1, 65534).astype("uint16") for bay in bays]
    layout = {} if striped else {"tiled": True, "blockxsize": 512, "blockysize": 512}
    draft = path.with_suffix(".partial")
    with rasterio.open(
        draft,
        "w",
        driver="GTiff",
        height=height,
        width=width,
        count=4,
        dtype="uint16",
        nodata=0,
        compress="deflate",
        predictor=2,
        zlevel=1,
        bigtiff="if_safer",
        num_threads="all_cpus",
        **PLACE,
        **layout,
    ) as raster:
        raster.descriptions = BANDS
        raster.scales = [1e-4] * 4
        for row, top in enumerate(range(0, height, 1024)):
            strip = np.dstack([bays[(2 * row + i) % 5] for i in range(-(-width // 1024))])
            bottom = min(top + 1024, height)
            raster.write(strip[:, : bottom - top, :width], window=((top, bottom), (0, width)))
    return draft.replace(path)


def cog_tile() -> Path:
    """The watery tile as a COG, with overviews."""
    path = WORK / "watery_cog.tif"
    if not path.exists():
        options = {"compress": "deflate", "predictor": 2, "level": 1, "num_threads": "all_cpus"}
        draft = path.with_suffix(".partial")
        rasterio.shutil.copy(scene(10980, 10980, watery=True), draft, driver="COG", **options)
        draft.replace(path)
    return path


def unet() -> torch.nn.Module:
    return smp.Unet("tu-efficientnet_b0", encoder_weights=None, in_channels=4, classes=3)


def pixelwise() -> torch.nn.Module:
    return torch.nn.Conv2d(4, 3, 1)


def model(name: str) -> Path:
    """A model folder."""
    folder = WORK / name
    if not folder.exists():
        torch.manual_seed(0)
        network = {"unet": unet, "pixelwise": pixelwise}[name]()
        _calibrate(network)
        geoaqua.Model.from_torch(network, name=name, bands=BANDS, classes=CLASSES).save(folder)
        torch.save(network.eval(), folder / "peer_module.pt")
    return folder


def for_peers(folder: Path) -> Path:
    """A model folder that also holds its network as the peers take one."""
    if not (folder / "peer_module.pt").exists():
        torch.save(geoaqua.Model.load(folder).network(), folder / "peer_module.pt")
    return folder


def farms(side: int = 10980, count: int = 500_000) -> Path:
    """A class raster of so many separate farms: turned rectangles of 2 to 11 pixels a side."""
    path = WORK / f"farms_{count}.tif"
    if path.exists():
        return path
    rng, classes = np.random.default_rng(0), np.zeros((side, side), np.uint8)
    across = math.isqrt(count - 1) + 1
    centres = (np.column_stack(np.divmod(np.arange(count), across)) + 0.5) * side / across
    sizes, angles = rng.uniform((4, 2), (11, 5), (count, 2)), rng.uniform(0, 180, count)
    for number, box in enumerate(
        zip(centres.tolist(), sizes.tolist(), angles.tolist(), strict=True)
    ):
        cv2.fillConvexPoly(classes, cv2.boxPoints(box).round().astype(np.int32), 1 + number % 2)
    layout = {"height": side, "width": side, "count": 1, "dtype": "uint8", "compress": "deflate"}
    with rasterio.open(path, "w", "COG", **layout, **PLACE) as raster:
        raster.write(classes, 1)
    return path


@torch.no_grad()
def _calibrate(network: torch.nn.Module) -> None:
    """Makes random weights call a twentieth of a bay each kind of farm, so there are polygons."""
    bay = torch.from_numpy(demo_scene(1024)[0])
    windows = bay.unfold(1, 512, 512).unfold(2, 512, 512).flatten(1, 2).transpose(0, 1)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network.train()(windows)
    logits = network.eval()(windows).transpose(0, 1).flatten(1)
    head = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
    head.bias -= (logits - logits[0]).quantile(0.95, dim=1)
