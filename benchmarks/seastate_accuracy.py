"""The accuracy of sea-state models, from the tables that `geoaqua frames` writes.

    python benchmarks/seastate_accuracy.py folds     the shipped recipe, on buoys it has not seen
    python benchmarks/seastate_accuracy.py paper     MUSeNet and its variants, on the first fold
    python benchmarks/seastate_accuracy.py others    the shipped weights, on other years and cameras

Trained models stay in --work, so a second run only scores.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import geoaqua
from geoaqua.training.buoys import FOLDS, Strip, read_strips
from geoaqua.training.paths import data_folder
from geoaqua.training.sea_state.scores import ClassScores

WORKFLOWS = Path(__file__).parents[1] / "workflows"
VARIANTS = [f"{kind}_{n}" for kind in ("googlenet", "model") for n in (1, 2, 3)]
VARIANTS += ["musenet", "timm"]
PAPER_FOLD = 0
COMMONEST = 5  # in the training strips of every fold
HEADER = (
    "| {} | Count | Unanswered | Exact | Within one force | Mean error | Bias |\n"
    + "|---" * 7
    + "|"
)
Pictures = Iterator[tuple[str, np.ndarray]]


def trained(recipe: Path, folder: Path, fold: int, **changes: Any) -> Path:
    if not (folder / "training.json").exists():
        strips = {"pictures": data_folder() / "sea" / "ndbc_buoycam_2022", "leave_out": fold}
        geoaqua.train(recipe, output=folder, sea_state=strips, device="cpu", **changes)
    return folder


def shipped_without(fold: int, work: Path) -> Path:
    return trained(WORKFLOWS / "seastate.yaml", work / f"without_{fold}", fold)


def table_of(pictures: Pictures, models: Sequence[Path | str]) -> pd.DataFrame:
    """Indexed by the pictures' names."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "pictures")
        folder.mkdir()
        for name, pixels in pictures:
            Image.fromarray(pixels).save(folder / f"{name}.bmp")
        geoaqua.process_frames(folder, Path(scratch, "out"), models, device="cpu")
        table = pd.read_csv(Path(scratch, "out", "pictures.csv"))
    return table.set_index(table["file"].str.removesuffix(".bmp"))


def views(strips: Sequence[Strip]) -> Pictures:
    return ((f"{s.path.stem}-{n}", view) for s in strips for n, view in enumerate(s.views()))


def by_strip(forces: pd.Series, how: str) -> pd.Series:
    return np.floor(forces.groupby(lambda name: name.split("-")[0]).agg(how) + 0.5)


def print_row(name: str, labels: pd.Series, forces: pd.Series | float) -> None:
    """A picture that got no force is counted, and scored as if given the commonest."""
    given = pd.Series(forces, labels.index, float)
    filled = given.fillna(COMMONEST).astype(int)
    scores = ClassScores.of(labels.tolist(), filled.tolist())
    near = scores.within_one
    print(
        f"| {name} | {len(labels):,} | {given.isna().sum()} | {scores.accuracy.value:.1%} "
        f"| {near.value:.1%} | {scores.mean_error:.3f} | {(filled - labels).mean():+.2f} |"
    )


def labelled() -> tuple[list[Strip], pd.Series]:
    strips = [strip for strip in read_strips() if strip.force is not None]
    return strips, pd.Series({strip.path.stem: strip.force for strip in strips})


def folds(work: Path, steps: int) -> None:
    strips, labels = labelled()
    parts, grey_parts, whole_parts = [], [], []
    for fold in range(len(FOLDS)):
        model, own = [shipped_without(fold, work)], [s for s in strips if s.fold == fold]
        parts.append(table_of(views(own), model))
        whole_parts.append(table_of(((s.path.stem, s.image()) for s in own), model))
        grey_parts.append(table_of(((n, other_camera(v)) for n, v in views(own)), model))
    table = pd.concat(parts)
    table.to_csv(work / "views.csv", index=False)
    median = by_strip(table["beaufort"], "median")
    view_labels = labels[table.index.str.split("-").str[0]].set_axis(table.index)
    print(HEADER.format("Reading"))
    print_row(f"Always force {COMMONEST}", labels, COMMONEST)
    print_row("Strip: the median of its views", labels, median)
    print_row("Strip: the mean of its views", labels, by_strip(table["beaufort"], "mean"))
    print_row("Strip: as one picture", labels, pd.concat(whole_parts)["beaufort"])
    print_row("One view", view_labels, table["beaufort"])
    changed = by_strip(pd.concat(grey_parts)["beaufort"], "median")
    print_row("Strip: the median of grey, zoomed views", labels, changed)

    print("\nStrips by label (rows) and the median of their views (columns):")
    print(pd.crosstab(labels, median.reindex(labels.index).fillna(COMMONEST).astype(int)))
    print("\n95% intervals, from drawing buoys again:", intervals(labels, median))
    print("\nViews by stated probability, and how often the force was the label's:")
    right = (table["beaufort"] == view_labels).rename("right")
    stated = table["beaufort_probability"]
    print(pd.concat([stated, right], axis=1).groupby(pd.qcut(stated, 4)).mean().round(3))


def other_camera(view: np.ndarray) -> np.ndarray:
    """Grey, 4:3, and with three quarters of the field of view."""
    return np.array(Image.fromarray(view[:, 60:420]).convert("L").resize((640, 480)))


def intervals(labels: pd.Series, forces: pd.Series) -> dict[str, list[float]]:
    """Strips of one buoy are alike, so a binomial interval would be too narrow."""
    errors = (forces.reindex(labels.index).fillna(COMMONEST) - labels).abs()
    terms = {"count": 1, "near": errors <= 1, "error": errors, "constant": abs(labels - COMMONEST)}
    buoys = pd.DataFrame(terms).groupby(lambda name: name.split("_")[0]).sum().to_numpy(float)
    count, near, error, constant = (
        np.random.default_rng(0).choice(buoys, (2000, len(buoys))).sum(1).T
    )
    scores = {"within one force": near / count, "error below the constant's": 1 - error / constant}
    return {
        name: np.quantile(one, (0.025, 0.975)).round(3).tolist() for name, one in scores.items()
    }


def paper(work: Path, steps: int) -> None:
    shipped = shipped_without(PAPER_FOLD, work)
    card = geoaqua.Model.load(shipped).card
    models = [
        trained(
            WORKFLOWS / "sea_state" / f"{name}.yaml",
            work / name,
            PAPER_FOLD,
            model={"window": card.window, "crop": card.crop},
            pretrained=name == "timm",  # GoogLeNet's weights were not to be had
            steps=steps,
            precision="bfloat16",
        )
        for name in VARIANTS
    ]
    strips, labels = labelled()
    own = [strip for strip in strips if strip.fold == PAPER_FOLD]
    labels = labels[[strip.path.stem for strip in own]]
    table = table_of(views(own), [shipped, *models])
    print(HEADER.format("Network"))
    print_row(f"Always force {COMMONEST}", labels, COMMONEST)
    columns = [column for column in table if column.endswith("beaufort")]
    for folder, column in zip([shipped, *models], columns, strict=True):
        model = geoaqua.Model.load(folder)
        millions = sum(weights.numel() for weights in model.network().parameters()) / 1e6
        print_row(f"{model.card.name}, {millions:.2f} M", labels, by_strip(table[column], "median"))


def others(work: Path, steps: int) -> None:
    print(HEADER.format("Pictures"))
    for name, column in (
        ("seesea_buoycam_2024", "beaufort_from_u10"),
        ("beaufort_series", "beaufort"),
    ):
        folder = data_folder() / "sea" / name
        files = pd.read_csv(folder / "labels.csv", index_col="file")[column]
        pictures = (
            (Path(f).stem, np.array(Image.open(folder / f).convert("RGB"))) for f in files.index
        )
        table, labels = table_of(pictures, ["seastate"]), files.rename(lambda f: Path(f).stem)
        print_row(name, labels, table["beaufort"])
        print_row(f"always force {COMMONEST}", labels, COMMONEST)
        pairs = zip(labels, table["beaufort"].reindex(labels.index), strict=True)
        print("label:answer", *(f"{label}:{force:g}" for label, force in sorted(pairs)))


if __name__ == "__main__":
    parts: dict[str, Callable[[Path, int], None]] = {f.__name__: f for f in (folds, paper, others)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("runs/seastate"))
    parser.add_argument("--steps", type=int, default=300, help="for each of the paper's networks")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.work, arguments.steps)
