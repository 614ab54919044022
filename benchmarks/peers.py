"""The same jobs with other tools, each at its best CPU settings: batch 1, channels-last, all cores.

usage: peers.py TOOL RASTER MODEL_FOLDER OUTPUT_FOLDER

Each writes a class raster and a GeoPackage. It runs in the environment of peers.txt.
"""

import os
import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from rasterio.features import shapes
from shapely.geometry import shape

WINDOW, STRIDE, CLASSES, SCALE = 512, 256, 3, 1e-4
# geoaqua's blending curve, for the tools that take one.
TAPER = np.sin(np.pi * (np.arange(WINDOW, dtype=np.float32) + 0.5) / WINDOW) ** 2
WEIGHTS = np.outer(TAPER, TAPER)


def network_in(folder: Path):
    import torch

    # Written by inputs.py on this machine, so that a peer needs nothing of geoaqua but its layers.
    network = torch.load(folder / "peer_module.pt", weights_only=False)
    is_deep = len(list(network.modules())) > 1
    return network.to(memory_format=torch.channels_last) if is_deep else network


def with_monai(scene: Path, model: Path, output: Path) -> None:
    import torch
    from monai.inferers import SlidingWindowInferer

    with rasterio.open(scene, num_threads="all_cpus") as source:
        image = torch.from_numpy(source.read(out_dtype="float32")).mul_(SCALE)
    inferer = SlidingWindowInferer((WINDOW, WINDOW), sw_batch_size=1, overlap=1 - STRIDE / WINDOW)
    inferer.roi_weight_map = torch.from_numpy(WEIGHTS)
    with torch.inference_mode():
        logits = inferer(image[None], network_in(model))[0]
    save(logits.max(dim=0).indices.to(torch.uint8).numpy(), scene, output)


def with_torchgeo(scene: Path, model: Path, output: Path) -> None:
    import torch
    from torchgeo.datasets import RasterDataset
    from torchgeo.samplers import GridGeoSampler

    dataset, network = RasterDataset(str(scene)), network_in(model)
    with rasterio.open(scene) as source:
        (height, width), to_pixel = source.shape, ~source.transform
    sums, weights = torch.zeros(CLASSES, height, width), torch.from_numpy(WEIGHTS)
    with torch.inference_mode():
        for query in GridGeoSampler(dataset, WINDOW, STRIDE):
            sample = dataset[query]
            left, top = (round(place) for place in to_pixel * (query[0].start, query[1].stop))
            logits = network(sample["image"][None] * SCALE)[0] * weights
            # Its grid starts at the bottom left, and its last windows reach beyond the scene.
            inside = logits[:, max(-top, 0) : height - top, : width - left]
            sums[:, max(top, 0) : top + WINDOW, left : left + WINDOW] += inside
    save(sums.max(dim=0).indices.to(torch.uint8).numpy(), scene, output)


def with_geoai(scene: Path, model: Path, output: Path) -> None:
    from geoai.inference import predict_geotiff
    from geoai.utils import raster_to_vector

    classes = predict_geotiff(
        network_in(model),
        str(scene),
        str(output / "classes.tif"),
        tile_size=WINDOW,
        overlap=WINDOW - STRIDE,
        batch_size=1,
        num_classes=CLASSES,
        output_dtype="uint8",
        output_nodata=255,
        preprocess_fn=lambda window: window * np.float32(SCALE),
        postprocess_fn=lambda logits: logits.argmax(axis=0)[None],
        device="cpu",
        verbose=False,
    )
    raster_to_vector(classes, str(output / "farms.gpkg"), min_area=0)


def with_geo_inference(scene: Path, model: Path, output: Path) -> None:
    from geo_inference.geo_inference import GeoInference

    # Its own polygons are GeoJSON, and slower than rasterio's.
    mapper = GeoInference(str(model / "peer_script.pt"), str(output), device="cpu", num_classes=3)
    mask = mapper(str(scene), patch_size=WINDOW, workers=os.cpu_count())
    with_rasterio(output / mask, model, output)


def with_rasterio(raster: Path, _: Path, output: Path) -> None:
    """Polygons alone, from a class raster."""
    with rasterio.open(raster, num_threads="all_cpus") as source:
        save_polygons(source.read(1), source, output)


def save(classes: np.ndarray, scene: Path, output: Path) -> None:
    with rasterio.open(scene) as source:
        layout = {key: source.meta[key] for key in ("height", "width", "crs", "transform")}
        layout |= {"count": 1, "dtype": "uint8", "compress": "deflate", "num_threads": "all_cpus"}
        with rasterio.open(output / "classes.tif", "w", "COG", **layout) as raster:
            raster.write(classes, 1)
        save_polygons(classes, source, output)


def save_polygons(classes: np.ndarray, source, output: Path) -> None:
    values, outlines = [], []
    is_farm = (classes > 0) & (classes < CLASSES)
    for outline, value in shapes(classes, mask=is_farm, transform=source.transform):
        values.append(int(value))
        outlines.append(shape(outline))
    farms = geopandas.GeoDataFrame({"class": values}, geometry=outlines, crs=source.crs)
    farms["area_m2"] = farms.area
    farms.to_file(output / "farms.gpkg", use_arrow=True)


TOOLS = {
    "MONAI": with_monai,
    "torchgeo": with_torchgeo,
    "geoai": with_geoai,
    "geo-inference": with_geo_inference,
    "rasterio": with_rasterio,
}

if __name__ == "__main__":
    raster, model, output = map(Path, sys.argv[2:])
    output.mkdir(parents=True)
    TOOLS[sys.argv[1]](raster, model, output)
