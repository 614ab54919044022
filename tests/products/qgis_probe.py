"""Run by QGIS's own Python: opens layers or a project, prints what it finds, and renders them.

usage: qgis_probe.py PICTURE LAYER...   (the top layer first)
       qgis_probe.py PICTURE PROJECT.qgz [save]
"""

import json
import os
import sys

from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsDateTimeRange,
    QgsInterval,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize, Qt

application = QgsApplication([], False)
application.initQgis()
messages = []
application.messageLog().messageReceived.connect(lambda text, *_: messages.append(text))
gdal.PushErrorHandler(lambda level, _, text: level >= gdal.CE_Warning and messages.append(text))


def described(layer):
    renderer = layer.renderer()
    entries = getattr(renderer, "categories", getattr(renderer, "classes", list))()
    labels = [entry.label() if callable(entry.label) else entry.label for entry in entries]
    return [layer.isValid(), layer.crs().authid(), renderer and renderer.type(), labels]


def title(node):
    return f"{title(node.parent())}/{node.name()}".lstrip("/") if node.parent() else ""


def open_project(path, settings):
    """Shows what QGIS would: the checked layers, in the saved view, at the slider's first step."""
    project = QgsProject.instance()
    assert project.read(path), project.error()
    nodes = project.layerTreeRoot().findLayers()
    view, clock = project.viewSettings().defaultViewExtent(), project.timeSettings()
    settings.setLayers([node.layer() for node in nodes if node.isVisible()])
    settings.setDestinationCrs(project.crs())
    settings.setExtent(view)
    found = {
        "layers": {title(node): described(node.layer()) for node in nodes},
        "timed": [title(n) for n in nodes if n.layer().temporalProperties().isActive()],
        "crs": project.crs().authid(),
        "labels": [
            feature[layer.labeling().settings().fieldName]
            for layer in project.mapLayers().values()
            if isinstance(layer, QgsVectorLayer) and layer.labelsEnabled()
            for feature in layer.getFeatures()
        ],
    }
    if project.readNumEntry("TemporalControllerWidget", "/NavigationMode")[0] == 1:
        span, step = clock.temporalRange(), QgsInterval(clock.timeStep(), clock.timeStepUnit())
        ends = [end.toString(Qt.ISODate) for end in (span.begin(), span.end())]
        found["slider"] = [*ends, step.seconds()]
        settings.setIsTemporal(True)
        first = QgsDateTimeRange(
            span.begin(), span.begin().addMSecs(round(1000 * step.seconds())), True, False
        )
        settings.setTemporalRange(first)
    return found


picture, *sources = sys.argv[1:]
settings = QgsMapSettings()
settings.setOutputSize(QSize(1000, 1000))
if sources[0].endswith(".qgz"):
    found = open_project(sources[0], settings)
    if "save" in sources:
        assert QgsProject.instance().write()
else:
    layers = [(QgsRasterLayer if s.endswith(".tif") else QgsVectorLayer)(s, "-") for s in sources]
    found = {"layers": list(map(described, layers))}
    settings.setLayers(layers)
    settings.setExtent(layers[-1].extent())

job = QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
job.renderedImage().save(picture)
if "crs" in found:
    found["view"] = settings.visibleExtent().toRectF().getCoords()
print(json.dumps(found | {"messages": messages}), flush=True)
os._exit(0)  # Python's shutdown frees Qt's objects in an order that can crash.
