"""The same jobs with other tools, each at its best settings: channels-last and all cores, at
batch 1 on a CPU, or in float16 at batch 32 where PEER_DEVICE is cuda.

usage: peers.py TOOL RASTER_OR_FOLDER MODEL_FOLDER OUTPUT_FOLDER

Each writes a class raster and a GeoPackage. It runs in the environment of peers.txt.
"""

import os
import sys
from functools import cache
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
DEVICE = os.environ.get("PEER_DEVICE", "cpu")
BATCH = 1 if DEVICE == "cpu" else 32


@cache
def network_in(folder: Path):
    import torch

    # Written by inputs.py on this machine, so that a peer needs nothing of geoaqua but its layers.
    network = torch.load(folder / "peer_module.pt", weights_only=False)
    is_deep = len(list(network.modules())) > 1
    if DEVICE != "cpu":
        network.forward = _in_half(network.to(DEVICE).forward)
    return network.to(memory_format=torch.channels_last) if is_deep else network


def _in_half(forward):
    import torch

    def halved(windows):
        with torch.autocast(DEVICE, torch.float16):
            return forward(windows.contiguous(memory_format=torch.channels_last)).float()

    return halved


def with_monai(scene: Path, model: Path, output: Path) -> None:
    import torch
    from monai.inferers import SlidingWindowInferer

    with rasterio.open(scene, num_threads="all_cpus") as source:
        image = torch.from_numpy(source.read()).to(DEVICE).float().mul_(SCALE)
    inferer = SlidingWindowInferer((WINDOW, WINDOW), BATCH, overlap=1 - STRIDE / WINDOW)
    inferer.roi_weight_map = torch.from_numpy(WEIGHTS).to(DEVICE)
    with torch.inference_mode():
        logits = inferer(image[None], network_in(model))[0]
    save(logits.max(dim=0).indices.to(torch.uint8).cpu().numpy(), scene, output)


def with_torchgeo(scene: Path, model: Path, output: Path) -> None:
    import torch
    from torchgeo.datasets import RasterDataset
    from torchgeo.samplers import GridGeoSampler

    dataset, network = RasterDataset(str(scene)), network_in(model)
    with rasterio.open(scene) as source:
        (height, width), to_pixel = source.shape, ~source.transform
    sums = torch.zeros(CLASSES, height, width, device=DEVICE)
    weights = torch.from_numpy(WEIGHTS).to(DEVICE)
    queries = list(GridGeoSampler(dataset, WINDOW, STRIDE))
    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH,
        sampler=queries,
        num_workers=0 if DEVICE == "cpu" else os.cpu_count() - 1,
        collate_fn=_images,
        pin_memory=DEVICE != "cpu",
    )
    with torch.inference_mode():
        found = (one for batch in loader for one in network(batch.to(DEVICE) * SCALE) * weights)
        for query, logits in zip(queries, found, strict=True):
            left, top = (round(place) for place in to_pixel * (query[0].start, query[1].stop))
            # Its grid starts at the bottom left, and its last windows reach beyond the scene.
            inside = logits[:, max(-top, 0) : height - top, : width - left]
            sums[:, max(top, 0) : top + WINDOW, left : left + WINDOW] += inside
    save(sums.max(dim=0).indices.to(torch.uint8).cpu().numpy(), scene, output)


def _images(samples: list):
    import torch

    return torch.stack([sample["image"] for sample in samples])


def with_geoai(scene: Path, model: Path, output: Path) -> None:
    from geoai.inference import predict_geotiff
    from geoai.utils import raster_to_vector

    classes = predict_geotiff(
        network_in(model),
        str(scene),
        str(output / "classes.tif"),
        tile_size=WINDOW,
        overlap=WINDOW - STRIDE,
        batch_size=BATCH,
        num_classes=CLASSES,
        output_dtype="uint8",
        output_nodata=255,
        preprocess_fn=lambda window: window * np.float32(SCALE),
        postprocess_fn=lambda logits: logits.argmax(axis=0)[None],
        device=DEVICE,
        verbose=False,
    )
    raster_to_vector(classes, str(output / "farms.gpkg"), min_area=0)


def with_geo_inference(scene: Path, model: Path, output: Path) -> None:
    from geo_inference.geo_inference import GeoInference

    kind = "cpu" if DEVICE == "cpu" else "gpu"
    # Its own polygons are GeoJSON, and slower than rasterio's.
    mapper = GeoInference(str(model / "peer_script.pt"), str(output), device=kind, num_classes=3)
    mask = mapper(str(scene), patch_size=WINDOW, workers=os.cpu_count())
    with_rasterio(output / mask, model, output)


def script(_: Path, model: Path, output: Path) -> None:
    """Makes the TorchScript that geo-inference takes, and hands the file's own integers."""
    import torch

    network = network_in(model)
    whole = torch.nn.ModuleList([network])
    whole.forward = lambda values: network(values.float() * SCALE)
    example = torch.ones(1, 4, WINDOW, WINDOW, dtype=torch.uint16, device=DEVICE)
    with torch.no_grad():
        torch.jit.trace(whole, example, check_trace=False).save(model / "peer_script.pt")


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
    "script": script,
}

if __name__ == "__main__":
    raster, model, output = map(Path, sys.argv[2:])
    for one in sorted(raster.iterdir()) if raster.is_dir() else [raster]:
        (folder := output / one.stem if raster.is_dir() else output).mkdir(parents=True)
        TOOLS[sys.argv[1]](one, model, folder)
