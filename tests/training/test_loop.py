import csv

import numpy as np
import pytest
import torch
from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.training.feed import feed
from geoaqua.training.loop import CHECKPOINT, STATISTICS_BATCHES, fit
from geoaqua.training.losses import SegmentationLoss
from geoaqua.training.samples import Mixture, Renamed, Sample
from geoaqua.training.schedule import Schedule

CPU = torch.device("cpu")


class BrightIsFarm:
    def sample(self, rng, size):
        image = rng.random((2, size, size), dtype=np.float32)
        return Sample(image, (image[0] > 0.5).astype(np.uint8))


class Interrupted(Exception):
    pass


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(2, 6, 1), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.1), nn.Conv2d(6, 2, 1)
    )


def schedule(**changes):
    return Schedule(**{"steps": 20, "crop": 32, "batch_size": 2, "checks": 2} | changes)


def train(folder, settings, **options):
    network = small_network()
    options = {"objective": SegmentationLoss(dice=0.5)} | options
    return network, fit(network, BrightIsFarm(), settings, folder=folder, **options)


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def test_a_network_learns_and_the_curves_show_it(tmp_path):
    network, history = train(tmp_path, schedule(steps=80, learning_rate=0.05))
    image, mask, _ = BrightIsFarm().sample(np.random.default_rng(99), 32)
    predicted = network(torch.from_numpy(image)[None]).argmax(1)[0].numpy()
    assert (predicted == mask).mean() > 0.95
    rows = list(csv.DictReader((tmp_path / "curves.csv").read_text().splitlines()))
    assert int(rows[-1]["step"]) == history.step == 80
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) / 2
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("changes", [{}, {"reuse": 3}, {"optimizer": "sgd", "keep": "best"}])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, changes):
    def stop(history):
        if history.step == 14:
            raise Interrupted

    def validate(network):
        return {"score": -abs(network[1].running_mean.sum().item())}

    settings = schedule(**changes)
    whole, _ = train(tmp_path / "whole", settings, validate=validate)
    with pytest.raises(Interrupted):
        train(tmp_path / "broken", settings, validate=validate, progress=stop)
    steps = []
    resumed, _ = train(
        tmp_path / "broken", settings, validate=validate, progress=lambda h: steps.append(h.step)
    )
    assert steps == list(range(11, 21))
    assert same_weights(whole, resumed)


def test_the_seed_decides_the_weights_and_torch_keeps_its_own_state(tmp_path):
    small_network()
    state = torch.get_rng_state()
    first, _ = train(tmp_path / "a", schedule(steps=4))
    assert torch.equal(torch.get_rng_state(), state)
    assert same_weights(first, train(tmp_path / "b", schedule(steps=4))[0])
    assert not same_weights(first, train(tmp_path / "c", schedule(steps=4, seed=1))[0])


def test_a_sample_depends_on_neither_the_batch_size_nor_the_workers():
    def images(batches, **changes):
        stream = feed(BrightIsFarm(), schedule(**changes), CPU, first_step=0, preview=0)
        return torch.cat([next(stream).image for _ in range(batches)])

    assert torch.equal(images(4, batch_size=2), images(2, batch_size=4, workers=2))


def test_reused_samples_keep_their_masks_and_give_way_to_fresh_ones():
    stream = feed(BrightIsFarm(), schedule(reuse=2), CPU, first_step=0, preview=0)
    batches = [next(stream) for _ in range(100)]
    assert all(torch.equal(b.image[:, 0] > 0.5, b.mask == 1) for b in batches)
    seen = [{image.double().sum().item() for image in batch.image} for batch in batches]
    assert not (seen[0] | seen[1]) & set().union(*seen[70:])


def test_reuse_keeps_the_sky_up():
    class Seascape:
        def sample(self, rng, size):
            sky = np.tri(size, 1, -size // 2, np.uint8).repeat(size, axis=1) ^ 1
            return Sample(np.stack([sky] * 4, dtype=np.float32), sky)

    stream = feed(Seascape(), schedule(reuse=2), CPU, first_step=0, preview=0, upright=True)
    assert all(next(stream).mask[:, 0].all() for _ in range(20))


def test_batch_norm_statistics_are_those_of_the_averaged_weights(tmp_path):
    network, _ = train(tmp_path, schedule(learning_rate=0.1))
    stream = feed(BrightIsFarm(), schedule(), CPU, first_step=0, preview=0)
    images = torch.cat([next(stream).image for _ in range(STATISTICS_BATCHES)])
    torch.testing.assert_close(network[1].running_mean, network[0](images).mean((0, 2, 3)))


def test_frozen_statistics_stay(tmp_path):
    network, _ = train(tmp_path, schedule(steps=4, freeze_statistics=True))
    assert not network[1].running_mean.any()
    assert not same_weights(network, small_network())


def test_weights_that_never_validate_better_are_not_kept(tmp_path):
    scores = iter([0.8, 0.5, 0.7])
    network, history = train(
        tmp_path, schedule(keep="best"), validate=lambda _: {"score": next(scores)}
    )
    assert (history.kept_step, history.kept_scores) == (0, {"score": 0.8})
    assert same_weights(network, small_network())


def test_the_last_check_that_is_about_as_good_as_the_best_is_kept(tmp_path):
    scores = iter([0.5, 0.8, 0.793, 0.786, 0.6])
    settings = schedule(keep="best", checks=4)
    _, history = train(tmp_path, settings, validate=lambda _: {"score": next(scores)})
    assert history.kept_step == 10


def test_the_budget_ends_with_the_steps_or_the_minutes_and_drives_the_learning_rate():
    both = Schedule(steps=100, minutes=2, learning_rate=1.0, warmup=0.2)
    assert [both.share_spent(*at) for at in [(50, 12), (10, 90), (10, 500)]] == [0.5, 0.75, 1]
    assert Schedule(minutes=1).share_spent(10**6, 30) == 0.5
    rates = [both.learning_rate_at(share) for share in (0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx([0.5, 1, 0.5, 0])


def test_a_diverged_run_stops_and_saves_nothing(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train(tmp_path, schedule(), objective=lambda net, batch: net(batch.image).sum() * np.nan)
    assert not (tmp_path / CHECKPOINT).exists()


def test_a_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / CHECKPOINT).write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match="delete it"):
        train(tmp_path, schedule())


def test_sources_are_mixed_by_share_and_matched_by_name():
    names = {"bands": ["red", "nir"], "classes": ["background", "raft"]}
    renamed = Renamed(
        BrightIsFarm(), **names, to_bands=["blue", "red"], to_classes=["sea", "cage", "raft"]
    )
    image, mask, _ = renamed.sample(np.random.default_rng(0), 32)
    assert np.isnan(image[0]).all()
    np.testing.assert_array_equal(mask, 2 * (image[1] > 0.5))

    rng = np.random.default_rng(0)
    mixture = Mixture([BrightIsFarm(), renamed], [3, 1])
    drawn = [mixture.sample(rng, 32).mask.max() for _ in range(400)]
    assert drawn.count(2) == pytest.approx(100, abs=25)
