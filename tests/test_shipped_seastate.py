"""The shipped sea-state weights on real pictures, through the table that `frames` writes."""

import numpy as np
import pandas as pd
from PIL import Image

import geoaqua
from geoaqua.training.buoys import read_strips


def forces_of(pictures, folder):
    (folder / "sea").mkdir()
    for name, picture in pictures.items():
        picture.save(folder / "sea" / f"{name}.png")
    geoaqua.process_frames(folder / "sea", folder / "out", "seastate", device="cpu")
    table = pd.read_csv(folder / "out" / "sea.csv")
    return table.set_index(table["file"].str.removesuffix(".png"))


def test_another_years_rough_seas_read_higher_than_its_calm_ones(data, tmp_path):
    folder = data / "sea" / "seesea_buoycam_2024"
    labels = pd.read_csv(folder / "labels.csv", index_col="file")["beaufort_from_u10"]
    labels = labels.rename(lambda file: file.removesuffix(".png"))
    table = forces_of({name: Image.open(folder / f"{name}.png") for name in labels.index}, tmp_path)
    means = table["beaufort_mean"].reindex(labels.index)
    assert means[labels >= 6].mean() > means[labels <= 3].mean() + 1


def test_size_and_colour_matter_little_and_night_gets_no_force(data, tmp_path):
    strips = read_strips(data / "sea" / "ndbc_buoycam_2022")
    strip = next(strip for strip in strips if strip.path.stem == "41001_20221105_1910")
    view = Image.fromarray(strip.views()[0])
    pictures = {
        "view": view,
        "grey": view.convert("L"),
        "large": view.resize((1920, 1080), Image.Resampling.LANCZOS),
        "night": view.point(lambda value: value // 40),
    }
    means = forces_of(pictures, tmp_path)["beaufort_mean"]
    np.testing.assert_allclose(means[["grey", "large"]], means["view"], atol=0.6)
    assert np.isnan(means["night"])
