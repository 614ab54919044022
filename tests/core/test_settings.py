import subprocess
import sys

import pytest
import typer

import geoaqua
from geoaqua.cli.app import app
from geoaqua.workflow.frame_settings import FrameSettings
from geoaqua.workflow.settings import PredictSettings


@pytest.mark.parametrize(
    ("name", "schema"), [("predict", PredictSettings), ("frames", FrameSettings)]
)
def test_every_option_is_a_key_and_an_argument(name, schema):
    command = typer.main.get_command(app).commands[name]
    flags = {
        one.name: one.opts[0] for one in command.params if one.name not in ("inputs", "output")
    }
    assert {name: schema.field_name(flag) for name, flag in flags.items()} == {
        name: name for name in schema.model_fields
    }


def test_text_and_python_values_give_the_same_settings():
    typed = {"min-area": "50", "Format": "shp", "clouds": "no", "stride": "128", "model": "mine"}
    given = {"min_area": 50, "formats": ["shp"], "clouds": False, "stride": 128, "model": ("mine",)}
    assert PredictSettings.of(**typed) == PredictSettings.of(**given)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"strid": 1}, "did you mean 'stride'"), ({"window": "wide"}, "window: .* integer")],
)
def test_a_bad_argument_is_named(values, message, tmp_path):
    with pytest.raises(geoaqua.InputError, match=message):
        geoaqua.process_scenes("bay.tif", tmp_path, **values)


def test_the_help_needs_nothing_heavy():
    program = "import sys, geoaqua.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "dask", "rasterio", "torch"} & set(loaded)
