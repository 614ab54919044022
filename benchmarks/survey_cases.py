"""What the survey times. A case makes its input for a size, and gives the job to run on it."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import survey_inputs as made
from survey_inputs import CAMERA, ON_DECK, bright_foam, dark_farms

import geoaqua

# Takes a path that does not exist yet, for its results.
Job = Callable[[Path], object]


class Case(NamedTuple):
    size: int
    input: str  # with {} for the size
    prepare: Callable[[int], Job]


def predicting(source: Path, **settings: Any) -> Job:
    def job(out: Path) -> None:
        outcome = geoaqua.process_scenes(source, out, **{"model": dark_farms()} | settings)
        if outcome.failed:
            raise SystemExit(f"failed: {outcome.failed}")

    return job


def orthomosaic(kind: str, megapixels: int) -> Job:
    model = dark_farms(("red", "green", "blue"))
    return predicting(made.orthomosaic(megapixels, kind), model=model)


def within_coastline(corners: int) -> Job:
    return predicting(made.scene(4), aoi=made.zones(1, corners, 20))


def by_steps(megapixels: int) -> Job:
    path = made.scene(megapixels)
    return lambda _: geoaqua.vectorize(geoaqua.predict(geoaqua.open_scene(path), dark_farms()))


def inspecting(megapixels: int) -> Job:
    path = made.jp2_scene(megapixels)
    return lambda _: geoaqua.inspect(path, dark_farms())


def compositing(dates: int) -> Job:
    tiles = made.dated_tiles(dates)
    return lambda out: geoaqua.write_scene(geoaqua.composite(tiles), out)


def workflow(count: int) -> Job:
    """With the shipped model, since a file cannot name a function."""
    chips, zones = made.chips(count), made.zones(4, 100, 3)

    def job(out: Path) -> None:
        path = out.with_name("workflow.yaml")
        steps = f"[{{predict: {{inputs: '{chips}'}}}}, {{zones: {{zones: '{zones}'}}}}]"
        path.write_text(f"version: 1\nsteps: {steps}")
        if failed := geoaqua.run_workflow(path, out).failed:
            raise SystemExit(f"failed: {failed}")

    return job


def vectorizing(pattern: str, size: int) -> Job:
    raster = made.run(pattern, size) / "bay_farms.tif"
    return lambda out: geoaqua.write(geoaqua.open_result(raster), out)


def reporting(count: int) -> Job:
    run = made.run("farms", count)
    return lambda out: geoaqua.hand_over(shutil.copytree(run, out))


def zoning(run: Path, *zones: float) -> Job:
    return partial(geoaqua.zone_statistics, run, made.zones(*zones))


def siting(pattern: str, size: int, gap: float = 100) -> Job:
    return partial(geoaqua.sites, made.run(pattern, size), gap=gap)


def changing(pattern: str, size: int) -> Job:
    return partial(geoaqua.change, made.run(pattern, size), made.run(pattern, size, 1))


def framing(source: Path, camera: dict[str, Any] | None = CAMERA, **settings: Any) -> Job:
    given = {"model": bright_foam(), "camera": camera and geoaqua.Camera(**camera)} | settings
    return partial(geoaqua.process_frames, source, **given)


def tracking(kind: str, seconds: int) -> Job:
    log = made.log(seconds, kind)

    def job(out: Path) -> None:
        os.utime(log)  # Otherwise it would be remembered from the run before.
        framing(made.video(1), ON_DECK | {"height": 12}, track=log)(out)

    return job


def wind(kind: str, seconds: int) -> Job:
    log = made.log(seconds, kind)
    return lambda _: geoaqua.read_wind(log)


def recordings(count: int) -> Job:
    settings = {"model": bright_foam(), "wind": made.log(500_000, "csv")}
    return partial(geoaqua.process_recordings, made.videos(count), **settings)


def lazy_frames(count: int) -> Job:
    path, model = made.video(count), bright_foam()
    return lambda _: geoaqua.predict(geoaqua.open_frames(path), model)["classes"].max().compute()


def projecting(count: int) -> Job:
    camera = geoaqua.Camera(size=(1280, 720), distortion=(-0.2, 0.05, 0.001, 0.001), **CAMERA)
    pixels = np.random.default_rng(0).uniform((0, 200), (1280, 720), (count, 2))
    return lambda _: (camera.to_pixel(camera.to_ground(pixels)), camera.pixel_area(pixels))


def calibrating(count: int) -> Job:
    points = made.control_points(count)
    return lambda _: geoaqua.calibrate(points, geoaqua.Camera(size=(1280, 720), crs=made.CRS))


def labelling(count: int) -> Job:
    return partial(geoaqua.label, made.video(600), model=bright_foam(), count=count)


def making_dataset(count: int) -> Job:
    return partial(geoaqua.make_dataset, made.videos(count), wind=made.log(500_000, "csv"))


def evaluating(megapixels: int) -> Job:
    scene, labels = made.scene(megapixels), made.farm_labels(megapixels)
    return lambda _: geoaqua.evaluate(scene, labels, model=dark_farms())


def evaluating_chips(count: int) -> Job:
    megapixels = count * 0.01
    chips, labels = made.scene_parts(megapixels), made.farm_labels(megapixels)
    return lambda _: geoaqua.evaluate(chips, labels, model=dark_farms(), window=128)


def evaluating_photos(count: int) -> Job:
    folder = made.labelled_photos(count)
    return lambda _: geoaqua.evaluate(folder / "images", folder / "masks", model=bright_foam())


def evaluating_pictures(count: int) -> Job:
    folder = made.class_folders(count)
    return lambda _: geoaqua.evaluate_pictures(folder)


def training(megapixels: int) -> Job:
    """One step, so the time is that of preparing and validating."""
    data = {"images": made.scene(megapixels), "labels": made.farm_labels(megapixels)}
    return lambda out: geoaqua.train(**data, output=out, steps=1, coverage="whole", replay=0)


def training_pictures(count: int) -> Job:
    folder = made.class_folders(count)
    return lambda out: geoaqua.train(images=folder, output=out)


def drawing(source: Any, side: int, count: int) -> Job:
    """As one of the feed's workers does."""
    from geoaqua.training.feed import use_one_thread

    def job(_: Path) -> None:
        use_one_thread()
        for number in range(count):
            source.sample(np.random.default_rng([0, number]), side)

    return job


def simulated_samples(count: int) -> Job:
    from geoaqua.training.simulation.settings import SimulationSettings
    from geoaqua.training.simulation.simulator import Simulator

    return drawing(Simulator(SimulationSettings()), 128, count)


def labelled_samples(count: int) -> Job:
    from geoaqua.training.augmentation import Augmentation, Augmented
    from geoaqua.training.tiles import Tile, TileSource

    tiles = [Tile(folder) for folder in sorted(made.training_tiles().iterdir())]
    return drawing(Augmented(TileSource(tiles), Augmentation()), 128, count)


def whitecap_samples(count: int) -> Job:
    job = drawing(made.whitecap_simulator(), 192, count)
    job(Path())  # Each picture is labelled on its first use, which a long run does not feel.
    return job


def picture_samples(count: int) -> Job:
    from geoaqua.training.sea_state.pictures import Picture
    from geoaqua.training.sea_state.samples import PictureSource
    from geoaqua.training.sea_state.settings import PictureAugmentation

    files = sorted(made.class_folders(40).glob("*/*.png"))
    pictures = [Picture(file, file.parent.name, file.stem) for file in files]
    return drawing(PictureSource(pictures, ["3", "4"], PictureAugmentation()), 224, count)


def _farms(count: int) -> Path:
    return made.run("farms", count)


_CASES: dict[str, tuple[int, str, Callable[[int], Job]]] = {
    "predict": (4, "{} Mpx, tiled", lambda n: predicting(made.scene(n))),
    "predict-striped": (4, "{} Mpx", lambda n: predicting(made.scene(n, "striped"))),
    "predict-one-strip": (4, "{} Mpx", lambda n: predicting(made.scene(n, "one-strip"))),
    "predict-jp2": (1, "{} Mpx, four bands", lambda n: predicting(made.jp2_scene(n))),
    "predict-safe": (1, "{} Mpx", lambda n: predicting(made.safe(n))),
    "predict-bands": (20, "{} bands of 1 Mpx", lambda n: predicting(made.many_bands(n))),
    "predict-png": (10, "{} Mpx, resampled", partial(orthomosaic, "png")),
    "predict-jpeg": (10, "{} Mpx, resampled", partial(orthomosaic, "jpg")),
    "predict-aoi": (20_000, "an outline of {} points", within_coastline),
    "predict-batch": (4, "{} small scenes", lambda n: predicting(made.chips(n))),
    "predict-by-steps": (4, "{} Mpx to a GeoDataFrame", by_steps),
    "inspect": (1, "{} Mpx of JPEG 2000", inspecting),
    "composite": (2, "{} dates of 2 Mpx", compositing),
    "run": (2, "{} small scenes, then zones", workflow),
    "vectorize": (20_000, "{} farms", partial(vectorizing, "farms")),
    "vectorize-speckle": (1, "{} Mpx, a fifth specks", partial(vectorizing, "speckle")),
    "vectorize-holes": (20_000, "one polygon, {} holes", partial(vectorizing, "sieve")),
    "vectorize-snake": (100_000, "one polygon, {} corners", partial(vectorizing, "snake")),
    "report": (20_000, "{} farms", reporting),
    "zones": (20_000, "{} farms, 25 zones", lambda n: zoning(_farms(n), 25, 500, 80)),
    "zones-many": (1000, "{} zones", lambda n: zoning(_farms(20_000), n, 50, 25)),
    "zones-coast": (50_000, "a zone of {} points", lambda n: zoning(_farms(20_000), 1, n, 25)),
    "zones-holes": (2000, "a farm, {} holes", lambda n: zoning(made.run("sieve", n), 25, 500, 4)),
    "sites": (50_000, "{} farms", partial(siting, "farms")),
    "sites-wide-gap": (20_000, "{} farms, gap 1 km", partial(siting, "farms", gap=1000)),
    "sites-holes": (20_000, "a farm, {} holes", partial(siting, "sieve")),
    "sites-snake": (100_000, "a farm, {} corners", partial(siting, "snake")),
    "change": (50_000, "{} farms, all moved", partial(changing, "farms")),
    "change-cloudy": (5000, "{} farms, 15% cloud", partial(changing, "cloudy")),
    "change-holes": (20_000, "a farm, {} holes", partial(changing, "sieve")),
    "change-snake": (100_000, "a farm, {} corners", partial(changing, "snake")),
    "frames": (60, "{} frames, 720p", lambda n: framing(made.video(n))),
    "frames-4k": (6, "{} frames", lambda n: framing(made.video(n, 3840, 2160))),
    "frames-every": (
        3000,
        "{} frames, one in 250",
        lambda n: framing(made.video(n, 320, 180), every="10s"),
    ),
    "frames-photos": (1000, "{} small drone photos", lambda n: framing(made.photos(n), None)),
    "frames-large-photos": (
        2,
        "{} photos of 20 Mpx",
        lambda n: framing(made.photos(n, 5472, 3648), None),
    ),
    "frames-speckled": (4, "{} frames of specks", lambda n: framing(made.speckled_video(n))),
    "frames-horizon": (20, "{} frames", lambda n: framing(made.video(n), horizon=True)),
    "frames-rectify": (6, "{} frames", lambda n: framing(made.video(n), rectify=True)),
    "frames-mosaic": (
        10,
        "{} drone photos",
        lambda n: framing(made.photos(n, 640, 480), None, mosaic="all"),
    ),
    "frames-overlay": (6, "{} frames", lambda n: framing(made.video(n), overlay=True)),
    "frames-masks": (20, "{} frames", lambda n: framing(made.video(n), masks=True)),
    "frames-batch": (2, "{} videos, one wind log", recordings),
    "open-frames": (20, "{} frames, predicted lazily", lazy_frames),
    "track-csv": (50_000, "{} s", partial(tracking, "csv")),
    "track-nmea": (20_000, "{} s", partial(tracking, "nmea")),
    "track-gpx": (20_000, "{} s", partial(tracking, "gpx")),
    "wind-csv": (50_000, "{} s", partial(wind, "csv")),
    "wind-nmea": (20_000, "{} s", partial(wind, "nmea")),
    "camera": (100_000, "{} pixels to the sea and back", projecting),
    "calibrate": (200, "{} points", calibrating),
    "label": (5, "{} frames", labelling),
    "dataset": (3, "{} videos of 4 s", making_dataset),
    "evaluate": (4, "{} Mpx", evaluating),
    "evaluate-chips": (25, "{} chips, one file of labels", evaluating_chips),
    "evaluate-photos": (20, "{} photos", evaluating_photos),
    "evaluate-pictures": (20, "{} crops", evaluating_pictures),
    "train": (1, "{} Mpx, one step", training),
    "train-sea-state": (20, "{} crops", training_pictures),
    "feed-simulated": (60, "{} samples of 128 px", simulated_samples),
    "feed-labelled": (200, "{} samples of 128 px", labelled_samples),
    "feed-whitecaps": (40, "{} samples of 192 px", whitecap_samples),
    "feed-sea-state": (100, "{} samples of 224 px", picture_samples),
}
CASES = {name: Case(*parts) for name, parts in _CASES.items()}

# With the shipped models.
COMMANDS = [
    "--help",
    "models",
    "inspect {chip}",
    "predict {chip} -o {out}",
    "composite {tiles} -o {out}",
    "vectorize {before}/bay_farms.tif -o {out}",
    "zones {before} {zones} -o {out}",
    "sites {before} -o {out}",
    "change {before} {after} -o {out}",
    "report {reported}",
    "run {workflow} -o {out}",
    "frames {video} -o {out}",
    "calibrate --corners '412,610 900,598 800,380 500,385' --rectangle 20x35 "
    "--camera {lens} -o {out}.yaml",
    "label {video} -o {out}",
    "dataset {videos} --wind {wind} -o {out}",
    "evaluate --images {chip} --labels {labels}",
    "train --images {chip} --labels {labels} --steps 1 -o {out}",
    "demo -o {out}",
]


def tiny_files() -> dict[str, Path]:
    chip, before = made.scene(0.25), made.run("farms", 100)
    workflow, lens = made.WORK / "workflow.yaml", made.WORK / "lens.yaml"
    workflow.write_text(f"version: 1\nsteps: [{{predict: {{inputs: '{chip}'}}}}]")
    lens.write_text("{size: [1280, 720], field_of_view: 80}")
    return {
        "chip": chip,
        "labels": made.farm_labels(0.25),
        "tiles": made.dated_tiles(1),
        "before": before,
        "after": made.run("farms", 100, 1),
        "reported": shutil.copytree(before, made.WORK / "reported", dirs_exist_ok=True),
        "zones": made.zones(4, 100, 3),
        "workflow": workflow,
        "video": made.video(1),
        "videos": made.videos(3),
        "wind": made.log(20_000, "csv"),
        "lens": lens,
    }
