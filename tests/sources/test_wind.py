import re

import numpy as np
import pandas as pd
import pytest

from geoaqua.core.beaufort import KNOT
from geoaqua.core.errors import InputError
from geoaqua.sources.wind import mean_wind, read_wind

NOON = np.datetime64("2024-05-13T12:00", "ns")
MINUTE = np.timedelta64(1, "m")


@pytest.fixture
def log(tmp_path):
    def log(text, name="wind.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return log


def table(heading, cells="10"):
    return f"time,{heading}\n2024-05-13T12:00:00Z,{cells}\n2024-05-13T12:00:10Z,{cells}\n"


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("wind_ms", 10),
        ("Wind Speed (m s⁻¹)", 10),
        ("WindSpeedKnots", 10 * KNOT),
        ("TWS [kts]", 10 * KNOT),
        ("Avg Wind Speed (km/h)", 10 / 3.6),
        ("windspeedmph", 4.4704),
        ("U10 (m/s)", 10),
        ("wind_speed_4m (m/s)", 10 * 2.5**0.11),
    ],
)
def test_the_heading_gives_unit_and_height(log, heading, expected):
    wind = read_wind(log(table(heading)))
    assert wind.index[0] == NOON
    assert wind.tolist() == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table("wind_speed"), {}, "names no unit"),
        (table("wind (Bft)"), {"unit": "m/s"}, "is not a speed"),
        (table("wind_speed (gust) m/s"), {}, "wind_speed"),
        (table("U10"), {}, "names no unit"),
        (table("wind_speed"), {"unit": "furlongs"}, "is unknown"),
        (table("wind (kn)"), {"unit": "m/s"}, "is in kn, not m/s"),
        (table("U10 (m/s)"), {"height": 4}, "at 10 m, not 4 m"),
        (table("wind_ms"), {"height": 0}, "not plausible"),
        (table("wind_ms", "-3"), {}, "line 2.*not a wind speed"),
        (table("speed (kn),heading", "10,90"), {}, "no column for wind_speed"),
        (table("aws (kn)"), {}, "without its angle"),
        (table("aws,awa,sog", "10,0,5"), {"unit": "m/s"}, "ship's speed"),
        (table("wind,unit", "10,kn") + "2024-05-13T13:00Z,5,m/s\n", {}, "line 4.*not the unit"),
    ],
)
def test_nothing_is_guessed(log, text, options, message):
    with pytest.raises(InputError, match=message):
        read_wind(log(text), **options)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Wind Speed (max) m/s,Wind Speed (avg) m/s", "12,5"),
        ("wind (m/s gust),wind (10 min mean; m/s)", "12,5"),
        ("wind (deg),speed (m/s)", "70,5"),
        ("wind speed (m/s),wind direction (rel),sog (m/s)", "12,0,7"),
        ("u10 (m/s),v10 (m/s)", "-3,4"),
        ("wind (0.1 m/s)", "50"),
    ],
)
def test_the_mean_speed_is_told_from_its_neighbours(log, heading, cells):
    assert read_wind(log(table(heading, cells))).tolist() == pytest.approx([5, 5])


def test_a_station_export_with_local_times(log):
    text = "\t\tWind\tHi\nDate\tTime\tSpeed\tSpeed\n"
    text += "5/13/24\t8:00 PM\t10\t14\n5/13/24\t8:01 PM\t---\t---\n"
    wind = read_wind(log(text), unit="Knots", height=20, zone="+08:00")
    assert wind.to_dict() == {pd.Timestamp(NOON): pytest.approx(10 * KNOT * 0.5**0.11)}


def test_ndbc_text_is_utc_and_has_its_own_gaps(log):
    text = "Station 41001\n#YY  MM DD hh mm WDIR WSPD GST\n#yr  mo dy hr mn degT m/s  m/s\n"
    for minute, speed in (("30", "5.0"), ("20", "MM"), ("10", "99.0"), ("00", "7.5")):
        text += f"2024 05 13 12 {minute} 330 {speed} 9.0\n"
    wind = read_wind(log(text), zone="+08:00")
    assert list(wind.items()) == [(NOON, 7.5), (NOON + 30 * MINUTE, 5)]


@pytest.mark.parametrize("seed", range(5))
def test_apparent_wind_becomes_true(log, seed):
    rng = np.random.default_rng(seed)
    (true, speed), (source, heading, course) = rng.uniform(0, 15, 2), rng.uniform(0, 360, 3)
    felt = true * np.exp(1j * np.radians(source)) + speed * np.exp(1j * np.radians(course))
    angle = (np.degrees(np.angle(felt)) - heading) % 360
    cells = f"{abs(felt):.4f},{angle:.4f},{speed / KNOT:.4f},{course:.4f},{heading:.4f}"
    wind = read_wind(log(table("AWS (m/s),AWA,SOG (kn),COG,Heading", cells)))
    assert wind.tolist() == pytest.approx([true] * 2, abs=1e-3)


def test_a_track_gives_the_ships_motion(log):
    north = "time,lat,lon\n2024-05-13T11:59:50Z,0,5\n2024-05-13T12:00:20Z,0.00135656,5\n"  # 5 m/s
    wind = read_wind(log(table("aws (m/s),awa", "12,0")), track=log(north, "track.csv"))
    assert wind.tolist() == pytest.approx([7, 7], abs=0.01)


def test_our_true_wind_agrees_with_a_yachts_instruments(data, log):
    path = data / "camera" / "nmea" / "plaka_first16000.log"
    apparent_only = re.sub(r".*(MWD|VWT|MWV,[\d.]*,T).*", "", path.read_text())
    ours, theirs = read_wind(log(apparent_only), near=NOON), read_wind(path, near=NOON)
    assert ours.mean() != theirs.mean()
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.2)


def test_the_mean_is_of_the_half_hour_around_a_time():
    wind = pd.Series(np.where(np.arange(120) < 60, 2.0, 8.0), NOON + np.arange(120) * MINUTE)
    times = NOON + np.array([30, 60, 90, 120, 130]) * MINUTE
    np.testing.assert_allclose(mean_wind(wind, times), [2, 5.1, 8, 8, np.nan], atol=0.01)


def test_the_mean_bridges_an_hour_but_not_a_longer_gap():
    wind = pd.Series([4.0, 6.0, 6.0], NOON + np.array([0, 60, 300]) * MINUTE)
    np.testing.assert_allclose(mean_wind(wind, NOON + np.array([30, 180]) * MINUTE), [5, np.nan])
