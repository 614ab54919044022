from geoaqua.cli import options
from geoaqua.workflow.settings import PredictSettings


@options.with_settings
def predict(
    output: options.Destination, settings: PredictSettings, inputs: options.Scenes = None
) -> None:
    """Map scenes: class rasters, and polygons styled for QGIS."""
    from geoaqua.cli.batches import run_batch
    from geoaqua.workflow.scene_batch import scene_jobs

    run_batch(scene_jobs(inputs or [], settings), output, settings, settings.device)
