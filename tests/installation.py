"""Installs geoaqua outside the checkout, and runs `demo` and `predict` there with no network.

usage: python tests/installation.py [REQUIREMENT...]   (installed first, such as a build of torch)

It does so from a built wheel and from the last commit's git URL, each in an empty environment.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
# Runs the installed command, and ends at once if Python looks up a name or opens a connection.
OFFLINE = """
import os, runpy, socket, sys

def refuse(event, arguments):
    is_connection = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if is_connection or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        print("reached for the network:", event, arguments, file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(refuse)
import geoaqua
assert geoaqua.__file__.startswith(os.getcwd()), geoaqua.__file__
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "-q", *map(str, arguments)], check=True)


def build_wheel(folder, *options):
    pip(sys.executable, "wheel", "--no-deps", "-w", folder, *options, CHECKOUT)
    return next(folder.glob("geoaqua-*.whl"))


def run_offline(python, command, folder, *arguments, prefix=(), **variables):
    """Runs the script `command` in `folder`, under which geoaqua must be installed."""
    return subprocess.run(
        [*prefix, python, "-c", OFFLINE, command, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": ""} | variables,
        check=True,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ).stdout


def check(source, first):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        venv.create(folder / "env", with_pip=True)
        python, command = folder / "env/bin/python", folder / "env/bin/geoaqua"
        for requirements in filter(None, [first, [source]]):
            pip(python, "install", *requirements)
        # On Linux, a network namespace of its own cuts off native libraries too.
        cut_off = ["unshare", "--map-root-user", "--net"]
        can_cut_off = shutil.which("unshare") and not subprocess.call([*cut_off, "true"])
        settings = {"prefix": cut_off if can_cut_off else (), "GEOAQUA_CACHE": f"{folder}/cache"}
        for arguments in (["demo"], ["predict", "demo/simulated_bay.tif", "-o", "out"]):
            print(run_offline(python, command, folder, *arguments, **settings))
        for file in ("demo/simulated_cruise.csv", "demo/project.qgz", "out/report.html"):
            assert (folder / file).exists(), file
        print(f"{source}: passed, {'in' if can_cut_off else 'without'} a network namespace.\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as built:
        for source in (build_wheel(Path(built)), f"git+{CHECKOUT.resolve().as_uri()}"):
            check(source, sys.argv[1:])
