"""From footage to starting masks, and on to scores and a fine-tuned model."""

import json

import numpy as np
import pytest
from PIL import Image

import geoaqua
from geoaqua.core.errors import InputError
from geoaqua.training.validation import classify
from tests.seascapes import labelled_photos, seascape

PINK = (0xFF, 0x2D, 0x95)


@pytest.fixture
def photos(tmp_path):
    return labelled_photos(tmp_path / "truth", 6)


def test_exported_masks_are_read_back_as_their_classes(photos, tmp_path, run):
    out = tmp_path / "out"
    assert not run("label", photos["images"], "-o", out, "-m", "threshold", "--count", 3).status
    names = sorted(path.name for path in (out / "masks").iterdir())
    assert names == [f"images_view{number}.png" for number in (1, 3, 5)]
    np.testing.assert_array_equal(Image.open(out / "images" / names[0]), seascape(1)[0])
    scores = geoaqua.evaluate(out / "images", out / "masks", model="threshold")
    np.testing.assert_array_equal(scores.total.pixels.iou, [1, 1, 1])


@pytest.mark.parametrize("saved_as", ["palette", "layer"])
def test_masks_mean_the_same_however_an_editor_saves_them(photos, tmp_path, saved_as):
    geoaqua.label(photos["images"], tmp_path, "threshold", count=1)
    (path,) = (tmp_path / "masks").iterdir()
    colours = np.array(Image.open(path))
    layer = np.dstack([colours, np.full(colours.shape[:2], 255, np.uint8)])
    layer[~colours.any(axis=2)] = 255, 255, 255, 0
    again = (
        Image.fromarray(colours).quantize(8) if saved_as == "palette" else Image.fromarray(layer)
    )
    again.save(path)
    scores = geoaqua.evaluate(tmp_path / "images", tmp_path / "masks", model="threshold")
    assert scores.total.pixels.matrix.trace() == 192 * 256


def test_corrections_survive_a_second_export(photos, tmp_path):
    geoaqua.label(photos["images"], tmp_path, "threshold", count=1)
    (mask,) = (tmp_path / "masks").iterdir()
    Image.new("RGB", (256, 192), PINK).save(mask)
    again = geoaqua.label(photos["images"], tmp_path, "threshold")
    assert (again.kept, len(again.written)) == ([mask.stem], 5)
    assert (np.array(Image.open(mask)) == PINK).all()
    geoaqua.label(photos["images"], tmp_path, "threshold", overwrite=True)
    assert not (np.array(Image.open(mask)) == PINK).all()


def test_masks_of_foam_alone_score_grey_photos_and_do_not_fault_the_sky(photos):
    for path in photos["images"].iterdir():
        Image.open(path).convert("L").save(path)
    scores = geoaqua.evaluate(**photos, model="threshold", corners="80,60 170,60 255,191 0,191")
    assert scores.total.pixels.accuracy > 0.999
    assert scores.coverage.pooled["iou"] > 0.95
    assert list(scores.total.farms) == ["whitecap"]
    assert scores.to_dict()["coverage"]["perspective_corrected"]
    assert scores.coverage.agreement["r2"] > 0.9


def test_later_models_are_tested_against_the_first(photos, run):
    arguments = ["--images", photos["images"], "--labels", photos["labels"]]
    arguments += ["-m", "threshold", "-m", "whitecap"]
    first, second = map(json.loads, run("evaluate", *arguments, "--json").printed.splitlines())
    change = second["coverage"]["pae"] - first["coverage"]["pae"]
    assert second["paired"]["pae"]["difference"] == pytest.approx(change, abs=1e-8)
    assert "minus threshold" in run("evaluate", *arguments).printed


def test_fine_tuning_on_foam_alone_learns_it_and_keeps_the_sky(photos, tmp_path):
    for path in photos["labels"].iterdir():  # this user also counts the rim of each whitecap
        mask = np.array(Image.open(path))
        Image.fromarray(mask | np.roll(mask, 1, 0) | np.roll(mask, -1, 0)).save(path)
    record = geoaqua.train(
        **photos, start="whitecap", output=tmp_path / "mine", steps=40, batch_size=2, checks=2
    )
    assert record.after["whitecap IoU"] > record.before["whitecap IoU"] + 0.03
    model = geoaqua.Model.load(tmp_path / "mine")
    image, truth = seascape(9)
    classes = classify(model.network(), image.transpose(2, 0, 1) / 255, model.card)
    assert (classes[truth == 2] == 2).mean() > 0.9


def test_a_damaged_photo_is_named(photos):
    broken = photos["images"] / "view2.png"
    broken.write_bytes(broken.read_bytes()[:2000])
    with pytest.raises(InputError, match="view2.png: the photo is damaged"):
        geoaqua.evaluate(**photos, model="threshold")
