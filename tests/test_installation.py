import csv
import subprocess
import sys
import zipfile

import pytest

from tests.installation import CHECKOUT, build_wheel, pip, run_offline


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"), "--no-build-isolation", "--no-index")


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="not a git checkout")
def test_git_holds_every_file_of_the_wheel(wheel):
    listed = subprocess.check_output(["git", "ls-files", "geoaqua"], cwd=CHECKOUT, text=True)
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("geoaqua/")}
    assert packed == set(listed.splitlines())


def test_the_wheel_runs_the_demo_and_predict_offline_outside_the_checkout(wheel, tmp_path):
    """With this environment's dependencies. tests/installation.py starts from an empty one."""
    site = tmp_path.resolve() / "site"
    pip(
        sys.executable,
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--target",
        site,
        wheel,
    )

    def run(*arguments):
        command = site / "bin/geoaqua"
        return run_offline(sys.executable, command, tmp_path, *arguments, PYTHONPATH=str(site))

    printed = run("demo")
    assert "report.html" in printed.splitlines()[-1] and "project.qgz" in printed.splitlines()[-1]
    with (tmp_path / "demo/simulated_cruise.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["quality"] for row in rows} == {"ok"}
    # The simulated wind rises from force 2 to force 7.
    for column, gain in (("whitecap_fraction", 3), ("beaufort_mean", 1.1)):
        early, late = (sum(float(row[column]) for row in part) for part in (rows[:10], rows[-10:]))
        assert late > gain * early
    page = (tmp_path / "demo/report.html").read_text("utf-8")
    assert all(
        part in page for part in ("Check these first", "Whitecap coverage", "Beaufort force")
    )
    assert "Missing from" not in page

    farms = next(line for line in printed.splitlines() if "aquaculture:" in line)
    assert farms in run("predict", "demo/simulated_bay.tif", "-o", "out")
