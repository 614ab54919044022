"""Opens results in the programs that users open them in: headless QGIS and Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import cv2
import pytest

# Naming a program in the environment makes its tests a requirement rather than a skip.
QGIS_PYTHON = os.environ.get("GEOAQUA_QGIS_PYTHON", "/usr/bin/python3")
CHROMIUM = os.environ.get("GEOAQUA_CHROMIUM", "chromium")


@cache
def _has_qgis():
    found = "import importlib.util as u, sys; sys.exit(not u.find_spec('qgis'))"
    return Path(QGIS_PYTHON).exists() and not subprocess.call([QGIS_PYTHON, "-c", found])


def open_in_qgis(*sources):
    """What tests/products/qgis_probe.py finds, and its picture."""
    if "GEOAQUA_QGIS_PYTHON" not in os.environ and not _has_qgis():
        pytest.skip("no QGIS; set GEOAQUA_QGIS_PYTHON to its Python")
    with tempfile.TemporaryDirectory() as home:
        picture = Path(home, "map.png")
        printed = subprocess.check_output(
            [QGIS_PYTHON, Path(__file__).parent / "products/qgis_probe.py", picture, *sources],
            env={"QT_QPA_PLATFORM": "offscreen", "HOME": home, "LANG": "C.UTF-8"},
        )
        return json.loads(printed), cv2.imread(str(picture))[..., ::-1]


def open_in_chromium(report, script):
    """What a function's body returns in the loaded page, the page's errors, and its picture.

    The page is alone in a folder, and no host's name resolves.
    """
    if "GEOAQUA_CHROMIUM" not in os.environ and not shutil.which(CHROMIUM):
        pytest.skip("no Chromium; set GEOAQUA_CHROMIUM to it")
    probe = f"""<head><script>
        const errors = [], all = selector => [...document.querySelectorAll(selector)];
        addEventListener("error", event => errors.push(event.message ?? "unloaded"), true);
        addEventListener("securitypolicyviolation", event => errors.push(event.blockedURI));
        addEventListener("load", () => {{
            const found = (() => {{ {script} }})();
            document.documentElement.dataset.found = JSON.stringify([found, errors]);
        }});
    </script>"""
    with tempfile.TemporaryDirectory() as home:
        page, picture = Path(home, "page.html"), Path(home, "page.png")
        page.write_text(
            report.read_text("utf-8").replace("<head>", '<meta charset="utf-8">' + probe, 1),
            "utf-8",
        )
        options = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"),
            *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
            *(f"--user-data-dir={home}/profile", "--window-size=1100,1400"),
            *(f"--screenshot={picture}", "--dump-dom"),
        ]
        done = subprocess.run(
            [CHROMIUM, *options, page.as_uri()], capture_output=True, check=True, timeout=120
        )
        found = re.search(r'data-found="(.*?)"', done.stdout.decode())[1]
        return *json.loads(html.unescape(found)), cv2.imread(str(picture))[..., ::-1]
