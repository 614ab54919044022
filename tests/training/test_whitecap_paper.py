"""The whitecap paper: its networks, losses, augmentation, metrics and recipes."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import geoaqua
from geoaqua.core.errors import InputError
from geoaqua.models.card import ModelCard
from geoaqua.training.augmentation import Augmentation, Augmented
from geoaqua.training.coverage_scores import Count, CoverageScores, parse_corners, pixel_areas
from geoaqua.training.feed import Batch
from geoaqua.training.learner import Learner
from geoaqua.training.losses import SegmentationLoss
from geoaqua.training.recipe import load_recipe
from geoaqua.training.samples import Sample
from geoaqua.training.trainee import new_network
from tests.seascapes import iou, labelled_photos, seascape

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def network_of(variant):
    recipe = load_recipe(WORKFLOWS / f"whitecap_paper{variant}.yaml")
    with torch.device("meta"):
        return new_network(ModelCard(name="paper", **recipe.model), pretrained=False, seed=0)


@pytest.mark.parametrize(
    ("variant", "millions"),
    {
        "_plain": 43.937,
        "_ema": 43.992,
        "_se": 45.285,
        "": 45.340,
        "_unet": 31.044,
        "_hrnet": 65.847,
    }.items(),
)
def test_parameter_counts_are_the_papers(variant, millions):
    count = sum(weights.numel() for weights in network_of(variant).parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.01)


@pytest.mark.parametrize("variant", ["", "_unet", "_hrnet", "_deeplabv3plus", "_pspnet"])
def test_every_network_takes_the_papers_frames(variant):
    logits = network_of(variant).eval()(torch.empty(1, 3, 736, 736, device="meta"))
    assert logits.shape == (1, 2, 736, 736)


def test_losses_match_values_worked_out_by_hand():
    foam = torch.tensor([[[0.8, 0.5, 0.1, 0.3]], [[0.9, 0.2, 0.2, 0.6]]])
    mask = torch.tensor([[[1, 1, 0, 0]], [[1, 0, 0, 255]]], dtype=torch.uint8)
    logits = torch.stack([1 - foam, foam], dim=1).log()

    def loss(dice):
        objective = SegmentationLoss(dice, [1, 10], focal=(0.5, 2), dice_per_image=True)
        return objective(lambda image: image, Batch(logits, mask, torch.ones(2, 1, 4))).item()

    whitecaps = sum(-0.5 * 10 * (1 - p**10) ** 2 * math.log(p) for p in (0.8, 0.5, 0.9))
    sea = sum(-0.5 * (1 - p) ** 2 * math.log(p) for p in (0.9, 0.7, 0.8, 0.8))
    assert loss(0) == pytest.approx((whitecaps + sea) / 7, rel=1e-5)
    # TP, FN and FP are 1.3, 0.7 and 0.4 in the first image, and 0.9, 0.1 and 0.4 in the second.
    assert loss(1) - loss(0) == pytest.approx(1 - (2.6 / 3.7 + 1.8 / 2.3) / 2, abs=1e-5)


def test_the_papers_network_learns_a_small_set_with_its_loss_and_optimiser():
    recipe = load_recipe(WORKFLOWS / "whitecap_paper.yaml")
    views = [seascape(seed, (32, 64), horizon=6, whitecaps=2) for seed in range(4)]
    images = torch.from_numpy(np.stack([image for image, _ in views])).permute(0, 3, 1, 2) / 255
    foam = torch.from_numpy(np.stack([mask == 1 for _, mask in views]))
    network = new_network(ModelCard(name="paper", **recipe.model), pretrained=False, seed=0)
    objective = SegmentationLoss(1, [1, 10], focal=(0.5, 2), dice_per_image=True)
    learner = Learner(network, objective, recipe.schedule, torch.device("cpu"))
    batch = Batch(images, foam.byte(), torch.ones(foam.shape))
    assert iou(network(images).argmax(1) == 1, foam) < 0.2
    for step in range(30):
        learner.learn(batch, step, recipe.schedule.learning_rate)
    assert iou(network(images).argmax(1) == 1, foam) > 0.7


def test_the_recipe_trains_on_letterboxed_photos_a_model_that_frames_can_run(tmp_path):
    small = {"architecture": "classic_unet", "options": {"width": 4}, "window": 64, "stride": 64}
    photos = labelled_photos(tmp_path, 6, shape=(60, 96), horizon=8, whitecaps=3)
    record = geoaqua.train(
        WORKFLOWS / "whitecap_paper.yaml",
        output=tmp_path / "paper",
        model=small,
        steps=100,
        learning_rate=0.05,
        crop=64,
        batch_size=2,
        checks=1,
        device="cpu",
        **photos,
    )
    assert record.held_out.startswith("held-out scenes")
    assert record.before["whitecap IoU"] < 0.2
    assert record.after["whitecap IoU"] > 0.5
    assert geoaqua.evaluate(**photos, model=tmp_path / "paper").coverage.pooled["iou"] > 0.5


class Halves:
    """Red sky over blue sea."""

    def sample(self, rng, size):
        mask = np.zeros((size, size), np.uint8)
        mask[: size // 2] = 1
        return Sample(
            np.stack([0.2 + 0.4 * mask, mask * 0 + 0.2, 0.6 - 0.4 * mask], dtype="f"), mask
        )


def test_the_papers_augmentation_keeps_to_its_limits():
    source = Augmented(Halves(), load_recipe(WORKFLOWS / "whitecap_paper.yaml").augmentation)
    samples = [source.sample(np.random.default_rng(seed), 64) for seed in range(60)]
    tilts = [math.atan(((m[:, 0] == 1).sum() - (m[:, -1] == 1).sum()) / 63) for _, m, _ in samples]
    assert 8 < np.degrees(np.abs(tilts)).max() < 11
    assert {mask[0, 32] for _, mask, _ in samples} == {0, 1}
    values = [image[:, 0, 32].max() / 0.6 for image, _, _ in samples]
    assert 0.69 < min(values) < 0.8 < 1.2 < max(values) < 1.31
    assert all(image[::2, 0, 32].argmax() != mask[0, 32] for image, mask, _ in samples)


def test_horizontal_flips_keep_the_sky_up():
    source = Augmented(Halves(), Augmentation(flips="horizontal", angle=10))
    assert all(source.sample(np.random.default_rng(n), 32).mask[0].all() for n in range(20))


def test_metrics_match_values_worked_out_by_hand():
    scores = CoverageScores([Count(100, 10, 8, 6), Count(200, 4, 6, 4), Count(100, 0, 0, 0)])
    assert scores.pooled == pytest.approx({"iou": 10 / 18, "f1": 20 / 28, "pae": 0.01})
    assert scores.spread("iou") == pytest.approx((7 / 12, (1 / 6) / math.sqrt(2)))
    assert scores.agreement == pytest.approx({"rmse": math.sqrt(5e-4 / 3), "r2": 1 - 5 / 56})

    other = CoverageScores([Count(100, 10, 5, 5), Count(200, 4, 8, 4), Count(100, 0, 1, 0)])
    expected = stats.ttest_rel([0.02, 0.01, 0], [0.05, 0.02, 0.01]).pvalue
    assert scores.paired_test(other)["pae"] == pytest.approx((-0.05 / 3, expected))
    assert math.isnan(scores.paired_test(scores)["iou"][1])


def test_perspective_gives_the_far_half_of_a_rectangle_half_of_its_area():
    areas = pixel_areas(parse_corners("400,100 600,100 900,700 100,700"), slice(0, 800), 1000)
    assert areas.sum() == pytest.approx(1, abs=0.02)
    # The diagonals cross at the rectangle's centre, a fifth of the way down in the picture.
    assert areas[:220].sum() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("corners", ["1,2 3,4", "a b", "0,0 9,9 9,0 0,9", "0,0 1,0 1,1 nan,1", ""])
def test_corners_that_are_no_rectangle_are_refused(corners):
    with pytest.raises(InputError, match="four corners"):
        parse_corners(corners)
