"""The shipped architecture and the paper's after the same short training, scored on real rafts.

usage: python benchmarks/equal_training.py

Both see the same simulated samples in the same order. The paper's encoder starts from ImageNet
weights, and ours from random ones. The real imagery is read from GEOAQUA_DATA.
"""

from pathlib import Path

from accuracy import Mapper, coast, haizhou_test
from inputs import WORK

import geoaqua
from geoaqua.training.paths import data_folder

RECIPES = {"compact": "train_aquaculture.yaml", "paper": "train_aquaculture_paper.yaml"}
SCHEDULE = {
    "steps": 800,
    "batch_size": 8,
    "crop": 128,
    "reuse": 2,
    "optimizer": "adamw",
    "learning_rate": 0.002,
    "averaging": 0.98,
    "precision": "bfloat16",
    "cuda_graph": False,
}


def trained(name: str) -> Path:
    """A model folder. A finished run is not repeated."""
    recipe, folder = Path(__file__).parents[1] / "workflows" / RECIPES[name], WORK / name
    if not (folder / "model.json").exists():
        geoaqua.train(recipe, output=folder, **SCHEDULE)
    return folder


def main() -> None:
    models = {name: trained(name) for name in RECIPES} | {"shipped": "aquaculture"}
    for name, model in models.items():
        mapper = Mapper(data_folder(), geoaqua.Model.load(model))
        rafts, false = haizhou_test(mapper)["IoU"], coast(mapper)["all"]
        print(f"{name:8} raft IoU {rafts:.3f}; {false:.3f}% of farm-free coast is farm", flush=True)


if __name__ == "__main__":
    main()
