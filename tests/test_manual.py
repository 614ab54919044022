"""Runs what the code blocks of the README and of docs/ show, on generated stand-ins."""

import json
import re
import shlex
import socket
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from affine import Affine

import geoaqua
from geoaqua.cli.app import app
from tests.builders import patchy_numbers
from tests.products_on_disk import write_tile
from tests.sources.sentinel2.loopback import Loopback
from tests.stand_ins import CHECKOUT, MAKERS, StandIns

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# These commands are only checked against the command line's options, for these reasons.
ONLY_PARSED = {
    r"\w+://|--scheduler|sansha_bay\.yaml": "needs a network, a camera or a cluster",
    r"--workers|--device cuda": "tests/workflow runs clusters, and there is no GPU",
    r"train workflows/|geoaqua dataset|runs/|GEOAQUA_DATA": "needs real data, or hours",
    r"geoaqua run workflows/": "the tests of workflows run each one",
    r"geoaqua demo": "tests/test_installation.py runs it",
}


def blocks(language):
    for page in PAGES:
        for found in re.finditer(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
            if found[1] == language:
                yield page.stem, found[2]


COMMANDS = list(
    dict.fromkeys(
        shlex.join(shlex.split(line, comments=True))
        for _, block in blocks("")
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("geoaqua ")
    )
)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return StandIns(tmp_path_factory.mktemp("stand_ins"))


@pytest.fixture
def provide(stand_ins, tmp_path, monkeypatch):
    """Puts what some paths name into an empty working folder, from which no host can be reached."""
    monkeypatch.chdir(tmp_path)
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1", f"{host}: add this command to ONLY_PARSED"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)

    def provide(paths):
        for name in {path.split("/")[0] for path in paths} & MAKERS.keys():
            stand_ins.copy(name, tmp_path)

    return provide


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    """A STAC API on this machine, with one small scene in Sansha Bay."""
    place = {"transform": Affine(10, 0, 780_000, 0, -10, 2_950_000)}
    item = write_tile(tmp_path_factory.mktemp("stac") / "tile", patchy_numbers((64, 64)), **place)
    item.write_text(json.dumps(json.loads(item.read_text()) | {"bbox": [119.8, 26.6, 119.9, 26.7]}))
    server = Loopback()
    server.add(item)
    yield server.url
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command(line, run, provide, request):
    _, name, *arguments = shlex.split(line)
    command = typer.main.get_command(app).commands[name]
    given = command.make_context(name, list(arguments)).params
    if any(re.search(pattern, line) for pattern in ONLY_PARSED):
        return
    # What it writes must not be there yet, unless it reads that too.
    inputs = [
        word for before, word in zip(["", *arguments], arguments, strict=False) if before != "-o"
    ]
    provide(inputs)
    if name == "train":
        arguments += ["--steps", "2"]
    if given.get("dates") and not given.get("inputs"):
        arguments += ["--catalog", request.getfixturevalue("catalog")]
    done = run(name, *arguments)
    assert done.status == 0, done.errors
    assert not given.get("output") or Path(given["output"]).exists()


@pytest.mark.parametrize(("page", "code"), list(blocks("python")), ids=lambda text: text[:20])
def test_python(page, code, provide, monkeypatch):
    names = re.findall(r'"([^"]+)"', re.sub(r"#.*", "", code))
    outputs = re.findall(r'output="([^"]+)"', code) + ["out"] * ("geoaqua.process_" in code)
    provide(name for name in names if name not in outputs)
    monkeypatch.setattr(geoaqua, "train", partial(geoaqua.train, steps=2))
    # The names that the pages leave to the reader.
    known = {"geoaqua": geoaqua, "module": torch.nn.Conv2d(2, 2, 1), "z": 0}
    known |= {"xyz": np.array([[500_020.0, 5_000_000, 0]]), "uv": np.array([[160.0, 120]])}
    exec(compile(code, page, "exec"), known)


def test_the_scripts_and_targets_that_it_names_exist():
    shown = "".join(block for _, block in blocks(""))
    assert all((CHECKOUT / file).exists() for file in re.findall(r"^python (\S+\.py)", shown, re.M))
    targets = " ".join(re.findall(r"^make ([\w -]+)", shown, re.M)).split()
    assert all(f"\n{target}:" in (CHECKOUT / "Makefile").read_text() for target in targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+)\.md", PAGES[0].read_text("utf-8")))
    assert listed == {page.stem for page in PAGES[1:]}
