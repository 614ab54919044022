import sys

import pytest

from benchmarks import crashes


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and kills with SIGKILL")
def test_a_batch_that_is_killed_at_random_loses_nothing(tmp_path):
    assert crashes.kill_trials(crashes.Batch(tmp_path, blocks=2), count=2, seed=1) == 2
