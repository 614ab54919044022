"""Scores of the whitecap model on buoys that it has not seen, beside the threshold method.

    python benchmarks/whitecap_accuracy.py runs

`runs` holds without_03 and without_12, from the recipes of those names in workflows/. Each is
scored on the folds that it left out, through the code that `geoaqua frames` runs.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.whitecap_classes import GLINT, SEA, WHITECAP
from geoaqua.training.buoys import Strip, read_strips
from geoaqua.training.coverage_scores import Count, CoverageScores
from geoaqua.training.paths import data_folder
from geoaqua.training.whitecaps.buoy_labels import CALM_FORCE
from geoaqua.training.whitecaps.composites import composites
from geoaqua.training.whitecaps.foam import Foam
from geoaqua.training.whitecaps.pictures import HELD_OUT_MOMENTS, Picture, ship_frames

HELD_OUT = {"without_03": (0, 3), "without_12": (1, 2)}


def sighting(model: FrameStage, image: np.ndarray) -> Sighting:
    rgb = image if image.ndim == 3 else np.dstack([image] * 3)
    return Sighting.of(model, rgb, np.ones(image.shape[:2], bool))


def counts(model: FrameStage, pictures: Iterable[Picture]) -> list[Count]:
    """Every picture is scored, whatever its quality flag."""
    return [
        Count.of(
            np.isin(mask, (SEA, WHITECAP, GLINT)),
            mask == WHITECAP,
            (sighting(model, image).found.classes == WHITECAP) & (mask != NO_DATA),
        )
        for image, mask in pictures
    ]


def views(model: FrameStage, strips: Iterable[Strip]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "strip": strip.path.stem,
            "fold": strip.fold,
            "force": strip.force,
            "wind": strip.wind,
            "gap": strip.gap_hours,
            "quality": (seen := sighting(model, view)).quality,
            "coverage": seen.whitecap_pixel_fraction,
        }
        for strip in strips
        for view in strip.views()
    )


def print_masks(title: str, found: dict[str, list[Count]]) -> None:
    scores = {name: CoverageScores(each) for name, each in found.items()}
    labelled = np.mean([count.labelled / count.sea for count in found["network"]])
    print(f"\n{title}: {len(found['network'])} images, mean coverage {labelled:.2%}")
    for name, each in scores.items():
        pooled, (mean, deviation) = each.pooled, each.spread("iou")
        print(
            f"  {name:10} IoU {pooled['iou']:.3f} (per image {mean:.3f} +- {deviation:.3f})"
            f"  F1 {pooled['f1']:.3f}  PAE {pooled['pae']:.3%}  R2 {each.agreement['r2']:.3f}"
        )
    ratio = scores["network"].pooled["pae"] / scores["threshold"].pooled["pae"]
    p = scores["network"].paired_test(scores["threshold"])["pae"][1]
    print(f"  coverage error is {ratio:.2f} of the threshold's (paired p {p:.1g})")


def print_views(name: str, table: pd.DataFrame) -> None:
    calm = table.loc[table["force"] <= CALM_FORCE, "coverage"]
    strips = table.groupby("strip")[["wind", "gap", "coverage"]].mean().dropna()
    print(f"\n{name} on {len(table)} real buoy views: {table['quality'].value_counts().to_dict()}")
    print(f"  {table['coverage'].notna().mean():.1%} get a number")
    print(
        f"  calm seas: mean {calm.mean():.4%}, 95th percentile {calm.quantile(0.95):.4%}, "
        f"most {calm.max():.3%}, in {calm.count()} views"
    )
    for label, part in (("all", strips), ("wind within 2 h", strips[strips["gap"] <= 2])):
        rank = part["coverage"].corr(part["wind"], method="spearman")
        print(f"  rank correlation with wind, {label}: {rank:.3f} in {len(part)} strips")
    by_force = table.groupby("force")["coverage"].mean()
    print("  by force:", ", ".join(f"{force:.0f}: {c:.3%}" for force, c in by_force.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--table", type=Path, help="write the network's result for each view here")
    arguments = parser.parse_args()
    folder, strips = data_folder() / "sea", read_strips()
    frames = ship_frames(folder, HELD_OUT_MOMENTS)
    foam, ship = Foam(frames), [frame.picture for frame in frames]
    threshold = FrameStage.of(PixelStage.of("threshold"), len(strips))

    names = ("network", "threshold")
    masks: dict[str, dict[str, list[Count]]] = {}
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in names}
    for run, folds in HELD_OUT.items():
        network = FrameStage.of(PixelStage.of(arguments.runs / run), len(strips))
        unseen = [strip for strip in strips if strip.fold in folds]
        made = list(composites(foam, unseen))
        sets = {
            "Simulated composites": made,
            "Those without glint": [each for each in made if not (each.mask == GLINT).any()],
            "With whitecaps 2.5 times as wide": list(composites(foam, unseen, zoom=2.5)),
            "With foam at its own contrast": list(composites(foam, unseen, relit=False)),
            "Held-out ship frames against their threshold labels, once for each model": ship,
        }
        for name, model in zip(names, (network, threshold), strict=True):
            tables[name].append(views(model, unseen))
            for title, pictures in sets.items():
                masks.setdefault(title, {}).setdefault(name, []).extend(counts(model, pictures))
    for title, found in masks.items():
        print_masks(title, found)
    for name, parts in tables.items():
        print_views(name, pd.concat(parts))
    if arguments.table:
        pd.concat(tables["network"]).to_csv(arguments.table, index=False)


if __name__ == "__main__":
    main()
