import json
from pathlib import Path

import numpy as np
import pytest

import geoaqua
from geoaqua.core.errors import InputError, OutputError
from geoaqua.training.buoys import FOLD_OF_STATION, read_strips
from geoaqua.training.recipe import load_recipe
from geoaqua.training.sea_state.augmentation import augmented
from geoaqua.training.sea_state.pictures import read_class_folders
from geoaqua.training.sea_state.scores import ClassScores, Share
from geoaqua.training.sea_state.settings import PictureAugmentation
from geoaqua.training.sea_state.splits import split_groups
from tests.ripples import write_textures

RECIPES = Path(__file__).parents[3] / "workflows" / "sea_state"
SMALL = {"model": {"window": 32}, "pretrained": False, "batch_size": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def divided(tmp_path_factory):
    root = tmp_path_factory.mktemp("MU-SSiD")
    for seed, split in enumerate(("Training Set", "Validation", "testing")):
        write_textures(root / split, ["SS1", "SS2", "SS3"], seed=seed)
    return root


def test_a_folder_per_class_trains_and_scores_from_the_command_line(divided, run, tmp_path):
    assert run("train", "--images", divided, "-o", tmp_path / "mine").status == 0
    card = geoaqua.Model.load(tmp_path / "mine").card
    assert (card.scale, card.class_names, card.window) == ("beaufort", ["1", "2", "3"], 224)
    result = run("evaluate", "--images", divided, "-m", tmp_path / "mine", "-o", tmp_path)
    scores = json.loads((tmp_path / "mine_scores.json").read_text())
    assert scores["confusion_matrix"] == [[6, 0, 0], [0, 6, 0], [0, 0, 6]]
    assert scores["constant"]["accuracy"] == pytest.approx(1 / 3)
    assert "54.1% to 100.0%" in result.printed


def test_musenet_learns_by_the_papers_recipe(divided, tmp_path):
    recipe = RECIPES / "musenet.yaml"
    record = geoaqua.train(recipe, images=divided, output=tmp_path, steps=60, checks=2, **SMALL)
    assert record.after["likelihood"] > 0.5 > record.before["likelihood"]
    rows = np.genfromtxt(tmp_path / "curves.csv", delimiter=",", names=True)
    assert set(rows["learning_rate"][1:]) == {0.001}
    with pytest.raises(OutputError, match="other data"):
        other = write_textures(tmp_path / "other", ["1", "2", "3"])
        geoaqua.train(recipe, images=other, output=tmp_path, steps=60, checks=2, **SMALL)


def test_training_ends_when_patience_does(tmp_path):
    folder = write_textures(tmp_path / "pictures", ["ice", "water"])
    stuck = {"learning_rate": 1e-30, "freeze_statistics": True, "steps": 40, "checks": 40}
    recipe = RECIPES / "model_1.yaml"
    record = geoaqua.train(recipe, images=folder, output=tmp_path / "m", **stuck, **SMALL)
    assert record.steps == 5
    assert record.held_out == "4 held out of 12 pictures in 6 groups"
    assert geoaqua.Model.load(tmp_path / "m").card.scale is None


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_variant_keeps_the_papers_training(path):
    recipe = load_recipe(path)
    assert (recipe.schedule.batch_size, recipe.schedule.patience) == (32, 5)
    assert (recipe.sea_state.epochs, recipe.sea_state.validate_every) == (10, 50)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["ice", "water"], {}, "not Beaufort forces"),
        (["3"], {}, "fewer than two classes"),
        (["1", "2", "unsure"], {}, "except for unsure"),
        (["1", "2"], {"start": "aquaculture"}, "learns from masks"),
    ],
)
def test_unusable_folders_are_refused(tmp_path, names, options, message):
    folder = write_textures(tmp_path / "pictures", names, frames=1)
    with pytest.raises(InputError, match=message):
        geoaqua.train(images=folder, output=tmp_path / "model", **options)


def test_folders_as_people_name_them(tmp_path):
    write_textures(tmp_path, ["Sea State 01", "bft_10", ".thumbnails"], frames=1)
    (tmp_path / "bft_10" / "._a1_FA_0.png").write_bytes(b"resource fork")
    (pictures,) = read_class_folders(tmp_path).values()
    assert [(p.label, p.group) for p in pictures[2:4]] == [("1", "c0"), ("10", "a1")]
    assert len(pictures) == 6


@pytest.mark.parametrize("name", PictureAugmentation.model_fields)
def test_no_augmentation_turns_the_sea_over(name):
    only = PictureAugmentation(**dict.fromkeys(PictureAugmentation.model_fields, 0) | {name: 1})
    rng = np.random.default_rng(0)
    ramp = np.arange(96)[:, None, None] * 2 + rng.integers(0, 20, (96, 96, 3))
    picture = ramp.astype(np.uint8)
    results = [augmented(picture, only, rng, lambda: picture // 2) for _ in range(10)]
    assert not np.array_equal(results[0], picture)
    assert all(np.median(np.diff(one.mean((1, 2)))) > 0 for one in results)


def test_groups_stay_whole_and_classes_are_divided_alike():
    groups = [f"video{n // 10}" for n in range(300)]
    labels = [str(n // 100) for n in range(300)]
    parts = split_groups(labels, groups, (0.6, 0.2, 0.2), seed=1)
    assert len(set(zip(groups, parts, strict=True))) == 30
    assert [np.bincount(parts[n : n + 100]).tolist() for n in (0, 100, 200)] == [[60, 20, 20]] * 3


def test_scores_by_hand():
    scores = ClassScores.of([2, 2, 2, 4, 10], [2, 3, 4, 4, 7])
    assert scores.classes == ["2", "3", "4", "7", "10"]
    assert scores.summary == {"accuracy": 0.4, "within one force": 0.6, "mean error": 1.2}
    assert scores.constant.mean_error == 2
    # The paper's table 18 gives 78.1% to 80.4% for 79.3% of 4,800.
    assert Share.of(3806, 4800) == pytest.approx((0.793, 0.781, 0.804), abs=5e-4)


def test_every_buoy_has_a_fold_and_loses_its_caption(data):
    strips = read_strips(data / "sea" / "ndbc_buoycam_2022")
    assert {strip.station for strip in strips} == set(FOLD_OF_STATION)
    assert strips[0].views().shape == (6, 270, 480, 3)
