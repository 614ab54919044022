import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from geoaqua.products.time_means import mean_with_interval, running_mean, time_means
from geoaqua.products.whitecap_laws import LAWS


def breaking_sea(rng, seconds, rate):
    """Simulated coverage with a mean of 1%: a breaker every 3 s, whose foam fades over 4 s."""
    count, fading = (seconds + 40) * rate, np.exp(-1 / (4 * rate))
    breakers = (rng.random(count) < 1 / (3 * rate)) * rng.lognormal(-0.5, 1, count)
    return signal.lfilter([0.03 * rate * (1 - fading)], [1, -fading], breakers)[40 * rate :]


@pytest.mark.parametrize("seconds", [60, 300, 1200])
def test_the_interval_holds_the_true_mean_where_a_plain_one_does_not(seconds):
    rng, held, held_plainly = np.random.default_rng(0), [], []
    for _ in range(400):
        values = breaking_sea(rng, seconds, 5)
        mean, low, high = mean_with_interval(values, np.arange(len(values)) / 5)
        held.append(low <= 0.01 <= high)
        held_plainly.append(abs(mean - 0.01) <= 1.96 * stats.sem(values))
    assert 0.9 <= np.mean(held) <= 0.985
    assert np.mean(held_plainly) < 0.35


def test_separate_looks_get_students_interval_on_a_log_scale():
    values = np.array([0.01, 0.02, 0.015, 0.03, 0.025])
    factor = np.exp(stats.t.ppf(0.975, 4) * stats.sem(values) / 0.02)
    for clock in (np.full(5, np.nan), np.arange(5) * 60.0):
        assert mean_with_interval(values, clock) == pytest.approx(
            (0.02, 0.02 / factor, 0.02 * factor)
        )


def test_seconds_of_video_get_no_interval_however_many_frames():
    values = np.random.default_rng(0).random(1500)
    assert np.isnan(mean_with_interval(values, np.arange(1500) / 50)[1:]).all()


def test_bins_and_running_means_against_plain_loops():
    rng = np.random.default_rng(1)
    clock = rng.uniform(0, 3000, 200).round()
    rows = pd.DataFrame({"camera": rng.choice(["port", "bow"], 200), "lon": np.nan, "lat": np.nan})
    rows["seconds"], rows["file"] = clock, rng.choice(["a.mp4", "b.mp4"], 200)
    rows["time"] = pd.to_datetime(clock, unit="s", utc=True)
    rows["share"] = np.where(rng.random(200) < 0.2, np.nan, rng.random(200))
    means = time_means(rows, ["share"], [], 600)
    assert (len(means), means["frames"].sum()) == (10, rows["share"].count())
    for mean in means.itertuples():
        own = (rows["camera"] == mean.camera) & (clock >= mean.start) & (clock < mean.end)
        assert mean.share == pytest.approx(rows["share"][own].mean())
    expected = [
        rows["share"][(rows["camera"] == row.camera) & (abs(clock - at) <= 300)].mean()
        for row, at in zip(rows.itertuples(), clock, strict=True)
    ]
    np.testing.assert_allclose(running_mean(rows, "share"), expected + 0 * rows["share"])


def test_the_laws_at_ten_metres_a_second():
    percents = [float(law.percent(np.float64(10))) for law in LAWS]
    assert percents == pytest.approx([0.987, 0.795, 0.837, 0.889, 0.0766], rel=2e-3)
    assert LAWS[1].percent(np.array([10.179, 10.181])) == pytest.approx([0.866] * 2, rel=3e-3)
