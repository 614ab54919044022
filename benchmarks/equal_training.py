"""The shipped architecture and the paper's after the same training, scored on real rafts.

usage: python benchmarks/equal_training.py simulated|real

`simulated` is the shipped model's recipe, and needs a GPU. `real` learns from four labelled scenes
that are not scored, in some minutes of a CPU. Both networks see the same samples in the same order.
The paper's encoder starts from ImageNet weights, and ours from random ones. The real imagery is
read from GEOAQUA_DATA.
"""

import sys
from pathlib import Path

import geoaqua
from geoaqua.training.paths import data_folder

WORK = Path(__file__).parent / "work"
RECIPES = {"compact": "train_aquaculture.yaml", "paper": "train_aquaculture_paper.yaml"}
HAIZHOU = data_folder() / "farms/haizhou_rafts"
SETTINGS = {
    "simulated": {"steps": 6000, "reuse": 12},
    "real": {
        "images": [HAIZHOU / f"images/scene{number:02}.png" for number in range(4)],
        **{"labels": HAIZHOU / "masks", "pixel_size": 10, "classes": "raft", "hold_out": 0},
        **{"steps": 800, "batch_size": 8, "crop": 128, "reuse": 1, "averaging": 0.98},
        **{"optimizer": "adamw", "learning_rate": 0.002},
    },
}


def trained(name: str, data: str) -> Path:
    """A model folder. A finished run is not repeated."""
    recipe, folder = Path(__file__).parents[1] / "workflows" / RECIPES[name], WORK / data / name
    if not (folder / "model.json").exists():
        geoaqua.train(recipe, output=folder, **SETTINGS[data])
    return folder


def main(data: str) -> None:
    from accuracy import Mapper, coast, haizhou_test  # Training alone needs no geospatial package.

    models = {name: trained(name, data) for name in RECIPES} | {"shipped": "aquaculture"}
    for name, model in models.items():
        mapper = Mapper(data_folder(), geoaqua.Model.load(model))
        rafts, false = haizhou_test(mapper)["IoU"], coast(mapper)["all"]
        print(f"{name:8} raft IoU {rafts:.3f}; {false:.3f}% of farm-free coast is farm", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
