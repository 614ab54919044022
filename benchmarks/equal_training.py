"""The shipped architecture and the paper's after the same training, scored on real rafts.

usage: python benchmarks/equal_training.py   (it trains for some minutes on a GPU)

Both see the same simulated samples in the same order. The paper's encoder starts from ImageNet
weights, and ours from random ones. The real imagery is read from GEOAQUA_DATA.
"""

from pathlib import Path

import geoaqua
from geoaqua.training.paths import data_folder

WORK = Path(__file__).parent / "work"
RECIPES = {"compact": "train_aquaculture.yaml", "paper": "train_aquaculture_paper.yaml"}
SCHEDULE = {"steps": 6000, "reuse": 12}


def trained(name: str) -> Path:
    """A model folder. A finished run is not repeated."""
    recipe, folder = Path(__file__).parents[1] / "workflows" / RECIPES[name], WORK / name
    if not (folder / "model.json").exists():
        geoaqua.train(recipe, output=folder, **SCHEDULE)
    return folder


def main() -> None:
    from accuracy import Mapper, coast, haizhou_test  # Training alone needs no geospatial package.

    models = {name: trained(name) for name in RECIPES} | {"shipped": "aquaculture"}
    for name, model in models.items():
        mapper = Mapper(data_folder(), geoaqua.Model.load(model))
        rafts, false = haizhou_test(mapper)["IoU"], coast(mapper)["all"]
        print(f"{name:8} raft IoU {rafts:.3f}; {false:.3f}% of farm-free coast is farm", flush=True)


if __name__ == "__main__":
    main()
