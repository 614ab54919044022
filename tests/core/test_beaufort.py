import numpy as np
import pytest

from geoaqua.core.beaufort import KNOT, force_of, fractional_force, wind_range


def test_forces_follow_the_wmo_table():
    winds = [0, 0.2, 0.3, 1.54, 1.56, 5.4, 5.5, 10.7, 10.8, 32.6, 32.7, 60, np.nan]
    np.testing.assert_array_equal(force_of(winds), [0, 0, 1, 1, 2, 3, 4, 5, 6, 11, 12, 12, np.nan])


def test_the_papers_table_cuts_at_whole_knots():
    knots = np.array([0.9, 1, 3.9, 4, 6.9, 7, 10.9, 11, 16.9])
    np.testing.assert_array_equal(force_of(knots * KNOT, "paper"), [0, 1, 1, 2, 2, 3, 3, 4, 4])
    assert force_of(3.9 * KNOT) == 2


@pytest.mark.parametrize("force", range(12))
def test_a_range_holds_its_force(force):
    assert list(force_of(wind_range(force, "m/s"))) == [force, force]
    assert list(force_of(np.multiply(wind_range(force, "kn"), KNOT), "paper")) == [force, force]


def test_the_fractional_force_rounds_to_the_force():
    winds = np.arange(0, 326) / 10
    np.testing.assert_array_equal(np.rint(fractional_force(winds)), force_of(winds))
