"""Results in S3, on a server that the tests start on loopback."""

import logging
import os
import shutil
from pathlib import Path

import boto3
import geopandas
import pytest
from moto.server import ThreadedMotoServer
from PIL import Image

import geoaqua
from benchmarks.crashes import contents
from geoaqua.core.errors import BusyError
from geoaqua.products import bucket
from tests.builders import Counting, function_model, patchy_numbers, write_raster


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    absent = str(tmp_path_factory.mktemp("aws") / "absent")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": absent,
            "SHARED_CREDENTIALS_FILE": absent,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("NO_PROXY", "127.0.0.1")
        client = boto3.session.Session().client("s3")
        client.create_bucket(Bucket="maps")
        yield client
    server.stop()


class Prefix:
    def __init__(self, s3, folder):
        self.s3, self.folder, self.counting = s3, folder, Counting()
        self.url = f"s3://maps/{folder.name}/海"
        self.model = function_model(self.counting, window=48)
        for seed, name in enumerate(["bay", "cove"]):
            write_raster(folder / f"{name}.tif", patchy_numbers((48, 48), seed), scale=1e-4)

    def process(self, inputs="*.tif", to=None, **settings):
        return geoaqua.process_scenes(
            self.folder / inputs, to or self.url, model=self.model, **settings
        )

    def put(self, name, content):
        self.s3.put_object(Bucket="maps", Key=f"{self.folder.name}/海/{name}", Body=content)

    def fetched(self):
        copy, start = self.folder / "fetched", f"{self.folder.name}/海/"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for entry in self.s3.list_objects_v2(Bucket="maps", Prefix=start).get("Contents", []):
            path = copy / entry["Key"].removeprefix(start)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(self.s3.get_object(Bucket="maps", Key=entry["Key"])["Body"].read())
        return copy


@pytest.fixture
def prefix(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("GEOAQUA_CACHE", str(tmp_path / "cache"))
    return Prefix(s3, tmp_path)


def test_a_prefix_gets_what_a_folder_gets_and_nothing_is_redone(prefix, tmp_path):
    prefix.process("bay.tif", formats="gpkg,shp")
    outcome = prefix.process(formats="gpkg,shp")
    assert len(prefix.counting.calls) == 2
    assert f"{prefix.url}/bay.gpkg" in outcome.written["bay"].kept
    assert f"{prefix.url}/merged.gpkg" in outcome.summary.files
    prefix.process(to=tmp_path / "local", formats="gpkg,shp")
    assert contents(prefix.fetched()) == contents(tmp_path / "local")
    assert not [*prefix.fetched().glob(".*"), *(tmp_path / "cache" / "s3").iterdir()]


@pytest.mark.parametrize("same_machine", [True, False])
def test_a_run_that_stops_while_sending_resumes(prefix, tmp_path, monkeypatch, same_machine):
    upload = bucket.Bucket.upload

    def stopping(self, path, name):
        if name.endswith(".json"):
            raise KeyboardInterrupt
        return upload(self, path, name)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bucket.Bucket, "upload", stopping)
        prefix.process("bay.tif")
    if not same_machine:
        shutil.rmtree(tmp_path / "cache")
    assert not prefix.process("bay.tif").failed
    assert len(prefix.counting.calls) == (1 if same_machine else 2)
    prefix.process("bay.tif", to=tmp_path / "local")
    assert contents(prefix.fetched()) == contents(tmp_path / "local")


def test_files_cleaned_out_of_a_mirror_are_not_deleted_from_the_bucket(prefix, tmp_path):
    prefix.put("cove.gpkg", b"theirs")  # The run fails, and so leaves its mirror.
    prefix.put("bay.tif", b"an input")
    assert list(prefix.process().failed) == ["cove"]
    (raster,) = (tmp_path / "cache").rglob("bay_pixelwise.tif")
    raster.unlink()
    assert prefix.process("bay.tif").written["bay"].files == []
    assert (prefix.fetched() / raster.name).exists()
    assert not list((tmp_path / "cache").rglob("bay.tif"))


def test_other_peoples_objects_are_never_lost(prefix):
    prefix.put("notes/plan.txt", b"ours")
    prefix.put("bay.gpkg", b"theirs")
    assert "--overwrite" in prefix.process("bay.tif").failed["bay"]
    assert (prefix.fetched() / "bay.gpkg").read_bytes() == b"theirs"
    assert not prefix.process("bay.tif", overwrite=True).failed
    folder = prefix.fetched()
    assert [path.read_bytes() for path in folder.glob("bay.backup-*.gpkg")] == [b"theirs"]
    assert len(geopandas.read_file(folder / "bay.gpkg", layer="pixelwise")) > 0
    assert (folder / "notes" / "plan.txt").exists()


def test_a_lease_keeps_another_machine_out_until_it_runs_out(prefix, monkeypatch):
    prefix.put(".geoaqua.lock", b"another machine")
    with pytest.raises(BusyError, match="another run"):
        prefix.process("bay.tif")
    assert not prefix.counting.calls
    monkeypatch.setattr(bucket, "LEASE_SECONDS", -1)
    monkeypatch.setattr(bucket.Bucket, "_renew", lambda *_: None)
    assert list(prefix.process("bay.tif").written) == ["bay"]


def test_frames_replace_their_folders_of_files(prefix, tmp_path):
    (photos := tmp_path / "bow").mkdir()
    for name in ("a", "b"):
        Image.new("RGB", (48, 48), "green").save(photos / f"{name}.png")
    model = function_model(bands=["red", "green", "blue"], window=48)
    geoaqua.process_frames(photos, prefix.url, model, masks=True)
    (photos / "a.png").unlink()
    geoaqua.process_frames(photos, prefix.url, model, masks=True, overwrite=True)
    assert [path.name for path in prefix.fetched().glob("bow_*/*")] == ["b.png"]


def test_write_and_write_scene_take_a_prefix(prefix, tmp_path):
    scene = geoaqua.open_scene(tmp_path / "bay.tif")
    geoaqua.write(geoaqua.predict(scene, prefix.model), Path(prefix.url))
    geoaqua.write_scene(scene, f"{prefix.url}/copy.tif")
    assert {"bay.gpkg", "copy.tif", "copy.json"} < {
        path.name for path in prefix.fetched().iterdir()
    }


@pytest.mark.parametrize(
    ("output", "cause"),
    [("s3://absent/x", "bucket does not exist"), ("gs://maps", "cannot go there")],
)
def test_a_bad_destination_is_one_line_before_any_work(prefix, output, cause):
    with pytest.raises(geoaqua.GeoaquaError, match=cause):
        prefix.process(to=output)
    assert not prefix.counting.calls
