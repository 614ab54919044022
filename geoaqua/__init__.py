"""geoaqua turns images of the sea into maps and measurements."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Names load on first use, so that `geoaqua --help` does not wait for GDAL or torch.
_HOMES = {
    "GeoaquaError": "core.errors",
    "InputError": "core.errors",
    "OutputError": "core.errors",
    "Model": "models.model",
    "inspect": "workflow.inspection",
    "list_models": "models.model",
    "open_result": "products.result",
    "open_scene": "sources.scene",
    "composite": "sources.composite",
    "write_scene": "products.imagery",
    "predict": "stages.pixel",
    "vectorize": "products.features",
    "write": "products.writer",
    "Camera": "camera.camera",
    "calibrate": "camera.calibration",
    "calibrate_rectangle": "camera.calibration",
    "open_frames": "sources.frames",
    "process_frames": "workflow.frames",
    "hand_over": "workflow.handover",
    "zone_statistics": "workflow.zones",
    "sites": "workflow.zones",
    "change": "workflow.change",
    "process_scenes": "workflow.scene_batch",
    "process_recordings": "workflow.frame_batch",
    "run_workflow": "workflow.workflows",
    "demo": "workflow.demo",
    "label": "training.starting_masks",
    "train": "training.run",
    "evaluate": "training.evaluation",
    "evaluate_pictures": "training.sea_state.evaluation",
    "make_dataset": "training.sea_state.dataset",
    "read_wind": "sources.wind",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from geoaqua.camera.calibration import calibrate as calibrate
    from geoaqua.camera.calibration import calibrate_rectangle as calibrate_rectangle
    from geoaqua.camera.camera import Camera as Camera
    from geoaqua.core.errors import GeoaquaError as GeoaquaError
    from geoaqua.core.errors import InputError as InputError
    from geoaqua.core.errors import OutputError as OutputError
    from geoaqua.models.model import Model as Model
    from geoaqua.models.model import list_models as list_models
    from geoaqua.products.features import vectorize as vectorize
    from geoaqua.products.imagery import write_scene as write_scene
    from geoaqua.products.result import open_result as open_result
    from geoaqua.products.writer import write as write
    from geoaqua.sources.composite import composite as composite
    from geoaqua.sources.frames import open_frames as open_frames
    from geoaqua.sources.scene import open_scene as open_scene
    from geoaqua.sources.wind import read_wind as read_wind
    from geoaqua.stages.pixel import predict as predict
    from geoaqua.training.evaluation import evaluate as evaluate
    from geoaqua.training.run import train as train
    from geoaqua.training.sea_state.dataset import make_dataset as make_dataset
    from geoaqua.training.sea_state.evaluation import evaluate_pictures as evaluate_pictures
    from geoaqua.training.starting_masks import label as label
    from geoaqua.workflow.change import change as change
    from geoaqua.workflow.demo import demo as demo
    from geoaqua.workflow.frame_batch import process_recordings as process_recordings
    from geoaqua.workflow.frames import process_frames as process_frames
    from geoaqua.workflow.handover import hand_over as hand_over
    from geoaqua.workflow.inspection import inspect as inspect
    from geoaqua.workflow.scene_batch import process_scenes as process_scenes
    from geoaqua.workflow.workflows import run_workflow as run_workflow
    from geoaqua.workflow.zones import sites as sites
    from geoaqua.workflow.zones import zone_statistics as zone_statistics


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'geoaqua' has no attribute {name!r}")
    return getattr(import_module(f"geoaqua.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
